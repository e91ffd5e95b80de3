"""The wall clock, which only the edges of the program read."""

import time


def wall_time() -> int:
    """Epoch milliseconds."""
    return time.time_ns() // 1_000_000
