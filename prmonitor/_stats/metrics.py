"""Every metric, derived from the counts. NaN stands for undefined."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import Literal, NamedTuple, TypeVar

import numpy as np

from prmonitor._events.columns import Bools, Floats, Ints

Z95 = NormalDist().inv_cdf(0.975)
Numbers = Ints | Floats
_Sums = TypeVar("_Sums", Ints, Floats, Bools)

# The rows of an array of counts, whose columns are series. The first two are also the places of
# the two METRICS, since they are their denominators.
PREDICTED, ACTUAL, HITS = 0, 1, 2
Metric = Literal["precision", "recall"]
METRICS: tuple[Metric, Metric] = ("precision", "recall")
NO_COUNTS = np.zeros((3, 0), np.int64)


def widen(sums: _Sums, width: int) -> _Sums:
    """With zeros for the series that have come since."""
    if sums.shape[-1] == width:
        return sums
    wide = np.zeros_like(sums, shape=(*sums.shape[:-1], width))
    wide[..., : sums.shape[-1]] = sums
    return wide


def add(one: _Sums, other: _Sums) -> _Sums:
    """Adds sums from times at which there were different numbers of series."""
    if one.shape == other.shape:
        return one + other
    width = max(one.shape[-1], other.shape[-1])
    return widen(one, width) + widen(other, width)


def trials_and_errors(counts: Ints, metric: int) -> Floats:
    return np.array([counts[metric], counts[metric] - counts[HITS]], float)


def ratio(top: Numbers, bottom: Numbers) -> Floats:
    result: Floats = top / np.where(bottom > 0, bottom, np.nan)
    return result


def wilson(successes: Numbers, trials: Numbers, z: float | Floats = Z95) -> tuple[Floats, Floats]:
    """The ends of Wilson's score interval (1927)."""
    centre = successes + z * z / 2
    spread = z * np.sqrt(ratio(successes, trials) * (trials - successes) + z * z / 4)
    low, high = (centre - spread) / (trials + z * z), (centre + spread) / (trials + z * z)
    # Exactly 0 and 1 at the ends, so that an interval always holds its own estimate.
    return low * (successes > 0), np.maximum(high, successes == trials).clip(max=1)


def shared_z(comparisons: int, confidence: float = 0.95) -> float:
    """The z at which that many one-sided bounds all hold with that confidence."""
    return -NormalDist().inv_cdf((1 - confidence) / max(comparisons, 1))


class Matches(NamedTuple):
    """Of events that have sets of classes: how many there were, and how many matched exactly."""

    events: int = 0
    exact: int = 0
    weight: float = 0  # the same two, with each event at its weight
    exact_weight: float = 0


class Worst(NamedTuple):
    place: int
    metric: Metric
    value: float


