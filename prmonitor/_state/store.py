"""Checkpoints: counts, alerts, the join and the sources' cursors, all in one transaction."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import msgspec

from prmonitor._core.model import Model
from prmonitor._core.monitor import Monitor
from prmonitor._errors import InputError
from prmonitor._join.ledger import Ledger
from prmonitor._state.codec import Damaged, Parts, decode, encode
from prmonitor._state.daemon_records import DaemonRecord, Posted, post_record, restored_post
from prmonitor._state.database import FILE_NAME, lock, open_database
from prmonitor._state.migrations import migrate
from prmonitor._state.model_records import model_parts, stored
from prmonitor._state.monitor_records import (
    MONITOR,
    models_by_owner,
    monitor_parts,
    restore_monitor,
)

_DAEMON = "daemon"
_NOT_DAMAGE = tuple(f"SQLITE_{e}" for e in ("CANTOPEN", "FULL", "IOERR", "READONLY", "BUSY"))


class _Written(NamedTuple):
    model: Model | None
    revision: int
    parts: Parts


class Store:
    """Writes raise sqlite3.OperationalError when the disk is full, and can then be tried again."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE_NAME
        self._lock = lock(folder)
        self._written: dict[str, _Written] = {}
        try:
            with self._refusing_damage():
                self._database = open_database(self.path)
                self.ledger = Ledger(self._database)
        except InputError:
            os.close(self._lock)
            raise

    def restore(self, monitor: Monitor) -> tuple[DaemonRecord | None, list[Posted], list[str]]:
        """Fills the monitor. Returns the daemon's record, the journal, and notes for the log."""
        owners: dict[str, Parts] = {}
        with self._refusing_damage():
            migrate(self._database, monitor.scored.reference)
            for owner, name, value in self._database.execute("SELECT * FROM parts"):
                owners.setdefault(owner, {})[name] = decode(value)
            self._written = {o: _Written(None, 0, dict.fromkeys(p)) for o, p in owners.items()}
            notes = restore_monitor(monitor, owners)
            for owner, model in models_by_owner(monitor):
                held = {n: part for n, part in model_parts(model).items() if n != "slots"}
                self._written[owner].parts.update(held)
            own = owners.get(_DAEMON)
            record = msgspec.convert(own["record"], DaemonRecord) if own else None
            rows = self._database.execute("SELECT value FROM journal ORDER BY number")
            return record, [restored_post(decode(value)) for (value,) in rows], notes

    def append(self, posted: Posted) -> None:
        value = encode(post_record(posted))
        with self._database:
            self._database.execute("INSERT INTO journal (value) VALUES (?)", [value])

    def checkpoint(self, monitor: Monitor, record: DaemonRecord) -> None:
        """Writes what has changed, and empties the journal, whose events it now holds."""
        written = {}
        with self._database:
            self.ledger.write()
            for owner, parts in ((_DAEMON, {"record": record}), (MONITOR, monitor_parts(monitor))):
                written[owner] = _Written(None, 0, parts)
                self._write(owner, parts, {})
            for owner, model in models_by_owner(monitor):
                before = written[owner] = self._written.get(owner, _Written(None, 0, {}))
                if (before.model, before.revision) != (model, model.revision):
                    written[owner] = _Written(model, model.revision, model_parts(model))
                    self._write(owner, written[owner].parts, before.parts)
            for owner in self._written.keys() - written.keys():
                self._write(owner, {}, self._written[owner].parts)
            self._database.execute("DELETE FROM journal")
        self._written = written
        self.ledger.written()

    def close(self) -> None:
        self._database.close()
        os.close(self._lock)

    def _write(self, owner: str, parts: Parts, before: Parts) -> None:
        gone = [(owner, name) for name in before.keys() - parts.keys()]
        self._database.executemany("DELETE FROM parts WHERE owner = ? AND name = ?", gone)
        new = (
            (owner, n, encode(stored(part)))
            for n, part in parts.items()
            if before.get(n) is not part
        )
        self._database.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", new)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (
            Damaged,
            KeyError,
            msgspec.ValidationError,
            sqlite3.DatabaseError,
            OSError,
        ) as error:
            name = getattr(error, "sqlite_errorname", "")
            if isinstance(error, OSError) or name.startswith(_NOT_DAMAGE):
                raise InputError(f"cannot open {self.path}: {error}") from None
            raise InputError(
                f"{self.path} is damaged ({error}) and was left as it is. Restore it from a "
                "backup, or move it away to start afresh."
            ) from None
