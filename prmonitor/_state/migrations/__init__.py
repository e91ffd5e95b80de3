"""Brings a state file of any released format up to the current one."""

import sqlite3
from collections.abc import Callable

from prmonitor._alerts.reference import Reference
from prmonitor._state.migrations import from_1

# Each takes a format to the next. It spells out both, and uses no record that may change later.
_CHAIN = [from_1.migrate]
FORMAT = len(_CHAIN) + 1


def migrate(database: sqlite3.Connection, reference_of: Callable[[str], Reference]) -> None:
    """In one transaction, so that a kill or a full disk leaves the old format whole."""
    [(found,)] = database.execute("PRAGMA user_version")
    if found < FORMAT:
        with database:
            database.execute("BEGIN IMMEDIATE")
            for step in _CHAIN[found - 1 :]:
                step(database, reference_of)
            database.execute(f"PRAGMA user_version = {FORMAT}")
