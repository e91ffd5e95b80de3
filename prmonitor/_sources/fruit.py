"""The demo's stream: a five-fruit model that now and then loses half of its apples."""

import json
import time
from collections.abc import Iterator
from itertools import count

import numpy as np

from prmonitor._events.time import rfc3339

FRUITS = ("apple", "lemon", "grape", "melon", "orange")
HEALTHY = np.array(
    [
        [170, 3, 2, 2, 3],
        [2, 170, 1, 4, 3],
        [1, 3, 173, 2, 1],
        [4, 2, 4, 167, 3],
        [3, 1, 3, 2, 171],
    ]
)
BROKEN = np.array([[90, 20, 30, 10, 30], *HEALTHY[1:]])
PER_SECOND = 50
PAST, BREAKS_AT, BROKEN_FOR, PERIOD = 300, 10, 600, 900  # seconds


def fruit_stream() -> Iterator[list[bytes]]:
    """Each second's messages: at once for a healthy past, to learn from, and then as time goes."""
    random, start = np.random.default_rng(), time.time()
    for second in count(-PAST):
        time.sleep(max(0, start + second - time.time()))
        broken = second >= 0 and (second - BREAKS_AT) % PERIOD < BROKEN_FOR
        matrix = BROKEN if broken else HEALTHY
        cells = random.choice(matrix.size, PER_SECOND, p=matrix.ravel() / matrix.sum())
        common = {"timestamp": rfc3339(int((start + second) * 1000)), "model": "fruit"}
        pairs = (divmod(cell, len(FRUITS)) for cell in cells)
        events = ({"label": FRUITS[truth], "prediction": FRUITS[guess]} for truth, guess in pairs)
        yield [json.dumps(common | event).encode() for event in events]
