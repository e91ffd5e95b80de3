"""Which rows of a table have been counted.

The newest rows are known one by one, each by a digest, and the older ones only by their number:

    ---- older rows ----|---------- rows that are known by digest ----------|
                     horizon                                floor         newest

A poll reads from the floor, which trails the newest row by the overlap. If a transaction has ended
since the last poll, it reads from where the floor stood when that began. A sweep reads from the
horizon, and also takes the rows whose cursor is null. A row that appears below the horizon cannot
be told from its neighbours, but shows in their number.
"""

from collections.abc import Collection
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Self

import msgspec
import numpy as np

from prmonitor._events.columns import Ints
from prmonitor._events.time import HOUR
from prmonitor._sources.sql.scale import START, UNORDERED, Kind, kind_of, position

KNOWN_ROWS = 50_000  # at least so many are known by digest
MOST_KNOWN_ROWS = 1_000_000  # for the sake of an open transaction

_TYPES: dict[str, Any] = {"int": int, "float": float, "Decimal": Decimal, "str": str}
_TYPES |= {"datetime": datetime.fromisoformat, "date": date.fromisoformat}


class SqlCursor(msgspec.Struct):
    """What is saved with the counts. Its lists and dicts are replaced, and never changed."""

    columns: list[str] = []  # those in the digests, beginning with the cursor's
    spelling: str | None = None  # what else the digests depend on, such as the columns' types
    kind: Kind | None = None
    horizon: int = START
    floor: int = START
    newest: int = START
    blocks: list[bytes] = []  # pairs of 64-bit numbers: a known row's position and digest
    older: int | None = 0  # the number of rows below the horizon, if it is known
    transactions: dict[str, int] = {}  # those that are open, each with the floor before it began
    revised: bool = False  # whether known digests may be of rows that have since been replaced
    # To tell when the table is begun anew:
    head: list[tuple[int, int]] = []  # the positions and digests of its first rows
    storage: int | None = None  # the file that holds it, or 0 if it was last seen empty
    generation: int = 0

    @classmethod
    def load(cls, saved: Any) -> Self:
        if not saved or "seen" not in saved:
            return msgspec.convert(saved or {}, cls)
        if not saved["seen"]:
            return cls(saved["columns"])
        # Formats 1 and 2 kept typed values, and the digests of the overlap under each page's last.
        stored = [saved["floor"], *(last for last, _ in saved["seen"])]
        values = [_TYPES[name](text) for name, text in stored]
        kind = kind_of(values[-1])
        floor, *lasts = (position(value, kind) for value in values)
        pages = [np.frombuffer(digests, np.int64) for _, digests in saved["seen"]]
        places = np.repeat(lasts, list(map(len, pages)))
        blocks = [np.column_stack([places, np.concatenate(pages)]).tobytes()]
        return cls(saved["columns"], None, kind, floor, floor, max(lasts), blocks, older=None)

    def saved(self) -> Any:
        return msgspec.to_builtins(self, builtin_types=[bytes]) | {
            "head": list(map(list, self.head))
        }

    def known(self) -> Ints:
        return np.frombuffer(b"".join(self.blocks), np.int64).reshape(-1, 2)

    def follow(self, transactions: Collection[str], floor: int) -> int:
        """Takes the open transactions and the next floor. Returns where a poll must begin."""
        before, lowest = self.transactions, min(self.floor, floor)
        self.transactions = {name: before.get(name, lowest) for name in transactions}
        ended = (place for name, place in before.items() if name not in self.transactions)
        return max(min([lowest, *ended]), self.horizon)

    def was_begun_anew(self, head: Ints, newest: int, storage: int | None, dated: bool) -> bool:
        """Whether the table was emptied, and its cursor now runs over old ground with new rows.

        `dated` rows hold a time, so one that equals an earlier row is that row, loaded again.
        """
        if not self.head:
            return False
        digests = [digest for _, digest in self.head]
        if self.kind != "number":
            return newest < self.horizon and not np.isin(head[:, 1], digests).any()
        differ = ~np.isin(head[head[:, 0] <= self.head[-1][0], 1], digests)
        if not len(differ) or (dated and not differ.any()):
            return False
        # Each alone has an innocent cause: a deletion, a VACUUM FULL, or corrections.
        return sum([newest < self.newest, storage != self.storage, bool(differ.mean() > 0.25)]) > 1


