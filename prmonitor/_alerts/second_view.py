"""A stream's errors, given the classes on the other side of the confusion matrix.

While a batch that is sorted by true class passes through lemons, every prediction of apple is
wrong. But given that these are all lemons, no more of them are taken for apples than usual.
"""

import math
from typing import NamedTuple

import numpy as np

from prmonitor._alerts.reference import Reference
from prmonitor._alerts.steps import Span, Steps, Stream
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Floats
from prmonitor._measures.confusion import ACTUAL, HITS, PREDICTED
from prmonitor._measures.predictions import Predictions

_KNOWN_FROM = 20  # events, under which a class may be taken for anything
_MARGIN = 1.15
_ENOUGH = 11.0  # nats


class SecondView(NamedTuple):
    lacking: float  # the evidence that it still wants, to agree that there are too many errors
    excess: bool  # whether there are more than it allows, however little that says


def second_view(
    steps: Steps, stream: Stream, since: int, usual: float, reference: Reference, dispersion: float
) -> SecondView:
    """The more it explains of the errors beyond the `usual` rate, the more evidence it wants."""
    metric, slot = stream
    chances, margin = _usual_chances(steps, stream, since, reference, dispersion)
    blocks = [block for block in steps.history if block.start >= since] or steps.history[-1:]
    trials = errors = expected = evidence = 0.0
    for counts in (block.tally.counts for block in reversed(blocks)):
        expected += float(counts[1 - metric] @ chances[: counts.shape[1]])
        if slot < counts.shape[1]:
            trials += int(counts[metric, slot])
            errors += int(counts[metric, slot] - counts[HITS, slot])
        if errors > (allowed := margin * expected):
            evidence = max(
                evidence, errors * math.log(errors / max(allowed, 0.01)) - errors + allowed
            )
    explained = (expected - usual * trials) / max(errors - usual * trials, 1)
    if errors == trials:  # as in a sorted batch, where chance alone makes it seem to explain less
        explained = 1
    wanted = _ENOUGH * math.sqrt(min(max(explained, 0.05), 1))
    return SecondView(max(wanted - evidence / dispersion, 0), errors > margin * expected)


def labelling_changed(steps: Steps, slot: int, since: int) -> bool:
    """Whether the class is predicted much as before, and is just labelled less than the others."""
    columns = steps.layout.columns[steps.layout.owner(slot)[0]]
    coverages = []
    for later in (False, True):
        tallies = [
            b.tally for b in steps.history if (b.start >= since) == later and Predictions in b.tally
        ]
        made = np.zeros(len(steps.layout))
        for tally in tallies:
            made[: len(tally[Predictions].by_slot)] += tally[Predictions].by_slot
        labelled = steps.sum(tallies)[PREDICTED]
        own = (labelled[slot] + 1) / (made[slot] + 1)
        others = (labelled[columns].sum() - labelled[slot] + 1) / (
            made[columns].sum() - made[slot] + 1
        )
        if not made.any():
            return False
        coverages.append(own / others)
    return bool(coverages[1] < coverages[0] / 1.3)


def _usual_chances(
    steps: Steps, stream: Stream, since: int, reference: Reference, dispersion: float
) -> tuple[Floats, float]:
    """By slot, the chance that an event of it is one of the stream's errors; and a margin."""
    layout, (metric, slot) = steps.layout, stream
    segment, name = layout.owner(slot)
    columns, before = layout.columns[segment], steps.before(since)
    known = before.counts[ACTUAL, columns].sum() >= _KNOWN_FROM * len(columns)
    pool = np.arange(len(layout)) if known else layout.class_index  # else over all versions
    events, errors = _by_other_class(before, metric, pool, slot)[:, pool[columns]]
    given = reference.get(segment.groups, {})
    if name in given and not known:
        names = [layout.names[column] for column in columns.tolist()]
        events += [given[other][1 - metric] if other in given else 0 for other in names]
        errors += _given_errors(reference, stream, layout, names)
    chances = np.zeros(len(layout))
    chances[columns] = np.where(events >= _KNOWN_FROM, errors / np.maximum(events, 1), 1)
    chances[slot] = 0
    return chances, _MARGIN + 2 * np.sqrt(dispersion / (errors.sum() + 1))


def _by_other_class(span: Span, metric: int, pool: np.ndarray, slot: int) -> Floats:
    """Events, and the stream's errors among them: scaled, since only large cells are kept."""
    cells, size = span.cells, len(pool)
    own, other = (
        (cells.actual, cells.predicted) if metric == ACTUAL else (cells.predicted, cells.actual)
    )
    mine = pool[own] == pool[slot]
    errors = np.bincount(pool[other[mine]], cells.events[mine], size)
    total = (span.counts[metric] - span.counts[HITS])[pool == pool[slot]].sum()
    events = np.bincount(pool, span.counts[1 - metric], size)
    return np.array([events, errors * total / max(errors.sum(), 1)])


def _given_errors(
    reference: Reference, stream: Stream, layout: Layout, names: list[str]
) -> list[int]:
    segment, name = layout.owner(stream[1])
    cells = reference.confusions.get(segment.groups, {})
    return [cells.get((name, o) if stream[0] == ACTUAL else (o, name), 0) for o in names]
