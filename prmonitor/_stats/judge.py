"""The metrics of all predictions, from a judge's verdicts and people's labels of some of them.

The predictions are post-stratified by class, verdict and band of score. In each stratum, labels
teach three shares: the model is right, the judge is right in its place, or neither is. Labels may
therefore be drawn at any rate in each stratum. This is stratified prediction-powered inference
(Fisch et al., 2024), in which a thin stratum leans on those like it.
"""

from typing import NamedTuple

import numpy as np

from prmonitor._events.columns import Floats, Ints
from prmonitor._stats.allocation import UNSCORED
from prmonitor._stats.estimate import Estimate
from prmonitor._stats.metrics import ACTUAL, PREDICTED, ratio
from prmonitor._stats.strata import Strata

UNANSWERED = UNSCORED + 1  # the band of an empty prediction
NONE, AGREES, UNLISTED, NAMED = range(4)  # verdicts; from NAMED on, each is a class
_MODEL, _JUDGE, _NEITHER = range(3)  # who is right
_PRIOR = 3  # the labels that a stratum's neighbours are worth
_DRIFT = 0.25  # how far a share may have moved since earlier labels, as a part of itself
_UNSEEN = 0.25  # errors that the most sparsely labelled predictions may hide, in labels


class JudgedCells(NamedTuple):
    """Some of one segment's events. A class is its place among the names."""

    predicted: Ints
    verdict: Ints
    band: Ints
    actual: Ints  # -1 with no label
    events: Floats
    weight: Floats


class Agreement(NamedTuple):
    """How a judge's verdicts compare, in events."""

    verdicts: int
    unlisted: int  # that name none of the model's classes
    labelled: int  # that also have a person's label
    agreement: float | None  # with those labels
    estimated_agreement: float | None  # were all verdicts labelled: those may be no even sample
    model_agreement: float