class Scan:
    """One pass over the rows from some position on. It keeps a cursor up to date."""

    def __init__(self, cursor: SqlCursor, start: int, floor: int, sweeping: bool = False) -> None:
        """`floor` is what the cursor's will be once the pass is over."""
        self._sweeping, self.all_read = sweeping, False
        self._cursor, self._start, self._floor = cursor, start, floor
        known = cursor.known()
        self._known = known[known[:, 1].argsort(kind="stable")]
        self._met = np.zeros(len(known), bool)
        cursor.blocks = [self._known.tobytes()]
        self._added = 0

    def unseen(self, rows: Ints) -> Ints:
        """Takes positions and digests, and returns the indexes of the new rows.

        Equal rows are counted, so a third copy is new if two were known.
        """
        order = rows[:, 1].argsort(kind="stable")
        digests, known = rows[order, 1], self._known[:, 1].copy()
        first, stop = known.searchsorted(digests), known.searchsorted(digests, "right")
        met_before = np.append(0, self._met.cumsum())
        copies_before = np.arange(len(digests)) - digests.searchsorted(digests)
        match = first + met_before[stop] - met_before[first] + copies_before
        met = match < stop
        self._met[match[met]] = True
        self._known[match[met], 0] = rows[order[met], 0]  # earlier formats knew it only roughly
        return np.sort(order[~met])

    def add(self, rows: Ints, reached: int) -> None:
        """Takes new rows as counted. Every row before the position `reached` has been read."""
        self._cursor.blocks = [*self._cursor.blocks, rows.tobytes()]
        self._added += len(rows)
        if self._added >= KNOWN_ROWS:
            self._added = 0
            self._move_horizon(min(reached, self._floor))

    def forget_replaced(self) -> None:
        """Forgets rows that were replaced, so that one which is changed back is new again.

        Others that have gone are remembered, in case the table is being loaded again.
        """
        cursor, places = self._cursor, self._known[:, 0]
        replaceable = cursor.revised & (places >= self._start)
        forgettable = np.where(places == UNORDERED, self._sweeping, replaceable)
        kept = (self._met | ~forgettable) & (places >= cursor.horizon)
        cursor.blocks = [self._known[kept].tobytes(), *cursor.blocks[1:]]

    def finish(self) -> None:
        self.forget_replaced()
        cursor = self._cursor
        cursor.floor, cursor.revised = max(self._floor, cursor.horizon), False
        self._move_horizon(cursor.floor)

    def _move_horizon(self, limit: int) -> None:
        cursor, places = self._cursor, self._cursor.known()[:, 0]
        places = np.sort(places[places != UNORDERED])
        if len(places) > KNOWN_ROWS:
            repeated = HOUR if cursor.kind in ("local", "text") else 0  # when clocks go back
            wanted = min(int(places[-KNOWN_ROWS]), limit - repeated, *cursor.transactions.values())
            if len(places) > MOST_KNOWN_ROWS:
                wanted = max(wanted, int(places[-MOST_KNOWN_ROWS]))
            cursor.horizon = max(cursor.horizon, min(wanted, limit))
        if cursor.older is not None:
            cursor.older += int(places.searchsorted(cursor.horizon))
        first, known = len(cursor.blocks[0]) // 16, cursor.known()
        parts = known[:first], known[first:]  # what was known before this pass stays apart
        cursor.blocks = [part[part[:, 0] >= cursor.horizon].tobytes() for part in parts]
