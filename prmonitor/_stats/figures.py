"""The one precision and recall to believe for each class: exact, estimated, unknown or judged."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._stats.estimate import Estimate
from prmonitor._stats.metrics import (
    ACTUAL,
    HITS,
    METRICS,
    Z95,
    ClassMetrics,
    Metric,
    Numbers,
    wilson,
)

Kind = Literal["exact", "estimated", "unknown", "judged"]  # the last is a judge's view alone
KINDS: tuple[Kind, ...] = ("exact", "estimated", "unknown", "judged")
EXACT, ESTIMATED, UNKNOWN, JUDGED = range(4)
NEGLIGIBLE = 0.01  # a difference between two figures
_UNDEFINED = np.array([["never predicted"], ["never occurs"]], object)


class Figure(NamedTuple):
    """One class's precision or recall."""

    name: str
    metric: Metric
    kind: Kind
    value: float | None  # None if it is unknown, or its denominator is 0
    low: float | None  # of the 95% interval; if it is unknown, the least that it can be
    high: float | None
    reason: str
    plain: float | None  # of the labelled events alone
    biased: bool  # whether that misleads

    def __str__(self) -> str:
        """Where it is not exact: as it follows "recall of apple is"."""
        if self.value is None:
            most = (
                f" but at most {self.high:.2f}"
                if self.high is not None and self.high < 0.995
                else ""
            )
            return f"unknown{most}, since {self.reason}"
        if self.kind == "judged":
            return f"{self.value:.2f} in the judge's view"
        plain = f"; the labelled events alone show {self.plain:.2f}" if self.biased else ""
        return f"an estimated {self.value:.2f} ({self.low:.2f} to {self.high:.2f}{plain})"


class Overall(NamedTuple):
    kind: Kind
    hit_rate: float | None  # accuracy; or for sets of classes, exact match
    macro_f1: float | None


