"""Reads a table or a query through SQLAlchemy, and never writes."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from operator import methodcaller
from typing import Any, NamedTuple
from urllib.parse import quote

import msgspec
import sqlalchemy as sa
from sqlalchemy.sql import quoted_name

from prmonitor._decode.messages import map_or
from prmonitor._errors import InputError
from prmonitor._sources.sql import Sql
from prmonitor._sources.sql.cursor import SqlTrouble, Unsuitable

PAGE = 10_000
_QUERY_FOR = 1.0  # seconds; a query left open keeps SQLite's writers out, and holds up a vacuum
_ENCODE = msgspec.json.Encoder(enc_hook=str, decimal_format="number").encode
_LIBPQ = {"connect_timeout": "10", "keepalives_idle": "30", "keepalives_interval": "10"}


class Page(NamedTuple):
    cursors: list[Any]
    # As JSON, which gives each driver's types one spelling: for the mapping, and for a digest.
    rows: list[bytes]


class SqlReader:
    """Runs the source's queries. Its other methods may be called only within `connected`."""

    def __init__(self, settings: Sql) -> None:
        self._settings, url = settings, _url(settings)
        self._secrets = [str(s) for s in (url.password, url.query.get("password")) if s]
        try:
            self._engine = sa.create_engine(url, poolclass=sa.NullPool)
        except ImportError as error:
            raise InputError(f"sql {settings.name}: install the driver {error.name}") from None
        except (sa.exc.ArgumentError, ValueError):
            problem = f"SQLAlchemy cannot use this {url.drivername} URL"
            raise InputError(f"sql {settings.name}: {problem}") from None

    @contextmanager
    def connected(self) -> Iterator[None]:
        """Holds a read-only connection, and turns the driver's errors into SqlTrouble."""
        try:
            with self._engine.connect() as self._connection:
                if self._engine.name == "postgresql":
                    self._connection.execution_options(postgresql_readonly=True)
                elif self._engine.name == "sqlite":  # where bad text would fail the whole query
                    driver: Any = self._connection.connection.driver_connection
                    driver.text_factory = methodcaller("decode", "utf-8", "surrogateescape")
                yield
        except (sa.exc.SQLAlchemyError, self._engine.dialect.loaded_dbapi.Error) as error:
            text = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
            for secret in self._secrets:
                text = text.replace(secret, "***")
            raise SqlTrouble(text[:500]) from None

    def columns(self) -> list[str]:
        """Returns the names of all columns. Raises Unsuitable if the cursor is not among them."""
        nothing = sa.select(sa.text("*")).select_from(self._source([])).where(sa.false())
        names, cursor = list(self._connection.execute(nothing).keys()), self._settings.cursor
        if cursor not in names:
            raise Unsuitable(f"there is no column {cursor}, only {', '.join(names)}")
        return names

    def used(self, columns: Sequence[str]) -> list[str]:
        """Returns the cursor column, and then those that the mapping may read.

        Others are left out, since they may be wide, and a change to one must not make its row new.
        """
        settings = self._settings
        text = " ".join([*settings.expressions().values(), settings.where or ""])
        every = settings.root or re.search(r"[@*\\]|message\(", text)
        named = {c for c in columns if every or re.search(rf"(?<!\w){re.escape(c)}(?!\w)", text)}
        return [settings.cursor, *sorted(named - {settings.cursor})]

    def newest(self) -> Any:
        [cursor] = self._source([self._settings.cursor]).c
        return self._connection.scalar(sa.select(sa.func.max(cursor)))

    def first_rows(self, columns: list[str], count: int) -> Page:
        source = self._source(columns)
        query = sa.select(source).where(source.c[0].is_not(None)).order_by(source.c[0])
        return _page(columns, self._connection.execute(query.limit(count)).all())

    def pages(self, columns: list[str], lowest: Any, highest: Any) -> Iterator[Page]:
        """Yields each row from `lowest`, or the start, up to `highest`, once and in order."""
        source = self._source(columns)
        cursor = source.c[0]
        query = sa.select(source).where(cursor <= highest).order_by(cursor)
        while True:
            began, deadline = time.monotonic(), None
            rest = query if lowest is None else query.where(cursor >= lowest)
            with self._connection.execute(rest.execution_options(yield_per=PAGE)) as result:
                for rows in result.partitions():
                    now, last = time.monotonic(), rows[-1][0]
                    # Without an index each query is slow to start, and so is kept for longer.
                    deadline = deadline or now + max(_QUERY_FOR, 4 * (now - began))
                    if now > deadline and rows[0][0] != last:
                        lowest, rows = last, [row for row in rows if row[0] != last]
                        break
                    yield _page(columns, rows)
                else:
                    return
            self._connection.rollback()
            yield _page(columns, rows)
            pause = 0.11 if self._engine.name == "sqlite" else 0  # its writers retry every 0.1 s
            time.sleep(pause)

    def _source(self, names: list[str]) -> sa.FromClause:
        columns: list[Any] = [sa.column(quoted_name(name, True)) for name in names]
        if query := self._settings.query:
            text = query.strip().removesuffix(";").replace(":", r"\:") + "\n"
            return sa.text(text).columns(*columns).subquery("source")
        schema, _, name = (self._settings.table or "").rpartition(".")
        within = quoted_name(schema, True) if schema else None
        return sa.table(quoted_name(name, True), *columns, schema=within)


def _page(columns: list[str], rows: Sequence[Any]) -> Page:
    documents = (dict(zip(columns, row, strict=False)) for row in rows)
    texts = map_or(_ENCODE, documents, lambda at, _: ascii(rows[at]).encode())  # to be rejected
    return Page([row[0] for row in rows], texts)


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
        return url.update_query_dict({k: v for k, v in _LIBPQ.items() if k not in url.query})
    return url
