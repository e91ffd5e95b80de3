"""How far a table has been read.

Every poll reads again from a floor, which trails the newest value of the cursor column by the
overlap. That finds rows that share a value, or that were committed late. A digest of each row at or
above the floor keeps it from being counted twice.
"""

from bisect import bisect
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from hashlib import blake2b
from typing import Any

import numpy as np

from prmonitor._events.columns import Bools
from prmonitor._events.time import EPOCH, MINUTE
from prmonitor._sources.sql import Sql

_KINDS: dict[str, Any] = {"int": int, "float": float, "Decimal": Decimal, "str": str}
_KINDS |= {"datetime": datetime.fromisoformat, "date": date.fromisoformat}
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_IDS_OVERLAP = 1000


class SqlTrouble(Exception):
    """The table cannot be read for now. The message says why, and holds no password."""


class Unsuitable(SqlTrouble):
    """The database answered, and what it holds does not fit the config."""


class SqlCursor:
    """The floor, and the digests of the rows from there on that have been counted."""

    def __init__(self, settings: Sql, saved: Any) -> None:
        self._settings = settings
        self.columns: list[str] = saved["columns"] if saved else []  # those in the digests
        self.floor = _loaded(saved["floor"]) if saved else None
        self._seen = [(_loaded(last), each) for last, each in saved["seen"]] if saved else []

    def saved(self) -> Any:
        seen = [[_stored(last), digests] for last, digests in self._seen]
        return {"columns": self.columns, "floor": _stored(self.floor), "seen": seen}

    @property
    def newest(self) -> Any:
        return max((last for last, _ in self._seen), default=None)

    def begin(self, columns: list[str]) -> None:
        """Starts a reading from the floor, in which every known digest is still to be met."""
        self.columns = columns
        known = np.frombuffer(b"".join(digests for _, digests in self._seen), np.uint64)
        self._known, self._to_meet = np.unique(known, return_counts=True)

    def unseen(self, rows: list[bytes]) -> tuple[list[int], list[bytes]]:
        """Returns the indexes and digests of the new rows.

        Equal rows are counted, so a third copy is new if two were known.
        """
        digests = [blake2b(row, digest_size=8).digest() for row in rows]
        found = np.flatnonzero(self._meet(b"".join(digests))).tolist()
        return found, [digests[row] for row in found]

    def forget_unmet(self) -> None:
        """Drops the digests that a whole reading did not meet.

        A row that was changed is then new again if it is changed back.
        """
        for at, (last, digests) in enumerate(self._seen):
            kept = np.frombuffer(digests, np.uint64)[self._meet(digests)]
            self._seen[at] = last, kept.tobytes()

    def _meet(self, digests: bytes) -> Bools:
        """Ticks off the digests that were still to be met, and marks the others."""
        numbers = np.frombuffer(digests, np.uint64)
        others = np.ones(len(numbers), bool)
        if len(self._known):
            places = self._known.searchsorted(numbers).clip(max=len(self._known) - 1)
            due = (self._known[places] == numbers) & (self._to_meet[places] > 0)
            for row in np.flatnonzero(due).tolist():
                others[row] = self._to_meet[places[row]] <= 0
                self._to_meet[places[row]] -= 1
        return others

    def advance(self, last: Any, digests: list[bytes], now: int) -> None:
        """Moves past the rows with these digests. `last` is the last one's cursor value."""
        floor = step_back(last, self._settings, now)
        self.floor = floor if self.floor is None else max(self.floor, floor)
        self._seen = [each for each in self._seen if each[0] >= self.floor]
        self._seen.append((last, b"".join(digests)))


def step_back(value: Any, settings: Sql, now: int) -> Any:
    """Returns the value one overlap before this one. Raises Unsuitable if there is none.

    A value in the future is taken as now, so that a row dated years ahead hides no other.
    """
    span, amount = settings.overlaps()
    if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
        if span is None:
            return value - (_IDS_OVERLAP if amount is None else amount)
        by_size = 1000 ** bisect([1e11, 1e14, 1e17], abs(float(value)))
        rate = _PER_SECOND.get(settings.time.unit or "", by_size)
        return min(value, now * rate // 1000) + -span * rate // 1000
    moment = None
    with suppress(ValueError):
        if isinstance(value, date) or (isinstance(value, str) and value[4:5] == value[7:8] == "-"):
            moment = datetime.fromisoformat(str(value))
    if moment is None:
        raise Unsuitable(f"{settings.cursor} holds {value!r:.50}, which is no time or number")
    if amount:
        raise Unsuitable(f"{settings.cursor} holds times, so overlap must be a duration such as 1m")
    clock = (EPOCH + timedelta(milliseconds=now)).astimezone(
        moment.tzinfo or settings.time.tzinfo()
    )
    moment = min(moment, clock.replace(tzinfo=moment.tzinfo))
    with suppress(OverflowError):
        moment -= timedelta(milliseconds=MINUTE if settings.overlap is None else span or 0)
    if isinstance(value, str):  # cut short, so that it sorts before any spelling of that second
        return moment.isoformat(value[10:11] or " ")[: min(len(value.removesuffix("Z")), 19)]
    return moment if isinstance(value, datetime) else moment.date()


def _stored(value: Any) -> list[str] | None:
    kind = next((k.__name__ for k in type(value).__mro__ if k.__name__ in _KINDS), None)
    return [kind, str(value)] if kind else None


def _loaded(stored: list[str] | None) -> Any:
    return _KINDS[stored[0]](stored[1]) if stored else None
