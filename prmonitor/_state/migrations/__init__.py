"""Brings a state file of any released format up to the current one."""

import sqlite3
from collections.abc import Callable

from prmonitor._aggregate.reference import Reference
from prmonitor._config.schema import Config
from prmonitor._state.migrations import from_1, from_2

# Each takes a format to the next. It spells out both, and uses no struct that may change later.
_CHAIN = [from_1.migrate, from_2.migrate]
FORMAT = len(_CHAIN) + 1


def migrate(
    database: sqlite3.Connection, config: Config, reference_of: Callable[[str], Reference]
) -> None:
    """In one transaction, so that a kill or a full disk leaves the old format whole."""
    [(found,)] = database.execute("PRAGMA user_version")
    if found < FORMAT:
        with database:
            database.execute("BEGIN IMMEDIATE")
            for step in _CHAIN[found - 1 :]:
                step(database, config, reference_of)
            database.execute(f"PRAGMA user_version = {FORMAT}")
