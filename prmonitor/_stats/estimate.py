"""The metrics of all predictions, labelled or not, by post-stratification.

    estimate = labels in hand + unlabelled predictions × the error rate of their class and stratum

The rates come from a reference or from earlier labels, and the labels in hand correct them. Their
weight is Kish's effective sample size (Survey Sampling, 1965).
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np

from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._stats.metrics import ACTUAL, HITS, METRICS, PREDICTED, Z95, Worst, ratio, wilson
from prmonitor._stats.strata import Strata, missed

# How far an error rate is taken to have moved since it was learned, as a share of itself.
_DRIFT_GIVEN_SCORE, _DRIFT = 0.25, 0.5
_RUN = 5  # errors come in runs, so about this many predictions vary as one would
_USUAL = 0.16  # of the drift's variance: most periods move far less than an interval allows for
_PRIOR_WEEKS = 2  # of a model's own labels, which say as much of its drift as those figures do
_TOO_MANY_TO_MISS = 5  # events that a class should have had, for its absence to be no chance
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
    """Arrays have an entry for each of the names. NaN stands for what cannot be known.

    Amounts have each event at its weight, but for `predictions` and `labelled`.
    """

    names: list[str]
    predictions: Floats
    labelled: Floats  # as in a confusion matrix
    in_hand: Floats  # likewise
    unlabelled: Floats  # predictions
    errors: Floats  # expected among those
    misses: Floats  # the same errors, by their true class
    variance: Floats  # of the errors, were p(1 - p) of their rate 1
    unit: float  # the weight of a usual prediction
    strata: Ints
    error_rates: Floats  # of all predictions, by class and stratum
    unidentified: Bools  # whether no label speaks for most of the class's predictions
    uses_scores: bool
    uses_earlier: bool
    unanswered: float = 0  # empty predictions with no label, which `misses` include
    miss_variance: Floats | None = None  # like `variance`, where it does not follow from that

    @cached_property
    def counts(self) -> Floats:
        hits = self.unlabelled - self.errors
        counts: Floats = self.in_hand + np.array([self.unlabelled, hits + self.misses, hits])
        return counts

    @property
    def accuracy(self) -> float:
        return float(self.counts[HITS].sum() / self.counts[:HITS].sum(axis=1).max())

    @property
    def _unlabelled_others(self) -> Floats:
        others: Floats = self.unlabelled.sum() + self.unanswered - self.unlabelled
        return others

    @cached_property
    def unknown(self) -> Bools:
        """Like `both`."""
        unseen = self.unlabelled * self.unidentified
        too_many = unseen.sum() > _MOST_UNIDENTIFIED * self.counts[PREDICTED].sum()
        occurs = (self.counts[:HITS] > 0).any(axis=0)
        return np.array([self.unidentified, self.unidentified | (too_many & occurs)])

    @cached_property
    def figures(self) -> dict[str, Floats]:
        predicted, actual, hits = self.counts
        return {
            name: np.where(
                self.unknown[PREDICTED if name == "precision" else ACTUAL],
                np.nan,
                formula(predicted, hits, actual - hits),
            )
            for name, formula in _FORMULAS.items()
        }

    @cached_property
    def limits(self) -> Floats:
        """The least and the most that `both` can be, whatever the missing labels say."""
        (predicted, actual, hits), own = self.in_hand, self.unlabelled
        least = ratio(hits, np.array([predicted + own, actual + self._unlabelled_others]))
        most = ratio(hits + own, np.array([predicted + own, actual + own]))
        return np.array([np.nan_to_num(least), np.nan_to_num(most, nan=1)]).clip(0, 1)

    @cached_property
    def events(self) -> Floats:
        """About how many events stand behind `both`.

        For a class that is not predicted, those that were seen, or one stray label would be many.
        """
        actual = np.where(self.unknown[ACTUAL], self.in_hand[ACTUAL], self.counts[ACTUAL])
        seen = self.labelled[ACTUAL]
        actual = np.fmax(actual / self.unit, seen > 0)
        actual = np.where((self.predictions == 0) & (seen > 0), seen, actual)
        return np.array([self.predictions, actual])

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
        unseen = ((self.predictions - self.labelled[PREDICTED]) * self.unidentified).sum()
        needed = np.ceil(unseen / (1 + self.counts[HITS] / self.unit / _AUDIT))
        wanting = np.isnan(self.both[ACTUAL]) & ~self.unidentified & (self.counts[HITS] > 0)
        return np.where(wanting, needed, np.nan)

    @cached_property
    def intervals(self) -> dict[str, tuple[Floats, Floats]]:
        return self._intervals(Z95)

    def _intervals(self, z: float) -> dict[str, tuple[Floats, Floats]]:
        """Wilson's on each class's errors and on its misses, carried through and combined."""
        predicted, actual, hits = self.counts
        unlabelled, variance, misses = self.unlabelled, self.variance, actual - hits
        by_errors = _margins(self.errors, unlabelled, variance, z)
        others = variance.sum() - variance if self.miss_variance is None else self.miss_variance
        by_misses = _margins(self.misses, self._unlabelled_others, others, z)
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
            value = np.where(np.isnan(variance), np.nan, value)  # as in a judge's own view
            intervals[name] = (value - down).clip(min=0), (value + up).clip(max=most)
        return intervals

    def ends(self, z: float = Z95) -> Floats:
        """The low and the high ends, each like `both`."""
        intervals = self.intervals if z == Z95 else self._intervals(z)
        return np.array([intervals[metric] for metric in METRICS]).swapaxes(0, 1)


def estimate(
    predictions: Strata,
    in_hand: Strata,
    earlier: Strata,
    *,
    unbiased: bool,
    waiting: Collection[Strata] = (),
    weeks: Collection[Strata] = (),
    expected: Collection[str] | None = None,
) -> Estimate:
    """`in_hand` are those predictions' labels: `unbiased` unless what they say is why they came.

    `waiting` is the part of those two that has all the unlabelled predictions. `weeks` are the
    model's earlier labels, which show how steady it is. A class with no event here is taken to
    have left, unless it is `expected`, as all are by default. The predictions' names come first.
    """
    samples = predictions, in_hand, earlier
    names = list(dict.fromkeys(name for sample in samples for name in sample.names))
    strata = reduce(np.union1d, (sample.strata for sample in samples))
    if not len(predictions.strata) or not len(in_hand.strata) + len(earlier.strata):
        strata = strata[:0]
    predictions, in_hand, earlier = (sample.over(names, strata) for sample in samples)
    made, (held, held_wrong) = predictions.table()[0], in_hand.table()
    left = (made - held).clip(min=0)
    left[predictions.counts[PREDICTED] <= in_hand.counts[PREDICTED]] = 0  # or rounding is left
    unlabelled = left.sum(axis=1)
    mix = np.nan_to_num(ratio(left, unlabelled[:, None]))

    (labelled, wrong), (known, known_wrong) = in_hand.labels(), earlier.labels()
    pooled = (wrong.sum() + known_wrong.sum()) / max(labelled.sum() + known.sum(), 1)
    known = known * ~earlier.complaints(predictions)[:, None]
    rates = earlier.error_rates(in_hand.error_rates(pooled))
    rate = (mix * rates).sum(axis=1)
    prior = _DRIFT_GIVEN_SCORE if len(earlier.strata) and earlier.scored.any() else _DRIFT
    drift = _drift(rate, prior, predictions.counts[PREDICTED])
    drift *= _unsteadiness(prior, earlier, [week.over(names, strata[:0]) for week in weeks])
    effective = _effective_size(mix, known)
    usual = effective / (1 + effective * drift * _USUAL)
    effective /= 1 + effective * drift
    if unbiased:
        labelled = labelled * ~in_hand.complaints(predictions)[:, None]
        own_rates = (wrong + rates) / (labelled + 1)
        corrected, fresh = (mix * own_rates).sum(axis=1), _effective_size(mix, labelled)
        trust = _trust(rate, usual, corrected, fresh)
        blend, rates = (
            rate + trust * (corrected - rate),
            rates + trust[:, None] * (own_rates - rates),
        )
        errors = unlabelled * blend
        # What the labels said and was not followed may yet be true, and so adds to the doubt.
        unheeded = (corrected - blend) ** 2 / (blend * (1 - blend)).clip(min=1e-12)
        effective = np.where(
            fresh > 0, fresh / (trust + fresh * unheeded).clip(min=1e-300), effective
        )
    else:
        young = (each.over(names, strata).table() for each in waiting or (predictions, in_hand))
        (young_made, _), (_, young_wrong) = young
        due = (young_made * rates).sum(axis=1) - young_wrong.sum(axis=1)
        errors = np.where(effective > 0, due.clip(0, unlabelled), unlabelled * rate)
        labelled, trust, corrected = 0 * labelled, 0 * rate, rate

    present = (predictions.counts + in_hand.counts).any(axis=0)
    absent = np.zeros(len(names))
    if expected is not None:
        absent = _absent(predictions, in_hand, earlier) * ~present * [n in expected for n in names]
    says = [(in_hand, trust * corrected), (earlier, (1 - trust) * rate)]
    misses = missed(errors, says, present | (absent > 0) | (expected is None))
    # A class that is no longer predicted still occurs, whatever the scores say of the others.
    hidden = (absent * unlabelled.sum() - misses).clip(min=0)
    hits = unlabelled - errors
    errors = errors + hits * min(hidden.sum() / max(hits.sum(), 1e-300), 1)
    rates = rates * np.nan_to_num(ratio(errors, (left * rates).sum(axis=1)))[:, None]
    units = predictions.units()
    unseen = (left * (labelled + known == 0)).sum(axis=1)
    return Estimate(
        names=names,
        predictions=predictions.counts[PREDICTED],
        labelled=in_hand.counts,
        in_hand=in_hand.metrics.sums.astype(np.float64),
        unlabelled=unlabelled,
        errors=errors,
        misses=misses + hidden,
        variance=unlabelled**2 / effective.clip(min=0.5) + unlabelled * units,
        unit=float(made.sum() / max(predictions.counts[PREDICTED].sum(), 1)) or 1.0,
        strata=strata,
        error_rates=np.nan_to_num(ratio(held_wrong + left * rates, held + left)).clip(0, 1),
        unidentified=unseen > made.sum(axis=1) / 2,
        uses_scores=bool(len(strata) and left.any()),
        uses_earlier=bool((known.any(axis=1) & left.any(axis=1)).any()),
    )


def _absent(predictions: Strata, in_hand: Strata, earlier: Strata) -> Floats:
    """Each class's usual share, where predictions should have shown it and labels need not have."""
    share = np.nan_to_num(ratio(earlier.counts[ACTUAL], earlier.counts[ACTUAL].sum()))
    made, labelled = (share * each.counts[PREDICTED].sum() for each in (predictions, in_hand))
    absent: Floats = share * ((made >= _TOO_MANY_TO_MISS) & (labelled < _TOO_MANY_TO_MISS))
    return absent


