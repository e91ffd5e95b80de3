"""Everything that the daemon keeps across restarts, loaded and saved as one."""

import logging
import sqlite3
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._core.monitor import Monitor
from prmonitor._daemon.alert_list import AlertList
from prmonitor._daemon.backlogs import Backlogs
from prmonitor._daemon.recovery import Rows, Step, apply, rehearse, sift
from prmonitor._daemon.rejects import Rejects
from prmonitor._events.batch import NO_CLASS, Batch, Reject
from prmonitor._events.columns import Ints
from prmonitor._state.alert_records import alert_records, restored_alerts
from prmonitor._state.daemon_records import Command, DaemonRecord
from prmonitor._state.store import Store

log = logging.getLogger(__name__)
_T = TypeVar("_T")

MOST_UNSAVED_IDS = 200_000
_MOST_UNSAVED_BYTES = 48 * 2**20


class DaemonState:
    """What changes the monitor is kept until a checkpoint, so that it can be made again."""

    def __init__(
        self, config: Config, references: References, store: Store, sources: Iterable[str] = ()
    ) -> None:
        self.store, self._references = store, references
        self.still_alive: Callable[[], object] = lambda: None
        self.monitor = Monitor(config, references, store.ledger)
        found, notes = store.restore(self.monitor)
        saved = found or DaemonRecord()
        self.alerts = AlertList(restored_alerts(saved.firing), restored_alerts(saved.resolved))
        self.rejects = Rejects(saved.rejected, Path(store.path).parent if store.durable else None)
        self.cursors, self.backlogs = saved.cursors, Backlogs(sources)
        self.uncounted = 0  # entries at the end of the journal
        self._steps: list[Step] | None = []  # None once too many have waited for a full disk
        self._unsaved_bytes = 0
        self._rules_broken = False
        self._replay_journal()
        if found:
            log.info("restored %d models from %s", len(self.monitor.scored.by_name), store.path)
            for note in notes + _changes(found, self._record()):
                log.warning("the config has changed: %s", note)

    @property
    def full(self) -> bool:
        """Whether nothing more should be counted before a checkpoint."""
        return self.monitor.unsaved_ids >= MOST_UNSAVED_IDS

    @property
    def pressed(self) -> bool:
        return self.full or self._unsaved_bytes >= _MOST_UNSAVED_BYTES

    def count(
        self, batch: Batch, at: int, where: Callable[[int], str], source: str | None = None
    ) -> list[tuple[Reject, int]]:
        """Returns a reject for each row that was not counted, with its number of events."""
        if not len(batch):
            return []
        numbered = replace(batch, origin=np.arange(len(batch)))
        rows = Rows(numbered, at, batch.origin, where, self.backlogs.unread(besides=source))
        refused: list[Reject] = self._apply(rows, rows.size())
        rejects = [_traced(reject, batch.origin) for reject in refused]
        self.rejects.add(rejects, where, at)
        return [(r, int(batch.count[row[0]])) for r, row in zip(rejects, refused, strict=True)]

    def command(self, command: Command) -> Any:
        """Returns the command's result, or a list of one reject if it was set aside."""
        return self._apply(command, 1000)

    def configure(self, config: Config, references: References, now: int) -> None:
        self._references = references
        self.guarded(lambda monitor: monitor.configure(config, references, now))

    def preview(self, now: int, *, only_due: bool = False) -> bool:
        return self._judging(lambda monitor: monitor.preview(now, only_due=only_due))

    def guarded(self, work: Callable[[Monitor], _T]) -> _T:
        """A second failure is no event's fault, and is raised."""
        try:
            return work(self.monitor)
        except Exception as error:
            self._recover(error)
        return work(self.monitor)

    def save(self) -> None:
        self._rules_broken = False
        if self.store.durable or self.pressed or self.monitor.unsaved_ids:
            self._judging(rehearse)  # the last moment at which an event can be taken out again
            self.guarded(lambda m: self.store.checkpoint(m, self._record(), self.uncounted))
            self._steps, self._unsaved_bytes = [], 0

    def _replay_journal(self) -> None:
        for entry, left in self.store.journal():
            self.uncounted = left
            if isinstance(entry, Command):
                self.command(entry)
                continue
            self.rejects.counts.update(entry.rejected)
            batch = _fitted(entry.batch, self.monitor.config)
            self.count(batch, entry.at, lambda _: "a post in the journal")
            if self.pressed:
                with suppress(sqlite3.OperationalError):
                    self.save()

    def _apply(self, step: Step, size: int) -> Any:
        self._unsaved_bytes += size
        if self._unsaved_bytes > 3 * _MOST_UNSAVED_BYTES:
            self._steps = None
        elif self._steps is not None:
            self._steps.append(step)
        try:
            return apply(self.monitor, step)
        except Exception as error:
            return self._recover(error, step)

    def _judging(self, work: Callable[[Monitor], Any]) -> bool:
        """Open steps that cannot be judged are no reason to stop counting."""
        try:
            return not self._rules_broken and bool(self.guarded(work))
        except sqlite3.DatabaseError:
            raise
        except Exception:
            if self._steps is None:
                raise
            log.exception("the rules fail on an open step, and no unsaved event is the cause")
            self._rules_broken = True
            return False

    def _recover(self, error: Exception, current: Step | None = None) -> Any:
        """Makes the monitor again, less the events at fault. Returns the current step's result."""
        if isinstance(error, sqlite3.DatabaseError) or self._steps is None:
            raise error
        log.error("going back to the last checkpoint to find an event at fault", exc_info=error)
        self._steps, faults = sift(self._steps, self._saved_monitor, self._try_all)
        self.monitor, result = self._saved_monitor(), []
        for step in self._steps:
            outcome = apply(self.monitor, step)
            if isinstance(step, Rows) and step.is_part_of(current):
                result += outcome
            elif step is current:
                result = outcome
        for step, rejects in faults:
            if isinstance(step, Command):
                self.rejects.add(rejects, lambda _: "a command", step.at)
                result = rejects if step is current else result
            elif step.is_part_of(current):
                result += rejects
            else:
                self.rejects.add([_traced(r, step.origins) for r in rejects], step.where, step.at)
        self._unsaved_bytes = max(self._unsaved_bytes, _MOST_UNSAVED_BYTES)  # to save at once
        return result

    def _saved_monitor(self) -> Monitor:
        self.still_alive()
        self.store.forget_unsaved()
        self.monitor = Monitor(self.monitor.config, self._references, self.store.ledger)
        self.store.restore(self.monitor)
        return self.monitor

    def _try_all(self, monitor: Monitor) -> None:
        """All that is done with a monitor, besides adding to it."""
        monitor.preview()
        monitor.snapshot()
        with suppress(sqlite3.OperationalError):
            self.store.rehearse(monitor)

    def _record(self) -> DaemonRecord:
        config = self.monitor.config
        return DaemonRecord(
            sorted({field for events in config.mappings for field in events.group_by}),
            config.join is not None,
            self.cursors,
            alert_records(self.alerts.firing.values()),
            alert_records(self.alerts.resolved),
            dict(self.rejects.counts),
        )


def _traced(reject: Reject, origins: Ints) -> Reject:
    return reject._replace(origin=int(origins[reject.origin]))


def _changes(old: DaemonRecord, new: DaemonRecord) -> list[str]:
    notes = []
    if old.group_by != new.group_by:
        notes.append("group_by differs, so the new groups start afresh and the old ones age out")
    if old.join != new.join:
        what = "starts afresh" if new.join else "is off, so what was waiting will not be paired"
        notes.append(f"the join {what}")
    return notes


def _fitted(batch: Batch, config: Config) -> Batch:
    """The journal may be from before the join was turned on or off."""
    if not config.join:
        batch = batch.take((batch.predicted != NO_CLASS) & (batch.actual != NO_CLASS))
    if batch.id is None:
        zeros = np.zeros_like(batch.time)
        no_ids = np.full(len(batch), "", object)
        return replace(batch, id=no_ids, deleted=zeros > 0, record_time=batch.time, offset=zeros)
    return batch
