"""What predictions say before any label arrives, and how evenly labels then cover them."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from prmonitor._config.units import WindowSpec
from prmonitor._count.counts import CountsView
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats, Ints
from prmonitor._measures.confusion import ACTUAL, PREDICTED, widen
from prmonitor._measures.metrics import ratio, shared_z, wilson


class RecallCeiling(NamedTuple):
    classes: list[str]
    share: Floats  # of the window's predictions
    ceiling: Floats  # that over the class's usual true share: the most that its recall can be
    ceiling_upper_bound: Floats


def true_classes(scored: CountsView, segment: Segment) -> Counter[str]:
    """How often each class has occurred, over all versions: a new one has no labels yet."""
    totals: Counter[str] = Counter()
    for other in scored.layout.versions.get(segment.groups, ()):
        actual = scored.counters[ACTUAL, scored.layout.columns[other]].tolist()
        totals.update(dict(zip(scored.layout.slots[other], actual, strict=True)))
    return totals


def recall_ceiling(
    intake: CountsView, segment: Segment, spec: WindowSpec, now: int, usual: Counter[str]
) -> RecallCeiling:
    """A class that occurs but is never predicted is listed too: its ceiling is 0."""
    slots = intake.layout.slots[segment]
    classes = sorted(slots.keys() | (+usual).keys())
    counts = widen(intake.window(spec, now).total, len(intake.layout) + 1)[PREDICTED]
    predicted: Ints = counts[[slots.get(name, -1) for name in classes]]
    actual = np.array([usual[name] for name in classes])
    predictions, events = np.full_like(actual, predicted.sum()), np.full_like(actual, actual.sum())
    share = ratio(predicted, predictions)
    z = shared_z(2 * len(classes), 0.999)
    bound = ratio(wilson(predicted, predictions, z)[1], wilson(actual, events, z)[0])
    return RecallCeiling(classes, share, ratio(share, ratio(actual, events)), bound)
