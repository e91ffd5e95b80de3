"""A stream's errors, given how many events of each other class were right meanwhile.

While a batch that is sorted by true class passes through lemons, every prediction of apple is
wrong. But for each lemon that is right, no more lemons are taken for apples than usual.
"""

import math
from typing import NamedTuple

import numpy as np

from prmonitor._alerts.reference import Reference
from prmonitor._alerts.steps import Span, Steps, Stream
from prmonitor._count.slots import Layout
from prmonitor._events.columns import Floats, Ints
from prmonitor._measures.confusion import ACTUAL, HITS, PREDICTED
from prmonitor._measures.predictions import Predictions

_KNOWN_FROM = 20  # hits, under which a class may be taken for anything
_MARGIN = 1.15
_LEAST, _MOST = 2.0, 11.0  # nats of evidence


class SecondView(NamedTuple):
    lacking: float  # the evidence that it still wants, to agree that there are too many errors
    excess: bool  # whether there are more than it allows, however little that says


def second_view(
    steps: Steps, stream: Stream, since: int, usual: float, reference: Reference, dispersion: float
) -> SecondView:
    """The further the other classes raise the errors above the `usual` rate, the more it wants."""
    metric, slot = stream
    weights, margin = _usual_errors(steps, stream, since, reference, dispersion)
    blocks = [block for block in steps.history if block.start >= since] or steps.history[-1:]
    trials = errors = expected = variance = evidence = 0.0
    for counts in (block.tally.counts for block in reversed(blocks)):
        odds, unknown = weights[:, : counts.shape[1]]
        due = counts[HITS] * odds + (counts[1 - metric] - counts[HITS]) * unknown
        expected, variance = expected + due.sum(), variance + due @ (1 + odds)
        if slot < counts.shape[1]:
            trials += int(counts[metric, slot])
            errors += int(counts[metric, slot] - counts[HITS, slot])
        if errors > (allowed := max(margin * expected, 0.3)):
            fit = errors * math.log(errors / allowed) - errors + allowed
            evidence = max(evidence, fit * (expected + 1) / (variance + 1) / dispersion)
    raised = expected / max(usual * trials, 1e-9)
    wanted = np.interp(raised, [1.1, 1.8], [_LEAST, _MOST])
    return SecondView(float(max(wanted - evidence, 0)), bool(errors > margin * expected))


def labelling_changed(steps: Steps, slot: int, since: int) -> bool:
    """Whether fewer of its predictions are labelled than before, or more of the others' hits."""
    columns = steps.layout.columns[steps.layout.owner(slot)[0]]
    coverages = []
    for later in (False, True):
        blocks = (block for block in steps.history if (block.start >= since) == later)
        tallies = [block.tally for block in blocks if Predictions in block.tally]
        made, counts = np.zeros(len(steps.layout)), steps.sum(tallies)
        for tally in tallies:
            made[: len(tally[Predictions].by_slot)] += tally[Predictions].by_slot
        others = columns[columns != slot]
        labelled = np.array([counts[PREDICTED, slot], counts[HITS, others].sum()])
        if not (made[slot] and made[others].any()):
            return False
        coverages.append(np.where(labelled, labelled / [made[slot], made[others].sum()], np.nan))
    own, rest = coverages[1] / coverages[0]
    return bool(own < 1 / 1.3 or rest > 1.3)


def _usual_errors(
    steps: Steps, stream: Stream, since: int, reference: Reference, dispersion: float
) -> tuple[Floats, float]:
    """By slot: the stream's errors for each of its hits, and whether that is unknown. A margin."""
    layout, (metric, slot) = steps.layout, stream
    segment, name = layout.owner(slot)
    columns, before = layout.columns[segment], steps.before(since)
    known = before.counts[HITS, slot] >= _KNOWN_FROM
    pool = np.arange(len(layout)) if known else layout.class_index  # else over all versions
    hits, errors = _by_other_class(before, metric, pool, slot)[:, pool[columns]]
    given = reference.get(segment.groups, {})
    if name in given and before.counts[HITS, slot] < given[name][HITS]:
        names = [layout.names[column] for column in columns.tolist()]
        hits += [given[other][HITS] if other in given else 0 for other in names]
        errors += _given_errors(reference, stream, layout, names)
    weights = np.zeros((2, len(layout)))
    weights[1, columns] = unknown = hits < _KNOWN_FROM
    weights[0, columns] = (errors + 0.5) / np.maximum(hits, 1) * ~unknown
    weights[:, slot] = 0
    return weights, _MARGIN + 2 * math.sqrt(dispersion / (errors.sum() + 1))


def _by_other_class(span: Span, metric: int, pool: Ints, slot: int) -> Floats:
    """Hits, and the stream's errors: scaled up, since only large cells are kept."""
    cells, size = span.cells, len(pool)
    own, other = cells[:2] if metric == ACTUAL else cells[1::-1]
    mine = pool[own] == pool[slot]
    errors = np.bincount(pool[other[mine]], cells.events[mine], size)
    total = (span.counts[metric] - span.counts[HITS])[pool == pool[slot]].sum()
    hits = np.bincount(pool, span.counts[HITS], size)
    return np.array([hits, errors * total / max(errors.sum(), 1)])


def _given_errors(
    reference: Reference, stream: Stream, layout: Layout, names: list[str]
) -> list[int]:
    segment, name = layout.owner(stream[1])
    cells = reference.confusions.get(segment.groups, {})
    return [cells.get((name, o) if stream[0] == ACTUAL else (o, name), 0) for o in names]
