"""The one thread that owns the state: it counts what arrives, saves it and publishes it."""

import gc
import logging
import queue
import sqlite3
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from prmonitor._aggregate.reference import References
from prmonitor._alerts.store import Transition
from prmonitor._alerts.watchdog import SourceNews
from prmonitor._clock import wall_time
from prmonitor._config.schema import Config, StateSettings
from prmonitor._daemon.posts import Group
from prmonitor._daemon.recovery import Guard
from prmonitor._daemon.rejects import Rejects
from prmonitor._events.batch import NO_CLASS, Batch, Reject
from prmonitor._events.time import NEVER, SECOND
from prmonitor._join.join import ALL_READ
from prmonitor._pipeline.periods import Period
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._pipeline.queue import Item
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._sources.source import Delivery
from prmonitor._state.log import Command, encode_entry
from prmonitor._state.store import DaemonState, Store

log = logging.getLogger(__name__)
_T = TypeVar("_T")

MOST_UNSAVED_IDS = 200_000
_TICK, _RETRY_AFTER = 0.25, 1.0  # seconds
_ROWS_AT_ONCE, _IDS_AT_ONCE = 250_000, 50_000


def tune_interpreter() -> None:
    # Batches make objects by the ten thousand and no cycles, so sweeping them is wasted time.
    gc.freeze()
    gc.set_threshold(200_000)
    # numpy lets go of the GIL at each call, and would wait 5 ms for a busy reader to return it.
    sys.setswitchinterval(0.0005)


class NotDurable(Exception):
    """A request could not be saved, and has changed nothing. It stops nothing else."""


class Health(NamedTuple):
    """How the engine itself is doing. Like the snapshot, it is replaced as a whole."""

    ready: bool  # whether the backlog at the start has been read
    rejected: dict[str, int]  # by reason
    last_rejects: tuple[dict[str, str], ...]  # newest first
    saving: bool  # False while writes to the state file fail
    write_failures: int
    saved_at: int | None


