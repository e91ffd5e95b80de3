"""Timestamps as epoch milliseconds."""

from datetime import UTC, datetime
from typing import Any

import msgspec
import numpy as np

from prmonitor._batch import Floats, Ints
from prmonitor._config.units import epoch_ms
from prmonitor._decode.messages import map_or

ABSENT, UNREADABLE = -(2**63), -(2**63) + 1
_EARLIEST, _LATEST = -62_135_596_800_000, 253_402_214_400_000  # the years 1 and 9999
_PLACEHOLDER = datetime(2000, 1, 1, tzinfo=UTC)
_PACKED = np.dtype([("tag", ">u2"), ("value", ">u8")])


def parse_times(values: list[Any]) -> Ints:
    """Each value's time, or ABSENT or UNREADABLE."""
    if not values or (values[0] is None and values.count(None) == len(values)):
        return np.full(len(values), ABSENT)
    if not isinstance(values[0], str) and set(map(type, values)) <= {int, float}:
        try:
            return _from_numbers(np.array(values, np.float64))
        except OverflowError:
            pass
    others = []

    def rescue(index: int, _: Exception) -> datetime:
        others.append(index)
        return _PLACEHOLDER

    times = _from_datetimes(map_or(datetime.fromisoformat, values, rescue))
    if times is None:
        return np.array([_parse_one(value) for value in values])
    times[others] = [_parse_one(values[index]) for index in others]
    return times


def _from_datetimes(moments: list[datetime]) -> Ints | None:
    """Ten times faster than `.timestamp()` on each; None unless all have a zone.

    MessagePack stores a time as 34 bits of seconds under 30 of nanoseconds, and leaves out the
    upper half when it is zero. With that half put back, numpy can read the whole list.
    """
    packed = msgspec.msgpack.encode(moments).replace(b"\xd6\xff", b"\xd7\xff\0\0\0\0")
    header = 1 if len(moments) < 16 else 3 if len(moments) < 2**16 else 5
    if len(packed) != header + _PACKED.itemsize * len(moments):
        return None
    items = np.frombuffer(packed, _PACKED, offset=header)
    if (items["tag"] != 0xD7FF).any():
        return None
    value = items["value"].astype(np.uint64)
    return ((value & (2**34 - 1)) * 1000 + (value >> 34) // 1_000_000).astype(np.int64)


def _from_numbers(numbers: Floats) -> Ints:
    """Seconds, milli-, micro- or nanoseconds, told apart by size: right for 1973 to 5138."""
    size = np.abs(numbers)
    scale = np.select([size < 1e11, size < 1e14, size < 1e17], [1e6, 1e3, 1.0], 1e-3)
    times = np.floor(np.rint(numbers * scale) / 1000)
    readable = (times >= _EARLIEST) & (times <= _LATEST)
    result = np.where(readable, times, 0).astype(np.int64)
    result[~readable] = UNREADABLE
    result[np.isnan(numbers)] = ABSENT
    return result


def _parse_one(value: Any) -> int:
    if value is None or value == "":
        return ABSENT
    try:
        if isinstance(value, str) and not value.replace(".", "", 1).isdigit():
            value = datetime.fromisoformat(value.strip().upper())
        if isinstance(value, datetime):
            time = epoch_ms(value if value.tzinfo else value.replace(tzinfo=UTC))
            return time if _EARLIEST <= time <= _LATEST else UNREADABLE
        if not isinstance(value, bool):
            return int(_from_numbers(np.array([float(value)]))[0])
    except (ValueError, TypeError, OverflowError):
        pass
    return UNREADABLE
