import pytest

from tests.support.files import configured, report, save


@pytest.mark.parametrize(
    ("cell", "name"),
    [
        *[("1.0", "1"), ("-3,0", "-3"), ("TRUE", "true"), ("False", "false")],
        *((same, same) for same in ("007", "1.10", "250.00", "1e3", "NA", "None", "N/A")),
    ],
)
def test_what_a_cell_names(tmp_path, cell, name):
    result = report(save(tmp_path, f"label;prediction\n{cell};{name}\n"))
    assert (result.counts, result.err) == ({name: (1, 1, 1)}, "")


@pytest.mark.parametrize("cell", ["", " ", "NaN", "nan", "null", "NULL", "#N/A", "<NA>", r"\N"])
def test_cells_that_name_nothing(tmp_path, cell):
    assert report(save(tmp_path, f"label,prediction\na,a\n{cell},a\n")).rejects == [(3, "no_label")]


def test_either_reading_can_be_overruled(tmp_path):
    path = save(tmp_path, "label,prediction\nnan,nan\nNA,nan\n1.0,1.0\n")
    result = report(path, "--missing", "NA", *configured(tmp_path, {"classes": ["nan", "1.0"]}))
    assert result.counts == {"nan": (1, 1, 1), "1.0": (1, 1, 1)}


def test_a_version_stays_as_written(tmp_path):
    [model] = report(save(tmp_path, "version,label,prediction\n2.0,a,a\n")).json["models"]
    assert model["version"] == "2.0"


@pytest.mark.parametrize("cell", ["1200", "1200.0", "1200,0", "1,200", "1\xa0200", "1.2E3"])
def test_counts_as_spreadsheets_write_them(tmp_path, cell):
    assert report(save(tmp_path, f"label;prediction;count\na;a;{cell}\n")).json["accepted"] == 1200


def test_a_doubtful_count_is_never_guessed(tmp_path):
    header = "label,prediction,count\na,a,1\n"
    assert "may be 2 or 2000" in report(save(tmp_path, header + "a,a,2.000\n")).error
    assert report(save(tmp_path, header + "a,a,#REF!\n")).rejects == [(3, "bad_count")]
