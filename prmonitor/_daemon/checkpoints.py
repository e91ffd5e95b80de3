"""When to save the state, and whether saving works."""

import logging
from dataclasses import dataclass
from typing import NamedTuple

log = logging.getLogger(__name__)

_RETRY_AFTER = 1.0  # seconds


class Now(NamedTuple):
    wall: int
    steady: float  # seconds, for intervals, which a clock that is set back must not stretch


@dataclass
class CheckpointPolicy:
    every: float  # seconds
    unsaved: bool = True
    healthy: bool = True
    failures: int = 0
    saved_at: int | None = None
    due_at: float = 0

    def due(self, now: Now, pressed: bool) -> bool:
        return self.unsaved and ((pressed and self.healthy) or now.steady >= self.due_at)

    def succeeded(self, now: Now) -> None:
        if not self.healthy:
            log.info("the state is being saved again")
        self.healthy, self.unsaved = True, False
        self.saved_at, self.due_at = now.wall, now.steady + self.every

    def failed(self, error: Exception, now: Now) -> None:
        if self.healthy:
            log.error("cannot save the state (%s); trying again each second", error)
        self.healthy, self.unsaved, self.due_at = False, True, now.steady + _RETRY_AFTER
        self.failures += 1
