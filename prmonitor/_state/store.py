"""Checkpoints: counts, alerts, the join and the sources' cursors, all in one transaction."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from prmonitor._core.model import Model
from prmonitor._core.monitor import Monitor
from prmonitor._errors import InputError
from prmonitor._join.ledger import Ledger
from prmonitor._state import answers
from prmonitor._state.codec import Damaged, Parts, decode, encode
from prmonitor._state.daemon_records import (
    Command,
    DaemonRecord,
    Posted,
    decode_entry,
    encode_entry,
)
from prmonitor._state.database import FILE_NAME, lock, open_database, temporary_database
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

    def __init__(self, folder: Path | None) -> None:
        """With no folder, it lasts as long as the process: a point to go back to after a fault."""
        self.durable = folder is not None
        self.path = folder / FILE_NAME if folder else "the temporary state file"
        self._lock = lock(folder) if folder else None
        self._written: dict[str, _Written] = {}
        try:
            with self._refusing_damage():
                self._database = (
                    open_database(folder / FILE_NAME) if folder else temporary_database()
                )
                self.ledger = Ledger(self._database)
        except InputError:
            self._unlock()
            raise

    def forget_unsaved(self) -> None:
        self.ledger = Ledger(self._database)

    def restore(self, monitor: Monitor) -> tuple[DaemonRecord | None, list[str]]:
        """Fills the monitor. Returns the daemon's record, and notes for the log."""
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
            return msgspec.convert(own["record"], DaemonRecord) if own else None, notes

    def journal(self) -> Iterator[tuple[Posted | Command, int]]:
        """Each entry, read when it is asked for, and how many follow it."""
        with self._refusing_damage():
            numbers = self._database.execute("SELECT number FROM journal ORDER BY 1").fetchall()
            for done, number in enumerate(numbers, 1):
                query = "SELECT value FROM journal WHERE number = ?"
                [(value,)] = self._database.execute(query, number)
                yield decode_entry(value), len(numbers) - done

    def append(self, entry: Posted | Command) -> None:
        self.append_all([encode_entry(entry)], {})

    def append_all(self, entries: Iterable[bytes], answered: Mapping[bytes, Any]) -> None:
        """Encoded entries and the answers to their requests, all or none."""
        with self._database:
            if self.durable:
                self._database.executemany("INSERT INTO journal (value) VALUES (?)", zip(entries))
            answers.write(self._database, answered)

    def answers(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        return answers.find(self._database, keys)

    def checkpoint(self, monitor: Monitor, record: DaemonRecord, uncounted: int = 0) -> None:
        """Writes what has changed, and empties the journal but for its last `uncounted` entries."""
        with self._database:
            written = self._write_all(monitor, record)
            self._database.execute(
                "DELETE FROM journal WHERE number <= (SELECT max(number) FROM journal) - ?",
                [uncounted],
            )
        self._written = written
        self.ledger.written()

    def rehearse(self, monitor: Monitor) -> None:
        """Raises whatever a checkpoint would, and keeps nothing."""
        try:
            self._write_all(monitor, DaemonRecord())
        finally:
            self._database.rollback()

    def close(self) -> None:
        self._database.close()
        self._unlock()

    def _unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)

    def _write_all(self, monitor: Monitor, record: DaemonRecord) -> dict[str, _Written]:
        written = {}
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
        return written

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
