"""What is known about each id, on disk. Changes wait in memory until they are written.

Holding them back lets the state file write them in one transaction with the counts and offsets,
and leaves nothing to undo when that transaction fails.
"""

import sqlite3
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from hashlib import blake2b
from heapq import heappop, heappush
from operator import itemgetter
from typing import Any, Self

import msgspec
import numpy as np

from prmonitor._events.batch import Batch
from prmonitor._events.columns import Column, encoded, values_of
from prmonitor._events.fields import EXAMPLE_ID

JOIN_SCHEMA = """
CREATE TABLE ledger (place INTEGER PRIMARY KEY, key BLOB NOT NULL, entry BLOB NOT NULL);
CREATE UNIQUE INDEX ledger_by_key ON ledger (key);
CREATE TABLE ledger_names (number INTEGER PRIMARY KEY, name TEXT NOT NULL);
"""
# A row's place is the second at which its wait began, over its number in that second. Rows are
# therefore added near one end of the table and expire from the other, with no index on time.
_SERIAL_BITS = 30
_LAST_SECOND: int = 2 ** (63 - _SERIAL_BITS) - 1  # in the year 2242
_MOST_NAMES = 200_000
_KEYS_PER_QUERY = 500
_CACHE_KIB = 48_000

Name = int | str  # its number, while there is room for more of those
Extra = dict[Name, Any]  # a row's values in the columns that only accumulators read

# These records are stored as arrays: a field may be added at the end, and none may move.


