"""The metrics of all predictions, labelled or not, by post-stratification.

    estimate = labels in hand + unlabelled predictions × the error rate of their class and stratum

The rates come from a reference or from earlier labels, and the labels in hand correct them. Their
weight is Kish's effective sample size (Survey Sampling, 1965).
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np

from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._stats.histogram import WIDEST
from prmonitor._stats.metrics import ACTUAL, HITS, METRICS, PREDICTED, Z95, Worst, ratio, wilson

_NEARNESS = 0.1  # of one stratum to the next


class Strata(NamedTuple):
    """One segment's events by predicted class and stratum of score.

    Classes go by name, so that the strata of a model and of a file can be laid over each other.
    """

    names: list[str]
    counts: Floats  # as in a confusion matrix
    strata: Ints  # the widest bins
    scored: Floats  # by events and hits, class, and stratum
    cells: Ints  # rows of actual, predicted and events

    @classmethod
    def empty(cls) -> "Strata":
        none = np.zeros((3, 0), np.int64)
        return cls([], np.zeros((3, 0)), none[0], np.zeros((2, 0, 0)), none)

    def over(self, names: Sequence[str], strata: Ints) -> "Strata":
        """The names must include its own, and so must the strata unless there are none."""
        index = {name: place for place, name in enumerate(names)}
        places = np.array([index[name] for name in self.names], np.int64)
        counts, scored = np.zeros((3, len(names))), np.zeros((2, len(names), len(strata)))
        counts[:, places] = self.counts
        if len(strata):
            scored[:, places[:, None], strata.searchsorted(self.strata)] = self.scored
        cells = np.vstack([places[self.cells[:2]], self.cells[2]])
        return Strata(list(names), counts, strata, scored, cells)

    def resized(self, predictions: Floats) -> "Strata":
        """As predictions alone, of which each class has so many."""
        scale = predictions / self.counts[PREDICTED].clip(min=1)
        return self._replace(counts=self.counts * scale, scored=self.scored * scale[:, None])

    def table(self) -> tuple[Floats, Floats]:
        """Events and errors by class and stratum. A last stratum holds those with no score."""
        rest = self.counts[[PREDICTED, HITS]] - self.scored.sum(axis=2)
        events, hits = np.dstack([self.scored, rest]).clip(min=0)
        return events, (events - hits).clip(min=0)

    def error_rates(self, fallback: Floats | float) -> Floats:
        """A thin stratum leans on its neighbours, and a class with no labels on the fallback."""
        events, errors = self.table()
        apart = np.abs(self.strata - self.strata[:, None]) >> WIDEST
        near = np.pad(_NEARNESS**apart, (0, 1)).clip(min=1e-12)
        near[-1, -1] = 1
        around = events @ near
        nearby = np.where(around > 0, errors @ near / around.clip(min=1e-300), fallback)
        rates: Floats = (errors + nearby) / (events + 1)
        return rates


def missed(errors: Floats, samples: Sequence[tuple[Strata, Floats]]) -> Floats:
    """Shares out each predicted class's errors among the true classes, as the samples' went.

    Each sample comes with its say in each class. What no cell accounts for goes by size.
    """
    size = len(errors)
    seen = np.array([sample.counts[PREDICTED] - sample.counts[HITS] for sample, _ in samples])
    says = (np.array([say for _, say in samples]) + 1e-9) * (seen > 0)
    scales = errors * says / says.sum(axis=0).clip(min=1e-300) / seen.clip(min=1)
    found, rest = np.zeros(size), errors.copy()
    for (sample, _), scale in zip(samples, scales, strict=True):
        actual, predicted, events = sample.cells
        shares = events * scale[predicted]
        found += np.bincount(actual, shares, size)
        rest -= np.bincount(predicted, shares, size)
    sizes = sum(sample.counts[ACTUAL] for sample, _ in samples) + np.ones(size)
    spread = rest.clip(min=0) / (sizes.sum() - sizes).clip(min=1)
    result: Floats = found + sizes * (spread.sum() - spread)
    return result


# How far an error rate is taken to have moved since it was learned, as a share of itself.
_DRIFT_GIVEN_SCORE, _DRIFT = 0.1, 0.5
_MOST_UNIDENTIFIED = 0.1  # the share of all predictions whose errors may be guessed
# Times unlabelled predictions over hits, the audit that gives ±0.05 at the hardest recall, 0.75.
_AUDIT = (Z95 / 0.05) ** 2 * 0.75**3 * 0.25

_Formula = Callable[[Floats, Floats, Floats], Floats]  # of predictions, hits and misses
_FORMULAS: dict[str, _Formula] = {
    "precision": lambda predicted, hits, misses: ratio(hits, predicted),
    "recall": lambda predicted, hits, misses: ratio(hits, hits + misses),
    "f1": lambda predicted, hits, misses: ratio(2 * hits, predicted + hits + misses),
    "drift_ratio": lambda predicted, hits, misses: ratio(predicted, hits + misses),
}


@dataclass(frozen=True)
class Estimate:
    """Arrays have an entry for each of the names. NaN stands for what cannot be known."""

    names: list[str]
    in_hand: Floats  # counts
    unlabelled: Floats  # predictions
    errors: Floats  # expected among those
    misses: Floats  # the same errors, by their true class
    effective: Floats  # the number of labels that the class's rate is as sure as
    unidentified: Bools  # whether no label speaks for most of the class's predictions
    uses_scores: bool
    uses_earlier: bool

    @cached_property
    def counts(self) -> Floats:
        hits = self.unlabelled - self.errors
        counts: Floats = self.in_hand + np.array([self.unlabelled, hits + self.misses, hits])
        return counts

    @cached_property
    def figures(self) -> dict[str, Floats]:
        predicted, actual, hits = self.counts
        unseen = self.unlabelled * self.unidentified
        unknown = self.unidentified | (unseen.sum() > _MOST_UNIDENTIFIED * predicted.sum())
        return {
            name: np.where(
                self.unidentified if name == "precision" else unknown,
                np.nan,
                formula(predicted, hits, actual - hits),
            )
            for name, formula in _FORMULAS.items()
        }

    @cached_property
    def both(self) -> Floats:
        return np.array([self.figures[metric] for metric in METRICS])

    @property
    def worst(self) -> Worst | None:
        if np.isnan(self.both).all():
            return None
        metric, place = divmod(int(np.nanargmin(self.both)), len(self.names))
        return Worst(place, METRICS[metric], float(self.both[metric, place]))

    @property
    def audits_needed(self) -> Floats:
        """Where recall is unknown: how many of the unseen predictions to label for ±0.05."""
        unseen = (self.unlabelled * self.unidentified).sum()
        needed = np.ceil(unseen / (1 + self.counts[HITS] / _AUDIT))
        wanting = np.isnan(self.both[ACTUAL]) & ~self.unidentified & (self.counts[HITS] > 0)
        return np.where(wanting, needed, np.nan)

    @cached_property
    def intervals(self) -> dict[str, tuple[Floats, Floats]]:
        return self._intervals(Z95)

    def _intervals(self, z: float) -> dict[str, tuple[Floats, Floats]]:
        """Wilson's on each class's errors and on its misses, carried through and combined."""
        predicted, actual, hits = self.counts
        unlabelled, misses = self.unlabelled, actual - hits
        variance = unlabelled**2 / self.effective.clip(min=0.5) + unlabelled
        by_errors = _margins(self.errors, unlabelled, variance, z)
        others = unlabelled.sum() - unlabelled, variance.sum() - variance
        by_misses = _margins(self.misses, *others, z)
        moved = (
            np.array([hits - by_errors[0], hits - by_errors[1], hits, hits]),
            np.array([misses, misses, misses + by_misses[0], misses + by_misses[1]]),
        )
        intervals = {}
        for name, formula in _FORMULAS.items():
            value = self.figures[name]
            moves = formula(predicted, *moved) - value
            down, up = (np.hypot.reduce(side(moves, 0)) for side in (np.fmin, np.fmax))
            most = None if name == "drift_ratio" else 1
            intervals[name] = (value - down).clip(min=0), (value + up).clip(max=most)
        return intervals

    def ends(self, z: float = Z95) -> Floats:
        """The low and the high ends, each like `both`."""
        intervals = self.intervals if z == Z95 else self._intervals(z)
        return np.array([intervals[metric] for metric in METRICS]).swapaxes(0, 1)

    def overrules(self, plain: Floats) -> Bools:
        """Where to believe it over that precision and recall, which are NaN if there are none.

        Without labels of its own it cannot see a model that is sure and wrong, so it then excuses
        nothing that older labels show.
        """
        low, high = self.ends()
        excused = (plain < low - 1e-9) & (self.in_hand[:HITS] > 0)
        believed: Bools = (np.isnan(plain) & ~np.isnan(self.both)) | (plain > high + 1e-9) | excused
        return believed


def estimate(predictions: Strata, in_hand: Strata, earlier: Strata, *, unbiased: bool) -> Estimate:
    """`in_hand` are those predictions' labels: `unbiased` unless what they say is why they came."""
    samples = predictions, in_hand, earlier
    names = sorted({name for sample in samples for name in sample.names})
    strata = reduce(np.union1d, (sample.strata for sample in samples))
    if not len(predictions.strata) or not len(in_hand.strata) + len(earlier.strata):
        strata = strata[:0]
    predictions, in_hand, earlier = (sample.over(names, strata) for sample in samples)
    (labelled, wrong), known = in_hand.table(), earlier.table()[0]
    left = (predictions.table()[0] - labelled).clip(min=0)
    unlabelled = left.sum(axis=1)
    mix = left / unlabelled.clip(min=1)[:, None]

    pooled = (wrong.sum() + earlier.table()[1].sum()) / max(labelled.sum() + known.sum(), 1)
    own = in_hand.error_rates(pooled)
    rates = earlier.error_rates(own)
    rate = (mix * rates).sum(axis=1)
    drift = _DRIFT_GIVEN_SCORE if len(earlier.strata) and earlier.scored.any() else _DRIFT
    effective = _effective_size(mix, known)
    effective /= 1 + effective * drift**2 * np.minimum(rate, 1 - rate) / np.maximum(rate, 1 - rate)
    if unbiased:
        # A class that is labelled seldom, and only ever as wrong, gets complaints and no audit.
        complaints = (in_hand.counts[HITS] == 0) & (wrong.sum(axis=1) >= 3)
        labelled = labelled * ~complaints[:, None]
        corrected = (mix * (wrong + rates) / (labelled + 1)).sum(axis=1)
        fresh = _effective_size(mix, labelled)
        trust = _trust(rate, effective, corrected, fresh)
        blend = rate + trust * (corrected - rate)
        errors = unlabelled * blend
        # What the labels said and was not followed may yet be true, and so adds to the doubt.
        unheeded = (corrected - blend) ** 2 / (blend * (1 - blend)).clip(min=1e-12)
        effective = np.where(
            fresh > 0, fresh / (trust + fresh * unheeded).clip(min=1e-300), effective
        )
    else:
        due = (predictions.table()[0] * rates).sum(axis=1) - wrong.sum(axis=1)
        errors = np.where(effective > 0, due.clip(0, unlabelled), unlabelled * rate)
        labelled, trust, corrected = 0 * labelled, 0 * rate, rate
    unseen = (left * (labelled + known == 0)).sum(axis=1)
    return Estimate(
        names,
        in_hand.counts,
        unlabelled,
        errors,
        missed(errors, [(in_hand, trust * corrected), (earlier, (1 - trust) * rate)]),
        effective,
        unseen > predictions.counts[PREDICTED] / 2,
        bool(len(strata) and left.any()),
        bool((known.any(axis=1) & left.any(axis=1)).any()),
    )


