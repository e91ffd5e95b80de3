"""The answers given to posts that had an Idempotency-Key, so that a repeat counts nothing."""

import sqlite3
from collections.abc import Iterable, Mapping
from typing import Any

from prmonitor._state.codec import decode, encode

SCHEMA = "CREATE TABLE answers (number INTEGER PRIMARY KEY, key BLOB UNIQUE, value BLOB NOT NULL)"
KEPT = 200_000


def find(database: sqlite3.Connection, keys: Iterable[bytes]) -> dict[bytes, Any]:
    query = "SELECT value FROM answers WHERE key = ?"
    return {key: decode(value) for key in keys for (value,) in database.execute(query, [key])}


def write(database: sqlite3.Connection, answers: Mapping[bytes, Any]) -> None:
    """Within the caller's transaction."""
    if answers:
        rows = ((key, encode(answer)) for key, answer in answers.items())
        database.executemany("INSERT OR REPLACE INTO answers (key, value) VALUES (?, ?)", rows)
        database.execute(
            "DELETE FROM answers WHERE number <= (SELECT max(number) FROM answers) - ?", [KEPT]
        )
