import csv
import gzip
import io
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prmonitor._events.columns import values_of
from prmonitor._sources.files import content
from prmonitor._sources.files.delimited import cut_columns
from tests.support.files import configured, report, save

CLEAN = "id,label,prediction\n1,café,café\n2,café,pear\n3,pear,pear\n"
COUNTS = {"café": (1, 1, 2), "pear": (1, 2, 1)}
CELLS = ("a", "", '"é"', '""', '"', '"a', 'a"', '"a""b"', 'a"b"', '"a"b')
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "gzip": gzip.compress(CLEAN.encode()),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "semicolons": CLEAN.replace(",", ";"),
    "bars": CLEAN.replace(",", "|"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title": "Predictions, week 3,\nLabel,,\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n  \n"),
    "spaces": CLEAN.replace(",", " , "),
    "quotes": '"id", "label" , "prediction"\n1, "café" ,café\n2,café, "pear"\n3,pear,pear',
    "all quoted": '"' + CLEAN.replace(",", '","').replace("\n", '"\n"')[:-1],
    "a quoted empty row": CLEAN + '"","",""\n',
    "a partly quoted empty row": CLEAN + '"",,""\n',
    "a row of spaces": CLEAN + " , , \n",
    "a row of spaces and quotes": CLEAN + '" ", "",\n',
    "trailing separators": CLEAN.replace("\n", ",\n").replace("prediction,", "prediction"),
    "unnamed index": CLEAN.replace("id,", ","),
    "numpy header": "# " + CLEAN,
    "joined end to end": CLEAN.replace("\n3", "\n\ufeffid,label,prediction\n3"),
    "other encoding in an unused column": CLEAN.encode().replace(b"\n1", b"\n\xe9"),
}


@pytest.mark.parametrize("how", SAVED)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, how):
    result = report(save(tmp_path, SAVED[how]))
    assert (result.counts, result.err) == (COUNTS, "")


@pytest.mark.parametrize(("encoding", "name"), [("cp1252", "café"), ("cp932", "りんご")])
def test_an_unknown_encoding_names_its_flag(tmp_path, encoding, name):
    path = save(tmp_path, f"label,prediction\na,a\n{name},{name}\n", encoding=encoding)
    assert "line 3" in report(path).error
    assert "--encoding" in report(path).error
    assert report(path, "--encoding", encoding).counts[name] == (1, 1, 1)
    assert "not an encoding" in report(path, "--encoding", "rot13").error


def test_a_bad_row_costs_the_others_nothing(tmp_path):
    rows = ['a,a,"two\nlines"', "a", "a,b,c,d", 'a,a,"never closed', "a,a,", "a,a", 'a,a,"x" y']
    result = report(save(tmp_path, "\n".join(["label,prediction,note", *rows])))
    assert result.counts == {"a": (4, 4, 4)}
    assert result.rejects == [(4, "malformed"), (5, "malformed"), (6, "malformed")]


def test_a_short_row_and_a_long_one_do_not_cancel_out(tmp_path):
    result = report(save(tmp_path, "label,prediction\na,a\nb\nb,b,b\n"))
    assert (result.counts, len(result.rejects)) == ({"a": (1, 1, 1)}, 2)


def test_an_overlong_line_is_rejected_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(content, "_FIRST_BLOCK", 30)
    path = save(tmp_path, f"label,prediction\na,a\na,{'x' * 10**6}\na,a\n,a\n")
    result = report(path, *configured(tmp_path, {"limits": {"message_bytes": 2000}}))
    assert result.rejects == [(3, "name_too_long"), (5, "no_label")]


@pytest.mark.parametrize(("first", "counted"), [("id", False), ("model", True)])
def test_a_last_row_of_totals_is_no_event(tmp_path, first, counted):
    result = report(save(tmp_path, f"{first},label,prediction\nx,1,1\nTotal,1,1\n"))
    assert result.json["accepted"] == 1 + counted


@given(st.lists(st.tuples(*[st.sampled_from(CELLS)] * 2), min_size=1, max_size=3))
def test_numpy_cuts_as_csv_does_or_declines(rows):
    block = "".join(",".join(row) + "\n" for row in rows)
    columns = cut_columns(block, ",", 2, [0, 1])
    assert columns or not {cell for row in rows for cell in row} <= set(CELLS[:4])
    if columns:
        cut = zip(*(values_of(column) for column in columns), strict=True)
        assert list(map(list, cut)) == list(csv.reader(io.StringIO(block)))


names = st.text('ab,;"\n é日', min_size=1, max_size=12).map(lambda name: f"<{name}>")


@given(
    rows=st.lists(st.tuples(names | st.just(""), names, names), min_size=1, max_size=30),
    delimiter=st.sampled_from(",;\t|"),
    block=st.integers(1, 200),
)
def test_whatever_csv_writes_is_read_back_at_any_block_size(
    tmp_path_factory, rows, delimiter, block
):
    written, unlabelled = io.StringIO(), []
    writer = csv.writer(written, delimiter=delimiter)
    writer.writerows([("label", "note", "prediction"), ("z", "", "z")])
    for row in rows:
        unlabelled += [(written.getvalue().count("\n") + 1, "no_label")] * (not row[0])
        writer.writerow(row)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(content, "_FIRST_BLOCK", block)
        patch.setattr(content.TextBlocks.block, "__defaults__", (block,))
        result = report(save(tmp_path_factory.getbasetemp(), written.getvalue()))
    kept = [("z", "", "z"), *(row for row in rows if row[0])]
    assert +Counter({n: c[2] for n, c in result.counts.items()}) == Counter(r[0] for r in kept)
    assert +Counter({n: c[1] for n, c in result.counts.items()}) == Counter(r[2] for r in kept)
    assert result.rejects == unlabelled
