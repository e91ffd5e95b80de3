"""The SQL source, which polls a table or query through outages and delivers each row once."""

import logging
import time
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from msgspec.structs import replace

from prmonitor._clock import Throttle, wall_time
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config, Setting
from prmonitor._decode.decoder import Decoder, cuts_by_size, decode_in_pieces
from prmonitor._decode.messages import Messages
from prmonitor._decode.times import parse_times
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch
from prmonitor._exports import Family, Point, counters, gauges
from prmonitor._sources.source import Delivery, SampledMessages, Sink, SourceSample, Status
from prmonitor._sources.sql import SQL, Sql
from prmonitor._sources.sql.cursor import SqlCursor, SqlTrouble, Unsuitable, step_back

if TYPE_CHECKING:
    from prmonitor._sources.sql.reader import Page

log = logging.getLogger(__name__)

_RETRY_AFTER, _COMPLAIN_EVERY = 5.0, 60.0  # seconds
_BACKLOG = 20_000  # new rows in one poll
_SAMPLED = 5  # rows


class SqlSource:
    setting: ClassVar[Setting[Any]] = SQL
    families: ClassVar[dict[str, Family]] = gauges(
        sql_up="1 while the table or query can be read."
    ) | counters(sql_rows_total="New and updated rows that have been read.")

    @classmethod
    def configured(cls, config: Config) -> list[Self]:
        return [cls(config, settings) for settings in SQL.of(config)]

    def __init__(self, config: Config, settings: Sql) -> None:
        if not find_spec("sqlalchemy"):
            raise InputError("sql needs SQLAlchemy; in a clone, run: pip install '.[sql]'")
        from prmonitor._sources.sql.reader import SqlReader

        self.name, self._settings = f"sql/{settings.name}", settings
        self._reader = SqlReader(settings)
        self._decoder = Decoder(config, replace(settings, registry=None))
        self._joining = config.join is not None
        self._up, self._backlog, self._rows = False, False, 0
        self._down: str | None = None
        self._complaints = Throttle(_COMPLAIN_EVERY)

    def status(self) -> Status:
        name = self._settings.name
        points = [
            Point("sql_up", {"source": name}, int(self._up)),
            Point("sql_rows_total", {"source": name}, self._rows),
        ]
        notices = {"sql_down": [] if self._up else [name]}
        return Status(self._up, points, notices, self._decoder.seen, self._down)

    def samples(self) -> Iterator[SourceSample]:
        settings, now = self._settings, wall_time()
        title = f"The first rows of sql {settings.name}:"
        try:
            with self._reader.connected():
                columns = self._reader.columns()
                cursors, rows = self._reader.first_rows(self._usable_columns(columns), _SAMPLED)
            for cursor in cursors:
                step_back(cursor, settings, now)  # refuses a column of the wrong type
        except Unsuitable as fault:
            raise InputError(f"sql {settings.name}: {fault}") from None
        except SqlTrouble as trouble:
            yield SourceSample(title, warnings=[f"no rows were read: {trouble}"])
            return
        warnings = [
            f"there is no column {column}, for the field {field}"
            for field, column in self._missing(columns).items()
            if field in settings.fields or field in settings.group_by
        ]
        decoded = self._decoder.decode(self._messages(cursors, rows), now)
        messages = SampledMessages("row", np.arange(1, len(rows) + 1), decoded)
        yield SourceSample(title, warnings, [messages], mapping=settings)

    def run(self, cursor: Any, sink: Sink) -> None:
        self._sink, self._cursor, first = sink, SqlCursor(self._settings, cursor), True
        if self._cursor.columns[:1] not in ([], [self._settings.cursor]):
            raise InputError(
                f"sql {self._settings.name}: the saved cursor is {self._cursor.columns[0]}; "
                "to read by another column, from the start, give the source a new name"
            )
        while not sink.wait(0):
            due = time.monotonic() + self._settings.every / 1000
            try:
                with self._reader.connected():
                    if not self._poll(first):
                        return
                first, self._backlog = False, False
                self._complaints.reset()
            except SqlTrouble as trouble:
                self._up, due = False, min(due, time.monotonic() + _RETRY_AFTER)
                self._down = str(trouble)
                if self._complaints.due():
                    log.warning("waiting for sql %s: %s", self._settings.name, trouble)
            # Deliver even after a failure, or a database that is down would hold all alerts.
            saved = self._cursor.saved()
            sink.deliver(
                Delivery(Batch.empty(), [], str, saved, self._backlog, unfinished=not self._up)
            )
            while (left := due - time.monotonic()) > 0 and not sink.wait(min(left, 1)):
                pass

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
        if self._joining and len(lacking) == 1:
            lacking = ["id"] if "id" in missing else []
        if lacking:
            wanted = " or ".join(missing[name] for name in lacking)
            raise Unsuitable(f"there is no column {wanted}, only {', '.join(columns)}")
        return self._reader.used(columns)

    def _messages(self, cursors: list[Any], rows: list[bytes]) -> Messages:
        """Makes rows into messages. A cursor of times dates them, as Kafka's record times do."""
        numbers = bool(cursors) and not hasattr(cursors[0], "year") and type(cursors[0]) is not str
        if numbers and self._settings.overlaps()[0] is None:
            return Messages(rows)
        return Messages(rows, lambda: parse_times(cursors, self._settings.time).tolist())

    def _poll(self, first: bool) -> bool:
        """Reads from the cursor's floor to the newest row. Returns False if told to stop."""
        self._began = wall_time()
        columns, newest = self._usable_columns(self._reader.columns()), self._reader.newest()
        if newest is not None:
            step_back(newest, self._settings, self._began)  # refuses a column of the wrong type
            self._require_one_kind(newest)
        if self._cursor.newest is not None and self._cursor.columns != columns:
            self._take_as_counted(columns)
        cursor = self._cursor
        cursor.begin(columns)
        if not self._up:
            log.info("reading sql %s", self._settings.name)
        before = self._rows
        for page in self._reader.pages(columns, cursor.floor, newest) if newest is not None else ():
            self._up, self._down = True, None
            if self._sink.wait(0):
                return False
            self._deliver_new(page, first or self._backlog or self._rows - before >= _BACKLOG)
        # An update looks like a new row. Only a join can tell whether a row that returns to its
        # old values is a repeat, so only then are the old digests dropped.
        if self._joining and self._rows > before:
            cursor.forget_unmet()
        self._up, self._down = True, None
        return True

    def _take_as_counted(self, columns: list[str]) -> None:
        """Learns the overlap's digests again without counting it, as the columns have changed."""
        old = self._cursor
        new = SqlCursor(self._settings, old.saved() | {"seen": []})
        new.begin(columns)
        for cursors, rows in self._reader.pages(columns, old.floor, old.newest):
            new.advance(cursors[-1], new.unseen(rows)[1], self._began)
        self._cursor = new
        log.warning(
            "sql %s maps other columns now; going on from %s", self._settings.name, old.newest
        )

    def _deliver_new(self, page: "Page", backlog: bool) -> None:
        self._require_one_kind(page.cursors[0], page.cursors[-1])
        places, digests = self._cursor.unseen(page.rows)
        if not places:
            return
        cursors, rows = ([column[at] for at in places] for column in page)
        messages, now, start = self._messages(cursors, rows), wall_time(), 0
        where = partial(_where, self._settings, cursors)
        cuts = cuts_by_size(messages)
        for stop, decoded in decode_in_pieces(self._decoder, messages, now, lambda d: d, cuts):
            self._cursor.advance(cursors[stop - 1], digests[start:stop], self._began)
            self._rows, self._backlog, start = self._rows + stop - start, backlog, stop
            saved = self._cursor.saved()
            self._sink.deliver(
                Delivery(decoded.batch, decoded.rejects, where, saved, backlog, unfinished=True)
            )

    def _require_one_kind(self, *cursors: Any) -> None:
        try:
            sorted(value for value in (*cursors, self._cursor.floor) if value is not None)
        except TypeError:
            raise Unsuitable(f"{self._settings.cursor} has values of more than one type") from None


def _where(settings: Sql, cursors: list[Any], origin: int) -> str:
    return f"sql {settings.name} row with {settings.cursor} {cursors[origin]}"
