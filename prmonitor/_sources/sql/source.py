"""The SQL source, which polls through outages, and lets no slow database hold up the daemon."""

import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future, wait
from importlib.util import find_spec
from typing import Any, ClassVar, Self

from prmonitor._clock import Throttle
from prmonitor._config.schema import Config, Setting
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch
from prmonitor._events.time import SECOND
from prmonitor._exports import Family, Point, counters, gauges
from prmonitor._sources.source import Delivery, Sink, SourceSample, Status
from prmonitor._sources.sql import SQL, Sql, SqlTrouble
from prmonitor._sources.sql.cursor import SqlCursor

log = logging.getLogger(__name__)

# In seconds:
_RETRY_AFTER, _COMPLAIN_EVERY = 5.0, 60.0
_HOLD_ALERTS_FOR = 5.0  # while a query has not answered

_BACKLOG = 20_000  # new rows in one poll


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
        from prmonitor._sources.sql.table import Table

        self.name, self._settings = f"sql/{settings.name}", settings
        self._table = Table(config, settings)
        self._up = False
        self._down: str | None = None
        self._behind = True  # whether the first read, or a backlog, is still to be finished
        self._complaints = Throttle(_COMPLAIN_EVERY)

    def status(self) -> Status:
        name = self._settings.name
        points = [
            Point("sql_up", {"source": name}, int(self._up)),
            Point("sql_rows_total", {"source": name}, self._table.rows),
        ]
        notices = {"sql_down": [] if self._up else [name]}
        return Status(self._up, points, notices, self._table.decoder.seen, self._down)

    def samples(self) -> Iterator[SourceSample]:
        yield self._table.sample()

    def run(self, cursor: Any, sink: Sink) -> None:
        self._sink, self._saved, table = sink, cursor, self._table
        table.cursor = SqlCursor.load(cursor)
        if table.cursor.columns[:1] not in ([], [self._settings.cursor]):
            raise InputError(
                f"sql {self._settings.name}: the saved cursor is {table.cursor.columns[0]}; "
                "to read by another column, from the start, give the source a new name"
            )
        while not sink.wait(0):
            due = time.monotonic() + self._settings.every / SECOND
            try:
                if not self._poll():
                    return
            except SqlTrouble as trouble:
                due = min(due, time.monotonic() + _RETRY_AFTER)
                self._fail(str(trouble))
            self._saved = table.cursor.saved()
            self._release_alerts(unfinished=not self._up)
            while (left := due - time.monotonic()) > 0 and not sink.wait(min(left, 1)):
                pass

    def _poll(self) -> bool:
        """Returns False if told to stop."""
        steps, before = self._table.poll(), self._table.rows
        while step := self._next(steps):
            try:
                delivery = step.result()
            except StopIteration:
                self._succeed()
                self._behind = False
                self._complaints.reset()
                return True
            if delivery:
                self._succeed()
                self._behind |= self._table.rows - before > _BACKLOG
                self._saved = delivery.cursor
                self._sink.deliver(delivery._replace(backlog=self._behind))
        return False

    def _next(self, steps: Iterator[Delivery | None]) -> Future[Delivery | None] | None:
        """Takes a poll's next step on another thread, and waits. Returns None if told to stop.

        A driver can wait for ever, and meanwhile the daemon must hear from this source.
        """
        step: Future[Delivery | None] = Future()

        def take() -> None:
            try:
                step.set_result(next(steps))
            except Exception as error:
                step.set_exception(error)

        if self._sink.wait(0):
            return None
        threading.Thread(target=take, daemon=True).start()
        began, released, late = time.monotonic(), False, False
        too_slow = f"no answer within the timeout of {self._settings.timeout}"
        while wait([step], 0.1).not_done:
            waited = time.monotonic() - began
            if self._sink.wait(0):
                return None
            if waited > self._settings.timeout / SECOND:
                late = True
                self._fail(too_slow)
                self._table.reader.interrupt()
            if not released and (late or waited > _HOLD_ALERTS_FOR):
                released = True
                self._release_alerts(unfinished=True)
        if late and isinstance(step.exception(), SqlTrouble):
            raise SqlTrouble(too_slow)
        return step

    def _release_alerts(self, unfinished: bool) -> None:
        self._sink.deliver(
            Delivery(Batch.empty(), [], str, self._saved, backlog=False, unfinished=unfinished)
        )

    def _succeed(self) -> None:
        if not self._up:
            log.info("reading sql %s", self._settings.name)
        self._up, self._down = True, None

    def _fail(self, cause: str) -> None:
        self._up, self._down = False, cause
        if self._complaints.due():
            log.warning("waiting for sql %s: %s", self._settings.name, cause)
