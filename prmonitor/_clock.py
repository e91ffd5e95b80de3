"""The clocks, which only the edges of the program read."""

import time


def wall_time() -> int:
    """Epoch milliseconds."""
    return time.time_ns() // 1_000_000


class Throttle:
    """Lets something happen at most once in so many seconds, such as a line in the log."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next: dict[object, float] = {}

    def due(self, key: object = None) -> bool:
        """Returns True the first time for each key, and then again once the time has passed.

        Keys are kept until they are reset, so they should come from a small set.
        """
        now = time.monotonic()
        if now < self._next.get(key, now):
            return False
        self._next[key] = now + self._seconds
        return True

    def reset(self, key: object = None) -> None:
        """Makes that key due at once."""
        self._next.pop(key, None)