@dataclass(frozen=True)
class ClassMetrics:
    """The metrics of one segment, with an entry for each class."""

    counts: Numbers
    matches: Matches | None = None  # where an event has a set of classes
    weights: Floats | None = None  # `Weights.sums`

    def widened(self, width: int) -> "ClassMetrics":
        """With further classes, which have no events."""
        weights = None if self.weights is None else widen(self.weights, width)
        return ClassMetrics(widen(self.counts.astype(np.int64), width), self.matches, weights)

    @cached_property
    def sums(self) -> Numbers:
        """The counts, with each event at its weight."""
        return self.powered(1)

    @cached_property
    def evidence(self) -> tuple[Numbers, Numbers]:
        """The hits and trials of precision and recall, as unweighted events that say as much."""
        return self._effective_size(self.sums[:HITS], self.powered(2)[:HITS])

    @cached_property
    def both(self) -> Floats:
        return ratio(self.sums[HITS], self.sums[:HITS]).clip(0, 1)

    @property
    def precision(self) -> Floats:
        return self.both[PREDICTED, :]

    @property
    def recall(self) -> Floats:
        return self.both[ACTUAL, :]

    @cached_property
    def f1(self) -> Floats:
        return ratio(2 * self.sums[HITS], self.sums[PREDICTED] + self.sums[ACTUAL])

    @property
    def drift_ratio(self) -> Floats:
        return ratio(self.sums[PREDICTED], self.sums[ACTUAL])

    @property
    def specificity(self) -> Floats:
        return ratio(self._true_negatives, self._others(ACTUAL))

    @property
    def negative_predictive_value(self) -> Floats:
        return ratio(self._true_negatives, self._others(PREDICTED))

    @cached_property
    def min_metric(self) -> Floats:
        lowest: Floats = np.fmin(self.precision, self.recall)
        return lowest

    @cached_property
    def events(self) -> int:
        return self.matches.events if self.matches else int(self.counts[ACTUAL].sum())

    @cached_property
    def weight(self) -> float:
        """How many events these stand for."""
        return float(self.matches.weight if self.matches else self.sums[ACTUAL].sum())

    @cached_property
    def defined(self) -> bool:
        """Whether any class has a ratio. Events whose sets are empty give none."""
        return bool(self.events and self.counts.any())

    @property
    def accuracy(self) -> float | None:
        if self.matches or not self.events:
            return None
        return float(self.sums[HITS].sum() / self.sums[ACTUAL].sum())

    @property
    def exact_match(self) -> float | None:
        if not (self.matches and self.events and self.weight > 0):
            return None
        return min(max(self.matches.exact_weight / self.weight, 0), 1)

    @property
    def micro(self) -> dict[str, float | None]:
        """The ratios of all classes' counts added up."""
        weights = None if self.weights is None else self.weights.sum(axis=2, keepdims=True)
        pooled = ClassMetrics(self.counts.sum(axis=1, keepdims=True), None, weights)
        values = {name: float(getattr(pooled, name)[0]) for name in (*METRICS, "f1")}
        return {name: None if np.isnan(value) else value for name, value in values.items()}

    @property
    def macro_f1(self) -> float | None:
        return float(np.nanmean(self.f1)) if self.defined else None

    @property
    def weighted_average(self) -> dict[str, float | None]:
        """By support. An undefined precision counts as 0, as in scikit-learn."""
        support = self.sums[ACTUAL]
        return {
            name: float(np.nansum(getattr(self, name) * support) / support.sum())
            if support.any()
            else None
            for name in (*METRICS, "f1")
        }

    @property
    def worst(self) -> Worst | None:
        """The plain minimum. Among equals, the class with more events behind it."""
        if not self.defined:
            return None
        place = int(np.lexsort((-self.counts[:HITS].max(axis=0), self.min_metric))[0])
        value = float(self.min_metric[place])
        return Worst(place, METRICS[int(self.recall[place] == value)], value)

    @property
    def worst_upper_bound(self) -> float | None:
        """With 95% confidence, shared over all classes, some metric is truly below this."""
        if not self.defined:
            return None
        z = shared_z(int(np.count_nonzero(self.counts[:HITS])))
        return float(np.nanmin(wilson(*self.evidence, z)[1]))

    def intervals(self) -> dict[str, tuple[Floats, Floats]]:
        """The low and high ends of 95% intervals."""
        (predicted, actual, hits), squares = self.sums, self.powered(2)
        union = predicted + actual - hits
        low, high = wilson(*self._effective_size(union, squares[:HITS].sum(axis=0) - squares[HITS]))
        # The two counts share their hits, so only the errors add to the ratio's variance.
        errors = squares[:HITS].sum(axis=0) - 2 * squares[HITS] + self.usual_weight**2
        spread = np.sqrt(ratio(errors, predicted.astype(np.float64) * actual))
        factor = np.exp(2 * np.arcsinh(Z95 / 2 * spread))
        lows, highs = wilson(*self.evidence)
        return {
            "precision": (lows[PREDICTED], highs[PREDICTED]),
            "recall": (lows[ACTUAL], highs[ACTUAL]),
            "f1": (2 * low / (1 + low), 2 * high / (1 + high)),
            "drift_ratio": (self.drift_ratio / factor, self.drift_ratio * factor),
        }

    def powered(self, power: int) -> Numbers:
        """The sums of the weights to that power. An event with no weight has one of 1."""
        if self.weights is None:
            return self.counts
        sums: Floats = (self.counts - self.weights[0] + self.weights[power]).clip(min=0)
        return sums * (self.counts > 0)  # a correction leaves rounding behind

    @cached_property
    def usual_weight(self) -> float:
        """That of the event behind a random unit of weight."""
        total = self.sums[:HITS].sum()
        return float(self.powered(2)[:HITS].sum() / total) if total else 1

    def _effective_size(self, trials: Numbers, squares: Numbers) -> tuple[Numbers, Numbers]:
        """Hits and errors each vary by their own weights. Kish's size would pool the two, and
        hide that a few audited misses carry most of the weight."""
        hits, hit_squares = self.sums[HITS], self.powered(2)[HITS]
        if self.weights is None:
            return hits, trials
        rate = np.nan_to_num(ratio(hits, trials)).clip(0, 1)
        of_hit, of_error = (
            np.where(weight > 1e-9 * trials, ratio(squared, weight), self.usual_weight)
            for squared, weight in ((hit_squares, hits), (squares - hit_squares, trials - hits))
        )
        effective = np.nan_to_num(ratio(trials, (1 - rate) * of_hit + rate * of_error))
        return rate * effective, effective

    def _others(self, side: int) -> Floats:
        """The events that are not of each class, on that side."""
        others: Floats = self.weight - self.sums[side]
        return others

    @property
    def _true_negatives(self) -> Floats:
        rest: Floats = self._others(ACTUAL) - self.sums[PREDICTED] + self.sums[HITS]
        return rest.clip(min=0)


def recall_ceiling(predicted: Ints, occurs: Ints) -> tuple[Floats, Floats, Floats]:
    """Each class's share of some predictions, the most that its recall can be, and a bound on that.

    Recall is precision times the share of predictions over the share of labels, and precision is at
    most 1. The bound holds with 99.9% confidence.
    """
    predictions, events = np.full_like(occurs, predicted.sum()), np.full_like(occurs, occurs.sum())
    share, z = ratio(predicted, predictions), shared_z(2 * len(occurs), 0.999)
    bound = ratio(wilson(predicted, predictions, z)[1], wilson(occurs, events, z)[0])
    return share, ratio(share, ratio(occurs, events)), bound
