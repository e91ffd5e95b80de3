"""Counts what arrives, saves it and publishes it, at the time that it is given."""

import gc
import sqlite3
import sys
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._daemon.checkpoints import CheckpointPolicy, Now
from prmonitor._daemon.posts import Group
from prmonitor._daemon.published import Publisher
from prmonitor._daemon.state import MOST_UNSAVED_IDS, DaemonState
from prmonitor._sources.source import Delivery
from prmonitor._state.daemon_records import Command, encode_entry

__all__ = ["MOST_UNSAVED_IDS", "Engine", "NotDurable", "Refusal", "tune_interpreter"]

_ROWS_AT_ONCE, _IDS_AT_ONCE = 250_000, 50_000


def tune_interpreter() -> None:
    # Batches make objects by the ten thousand and no cycles, so sweeping them is wasted time.
    gc.freeze()
    gc.set_threshold(200_000)
    # numpy lets go of the GIL at each call, and would wait 5 ms for a busy reader to return it.
    sys.setswitchinterval(0.0005)


class Refusal(Exception):
    """Raised by a job that has changed nothing. It goes to whoever asked, and stops nothing."""


class NotDurable(Refusal):
    """The request could not be saved."""


class Engine:
    def __init__(self, state: DaemonState, now: Now, still_alive: Callable[[], object]) -> None:
        self.state, state.still_alive = state, still_alive
        self._checkpoints = CheckpointPolicy(state.monitor.config.state.checkpoint_every / 1000)
        self.publisher = Publisher(state, self._checkpoints)
        self._publish(now)

    def post(self, now: Now, group: Group) -> None:
        """Saves the posts in one transaction, counts them, and completes their answers."""
        state, answers = self.state, group.keyed_answers()
        self._journal(now, group.entries(), answers)
        for done, (posted, shown) in enumerate(group.pieces(), 1):
            state.uncounted = len(group) - done
            state.rejects.counts.update(posted.rejected)
            state.rejects.counts.subtract(reject.reason for reject in shown)
            state.rejects.add(shown, group.where, posted.at)
            group.take_back(state.count(posted.batch, posted.at, group.where))
            self._changed()
            if state.uncounted and state.pressed and self._checkpoints.healthy:
                self.save(now)
        if answers and (final := group.keyed_answers()) != answers:
            with suppress(sqlite3.OperationalError):  # a repeat then hears of too many events
                state.store.append_all([], final)
        self._publish(now)

    def command(self, now: Now, name: str, arguments: Any) -> Any:
        """Runs one of `recovery.COMMANDS`, once it is on disk."""
        command = Command(name, arguments, now.wall)
        self._journal(now, [encode_entry(command)], {})
        result = self.state.command(command)
        self._changed()
        self._publish(now)
        return result

    def deliver(self, now: Now, source: str, delivery: Delivery) -> None:
        self.state.rejects.add(delivery.rejects, delivery.where, now.wall)
        # In parts, since months of sparse events take minutes and the loop is not stalled.
        size = _ROWS_AT_ONCE if delivery.batch.id is None else _IDS_AT_ONCE
        for start in range(0, len(delivery.batch), size):
            part = delivery.batch.take(slice(start, start + size))
            self.state.count(part, now.wall, delivery.where, source)
            self.state.still_alive()
        self._changed()
        self.state.cursors[source] = delivery.cursor
        if delivery.save_now:
            self._checkpoints.due_at = 0
        if self.state.backlogs.note(source, delivery):
            self._publish(now)

    def configure(self, now: Now, config: Config, references: References) -> None:
        self.state.configure(config, references, now.wall)
        self._publish(now)

    def tend(self, now: Now) -> None:
        state = self.state
        if not state.backlogs.behind:
            self.publisher.stale |= state.preview(now.wall, only_due=True)
        if self.publisher.due(now):
            self._publish(now)
        if self.save_due(now):
            self.save(now)

    def save_due(self, now: Now) -> bool:
        return self._checkpoints.due(now, self.state.pressed)

    def save(self, now: Now) -> bool:
        """Says whether it could."""
        try:
            self.state.save()
        except sqlite3.OperationalError as error:
            self._checkpoints.failed(error, now)
        else:
            self._checkpoints.succeeded(now)
        self.publisher.stale = True
        return self._checkpoints.healthy

    def _journal(self, now: Now, entries: Iterable[bytes], answers: Mapping[bytes, Any]) -> None:
        if self.state.full and not self._checkpoints.healthy:
            raise NotDurable("the state cannot be saved")
        try:
            self.state.store.append_all(entries, answers)
        except sqlite3.OperationalError as error:
            self._checkpoints.failed(error, now)
            self._publish(now)
            raise NotDurable(str(error)) from None

    def _changed(self) -> None:
        self._checkpoints.unsaved = self.publisher.stale = True
        self.state.still_alive()

    def _publish(self, now: Now) -> None:
        """Alerts are saved first: what is read again after a crash may fall in other steps."""
        backlog = bool(self.state.backlogs.behind)
        # A save may set an event aside, and so change the alerts again. After a failed save,
        # `tend` is already trying again, and alerts must not wait for it.
        while not backlog and self.publisher.update_alerts(now) and self._checkpoints.healthy:
            self.save(now)
        self.publisher.publish(now, backlog)
