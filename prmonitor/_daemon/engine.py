"""Counts what arrives, saves it and publishes it, at the time that it is given."""

import gc
import sqlite3
import sys
from collections import Counter
from collections.abc import Callable

from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._daemon.checkpoints import CheckpointPolicy, Now
from prmonitor._daemon.published import Publisher
from prmonitor._daemon.state import DaemonState
from prmonitor._decode.build import Decoded
from prmonitor._events.batch import Batch
from prmonitor._events.rejects import Reject
from prmonitor._sources.source import Delivery
from prmonitor._state.daemon_records import Posted

_ROWS_AT_ONCE = 250_000
MOST_UNSAVED_IDS = 200_000


def tune_interpreter() -> None:
    # Batches make objects by the ten thousand and no cycles, so sweeping them is wasted time.
    gc.freeze()
    gc.set_threshold(200_000)
    # numpy lets go of the GIL at each call, and would wait 5 ms for a busy reader to return it.
    sys.setswitchinterval(0.0005)


class NotDurable(Exception):
    """The events could not be saved, and so were not counted."""


class TooLarge(Exception):
    """The events are more than SQLite stores as one value, and so were not counted."""


class Engine:
    def __init__(
        self, state: DaemonState, sources: set[str], now: Now, still_alive: Callable[[], object]
    ) -> None:
        self.state, self._still_alive = state, still_alive
        self._behind = sources  # those with a backlog, or that have not yet said
        self._checkpoints = CheckpointPolicy(state.monitor.config.state.checkpoint_every / 1000)
        self.publisher = Publisher(state, self._checkpoints)
        self._publish(now)

    @property
    def full(self) -> bool:
        """Whether sources must wait for a checkpoint."""
        return self.state.monitor.unsaved_ids >= MOST_UNSAVED_IDS

    def post(self, now: Now, decoded: Decoded, at: int) -> tuple[int, list[Reject]]:
        batch, rejects = decoded
        if store := self.state.store:
            try:
                store.append(Posted(batch, dict(Counter(r.reason for r in rejects)), at))
            except sqlite3.OperationalError as error:
                self._checkpoints.failed(error, now)
                self._publish(now)
                raise NotDurable(str(error)) from None
            except (sqlite3.DataError, OverflowError):
                raise TooLarge from None
        accepted, refused = self._count(batch, at)
        rejects = sorted(rejects + refused)
        self.state.rejects.add(rejects, lambda index: f"HTTP message {index + 1}", at)
        self._publish(now)
        return accepted, rejects

    def deliver(self, now: Now, source: str, delivery: Delivery) -> None:
        _, refused = self._count(delivery.batch, now.wall)
        self.state.rejects.add(delivery.rejects + refused, delivery.where, now.wall)
        self.state.cursors[source] = delivery.cursor
        if delivery.save_now:
            self._checkpoints.due_at = 0
        if delivery.backlog != (source in self._behind):
            self._behind ^= {source}
            self._publish(now)

    def configure(self, now: Now, config: Config, references: References) -> None:
        self.state.monitor.configure(config, references, now.wall)
        self._publish(now)

    def tend(self, now: Now) -> None:
        monitor, checkpoints = self.state.monitor, self._checkpoints
        self.publisher.stale |= not self._behind and monitor.preview(now.wall, only_due=True)
        if self.publisher.due(now):
            self._publish(now)
        if self.save_due(now):
            self.save(now)
            if checkpoints.healthy:
                if monitor.expire(now.wall, backlog=bool(self._behind)):
                    checkpoints.due_at = 0
                checkpoints.unsaved = bool(monitor.unsaved_ids)

    def save_due(self, now: Now) -> bool:
        return self._checkpoints.due(now, self.full)

    def save(self, now: Now) -> None:
        try:
            self.state.save()
        except sqlite3.OperationalError as error:
            self._checkpoints.failed(error, now)
        else:
            self._checkpoints.succeeded(now)
        self.publisher.stale = True

    def _count(self, batch: Batch, at: int) -> tuple[int, list[Reject]]:
        """In parts, since months of sparse events take minutes and the loop is not stalled."""
        accepted, refused = 0, []
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            part = batch.take(slice(start, start + _ROWS_AT_ONCE))
            events, rejects = self.state.monitor.add(part, at)
            accepted += events
            refused += rejects
            self._still_alive()
        self._checkpoints.unsaved = self.publisher.stale = True
        return accepted, refused

    def _publish(self, now: Now) -> None:
        self.publisher.publish(now, bool(self._behind))
