"""Puts the values of a cursor column on one scale of whole numbers, their positions.

A number's position is its whole part. A time's is in epoch milliseconds, and one with no zone is
placed as it is written, so positions are in the order in which the database sorts the column.
"""

import math
from bisect import bisect
from datetime import UTC, date, datetime, timedelta, tzinfo
from decimal import Decimal
from typing import Any, Literal

from prmonitor._events.time import EPOCH, MINUTE, SECOND
from prmonitor._sources.sql import Sql, Unsuitable

Kind = Literal["number", "zoned", "local", "text"]  # the last three are times

START = -(2**62)  # before every position
UNORDERED = 2**62  # stands for the position of null, infinity, and whatever else has none

_MILLISECOND = timedelta(milliseconds=1)
_LOCAL_EPOCH = EPOCH.replace(tzinfo=None)
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_IDS_OVERLAP = 1000


def kind_of(value: Any) -> Kind | None:
    if isinstance(value, date):
        return "zoned" if isinstance(value, datetime) and value.tzinfo else "local"
    if type(value) is str:
        return "text" if position(value, "text") != UNORDERED else None
    return "number" if type(value) in (int, float, Decimal) else None


def position(value: Any, kind: Kind | None) -> int:
    try:
        if kind == "number":
            whole: int = math.floor(value)
            return whole if START < whole < UNORDERED else UNORDERED
        if kind == "text":
            if value[4] != "-" or value[7] != "-":
                return UNORDERED
            value = datetime.fromisoformat(value[:19]).replace(tzinfo=None)
        elif type(value) is date:
            value = datetime(value.year, value.month, value.day)
        since: timedelta = value - (EPOCH if kind == "zoned" else _LOCAL_EPOCH)
    except (TypeError, ValueError, OverflowError, IndexError):
        return UNORDERED
    return since // _MILLISECOND


def value_at(place: int, kind: Kind) -> int | datetime | str:
    """Returns the lowest value that has this position or a later one."""
    if kind == "number":
        return place
    if kind != "text":
        return (EPOCH if kind == "zoned" else _LOCAL_EPOCH) + place * _MILLISECOND
    moment = _LOCAL_EPOCH + timedelta(seconds=-(-place // SECOND))
    # Cut short, so that it sorts before every spelling of that second.
    return moment.isoformat(" ").removesuffix(":00").removesuffix(":00").removesuffix(" 00")


def limits(kind: Kind) -> tuple[Any, Any]:
    """Returns two values between which lie all those that have a position."""
    if kind == "number":
        return START, UNORDERED
    if kind == "text":
        return "1000-", "9999-"
    zone = UTC if kind == "zoned" else None
    return datetime(1000, 1, 1, tzinfo=zone), datetime(9999, 1, 1, tzinfo=zone)


def step_back(place: int, kind: Kind, settings: Sql, now: int, zone: tzinfo) -> int:
    """Returns the position one overlap before this one.

    A time in the future is taken as now, so that it hides no other row.
    """
    span, amount = settings.overlaps()
    if kind == "number":
        if span is None:
            return place - (_IDS_OVERLAP if amount is None else amount)
        by_size = 1000 ** bisect([1e11, 1e14, 1e17], abs(place))
        rate: int = _PER_SECOND.get(settings.time.unit or "", by_size)
        return min(place, now * rate // 1000) + -span * rate // 1000
    if amount:
        raise Unsuitable(f"{settings.cursor} holds times, so overlap must be a duration such as 1m")
    if kind != "zoned":
        now = position((EPOCH + now * _MILLISECOND).astimezone(zone).replace(tzinfo=None), "local")
    return min(place, now) - (MINUTE if settings.overlap is None else span or 0)