def _drift(rate: Floats, prior: float, predictions: Floats) -> Floats:
    """The variance of a period's error rate beyond chance, were p(1 - p) of that rate 1."""
    odds = np.minimum(rate, 1 - rate) / np.maximum(rate, 1 - rate)
    drift: Floats = prior**2 * odds + (_RUN - 1) / np.maximum(predictions, _RUN)
    return drift


def _unsteadiness(prior: float, earlier: Strata, weeks: list[Strata]) -> float:
    """How much the weeks' error rates varied about the earlier ones, as a multiple of `_drift`.

    A week counts as far as it has the labels to show so much.
    """
    if len(weeks) < 2:
        return 1
    counts, labels = np.array([week.counts for week in weeks]), earlier.counts[PREDICTED]
    trials, rate = counts[:, PREDICTED], ratio(labels - earlier.counts[HITS] + 0.5, labels + 1)
    drift, chance = _drift(rate, prior, trials), ratio(np.ones_like(trials), trials)
    squares = (1 - ratio(counts[:, HITS], trials) - rate) ** 2 / (rate * (1 - rate))
    say = np.nan_to_num((drift / (drift + chance)) ** 2) * (labels > 0)
    # Classes move together, so a week is one observation however many there are.
    say /= say.sum(axis=1, keepdims=True).clip(min=1)
    shown = max(float(np.nansum(say * (squares - chance) / drift)), 0)
    observations = say.sum() - say.sum(axis=1).max()  # one went to learn the rates
    return min(float((_PRIOR_WEEKS + shown) / (_PRIOR_WEEKS + observations)), 4)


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
    """How many fewer, and more, there may be. `variance` is that of the count at p(1 - p) = 1.

    Wilson's interval never reaches 0 or 1, which real periods do, so it is joined with Wald's.
    """
    trials, rate = (
        among**2 / variance.clip(min=1e-300),
        (errors / among.clip(min=1e-300)).clip(0, 1),
    )
    low, high = wilson(rate * trials, trials, z)
    spread = z * np.sqrt(ratio(rate * (1 - rate), trials))
    ends = np.fmin(low, rate - spread), np.fmax(high, rate + spread)
    return [np.where(among > 0, end.clip(0, 1) * among - errors, 0) for end in ends]
