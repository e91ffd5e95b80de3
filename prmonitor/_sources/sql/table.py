"""Polls one table or query, and turns the rows that are new into deliveries."""

import json
import logging
import time
from collections import Counter
from collections.abc import Generator, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from msgspec import structs

from prmonitor._clock import wall_time
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config, Dedupe
from prmonitor._decode.build import Decoded, matches_ids
from prmonitor._decode.decoder import Decoder, cuts_by_size, decode_in_pieces
from prmonitor._decode.messages import Messages
from prmonitor._decode.times import parse_times
from prmonitor._errors import InputError
from prmonitor._events.batch import NO_CLASS, Batch, Reject
from prmonitor._events.columns import Ints
from prmonitor._events.time import DAY
from prmonitor._sources.source import Delivery, SampledMessages, SourceSample
from prmonitor._sources.sql import Sql, SqlTrouble, Unsuitable
from prmonitor._sources.sql.cursor import Scan, SqlCursor
from prmonitor._sources.sql.reader import Page, SqlReader
from prmonitor._sources.sql.scale import (
    START,
    UNORDERED,
    Kind,
    kind_of,
    position,
    step_back,
    value_at,
)

log = logging.getLogger(__name__)

_SAMPLED, _HEAD, _MOST_HELD = 5, 100, 2000  # rows
# Sweeping and counting each rest for so many times as long as they took, but at most an hour.
_REST, _LONGEST_REST = 100, 3600.0


