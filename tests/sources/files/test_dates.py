import pytest

from tests.support.files import as_csv, as_jsonl, backtest, configured, report, save


@pytest.fixture(params=[as_csv, as_jsonl])
def timed(request, tmp_path):
    def write(*times):
        events = [{"Time": time, "label": "a", "prediction": "a"} for time in times]
        return save(tmp_path, request.param(events), "events")

    return write


@pytest.mark.parametrize(
    "times",
    [
        ("2026-01-05 21:30:00", "2026-01-25"),
        ("2026-01-06 06:30:00 +0900", "2026-01-25 00:00:00 +0900"),
        ("2026-01-05 21:30:00 UTC", "2026-01-25 00:00:00 UTC"),
        ("1767648600", "1767648600000"),
        ("05/01/2026 21:30", "25/01/2026 00:00"),
        ("1/5/26 9:30 PM", "1/25/26 12:00 AM"),
        ("05.01.2026 21:30:00", "25.01.2026 00:00:00"),
        ("2026/1/5 21:30", "2026/1/25 0:00"),
        ("Jan 5, 2026, 9:30:00 PM", "Jan 25, 2026, 1:00:00 AM"),
        ("2026年1月5日 21:30", "2026年1月25日 0:00"),
    ],
)
def test_common_spellings_need_no_flag(timed, times):
    result = backtest(timed(*times))
    assert (result.json["first_event_at"], result.rejects) == ("2026-01-05T21:30:00Z", [])


@pytest.mark.parametrize(
    "times", [("05/01/2026", "06/01/2026"), ("05/01/2026", "25/01/2026", "01/26/2026")]
)
def test_day_and_month_are_never_guessed(timed, times):
    path = timed(*times)
    assert "--time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'" in backtest(path).error
    result = backtest(path, "--time-format", "%d/%m/%Y")
    assert result.json["first_event_at"] == "2026-01-05T00:00:00Z"


def test_a_short_year_may_come_first(timed):
    assert "--time-format '%y/%m/%d'" in backtest(timed("26/01/05", "26/01/25")).error


def test_an_unknown_spelling_names_the_flag(timed):
    assert "--time-format" in backtest(timed("day 5 of 2026")).error
    assert "not a strptime format" in backtest(timed("x"), "--time-format", "dd/mm").error


def test_the_config_gives_the_zone(tmp_path, timed):
    config = configured(tmp_path, {"events": {"time": {"zone": "+09:00"}}})
    assert backtest(timed("2026/01/05 09:00"), *config).json["last_event_at"][11:] == "00:00:00Z"


def test_a_report_has_no_use_for_times(timed):
    assert report(timed("05/01/2026", "soon")).json["accepted"] == 2
