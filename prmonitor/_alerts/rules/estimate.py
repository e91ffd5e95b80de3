"""The estimate rule: by its scores or a judge this class is worse, and no label shows it yet.

The drop rule's detector is fed expected errors. They vary less than real ones, so its bound holds.
A second one is fed the judge's disagreements, as if those were errors.
Like that rule, it counts events without their weights.
"""

import math
from collections.abc import Collection, Iterator
from typing import Self

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.scores import Confidence
from prmonitor._aggregate.aggregate import Aggregate
from prmonitor._aggregate.estimates import Estimator
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import Reference, Stratifier
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts import detector
from prmonitor._alerts.alert import SPREAD, Alert, Annotations, Cause, Outcome
from prmonitor._alerts.detector import DetectorState
from prmonitor._alerts.explain import digits_apart, moment
from prmonitor._alerts.rule import Acceptance, Learning, Rule, Subject, stream_of, subjects
from prmonitor._alerts.rules.drop import DROP, Drop
from prmonitor._alerts.state import per_stream
from prmonitor._alerts.steps import Steps
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._config.units import Section, Share
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats, Ints
from prmonitor._events.time import HOUR, NEVER
from prmonitor._stats.estimate import estimate
from prmonitor._stats.metrics import ACTUAL, HITS, METRICS, PREDICTED, Z95, ratio, widen, wilson
from prmonitor._stats.outcomes import Outcomes
from prmonitor._stats.strata import Strata

_LOOK_AFTER = 1000  # predictions, or when an epoch opens
_SHARE = 0.1  # of the model's false alarms
_CLUSTER = 2  # disagreements come in runs, so about this many say as much as one
_NO_LABELS = Strata.empty()


class Estimates(Section, frozen=True):
    tolerance: Share = 0.03


# Unset, it is on if there are scores or a judge.
ESTIMATE: Setting[Estimates | UnsetType | None] = Setting(
    "estimate", Estimates | UnsetType | None, UNSET
)


class SignalState(DetectorState):
    usual: Floats = per_stream()  # the error rate that was expected
    accepted: Floats = per_stream()  # likewise
    margin: Floats = per_stream()  # of error, however many predictions there are
    looked_at: int = NEVER


class JudgeState(SignalState):
    """Verdicts may come after their steps have closed, so they are taken at each refresh."""

    counted: Floats = per_stream(2)  # trials and errors, up to the last refresh
    unseen: Floats = per_stream(2)  # those of them since the last look


class EstimateState(SignalState):
    """That of the scores, with the judge's within it."""

    unseen: Floats = per_stream()  # predictions since the last look
    scores: Confidence | None = None  # of the unseen
    # Without a reference: each segment's mature labels, and the predictions of their time.
    calibration: dict[Segment, tuple[Strata, Strata]] = {}
    calibrated_at: int = NEVER
    totals: tuple[int, int] = (0, 0)  # at the last refresh: predictions, and those with a label
    labels_show: bool = False  # whether most are labelled soon, so that the drop rule would tell
    judge: JudgeState | None = None

    def fit(self, width: int) -> Self:
        self.judge = self.judge and self.judge.fit(width)
        return super().fit(width)

    def evict(self, series: Ints) -> None:
        super().evict(series)
        if self.judge:
            self.judge.evict(series)

    def copy(self) -> Self:
        return replace(super().copy(), judge=self.judge and self.judge.copy())

    def signals(self) -> list[SignalState]:
        return [self.judge, self] if self.judge else [self]


