from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st

from prmonitor._config.events import Time
from prmonitor._decode.times import ABSENT, UNREADABLE, parse_times
from prmonitor._events.time import EPOCH, epoch_ms
from tests.decode.reading import read

NINE = 1_767_603_600_000  # 2026-01-05T09:00:00Z
CASES = [
    ({}, "2026-01-05T09:00:00Z", NINE),
    ({}, "2026-01-05t10:00:00.25+01:00", NINE + 250),
    ({}, " 2026-01-05 09:00 ", NINE),
    ({}, "20260105T090000Z", NINE),
    ({}, "2026-01-05T09:00:00.123456789Z", NINE + 123),
    ({}, "20260105", NINE - 9 * 3_600_000),
    ({}, "1969-12-31T23:59:59.5Z", -500),
    *(({}, NINE * scale // 1000, NINE) for scale in (1, 1000, 10**6, 10**9)),
    ({}, NINE / 1000 + 0.001, NINE + 1),
    ({}, "1701011200123", 1_701_011_200_123),  # which Python can read as a day in 1701
    ({"unit": "ms"}, 5000, 5000),
    ({"unit": "s"}, NINE, UNREADABLE),
    ({"zone": "Asia/Tokyo"}, "2026-01-05T18:00:00", NINE),
    ({"zone": "Asia/Tokyo"}, "2026-01-05T09:00:00Z", NINE),
    ({"zone": "-05:00"}, "2026-01-05T04:00:00", NINE),
    ({"zone": "Europe/Paris"}, "2025-10-26T02:30:00", 1_761_438_600_000),  # the first of two
    ({"format": "%d/%m/%Y %H:%M", "zone": "Europe/Paris"}, "05/01/2026 10:00", NINE),
    ({"format": "%d/%b/%Y:%H:%M:%S %z"}, "05/Jan/2026:11:00:00 +0200", NINE),
    ({"format": "%Y%m%d%H%M"}, 202601050900, NINE),
    ({"format": "%d/%m/%Y"}, "2026-01-05T09:00:00Z", NINE),
    ({"format": "%d/%m/%Y"}, "01/13/2026", UNREADABLE),
    *(({}, value, ABSENT) for value in (None, "", " ")),
    *(({}, value, UNREADABLE) for value in ("soon", "²", True, {}, 1e300, 10**400, "9" * 500)),
]


@pytest.mark.parametrize(("settings", "value", "time"), CASES, ids=lambda value: repr(value)[:30])
def test_a_time_is_read_alike_alone_among_others_and_from_a_message(settings, value, time):
    other = datetime(2026, 1, 5, 9, tzinfo=UTC)
    assert parse_times([value], Time(**settings)).tolist() == [time]
    mixed = parse_times([other, value, None, "?", value], Time(**settings))
    assert mixed.tolist() == [NINE, time, ABSENT, UNREADABLE, time]
    result = read({"time": settings}, {"prediction": "a", "label": "a", "timestamp": value})
    assert result.batch.time[result.batch.timed].tolist() == [time] * (time > UNREADABLE)
    assert result.reasons == [(0, "bad_timestamp")] * (time == UNREADABLE)


def test_typed_cells_of_files_are_times():
    cells = [datetime(2026, 1, 5, 18), date(2026, 1, 6), Decimal(NINE), float("nan")]
    expected = [NINE, NINE + 6 * 3_600_000, NINE, ABSENT]
    assert parse_times(cells, Time(zone="Asia/Tokyo")).tolist() == expected


def test_a_reject_names_the_format():
    body = {"prediction": "a", "label": "a", "timestamp": "5 Jan"}
    [reject] = read({"time": {"format": "%d/%m/%Y"}}, body).rejects
    assert reject.detail == "'5 Jan' is not a time in the format '%d/%m/%Y'"


def test_the_second_of_two_repeated_hours_stays_the_second():
    """As a PostgreSQL cursor gives it."""
    whole = datetime(2025, 10, 26, 2, 30, tzinfo=ZoneInfo("Europe/Paris"), fold=1)
    moments = [whole, whole.replace(microsecond=5000)] * 10
    assert parse_times(moments, Time()).tolist() == [1_761_442_200_000, 1_761_442_200_005] * 10


def test_a_time_whose_bytes_look_like_a_messagepack_tag_is_exact():
    moments = [datetime.fromtimestamp(second, UTC) for second in (0x6900D6FF, 0x69D6FF00, 5)]
    assert parse_times(moments, Time()).tolist() == list(map(epoch_ms, moments))


ZONES = st.sampled_from([None, UTC, timezone(timedelta(hours=-3, minutes=-30))])


@given(st.lists(st.datetimes(datetime(1900, 1, 1), datetime(2100, 1, 1), timezones=ZONES)))
def test_any_mix_of_zones_agrees_with_datetime(moments):
    moments = [moment.replace(fold=0) for moment in moments]
    zone = ZoneInfo("America/New_York")
    expected = [epoch_ms(moment.replace(tzinfo=moment.tzinfo or zone)) for moment in moments]
    for values in (moments, [moment.isoformat() for moment in moments]):
        assert parse_times(values, Time(zone=zone.key)).tolist() == expected


SECONDS = st.integers(0, 2**32 - 1) | st.sampled_from([0x6900D6FF, 0xD6FFD6FF, 0x6900D7FF])
MICROSECONDS = st.sampled_from([0, 0, 999, 7000, 999_999]) | st.integers(0, 999_999)


@given(st.lists(st.tuples(SECONDS, MICROSECONDS), min_size=16, max_size=60))
def test_a_long_list_of_whole_and_broken_seconds_is_exact(parts):
    moments = [EPOCH + timedelta(0, seconds, micro) for seconds, micro in parts]
    assert parse_times(moments, Time()).tolist() == list(map(epoch_ms, moments))
