"""The one thread that owns the state. It reads the clock, and hands the time to the engine."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from prmonitor._clock import wall_time
from prmonitor._daemon.checkpoints import Now
from prmonitor._daemon.engine import Engine, NotDurable, TooLarge
from prmonitor._daemon.published import TICK
from prmonitor._daemon.state import DaemonState

_T = TypeVar("_T")


class Loop:
    """Other threads may call `submit` and `stop`, and read the attributes."""

    def __init__(self, state: DaemonState, sources: set[str]) -> None:
        self.engine = Engine(state, sources, self._now(), self._now)
        self._jobs: queue.SimpleQueue[tuple[Callable[..., Any], Future[Any]] | None]
        self._jobs = queue.SimpleQueue()

    def submit(self, job: Callable[[Engine, Now], _T]) -> "Future[_T]":
        future: Future[_T] = Future()
        self._jobs.put((job, future))
        return future

    def stop(self) -> None:
        self._jobs.put(None)

    def run(self) -> None:
        while True:
            try:
                taken = self._jobs.get(timeout=0 if self.engine.save_due(self._now()) else TICK)
            except queue.Empty:
                self.engine.tend(self._now())
                continue
            if taken is None:
                return self.engine.save(self._now())
            job, future = taken
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job(self.engine, self._now()))
                except (NotDurable, TooLarge) as error:
                    future.set_exception(error)
            self.engine.tend(self._now())

    def _now(self) -> Now:
        self.turned_at = time.monotonic()
        return Now(wall_time(), self.turned_at)
