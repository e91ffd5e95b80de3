"""The demo's stream: a fruit sorter whose north camera now and then takes apples for oranges.

Version 2 runs in its shadow and is not fooled. Labels come late, and for only some of the fruit.
In the month before, version 0 took lemons for melons for two days, and later gave way to version 1.
"""

import time
from collections import deque
from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np

from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY, HOUR, SECOND, rfc3339

FRUITS = ("apple", "lemon", "grape", "melon", "orange")
CAMERAS = ("north", "south")
PER_SECOND, LABELLED = 50, 0.7
PAST, BREAKS_AT, BROKEN_FOR, PERIOD, LABEL_DELAY = 300, 10, 600, 900, 10  # seconds
HISTORY_DAYS, _UPGRADED, _MISTAKEN = 30, 12, range(19, 21)  # days ago
_PER_HOUR = 30  # in the history, which is thin so that it is read in a moment
_CLARITY = 3.2  # how far a fruit stands out from the noise, which makes about 95% right
_SMUDGED = np.array([0.3, 0, 0, 0, 0.7])  # what an apple then looks like
_SWOLLEN = np.array([0, 0.3, 0, 0.7, 0])  # and a lemon

Event = dict[str, Any]


def fruit_stream(start: float, plain: bool = False) -> Iterator[list[Event]]:
    """Yields each second's events: a healthy past at once, and then the rest in real time."""
    for second, events in enumerate(fruit_events(start, np.random.default_rng(1), plain), -PAST):
        time.sleep(max(0, start + second - time.time()))
        yield events


def fruit_history(start: float) -> Iterator[Event]:
    """Yields the month before the stream. Each label that has come is with its prediction."""
    random, end = np.random.default_rng(1), int(start - PAST) * SECOND
    for hour in range(HISTORY_DAYS * DAY // HOUR, 0, -1):
        days_ago, stamp = hour * HOUR // DAY, rfc3339(end - hour * HOUR)
        truth, camera = (random.integers(len(kind), size=_PER_HOUR) for kind in (FRUITS, CAMERAS))
        noise = random.normal(size=(_PER_HOUR, len(FRUITS)))
        scores = _scores(truth, noise, (truth == 1) & (days_ago in _MISTAKEN), _SWOLLEN).tolist()
        for at, checked in enumerate(random.random(_PER_HOUR) < LABELLED):
            yield {
                "model": "fruit",
                "version": "0" if days_ago >= _UPGRADED else "1",
                "id": f"h-{hour}-{at}",
                "camera": CAMERAS[camera[at]],
                "prediction": scores[at],
                "label": FRUITS[truth[at]] if checked else None,
                "timestamp": stamp,
            }


def fruit_events(
    start: float, random: np.random.Generator, plain: bool = False
) -> Iterator[list[Event]]:
    """Yields each second's events. `plain` ones are version 1's, labelled, and need no join."""
    unlabelled: deque[list[Event]] = deque([[]] * LABEL_DELAY)
    for second in count(-PAST):
        now = int((start + second) * 1000)
        ids = [f"r-{now // 1000 % 10**6}-{number}" for number in range(PER_SECOND)]
        truth, camera = (random.integers(len(kind), size=PER_SECOND) for kind in (FRUITS, CAMERAS))
        broken = second >= 0 and (second - BREAKS_AT) % PERIOD < BROKEN_FOR
        smudged = (truth == 0) & (camera == 0) & broken
        noise = random.normal(size=(PER_SECOND, len(FRUITS)))
        stamp = {"timestamp": rfc3339(now)}
        if plain:
            pairs = zip(_scores(truth, noise, smudged).argmax(axis=1), truth, strict=True)
            named = ({"prediction": FRUITS[guess], "label": FRUITS[at]} for guess, at in pairs)
            yield [{"model": "fruit"} | pair | stamp for pair in named]
            continue
        events = unlabelled.popleft()
        for version, fooled in (("1", smudged), ("2", np.zeros_like(smudged))):
            rows = zip(ids, camera, _scores(truth, noise, fooled).tolist(), strict=True)
            common = {"model": "fruit", "version": version}
            events = events + [
                common | {"id": id, "camera": CAMERAS[at], "prediction": scores}
                for id, at, scores in rows
            ]
        checked = np.flatnonzero(random.random(PER_SECOND) < LABELLED)
        unlabelled.append([{"id": ids[at], "label": FRUITS[truth[at]]} for at in checked])
        yield [event | stamp for event in events]


def _scores(truth: Ints, noise: Floats, fooled: Bools, look: Floats = _SMUDGED) -> Floats:
    """Returns true probabilities, except where the model is fooled. There it is less sure."""
    looks = np.where(fooled[:, None], look, np.eye(len(FRUITS))[truth])
    odds = np.exp((_CLARITY * looks + noise) * np.where(fooled, 1, _CLARITY)[:, None])
    shares: Floats = (odds / odds.sum(axis=1, keepdims=True)).round(4)
    return shares
