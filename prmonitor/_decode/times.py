"""Reads timestamps of any spelling as epoch milliseconds."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from prmonitor._config.events import Time
from prmonitor._events.columns import Floats, Ints, encoded
from prmonitor._events.time import DAY, EARLIEST_TIME, EPOCH, LATEST_TIME, epoch_ms

ABSENT, UNREADABLE = -(2**63), -(2**63) + 1
_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_NO_TIME = object()
_SERIAL_EPOCH = datetime(1899, 12, 30)
_LONGEST = 100
_FEW = 16  # times, which are quicker to convert one by one
# MessagePack's two forms of a time from 1970 on, each after its tag: whole seconds, or else 30
# bits of nanoseconds above 34 bits of seconds.
_SHORT_TAG, _LONG_TAG = 0xD6FF, 0xD7FF
_SHORT = np.dtype([("tag", ">u2"), ("value", ">u4")])
_LONG = np.dtype([("tag", ">u2"), ("value", ">u8")])


def parse_times(values: list[Any], settings: Time) -> Ints:
    """Returns each value's time, or ABSENT or UNREADABLE."""
    if not values or (values[0] is None and values.count(None) == len(values)):
        return np.full(len(values), ABSENT)
    first = values[0]
    if type(first) is datetime and first.tzinfo and (times := _from_zoned(values)) is not None:
        return times
    kind = type(first)
    others = [index for index, value in enumerate(values) if type(value) is not kind]
    if not others:
        return _of_one_kind(values, settings)
    alike = values.copy()
    for index in others:
        alike[index] = first
    times = _of_one_kind(alike, settings)
    times[others] = parse_times([values[index] for index in others], settings)
    return times


def describe(settings: Time) -> str:
    """Says what a readable time looks like, in words that can follow "is not"."""
    if settings.format:
        return f"a time in the format {settings.format!r}"
    if settings.unit == "spreadsheet":
        return "a spreadsheet's date"
    return "an RFC 3339 or epoch time" + (f" in {settings.unit}" if settings.unit else "")


def _of_one_kind(values: list[Any], settings: Time) -> Ints:
    first = values[0]
    if isinstance(first, datetime):
        return _from_datetimes(values, settings)
    if isinstance(first, date):
        return _from_datetimes([datetime(day.year, day.month, day.day) for day in values], settings)
    if isinstance(first, str):
        return _from_texts(values, settings)
    if isinstance(first, bool) or not isinstance(first, int | float | Decimal):
        return np.full(len(values), ABSENT if first is None else UNREADABLE)
    if settings.unit == "spreadsheet":
        return parse_times(list(map(_from_serial, values)), settings)
    if settings.format and isinstance(first, int):
        return _from_texts(list(map(str, values)), settings)
    try:
        return _from_numbers(np.array(values, np.float64), settings.unit)
    except OverflowError:
        return _of_one_kind([value if abs(value) < 1e30 else 1e30 for value in values], settings)


def _from_serial(days: float) -> object:
    """Reads a spreadsheet's date, which counts days in local time."""
    if not 1 <= days < 2_000_000:
        return _NO_TIME if days == days else None
    return _SERIAL_EPOCH + timedelta(milliseconds=round(days * DAY))


def _from_texts(texts: list[str], settings: Time) -> Ints:
    if not settings.format:
        try:
            return _from_datetimes(msgspec.convert(texts, list[datetime]), settings)
        except ValueError:
            pass
    distinct, codes = encoded(texts)
    return parse_times([_read(text, settings.format) for text in distinct], settings)[codes]


def _read(text: str, pattern: str | None) -> object:
    """Returns a datetime, an epoch number, None for blank text, or else `_NO_TIME`."""
    text = text.strip()
    if not 0 < len(text) <= _LONGEST:
        return _NO_TIME if text else None
    if pattern:
        with suppress(ValueError):
            return datetime.strptime(text, pattern)
    # `fromisoformat` would take some epoch numbers for dates. Eight digits are a date.
    readers: list[Callable[[str], datetime | float]]
    if text.isdecimal() and len(text) == 8:
        readers = [datetime.fromisoformat]
    elif text.removeprefix("-").replace(".", "", 1).isdecimal():
        readers = [] if pattern else [float]
    else:
        readers = [_rfc3339, datetime.fromisoformat]
    for read in readers:
        try:
            return read(text.upper())
        except ValueError:
            pass
    return _NO_TIME