class Engine:
    """Other threads may call `submit` and `stop`, and read `snapshot`, `health` and `turned_at`."""

    snapshot: Snapshot
    health: Health

    def __init__(
        self,
        config: Config,
        references: References,
        store: Store,
        sources: Iterable[str] = (),
        clocks: tuple[Callable[[], int], Callable[[], float]] = (wall_time, time.monotonic),
        outages: Callable[[], Mapping[str, str | None]] = dict,
    ) -> None:
        """The second clock times intervals, since the wall clock may be set back.

        `outages` says why each source cannot be read, or None if it can.
        """
        self._outages, self._given_up = outages, set[str]()
        self._accepted, self._rejected = Counter[str](), defaultdict[str, Counter[str]](Counter)
        self.store, (self._wall, self._steady) = store, clocks
        self._jobs: queue.SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None]
        self._jobs, self._ended = queue.SimpleQueue(), False
        found = store.load(config, references)
        checkpoint, saved = found or (None, DaemonState())
        self.cursors = saved.cursors
        self._rejects = Rejects(saved.rejected, saved.last_rejects, store.folder)
        self._guard = Guard(config, references, store, checkpoint, self._rejects, self._turn)
        # Until a source has said otherwise, it has a backlog, with events of any time in it.
        self._behind, self._unread = set(sources), dict.fromkeys(sources, NEVER)
        self._uncounted = 0  # entries at the end of the log
        self._unsaved = self._stale = self._saving = True
        self._ready, self._failures = False, 0
        self._saved_at: int | None = None
        self._save_at = self._tick_at = self._watch_at = 0.0
        if found:
            log.info("restored %d models from %s", len(found[0].models), store.path)
            for note in self._guard.pipeline.notes + _changes(saved, self._state()):
                log.warning("the config has changed: %s", note)
        self._replay_log()
        self._limits_logged = set(self._guard.do(Pipeline.snapshot).exceeded)
        self._publish()

    def submit(self, job: Callable[..., _T], *arguments: object) -> "Future[_T]":
        """Has the engine's thread call one of its methods."""
        future: Future[_T] = Future()
        self._jobs.put((lambda: job(*arguments), future))
        if self._ended:
            self._turn_away()
        return future

    def stop(self) -> None:
        self._jobs.put(None)

    def run(self) -> None:
        """Does the jobs until it is stopped, and then saves."""
        try:
            while self._next_job():
                self.tick()
            self.save()
        finally:
            self._ended = True
            self._turn_away()

    @property
    def full(self) -> bool:
        """Whether nothing more should be counted before a checkpoint."""
        return len(self.store.ids.changes) >= MOST_UNSAVED_IDS

    def deliver(self, source: str, delivery: Delivery) -> None:
        batch = delivery.batch
        self._rejects.add(delivery.rejects, delivery.where, self._wall())
        self._note(source, len(batch), Counter(each.reason for each in delivery.rejects))
        # In parts, since months of sparse events take minutes and the engine has not stalled.
        size = _ROWS_AT_ONCE if batch.id is None else _IDS_AT_ONCE
        for start in range(0, len(batch), size):
            self._count(
                batch.take(slice(start, start + size)), self._wall(), delivery.where, source
            )
        self._unsaved = self._stale = True
        self.cursors[source] = delivery.cursor
        if delivery.save_now:
            self._save_at = 0
        if not (delivery.backlog or delivery.unfinished):
            self._unread.pop(source, None)
        elif len(batch):  # its oldest, since times are only roughly in order
            self._unread[source] = int(batch.time.min())
        else:
            self._unread.setdefault(source, NEVER)
        if delivery.backlog != (source in self._behind):
            self._behind ^= {source}
            self._publish()

    def post(self, group: Group) -> None:
        """Saves the posts in one transaction, counts them, and completes their answers."""
        answers = group.keyed_answers()
        self._append(group.entries(), answers)
        for done, (posted, shown) in enumerate(group.pieces(), 1):
            self._uncounted = len(group) - done
            self._rejects.add(shown, group.where, posted.at, counts=posted.rejected)
            self._note("HTTP", len(posted.batch), posted.rejected)
            group.take_back(self._count(posted.batch, posted.at, group.where))
            if self._uncounted and self._pressed and self._saving:
                self.save()
        if answers and (final := group.keyed_answers()) != answers:
            with suppress(sqlite3.OperationalError):  # a repeat then hears of too many events
                self.store.append([], final)
        self._publish()

    def command(self, name: str, arguments: object) -> None:
        """Runs one of `recovery.COMMANDS`, once it is on disk."""
        # After a crash the log runs before the sources are read, so what it acts on must be saved.
        if not self.save():
            raise NotDurable("the state cannot be saved")
        command = Command(name, arguments, self._wall())
        self._append([encode_entry(command)], {})
        self._guard.apply(command)
        self._unsaved = True
        self._publish()

    def delete_model(self, name: str) -> bool:
        """Says whether there was one."""
        if name not in self._guard.do(Pipeline.open_hours).keys() | self.store.history.models():
            return False
        self._command_saved("delete_model", name)
        return True

    def erase(self, ids: list[str]) -> None:
        """Leaves nothing of these ids in the state directory."""
        try:
            self._rejects.erase(ids)
            self.store.erase(ids)
            self._command_saved("erase", ids)
            self.store.vacuum()
        except (OSError, sqlite3.OperationalError) as error:
            raise NotDurable(str(error)) from None

    def period(
        self, start: int | None, end: int | None, model: str | None = None, every: int | None = None
    ) -> Period:
        """What the history holds of that model, or of all."""
        hours, history = self._guard.do(Pipeline.open_hours), self.store.history
        names = [model] if model is not None else hours.keys() | history.models()
        self._publish()
        return history.period(
            self.snapshot, {n: hours.get(n, []) for n in names}, start, end, every
        )

    def hand_out(self, n: int, model: str | None) -> list[Item]:
        """The predictions to label next, none of which will be given again."""
        if self._backlog:
            raise NotDurable("a backlog is being read, and may hold their labels")
        if items := self._guard.do(lambda pipeline: pipeline.to_label(n, model)):
            self.command("hand_out", [item["id"] for item in items])
        return items

    def configure(self, config: Config, references: References) -> None:
        self._guard.configure(config, references, self._wall())
        self._publish()

    def tick(self) -> None:
        """Does whatever is due."""
        if self._turn() >= self._tick_at:
            self._tick_at = self.turned_at + _TICK
            if self.turned_at >= self._watch_at:
                self._watch()
            if not self._backlog:
                self._stale |= self._guard.try_rules(lambda pipeline: pipeline.tick(self._wall()))
            if self._stale:
                self._publish()
        if self._save_is_due():
            self.save()

    def save(self) -> bool:
        """Says whether it could."""
        try:
            if self.store.durable or self._pressed or self.store.ids.changes:
                self._guard.save(self._state, self._uncounted)
        except sqlite3.OperationalError as error:
            self._failed(error)
        else:
            if not self._saving:
                log.info("the state is being saved again")
            every = (self._guard.pipeline.config.state or StateSettings()).checkpoint_every / SECOND
            self._saving, self._unsaved = True, False
            self._saved_at, self._save_at = self._wall(), self._turn() + every
        self._stale = True
        return self._saving

    def _command_saved(self, name: str, arguments: object) -> None:
        """For one that must leave nothing behind, not even itself in the log."""
        self.command(name, arguments)
        if not self.save():
            raise NotDurable("the state cannot be saved")

    @property
    def _backlog(self) -> bool:
        """A source that has long been down holds back no alert."""
        return bool(self._behind - self._given_up)

    def _note(self, source: str, accepted: int, rejected: Mapping[str, int]) -> None:
        self._accepted[source] += accepted
        self._rejected[source].update(rejected)

    def _watch(self) -> None:
        """Looks for silences, outages and rejects. That takes longer with more models."""
        down, backlog = self._outages(), bool(self._behind)
        news = {
            name: SourceNews(
                self._accepted.pop(name, 0), self._rejected.pop(name, {}), down.get(name)
            )
            for name in sorted({*down, *self._accepted})
        }
        self._given_up = self._guard.do(
            lambda each: each.watch(news, self._wall(), backlog=backlog)
        )
        self._watch_at = self.turned_at + max(1, len(self.snapshot.models) / 100)
        self._stale = True

    @property
    def _pressed(self) -> bool:
        return self.full or self._guard.full

    def _save_is_due(self) -> bool:
        return self._unsaved and ((self._pressed and self._saving) or self._turn() >= self._save_at)

    def _turn(self) -> float:
        """Shows that the engine is alive, and returns the time."""
        self.turned_at = self._steady()
        return self.turned_at

    def _next_job(self) -> bool:
        """Returns False when it is time to stop."""
        try:
            wait = 0 if self._save_is_due() else max(self._tick_at - self._turn(), 0)
            taken = self._jobs.get(timeout=wait)
        except queue.Empty:
            return True
        if taken and taken[1].set_running_or_notify_cancel():
            job, future = taken
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)
                if not isinstance(error, NotDurable):
                    raise
        return taken is not None

    def _turn_away(self) -> None:
        with suppress(queue.Empty):
            while True:
                if (taken := self._jobs.get_nowait()) and taken[1].set_running_or_notify_cancel():
                    taken[1].set_exception(NotDurable("the daemon is stopping"))

    def _count(
        self, batch: Batch, at: int, where: Callable[[int], str], source: str | None = None
    ) -> list[tuple[Reject, int]]:
        """Returns a reject for each row that was not counted, with its number of events."""
        self._unsaved = self._stale = True
        self._turn()
        # A source never holds back its own rows, so alone it replays as it first ran.
        unread = min((t for name, t in self._unread.items() if name != source), default=ALL_READ)
        return self._guard.count(batch, at, where, unread, at_once=source is None)

    def _append(self, entries: Iterable[bytes], answers: Mapping[bytes, object]) -> None:
        if self.full and not self._saving:
            raise NotDurable("the state cannot be saved")
        try:
            self.store.append(entries, answers)
        except sqlite3.OperationalError as error:
            self._failed(error)
            self._publish()
            raise NotDurable(str(error)) from None

    def _failed(self, error: Exception) -> None:
        if self._saving:
            log.error("cannot save the state (%s); trying again each second", error)
        self._saving, self._unsaved, self._save_at = False, True, self._turn() + _RETRY_AFTER
        self._failures += 1

    def _replay_log(self) -> None:
        for entry, following in self.store.log():
            self._uncounted = following
            if isinstance(entry, Command):
                self._guard.apply(entry)
                continue
            self._rejects.counts.update(entry.rejected)
            batch = _fitted(entry.batch, self._guard.pipeline.config)
            self._count(batch, entry.at, lambda _: "a post in the journal")
            if self._pressed:
                self.save()

    def _publish(self) -> None:
        """Alerts are saved first: what is read again after a crash may fall in other steps."""
        guard, backlog = self._guard, self._backlog
        if not self._behind and not self._ready:  # what fired early before a restart does so again
            self._ready = True
            guard.try_rules(lambda pipeline: pipeline.evaluate_open(self._wall()))
        # A save may dead-letter an event, and so change the alerts again. After a failed save,
        # `tick` is already trying again, and alerts must not wait for it.
        while not backlog and _announce(guard.do(Pipeline.publish_alerts)) and self._saving:
            self.save()
        snapshot = guard.do(lambda pipeline: pipeline.snapshot(backlog=backlog))
        for limit in snapshot.exceeded.keys() - self._limits_logged:
            self._limits_logged.add(limit)
            fate = "counted as __overflow__" if limit == "classes" else "left out or pooled"
            bound = getattr(snapshot.config.limits, limit)
            log.warning("limits.%s (%d) is reached; further ones are %s", limit, bound, fate)
        self.snapshot, self._stale = snapshot, False
        self.health = Health(
            ready=self._ready,
            rejected=dict(self._rejects.counts),
            last_rejects=tuple(self._rejects.last),
            saving=self._saving,
            write_failures=self._failures,
            saved_at=self._saved_at if self.store.durable else None,
        )

    def _state(self) -> DaemonState:
        config = self._guard.pipeline.config
        group_by = sorted({field for events in config.mappings for field in events.group_by})
        counts, last = dict(self._rejects.counts), self._rejects.saved()
        return DaemonState(group_by, bool(config.join), self.cursors, counts, last)


