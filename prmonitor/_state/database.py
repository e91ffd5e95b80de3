"""Opens the state file, or refuses it and leaves it as it was."""

import fcntl
import os
import sqlite3
from contextlib import closing
from pathlib import Path

from prmonitor._errors import InputError
from prmonitor._join.store import JOIN_SCHEMA
from prmonitor._state.codec import Damaged
from prmonitor._state.migrations import FORMAT

FILE_NAME = "prmonitor.db"
_APPLICATION_ID = int.from_bytes(b"PRMO")
_CHECKED_WHOLE_BELOW = 128 * 2**20  # beyond that it would hold up a restart
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE parts (owner TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (owner, name));
CREATE TABLE journal (number INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE answers (number INTEGER PRIMARY KEY, key BLOB UNIQUE, value BLOB NOT NULL);
{JOIN_SCHEMA}
"""


def lock(folder: Path) -> int:
    """Returns a descriptor that holds the folder for as long as it is open."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot use {folder} for state: {error.strerror}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"{folder} is in use by another prmonitor process") from None
    return descriptor


def temporary_database() -> sqlite3.Connection:
    """In a file that SQLite deletes when the process ends."""
    database = sqlite3.connect("", check_same_thread=False)
    database.executescript(_SCHEMA)
    return database


def open_database(path: Path) -> sqlite3.Connection:
    if not path.exists():
        # Made aside and then moved, so that a file without its tables is always damage.
        draft = path.with_suffix(".new")
        draft.unlink(missing_ok=True)
        with closing(sqlite3.connect(draft)) as database:
            database.executescript(_SCHEMA)
        draft.rename(path)
    database = sqlite3.connect(path, check_same_thread=False)
    try:
        _check(database, path)
    except BaseException:
        database.close()
        raise
    # EXTRA also syncs the folder once the journal is deleted, which is the moment of commit.
    database.execute("PRAGMA synchronous = EXTRA")
    return database


def _check(database: sqlite3.Connection, path: Path) -> None:
    def ask(pragma: str) -> int | str:
        answer: int | str = database.execute(f"PRAGMA {pragma}").fetchone()[0]
        return answer

    version = int(ask("user_version"))
    if version > FORMAT:
        raise InputError(
            f"{path} has format {version}, from a newer prmonitor; this one reads up to {FORMAT}. "
            "Upgrade, or use another state directory."
        )
    if ask("application_id") != _APPLICATION_ID:
        raise Damaged("it is not a prmonitor state file")
    if path.stat().st_size < _CHECKED_WHOLE_BELOW and (fault := ask("quick_check(1)")) != "ok":
        raise Damaged(str(fault).splitlines()[-1])