class Prediction(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    segment: Name
    name: Name
    time: int
    count: int = 1
    sequence: int = -1  # among its model's pairs, once it has had a label
    extra: Extra | None = None
    backfilled: bool = False


class Label(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    name: Name | None  # None once deleted
    time: int
    record_delay: int  # with `time` and `offset`, decides which label is the latest
    offset: int
    extra: Extra | None = None


class TableRow(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """What a row of a table was last counted as, where there is no join of labels."""

    segment: Name
    predicted: Name
    actual: Name | None
    time: int
    count: int
    extra: Extra | None
    sequence: int = -1  # among its model's pairs, once it has had a label


class Entry(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    timed: bool  # whether the wait began at a time that an event stated
    predictions: list[Prediction] = []
    label: Label | None = None
    row: TableRow | None = None
    verdict: str | None = None  # a judge's, that came with no prediction


class Held(msgspec.Struct, gc=False):
    start: int  # seconds
    entry: Entry | None  # None once it has ended
    place: int | None = None  # on disk


class JoinStore:
    def __init__(self, database: sqlite3.Connection, most_unsaved: int | None = None) -> None:
        self.changes: dict[bytes, Held] = {}
        self._database, self._most_unsaved = database, most_unsaved
        self._rewrites: list[Callable[[Entry], Entry | None]] = []
        database.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        rows = database.execute("SELECT name FROM ledger_names ORDER BY number")
        self._names: list[str] = [name for (name,) in rows]
        self._numbers = {name: number for number, name in enumerate(self._names)}
        self._started: dict[int, list[bytes]] = {}  # unsaved keys, by the second of their start
        self._seconds: list[int] = []  # the same seconds, as a heap
        self._gone_to = -(2**63)  # rows up to this place have ended, and are deleted all at once
        self._names_on_disk = len(self._names)
        self.oldest = self._oldest_on_disk = self._first_second()
        self._decode = msgspec.msgpack.Decoder(Entry).decode
        self._encode = msgspec.msgpack.Encoder().encode

    @classmethod
    def temporary(cls, most_unsaved: int = 50_000) -> Self:
        """In a file that SQLite deletes when the process ends. It writes by itself."""
        database = sqlite3.connect("", check_same_thread=False)
        database.executescript(JOIN_SCHEMA)
        return cls(database, most_unsaved)

    def number(self, text: str) -> Name:
        if text not in self._numbers and len(self._names) < _MOST_NAMES:
            self._numbers[text] = len(self._names)
            self._names.append(text)
        return self._numbers.get(text, text)

    def text(self, name: Name) -> str:
        return name if isinstance(name, str) else self._names[name]

    def drop_columns(self, entry: Entry, prefixes: tuple[str, ...]) -> list[tuple[str, Any]]:
        """Those whose names begin so. Returns what they held."""
        dropped = []
        for side in (*entry.predictions, entry.label, entry.row):
            if side and side.extra:  # replaced, since rows that were made from it share it
                gone = {name for name in side.extra if self.text(name).startswith(prefixes)}
                dropped += [(self.text(name), side.extra[name]) for name in gone]
                side.extra = {name: v for name, v in side.extra.items() if name not in gone}
        return dropped

    def drop_examples(self) -> None:
        def without_id(entry: Entry) -> Entry:
            self.drop_columns(entry, (EXAMPLE_ID,))
            return entry

        if EXAMPLE_ID in self._numbers:
            self.rewrite(without_id)

    def rewrite(self, change: Callable[[Entry], Entry | None]) -> None:
        """Passes every entry through a function, which may end it. On disk, at the next write."""
        self._rewrites.append(change)
        for held in self.changes.values():
            held.entry = held.entry and change(held.entry)

    def fetch(self, keys: Iterable[bytes]) -> None:
        """Brings whichever of these are on disk into `changes`. Each batch begins with this."""
        if self._most_unsaved and len(self.changes) >= self._most_unsaved:
            with self._database:
                self.write()
            self.written()
        if self._oldest_on_disk > _LAST_SECOND:  # there is nothing
            return
        wanted = sorted({key for key in keys if key not in self.changes})
        for at in range(0, len(wanted), _KEYS_PER_QUERY):
            # sqlite3 binds a bytearray directly, where for bytes it first looks for an adapter.
            chunk = list(map(bytearray, wanted[at : at + _KEYS_PER_QUERY]))
            marks = ",".join(["(?)"] * len(chunk))
            source = f"(VALUES {marks}) CROSS JOIN ledger ON key = column1 WHERE +place > ?"
            self.changes.update(self._read(source, [*chunk, self._gone_to]))

    def start(self, key: bytes, held: Held, second: int) -> None:
        """Begins an entry's wait at that second, which is no earlier than any that has ended."""
        if not -_LAST_SECOND <= second <= _LAST_SECOND:
            second = _LAST_SECOND if second > 0 else -_LAST_SECOND
        held.start, self.changes[key] = second, held
        if (waiting := self._started.get(held.start)) is None:
            waiting = self._started[held.start] = []
            heappush(self._seconds, held.start)
            self.oldest = min(self.oldest, held.start)
        waiting.append(key)

    def take_started_before(self, second: int) -> Iterator[tuple[bytes, Held]]:
        """Oldest first. Each is gone, unless the caller starts it again."""
        while (oldest := self.oldest) < min(second, _LAST_SECOND + 1):
            if oldest == self._oldest_on_disk:
                places = [oldest << _SERIAL_BITS, ((oldest + 1) << _SERIAL_BITS) - 1]
                for key, held in self._read("ledger WHERE place BETWEEN ? AND ?", places):
                    held = self.changes.get(key, held)
                    if held.entry and held.start == oldest:  # else it ended, or started again
                        yield key, held
                self._gone_to = places[1]
                self._oldest_on_disk = self._first_second()
            if self._seconds and self._seconds[0] == oldest:
                for key in self._started.pop(heappop(self._seconds)):
                    if (held := self.changes[key]).entry and held.start == oldest:
                        yield key, held
            self.oldest = min(self._seconds[0] if self._seconds else 2**63, self._oldest_on_disk)

    def write(self) -> None:
        """Writes the changes within the caller's transaction; `written` follows its commit."""
        if self._rewrites:
            self._database.create_function("rewritten", 3, self._rewritten)
            self._database.execute("UPDATE ledger SET entry = rewritten(place, key, entry)")
        gone, changed, added = [], [], []
        places: dict[int, int] = {}  # the last one taken in each second
        [(last,)] = self._database.execute("SELECT max(place) FROM ledger")
        newest = -_LAST_SECOND - 1 if last is None else last >> _SERIAL_BITS
        for key, held in self.changes.items():
            second = held.start
            stays = held.place is not None and held.place >> _SERIAL_BITS == second
            if held.place is not None and not (stays and held.entry):
                gone.append((held.place,))
            if held.entry and stays:
                assert held.place is not None
                stored = sealed(held.place, key, self._encode(held.entry))
                changed.append((bytearray(stored), held.place))
            elif held.entry:
                if second not in places:
                    places[second] = (
                        second << _SERIAL_BITS if second > newest else self._last(second)
                    )
                place = places[second] = places[second] + 1
                stored = sealed(place, key, self._encode(held.entry))
                added.append((place, bytearray(key), bytearray(stored)))
        # In order, so that each page is visited once however small the cache is.
        changed.sort(key=itemgetter(1))
        added.sort(key=itemgetter(1))
        run = self._database.executemany
        run("DELETE FROM ledger WHERE place <= ?", [(self._gone_to,)])
        run("DELETE FROM ledger WHERE place = ?", gone)
        run("UPDATE ledger SET entry = ? WHERE place = ?", changed)
        run("INSERT INTO ledger VALUES (?, ?, ?)", added)
        if self._rewrites:  # last, since an id that has come again may have its old row
            self._database.execute("DELETE FROM ledger WHERE entry = x''")
        new_names = enumerate(self._names[self._names_on_disk :], self._names_on_disk)
        run("INSERT INTO ledger_names VALUES (?, ?)", new_names)

    def written(self) -> None:
        self.changes, self._started, self._seconds, self._gone_to = {}, {}, [], -(2**63)
        self._names_on_disk, self._rewrites = len(self._names), []
        self.oldest = self._oldest_on_disk = self._first_second()

    def _last(self, second: int) -> int:
        first: int = second << _SERIAL_BITS
        query = "SELECT max(place) FROM ledger WHERE place BETWEEN ? AND ?"
        [(last,)] = self._database.execute(query, [first, first + 2**_SERIAL_BITS - 1])
        return first if last is None else int(last)

    def _first_second(self) -> int:
        query = "SELECT min(place) FROM ledger WHERE place > ?"
        [(place,)] = self._database.execute(query, [self._gone_to])
        return _LAST_SECOND + 1 if place is None else int(place) >> _SERIAL_BITS

    def _read(self, source: str, values: list[Any]) -> Iterator[tuple[bytes, Held]]:
        rows = self._database.execute(f"SELECT place, key, entry FROM {source}", values)
        for place, key, entry in rows:
            yield key, Held(place >> _SERIAL_BITS, self._entry(place, key, entry), place)

    def _entry(self, place: int, key: bytes, stored: bytes) -> Entry | None:
        entry: Entry | None = self._decode(unsealed(place, key, stored))
        for change in self._rewrites:
            entry = entry and change(entry)
        return entry

    def _rewritten(self, place: int, key: bytes, stored: bytes) -> bytes:
        entry = self._entry(place, key, stored)
        return sealed(place, key, self._encode(entry)) if entry else b""


def sealed(place: int, key: bytes, entry: bytes) -> bytes:
    """The entry behind a checksum of its whole row."""
    return zlib.crc32(key + entry, place ^ place >> 32).to_bytes(4) + entry


def unsealed(place: int, key: bytes, stored: bytes) -> bytes:
    if type(stored) is not bytes or type(key) is not bytes:
        raise sqlite3.DatabaseError("an id's record is not binary")
    if sealed(place, key, entry := stored[4:]) != stored:
        raise sqlite3.DatabaseError("the checksum of an id's record does not match")
    return entry


def keys_of(ids: list[str]) -> list[bytes]:
    """96 bits each, so an entry's size does not depend on its id. Empty where there is no id."""
    return [blake2b(id_.encode(), digest_size=12).digest() if id_ else b"" for id_ in ids]


def extras_of(batch: Batch, store: JoinStore) -> list[Extra | None]:
    """Each row's extra values, as they are stored."""
    if not batch.extra:
        return [None] * len(batch)
    names = list(map(store.number, batch.extra))
    return [
        {n: v for n, v in zip(names, row, strict=True) if v is not None and v == v} or None
        for row in zip(*map(values_of, batch.extra.values()), strict=True)
    ]


def columns_of(extras: Sequence[Extra | None], store: JoinStore) -> dict[str, Column]:
    """The reverse of `extras_of`."""
    names = {name: None for extra in filter(None, extras) for name in extra}
    return {store.text(name): _column([e and e.get(name) for e in extras]) for name in names}


def _column(values: list[Any]) -> Column:
    if set(map(type, values)) <= {float, type(None)}:
        return np.array(values, np.float64)
    return encoded([tuple(value) if type(value) is list else value for value in values])
