import re
import unicodedata

import pytest

from prmonitor._views.terminal import report_lines
from tests.support.examples import five_fruits, pairs
from tests.support.files import as_csv, as_jsonl, command, report, save


def table(tmp_path, events, **options):
    return command("report", save(tmp_path, as_jsonl(events), "events.jsonl"), **options)


def test_the_worst_class_comes_first_with_a_bar_intervals_and_a_sentence(tmp_path):
    lines = table(tmp_path, five_fruits()).out.splitlines()
    assert lines[0] == "fruit: 900 events, accuracy 0.857, macro F1 0.846"
    assert " ".join(lines[3].split()) == (
        "apple █████····· 0.900 0.83-0.94 0.500 0.43-0.57 0.643 0.56 180"
    )
    assert lines[9].startswith("The worst is recall of apple, at 0.50")


def test_wide_and_combining_characters_line_up(tmp_path):
    names = ["りんご", "ﾚﾓﾝ", "pear", "cafe\u0301", "青\u3000梅"]
    rows = table(tmp_path, pairs(names, names)).out.splitlines()[3:8]
    widths = {
        sum(
            2 if unicodedata.east_asian_width(c) in "WF" else not unicodedata.combining(c)
            for c in row[: row.index("█")]
        )
        for row in rows
    }
    assert widths == {8}


@pytest.mark.parametrize("colour", ["", "1"])
def test_names_stay_text(tmp_path, monkeypatch, colour):
    monkeypatch.setenv("FORCE_COLOR", colour)
    name = "[red]:x:\x1b]0;t\x07\x9b\u202e\n"
    events = pairs([name, name], [name, "a"], model=name)
    path = save(tmp_path, as_jsonl(events) + "{\n", "a\x1b[2J.jsonl")
    result = command("report", path, "--floor", 1)
    shown = re.sub("\x1b\\[[0-9;]*m", "", result.out + result.err + report(f"{path}x").error)
    assert shown.count(r"[red]:x:\x1b]0;t\x07\x9b\u202e\n") >= 4
    assert shown.replace("\n", "").isprintable()


def test_a_terminal_that_is_not_unicode_gets_ascii(tmp_path):
    out = table(tmp_path, pairs("é é b", "é b b"), encoding="ascii").out
    assert [row.index("#####.....") for row in out.splitlines()[3:5]] == [7, 7]
    assert r"\xe9" in out


def test_a_narrow_terminal_loses_columns_and_no_part_of_a_name(tmp_path):
    long = "comp.sys.ibm.pc.hardware." * 3
    whole = report(save(tmp_path, as_csv(pairs([long, "b"], [long, "b"])))).json
    lines = [line.plain for line in report_lines(whole["models"], whole, 80)]
    assert long in lines
    assert max(map(len, lines)) <= 80
