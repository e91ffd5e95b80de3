import zipfile
from datetime import datetime

import openpyxl
import pytest

from tests.support.files import backtest, report


@pytest.fixture
def workbook(tmp_path):
    def write(top=1, left=1, **sheets):
        book = openpyxl.Workbook()
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for down, row in enumerate(rows):
                for across, value in enumerate(row):
                    sheet.cell(top + down, left + across, value)
        book.save(tmp_path / "events.xlsx")
        return tmp_path / "events.xlsx"

    return write


@pytest.mark.parametrize(("top", "left"), [(1, 1), (4, 3), (70, 1)])
def test_cells_are_read_as_in_csv_and_rejected_by_their_row(workbook, top, left):
    rows = [
        ["Week 3"],
        ["Actual", "Predicted"],
        [1, "1"],
        [True, "TRUE"],
        [],
        ["007", 7],
        [None, 1],
    ]
    result = report(workbook(top, left, notes=[["Read me"]], data=rows))
    assert result.counts == {"1": (1, 1, 1), "true": (1, 1, 1), "007": (0, 0, 1), "7": (0, 1, 0)}
    assert result.rejects == [(top + 6, "no_label")]


def test_date_cells_are_times(workbook):
    times = datetime(2026, 1, 5), datetime(2026, 1, 6, 9, 30)
    path = workbook(data=[["Date", "label", "prediction"], *([time, 1, 1] for time in times)])
    result = backtest(path).json
    assert result["first_event_at"] == "2026-01-05T00:00:00Z"
    assert result["last_event_at"] == "2026-01-06T09:30:00Z"


def test_two_sheets_of_events_need_a_choice(workbook):
    path = workbook(**{name: [["label", "prediction"], [name, name]] for name in ("old", "new")})
    assert "'old', 'new' each hold events; choose one with --sheet" in report(path).error
    assert report(path, "--sheet", "new").counts == {"new": (1, 1, 1)}
    assert "The sheets are 'Sheet', 'old', 'new'" in report(path, "--sheet", "newer").error


def test_what_is_no_table_is_an_error(tmp_path, workbook):
    assert "is empty" in report(workbook()).error
    with zipfile.ZipFile(tmp_path / "events.zip", "w") as archive:
        archive.writestr("events.csv", "label,prediction\na,a\n")
    assert "cannot be read as a workbook" in report(tmp_path / "events.zip").error