class Table:
    """Its methods wait for the database. Any thread may read `rows` and `decoder`."""

    def __init__(self, config: Config, settings: Sql) -> None:
        self._config, self._settings = config, settings
        self.reader, self.cursor = SqlReader(settings), SqlCursor()
        self.rows = 0  # new ones, since the start
        self._sweep_at = self._count_at = 0.0
        self._zone = ""
        self._key: str | None = None
        self._prepare_decoder("UTC")

    def sample(self) -> SourceSample:
        settings, now = self._settings, wall_time()
        title = f"The first rows of sql {settings.name}:"
        try:
            with self.reader.connected():
                self._prepare_decoder(self.reader.zone())
                columns = self.reader.columns()
                page = self.reader.first_rows(self._usable_columns(columns), _SAMPLED)
                if kind := self._kind(page):
                    step_back(0, kind, settings, now, self._time.tzinfo())  # checks the overlap
        except Unsuitable as fault:
            raise InputError(f"sql {settings.name}: {fault}") from None
        except SqlTrouble as trouble:
            return SourceSample(title, warnings=[f"no rows were read: {trouble}"])
        warnings = [
            f"there is no column {column}, for the field {field}"
            for field, column in self._missing(columns).items()
            if field in settings.fields or field in settings.group_by
        ]
        decoder = Decoder(self._config, structs.replace(settings, registry=None, time=self._time))
        decoded = decoder.decode(self._messages(page.cursors, page.rows, kind), now)
        messages = SampledMessages("row", np.arange(1, len(page.rows) + 1), decoded)
        return SourceSample(title, warnings, [messages], mapping=settings)

    def poll(self) -> Iterator[Delivery | None]:
        """Yields the new rows, and None after each page. Raises SqlTrouble."""
        reader, now = self.reader, wall_time()
        # If this poll fails, it may have missed what an ended transaction wrote.
        sweep_at, self._sweep_at = self._sweep_at, 0.0
        with reader.connected():
            readable = reader.columns()
            self._prepare_decoder(reader.zone(), self._stand_in_for_id(readable))
            columns = self._usable_columns(readable)
            if self._key and self._key not in columns:
                columns.append(self._key)
            head = reader.first_rows(columns, _HEAD)
            kind = self.cursor.kind = self._kind(head)
            yield from self._respell(columns, head)
            # In this order, so that a transaction which is not listed writes past the newest row.
            newest, transactions = self._newest(now), reader.transactions()
            went_back = self._follow_table(head, newest)
            cursor, floor = self.cursor, self.cursor.floor
            if kind and newest is not None:
                floor = step_back(newest, kind, self._settings, now, self._time.tzinfo())
            start = cursor.follow(transactions, floor)
            if went_back or time.monotonic() >= sweep_at:
                sweep_at = yield from self._sweep(floor)
            else:
                yield from self._read(start, floor, sweeping=False)
            self._sweep_at = sweep_at
        if kind and cursor.horizon > START and time.monotonic() >= self._count_at:
            yield self._count_older(kind)

    def _prepare_decoder(self, zone: str, key: str | None = None) -> None:
        """Makes one for this zone and primary key, which keeps ids and unlabelled rows."""
        if (zone, key) != (self._zone, self._key):
            config, settings = self._config, self._settings
            self._zone, self._key = zone, key
            self._time = structs.replace(settings.time, zone=settings.time.zone or zone)
            if not config.join:
                config = structs.replace(config, dedupe=Dedupe(), unlabelled="keep")
            fields = settings.fields | ({"id": json.dumps(key)} if key else {})
            mapping = structs.replace(settings, registry=None, time=self._time, fields=fields)
            self.decoder = Decoder(config, mapping)

    def _stand_in_for_id(self, columns: list[str]) -> str | None:
        """Returns the primary key, if rows have no id and would need one only to be updated.

        It is not added to the digests of a table that has been read without it.
        """
        has_id = "id" in self._settings.fields or "id" not in self._missing(columns)
        if has_id or matches_ids(self._config):
            return None
        key = self.reader.primary_key()
        return key if key in columns and key in (self.cursor.columns or columns) else None

    def _missing(self, columns: list[str]) -> dict[str, str]:
        """Returns, by field, the column that its path begins with, where the table lacks it."""
        texts = {} if self._settings.root else self._settings.expressions()
        heads = {n: [r[0] for r in parse_expression(e).routes or ()] for n, e in texts.items()}
        return {name: own[0] for name, own in heads.items() if own and not {*own} & {*columns}}

    def _usable_columns(self, columns: list[str]) -> list[str]:
        """Returns the columns to read. Raises Unsuitable if every row would be rejected.

        The cursor would otherwise move past those rows, and they would be lost.
        """
        missing = self._missing(columns)
        lacking: list[str] = [name for name in ("label", "prediction") if name in missing]
        if self._config.join and len(lacking) == 1:
            lacking = ["id"] if "id" in missing else []
        if lacking:
            wanted = " or ".join(missing[name] for name in lacking)
            raise Unsuitable(f"there is no column {wanted}, only {', '.join(columns)}")
        return self.reader.used(columns)

    def _kind(self, head: Page) -> Kind | None:
        """Returns what the cursor column holds, or None until it has held anything."""
        name, known = self._settings.cursor, self.cursor.kind
        if not head.cursors or (known and known in map(kind_of, head.cursors)):
            return known
        kinds = list(filter(None, map(kind_of, [*head.cursors, self.reader.highest()])))
        if known and (known in kinds or not kinds):
            return known
        if not kinds:
            raise Unsuitable(f"{name} holds {head.cursors[0]!r:.50}, which is no time or number")
        if known and "number" in (known, kinds[0]):
            raise Unsuitable(f"{name} has changed its type; give the source a new name")
        return kinds[0]

    def _newest(self, now: int) -> int | None:
        """Returns the highest position, leaving out times that are far ahead."""
        kind = self.cursor.kind
        before = UNORDERED if kind == "number" else now + 2 * DAY
        newest = position(self.reader.highest(kind, before), kind)
        return None if newest == UNORDERED else newest

    def _respell(self, columns: list[str], head: Page) -> Iterator[None]:
        """If the rows would now have other digests, learns those again without counting them."""
        old, spelling = self.cursor, repr([head.types, self._zone, self._settings.query])
        if any(old.blocks) and (old.columns != columns or old.spelling not in (None, spelling)):
            new = structs.replace(old, columns=columns, blocks=[], head=[], older=None)
            scan = Scan(new, old.horizon, old.floor)
            was_read = old.known()[:, 0]
            reached = was_read[was_read != UNORDERED].max(initial=START)
            for page in self._pages(new, old.horizon, sweeping=True):
                rows = page.placed(old.kind)
                scan.add(rows[(rows[:, 0] <= reached) | (rows[:, 0] == UNORDERED)], START)
                yield None
            self.cursor = new
            log.warning("sql %s has other columns, types or zone; going on", self._settings.name)
        self.cursor.columns, self.cursor.spelling = columns, spelling

    def _follow_table(self, head: Page, newest: int | None) -> bool:
        """Starts again if the table has. Returns whether the newest row is older than it was."""
        cursor, name = self.cursor, self._settings.name
        if newest is None or not (kind := cursor.kind):
            cursor.storage = 0
            return False
        rows, storage = head.placed(cursor.kind), self.reader.storage()
        went_back, overlaps = newest < cursor.newest, self._settings.overlaps()
        dated = overlaps[0] is not None or "timestamp" not in self._missing(cursor.columns)
        if cursor.was_begun_anew(rows, newest, storage, dated):
            log.warning("sql %s was emptied and begun anew; reading it from its start", name)
            cursor = self.cursor = SqlCursor(
                cursor.columns, cursor.spelling, cursor.kind, generation=cursor.generation + 1
            )
        elif went_back and newest < cursor.floor:
            value = value_at(newest, kind)
            log.warning("sql %s: %s went back to %s", name, self._settings.cursor, value)
        cursor.newest, cursor.storage = newest, storage
        cursor.head = [(place, digest) for place, digest in rows.tolist() if place != UNORDERED]
        return went_back

    def _sweep(self, floor: int) -> Generator[Delivery | None, None, float]:
        """Reads all rows that are known by digest. Returns when to do so again."""
        began, before, known = time.monotonic(), self.rows, len(self.cursor.known()) + 1
        yield from self._read(self.cursor.horizon, floor, sweeping=True)
        return _after_rest(began, share=known / (known + self.rows - before))

    def _pages(self, cursor: SqlCursor, start: int, sweeping: bool) -> Iterator[Page]:
        ordered = self.reader.pages(cursor.columns, cursor.kind, start) if cursor.kind else ()
        unordered = self.reader.unordered(cursor.columns, cursor.kind) if sweeping else ()
        return chain(ordered, unordered)

    def _read(self, start: int, floor: int, sweeping: bool) -> Iterator[Delivery | None]:
        cursor = self.cursor
        scan = Scan(cursor, start, floor, sweeping)
        # A few new rows wait for the end of the pass, which shows the rows that they replace. Saved
        # with both digests, a row that is changed back would pass for one that has been counted.
        held: list[tuple[list[Any], list[bytes], Ints]] = []
        for page in self._pages(cursor, start, sweeping):
            placed = page.placed(cursor.kind)
            if len(new := scan.unseen(placed)):
                cursors, rows = ([column[at] for at in new.tolist()] for column in page[:2])
                held.append((cursors, rows, placed[new]))
            if sum(len(rows) for _, rows, _ in held) >= _MOST_HELD:
                while held:
                    yield from self._deliveries(scan, *held.pop(0))
            yield None
        scan.all_read = True
        for each in held:
            yield from self._deliveries(scan, *each)
        scan.finish()

    def _deliveries(
        self, scan: Scan, cursors: list[Any], rows: list[bytes], placed: Ints
    ) -> Iterator[Delivery]:
        cursor, now, start = self.cursor, wall_time(), 0
        messages = self._messages(cursors, rows, cursor.kind)
        where = partial(_where, self._settings, cursors)
        fitted, cuts = partial(self._as_revisions, now=now), cuts_by_size(messages)
        for stop, (batch, rejects) in decode_in_pieces(self.decoder, messages, now, fitted, cuts):
            # Text is sorted by its spelling within a day.
            reached = int(placed[start:stop, 0].min()) - (DAY if cursor.kind == "text" else 0)
            scan.add(placed[start:stop], reached)
            cursor.revised |= bool(self._config.join) or (batch.id is not None and any(batch.id))
            if scan.all_read:
                scan.forget_replaced()
            # A row with neither a cursor nor a label is not ready, as with a cursor `labelled_at`.
            rejects = [
                each
                for each in rejects
                if cursors[each.origin] is not None
                or each.reason not in ("no_label", "no_prediction")
            ]
            self.rows, start = self.rows + stop - start, stop
            yield Delivery(batch, rejects, where, cursor.saved(), backlog=False, unfinished=True)

    def _messages(self, cursors: list[Any], rows: list[bytes], kind: Kind | None) -> Messages:
        """Makes rows into messages. A cursor of times dates them, as Kafka's record times do."""
        if kind == "number" and self._settings.overlaps()[0] is None:
            return Messages(rows)
        return Messages(rows, lambda: parse_times(cursors, self._time).tolist())

    def _as_revisions(self, decoded: Decoded, now: int) -> Decoded:
        """Marks the rows as replacing any earlier ones with their ids."""
        config, (batch, rejects) = self._config, decoded
        assert batch.id is not None
        given, batch = batch.id.tolist(), replace(batch, revises=np.ones(len(batch), bool))
        if config.join:
            return Decoded(batch, rejects)
        batch = replace(batch, record_time=np.full(len(batch), now))
        if not config.dedupe:  # so an id means something only within this table
            scope = f"{self._settings.name}/{self.cursor.generation}"
            events = Counter[int]()  # by row, which may hold lists of them
            ids = []
            for origin, id_ in zip(batch.origin.tolist(), given, strict=True):
                events[origin] += 1
                ids.append(id_ and f"{scope}/{events[origin]}/{id_}")
            batch = replace(batch, id=np.array(ids, object))
        if not config.counts_unlabelled:  # those with an id go on, to retract an earlier label
            unlabelled = batch.actual == NO_CLASS
            origins = batch.origin[unlabelled].tolist()
            rejects = sorted(rejects + [Reject(at, "no_label", "no label") for at in origins])
            batch = batch.take(~unlabelled | (batch.id != ""))
        return Decoded(batch, rejects)

    def _count_older(self, kind: Kind) -> Delivery | None:
        """Rejects as many rows as have appeared below the horizon."""
        cursor, settings, began = self.cursor, self._settings, time.monotonic()
        try:
            with self.reader.connected():
                older = self.reader.count_before(kind, cursor.horizon)
        except SqlTrouble as trouble:  # a table too large to count can still be read
            log.warning("cannot look for back-dated rows in sql %s: %s", settings.name, trouble)
            return None
        finally:
            self._count_at = _after_rest(began)
        missed, cursor.older = 0 if cursor.older is None else older - cursor.older, older
        if missed <= 0:
            return None
        detail = (
            f"it appeared with {settings.cursor} before {value_at(cursor.horizon, kind)}, among "
            "rows that were read long ago; use a cursor that rises with each insert and update"
        )
        rejects, where = [Reject(0, "out_of_order", detail)] * missed, f"sql {settings.name} row"
        return Delivery(Batch.empty(), rejects, lambda _: where, cursor.saved(), backlog=False)


def _after_rest(began: float, share: float = 1) -> float:
    """Returns when to repeat some work, of which only that share would have to be done again."""
    now = time.monotonic()
    return now + min(_REST * share * (now - began), _LONGEST_REST)


def _where(settings: Sql, cursors: list[Any], origin: int) -> str:
    value = "null" if cursors[origin] is None else cursors[origin]
    return f"sql {settings.name} row with {settings.cursor} {value}"
