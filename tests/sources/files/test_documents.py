import json

import pytest

from prmonitor._sources.files import content
from tests.support.examples import pairs
from tests.support.files import as_jsonl, configured, report, save

EVENTS = pairs(["é]", "é]", "b"], ["é]", "b", "b"], score=1.25e-7, seen=True)
COUNTS = {"é]": (1, 1, 2), "b": (1, 2, 1)}
LINES = as_jsonl(EVENTS)
SAVED = {
    "bom and crlf": LINES.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": LINES.encode("utf-16"),
    "blank lines and comments": "# exported\n" + LINES.replace("\n", "\n\n \n"),
    "array": json.dumps(EVENTS),
    "array, an item a line": "[\n" + ",\n".join(map(json.dumps, EVENTS)) + "\n]",
    "indented array in a fence": f"```json\n{json.dumps(EVENTS, indent=2)}\n```\n",
    "indented objects": "\n".join(json.dumps(event, indent=2) for event in EVENTS),
    "lists": json.dumps({"label": ["é]", "é]", "b"], "prediction": ["é]", "b", "b"]}, indent=1),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, how):
    result = report(save(tmp_path, SAVED[how], "events"))
    assert (result.counts, result.err) == (COUNTS, "")


@pytest.mark.parametrize("indent", [None, 1])
@pytest.mark.parametrize("block", range(20, 110, 7))
def test_an_array_may_be_cut_anywhere_by_a_block(tmp_path, monkeypatch, indent, block):
    monkeypatch.setattr(content, "_FIRST_BLOCK", block)
    monkeypatch.setattr(content.TextBlocks.block, "__defaults__", (block,))
    path = save(tmp_path, json.dumps(EVENTS * 9, indent=indent), "events.json")
    config = configured(tmp_path, {"limits": {"message_bytes": 150}})
    assert report(path, *config).json["accepted"] == 27


@pytest.mark.parametrize(
    ("line", "reason"),
    [
        ("not json", "malformed"),
        ('{"label": "a", "predic', "malformed"),
        ("[1, 2]", "malformed"),
        ('{"label": ["a", "b"], "prediction": ["a"]}', "unequal_lengths"),
        (r'{"label": "\ud800", "prediction": "a"}', "malformed"),
        ('{"label": ' + "[" * 5000 + "]" * 5000 + "}", "too_deep"),
    ],
    ids=range(6),
)
def test_a_bad_line_costs_the_others_nothing(tmp_path, line, reason):
    result = report(save(tmp_path, f"{line}\n{LINES}\n{line}\n", "events"))
    assert (result.counts, result.rejects) == (COUNTS, [(1, reason), (6, reason)])


def test_an_item_of_an_array_is_rejected_by_its_line(tmp_path):
    path = save(tmp_path, json.dumps([*EVENTS, {"label": "a"}], indent=1), "events.json")
    assert report(path).rejects == [(20, "no_prediction")]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda whole: whole[:-2], "line 19: the array has no closing bracket"),
        (lambda whole: whole[:-9], "line 18: not valid JSON"),
        (lambda whole: whole.replace('"b"', "'b'"), "line 10: not valid JSON"),
    ],
)
def test_a_damaged_array_is_an_error(tmp_path, damage, message):
    assert message in report(save(tmp_path, damage(json.dumps(EVENTS, indent=1)), "e.json")).error


def test_a_line_in_another_encoding_names_the_flag(tmp_path):
    path = save(tmp_path, LINES.replace("\\u00e9", "é"), "events.jsonl", "cp1252")
    assert report(path).err.count("--encoding") == 2
    assert report(path, "--encoding", "cp1252").counts == COUNTS


def test_a_flag_may_be_a_path(tmp_path):
    path = save(tmp_path, '{"feedback": {"truth": "a"}, "prediction": "a"}', "events.jsonl")
    assert report(path, "--label", "feedback.truth").counts == {"a": (1, 1, 1)}
