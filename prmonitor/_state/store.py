"""The state file. A checkpoint saves counts, alerts, the join and cursors in one transaction."""

import fcntl
import logging
import os
import sqlite3
import zlib
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct, msgpack

from prmonitor._aggregate.accumulators.sets import Sets
from prmonitor._aggregate.aggregate import Aggregate
from prmonitor._aggregate.reference import References
from prmonitor._alerts.store import StoredAlerts
from prmonitor._config.schema import Config
from prmonitor._errors import InputError
from prmonitor._join.store import JOIN_SCHEMA, JoinStore, unsealed
from prmonitor._pipeline.erase import erased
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
from prmonitor._state.history import HISTORY_SCHEMA, HistoryStore, check_history
from prmonitor._state.log import Command, Posted, decode_entry, fit_log, without_ids
from prmonitor._state.migrations import FORMAT, migrate

log = logging.getLogger(__name__)

KEPT_ANSWERS = 200_000
_RECORD, _MODEL = "record", "model/"
_NOT_DAMAGE = tuple(f"SQLITE_{e}" for e in ("CANTOPEN", "FULL", "IOERR", "READONLY", "BUSY"))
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
{HISTORY_SCHEMA}
"""


class DaemonState(Struct):
    """What the daemon stores beside its pipeline."""

    group_by: list[str] = []  # this and the next decide what the saved counts mean
    join: bool = False
    cursors: dict[str, Any] = {}  # by source, which alone knows what its cursor means
    rejected: dict[str, int] = {}
    last_rejects: list[dict[str, str]] = []


_Saved = tuple[Checkpoint, DaemonState]


class _Contents(Struct):
    """What kind of data a file holds."""

    multilabel: bool
    examples: bool  # whether there may be any
    fingerprint: int | None = None
    deferred: list[bytes] = []  # entries of the log that wait for a config that can count them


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
        self._written: dict[str, _Written] = {}
        self._loaded, self._contents = False, _Contents(multilabel=False, examples=True)
        with ExitStack() as held, self._refusing_damage():
            if folder:
                held.callback(os.close, _lock(folder))
                self._database = open_database(folder / FILE_NAME)
            else:  # a file that SQLite deletes when the process ends
                self._database = sqlite3.connect("", check_same_thread=False)
                self._database.executescript(_SCHEMA)
            self.ids, self.history = (
                JoinStore(self._database),
                HistoryStore(self._database, Config()),
            )
            self._unlock = held.pop_all().close

    def load(self, config: Config, references: References) -> _Saved | None:
        """The last checkpoint, if there is one. `ids` goes back to it as well.

        Single classes and sets of them cannot share a figure, so the kind that came second has a
        file of its own, cursors and all.
        """
        folder = None if self._loaded else self.folder  # going back after a fault chooses no file
        with self._refusing_damage():
            if folder and (resting := folder / FILES_BY_KIND[not config.multilabel]).exists():
                self._open(resting)
                self._read(config, references)  # so that it loses its examples too
                self._say_resting(config)
                self._open(folder / FILE_NAME)
            found = self._read(config, references)
            if folder and self._contents.multilabel != config.multilabel:
                self._say_resting(config)
                self._open(folder / FILES_BY_KIND[config.multilabel])
                found = self._read(config, references)
        self._loaded = True
        return found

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
        self.history.written()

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

    def erase(self, ids: Collection[str]) -> None:
        """Takes ids out of the answers to posts, and of the posts that wait for another config."""
        self._contents.deferred = [without_ids(each, set(ids)) for each in self._contents.deferred]
        query = "SELECT number, value FROM answers WHERE instr(value, CAST('detail' AS BLOB))"
        with self._database as database:
            for number, value in database.execute(query).fetchall():
                if any(id_.encode() in value for id_ in ids):
                    digest, answer = decode(value)
                    value = encode([digest, answer | {"errors": []}])
                    database.execute(
                        "UPDATE answers SET value = ? WHERE number = ?", [value, number]
                    )

    def vacuum(self) -> None:
        """Writes the file anew, so that no deleted value stays in the slack of a page."""
        self._database.execute("VACUUM")

    def close(self) -> None:
        self._database.close()
        self._unlock()

    def _open(self, path: Path) -> None:
        self._database.close()
        self.path = path
        self._database = open_database(path)

    def _say_resting(self, config: Config) -> None:
        now, then = ("on", "off") if config.multilabel else ("off", "on")
        words = "multilabel is %s, so what was counted with it %s is kept apart, in %s"
        log.warning(words, now, then, self.path)

    def _read(self, config: Config, references: References) -> _Saved | None:
        migrate(self._database, config, partial(reference_of, config, references))
        self.ids, self.history = JoinStore(self._database), HistoryStore(self._database, config)
        self._contents = _Contents(config.multilabel, config.extras.examples)
        if not (records := self._records()):
            return None
        models = {
            owner.removeprefix(_MODEL): typed(records[owner], ModelState)
            for owner in sorted(records)
            if owner.startswith(_MODEL)
        }
        shared, alerts = records["shared"], records["alerts"]
        checkpoint = Checkpoint(typed(shared, SharedState), typed(alerts, StoredAlerts), models)
        daemon = typed(records["daemon"], DaemonState)
        held = typed(records["contents"], _Contents) if "contents" in records else self._inferred()
        if held.fingerprint not in (None, _fingerprint(self._database)):
            raise Damaged("a checksum does not match")
        logged = self._database.execute("SELECT 1 FROM journal LIMIT 1").fetchall()
        if models or logged or checkpoint.shared.join.labels:
            self._contents.multilabel = held.multilabel
        self._contents.deferred = held.deferred
        if not self._loaded:
            self._fit((checkpoint, daemon), held, config)
        return checkpoint, daemon

    def _records(self) -> dict[str, object]:
        owners: dict[str, dict[str, bytes]] = defaultdict(dict)
        records, self._written = {}, {}
        for owner, name, value in self._database.execute("SELECT * FROM parts"):
            owners[owner][name] = value
        while owners:
            owner, parts = owners.popitem()
            record = parts.pop(_RECORD)
            aggregates = {int(name): decode_aggregate(value) for name, value in parts.items()}
            records[owner] = decode(record, aggregates)
            self._written[owner] = _Written(None, {id(a): (n, a) for n, a in aggregates.items()})
        return records

    def _inferred(self) -> _Contents:
        """Of a file that has just been migrated."""
        held = [each for owner in self._written.values() for _, each in owner.aggregates.values()]
        sets = any(each.get(Sets) for each in held) if held else self._contents.multilabel
        return _Contents(sets, examples=True)

    def _fit(self, saved: _Saved, held: _Contents, config: Config) -> None:
        """Sets aside what the config cannot count yet, and removes examples if they are off."""
        erasing = held.examples and not config.extras.examples
        if erasing:
            self.vacuum()  # earlier releases left deleted values in free pages
        with self._database:
            self._contents.deferred = fit_log(self._database, config, held.deferred)
            if erasing:
                self.ids.drop_examples()
                erased(saved[0], None)
            if erasing or held.deferred or self._contents.deferred:
                self._written = self._write_all(*saved)
        self.ids.written()

    def _write_all(self, checkpoint: Checkpoint, daemon: DaemonState) -> dict[str, _Written]:
        self.ids.write()
        self.history.write()
        self._contents.fingerprint = _fingerprint(self._database)
        revision = checkpoint.revisions.get
        records: dict[str, tuple[object, int | None]] = {
            "contents": (self._contents, None),
            "daemon": (daemon, None),
            "shared": (checkpoint.shared, None),
            "alerts": (checkpoint.alerts, revision("")),
            **{_MODEL + name: (each, revision(name)) for name, each in checkpoint.models.items()},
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
        new = (held[key] for key in held if key not in old)
        run(put, ((owner, str(number), encode_aggregate(each)) for number, each in new))
        return _Written(revision, held)

    @contextmanager
    def _refusing_damage(self) -> Iterator[None]:
        try:
            yield
        except InputError:
            raise
        except (KeyError, ValueError, sqlite3.DatabaseError, OSError) as error:
            name = getattr(error, "sqlite_errorname", "")
            if isinstance(error, OSError) or name.startswith(_NOT_DAMAGE):
                raise InputError(f"cannot use {self.path}: {error}; see --state-dir") from None
            raise InputError(
                f"{self.path} is damaged ({error}) and was left as it is. Restore it from a "
                "backup, or move it away to start afresh."
            ) from None


def _lock(folder: Path) -> int:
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


def open_database(path: Path) -> sqlite3.Connection:
    """Opens the state file, or refuses it and leaves it as it was."""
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


def _fingerprint(database: sqlite3.Connection) -> int:
    """A checksum of what has none of its own: the schema, and the names that the join uses."""
    schema = database.execute("SELECT sql FROM sqlite_master ORDER BY name").fetchall()
    names = database.execute("SELECT * FROM ledger_names ORDER BY number").fetchall()
    return zlib.crc32(msgpack.encode([schema, names]))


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
        check_history(database)
