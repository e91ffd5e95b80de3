"""How often the diagnosis names the one thing that changed, after 100 events of the class."""

import numpy as np

from benchmarks.harness import show
from benchmarks.simulation import frequencies, healthy_recalls
from prmonitor._aggregate.accumulators.confusion import Cells
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.diagnosis import MIX, OVER, SWAPPED, UNDER, diagnose
from prmonitor._alerts.steps import Span
from prmonitor._events.batch import Segment
from prmonitor._stats.metrics import ACTUAL, PREDICTED

TARGETS = {UNDER: 0.95, OVER: 0.95, MIX: 0.95, SWAPPED: 0.85}
LAYOUT = SeriesIndex((Segment("m"), f"{rank:02}") for rank in range(20))


def share_right(cause, trials, seed=0):
    """The class, and a swap's partner, are drawn at random; the baseline has two hours' events."""
    random, right = np.random.default_rng(seed), 0
    for _ in range(trials):
        own, partner = random.choice(20, 2, replace=False)
        before = _draw(random, _healthy(), 14_400)
        cells = _changed(cause, own, partner)
        now = _draw(random, cells, round(100 * cells.sum() / cells[own].sum()))
        wrong = np.nonzero(now * (1 - np.eye(20)))
        span = Span(_counts(now), Cells(*wrong, now[wrong]))
        stream = ACTUAL if cause in (UNDER, SWAPPED) else PREDICTED, own
        found = diagnose(LAYOUT, stream, span, _counts(before), 0.9)
        named = cause != SWAPPED or found.missed_as[0][0] == LAYOUT.names[partner]
        right += found.cause == cause and named
    return right / trials


def _healthy():
    shares, recalls = frequencies(20), healthy_recalls(20)
    elsewhere = shares * (1 - np.eye(20)) / (1 - shares[:, None])
    return shares[:, None] * (np.diag(recalls) + (1 - recalls[:, None]) * elsewhere)


def _changed(cause, own, partner):
    cells, others = _healthy(), np.flatnonzero(np.arange(20) != own)
    volume = cells[own].sum()
    if cause == UNDER:  # it loses 30 points of recall, to all others
        cells[own, others] += 0.3 * volume * cells[own, others] / cells[own, others].sum()
        cells[own, own] -= 0.3 * volume
    elif cause == OVER:  # it takes 40% of its own volume from all others
        taken = 0.4 * volume * cells[others, others] / cells[others, others].sum()
        cells[others, own] += taken
        cells[others, others] -= taken
    elif cause == SWAPPED:  # the two trade 30% of its volume, or 80% of a rarer partner's hits
        traded = min(0.3 * volume, 0.8 * cells[partner, partner])
        cells[[own, partner], [partner, own]] += traded
        cells[[own, partner], [own, partner]] -= traded
    else:  # it becomes a quarter as common
        cells[own] /= 4
    return cells


def _draw(random, cells, events):
    return random.multinomial(events, cells.ravel() / cells.sum()).reshape(20, 20)


def _counts(matrix):
    return np.array([matrix.sum(axis=0), matrix.sum(axis=1), matrix.diagonal()])


def main():
    for cause, target in TARGETS.items():
        show(cause, 100 * share_right(cause, 2000), "% right", at_least=100 * target)
