"""Seeded traffic for the alert rules."""

import random

from tests.support.core import T0


def traffic(start, seconds, recalls, per_second=3, **fields):
    """Classes take turns. A miss goes to the next class, or to the one given with the recall."""
    chance, names = random.Random(f"{start}{fields}"), list(recalls)
    events = []
    for index in range(int(seconds * per_second)):
        label, following = names[index % len(names)], names[(index + 1) % len(names)]
        rule = recalls[label]
        recall, instead = rule if isinstance(rule, tuple) else (rule, following)
        guess = label if chance.random() < recall else instead
        time = T0 + start + index / per_second
        events.append({"timestamp": time, "label": label, "prediction": guess, **fields})
    return events


def mixed(*streams):
    return sorted((event for stream in streams for event in stream), key=lambda e: e["timestamp"])


HEALTHY = {"a": 0.95, "b": 0.95, "c": 0.95}
BROKEN = HEALTHY | {"a": 0.4}
