"""The history on disk: a row for each model and hour or day, and the alerts that ended long ago.

Rows of 8 and 64 days repeat what the days hold, so that a year is read in about twenty rows.
"""

import sqlite3
import zlib
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain

from msgspec import msgpack

from prmonitor._aggregate.history import Slice, added, grouped
from prmonitor._aggregate.series import Key
from prmonitor._alerts.alert import Alert
from prmonitor._config.schema import Config, HistorySettings
from prmonitor._events.time import DAY, HOUR, NEVER
from prmonitor._pipeline.erase import erased
from prmonitor._pipeline.periods import Period
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._state.codec import (
    Damaged,
    decode,
    decode_aggregate,
    encode,
    encode_aggregate,
    typed,
)

HISTORY_SCHEMA = """
CREATE TABLE history (model TEXT, length INTEGER, start INTEGER, value BLOB NOT NULL);
CREATE UNIQUE INDEX history_by_time ON history (model, length, start);
CREATE TABLE past_alerts (model TEXT, ended INTEGER, value BLOB NOT NULL);
"""
HOURS_KEPT = 14 * DAY
_HOURLY_UP_TO = 3 * DAY  # the longest period whose points are hours unless it is told otherwise
_LENGTHS = (64 * DAY, 8 * DAY, DAY, HOUR)  # each is a multiple of the next
_Row = tuple[str, int, int, bytes]  # in the order of the table's columns


