"""How far event time has surely advanced, for ending waits."""

import msgspec

from prmonitor._events.arrays import Ints
from prmonitor._events.time import NEVER


class Side(msgspec.Struct):
    newest: int = NEVER
    heard_at: int | None = None  # wall time

    def observe(self, times: Ints, now: int) -> None:
        if len(times):
            self.newest = max(self.newest, int(times.max()))
        if len(times) or self.heard_at is None:
            self.heard_at = now


class Watermark:
    """The slower of predictions and labels, so that neither can outrun the other's waits."""

    def __init__(self, idle_after: int) -> None:
        self.predictions, self.labels = Side(), Side()
        self._idle_after = idle_after

    def observe(self, predictions: Ints, labels: Ints, now: int) -> None:
        self.predictions.observe(predictions, now)
        self.labels.observe(labels, now)

    @property
    def newest(self) -> int:
        return max(self.predictions.newest, self.labels.newest)

    def time(self, live: bool) -> int:
        """Outside a backlog, a side that falls silent while the other goes on stops counting."""
        sides = self.predictions, self.labels
        heard = max(side.heard_at or 0 for side in sides)
        return min(
            side.newest
            for side in sides
            if not live or heard - (side.heard_at or 0) <= self._idle_after
        )
