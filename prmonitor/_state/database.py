"""Opens the state file, or refuses it and leaves it as it was."""

import fcntl
import os
import sqlite3
import zlib
from contextlib import closing, suppress
from pathlib import Path

import msgspec

from prmonitor._errors import InputError
from prmonitor._join.store import JOIN_SCHEMA, unsealed
from prmonitor._state.codec import Damaged, decode
from prmonitor._state.migrations import FORMAT

FILE_NAME = "prmonitor.db"
FILES_BY_KIND = {False: "prmonitor.db-single-label", True: "prmonitor.db-multilabel"}
_OURS = (FILE_NAME, "prmonitor.new", "set-aside.jsonl")
_ELSEWHERE = "name another directory with --state-dir, or give --no-state"
_APPLICATION_ID = int.from_bytes(b"PRMO")
_CHECKED_WHOLE_BELOW = 128 * 2**20  # beyond that, checking every id would hold up a restart
_SCHEMA = f"""
PRAGMA application_id = {_APPLICATION_ID};
PRAGMA user_version = {FORMAT};
CREATE TABLE parts (owner TEXT, name TEXT, value BLOB NOT NULL, PRIMARY KEY (owner, name));
CREATE TABLE journal (number INTEGER PRIMARY KEY, value BLOB NOT NULL);
CREATE TABLE answers (number INTEGER PRIMARY KEY, key BLOB UNIQUE, value BLOB NOT NULL);
{JOIN_SCHEMA}
"""


def lock(folder: Path) -> int:
    """Returns a descriptor that holds the folder for as long as it is open.

    Our files are their owner's alone, and so is the folder unless it holds others too.
    """
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        present = list(folder.iterdir())
        ours = [path for path in present if path.name.startswith(_OURS)]
        if not all(os.access(path, os.W_OK) for path in (folder, *ours) if path.exists()):
            raise InputError(f"cannot keep state in {folder}: it cannot be written; {_ELSEWHERE}")
        for path in (folder, *ours) if ours == present else ours:
            with suppress(PermissionError, FileNotFoundError):  # a volume's root is seldom ours
                path.chmod(path.stat().st_mode & 0o700)
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError as error:
        raise InputError(f"cannot keep state in {folder}: {error.strerror}; {_ELSEWHERE}") from None
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(descriptor)
        raise InputError(f"{folder} is in use by another prmonitor process; {_ELSEWHERE}") from None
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
        draft.touch(0o600)  # SQLite gives its journal the same mode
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
    database.execute("PRAGMA secure_delete = ON")  # or a deleted id would stay in a free page
    return database


def fingerprint(database: sqlite3.Connection) -> int:
    """A checksum of what has none of its own: the schema, and the names that the join uses."""
    schema = database.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()
    names = database.execute("SELECT * FROM ledger_names ORDER BY number").fetchall()
    return zlib.crc32(msgspec.msgpack.encode([schema, names]))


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
    whole = path.stat().st_size < _CHECKED_WHOLE_BELOW
    if (fault := ask("integrity_check(1)" if whole else "integrity_check(parts)")) != "ok":
        raise Damaged(str(fault).splitlines()[-1])
    if whole and version == FORMAT:  # in a larger file, each is checked when it is read
        for place, key, entry in database.execute("SELECT place, key, entry FROM ledger"):
            unsealed(place, key, entry)
        for (answer,) in database.execute("SELECT value FROM answers"):
            decode(answer)
