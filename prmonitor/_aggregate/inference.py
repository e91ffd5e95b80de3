"""Lays a window's labels over its predictions, and decides which figures to believe."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prmonitor._aggregate.accumulators.scores import Confidence
from prmonitor._aggregate.accumulators.verdicts import Verdicts, verdicts_of
from prmonitor._aggregate.accumulators.weights import Weights
from prmonitor._aggregate.aggregate import Aggregate, total_counts
from prmonitor._aggregate.estimates import Estimator
from prmonitor._aggregate.reference import Stratifier
from prmonitor._aggregate.windows import Window
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Ints
from prmonitor._events.time import DAY
from prmonitor._stats.estimate import Estimate, estimate
from prmonitor._stats.figures import NEGLIGIBLE, UNKNOWN, Figures
from prmonitor._stats.judge import NONE, Agreement, JudgedSample
from prmonitor._stats.metrics import ACTUAL, PREDICTED, ClassMetrics, widen
from prmonitor._stats.strata import Strata

_NEARLY_ALL = 0.95  # the share of predictions with a label, from which the rest are left out
_UNEVEN = 1.3  # times as often as the other predictions, or as seldom, that a class gets labels
_OTHER_SCALE = "the scores are on another scale than the reference's"
ONLY_CORRECTIONS = (
    "the labels look like corrections, being nearly all errors and on few of the predictions; "
    "`join.assume_correct` scores the rest as right when their wait ends"
)
_SAMPLE = "counted on an even sample of the predictions"
JUDGES_VIEW = "the judge's view, which no person's label has checked"


class Estimated(NamedTuple):
    estimate: Estimate
    learned_from: str  # "reference" or "earlier labels", if it uses anything from before
    other_scale: bool  # whether the reference was set aside for the scale of its scores
    judge: JudgedSample | None = None  # if it rests on that

    @property
    def is_judges_view(self) -> bool:
        return bool(self.judge and not self.judge.has_labels)

    @property
    def rests_on(self) -> list[str]:
        sources = {
            "labels": self.estimate.in_hand.any(),
            "judge": self.judge,
            "scores": self.estimate.uses_scores,
            self.learned_from: self.estimate.uses_earlier,
        }
        return [source for source, used in sources.items() if used]

    @property
    def lack(self) -> str:
        """Why a figure is unknown, if any is."""
        own = self.estimate
        unseen = own.names[int((own.unlabelled * own.unidentified).argmax())]
        if self.other_scale:
            return _OTHER_SCALE
        if self.is_judges_view:
            return f"predictions of {unseen} have no verdict and no label"
        if not (own.labelled.any() or own.uses_earlier):
            return "no prediction has a label yet"
        return f"predictions of {unseen} are not audited"


@dataclass(frozen=True)
class Inference:
    """One model over one window. What its segments share is worked out once, on demand."""

    model: Estimator
    window: Window  # of its pairs
    now: int | None
    past: bool = False  # whether that is only a part of the model's window
    weighted: bool = True
    _estimates: dict[Segment, Estimated | None] = field(default_factory=dict, init=False)

    def figures(self, segment: Segment, plain: ClassMetrics) -> Figures:
        """`plain` has the window's labelled events. Classes of the reference may follow its own."""
        names = list(self.model.index.ids[segment])
        if self.is_settled(segment):
            return Figures.counted(names, plain, "counted on the labelled events")
        estimated, fair = self.estimate(segment), self._fair(segment)
        if estimated:
            names = estimated.estimate.names
            plain, fair = plain.widened(len(names)), widen(fair, len(names))
            fair &= not estimated.judge or estimated.judge.is_even
        counted = Figures.counted(names, plain, "counted on nearly all predictions")
        if estimated:
            grounds = f"inferred for all predictions ({', '.join(estimated.rests_on)})"
            lack = ONLY_CORRECTIONS if self.model.only_corrections else estimated.lack
            decided = counted.inferred(estimated.estimate, grounds, lack)
            if estimated.is_judges_view:
                return decided.judged(JUDGES_VIEW).marked(fair, estimated.estimate)
            agrees = np.abs(decided.value - counted.value) <= np.fmax(
                NEGLIGIBLE, (counted.high - counted.low) / 4
            )
            agrees |= np.isnan(decided.value) & np.isnan(counted.value) & (decided.kind != UNKNOWN)
            near = widen(self._nearly_labelled(segment), len(names))
            decided = counted.where(near & agrees, decided)
        elif self._has_sampling_weights(segment):
            return Figures.counted(names, plain, "counted on a sample with known rates")
        else:
            unknown = counted.unknown("its labels are no even sample of the predictions")
            decided = counted.sampled(_SAMPLE).where(fair & ~np.isnan(counted.value), unknown)
            columns = self.model.index.columns[segment]
            silent = ~(self._made[:, columns] + plain.counts).any(axis=0)
            decided = counted.where(self._nearly_labelled(segment) | silent, decided)
        if self._trails(segment):
            # With no labels of its own, an estimate cannot see a model that is sure and wrong.
            older = Figures.counted(names, plain, "counted on the newest predictions with labels")
            labelled, made = self._coverage[:, self.model.index.columns[segment]].sum(axis=1)
            older = older if labelled >= _NEARLY_ALL * made else older.sampled(_SAMPLE)
            stands = ~np.isnan(older.value) & ~(decided.bound < older.bound)
            decided = older.where(fair & stands, decided)
        return decided.marked(fair, estimated.estimate if estimated else None)

    def is_settled(self, segment: Segment) -> bool:
        """Whether its labels are so nearly complete that no estimate could say anything else."""
        if not self.model.config.counts_unlabelled:
            return True
        columns = self.model.index.columns[segment]
        if self._trails(segment):
            return False
        if (self._made[PREDICTED, columns] <= self._held[PREDICTED, columns]).all():
            return not self.model.config.multilabel or self._all_sets_labelled
        plainly = self.model.unbiased and not (self.model.reference or self.has_weights)
        return plainly and bool(self._nearly_labelled(segment).all())

    def estimate(self, segment: Segment) -> Estimated | None:
        """None if it has no predictions in the window, or their labels are sets."""
        if segment not in self._estimates:
            config = self.model.config
            wanted = config.counts_unlabelled and not config.multilabel
            self._estimates[segment] = self._estimate(segment) if wanted else None
        return self._estimates[segment]

    def agreement(self, segment: Segment) -> Agreement | None:
        """None unless some of its predictions in the window have a judge's verdict."""
        estimated = self.estimate(segment) if self._verdicts else None
        if estimated and estimated.judge:
            return estimated.judge.agreement(unbiased=True)
        judge = self._judge(segment)
        return judge.agreement(unbiased=False) if judge else None

    def predictions(self, segment: Segment) -> Ints:
        """By class, labelled or not."""
        made: Ints = self._made[PREDICTED, self.model.index.columns[segment]]
        return made

    @cached_property
    def has_weights(self) -> bool:
        return self.weighted and any(Weights in a.parts for own in self.buckets for a in own)

    @cached_property
    def buckets(self) -> tuple[list[Aggregate], list[Aggregate]]:
        """The window's predictions, and those of them that are labelled."""
        model, pairs = self.model, self.window.buckets
        made = self._predictions
        if not model.config.counts_unlabelled:
            return [*pairs.values()], [*pairs.values()]
        if self.past:
            then = [each for at, each in made.buckets.items() if min(pairs) <= at <= max(pairs)]
            return then, [*pairs.values()] if self._is_aligned else []
        if self._is_aligned:
            held = model.pairs.windows[made.spec.key].buckets
            return [*made.buckets.values()], [a for at, a in held.items() if at >= made.first]
        if model.pairs.events == model.predictions.events:
            return [*pairs.values()], [*pairs.values()]
        return [*made.buckets.values()], []

    def _estimate(self, segment: Segment) -> Estimated | None:
        made, held = (each.of([segment]) for each in self._samples)
        if not made.counts.any() or _lacks_weights(made, held):
            return None
        if self._has_sampling_weights(segment):
            return None
        model, ids = self.model, self.model.index.ids[segment]
        # Labels that came because of what they say cannot correct a judge.
        unbiased = model.unbiased and not model.only_corrections
        if (judge := self._judge(segment)) and (unbiased or not judge.has_labels):
            return Estimated(judge.estimate(), "earlier labels", False, judge)
        known, source = self._earlier(segment), "earlier labels"
        expected = {n for n, at in ids.items() if self._labelled[ACTUAL, at]}
        given = model.reference.strata(segment, weighted=self.weighted)
        other_scale = not given.has_scale_of(made)
        if given.counts.any() and (len(given.strata) or not len(known.strata)) and not other_scale:
            known, source, expected = given, "reference", set(given.names)
        found = estimate(
            made,
            held,
            known,
            unbiased=unbiased,
            waiting=[each.of([segment]) for each in self._waiting],
            weeks=[week.of([segment]) for week in self._weeks] if known.counts.any() else (),
            expected=expected,
        )
        return Estimated(found, source, other_scale)

    def _judge(self, segment: Segment) -> JudgedSample | None:
        if not self._verdicts:
            return None
        made, held = (each.of([segment]) for each in self._samples)
        now, labels, then, earlier = (
            each.cells(self.model.index, segment, weighted=self.weighted) for each in self._verdicts
        )
        # A window may still hold predictions from before there was a judge.
        if not 0 < made.counts[PREDICTED].sum() <= now.events.sum() / _NEARLY_ALL:
            return None
        if (now.verdict == NONE).all():
            return None
        return JudgedSample((made, held), (now, labels), (then, earlier))

    def _earlier(self, segment: Segment) -> Strata:
        """The model's own labels, other than those in hand, that error rates are learned from."""
        if self.model.only_corrections:
            return Strata.empty()
        scored = any(Confidence in each.parts for each in self.buckets[0])
        if not self.model.unbiased:
            return self._mature.of([segment])
        if self._trails(segment) and not (scored and self._is_aligned):
            return self._older.of([segment])
        wanted = scored and not self.window.spec.by_events and not self.past
        return self._mature.of([segment]) if wanted else Strata.empty()

    def _trails(self, segment: Segment) -> bool:
        """Whether most of the window's labels are of older predictions than it holds."""
        columns = self.model.index.columns[segment]
        return bool(self._labelled[ACTUAL, columns].sum() > 2 * self._held[ACTUAL, columns].sum())

    def _nearly_labelled(self, segment: Segment) -> Bools:
        """By metric and class. Recall rests on the labels of all classes' predictions."""
        columns = self.model.index.columns[segment]
        made, held = self._made[PREDICTED, columns], self._held[PREDICTED, columns]
        own, whole = held >= _NEARLY_ALL * made, held.sum() >= _NEARLY_ALL * made.sum()
        whole &= not self.model.config.multilabel or self._all_sets_labelled
        near: Bools = np.array([own, own & whole]) & (not self._trails(segment))
        return near

    def _fair(self, segment: Segment) -> Bools:
        """By metric and class: whether, so far, its predictions got labels as the others did."""
        model = self.model
        labelled, made = self._coverage[:, model.index.columns[segment]].astype(np.float64)
        labels, predictions = labelled.sum(), made.sum()
        if model.config.multilabel:
            labels, predictions = model.pairs.events, model.predictions.events
        own, rest = labelled * (predictions - made), (labels - labelled) * made
        due = made * labels / max(predictions, 1)
        sure = (labelled - due) ** 2 > 9 * due * (1 - made / max(predictions, 1))
        seldom, often = sure & (own * _UNEVEN < rest), sure & (own > rest * _UNEVEN)
        # Placed by the label's time, a window holds labels of every age.
        any_age = model.unbiased or not self._is_aligned
        fair: Bools = np.array([~seldom, ~seldom & ~often])
        return fair & (any_age and not self.model.only_corrections)

    def _has_sampling_weights(self, segment: Segment) -> bool:
        """Whether each class's labels, at their weights, add up to its predictions."""
        if not self.has_weights:
            return False
        made, held = (each.of([segment]) for each in self._samples)
        predictions, labels = made.counts[PREDICTED], held.metrics
        if not labels.events or (predictions <= labels.counts[PREDICTED]).all():
            return False
        chance = np.minimum(3 * np.sqrt(labels.powered(2)[PREDICTED]), predictions / 2)
        gaps = np.abs(labels.sums[PREDICTED] - predictions)
        return bool((gaps <= chance + (1 - _NEARLY_ALL) * predictions.sum() / len(gaps)).all())

    @cached_property
    def _all_sets_labelled(self) -> bool:
        """An empty set is in no class's count, so this goes by the model's events so far."""
        return self.model.pairs.events >= _NEARLY_ALL * self.model.predictions.events

    @cached_property
    def _predictions(self) -> Window:
        return self.model.predictions.window(self.window.spec, None if self.past else self.now)

    @cached_property
    def _is_aligned(self) -> bool:
        """Whether a pair shares a bucket with its prediction, or both windows still hold all."""
        join = self.model.config.join
        if self.window.spec.by_events:
            return self._predictions.start <= 0
        return not join or join.place_at == "prediction"

    @cached_property
    def _made(self) -> Ints:
        return total_counts(self.buckets[0], len(self.model.index))

    @cached_property
    def _held(self) -> Ints:
        return total_counts(self.buckets[1], len(self.model.index))

    @cached_property
    def _labelled(self) -> Ints:
        return widen(self.window.counts, len(self.model.index))

    @cached_property
    def _coverage(self) -> Ints:
        """By series, the labels so far, and the predictions that are old enough to have one."""
        model, width = self.model, len(self.model.index)
        longest = model.predictions.windows[model.config.longest_window.key]
        young = [a for a in longest.buckets.values() if a.first > model.pairs.watermark]
        made = widen(model.predictions.counters, width)
        if not model.config.multilabel:
            made = made - total_counts(young, width)
        return np.array([widen(model.labelling.counts, width).sum(axis=0), made[PREDICTED]])

    @cached_property
    def _samples(self) -> list[Stratifier]:
        return [self._stratified(each) for each in self.buckets]

    @cached_property
    def _verdicts(self) -> list[Verdicts]:
        """Of `buckets`; then of an earlier period's predictions, and of its labels."""
        model, longest = self.model, self.model.config.longest_window
        if not model.config.extras.judge:
            return []
        earlier = [] if self.buckets[1] else [*self.window.buckets.values()]
        if self._is_aligned and not (self.past or self.window.spec.by_events):
            pairs = model.pairs.windows[longest.key].buckets.values()
            earlier = [each for each in pairs if each.last < self._predictions.start]
        first = min((each.first for each in earlier), default=0)
        last = max((each.last for each in earlier), default=-1)
        made = model.predictions.windows[longest.key].buckets.values()
        then = [each for each in made if each.last >= first and each.first <= last]
        return [verdicts_of(each) for each in (*self.buckets, then, earlier)]

    @cached_property
    def _older(self) -> Stratifier:
        return self._stratified([*self.window.buckets.values()])

    @cached_property
    def _mature(self) -> Stratifier:
        """Biased labels in hand teach no rate, so there the two may overlap."""
        before = self._predictions.start if self.model.unbiased else None
        return self._stratified(self.model.mature_pairs(before))

    @cached_property
    def _waiting(self) -> list[Stratifier]:
        """Where young labels are biased: `buckets`, from the first that lacks a label."""
        model, spec = self.model, self.window.spec
        if model.unbiased or self.past or not self._is_aligned:
            return []
        key = (model.config.longest_window if spec.by_events else spec).key
        first, windows = model.waiting_from(key), (model.predictions.windows, model.pairs.windows)
        if spec.by_events and first <= min(windows[0][key].buckets, default=first):
            return []
        first = first if spec.by_events else max(first, self._predictions.first)
        young = ([a for at, a in each[key].buckets.items() if at >= first] for each in windows)
        return [self._stratified(each) for each in young]

    @cached_property
    def _weeks(self) -> list[Stratifier]:
        """The counts of the mature labels. Blocks grow with age, so an old one may be longer."""
        weeks, width = defaultdict(list), len(self.model.index)
        for block in self.model.mature:
            weeks[block.start // (7 * DAY)].append(block.aggregate)
        return [self._stratified([Aggregate(total_counts(own, width))]) for own in weeks.values()]

    def _stratified(self, aggregates: list[Aggregate]) -> Stratifier:
        return Stratifier(aggregates, self.model.index, self.model.config.limits, self.weighted)


def _lacks_weights(made: Strata, held: Strata) -> bool:
    """Whether weights come only with the labels, so that those of the rest are not known."""
    if held.weights is None or (made.counts[PREDICTED] <= held.counts[PREDICTED]).all():
        return False
    with_weights = 0 if made.weights is None else made.weights[0, PREDICTED].sum()
    return bool(with_weights <= held.weights[0, PREDICTED].sum() > 0)
