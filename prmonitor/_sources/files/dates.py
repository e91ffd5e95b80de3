"""Works out how a file spells its times, when that is not ISO 8601 or an epoch number."""

import re
from collections.abc import Iterable
from datetime import datetime
from statistics import fmean
from typing import Any

from msgspec.structs import replace

from prmonitor._config.events import Time
from prmonitor._errors import InputError

_DATES = [
    mark.join(parts)
    for mark in "/.-"
    for year in ("%Y", "%y")
    for parts in (("%d", "%m", year), ("%m", "%d", year))
]
_DATES += ["%Y/%m/%d", "%Y.%m.%d", "%Y-%m-%d", "%Y年%m月%d日", "%d-%b-%Y", "%d-%b-%y"]
_DATES += ["%a, %d %b %Y", "%d %b %Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%b %d %Y", "%B %d %Y"]
_ORDINARY = re.compile(r"-?\d+\.?\d*([eE]\+?\d+)?|\d{4}-\d\d-\d\d([ Tt]\d\d:[\d:.,]+[Zz\d:+-]*)?")
_CLOCK = re.compile(
    r"(,? +|T)\d\d?:\d\d(:\d\d)?(\.\d+)?( ?[AP]M)?( ?)([+-][\d:]+|Z|UTC|GMT)?$", re.I
)
_MOST_TRIED = 2000
_NUMBER = re.compile(r"[0-9]+(\.[0-9]*)?")
_FIRST_SERIAL, _LAST_SERIAL = 32_874, 62_094  # 1990 and 2070, as a spreadsheet counts days
_COMPACT = {8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}  # by length


def with_spelling(time: Time, sample: Iterable[Any]) -> Time:
    """Returns the settings that read the most of the sample, where they leave that open.

    Raises InputError if the sample does not settle the order of day, month and year.
    """
    if time.format:
        return time
    values = (str(value).strip() for value in sample if isinstance(value, str | int | float))
    texts = list(dict.fromkeys(filter(None, values)))
    texts = texts[:: len(texts) // _MOST_TRIED + 1] + texts[-1:]
    numbers = [] if time.unit else list(filter(_NUMBER.fullmatch, texts))
    if numbers and _mostly(_FIRST_SERIAL <= float(text) < _LAST_SERIAL for text in numbers):
        return replace(time, unit="spreadsheet")
    compact = _COMPACT.get(len(numbers[0])) if numbers else None
    if compact and _mostly(_is_recent(_parse(text, compact)) for text in numbers):
        return replace(time, format=compact)
    return replace(time, format=_format(texts))


def _mostly(tests: Iterable[bool]) -> bool:
    return fmean(tests) >= 0.9


def _is_recent(moment: datetime | None) -> bool:
    return moment is not None and 1990 <= moment.year < 2070


def _format(texts: list[str]) -> str | None:
    odd = [text for text in texts if not _ORDINARY.fullmatch(text)]
    if len(odd) * 2 <= len(texts):
        return None
    probes = {_clock(text): text for text in (odd[0], odd[len(odd) // 2], odd[-1])}
    formats = [date + clock for clock in probes for date in _DATES]
    likely = [each for each in formats if any(_parse(text, each) for text in probes.values())]
    readings = {each: [_parse(text, each) for text in texts] for each in likely}
    best = max(likely, key=lambda each: -readings[each].count(None), default=None)
    if not best:
        return None
    for rival in _other_orders(best):
        # Only a date that the other order cannot read settles it, and only if none says otherwise.
        pairs = zip(readings[best], (_parse(text, rival) for text in texts), strict=True)
        if {bool(ours) for ours, other in pairs if bool(ours) != bool(other)} != {True}:
            example = next(t for t, time in zip(texts, readings[best], strict=True) if time)
            one, other = sorted([best, rival])
            raise InputError(
                f"in times such as {example!r}, the order of day, month and year is unclear; give "
                f"--time-format {one!r} or --time-format {other!r}"
            )
    return best


def _clock(text: str) -> str:
    match = _CLOCK.search(text[-60:])
    if not match:
        return ""
    gap, seconds, fraction, half, space, zone = match.groups("")
    clock = f"{'%I' if half else '%H'}:%M{seconds and ':%S'}{fraction and '.%f'}"
    return f"{gap}{clock}{half[:-2]}{half and '%p'}{space}{zone and _zone(zone)}"


def _zone(zone: str) -> str:
    return "%z" if zone[0] in "+-Z" else "%Z"


def _other_orders(format_: str) -> list[str]:
    match = re.fullmatch(r"(%[dm])(.)(%[dm]).(%[yY])(.*)", format_)
    if not match:
        return []
    first, mark, second, year, clock = match.groups()
    orders = [(second, first, year)]
    if year == "%y":
        orders.append(("%y", "%m", "%d"))
    return [mark.join(order) + clock for order in orders]


def _parse(text: str, format_: str) -> datetime | None:
    try:
        return datetime.strptime(text, format_)
    except ValueError:
        return None
