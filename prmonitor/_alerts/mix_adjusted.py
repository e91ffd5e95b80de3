"""Tells a fall from what the order of a batch, or a change in the class mix, does to a stream.

The mix-adjusted test asks whether there are too many errors for the number of other classes' events
that were right meanwhile.

While a batch that is sorted by true class passes through lemons, every prediction of apple is
wrong. But for each lemon that is right, no more lemons are taken for apples than usual.
"""

import math
from collections import Counter
from typing import NamedTuple

import numpy as np

from prmonitor._aggregate.accumulators.coverage import Coverage, predictions_behind
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.steps import Span, Steps, Stream
from prmonitor._events.columns import Floats, Ints
from prmonitor._events.time import DAY
from prmonitor._stats.metrics import ACTUAL, HITS, PREDICTED, widen

_KNOWN_FROM = 20  # hits, under which a class may be taken for anything
_ERRORS_A_HIT = 10  # but for no more than so many, once whole batches have been seen
_MARGIN = 1.15
_LEAST, _MOST = 2.0, 11.0  # nats of evidence


class MixAdjusted(NamedTuple):
    lacking: float  # the evidence that it still wants, to agree that there are too many errors
    excess: bool  # whether there are more than it allows, however little that says


def mix_adjusted_test(
    steps: Steps,
    stream: Stream,
    since: int,
    usual: float,
    reference: Reference,
    design_effect: float,
) -> MixAdjusted:
    """The further the other classes raise the errors above the `usual` rate, the more it wants."""
    metric, series = stream
    (odds, room), margin = _usual_errors(steps, stream, since, reference, design_effect)
    sums = np.zeros((3, len(odds)))
    trials = errors = expected = evidence = 0.0
    for block in reversed(steps.blocks_since(since)):
        sums[:, : block.aggregate.counts.shape[1]] += block.aggregate.counts
        unknown = np.minimum(sums[1 - metric] - sums[HITS], room + _ERRORS_A_HIT * sums[HITS])
        due = sums[HITS] * odds + unknown * (room > 0)
        expected, variance = due.sum(), due @ (1 + odds)
        trials, errors = sums[metric, series], sums[metric, series] - sums[HITS, series]
        if errors > (allowed := max(margin * expected, 0.3)):
            fit = errors * math.log(errors / allowed) - errors + allowed
            evidence = max(evidence, fit * (expected + 1) / (variance + 1) / design_effect)
    raised = expected / max(usual * trials, 1e-9)
    wanted = np.interp(raised, [1.1, 1.8], [_LEAST, _MOST])
    return MixAdjusted(float(max(wanted - evidence, 0)), bool(errors > margin * expected))


def labelling_changed(steps: Steps, series: int, since: int) -> bool:
    """Whether fewer of its predictions are labelled than before, or more of the others' hits."""
    columns = steps.index.siblings(series)
    coverages = []
    for later in (False, True):
        blocks = (block for block in steps.blocks if (block.start >= since) == later)
        aggregates = [block.aggregate for block in blocks if Coverage in block.aggregate.parts]
        made, counts = predictions_behind(aggregates, len(steps.index)), steps.sum(aggregates)
        others = columns[columns != series]
        labelled = np.array([counts[PREDICTED, series], counts[HITS, others].sum()])
        if not (made[series] and made[others].any()):
            return False
        coverages.append(np.where(labelled, labelled / [made[series], made[others].sum()], np.nan))
    own, rest = coverages[1] / coverages[0]
    return bool(own < 1 / 1.3 or rest > 1.3)