def _rfc3339(text: str) -> datetime:
    """Is tried before `fromisoformat`, which cuts off nanoseconds that the fast paths round."""
    return msgspec.convert(text, datetime)


def _from_datetimes(moments: list[datetime], settings: Time) -> Ints:
    if moments[0].tzinfo and (times := _from_zoned(moments)) is not None:
        return times
    # A time that the clocks skip or repeat takes the offset from before the change.
    zone, naive_epoch = settings.tzinfo(), EPOCH.replace(tzinfo=None)
    seconds = _seconds(moment - (EPOCH if moment.tzinfo else naive_epoch) for moment in moments)
    if zone is not UTC:
        seconds -= _seconds((UTC if each.tzinfo else zone).utcoffset(each) for each in moments)
    return _from_numbers(seconds, "s")


def _seconds(spans: Iterable[Any]) -> Floats:
    return np.fromiter(map(timedelta.total_seconds, spans), np.float64)


def _from_zoned(moments: list[Any]) -> Ints | None:
    """Converts datetimes that all have a zone and are from 1970 on, or returns None.

    Written as MessagePack, they are an array that numpy can read. With `.timestamp()`, counting
    takes 27% longer.
    """
    size = len(moments)
    try:
        if size < _FEW:
            times = list(map(epoch_ms, moments))
            return np.array(times) if min(times) >= 0 and max(times) <= LATEST_TIME else None
        packed = _pack(moments)
        if (seconds := _unpack(packed, size, _SHORT, _SHORT_TAG)) is not None:
            return seconds.astype(np.int64) * 1000
        if len(packed) < size * _LONG.itemsize:
            packed = _pack(_without_whole_seconds(moments, packed))
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        return None  # some value is no such datetime
    if (values := _unpack(packed, size, _LONG, _LONG_TAG)) is None:
        return None
    return ((values & (2**34 - 1)) * 1000 + (values >> 34) // 1_000_000).astype(np.int64)


def _pack(moments: list[Any]) -> memoryview:
    """Returns the items of the MessagePack array, which has at least `_FEW`."""
    header = 3 if len(moments) < 2**16 else 5
    return memoryview(msgspec.msgpack.encode(moments))[header:]


def _without_whole_seconds(moments: list[datetime], packed: memoryview) -> list[datetime]:
    """Adds a microsecond to each time that took the short form, which leaves its millisecond."""
    starts = 2 * np.flatnonzero(np.frombuffer(packed, ">u2") == _SHORT_TAG)
    saved = (_LONG.itemsize - _SHORT.itemsize) * np.arange(len(starts))  # by earlier short ones
    moments = moments.copy()
    for row in ((starts + saved) // _LONG.itemsize).tolist():
        if not moments[row].microsecond:  # or else its value only looked like the tag
            moments[row] = moments[row].replace(microsecond=1)
    return moments


def _unpack(
    packed: memoryview, size: int, item: np.dtype[Any], tag: int
) -> NDArray[np.uint64] | None:
    """Returns the items' values, or None unless every item has this form."""
    if len(packed) != size * item.itemsize:
        return None
    items = np.frombuffer(packed, item)
    return items["value"].astype(np.uint64) if (items["tag"] == tag).all() else None


def _from_numbers(numbers: Floats, unit: str | None) -> Ints:
    """Reads epoch numbers. With no unit, their size tells it, rightly from 1973 to 5138."""
    numbers = numbers.clip(-1e30, 1e30)
    size = np.abs(numbers)
    scale: Any = _MICROSECONDS.get(unit or "")
    if scale is None:
        scale = np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3)
    times = np.floor(np.rint(numbers * scale) / 1000)
    readable = (times >= EARLIEST_TIME) & (times <= LATEST_TIME)
    result = np.where(readable, times, 0).astype(np.int64)
    result[~readable] = UNREADABLE
    result[np.isnan(numbers)] = ABSENT
    return result