class HistoryStore:
    """Changes wait in memory until they are written, as the join's do.

    Ages count back from a model's own newest day, so a replay of old events keeps its history.
    """

    def __init__(self, database: sqlite3.Connection, config: Config) -> None:
        self._database, self._limits = database, config.limits
        self._keep = -(-(config.history or HistorySettings()).keep // DAY) * DAY
        self._hours_kept = min(HOURS_KEPT, self._keep)
        self._hours: dict[str, list[Slice]] = {}
        self._alerts: list[Alert] = []
        self._deleted: set[str] = set()

    def file(self, model: str, hours: Iterable[Slice]) -> None:
        self._hours.setdefault(model, []).extend(hours)

    def file_alerts(self, alerts: Iterable[Alert]) -> None:
        self._alerts += erased(list(alerts), None)

    def delete(self, model: str) -> None:
        self._deleted.add(model)
        self._hours.pop(model, None)
        self._alerts = [alert for alert in self._alerts if alert.segment.model != model]

    def models(self) -> set[str]:
        found = self._database.execute("SELECT DISTINCT model FROM history")
        return {model for (model,) in found} - self._deleted | self._hours.keys()

    def since(self, model: str, start: int) -> list[Slice]:
        hours = self._hours.get(model, [])
        edge, first = self._span(model, hours)[1] - self._hours_kept, start - start % DAY
        days = self._rows(model, DAY, first, edge)
        rows = days + self._rows(model, HOUR, max(first, edge), -NEVER)
        return [*map(_slice, rows), *hours]

    def period(
        self,
        live: Snapshot,
        open_hours: Mapping[str, list[Slice]],
        start: int | None,
        end: int | None,
        every: int | None,
    ) -> Period:
        """Of the models that have an entry in `open_hours`.

        It is narrowed to what is held, and rounded outwards. So is `every`, for which 0 chooses.
        """
        hours = {name: self._hours.get(name, []) + own for name, own in open_hours.items()}
        spans = {name: self._span(name, own) for name, own in hours.items()}
        spans = {name: span for name, span in spans.items() if span[0] < span[1]}
        first = min((max(one, other - self._keep) for one, other in spans.values()), default=0)
        last = max((other for _, other in spans.values()), default=0)
        start = min(first, (end or DAY) - 1) if start is None else start
        end = max(last, start + 1) if end is None else end
        if start < last and first < end:
            start, end = max(start, first), min(end, last)
        edge = last - self._hours_kept
        step = HOUR if start >= edge else DAY
        start, end = start - start % step, end + -end % (HOUR if end > edge else DAY)
        if every is None:
            every = end - start
        else:
            every = every or (HOUR if end - start <= _HOURLY_UP_TO else DAY)
            every += -every % step
        slices = {}
        for name, (begins, ends) in spans.items():
            begins = max(begins, ends - self._keep, start)
            starts = range(begins - (begins - start) % every, min(ends, end), every)
            rows = [row for at in starts for row in self._cover(name, at, min(at + every, end))]
            slices[name] = _Slices(
                rows, [each for each in hours[name] if begins <= each.start < end]
            )
        found = self._database.execute(
            "SELECT model, value FROM past_alerts WHERE ended > ?", [start]
        )
        alerts = [typed(decode(value), Alert) for name, value in found if name not in self._deleted]
        return Period(start, end, step, every, live, slices, alerts + self._alerts)

    def write(self) -> None:
        """Within the caller's transaction; `written` follows its commit."""
        run = self._database.executemany
        run("DELETE FROM history WHERE model = ?", zip(self._deleted))
        run("DELETE FROM past_alerts WHERE model = ?", zip(self._deleted))
        ended = ((a.segment.model, a.resolved_at, encode(a)) for a in self._alerts)
        run("INSERT INTO past_alerts VALUES (?, ?, ?)", ended)
        deleted, self._deleted = self._deleted, set()  # what is there now is new
        try:
            for model, hours in self._hours.items():
                self._write(model, hours)
        finally:
            self._deleted = deleted

    def written(self) -> None:
        self._hours, self._alerts, self._deleted = {}, [], set()

    def _write(self, model: str, hours: list[Slice]) -> None:
        last = self._span(model, hours)[1]
        for length in reversed(_LENGTHS):
            oldest = last - (self._hours_kept if length == HOUR else self._keep)
            for start, own in grouped(hours, length).items():
                if start >= oldest:
                    self._put(model, length, start, own)
            query = "DELETE FROM history WHERE model = ? AND length = ? AND start < ?"
            self._database.execute(query, [model, length, oldest])
        query = "DELETE FROM past_alerts WHERE model IN (?, '') AND ended < ?"
        self._database.execute(query, [model, last - self._keep])

    def _put(self, model: str, length: int, start: int, more: list[Slice]) -> None:
        if length > DAY:  # from the shorter rows, which have been written by now
            held, more = self._cover(model, start, start + length, below=length), []
        else:
            held = self._rows(model, length, start, start + length)
        whole = added(start, [*map(_slice, held), *more], self._limits)
        value = zlib.compress(msgpack.encode([whole.keys, *map(encode_aggregate, whole.sides)]))
        row = model, length, start, _checksum(model, length, start, value) + value
        self._database.execute("REPLACE INTO history VALUES (?, ?, ?, ?)", row)

    def _cover(self, model: str, start: int, end: int, below: int = -NEVER) -> list[_Row]:
        """The fewest rows that hold just that time, of those shorter than `below`."""
        length = next((each for each in _LENGTHS if each < below), None)
        if length is None or start >= end:
            return []
        rows = []
        for row in self._rows(model, length, start, end - length + 1):
            rows += [*self._cover(model, start, row[2], length), row]
            start = row[2] + length
        return rows + self._cover(model, start, end, length)

    def _rows(self, model: str, length: int, start: int, end: int) -> list[_Row]:
        if model in self._deleted:
            return []
        query = "SELECT * FROM history WHERE model = ? AND length = ? AND start >= ? AND start < ?"
        return self._database.execute(
            f"{query} ORDER BY start", [model, length, start, end]
        ).fetchall()

    def _span(self, model: str, hours: list[Slice]) -> tuple[int, int]:
        """From the start of its first day to the end of its last, with these hours."""
        query = "SELECT min(start), max(start) FROM history WHERE model = ? AND length = ?"
        [held] = [()] if model in self._deleted else self._database.execute(query, [model, DAY])
        days = [at - at % DAY for at in (*held, *(each.start for each in hours)) if at is not None]
        return (min(days), max(days) + DAY) if days else (NEVER, NEVER)


class _Slices:
    """Rows that are decoded by whoever reads them, which is not the engine's thread."""

    def __init__(self, rows: list[_Row], hours: list[Slice]) -> None:
        self._rows, self._hours = rows, hours

    def __iter__(self) -> Iterator[Slice]:
        return chain(map(_slice, self._rows), self._hours)


def check_history(database: sqlite3.Connection) -> None:
    for row in database.execute("SELECT * FROM history"):
        _checked(row)
    for (value,) in database.execute("SELECT value FROM past_alerts"):
        decode(value)


def _checksum(model: str, length: int, start: int, value: bytes) -> bytes:
    return zlib.crc32(msgpack.encode([model, length, start, value])).to_bytes(4)


def _checked(row: _Row) -> bytes:
    model, length, start, stored = row
    if type(stored) is not bytes or _checksum(model, length, start, stored[4:]) != stored[:4]:
        raise Damaged("a checksum in the history does not match")
    return stored[4:]


def _slice(row: _Row) -> Slice:
    shape = tuple[tuple[Key, ...], bytes, bytes]
    keys, pairs, predictions = msgpack.decode(zlib.decompress(_checked(row)), type=shape)
    return Slice(row[2], keys, (decode_aggregate(pairs), decode_aggregate(predictions)))