@dataclass(frozen=True)
class Figures:
    """One segment's figures. Arrays are by metric and class, with NaN for None."""

    names: list[str]
    plain: ClassMetrics
    kind: Ints
    value: Floats
    low: Floats
    high: Floats
    bound: Floats  # what it is surely under, which ranks it
    reason: NDArray[np.object_]
    biased: Bools
    estimate: Estimate | None = None  # that any of them come from

    @classmethod
    def counted(cls, names: list[str], plain: ClassMetrics, reason: str) -> Self:
        """The labelled events' own."""
        value, (low, high) = plain.both, wilson(*plain.evidence)
        kind, reasons = np.full(value.shape, EXACT), np.where(np.isnan(value), _UNDEFINED, reason)
        bound = surely_under(*plain.evidence)
        return cls(names, plain, kind, value, low, high, bound, reasons, kind != EXACT)

    def inferred(self, estimate: Estimate, reason: str, lack: str) -> Self:
        """That estimate's, which has the same names. `lack` says why any is unknown."""
        value, unknown = estimate.both, estimate.unknown
        # It is no surer than the same counts would be, were they all labelled.
        by_count = wilson(value * estimate.events, estimate.events)
        (low, high), (least, most) = estimate.ends(), estimate.limits
        reasons = np.where(np.isnan(value), _UNDEFINED, reason)
        unpredicted = (estimate.predictions == 0) & (value[ACTUAL] == 0)
        reasons[ACTUAL, unpredicted] = "it is taken to occur, and is no longer predicted"
        return replace(
            self,
            kind=np.where(unknown, UNKNOWN, ESTIMATED),
            value=value,
            low=np.where(unknown, least, np.fmin(low, by_count[0])),
            high=np.where(unknown, most, np.fmax(high, by_count[1])),
            bound=estimated_bound(estimate),
            reason=np.where(unknown, lack, reasons),
        )

    def judged(self, reason: str) -> Self:
        """The same values, as a judge's view. They rank, and say nothing of where the truth is."""
        known = self.kind != UNKNOWN
        return replace(
            self,
            kind=np.where(known, JUDGED, UNKNOWN),
            low=np.where(known, np.nan, self.low),
            high=np.where(known, np.nan, self.high),
            reason=np.where(known & ~np.isnan(self.value), reason, self.reason),
        )

    def sampled(self, reason: str) -> Self:
        """The same values, as those of a sample."""
        reasons = np.full_like(self.reason, reason)
        return replace(self, kind=np.full_like(self.kind, ESTIMATED), reason=reasons)

    def unknown(self, lack: str) -> Self:
        ones = np.ones_like(self.value)
        return replace(
            self,
            kind=np.full_like(self.kind, UNKNOWN),
            value=ones * np.nan,
            low=ones * 0,
            high=ones,
            bound=ones,
            reason=np.full_like(self.reason, lack),
        )

    def where(self, chosen: Bools, other: "Figures") -> Self:
        """Its own where `chosen`, and the other's elsewhere."""
        fields = "kind", "value", "low", "high", "bound", "reason"
        mixed = {n: np.where(chosen, getattr(self, n), getattr(other, n)) for n in fields}
        return replace(self, **mixed)

    def marked(self, fair: Bools, estimate: Estimate | None) -> Self:
        """With the plain figures that mislead marked. `fair` ones come from an even sample."""
        plain = self.plain.both
        outside = (plain < self.low) | (plain > self.high)
        differs = ~np.isnan(plain) & ~(np.abs(plain - self.value) <= NEGLIGIBLE)
        return replace(self, biased=outside | (differs & ~fair), estimate=estimate)

    def combined(self, name: str, numbers: Floats) -> tuple[Ints, Floats]:
        """From the plain values and ends of F1 or the drift ratio: kinds, and those to believe."""
        kind = self.kind.max(axis=0)
        if self.estimate:
            inferred = [self.estimate.figures[name], *self.estimate.intervals[name]]
            numbers = np.where(self._are_plain, numbers, inferred)
        return kind, np.where(kind == UNKNOWN, np.nan, numbers)

    @property
    def overall(self) -> "Overall":
        kind, plain = int(self.kind.max(initial=EXACT)), self.plain
        if kind == EXACT or (kind == ESTIMATED and self._are_plain.all()):
            hit_rate = plain.exact_match if plain.matches else plain.accuracy
            return Overall(KINDS[kind], hit_rate, plain.macro_f1)
        if not self.estimate or np.isnan(self.estimate.both[ACTUAL]).all():
            return Overall("unknown", None, None)
        macro_f1 = float(np.nanmean(self.estimate.figures["f1"]))
        return Overall(
            "judged" if kind == JUDGED else "estimated", self.estimate.accuracy, macro_f1
        )

    @property
    def _are_plain(self) -> Bools:
        same = np.isclose(self.value, self.plain.both, 0, 0, equal_nan=True)
        return np.asarray(same.all(axis=0))

    @cached_property
    def ranking(self) -> Ints:
        """Places in the flattened arrays, most surely bad first. Those with no value come last."""
        silent = np.isnan(self.value) & ~(self.bound < 1)
        bound = np.where(silent, 3 - (self.kind == UNKNOWN), self.bound)
        support = np.broadcast_to(self.plain.counts[:HITS].max(axis=0), bound.shape)
        metric, place = np.indices(bound.shape)
        keys = -metric, place, -support, self.value, bound
        return np.lexsort([key.ravel() for key in keys])

    @property
    def order(self) -> list[int]:
        """The classes, each by its worse figure."""
        return list(dict.fromkeys((self.ranking % max(len(self.names), 1)).tolist()))

    @cached_property
    def headline(self) -> Figure | None:
        """The most surely bad. One that is unknown leads only by the most that it can be."""
        first = divmod(int(self.ranking[0]), len(self.names))
        return self.at(*first) if self.bound[first] < 1 or self.value[first] >= 0 else None

    @property
    def rank(self) -> tuple[float, float]:
        """What segments are sorted by."""
        if not (first := self.headline):
            return 2, 2
        return float(self.bound.flat[self.ranking[0]]), first.value or 0

    def at(self, metric: int, place: int) -> Figure:
        arrays = self.value, self.low, self.high, self.plain.both
        numbers = (each.item(metric, place) for each in arrays)
        value, low, high, plain = (each if each == each else None for each in numbers)
        kind, reason = KINDS[self.kind.item(metric, place)], self.reason[metric, place]
        biased = self.biased.item(metric, place)
        return Figure(
            self.names[place], METRICS[metric], kind, value, low, high, reason, plain, biased
        )

    def ranked(self) -> list[Figure]:
        return [self.at(*divmod(at, len(self.names))) for at in self.ranking.tolist()]


def surely_under(hits: Numbers, trials: Numbers, z: float = Z95) -> Floats:
    """Wilson's upper end with a correction for continuity, without which one error says a lot."""
    return wilson(np.minimum(hits + 0.5, trials), trials, z)[1]


def estimated_bound(estimate: Estimate, z: float = Z95) -> Floats:
    """What each of its figures is surely under, known or not."""
    share = np.where(estimate.unknown, estimate.limits[1], estimate.both)
    by_count = surely_under(share * estimate.events, estimate.events, z)
    bound: Floats = np.fmax(estimate.ends(z)[1], by_count)
    return bound
