"""Reads a table or a query through SQLAlchemy, and never writes."""

import re
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import blake2b
from operator import methodcaller
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import numpy as np
import sqlalchemy as sa
from sqlalchemy.sql import quoted_name

from prmonitor._decode.messages import map_or
from prmonitor._errors import InputError
from prmonitor._events.columns import Ints
from prmonitor._sources.sql import Sql, SqlTrouble, Unsuitable, postgres
from prmonitor._sources.sql.scale import START, Kind, limits, position, value_at

PAGE = 10_000
_QUERY_FOR = 1.0  # seconds; a query left open keeps SQLite's writers out, and holds up a vacuum
_ENCODE = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode


class Page(NamedTuple):
    cursors: list[Any]
    rows: list[bytes]  # as JSON, which gives each driver's types one spelling
    digests: Ints
    types: list[Any]  # of the columns, as the driver names them

    def placed(self, kind: Kind | None) -> Ints:
        """Returns each row's position and digest."""
        places = np.array([position(value, kind) for value in self.cursors], np.int64)
        return np.column_stack([places, self.digests])


class SqlReader:
    """Runs the source's queries, each in a transaction of its own, and only within `connected`."""

    def __init__(self, settings: Sql) -> None:
        self._settings, url = settings, _url(settings)
        self._secrets = [str(s) for s in (url.password, url.query.get("password")) if s]
        self._sqlite = url.get_backend_name() == "sqlite"
        self._postgres = url.get_backend_name() == "postgresql"
        self._driver: Any = None
        options = {"check_same_thread": False} if self._sqlite else {}
        try:
            self._engine = sa.create_engine(url, poolclass=sa.NullPool, connect_args=options)
        except ImportError as error:
            raise InputError(f"sql {settings.name}: install the driver {error.name}") from None
        except (sa.exc.ArgumentError, ValueError):
            problem = f"SQLAlchemy cannot use this {url.drivername} URL"
            raise InputError(f"sql {settings.name}: {problem}") from None

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Holds a read-only connection, and turns whatever a driver raises into SqlTrouble."""
        try:
            with self._engine.connect() as self._connection:
                self._driver = self._connection.connection.driver_connection
                if self._postgres:
                    self._connection.execution_options(postgresql_readonly=True)
                if self._engine.driver == "psycopg":
                    postgres.load_every_value(self._driver)
                if self._sqlite:  # where bad text would fail the whole query
                    self._driver.text_factory = methodcaller("decode", "utf-8", "surrogateescape")
                yield
        except SqlTrouble:
            raise
        except Exception as error:
            text = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            for secret in self._secrets:
                text = text.replace(secret, "***")
            raise SqlTrouble(text[:500] or type(error).__name__) from None

    def interrupt(self) -> None:
        """Ends SQLite's query, from another thread. PostgreSQL keeps the timeout by itself."""
        if self._sqlite and self._driver:
            with suppress(self._engine.dialect.loaded_dbapi.Error):  # it has just been closed
                self._driver.interrupt()

    def zone(self) -> str:
        """Returns the zone in which the database writes the present time."""
        return postgres.zone_name(*self._all(postgres.ZONE)[0]) if self._postgres else "UTC"

    def transactions(self) -> list[str]:
        """Names those that are open, where the database tells."""
        return [name for (name,) in self._all(postgres.TRANSACTIONS)] if self._postgres else []

    def storage(self) -> int | None:
        """Returns a number that changes when the table is truncated, where the database has one."""
        if not (self._postgres and self._settings.table):
            return None
        [(number,)] = self._all(postgres.STORAGE.bindparams(table=self._table_name()))
        return int(number) if number else None

    def columns(self) -> list[str]:
        """Returns the names of the columns. Raises Unsuitable if the cursor is not among them."""
        names, cursor = self.readable(), self._settings.cursor
        if cursor not in names:
            raise Unsuitable(f"there is no column {cursor}, only {', '.join(names)}")
        return names

    def readable(self) -> list[str]:
        """Returns the columns that we may read, and any other that the config names."""
        settings = self._settings
        if self._postgres and settings.table:
            granted = dict(self._all(postgres.COLUMNS.bindparams(table=self._table_name())))
            asked = [*settings.fields.values(), *settings.group_by, *settings.attributes]
            named = _named(granted, [*asked, settings.cursor, settings.where or ""])
            names = [name for name in granted if granted[name] or name in named]
        else:
            nothing = sa.select(sa.text("*")).select_from(self._source([])).where(sa.false())
            with self._result(nothing) as result:
                names = list(result.keys())
        return names

    def primary_key(self) -> str | None:
        """Returns the table's, if it has one of a single column."""
        if not self._settings.table:
            return None
        schema, _, name = self._settings.table.rpartition(".")
        if self._postgres:
            names = self._all(postgres.PRIMARY_KEY.bindparams(table=self._table_name()))
            return str(names[0][0]) if len(names) == 1 else None
        key = sa.inspect(self._connection).get_pk_constraint(name, schema or None)
        return key["constrained_columns"][0] if len(key["constrained_columns"]) == 1 else None

    def used(self, columns: Sequence[str]) -> list[str]:
        """Returns the cursor column, and then those that the mapping may read.

        Others are left out, since they may be wide, and a change to one must not make its row new.
        """
        settings = self._settings
        texts = [*settings.expressions().values(), settings.where or ""]
        every = settings.root or re.search(r"[@*\\]|message\(", " ".join(texts))
        named = set(columns) if every else _named(columns, texts)
        return [settings.cursor, *sorted(named - {settings.cursor})]

    def highest(self, kind: Kind | None = None, before: int | None = None) -> Any:
        """Returns the cursor's highest value, or that among the positions before a given one."""
        [cursor] = self._source([self._settings.cursor]).c
        query = sa.select(sa.func.max(cursor))
        if kind and before is not None:
            query = query.where(cursor >= limits(kind)[0], cursor < value_at(before, kind))
        return self._all(query)[0][0]

    def count_before(self, kind: Kind, place: int) -> int:
        [cursor] = self._source([self._settings.cursor]).c
        before = sa.and_(cursor >= limits(kind)[0], ~_from(cursor, kind, place))
        return int(self._all(sa.select(sa.func.count()).where(before))[0][0])

    def first_rows(self, columns: list[str], count: int) -> Page:
        source = self._source(columns)
        query = sa.select(source).where(source.c[0].is_not(None)).order_by(source.c[0])
        with self._result(query.limit(count)) as result:
            types = _types(result)
            return _page(columns, types, result.all())

    def some_rows(self, columns: list[str], count: int) -> Page:
        """Returns the last rows by the primary key, or any if there is none."""
        source, key = self._source(columns), self.primary_key()
        query = sa.select(source).limit(count)
        if key and key in columns:
            query = query.order_by(source.c[key].desc())
        with self._result(query) as result:
            types = _types(result)
            return _page(columns, types, result.all())

    def unordered(self, columns: list[str], kind: Kind | None) -> Iterator[Page]:
        """Yields the rows whose cursor has no position."""
        source = self._source(columns)
        cursor = source.c[0]
        outside = [cursor < limits(kind)[0], cursor > limits(kind)[1]] if kind else []
        query = sa.select(source).where(sa.or_(cursor.is_(None), *outside))
        with self._result(query.execution_options(yield_per=PAGE)) as result:
            types = _types(result)
            for rows in result.partitions():
                yield _page(columns, types, rows)

    def pages(self, columns: list[str], kind: Kind, start: int) -> Iterator[Page]:
        """Yields each row from that position on, once and in the column's order."""
        source = self._source(columns)
        cursor = source.c[0]
        query = sa.select(source).order_by(cursor).execution_options(yield_per=PAGE)
        bounds = _from(cursor, kind, start), cursor <= limits(kind)[1]
        rest = query.where(*bounds)
        while True:
            began, deadline = time.monotonic(), None
            with self._result(rest) as result:
                types = _types(result)
                for rows in result.partitions():
                    now, last = time.monotonic(), rows[-1][0]
                    # Without an index each query is slow to start, and so is kept for longer.
                    deadline = deadline or now + max(_QUERY_FOR, 4 * (now - began))
                    if now > deadline and rows[0][0] != last:
                        break
                    yield _page(columns, types, rows)
                else:
                    return
            rest = query.where(cursor >= last, *bounds)  # SQLite's index takes the first bound
            yield _page(columns, types, [row for row in rows if row[0] != last])
            time.sleep(0.11 if self._sqlite else 0)  # its writers retry every 0.1 s

    @contextmanager
    def _result(self, query: sa.Executable) -> Iterator[sa.CursorResult[Any]]:
        if self._postgres:
            timeout = str(min(int(self._settings.timeout), 2**31 - 1))
            self._connection.execute(postgres.SETTINGS, {"timeout": timeout})
        with self._connection.execute(query) as result:
            yield result
        self._connection.rollback()

    def _all(self, query: sa.Executable) -> Sequence[Any]:
        with self._result(query) as result:
            return result.all()

    def _table_name(self) -> str:
        schema, _, name = (self._settings.table or "").rpartition(".")
        return ".".join('"' + part.replace('"', '""') + '"' for part in (schema, name) if part)

    def _source(self, names: list[str]) -> sa.FromClause:
        columns: list[Any] = [sa.column(quoted_name(name, True)) for name in names]
        if query := self._settings.query:
            text = query.strip().removesuffix(";").replace(":", r"\:") + "\n"
            return sa.text(text).columns(*columns).subquery("source")
        schema, _, name = (self._settings.table or "").rpartition(".")
        within = quoted_name(schema, True) if schema else None
        return sa.table(quoted_name(name, True), *columns, schema=within)


