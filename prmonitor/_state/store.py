"""Checkpoints: counts, alerts, the join and Kafka's offsets, all in one transaction."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from prmonitor._core.model import Model
from prmonitor._core.monitor import Monitor
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch
from prmonitor._events.segment import Segment
from prmonitor._join.ledger import Ledger
from prmonitor._join.output import JoinTotals
from prmonitor._state.codec import Damaged, decode, encode
from prmonitor._state.database import FILE_NAME, lock, open_database
from prmonitor._state.parts import Parts, model_parts, restore_model

_DAEMON = "daemon"
_NOT_DAMAGE = tuple(f"SQLITE_{e}" for e in ("CANTOPEN", "FULL", "IOERR", "READONLY", "BUSY"))


class Posted(NamedTuple):
    """A request's events, which are made durable before they are counted."""

    batch: Batch
    rejected: dict[str, int]
    at: int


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

    def restore(self, monitor: Monitor) -> tuple[Parts, list[Posted], list[str]]:
        """Fills the monitor. Returns the daemon's own parts, the journal, and notes for the log."""
        owners: dict[str, Parts] = {}
        notes: list[str] = []
        with self._refusing_damage():
            for owner, name, value in self._database.execute("SELECT * FROM parts"):
                owners.setdefault(owner, {})[name] = decode(value)
            own = owners.pop(_DAEMON, {})
            for owner, parts in owners.items():
                self._written[owner] = _Written(None, 0, dict.fromkeys(parts))
                role, _, name = owner.partition("/")
                if role == "scored" or monitor.config.join:
                    model = getattr(monitor, role).create(name)
                    notes += restore_model(model, parts)
                    held = {n: part for n, part in model_parts(model).items() if n != "slots"}
                    self._written[owner].parts.update(held)
            if monitor.joiner and (join := own.get("join")):
                monitor.joiner.totals = msgspec.convert(join["totals"], JoinTotals)
                watermark = monitor.joiner.watermark
                watermark.predictions.newest, watermark.labels.newest = join["newest"]
            monitor.scored.budget.exceeded.update(own.get("exceeded", {}))
            rows = self._database.execute("SELECT value FROM journal ORDER BY number")
            journal = [_posted(decode(value)) for (value,) in rows]
        return own, journal, list(dict.fromkeys(notes))

    def append(self, posted: Posted) -> None:
        batch = posted.batch
        value = encode([batch.segments, batch.classes, batch.columns(), posted.rejected, posted.at])
        with self._database:
            self._database.execute("INSERT INTO journal (value) VALUES (?)", [value])

    def checkpoint(self, monitor: Monitor, own: Parts) -> None:
        """Writes what has changed, and empties the journal, whose events it now holds."""
        own = own | {"exceeded": dict(monitor.scored.budget.exceeded)}
        if joiner := monitor.joiner:
            newest = joiner.watermark.predictions.newest, joiner.watermark.labels.newest
            own["join"] = {"totals": joiner.totals, "newest": newest}
        written = {}
        with self._database:
            self.ledger.write()
            self._write(_DAEMON, own, {})
            for role in ("scored", "intake"):
                for name, model in getattr(monitor, role).by_name.items():
                    owner = f"{role}/{name}"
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
        new = ((owner, n, encode(part)) for n, part in parts.items() if before.get(n) is not part)
        self._database.executemany("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", new)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except (Damaged, KeyError, sqlite3.DatabaseError, OSError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if isinstance(error, OSError) or name.startswith(_NOT_DAMAGE):
                raise InputError(f"cannot open {self.path}: {error}") from None
            raise InputError(
                f"{self.path} is damaged ({error}) and was left as it is. Restore it from a "
                "backup, or move it away to start afresh."
            ) from None


def _posted(stored: list[Any]) -> Posted:
    segments, classes, columns, rejected, at = stored
    return Posted(Batch(msgspec.convert(segments, list[Segment]), classes, **columns), rejected, at)