def _effective_size(mix: Floats, labels: Floats) -> Floats:
    """Kish's effective size of each class's labels, for predictions in that mix of strata."""
    spread = (mix**2 / labels.clip(min=0.5)).sum(axis=1)
    return np.where(labels.any(axis=1) & (spread > 0), 1 / spread.clip(min=1e-300), 0)


def _trust(rate: Floats, effective: Floats, corrected: Floats, fresh: Floats) -> Floats:
    """How far to follow the labels in hand: by their number, or as they stand out from noise."""
    by_number: Floats = fresh / (fresh + effective).clip(min=1e-300)
    if not (both := (fresh > 0) & (effective > 0)).any():
        return by_number
    pooled = (rate + by_number * (corrected - rate))[both].clip(1e-9, 1 - 1e-9)
    squares = (corrected - rate)[both] ** 2 * fresh[both] / (pooled * (1 - pooled))
    shown = 1 - 1.5 / max(squares.mean(), 1e-9)
    by_number[both] = np.maximum(by_number[both], shown)
    return by_number


def _margins(errors: Floats, among: Floats, variance: Floats, z: float) -> list[Floats]:
    """How many fewer, and more, there may be. `variance` is that of the count at p(1 - p) = 1."""
    trials = among**2 / variance.clip(min=1e-300)
    ends = wilson((errors / among.clip(min=1e-300)).clip(0, 1) * trials, trials, z)
    return [np.where(among > 0, end * among - errors, 0) for end in ends]