def _from(cursor: sa.ColumnElement[Any], kind: Kind, place: int) -> sa.ColumnElement[bool]:
    """The condition that the cursor is at that position or later."""
    if place <= (START if kind == "number" else position(limits("local")[0], "local")):
        return sa.and_(cursor >= limits(kind)[0])
    lowest = value_at(place, kind)
    if not isinstance(lowest, str):
        return cursor >= lowest
    # A space sorts before a T, so the first condition takes both spellings, and can use an index.
    return sa.and_(cursor >= lowest, sa.func.replace(cursor, "T", " ") >= lowest)


def _named(columns: Iterable[str], expressions: list[str]) -> set[str]:
    text = " ".join(expressions)
    return {name for name in columns if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text)}


def _types(result: sa.CursorResult[Any]) -> list[Any]:
    return [column[1] for column in result.cursor.description]


def _page(columns: list[str], types: list[Any], rows: Sequence[Any]) -> Page:
    def encoded(values: Iterable[Iterable[Any]]) -> list[bytes]:
        documents = (dict(zip(columns, row, strict=False)) for row in values)
        return map_or(_ENCODE, documents, lambda at, _: ascii(rows[at]).encode())  # to be rejected

    texts = encoded(rows)
    digests = b"".join([blake2b(text, digest_size=8).digest() for text in texts])
    if any(padded := [each == postgres.PADDED_TEXT for each in types]):
        pairs = (zip(row, padded, strict=True) for row in rows)
        texts = encoded([v.rstrip(" ") if v and pad else v for v, pad in row] for row in pairs)
    return Page([row[0] for row in rows], texts, np.frombuffer(digests, np.int64), types)


def _url(settings: Sql) -> sa.URL:
    """Parses the URL. Errors quote neither it nor the parser, as both may show a password."""
    try:
        url = sa.make_url(re.sub("^postgres(ql)?://", "postgresql+psycopg://", settings.url))
        if "@" in (url.host or "") or (url.host and "@" in (url.database or "")):
            raise ValueError
    except (sa.exc.ArgumentError, ValueError):
        raise InputError(
            f"sql {settings.name}: url must look like postgresql://USER:PASSWORD@HOST/DATABASE "
            "or sqlite:///PATH, with other signs percent-encoded"
        ) from None
    if url.get_backend_name() == "sqlite" and "uri" not in url.query:
        # Opened in the usual way, a missing file would be created.
        url = url.set(database=f"file:{quote(url.database or '')}")
        return url.update_query_dict({"mode": "ro", "uri": "true"})
    if url.drivername.startswith("postgresql+psycopg"):
        return url.update_query_dict(
            {k: v for k, v in postgres.LIBPQ.items() if k not in url.query}
        )
    return url