def _usual_errors(
    steps: Steps, stream: Stream, since: int, reference: Reference, design_effect: float
) -> tuple[Floats, float]:
    """By series: the stream's errors for each of its hits, or if unknown, the most with no hit.

    Also the margin by which errors may exceed that.
    """
    index, (metric, series) = steps.index, stream
    segment, name = index.key(series)
    columns, before = index.columns[segment], steps.before(since)
    known = before.counts[HITS, series] >= _KNOWN_FROM
    pool = np.arange(len(index)) if known else index.class_index  # else over all versions
    hits, errors = _by_other_class(before, metric, pool, series)[:, pool[columns]]
    given = reference.get(segment.groups, {})
    if name in given and before.counts[HITS, series] < given[name][HITS]:
        names = [index.names[column] for column in columns.tolist()]
        hits += [given[other][HITS] if other in given else 0 for other in names]
        errors += _given_errors(reference, stream, index, names)
    weights = np.zeros((2, len(index)))
    unknown, grown = hits < _KNOWN_FROM, since - steps.blocks[0].start >= DAY
    most = errors + _ERRORS_A_HIT if grown and metric == ACTUAL else math.inf
    weights[1, columns] = np.where(unknown, most, 0)
    weights[0, columns] = (errors + 0.5) / np.maximum(hits, 1) * ~unknown
    weights[:, series] = 0
    return weights, _MARGIN + 2 * math.sqrt(design_effect / (errors.sum() + 1))


def _by_other_class(span: Span, metric: int, pool: Ints, series: int) -> Floats:
    """Hits, and the stream's errors: scaled up, since only large cells are kept."""
    cells, size = span.cells, len(pool)
    own, other = cells[:2] if metric == ACTUAL else cells[1::-1]
    mine = pool[own] == pool[series]
    errors = np.bincount(pool[other[mine]], cells.events[mine], size)
    total = (span.counts[metric] - span.counts[HITS])[pool == pool[series]].sum()
    hits = np.bincount(pool, span.counts[HITS], size)
    return np.array([hits, errors * total / max(errors.sum(), 1)])


def _given_errors(
    reference: Reference, stream: Stream, index: SeriesIndex, names: list[str]
) -> list[int]:
    segment, name = index.key(stream[1])
    cells = reference.confusions.get(segment.groups, {})
    return [cells.get((name, o) if stream[0] == ACTUAL else (o, name), 0) for o in names]


LONGEST_BATCH = 8 * DAY  # from one to the next


def is_sorted(steps: Steps, stream: Stream) -> bool:
    """Whether the other side has lately been all one class, for far longer than chance allows."""
    side, columns = 1 - stream[0], steps.index.siblings(stream[1])
    totals = steps.totals[:, columns]
    classes, events = np.count_nonzero(totals.any(axis=0)), totals[side].sum()
    sides = (
        widen(block.aggregate.counts, len(steps.index))[side] for block in reversed(steps.blocks)
    )
    blocks = (counts for counts in (each[columns] for each in sides) if counts.any())
    # The newest blocks may hold the change from one class to the next.
    runs: Counter[int] = Counter()
    for age, counts in enumerate(blocks):
        top = int(counts.argmax())
        if counts[top] == counts.sum() and (age < 3 or top == next(reversed(runs), None)):
            runs[top] += int(counts[top])
        elif age >= 2:
            break
    return any(
        ((totals[side, top] - n + 1) / (events - n + classes)) ** n < 1e-3
        for top, n in runs.items()
    )


def lasts(steps: Steps, stream: Stream, since: int, healthy: float) -> bool:
    """Whether each third of the events since then has too many errors, and is surely not sorted.

    In a sorted batch, a stream's hits all come together, and so does each class of the other side.
    """
    metric, series = stream
    if steps.end - since > LONGEST_BATCH:
        return True
    width, columns = len(steps.index), steps.index.siblings(series)
    blocks = [widen(b.aggregate.counts, width) for b in steps.blocks if b.start >= since]
    trials, thirds = np.array([b[metric, series] for b in blocks]), np.zeros((3, 3, width))
    places = np.minimum((trials.cumsum() - trials / 2) * 3 // max(trials.sum(), 1), 2).astype(int)
    for place, counts in zip(places, blocks, strict=True):
        thirds[place] += counts
    trials, hits = thirds[:, metric, series], thirds[:, HITS, series]
    throughout = np.count_nonzero((thirds[:, 1 - metric, columns] >= 3).all(axis=0))
    return bool((trials - hits > healthy * trials).all() and (hits.min() >= 3 or throughout > 1))