class EstimateRule(Rule[EstimateState]):
    name = "estimate"
    summary = "By its scores or a judge, a class is worse than it was."
    learns = "It needs a reference with scores, some labels, or a judge."
    setting = ESTIMATE
    state = EstimateState
    unlabelled = uses_estimates = acceptable = True

    def __init__(self, settings: Alerts, reference: Reference, has_judge: bool) -> None:
        self._tolerance = (ESTIMATE.of(settings) or Estimates()).tolerance
        drop = DROP.of(settings) or Drop()
        self._every, self._settle_after = drop.false_alarm_every, drop.settle_after
        self._reference = reference
        if has_judge:
            self.refresh_after = _LOOK_AFTER, HOUR

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        read, own = config.extras, ESTIMATE.of(settings)
        wanted = read.judge or read.mapped_scores or (read.scores and config.unlabelled == "keep")
        on = wanted if own is UNSET else own
        return cls(settings, reference, read.judge) if on else None

    def refresh(self, state: EstimateState, estimator: Estimator, past: Blocks) -> None:
        index, now = estimator.index, estimator.predictions.watermark
        if estimator.totals[0] != state.totals[0]:
            delay, state.totals = estimator.delay_since(state.totals), estimator.totals
            state.labels_show = delay is not None and delay < HOUR
        extras, verdicts = estimator.config.extras, estimator.labelling.verdicts
        if extras.judge and verdicts:
            state.judge = judge = state.judge or JudgeState().fit(len(index))
            # The index may already have the classes of rows that are still to be counted.
            counts = verdicts.counts(index)
            counts *= widen(estimator.predictions.counters, len(index))[PREDICTED] > 0
            counted = np.array([counts[:HITS], counts[:HITS] - counts[HITS]], np.float64)
            judge.unseen, judge.counted = judge.unseen + counted - judge.counted, counted
        else:
            state.judge = None
        if (
            now <= state.calibrated_at + HOUR
            or state.firing.any()
            or (extras.judge and not extras.scores)
        ):
            return
        if wanting := [s for s in index.ids if not len(self._reference.strata(s).strata)]:
            then = [block.aggregate for block in past if block.start <= estimator.pairs.watermark]
            labels, made = (
                Stratifier(each, index, estimator.config.limits, weighted=False)
                for each in (estimator.mature_pairs(), then)
            )
            state.calibration = {s: (labels.of([s]), made.of([s])) for s in wanting}
            state.calibrated_at = now

    def scan(self, state: EstimateState, steps: Steps) -> int:
        if state.judge and state.judge.unseen.any():
            return 1
        coming = np.bincount(steps.on_time.step, steps.on_time.trials, len(steps.ends)).cumsum()
        return min(int(coming.searchsorted(_LOOK_AFTER - state.unseen.sum())) + 1, len(coming))

    def commit(self, state: EstimateState, steps: Steps) -> None:
        steps.on_time.add(state.unseen, steps.on_time.trials)
        if scores := steps.aggregate.get(Confidence):
            state.scores = state.scores.plus(scores, steps.limits) if state.scores else scores
        if steps.opens_epoch or state.unseen.sum() >= _LOOK_AFTER:
            if state.scores:
                self._look(state, steps, *self._expect(state, steps), quiet=state.labels_show)
            state.unseen[:], state.scores, state.looked_at = 0, None, steps.end
        if (judge := state.judge) and judge.unseen.any():
            trials, errors = judge.unseen.clip(min=0)
            seen = trials, errors.clip(max=trials), self._usual_disagreement(judge, steps.index)
            fired = judge.firing > 0
            self._look(judge, steps, *seen, quiet=state.labels_show, design_effect=_CLUSTER)
            # Its level is also its baseline, which must not remember a fall that is over.
            over = fired & (judge.firing == 0) & (judge.settled_at != steps.end)
            judge.level_errors[over] = (judge.usual * judge.level_trials)[over]
            judge.unseen[:], judge.looked_at = 0, steps.end
        for signal in state.signals():
            signal.firing *= steps.live

    def firing(self, state: EstimateState, index: SeriesIndex) -> Collection[Subject]:
        return subjects(np.sum([signal.firing for signal in state.signals()], axis=0), index)

    def explain(
        self, state: EstimateState, steps: Steps, subject: Subject, last: Annotations | None
    ) -> Annotations:
        stream = stream_of(subject, steps.index)
        signal = next(each for each in state.signals() if each.firing[stream])
        trials, expected = signal.level_trials[stream], float(1 - signal.usual[stream])
        value = float(1 - signal.level_errors[stream] / trials)
        if last and (signal.recovery[stream] > 0 or value >= expected):
            return last
        segment, name = steps.index.key(stream[1])
        since, digits = int(signal.fell_at[stream]), digits_apart(value, expected)
        width = math.hypot(
            signal.margin[stream], Z95 * math.sqrt(abs(value * (1 - value)) / trials)
        )
        low, high = max(value - width, 0), min(value + width, 1)
        source = (
            "the reference" if len(self._reference.strata(segment).strata) else "earlier labels"
        )
        message = (
            f"{segment}: estimated {METRICS[stream[0]]} of {name} fell from {expected:.{digits}f} "
            f"to {value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}) since {moment(since)}. "
            f"This rests on the scores and {source}, and on no label of these predictions."
        )
        if signal is not state:
            message = (
                f"{segment}: in the judge's view, {METRICS[stream[0]]} of {name} fell from "
                f"{expected:.{digits}f} to {value:.{digits}f} since {moment(since)}. The judge "
                "disagrees with the model more than it did, and either may have changed."
            )
        sign = "scores" if signal is state else "judge"
        said = Annotations(
            steps.end, since, expected, value, (low, high), round(trials), None, sign, message
        )
        return replace(said, cause=Cause(((SPREAD, "", ""),)))

    def has_worsened(self, state: EstimateState, steps: Steps, subject: Subject) -> bool:
        """A second signal of the same fall is no further one."""
        stream = stream_of(subject, steps.index)
        return all(s.fired_at[stream] == steps.end for s in state.signals() if s.firing[stream])

    def learning(self, state: EstimateState, now: int) -> Learning | None:
        learned = self._reference or any(len(each.strata) for each, _ in state.calibration.values())
        if state.judge and state.judge.level_trials.any():
            return None
        return None if learned else Learning("It has no reference, and no labels with scores yet.")

    def outcome(self, state: EstimateState, steps: Steps, alert: Alert) -> Outcome:
        stream = stream_of(alert.subject, steps.index)
        settled = any(each.settled_at[stream] == steps.end for each in state.signals())
        return "settled" if settled else super().outcome(state, steps, alert)

    def accept(self, state: EstimateState, accepted: Acceptance, past: Blocks, until: int) -> None:
        for signal in state.signals():
            trials = signal.pending_trials + signal.level_trials * signal.firing
            errors = signal.pending_errors + signal.level_errors * signal.firing
            rates = np.nan_to_num(ratio(errors, trials))
            signal.accepted = np.where(accepted.streams, rates, signal.accepted)
            detector.stop_firing(signal, accepted.streams, accepted.until)

    def _usual_disagreement(self, judge: JudgeState, index: SeriesIndex) -> Floats:
        """For each stream, the worst healthy share of disagreements, going by its own past."""
        trials, errors = judge.level_trials, judge.level_errors
        judge.usual = np.where(judge.firing, judge.usual, np.nan_to_num(ratio(errors, trials)))
        bound = detector.upper_bound(trials / _CLUSTER, errors / _CLUSTER)
        # Where a class is predicted less, the judge's own errors are more of its verdicts for it.
        now, ever = (
            ratio(np.bincount(index.segment_index, own)[index.segment_index] - own, own.clip(min=1))
            for own in (judge.unseen[0, PREDICTED], judge.counted[0, PREDICTED])
        )
        scaled = bound[ACTUAL] * np.fmax(ratio(now, ever), 1)
        bound[ACTUAL] = scaled / (scaled + 1 - bound[ACTUAL])
        return (np.maximum(bound, judge.accepted) + self._tolerance).clip(max=1)

    def _expect(self, state: EstimateState, steps: Steps) -> tuple[Floats, Floats, Floats]:
        """For each stream: the trials and errors to expect, and the worst healthy error rate."""
        assert state.scores
        counts = np.zeros((3, len(steps.index)), np.int64)
        counts[PREDICTED] = state.unseen[PREDICTED]
        aggregate = Aggregate(counts, parts={Confidence: state.scores})
        recent = Stratifier([aggregate], steps.index, steps.limits, weighted=False)
        trials, errors, healthy = np.zeros((3, *state.unseen.shape))
        for segment, labels, usual in self._calibrations(state, steps.index):
            sample, ids = recent.of([segment]), steps.index.ids[segment]
            names = sorted({*sample.names, *labels.names, *usual.names})
            sample, usual = (each.over(names, each.strata) for each in (sample, usual))
            # With today's mix of predicted classes, which alone moves a rare class's recall.
            made = sample.counts[PREDICTED]
            now, many, before, mixed = (
                estimate(each, _NO_LABELS, labels, unbiased=True)
                for each in (sample, sample.resized(made * 1e6), usual, usual.resized(made))
            )
            places = np.searchsorted(np.array(names, object), np.array([*ids], object))
            columns, rates = steps.index.columns[segment], 1 - before.both
            size = before.counts[:HITS]
            bound = wilson(rates * size, size, 3)[1] + np.fmax(1 - mixed.both - rates, 0)
            known = ~np.isnan(bound)
            width = np.ptp(many.ends(), axis=0) / 2
            for array, values in (
                (trials, now.counts[:HITS] * known),
                (errors, (now.counts[:HITS] - now.counts[HITS]) * known),
                (healthy, bound),
                (state.usual, rates),
                (state.margin, np.where(np.isnan(width), 1, width)),
            ):
                array[:, columns] = np.nan_to_num(values[:, places])
        return trials, errors, (np.maximum(healthy, state.accepted) + self._tolerance).clip(max=1)

    def _calibrations(
        self, state: EstimateState, index: SeriesIndex
    ) -> Iterator[tuple[Segment, Strata, Strata]]:
        """Each segment that has labels with scores to go by, those, and its usual predictions."""
        for segment, columns in index.columns.items():
            if not state.unseen[PREDICTED, columns].any():
                continue
            labels = usual = self._reference.strata(segment)
            if not len(labels.strata) and segment in state.calibration:
                labels, usual = state.calibration[segment]
            if len(labels.strata) and len(usual.strata):
                yield segment, labels, usual

    def _look(
        self,
        state: SignalState,
        steps: Steps,
        trials: Floats,
        errors: Floats,
        healthy: Floats,
        *,
        quiet: bool,
        design_effect: float = 1,
    ) -> None:
        streams = np.flatnonzero(trials)
        if not len(streams):
            return
        seen = Outcomes(streams, 0 * streams, trials.take(streams), errors.take(streams))
        began = steps.end - steps.length if state.looked_at == NEVER else state.looked_at
        state.pending_since[state.pending_trials == 0] = began
        budget = _SHARE / (self._every * max(int(np.count_nonzero(steps.live)), 1))
        unchanged = detector.worst_unchanged_rate(state, streams, self._tolerance, design_effect)
        rates = np.where(seen.get(state.firing), unchanged, seen.get(healthy))
        terms = detector.Terms(rates, budget, design_effect, steps.length)
        course = detector.follow(state, seen, np.array([max(steps.end - began, 1)]), terms)
        detector.advance(state, seen, steps.ends[-1:], terms, course)
        detector.learn_level(state, steps.end)
        settled = detector.settles(state, 1 - state.usual, steps.end - self._settle_after)
        state.accepted[settled] = state.level_errors[settled] / state.level_trials[settled]
        state.settled_at[settled] = steps.end
        settled.put(streams[course.recovers], True)
        detector.stop_firing(state, settled, steps.end)
        for at in () if quiet else streams[course.fires].tolist():
            stream = divmod(at, len(steps.index))
            counts = np.array([state.pending_trials[stream], state.pending_errors[stream]])
            detector.start_firing(
                state, stream, counts, int(state.pending_since[stream]), steps.end
            )
            state.recovered_below[stream], state.recovery_needed[stream] = healthy[stream], 20