class JudgedSample:
    """One segment's predictions and labels, with an entry for each stratum in its arrays."""

    def __init__(
        self,
        totals: tuple[Strata, Strata],
        now: tuple[JudgedCells, JudgedCells],
        earlier: tuple[JudgedCells, JudgedCells],
    ) -> None:
        """Each has predictions, and then those of them that are labelled."""
        self._totals, self._now = totals, now
        size, samples = len(totals[0].names), (*now, *earlier)
        shape = size, NAMED + size, UNANSWERED + 1
        keys = [np.ravel_multi_index(each[:3], shape) for each in samples]
        strata = np.unique(np.concatenate(keys))
        places = [strata.searchsorted(each) for each in keys]
        predicted, self._verdict, self._band = np.unravel_index(strata, shape)
        answered = self._band != UNANSWERED
        self._class = np.where(answered, predicted, size)  # with a last one for no answer
        self._kind = np.minimum(self._verdict, NAMED) + (NAMED + 1) * ~answered
        self._group = self._pooled_by(self._class)
        # Weighted events, as the number of unweighted labels that would say as much.
        self._unit = np.append(totals[1].units(), totals[1].metrics.usual_weight)[self._class]
        self._made, held, before, _ = (
            np.bincount(at, each.weight, len(strata)).astype(np.float64)
            for at, each in zip(places, samples, strict=True)
        )
        self._held_at = places[1]
        complaints = np.append(totals[1].complaints(totals[0]), False)[self._class]
        self._labels = self._outcomes(places[1], now[1])
        self._labels += self._carried(self._outcomes(places[3], earlier[1]), before)
        self._labels *= ~complaints / self._unit
        self._left = (self._made - held).clip(min=0)
        self._labelled_before = bool(earlier[1].events.any())

    @property
    def has_labels(self) -> bool:
        return self._labelled_before or bool(self._now[1].events.any())

    @property
    def is_even(self) -> bool:
        """Whether each kind of verdict in each band got labels as the others did."""
        pool, labels = self._pooled_by(self._band), self._labels.sum(axis=0)
        due = _sums(self._made, pool) * labels.sum() / self._made.sum()
        return bool(((_sums(labels, pool) - due) ** 2 <= 12 * (due + 1)).all())

    def estimate(self) -> Estimate:
        """With no labels it is the judge's own view, whose variance is NaN."""
        made, held = self._totals
        size, labels = len(made.names), self._labels.sum(axis=0)
        unlabelled = (made.metrics.sums - held.metrics.sums)[PREDICTED].clip(min=0)
        unlabelled *= made.counts[PREDICTED] > held.counts[PREDICTED]  # or rounding is left
        if self.has_labels:
            left, shares = self._left, self._shares()
            seen = _sums(labels, self._group) * _sums(labels, self._pooled_by(self._band)) > 0
        else:
            left, shares = self._left * (self._verdict != NONE), self._judges_shares()
            seen = _sums(left, self._class) > 0
        # The strata lack what came before the judge did, and those that it skips in its own view.
        scale = np.nan_to_num(ratio(unlabelled, self._by_class(left)))
        left = left * np.append(scale, 1)[self._class]
        errors = self._by_class(left * (1 - shares[_MODEL]))
        named = np.where(self._verdict >= NAMED, self._verdict - NAMED, size)
        misses = self._by_class(left * shares[_JUDGE], named)
        variance = miss_variance = np.full(size, np.nan)
        if self.has_labels:
            others, spread = self._neither(left * shares[_NEITHER], left)
            misses = misses + others
            weight = np.nan_to_num(ratio(self._by_class(left * self._weight(left)), unlabelled))
            variance = self._variance(left, shares[_MODEL], self._class) + _UNSEEN * weight**2
            among = unlabelled.sum() - unlabelled
            elsewhere = np.nan_to_num(ratio(weight @ unlabelled - weight * unlabelled, among))
            miss_variance = self._variance(left, shares[_JUDGE], named) + spread
            miss_variance += _UNSEEN * elsewhere**2
        unseen = unlabelled - self._by_class(left * seen)
        return Estimate(
            names=made.names,
            predictions=made.counts[PREDICTED],
            labelled=held.counts,
            in_hand=held.metrics.sums.astype(np.float64),
            unlabelled=unlabelled,
            errors=errors,
            misses=misses,
            variance=_standard(variance, errors, unlabelled),
            unit=float(made.metrics.sums[PREDICTED].sum() / made.counts[PREDICTED].sum()) or 1.0,
            strata=np.zeros(0, np.int64),
            error_rates=np.zeros((size, 1)),
            unidentified=unseen > made.metrics.sums[PREDICTED] / 2,
            uses_scores=bool(self.has_labels and left[self._band < UNSCORED].any()),
            uses_earlier=self._labelled_before,
            unanswered=float(left[self._class == size].sum()),
            miss_variance=_standard(miss_variance, misses, left.sum() - unlabelled),
        )

    def agreement(self, *, unbiased: bool) -> Agreement:
        made, held = self._now
        verdicts, labelled = (each.events[each.verdict != NONE].sum() for each in self._now)
        right = held.actual == np.where(
            held.verdict == AGREES, held.predicted, held.verdict - NAMED
        )
        judged, shares = self._made * (self._verdict != NONE), self._shares()
        share = np.where(self._verdict == AGREES, shares[_MODEL], shares[_JUDGE])
        agreed = held.weight[right & (held.verdict >= AGREES)].sum() + self._left @ share
        unseen = judged @ (_sums(self._labels.sum(axis=0), self._kind) == 0)
        return Agreement(
            verdicts=round(verdicts),
            unlisted=round(made.events[made.verdict == UNLISTED].sum()),
            model_agreement=float(made.events[made.verdict == AGREES].sum() / verdicts),
            labelled=round(labelled),
            agreement=float(held.events[right].sum() / labelled) if labelled else None,
            estimated_agreement=min(float(agreed / judged.sum()), 1)
            if unbiased and unseen < judged.sum() / 10
            else None,
        )

    def _outcomes(self, places: Ints, labels: JudgedCells) -> Floats:
        """Their weight, by who is right and stratum."""
        hit = (labels.actual == labels.predicted) & (labels.band != UNANSWERED)
        who = np.where(
            hit, _MODEL, np.where(labels.actual == labels.verdict - NAMED, _JUDGE, _NEITHER)
        )
        outcomes = np.zeros((3, len(self._kind)))
        np.add.at(outcomes, (who, places), labels.weight)
        return outcomes

    def _carried(self, labels: Floats, before: Floats) -> Floats:
        """Earlier labels, at what they say of now. `before` has the predictions of their time.

        A judge's own errors keep pace with its agreements. Any further disagreement is the model's.
        """
        odds_then, odds_now = (
            ratio(
                *(
                    _sums(each * rows, self._class)
                    for rows in (self._verdict > AGREES, self._verdict == AGREES)
                )
            )
            for each in (before, self._made)
        )
        moved = (
            labels[_MODEL] * (self._verdict >= NAMED) * np.fmax(1 - ratio(odds_then, odds_now), 0)
        )
        labels = labels + np.outer([-1, 1, 0], moved)
        right, wrong = (
            _sums(each / self._unit, self._group) for each in (labels[0], labels[1:].sum(axis=0))
        )
        carried: Floats = labels / (1 + _DRIFT**2 * (np.minimum(right, wrong) + 1))
        return carried

    def _judges_shares(self) -> Floats:
        verdict = self._verdict
        return np.array([verdict == AGREES, verdict >= NAMED, verdict == UNLISTED], np.float64)

    def _shares(self) -> Floats:
        """By who is right and stratum. Each pool of labels corrects the wider one before it."""
        size, answered = len(self._totals[0].names), self._band != UNANSWERED
        named = self._verdict >= NAMED
        shares = np.array([answered, named, answered + named.astype(int) < size], np.float64)
        shares /= shares.sum(axis=0).clip(min=1)
        labels, own = self._labels.sum(axis=0), np.arange(len(named))
        pools = [
            self._kind,
            self._pooled_by(self._band),
            self._group,
            self._pooled_by(self._verdict),
            own,
        ]
        for pool, prior in zip(pools, (1, _PRIOR, _PRIOR, _PRIOR, _PRIOR), strict=True):
            for share, seen in zip(shares, self._labels, strict=True):
                usual = prior * _sums(share, pool) / np.bincount(pool)[pool]
                share *= np.nan_to_num(
                    ratio(_sums(seen, pool) + usual, _sums(labels * share, pool) + usual)
                )
            shares /= shares.sum(axis=0).clip(min=1e-300)
        return shares

    def _weight(self, left: Floats) -> Floats:
        """The unlabelled predictions that one more label would speak for."""
        weight: Floats = left / (self._labels.sum(axis=0) + _PRIOR + 1)
        return weight

    def _variance(self, left: Floats, share: Floats, into: Ints) -> Floats:
        """Of each class's sum of that share: the strata's own, and that of what they lean on."""
        labels, spread = self._labels.sum(axis=0), np.sqrt(share * (1 - share))
        pool = self._pooled_by(into)
        leaning = left * spread * _PRIOR / (labels + _PRIOR)
        shared = leaning * _sums(leaning, pool) / (_sums(labels, pool) + _PRIOR + 1)
        own = left * spread**2 * (self._weight(left) + self._unit)
        return self._by_class(own + shared, into)

    def _neither(self, errors: Floats, left: Floats) -> tuple[Floats, Floats]:
        """The errors that the judge does not put right, by true class, and their variance.

        Each label of such an error speaks for its stratum. The rest go by the classes' sizes.
        """
        (made, held), labels, at = self._totals, self._now[1], self._held_at
        size, weight = len(made.names), self._weight(left) + self._unit
        wrong = (labels.actual != labels.predicted) | (labels.band == UNANSWERED)
        said = labels.weight * wrong * (labels.actual != labels.verdict - NAMED) / self._unit[at]
        direct = said * weight[at]
        total, shown = (
            np.bincount(c, w, size + 1)
            for c, w in ((self._class, errors), (self._class[at], direct))
        )
        usual = np.nan_to_num(ratio(np.bincount(self._class, errors * weight, size + 1), total))
        direct = direct * np.nan_to_num(ratio(total, shown + usual * _UNSEEN))[self._class[at]]
        rest = total - np.bincount(self._class[at], direct, size + 1)
        sizes = (made.counts[PREDICTED] + held.counts[ACTUAL]).astype(np.float64)
        each = np.nan_to_num(ratio(rest, sizes.sum() - np.append(sizes, 0)))
        spread = [sizes * (part.sum() - part[:size]) for part in (each, each * usual)]
        misses = np.bincount(labels.actual, direct, size) + spread[0]
        return misses, np.bincount(labels.actual, direct * weight[at], size) + spread[1]

    def _pooled_by(self, values: Ints) -> Ints:
        """A number for each stratum, shared by those with one such value and kind of verdict."""
        pool: Ints = values * 2 * (NAMED + 1) + self._kind
        return pool

    def _by_class(self, amounts: Floats, into: Ints | None = None) -> Floats:
        """Summed by the predicted class, or by the class that `into` gives each stratum."""
        size, into = len(self._totals[0].names), self._class if into is None else into
        return np.bincount(into, amounts, size + 1)[:size].astype(np.float64)


def _sums(amounts: Floats, pool: Ints) -> Floats:
    """For each entry, the sum over its pool."""
    return np.bincount(pool, amounts)[pool].astype(np.float64)


def _standard(variance: Floats, count: Floats, among: Floats) -> Floats:
    """That of a count, were p(1 - p) of its rate 1. No rate is taken for surer than one event."""
    rate = ratio(np.minimum(count, among - count).clip(min=0), among)
    standard: Floats = variance / np.fmax(
        rate * (1 - rate), np.sqrt(variance) / among.clip(min=1e-300) / 2
    ).clip(min=1e-300)
    return standard
