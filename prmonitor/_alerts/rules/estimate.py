"""The estimate rule: by its scores this class is worse than it was, and no label shows it yet.

The drop rule's detector is fed expected errors. They vary less than real ones, so its bound holds.
"""

import math
from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np
from msgspec import UNSET

from prmonitor._alerts import detector
from prmonitor._alerts.alert import SPREAD, Cause, Finding
from prmonitor._alerts.briefing import Briefing
from prmonitor._alerts.detector import DetectorState
from prmonitor._alerts.memory import Memory
from prmonitor._alerts.outcomes import Outcomes
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rule import Acceptance, Rule
from prmonitor._alerts.sentence import digits_apart, moment
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.schema import Alerts, Config, Drop, Estimates
from prmonitor._count.samples import Samples
from prmonitor._count.slots import Layout
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats
from prmonitor._events.time import HOUR, NEVER
from prmonitor._measures.confusion import ACTUAL, HITS, METRICS, PREDICTED, Confusion
from prmonitor._measures.estimate import estimate
from prmonitor._measures.metrics import Z95, ratio, wilson
from prmonitor._measures.scores import Confidence
from prmonitor._measures.strata import Sample
from prmonitor._measures.tally import Tally

_LOOK_AFTER = 1000  # predictions, or when an epoch opens
_SHARE = 0.1  # of the model's false alarms
_NO_LABELS = Sample.empty()


class EstimateState(DetectorState):
    unjudged: Floats  # predictions since the last look
    usual: Floats  # the error rate that was expected
    accepted: Floats  # likewise
    width: Floats  # of the estimate's interval, to either side, were the predictions without number
    scores: dict[str, Any] | None = None  # of the unjudged, as stored
    looked_at: int = NEVER
    # Without a reference: each segment, its settled labels, and the predictions of their time.
    learned: Sequence[Any] = ()
    learned_at: int = NEVER
    briefed: tuple[int, int] = (0, 0)  # predictions, and those with a label
    labels_show: bool = False


