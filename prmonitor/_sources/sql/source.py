"""Polls one table or query, through outages, and delivers each row once."""

import logging
import time
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, ClassVar, Self

from msgspec.structs import replace

from prmonitor._clock import Throttle, wall_time
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config, Setting
from prmonitor._decode.decoder import Decoder, cuts_by_size, decode_in_pieces
from prmonitor._decode.messages import Messages
from prmonitor._decode.times import parse_times
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch
from prmonitor._sources.source import Delivery, Sink, Status
from prmonitor._sources.sql import SQL, Sql
from prmonitor._sources.sql.cursor import SqlCursor, SqlTrouble, Unsuitable, step_back

if TYPE_CHECKING:
    from prmonitor._sources.sql.reader import Page

log = logging.getLogger(__name__)

_RETRY_AFTER, _COMPLAIN_EVERY = 5.0, 60.0  # seconds
_BACKLOG = 20_000  # new rows in one poll


class SqlSource:
    setting: ClassVar[Setting[Any]] = SQL
    families = {
        "sql_up": ("gauge", "1 while the table or query can be read."),
        "sql_rows_total": ("counter", "New and updated rows that have been read."),
    }

    @classmethod
    def configured(cls, config: Config) -> list[Self]:
        return [cls(config, settings) for settings in SQL.of(config)]

    def __init__(self, config: Config, settings: Sql) -> None:
        if not find_spec("sqlalchemy"):
            raise InputError("sql needs SQLAlchemy; in a clone, run: pip install '.[sql]'")
        from prmonitor._sources.sql.reader import SqlReader

        self.name, self.settings = f"sql/{settings.name}", settings
        self.table = SqlReader(settings)
        self.decoder = Decoder(config, replace(settings, registry=None))
        self._joining = config.join is not None
        self._up, self._backlog, self._rows = False, False, 0
        self._complaints = Throttle(_COMPLAIN_EVERY)

    def status(self) -> Status:
        name = self.settings.name
        values = {"sql_up": int(self._up), "sql_rows_total": self._rows}
        samples = [(family, {"source": name}, value) for family, value in values.items()]
        return Status(
            self._up, samples, {"sql_down": [] if self._up else [name]}, self.decoder.seen
        )

    def run(self, cursor: Any, sink: Sink) -> None:
        self._sink, self._position, first = sink, SqlCursor(self.settings, cursor), True
        if self._position.columns[:1] not in ([], [self.settings.cursor]):
            raise InputError(
                f"sql {self.settings.name}: the saved cursor is {self._position.columns[0]}; "
                "to read by another column, from the start, give the source a new name"
            )
        while not sink.wait(0):
            due = time.monotonic() + self.settings.every / 1000
            try:
                with self.table.connected():
                    if not self._poll(first):
                        return
                first, self._backlog = False, False
                self._complaints.reset()
            except SqlTrouble as trouble:
                self._up, due = False, min(due, time.monotonic() + _RETRY_AFTER)
                if self._complaints.due():
                    log.warning("waiting for sql %s: %s", self.settings.name, trouble)
            # Even after a failure: a database that is down must not hold other sources' alerts.
            saved = self._position.saved()
            sink.deliver(
                Delivery(Batch.empty(), [], str, saved, self._backlog, unfinished=not self._up)
            )
            while (left := due - time.monotonic()) > 0 and not sink.wait(min(left, 1)):
                pass

    def missing(self, columns: list[str]) -> dict[str, str]:
        """By field, the column that its plain path begins with and the table lacks."""
        texts = {} if self.settings.root else self.settings.expressions()
        heads = {n: [r[0] for r in parse_expression(e).routes or ()] for n, e in texts.items()}
        return {name: own[0] for name, own in heads.items() if own and not {*own} & {*columns}}

    def usable_columns(self) -> list[str]:
        """Raises Unsuitable where every row would be rejected, and the cursor would pass them."""
        columns = self.table.columns()
        missing = self.missing(columns)
        lacking: list[str] = [name for name in ("label", "prediction") if name in missing]
        if self._joining and len(lacking) == 1:
            lacking = ["id"] if "id" in missing else []
        if lacking:
            wanted = " or ".join(missing[name] for name in lacking)
            raise Unsuitable(f"there is no column {wanted}, only {', '.join(columns)}")
        return self.table.used(columns)

    def messages(self, cursors: list[Any], rows: list[bytes]) -> Messages:
        """A cursor that is a time dates its row, as a record's time does in Kafka."""
        numbers = bool(cursors) and not hasattr(cursors[0], "year") and type(cursors[0]) is not str
        if numbers and self.settings.overlaps()[0] is None:
            return Messages(rows)
        return Messages(rows, lambda: parse_times(cursors, self.settings.time).tolist())

    def _poll(self, first: bool) -> bool:
        """False if it was told to stop."""
        self._began = wall_time()
        columns, newest = self.usable_columns(), self.table.newest()
        if newest is not None:
            step_back(newest, self.settings, self._began)  # refuses a column of the wrong type
            self._require_one_kind(newest)
        if self._position.newest is not None and self._position.columns != columns:
            self._take_as_counted(columns)
        position = self._position
        position.begin(columns)
        if not self._up:
            log.info("reading sql %s", self.settings.name)
        before = self._rows
        for page in self.table.pages(columns, position.floor, newest) if newest is not None else ():
            self._up = True
            if self._sink.wait(0):
                return False
            self._take(page, first or self._backlog or self._rows - before >= _BACKLOG)
        # An update shows as a new row. Only a join can tell if one that comes back is a repeat.
        if self._joining and self._rows > before:
            position.forget_unmet()
        self._up = True
        return True

    def _take_as_counted(self, columns: list[str]) -> None:
        """Digests of other columns match nothing, so the overlap is learned again, uncounted."""
        old = self._position
        new = SqlCursor(self.settings, old.saved() | {"seen": []})
        new.begin(columns)
        for cursors, rows in self.table.pages(columns, old.floor, old.newest):
            new.advance(cursors[-1], new.unseen(rows)[1], self._began)
        self._position = new
        log.warning(
            "sql %s maps other columns now; going on from %s", self.settings.name, old.newest
        )

    def _take(self, page: "Page", backlog: bool) -> None:
        self._require_one_kind(page.cursors[0], page.cursors[-1])
        places, digests = self._position.unseen(page.rows)
        if not places:
            return
        cursors, rows = ([column[at] for at in places] for column in page)
        messages, now, start = self.messages(cursors, rows), wall_time(), 0
        where = partial(_where, self.settings, cursors)
        cuts = cuts_by_size(messages)
        for stop, decoded in decode_in_pieces(self.decoder, messages, now, lambda d: d, cuts):
            self._position.advance(cursors[stop - 1], digests[start:stop], self._began)
            self._rows, self._backlog, start = self._rows + stop - start, backlog, stop
            saved = self._position.saved()
            self._sink.deliver(Delivery(*decoded, where, saved, backlog, unfinished=True))

    def _require_one_kind(self, *cursors: Any) -> None:
        try:
            sorted(value for value in (*cursors, self._position.floor) if value is not None)
        except TypeError:
            raise Unsuitable(f"{self.settings.cursor} has values of more than one type") from None


def _where(settings: Sql, cursors: list[Any], origin: int) -> str:
    return f"sql {settings.name} row with {settings.cursor} {cursors[origin]}"
