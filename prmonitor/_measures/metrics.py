"""Every metric, derived from the counts. NaN stands for undefined."""

from dataclasses import dataclass
from functools import cached_property
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from prmonitor._events.arrays import Floats, Ints
from prmonitor._measures.confusion import ACTUAL, HITS, METRICS, PREDICTED
from prmonitor._measures.sets import Matches

Z95 = NormalDist().inv_cdf(0.975)
Numbers = Ints | Floats


def ratio(top: Numbers, bottom: Numbers) -> Floats:
    result: Floats = top / np.where(bottom > 0, bottom, np.nan)
    return result


def wilson(successes: Numbers, trials: Numbers, z: float = Z95) -> tuple[Floats, Floats]:
    centre = successes + z * z / 2
    spread = z * np.sqrt(ratio(successes, trials) * (trials - successes) + z * z / 4)
    low, high = (centre - spread) / (trials + z * z), (centre + spread) / (trials + z * z)
    # Exactly 0 and 1 at the ends, so that an interval always holds its own estimate.
    return low * (successes > 0), np.maximum(high, successes == trials).clip(max=1)


def shared_z(comparisons: int, confidence: float = 0.95) -> float:
    """The z at which that many one-sided bounds all hold with that confidence."""
    return -NormalDist().inv_cdf((1 - confidence) / max(comparisons, 1))


class Worst(NamedTuple):
    place: int
    metric: str
    value: float


@dataclass(frozen=True)
class ClassMetrics:
    """The metrics of one segment, with an entry for each class."""

    counts: Ints
    matches: Matches | None = None  # where an event has a set of classes

    @cached_property
    def both(self) -> Floats:
        return ratio(self.counts[HITS], self.counts[:HITS])

    @property
    def precision(self) -> Floats:
        return self.both[PREDICTED, :]

    @property
    def recall(self) -> Floats:
        return self.both[ACTUAL, :]

    @cached_property
    def f1(self) -> Floats:
        return ratio(2 * self.counts[HITS], self.counts[PREDICTED] + self.counts[ACTUAL])

    @property
    def drift_ratio(self) -> Floats:
        return ratio(self.counts[PREDICTED], self.counts[ACTUAL])

    @cached_property
    def min_metric(self) -> Floats:
        lowest: Floats = np.fmin(self.precision, self.recall)
        return lowest

    @cached_property
    def events(self) -> int:
        return self.matches.events if self.matches else int(self.counts[ACTUAL].sum())

    @cached_property
    def defined(self) -> bool:
        """Whether any class has a ratio. Events whose sets are empty give none."""
        return bool(self.events and self.counts.any())

    @property
    def accuracy(self) -> float | None:
        return (
            int(self.counts[HITS].sum()) / self.events if self.events and not self.matches else None
        )

    @property
    def exact_match(self) -> float | None:
        return self.matches.exact / self.events if self.matches and self.events else None

    @property
    def micro(self) -> dict[str, float | None]:
        """The ratios of all classes' counts added up."""
        pooled = ClassMetrics(self.counts.sum(axis=1, keepdims=True))
        values = {name: float(getattr(pooled, name)[0]) for name in (*METRICS, "f1")}
        return {name: None if np.isnan(value) else value for name, value in values.items()}

    @property
    def macro_f1(self) -> float | None:
        return float(np.nanmean(self.f1)) if self.defined else None

    @cached_property
    def order(self) -> Ints:
        """The classes, worst first. Among equals, the one with more events behind it leads."""
        return np.lexsort((-self.counts[:HITS].max(axis=0), self.min_metric))

    @property
    def worst(self) -> Worst | None:
        if not self.defined:
            return None
        place = int(self.order[0])
        value = float(self.min_metric[place])
        return Worst(place, METRICS[int(self.recall[place] == value)], value)

    @property
    def worst_upper_bound(self) -> float | None:
        """With 95% confidence, shared over all classes, some metric is truly below this."""
        if not self.defined:
            return None
        z = shared_z(int(np.count_nonzero(self.counts[:HITS])))
        return float(np.nanmin(wilson(self.counts[HITS], self.counts[:HITS], z)[1]))

    def intervals(self) -> dict[str, tuple[Floats, Floats]]:
        """The low and high ends of 95% intervals."""
        predicted, actual, hits = self.counts
        union = predicted + actual - hits
        low, high = wilson(hits, union)
        # The two counts share their hits, so only the errors add to the ratio's variance.
        spread = np.sqrt(ratio(union - hits + 1, predicted.astype(np.float64) * actual))
        factor = np.exp(2 * np.arcsinh(Z95 / 2 * spread))
        return {
            "precision": wilson(hits, predicted),
            "recall": wilson(hits, actual),
            "f1": (2 * low / (1 + low), 2 * high / (1 + high)),
            "drift_ratio": (self.drift_ratio / factor, self.drift_ratio * factor),
        }
