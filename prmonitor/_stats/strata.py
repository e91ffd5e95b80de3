"""A sample of events, by predicted class and stratum of score."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._stats.histogram import WIDEST, is_probability
from prmonitor._stats.metrics import ACTUAL, HITS, PREDICTED, ClassMetrics, ratio

_NEARNESS = 0.1  # of one stratum to the next


class Strata(NamedTuple):
    """Classes go by name, so that the strata of a model and of a file can be laid over each other.

    `counts` and `cells` are of events, and `scored` has each event at its weight.
    """

    names: list[str]
    counts: Floats  # as in a confusion matrix
    strata: Ints  # the widest bins
    scored: Floats  # by events and hits, class, and stratum
    cells: Ints  # rows of actual, predicted and events
    weights: Floats | None = None  # `Weights.sums`

    @classmethod
    def empty(cls) -> "Strata":
        none = np.zeros((3, 0), np.int64)
        return cls([], np.zeros((3, 0)), none[0], np.zeros((2, 0, 0)), none)

    @property
    def metrics(self) -> ClassMetrics:
        return ClassMetrics(self.counts, None, self.weights)

    def over(self, names: Sequence[str], strata: Ints) -> "Strata":
        """The names must include its own, and so must the strata unless there are none."""
        index = {name: place for place, name in enumerate(names)}
        places = np.array([index[name] for name in self.names], np.int64)
        counts, scored = np.zeros((3, len(names))), np.zeros((2, len(names), len(strata)))
        counts[:, places] = self.counts
        if len(strata):
            scored[:, places[:, None], strata.searchsorted(self.strata)] = self.scored
        cells = np.vstack([places[self.cells[:2]], self.cells[2]])
        weights = None
        if self.weights is not None:
            weights = np.zeros((3, *counts.shape))
            weights[..., places] = self.weights
        return Strata(list(names), counts, strata, scored, cells, weights)

    def resized(self, predictions: Floats) -> "Strata":
        """As unweighted predictions alone, of which each class has so many."""
        scale = predictions / self.counts[PREDICTED].clip(min=1)
        return self._replace(counts=self.counts * scale, scored=self.scored * scale[:, None])

    def table(self) -> Floats:
        """The weight of events and errors by class and stratum. A last one has those unscored."""
        sums = self.metrics.sums[[PREDICTED, HITS]]
        rest = sums - self.scored.sum(axis=2)
        events, hits = np.dstack([self.scored, rest * (rest > 1e-9 * sums)]).clip(min=0)
        return np.array([events, (events - hits).clip(min=0)])

    def units(self) -> Floats:
        """By predicted class, the weight that says as much as one unweighted event.

        A few errors seldom show how heavy errors can be, so it is never under Kish's.
        """
        if self.weights is None:
            return np.ones(len(self.names))
        metrics = self.metrics
        weight = metrics.sums[PREDICTED]
        by_errors = ratio(weight, metrics.evidence[1][PREDICTED])
        units = np.fmax(by_errors, ratio(metrics.powered(2)[PREDICTED], weight))
        return np.where(np.isnan(units), metrics.usual_weight, units)

    def labels(self) -> Floats:
        """As `table`, in the number of unweighted labels that would say as much."""
        return self.table() / self.units()[:, None]

    def error_rates(self, fallback: Floats | float) -> Floats:
        """A thin stratum leans on its neighbours, and a class with no labels on the fallback."""
        events, errors = self.labels()
        apart = np.abs(self.strata - self.strata[:, None]) >> WIDEST
        near = np.pad(_NEARNESS**apart, (0, 1)).clip(min=1e-12)
        near[-1, -1] = 1
        around = events @ near
        nearby = np.where(around > 0, errors @ near / around.clip(min=1e-300), fallback)
        rates: Floats = (errors + nearby) / (events + 1)
        return rates

    def complaints(self, predictions: "Strata") -> Bools:
        """The classes that are labelled seldom, and only ever as wrong: those get no audit."""
        labels, made = self.counts[PREDICTED], predictions.counts[PREDICTED]
        seldom = 2 * labels * (made.sum() - made) < made * (labels.sum() - labels)
        found: Bools = seldom & (self.counts[HITS] == 0) & (labels > 0)
        return found

    def has_scale_of(self, other: "Strata") -> bool:
        """False if the scores of just one of them are probabilities, but for a few strays."""
        if not (self.scored.any() and other.scored.any()):
            return True
        fewer, more = sorted(
            each.scored[0][:, ~is_probability(each.strata)].sum() / each.scored[0].sum()
            for each in (self, other)
        )
        return bool(fewer > 0.01 or more < 0.1)


def missed(errors: Floats, samples: Sequence[tuple[Strata, Floats]], occurs: Bools) -> Floats:
    """Shares out each predicted class's errors among those that occur, as the samples' went.

    Each sample comes with its say in each class. What no cell accounts for goes by size.
    """
    size = len(errors)
    seen = np.array([sample.counts[PREDICTED] - sample.counts[HITS] for sample, _ in samples])
    says = (np.array([say for _, say in samples]) + 1e-9) * (seen > 0)
    scales = errors * says / says.sum(axis=0).clip(min=1e-300) / seen.clip(min=1)
    found, rest = np.zeros(size), errors.copy()
    for (sample, _), scale in zip(samples, scales, strict=True):
        actual, predicted, _events = sample.cells
        shares = _weighed_cells(sample) * scale[predicted] * occurs[actual]
        found += np.bincount(actual, shares, size)
        rest -= np.bincount(predicted, shares, size)
    sizes = (sum(sample.counts[ACTUAL] for sample, _ in samples) + np.ones(size)) * occurs
    spread = rest.clip(min=0) / (sizes.sum() - sizes).clip(min=1)
    result: Floats = found + sizes * (spread.sum() - spread)
    return result


def _weighed_cells(sample: Strata) -> Floats:
    """Each predicted class's errors, shared anew by the mean weight of each true class's misses."""
    actual, predicted, events = sample.cells
    sums, counts, size = sample.metrics.sums, sample.counts, len(sample.names)
    mean = np.nan_to_num(ratio(sums[ACTUAL] - sums[HITS], counts[ACTUAL] - counts[HITS]))
    weighed = events * mean[actual].clip(min=0)
    scale = ratio(np.bincount(predicted, events, size), np.bincount(predicted, weighed, size))
    cells: Floats = weighed * np.nan_to_num(scale)[predicted]
    return cells