class EstimateRule(Rule):
    name = "estimate"
    summary = "By its scores, a class is worse than it was."
    state = EstimateState
    unlabelled = briefed = acceptable = True

    def __init__(self, settings: Alerts, reference: Reference) -> None:
        self._tolerance = (settings.estimate or Estimates()).tolerance
        self._every = (settings.drop or Drop()).false_alarm_every
        self._reference = reference

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        read = config.extras
        wanted = read.mapped_scores or (read.scores and config.unlabelled == "keep")
        on = wanted if settings.estimate is UNSET else settings.estimate
        return cls(settings, reference) if on and not read.weights else None

    def brief(self, state: EstimateState, briefing: Briefing, layout: Layout) -> None:
        totals = briefing.predictions, briefing.labelled
        predictions, labelled = np.subtract(totals, state.briefed).tolist()
        if predictions:
            state.briefed = totals
            state.labels_show = labelled > predictions / 2 and briefing.label_lag < HOUR
        wanting = [s for s in layout.slots if not len(self._reference.sample(s).strata)]
        if wanting and briefing.time > state.learned_at + HOUR and not state.firing.any():
            labels, made = briefing.settled()
            state.learned = [(s, labels.of([s]), made.of([s])) for s in wanting]
            state.learned_at = briefing.time

    def look_ahead(self, state: EstimateState, steps: Steps) -> int:
        coming = np.bincount(steps.timely.step, steps.timely.trials, len(steps.ends)).cumsum()
        return min(int(coming.searchsorted(_LOOK_AFTER - state.unjudged.sum())) + 1, len(coming))

    def judge(self, state: EstimateState, steps: Steps) -> None:
        # No label ever comes here, so a class's recall is watched while it is predicted.
        steps.memory.presence.stream_until[ACTUAL] = steps.memory.presence.stream_until[PREDICTED]
        steps.timely.add(state.unjudged, steps.timely.trials)
        if scores := steps.tally().get(Confidence):
            held = state.scores and Confidence.restored(state.scores)
            state.scores = (held.plus(scores, steps.limits) if held else scores).stored()
        if steps.opens_epoch or state.unjudged.sum() >= _LOOK_AFTER:
            if state.scores:
                self._look(state, steps, *self._expect(state, steps))
            state.unjudged[:], state.scores, state.looked_at = 0, None, steps.end

    def explain(
        self, state: EstimateState, steps: Steps, stream: Stream, last: Finding | None
    ) -> Finding:
        trials, expected = state.pending_trials[stream], float(1 - state.usual[stream])
        value = float(1 - state.pending_errors[stream] / trials)
        if last and (state.calm[stream] > 0 or value >= expected):
            return last
        segment, name = steps.layout.owner(stream[1])
        since, digits = int(state.pending_since[stream]), digits_apart(value, expected)
        width = math.hypot(state.width[stream], Z95 * math.sqrt(abs(value * (1 - value)) / trials))
        low, high = max(value - width, 0), min(value + width, 1)
        source = (
            "the reference" if len(self._reference.sample(segment).strata) else "earlier labels"
        )
        message = (
            f"{segment}: estimated {METRICS[stream[0]]} of {name} fell from {expected:.{digits}f} "
            f"to {value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}) since {moment(since)}. "
            f"This rests on the scores and {source}, and on no label of these predictions."
        )
        numbers = expected, value, (low, high), round(trials), None
        cause = Cause(((SPREAD, "", ""),))
        return Finding(steps.end, since, *numbers, "scores", message, cause=cause)

    def accept(self, state: EstimateState, memory: Memory, accepted: Acceptance) -> None:
        rates = np.nan_to_num(ratio(state.pending_errors, state.pending_trials))
        state.accepted = np.where(accepted.streams, rates, state.accepted)
        _calm_down(state, accepted.streams, accepted.until)

    def _expect(self, state: EstimateState, steps: Steps) -> tuple[Floats, Floats, Floats]:
        """For each stream: the trials and errors to expect, and the worst healthy error rate."""
        assert state.scores
        counts = np.zeros((3, len(steps.layout)), np.int64)
        counts[PREDICTED] = state.unjudged[PREDICTED]
        tally = Tally({Confusion: Confusion(counts), Confidence: Confidence.restored(state.scores)})
        recent = Samples([tally], steps.layout, steps.limits)
        trials, errors, healthy = np.zeros((3, *state.unjudged.shape))
        for segment, labels, usual in self._lessons(state, steps.layout):
            sample, slots = recent.of([segment]), steps.layout.slots[segment]
            names = sorted({*sample.names, *labels.names, *usual.names})
            sample, usual = (each.over(names, each.strata) for each in (sample, usual))
            # With today's mix of predicted classes, which alone moves a rare class's recall.
            made = sample.counts[PREDICTED]
            now, many, before, mixed = (
                estimate(each, _NO_LABELS, labels, fair=True)
                for each in (sample, sample.resized(made * 1e6), usual, usual.resized(made))
            )
            places = np.searchsorted(np.array(names, object), np.array([*slots], object))
            columns, rates = steps.layout.columns[segment], 1 - before.both
            size = before.counts[:HITS]
            bound = wilson(rates * size, size, 3)[1] + np.fmax(1 - mixed.both - rates, 0)
            known = ~np.isnan(bound)
            width = np.ptp(many.ends(), axis=0) / 2
            for array, values in (
                (trials, now.counts[:HITS] * known),
                (errors, (now.counts[:HITS] - now.counts[HITS]) * known),
                (healthy, bound),
                (state.usual, rates),
                (state.width, np.where(np.isnan(width), 1, width)),
            ):
                array[:, columns] = np.nan_to_num(values[:, places])
        return trials, errors, (np.maximum(healthy, state.accepted) + self._tolerance).clip(max=1)

    def _lessons(
        self, state: EstimateState, layout: Layout
    ) -> Iterator[tuple[Segment, Sample, Sample]]:
        """Each segment that has labels with scores to go by, those, and its usual predictions."""
        learned = {Segment(s[0], s[1], tuple(map(tuple, s[2]))): rest for s, *rest in state.learned}
        for segment, columns in layout.columns.items():
            if not state.unjudged[PREDICTED, columns].any():
                continue
            labels = usual = self._reference.sample(segment)
            if not len(labels.strata) and segment in learned:
                labels, usual = (Sample(*each) for each in learned[segment])
            if len(labels.strata) and len(usual.strata):
                yield segment, labels, usual

    def _look(
        self, state: EstimateState, steps: Steps, trials: Floats, errors: Floats, healthy: Floats
    ) -> None:
        streams = np.flatnonzero(trials)
        if not len(streams):
            return
        seen = Outcomes(streams, 0 * streams, trials.take(streams), errors.take(streams))
        began = steps.end - steps.length if state.looked_at == NEVER else state.looked_at
        state.pending_since[state.pending_trials == 0] = began
        stake = _SHARE / (self._every * max(int(np.count_nonzero(steps.live)), 1))
        terms = detector.Terms(seen.get(healthy), stake, 1, steps.length)
        course = detector.follow(state, seen, np.array([max(steps.end - began, 1)]), terms)
        detector.advance(state, seen, steps.ends[-1:], terms, course)
        _calm_down(
            state,
            np.isin(np.arange(trials.size), streams[course.recovers]).reshape(2, -1),
            steps.end,
        )
        if not state.labels_show:
            firing = streams[course.fires]
            state.firing.put(firing, 1)
            state.recovered_below.put(firing, healthy.take(firing))
            state.calm_needed.put(firing, 20)


def _calm_down(state: EstimateState, streams: Any, time: int) -> None:
    for array in (state.firing, state.calm, state.pending_trials, state.pending_errors):
        array[streams] = 0
    state.stakes[:, streams], state.pending_since[streams] = 0, time
