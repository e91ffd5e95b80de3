"""Checkpoints: counts, alerts, the join and the sources' cursors, all in one transaction."""

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from prmonitor._aggregate.aggregate import Aggregate
from prmonitor._aggregate.reference import References
from prmonitor._alerts.store import StoredAlerts
from prmonitor._config.schema import Config
from prmonitor._errors import InputError
from prmonitor._join.store import JoinStore
from prmonitor._pipeline.model import ModelState
from prmonitor._pipeline.pipeline import Checkpoint, SharedState, reference_of
from prmonitor._state.codec import (
    Damaged,
    decode,
    decode_aggregate,
    encode,
    encode_aggregate,
    typed,
)
from prmonitor._state.database import FILE_NAME, lock, open_database, temporary_database
from prmonitor._state.log import Command, Posted, decode_entry
from prmonitor._state.migrations import migrate

KEPT_ANSWERS = 200_000
_RECORD, _MODEL = "record", "model/"
_NOT_DAMAGE = tuple(f"SQLITE_{e}" for e in ("CANTOPEN", "FULL", "IOERR", "READONLY", "BUSY"))


class DaemonState(Struct):
    """What the daemon stores beside its pipeline."""

    group_by: list[str] = []  # this and the next decide what the saved counts mean
    join: bool = False
    cursors: dict[str, Any] = {}  # by source, which alone knows what its cursor means
    rejected: dict[str, int] = {}


class _Written(NamedTuple):
    """What the file holds of one owner."""

    revision: int | None = None
    # By `id`, each with its number. An aggregate never changes, so it is written only once.
    aggregates: Mapping[int, tuple[int, Aggregate]] = {}


class Store:
    """The table `parts` has a record for each owner, and beside it the aggregates that it holds.

    Writes raise sqlite3.OperationalError when the disk is full, and can then be tried again.
    """

    def __init__(self, folder: Path | None) -> None:
        """With no folder, it lasts as long as the process: a point to go back to after a fault."""
        self.folder, self.durable = folder, folder is not None
        self.path = folder / FILE_NAME if folder else "the temporary state file"
        self._lock = lock(folder) if folder else None
        self._written: dict[str, _Written] = {}
        try:
            with self._refusing_damage():
                self._database = (
                    open_database(folder / FILE_NAME) if folder else temporary_database()
                )
                self.ids = JoinStore(self._database)
        except InputError:
            self._unlock()
            raise

    def load(self, config: Config, references: References) -> tuple[Checkpoint, DaemonState] | None:
        """The last checkpoint, if there is one. `ids` goes back to it as well."""
        owners: dict[str, dict[str, bytes]] = defaultdict(dict)
        records, self._written = {}, {}
        with self._refusing_damage():
            migrate(self._database, config, partial(reference_of, config, references))
            self.ids = JoinStore(self._database)
            for owner, name, value in self._database.execute("SELECT * FROM parts"):
                owners[owner][name] = value
            while owners:
                owner, parts = owners.popitem()
                record = parts.pop(_RECORD)
                aggregates = {int(name): decode_aggregate(value) for name, value in parts.items()}
                records[owner] = decode(record, aggregates)
                self._written[owner] = _Written(
                    None, {id(a): (n, a) for n, a in aggregates.items()}
                )
            if not records:
                return None
            models = {
                owner.removeprefix(_MODEL): typed(records[owner], ModelState)
                for owner in sorted(records)
                if owner.startswith(_MODEL)
            }
            shared, alerts = (
                typed(records["shared"], SharedState),
                typed(records["alerts"], StoredAlerts),
            )
            return Checkpoint(shared, alerts, models), typed(records["daemon"], DaemonState)

    def save(self, checkpoint: Checkpoint, daemon: DaemonState, uncounted: int = 0) -> None:
        """Writes what has changed, and empties the log but for its last `uncounted` entries."""
        with self._database:
            written = self._write_all(checkpoint, daemon)
            self._database.execute(
                "DELETE FROM journal WHERE number <= (SELECT max(number) FROM journal) - ?",
                [uncounted],
            )
        self._written = written
        self.ids.written()

    def dry_run(self, checkpoint: Checkpoint) -> None:
        """Raises whatever `save` would, and keeps nothing."""
        try:
            self._write_all(checkpoint, DaemonState())
        finally:
            self._database.rollback()

    def log(self) -> Iterator[tuple[Posted | Command, int]]:
        """Each entry, read when it is asked for, and how many follow it."""
        with self._refusing_damage():
            numbers = self._database.execute("SELECT number FROM journal ORDER BY 1").fetchall()
            for done, number in enumerate(numbers, 1):
                query = "SELECT value FROM journal WHERE number = ?"
                [(value,)] = self._database.execute(query, number)
                yield decode_entry(value), len(numbers) - done

    def append(self, entries: Iterable[bytes], answers: Mapping[bytes, object] = {}) -> None:
        """Encoded entries for the log, and the answers to their requests by key: all or none."""
        with self._database as database:
            if self.durable:
                database.executemany("INSERT INTO journal (value) VALUES (?)", zip(entries))
            if answers:
                rows = ((key, encode(answer)) for key, answer in answers.items())
                database.executemany(
                    "INSERT OR REPLACE INTO answers (key, value) VALUES (?, ?)", rows
                )
                database.execute(
                    "DELETE FROM answers WHERE number <= (SELECT max(number) FROM answers) - ?",
                    [KEPT_ANSWERS],
                )

    def answers(self, keys: Iterable[bytes]) -> dict[bytes, Any]:
        """Those that were given to posts with these Idempotency-Keys."""
        query = "SELECT value FROM answers WHERE key = ?"
        return {k: decode(value) for k in keys for (value,) in self._database.execute(query, [k])}

    def close(self) -> None:
        self._database.close()
        self._unlock()

    def _unlock(self) -> None:
        if self._lock is not None:
            os.close(self._lock)

    def _write_all(self, checkpoint: Checkpoint, daemon: DaemonState) -> dict[str, _Written]:
        self.ids.write()
        revisions = checkpoint.revisions
        records: dict[str, tuple[object, int | None]] = {
            "daemon": (daemon, None),
            "shared": (checkpoint.shared, None),
            "alerts": (checkpoint.alerts, revisions[""]),
            **{_MODEL + name: (each, revisions[name]) for name, each in checkpoint.models.items()},
        }
        gone = zip(self._written.keys() - records.keys())
        self._database.executemany("DELETE FROM parts WHERE owner = ?", gone)
        return {owner: self._write(owner, *record) for owner, record in records.items()}

    def _write(self, owner: str, record: object, revision: int | None) -> _Written:
        before = self._written.get(owner, _Written())
        if revision is not None and revision == before.revision:
            return before
        old, held = before.aggregates, dict[int, tuple[int, Aggregate]]()
        numbers = count(max((number for number, _ in old.values()), default=0) + 1)

        def number_of(aggregate: Aggregate) -> int:
            if (key := id(aggregate)) not in held:
                held[key] = old.get(key) or (next(numbers), aggregate)
            return held[key][0]

        run, put = self._database.executemany, "INSERT OR REPLACE INTO parts VALUES (?, ?, ?)"
        run(put, [(owner, _RECORD, encode(record, number_of))])
        gone = [(owner, str(old[key][0])) for key in old.keys() - held.keys()]
        run("DELETE FROM parts WHERE owner = ? AND name = ?", gone)
        run(
            put,
            (
                (owner, str(n), encode_aggregate(a))
                for key, (n, a) in held.items()
                if key not in old
            ),
        )
        return _Written(revision, held)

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