def _announce(transitions: list[Transition]) -> bool:
    for what, alert in transitions:
        level = logging.WARNING if what == "firing" else logging.INFO
        how = f"{alert.rule}, {alert.outcome}" if alert.outcome else alert.rule
        extra = {"alert": alert.to_json()}
        log.log(level, "alert %s (%s): %s", what, how, alert.annotations.message, extra=extra)
    return bool(transitions)


def _changes(old: DaemonState, new: DaemonState) -> list[str]:
    notes = []
    if old.group_by != new.group_by:
        notes.append("group_by differs, so the new groups start afresh and the old ones age out")
    if old.join != new.join:
        what = "is on" if new.join else "is off, so what was waiting is kept, but not paired"
        notes.append(f"the join {what}")
    return notes


def _fitted(batch: Batch, config: Config) -> Batch:
    """The log may be from before the join was turned on or off."""
    if not config.join:
        labelled = (batch.actual != NO_CLASS) | config.counts_unlabelled
        batch = batch.take((batch.predicted != NO_CLASS) & labelled)
    if batch.id is None:
        zeros, no_ids = np.zeros_like(batch.time), np.full(len(batch), "", object)
        return replace(batch, id=no_ids, deleted=zeros > 0, record_time=batch.time, offset=zeros)
    return batch
