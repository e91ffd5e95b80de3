"""The one thread that owns the state: it counts what arrives, saves it, and publishes it."""

import gc
import logging
import queue
import sqlite3
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from prmonitor._alerts.alert import Alert
from prmonitor._clock import wall_time
from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._core.monitor import Snapshot
from prmonitor._daemon.state import DaemonState
from prmonitor._decode.build import Decoded
from prmonitor._events.batch import Batch
from prmonitor._events.rejects import Reject
from prmonitor._sources.kafka.reader import Delivery
from prmonitor._state.store import Posted, Store

log = logging.getLogger(__name__)
_T = TypeVar("_T")

_TICK = 0.25  # seconds
_RETRY_AFTER = 1.0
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


@dataclass(frozen=True)
class Published:
    snapshot: Snapshot
    firing: tuple[Alert, ...]
    resolved: tuple[Alert, ...]
    rejected: dict[str, int]
    last_rejects: tuple[dict[str, str], ...]
    skipped: dict[str, int]
    backlog: bool
    ready: bool
    state_healthy: bool
    write_failures: int
    checkpointed_at: int | None


class Engine:
    """Other threads may call `deliver`, `wants_more` and `submit`, and read the attributes."""

    def __init__(self, config: Config, references: References, store: Store | None) -> None:
        self.books = DaemonState(config, references, store)
        self.turned_at = time.monotonic()
        self._monitor = self.books.monitor
        self._store = store
        self._jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._room = threading.Semaphore(0)
        self._reader_waits = False
        self._backlog = config.kafka is not None
        self._ready = False
        self._unpublished = self._unsaved = self._healthy = True
        self._published_at = self._save_at = 0.0
        self._failures = 0
        self._checkpointed_at: int | None = None
        self._limits_logged = set(self._monitor.scored.budget.exceeded)
        self._publish()

    def deliver(self, delivery: Delivery) -> None:
        self._jobs.put(partial(self._count_delivery, delivery))

    def wants_more(self, timeout: float) -> bool:
        """Waits until the last delivery is counted. Threads that vie for the GIL only slow down."""
        return self._room.acquire(timeout=timeout)

    def submit(self, job: Callable[[], _T]) -> "Future[_T]":
        """Runs `post` or `configure` on the engine's thread."""
        future: Future[_T] = Future()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job())
                except (NotDurable, TooLarge) as error:
                    future.set_exception(error)

        self._jobs.put(run)
        return future

    def stop(self) -> None:
        self._jobs.put(None)

    def run(self) -> None:
        while True:
            self.turned_at = time.monotonic()
            try:
                job = self._jobs.get(timeout=0 if self._save_due() else _TICK)
            except queue.Empty:
                pass
            else:
                if job is None:
                    break
                job()
            self._tend()
        self._save()

    def post(self, decoded: Decoded, now: int) -> tuple[int, list[Reject]]:
        batch, rejects = decoded
        if self._store:
            try:
                self._store.append(Posted(batch, dict(Counter(r.reason for r in rejects)), now))
            except sqlite3.OperationalError as error:
                self._note_failure(error)
                self._publish()
                raise NotDurable(str(error)) from None
            except (sqlite3.DataError, OverflowError):
                raise TooLarge from None
        accepted, refused = self._count(batch, now)
        rejects = sorted(rejects + refused)
        self.books.rejects.add(rejects, lambda index: f"HTTP message {index + 1}", now)
        self._unsaved = True
        self._publish()
        return accepted, rejects

    def configure(self, config: Config, references: References) -> None:
        self._monitor.configure(config, references, wall_time())
        self._publish()

    def _count(self, batch: Batch, now: int) -> tuple[int, list[Reject]]:
        """In parts, since months of sparse events take minutes and the loop is not stalled."""
        accepted, refused = 0, []
        for start in range(0, len(batch), _ROWS_AT_ONCE):
            events, rejects = self._monitor.add(
                batch.take(slice(start, start + _ROWS_AT_ONCE)), now
            )
            accepted += events
            refused += rejects
            self.turned_at = time.monotonic()
        return accepted, refused

    def _count_delivery(self, delivery: Delivery) -> None:
        now, released = wall_time(), delivery.released
        _, refused = self._count(released.batch, now)
        self.books.rejects.add(released.rejects + refused, released.where, now)
        if released.bookmarks.keys() - self.books.bookmarks.keys():
            self._save_at = 0  # with `start: latest`, a crash must not move the starting point
        self.books.bookmarks |= released.bookmarks
        self.books.skipped += delivery.skipped
        self._reader_waits = True
        self._unsaved = self._unpublished = True
        if self._backlog != delivery.backlog:
            self._backlog = delivery.backlog
            self._publish()

    def _tend(self) -> None:
        if not self._backlog and self._monitor.preview(wall_time(), only_due=True):
            self._unpublished = True
        if self._unpublished and time.monotonic() >= self._published_at + _TICK:
            self._publish()
        if self._save_due():
            self._save()
            self._expire()
        if self._reader_waits and not self._ledger_full():
            self._reader_waits = False
            self._room.release()

    def _ledger_full(self) -> bool:
        joiner = self._monitor.joiner
        return bool(joiner and len(joiner.ledger.changes) >= MOST_UNSAVED_IDS)

    def _save_due(self) -> bool:
        pressed = self._healthy and self._ledger_full()
        return self._unsaved and (pressed or time.monotonic() >= self._save_at)

    def _save(self) -> None:
        try:
            self.books.save()
        except sqlite3.OperationalError as error:
            self._note_failure(error)
        else:
            if not self._healthy:
                log.info("the state is being saved again")
            self._healthy, self._unsaved, self._checkpointed_at = True, False, wall_time()
            self._save_at = time.monotonic() + self._monitor.config.state.checkpoint_every / 1000
        self._unpublished = True

    def _note_failure(self, error: sqlite3.OperationalError) -> None:
        if self._healthy:
            log.error("cannot save the state (%s); refusing posted events until it can be", error)
        self._healthy, self._unsaved = False, True
        self._failures += 1
        self._save_at = time.monotonic() + _RETRY_AFTER

    def _expire(self) -> None:
        if (joiner := self._monitor.joiner) and not self._unsaved:
            if self._monitor.expire(wall_time(), joiner.watermark.time(live=not self._backlog)):
                self._save_at = 0
            self._unsaved = bool(joiner.ledger.changes)

    def _publish(self) -> None:
        books, monitor = self.books, self._monitor
        if not self._backlog:
            if not self._ready:
                # What was judged on an open step before a restart is judged again first.
                monitor.preview(wall_time())
                self._ready = True
            if books.board.update(monitor.firing(), monitor.take_ended()):
                self._unsaved = True
        snapshot = monitor.snapshot()
        for limit in snapshot.exceeded.keys() - self._limits_logged:
            self._limits_logged.add(limit)
            fate = "counted as __overflow__" if limit == "classes" else "left out or pooled"
            bound = getattr(monitor.config.limits, limit)
            log.warning("limits.%s (%d) is reached; further ones are %s", limit, bound, fate)
        self.published = Published(
            snapshot,
            tuple(books.board.firing.values()),
            tuple(books.board.resolved),
            dict(books.rejects.counts),
            tuple(books.rejects.last),
            dict(books.skipped),
            self._backlog,
            self._ready,
            self._healthy,
            self._failures,
            self._checkpointed_at if self._store else None,
        )
        self._unpublished, self._published_at = False, time.monotonic()
