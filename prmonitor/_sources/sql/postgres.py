"""What PostgreSQL needs beyond standard SQL, and what more it can tell."""

from typing import Any
from zoneinfo import ZoneInfo

import sqlalchemy as sa

PADDED_TEXT = 1042  # the type char(n)
LIBPQ = {
    "connect_timeout": "10",
    "keepalives_idle": "30",
    "keepalives_interval": "10",
    "client_encoding": "utf8",
}

# For one transaction only, since a pooler may hand the session on. With SQL_ASCII the server would
# fail a whole query on one value that is not UTF-8.
SETTINGS = sa.text(
    """
    SELECT set_config('statement_timeout', :timeout, true),
        set_config('lock_timeout', '3s', true),
        set_config('idle_in_transaction_session_timeout', '0', true),
        set_config('DateStyle', 'ISO', true),
        set_config('IntervalStyle', 'postgres', true),
        CASE current_setting('server_encoding')
            WHEN 'SQL_ASCII' THEN set_config('client_encoding', 'SQL_ASCII', true) END
    """
)
# Unlike a snapshot, this has those that have not written yet, whose now() is already fixed.
TRANSACTIONS = sa.text(
    "SELECT DISTINCT virtualtransaction FROM pg_locks WHERE pid IS DISTINCT FROM pg_backend_pid()"
)
COLUMNS = sa.text(
    """
    SELECT attname, has_column_privilege(attrelid, attnum, 'SELECT') FROM pg_attribute
    WHERE attrelid = CAST(:table AS regclass) AND attnum > 0 AND NOT attisdropped ORDER BY attnum
    """
)
PRIMARY_KEY = sa.text(
    """
    SELECT attname FROM pg_constraint JOIN pg_attribute ON attrelid = conrelid
    WHERE conrelid = CAST(:table AS regclass) AND contype = 'p' AND attnum = ANY(conkey)
    """
)
STORAGE = sa.text("SELECT pg_relation_filenode(CAST(:table AS regclass))")
ZONE = sa.text("SELECT current_setting('TimeZone'), to_char(now(), 'TZH:TZM')")


def zone_name(setting: str, offset: str) -> str:
    """Returns the present offset for a zone that has no name, such as `UTC+3`."""
    try:
        return ZoneInfo(setting).key
    except (KeyError, ValueError, OSError):
        return offset


class _Unloadable(str):
    """A value as the server wrote it. As a type of its own, it is not taken for a text column's."""


def load_every_value(connection: Any) -> None:
    """Has psycopg give as text what Python cannot hold, such as `infinity`, and not raise."""
    from psycopg import DataError
    from psycopg.adapt import Loader
    from psycopg.pq import Format

    class Text(Loader):
        def load(self, data: Any) -> Any:
            return str(data, "utf-8", "surrogateescape")

    def lenient(strict: Any) -> type[Loader]:
        class Lenient(Text):
            def __init__(self, oid: int, context: Any = None) -> None:
                super().__init__(oid, context)
                self._load = strict(oid, context).load

            def load(self, data: Any) -> Any:
                try:
                    return self._load(data)
                except (DataError, ValueError, OverflowError, RecursionError):
                    return _Unloadable(super().load(data))

        return Lenient

    adapters = connection.adapters
    for name in ("date", "time", "timetz", "timestamp", "timestamptz", "interval", "json", "jsonb"):
        strict = adapters.get_loader(adapters.types[name].oid, Format.TEXT)
        adapters.register_loader(name, lenient(strict))
    if connection.info.parameter_status("server_encoding") == "SQL_ASCII":
        for oid in (0, "text", "varchar", "bpchar", "name"):  # 0 is any unknown type
            adapters.register_loader(oid, Text)
