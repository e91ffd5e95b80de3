"""The wall clock, which only the edges of the program read."""

import time


def wall_time() -> int:
    """Epoch milliseconds."""
    return time.time_ns() // 1_000_000


class Throttle:
    """Lets something happen, such as a line in the log, at a bounded rate."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._until = seconds, dict[object, float]()

    def due(self, key: object = None) -> bool:
        if (now := time.monotonic()) < self._until.get(key, now):
            return False
        self._until[key] = now + self._seconds
        return True
