"""The one thread that owns the state. It reads the clock, and hands the time to the engine."""

import queue
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeVar

from prmonitor._clock import wall_time
from prmonitor._daemon.checkpoints import Now
from prmonitor._daemon.engine import Engine, NotDurable, Refusal
from prmonitor._daemon.published import TICK
from prmonitor._daemon.state import DaemonState

_T = TypeVar("_T")


class Loop:
    """Other threads may call `submit` and `stop`, and read the attributes."""

    def __init__(self, state: DaemonState) -> None:
        self.engine = Engine(state, self._now(), self._now)
        self._jobs: queue.SimpleQueue[tuple[Callable[..., Any], Future[Any]] | None]
        self._jobs, self._ended = queue.SimpleQueue(), False

    def submit(self, job: Callable[[Engine, Now], _T]) -> "Future[_T]":
        future: Future[_T] = Future()
        self._jobs.put((job, future))
        if self._ended:
            self._turn_away()
        return future

    def stop(self) -> None:
        self._jobs.put(None)

    def run(self) -> None:
        try:
            self._turn()
        finally:
            self._ended = True
            self._turn_away()

    def _turn(self) -> None:
        while True:
            try:
                taken = self._jobs.get(timeout=0 if self.engine.save_due(self._now()) else TICK)
            except queue.Empty:
                self.engine.tend(self._now())
                continue
            if taken is None:
                self.engine.save(self._now())
                return
            job, future = taken
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(job(self.engine, self._now()))
                except Exception as error:
                    future.set_exception(error)
                    if not isinstance(error, Refusal):
                        raise
            self.engine.tend(self._now())

    def _turn_away(self) -> None:
        with suppress(queue.Empty):
            while True:
                if (taken := self._jobs.get_nowait()) and taken[1].set_running_or_notify_cancel():
                    taken[1].set_exception(NotDurable("the daemon is stopping"))

    def _now(self) -> Now:
        self.turned_at = time.monotonic()
        return Now(wall_time(), self.turned_at)
