"""The drop rule: this class is worse than it was, and neither order nor the class mix is why.

The detector finds streams with too many errors for their baseline. Each is then put to the
mix-adjusted test, since a sorted batch or a change in the class mix can mislead the detector.

A stream that fires is watched on from its fallen level, so that a further fall is a new alert.
"""

import math
from collections.abc import Iterable
from typing import Any, ClassVar, Self

import numpy as np

from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import NO_REFERENCE, Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts import baseline, detector
from prmonitor._alerts.alert import Alert, Annotations, Outcome
from prmonitor._alerts.detector import ENOUGH
from prmonitor._alerts.fall import describe_fall, onset, usual_value
from prmonitor._alerts.mix_adjusted import (
    LONGEST_BATCH,
    MixAdjusted,
    is_sorted,
    labelling_changed,
    lasts,
    mix_adjusted_test,
)
from prmonitor._alerts.rule import Acceptance, Learning, Rule, Subject, stream_of, subjects
from prmonitor._alerts.state import per_stream
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._alerts.tolerance import (
    AUTO,
    WIDEST_TOLERANCE,
    SteadinessState,
    Tolerance,
    learn_tolerance,
)
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._config.units import Duration, Instant, Section, Text
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY, HOUR, MINUTE, NEVER
from prmonitor._exports import gauges
from prmonitor._stats.arcsine import divergence
from prmonitor._stats.metrics import ACTUAL, HITS, ratio, trials_and_errors, widen
from prmonitor._stats.outcomes import Outcomes

_CLUSTERED, _CONVINCING = 3, 12  # a design effect; and evidence, in nats
_SURELY_ABSENT = 20  # labels that a class would have had before, at its later share


class Accept(Section, frozen=True):
    since: Instant
    classes: tuple[Text, ...] = ()


class Drop(Section, frozen=True):
    tolerance: Tolerance = AUTO
    settle_after: Duration = Duration(7 * DAY)
    false_alarm_every: Duration = Duration(30 * DAY)
    reference: Text | None = None
    accept: tuple[Accept, ...] = ()

    def __post_init__(self) -> None:
        if self.false_alarm_every < MINUTE:
            raise ValueError("false_alarm_every must be at least 1m")


DROP: Setting[Drop | None] = Setting("drop", Drop | None, Drop())


def reference_path(settings: Alerts) -> str | None:
    return (DROP.of(settings) or Drop()).reference


class DropState(SteadinessState):
    by_mix: Floats = per_stream()  # it fires, but as the rule `mix`
    recovery_since: Floats = per_stream()
    normal_since: Floats = per_stream()  # an accepted incident's levels lie between these two
    normal_until: Floats = per_stream()
    streams: int = 1  # how many share the false alarms, in this epoch
    design_effect: float = 2


class DropRule(Rule[DropState]):
    name = "drop"
    summary = "A class is worse than it was."
    learns = "It learns each class's baseline in its first day, unless there is a reference."
    setting: ClassVar[Setting[Any]] = DROP
    families = gauges(
        baseline="The healthy value that the drop rule compares with.",
        drop_threshold="The drop rule fires if the metric stays below this; 0 while it cannot.",
    )
    state = DropState
    by_horizon = acceptable = True

    def __init__(self, settings: Drop, step: int, reference: Reference) -> None:
        self._settings, self._step, self._reference = settings, step, reference
        self._widest = WIDEST_TOLERANCE if settings.tolerance == AUTO else float(settings.tolerance)

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        return cls(own, settings.step, reference) if (own := DROP.of(settings)) else None

    def scan(self, state: DropState, steps: Steps) -> int:
        began = int(steps.ends[0] - steps.gaps[0])
        coming = [entry.since for entry in self._settings.accept if entry.since > began]
        if coming and min(coming) <= steps.end:
            return max(int(steps.ends.searchsorted(min(coming))), 1)
        if self._is_unprepared(state, steps):
            self._prepare(state := state.copy(), steps)
        seen = self._seen(state, steps)
        course = detector.follow(state, seen, steps.gaps, self._terms(state, steps, seen))
        turns = seen.step[course.fires | course.recovers]
        return int(turns.min(initial=len(steps.ends) - 1)) + 1

    def commit(self, state: DropState, steps: Steps) -> None:
        if steps.opens_epoch:
            self._open_epoch(state, steps)
        if self._settings.accept:
            _accept_entries(state, steps, self._settings.accept)
        if self._is_unprepared(state, steps):
            self._prepare(state, steps)
        seen = self._seen(state, steps)
        seen.add(state.block_trials, seen.trials)
        seen.add(state.block_errors, seen.errors)
        terms = self._terms(state, steps, seen)
        course = detector.follow(state, seen, steps.gaps, terms)
        detector.advance(state, seen, steps.ends, terms, course)
        unrecovered = course.recovery == 0
        state.recovery_since.put(seen.stream[unrecovered], steps.ends[seen.step[unrecovered]])
        for entry in (course.fires | course.recovers).nonzero()[0].tolist():
            stream = divmod(int(seen.stream[entry]), len(steps.index))
            if course.recovers[entry]:
                _confirm_recovery(state, steps, stream)
            elif steps.watched[stream[1]] and not state.normal_until[stream]:
                self._confirm_fall(state, steps, stream, float(terms.healthy[entry]))
            else:
                state.statistic[:, stream[0], stream[1]] = 0
        if np.count_nonzero(state.firing):
            _stop_firing(state, (state.firing > 0) & ~steps.live, steps.end)

    def firing(self, state: DropState, index: SeriesIndex) -> list[Subject]:
        return subjects(state.firing - state.by_mix, index)

    def explain(
        self, state: DropState, steps: Steps, subject: Subject, last: Annotations | None
    ) -> Annotations:
        stream = stream_of(subject, steps.index)
        by_mix = bool(state.by_mix[stream])
        return describe_fall(state, steps, stream, last, self._given(steps), by_mix=by_mix)

    def has_worsened(self, state: DropState, steps: Steps, subject: Subject) -> bool:
        return bool(state.fired_at[stream_of(subject, steps.index)] == steps.end)

    def learning(self, state: DropState, now: int) -> Learning | None:
        if not np.count_nonzero(np.maximum(state.own_trials, state.given_trials) >= ENOUGH):
            return Learning(f"It has no baseline yet, which takes {ENOUGH} labels and a few steps.")
        until = int(state.young_until[state.born > 0].min(initial=-NEVER))
        return Learning("It names only large falls.", until) if now < until < -NEVER else None

    def outcome(self, state: DropState, steps: Steps, alert: Alert) -> Outcome:
        stream = stream_of(alert.subject, steps.index)
        if state.born[stream] == steps.end:  # by an `accept` entry
            return "reconfigured"
        if state.settled_at[stream] == steps.end:
            return "settled"
        return super().outcome(state, steps, alert)

    def accept(self, state: DropState, accepted: Acceptance, past: Blocks, until: int) -> None:
        streams = accepted.streams & (state.born > 0)
        state.normal_since[streams], state.normal_until[streams] = accepted.since, accepted.until
        _stop_firing(state, streams, until)
        _adopt_accepted(state, past, until + self._step)

    def gauges(self, state: DropState, index: SeriesIndex) -> dict[str, Floats]:
        baseline.learn(state, state.learned_at)
        trials, errors, _ = baseline.in_force(state)
        healthy = self._healthy(state, _flat(state))
        threshold = (1 - detector.firing_rate(healthy)).clip(min=0)
        return {"baseline": 1 - ratio(errors, trials), "drop_threshold": threshold}

    def _given(self, steps: Steps) -> Reference:
        """A reference describes all labels, and so not those of a horizon that differ from them."""
        return self._reference if steps.labels.unbiased else NO_REFERENCE

    def _is_unprepared(self, state: DropState, steps: Steps) -> bool:
        return bool(
            state.reference != self._given(steps).fingerprint
            or np.count_nonzero(steps.index.used > state.seeded[0]) > 0
            or np.count_nonzero(steps.on_time.get(state.born)) < len(steps.on_time.stream)
        )

    def _prepare(self, state: DropState, steps: Steps) -> None:
        """Gives new streams their baselines, and all streams a changed reference."""
        given = self._given(steps)
        if self._reference and not given and state.reference == self._reference.fingerprint:
            state.given_trials *= state.inherited_from > 0
            state.given_errors *= state.inherited_from > 0
        baseline.seed(state, steps.index, given)
        baseline.begin(state, steps.on_time, steps.ends, self._step, steps.index)

    def _seen(self, state: DropState, steps: Steps) -> Outcomes:
        """For a stream that fires, a step with events from before its fall says nothing."""
        seen = self._outcomes(state, steps)
        if not np.count_nonzero(state.firing):
            return seen
        current = steps.earliest[seen.step] >= seen.get(state.fell_at)
        return seen.take(current | (seen.get(state.firing) == 0))

    def _outcomes(self, state: DropState, steps: Steps) -> Outcomes:
        return steps.on_time

    def _terms(self, state: DropState, steps: Steps, seen: Outcomes) -> detector.Terms:
        budget = steps.labels.share / (self._settings.false_alarm_every * state.streams)
        healthy, effect = self._healthy(state, seen.stream), state.design_effect
        if np.count_nonzero(firing := seen.get(state.firing)):
            unchanged = detector.worst_unchanged_rate(state, seen.stream, self._widest, effect)
            healthy = np.where(firing, unchanged, healthy)
        return detector.Terms(healthy, budget, effect, self._step)

    def _healthy(self, state: DropState, streams: Ints) -> Floats:
        # Where errors cluster, steady days do not rule out a bad hour.
        steady = self._settings.tolerance == AUTO and state.design_effect == 1
        narrowed = state.narrowed_by.take(streams) if steady else 0
        tolerance = self._widest - narrowed
        return baseline.worst_healthy_rate(state, streams, tolerance, state.design_effect)

    def _open_epoch(self, state: DropState, steps: Steps) -> None:
        baseline.learn(state, steps.end)
        baseline.expect_of_new_classes(state, steps.end)
        learn_tolerance(state, steps.end)
        if np.count_nonzero(state.normal_until):
            _adopt_accepted(state, steps.blocks, steps.end)
        state.spent = np.minimum(state.spent, DAY / self._step)
        state.streams = max(int(np.count_nonzero(steps.live)), 1)
        effect = steps.design_effect.cautious
        state.design_effect = min(effect, math.sqrt(_CLUSTERED * effect))
        if np.count_nonzero(state.firing):
            self._settle(state, steps.end)
            self._set_recovery(state, (state.firing > 0) & (state.recovery == 0))
            # A fall that the mix explained becomes a drop once there are too many errors for that.
            for metric, series in np.argwhere(state.by_mix).tolist():
                test = self._test(
                    state, steps, (metric, series), int(state.fell_at[metric, series])
                )
                state.by_mix[metric, series] = not test.excess or test.lacking > 0

    def _settle(self, state: DropState, now: int) -> None:
        """A small fall that has lasted ends, and its level becomes the baseline."""
        trials, errors, _ = baseline.in_force(state)
        usual = 1 - errors / np.maximum(trials, 1)
        due = detector.settles(state, usual, now - self._settings.settle_after)
        baseline.adopt_level(state, due)
        state.settled_from[due] = np.maximum(state.settled_from, usual)[due]
        state.settled_at[due] = now
        _stop_firing(state, due, now)

    def _test(self, state: DropState, steps: Steps, stream: Stream, since: int) -> MixAdjusted:
        usual, given = 1 - usual_value(state, stream), self._given(steps)
        return mix_adjusted_test(steps, stream, since, usual, given, state.design_effect)

    def _confirm_fall(self, state: DropState, steps: Steps, stream: Stream, healthy: float) -> None:
        """The detector has seen too many errors. So must the test, unless the fall lasts."""
        metric, series = stream
        since = onset(state, steps, stream)
        if baseline.is_new(state)[stream]:
            self._confirm_new_class(state, steps, stream, since)
            return
        # Within a sorted batch, a fallen class's errors come apart from its hits every time.
        passing = state.firing[stream] and steps.end - since <= DAY and is_sorted(steps, stream)
        if passing or _may_be_a_cluster(state, steps, stream, since, healthy):
            state.statistic[:, metric, series] /= 10  # so that it is not asked at every error
            return
        test = self._test(state, steps, stream, since)
        young = steps.end < baseline.grown_at(state)[stream] and not state.firing[stream]
        if test.lacking and not test.excess and young and is_sorted(steps, stream):
            # A baseline that ends within a sorted batch lacks that batch's errors. So it takes
            # these, and goes on learning until one batch is a small part of it.
            state.young_until[stream] = state.born[stream] + LONGEST_BATCH
            _take_as_healthy(state, stream, steps.end)
            return
        by_mix = bool(test.lacking) and _mix_could_explain(state, steps, stream, since)
        unsure = by_mix and (test.excess or steps.end - since < HOUR)
        if test.lacking and (unsure or not lasts(steps, stream, since, healthy)):
            if not test.excess:  # so there is no point in asking again soon
                state.statistic[:, metric, series] *= np.exp(-2 * test.lacking)
            return
        state.statistic[:, metric, series] = 0
        if by_mix and not steps.labels.unbiased:
            return  # these labels say nothing of the class mix
        if by_mix and _has_new_class(state, steps, series):
            return  # which is the cause, and has its own alert
        if by_mix and state.firing[stream] and not state.by_mix[stream]:
            return  # the open alert is the graver one
        self._fire(state, steps, stream, since)
        state.by_mix[stream] = by_mix

    def _confirm_new_class(
        self, state: DropState, steps: Steps, stream: Stream, since: int
    ) -> None:
        """It fires unless it is merely rare, and so may always have been this bad."""
        now, before = steps.since(since).counts[ACTUAL], steps.before(since).counts[ACTUAL]
        state.known[stream] = 1
        if now[stream[1]] / now.sum() * before.sum() < _SURELY_ABSENT + 3 * before[stream[1]]:
            _take_as_healthy(state, stream, steps.end)
            return
        state.own_trials[stream] = state.own_errors[stream] = 0
        state.given_trials[stream], state.given_errors[stream] = 1000, 1000 * state.pooled_rate
        self._fire(state, steps, stream, since)
        state.new_class[stream] = 1

    def _fire(self, state: DropState, steps: Steps, stream: Stream, since: int) -> None:
        level = 1 - state.level_errors[stream] / max(state.level_trials[stream], 1)
        state.fell_from[stream] = level * state.firing[stream]
        counts = self._since(state, steps, stream, since)
        # An onset that is too early dilutes these, and the same fall would pass for a further one.
        counts = counts * min(ENOUGH / max(counts[0], 1), 1)
        baseline.keep_cleared(state, stream)
        detector.start_firing(state, stream, counts, since, steps.end)
        state.by_mix[stream] = state.new_class[stream] = 0
        self._set_recovery(state, stream)

    def _since(self, state: DropState, steps: Steps, stream: Stream, since: int) -> Floats:
        """The stream's trials and errors."""
        return trials_and_errors(steps.since(since).counts[:, stream[1]], stream[0])

    def _set_recovery(self, state: DropState, streams: Stream | Bools) -> None:
        """It ends only when it is surely nearer its baseline than its fallen level, and healthy."""
        trials, errors, _ = baseline.in_force(state, streams)
        usual, flat = errors / np.maximum(trials, 1), _flat(state)[streams]
        fallen = (state.level_errors + state.pending_errors)[streams] / np.maximum(
            (state.level_trials + state.pending_trials)[streams], 1
        )
        fallen = np.maximum(fallen, usual + 0.04 - state.narrowed_by[streams])
        healthy = baseline.worst_healthy_rate(state, flat, self._widest, state.design_effect)
        line = np.minimum(healthy, (usual + fallen) / 2)
        needed = 5 * state.design_effect * line * (1 - line) / (fallen - line)
        state.recovered_below[streams] = line
        state.recovery_needed[streams] = np.clip(needed, 10, 60)


def _flat(state: DropState) -> Ints:
    """Each stream's index in a flattened array over streams."""
    return np.arange(state.firing.size).reshape(state.firing.shape)


def _has_new_class(state: DropState, steps: Steps, series: int) -> bool:
    """Whether one in the same segment fires, or may be about to."""
    suspect = baseline.is_new(state) & (state.pending_errors > 0)
    return bool((state.new_class + suspect)[ACTUAL, steps.index.siblings(series)].any())


def _may_be_a_cluster(
    state: DropState, steps: Steps, stream: Stream, since: int, healthy: float
) -> bool:
    """The detector allows only in part for large clusters of errors, since those do not last.

    So a fall that would not convince at the whole design effect must go on for some days.
    """
    effect = steps.design_effect.cautious
    if effect <= _CLUSTERED:
        return False
    trials, errors = trials_and_errors(steps.since(since).counts[:, stream[1]], stream[0])
    evidence = trials * divergence(np.array(errors / max(trials, 1)), np.array(healthy)) / effect
    lasting = steps.end - since >= 3 * DAY and lasts(steps, stream, since, healthy)
    return bool(evidence < _CONVINCING and not lasting)


def _mix_could_explain(state: DropState, steps: Steps, stream: Stream, since: int) -> bool:
    """Precision also falls when the class's own recall does, and that is the model's doing."""
    metric, series = stream
    if metric == ACTUAL:
        return labelling_changed(steps, series, since)
    return not state.firing[ACTUAL, series] or bool(state.by_mix[ACTUAL, series])


def _confirm_recovery(state: DropState, steps: Steps, stream: Stream) -> None:
    """A sorted batch has a stretch of nothing but hits, so there the recovery must outlast it."""
    if steps.end - state.recovery_since[stream] > DAY or not is_sorted(steps, stream):
        _stop_firing(state, stream, steps.end)
    else:
        state.recovery_needed[stream] *= 1.25  # so that it is not asked again at every step


def _take_as_healthy(state: DropState, stream: Stream, now: int) -> None:
    state.cleared_trials[stream] += state.pending_trials[stream]
    state.cleared_errors[stream] += state.pending_errors[stream]
    detector.stop_firing(state, stream, now)


def _stop_firing(state: DropState, streams: Stream | Bools, now: int) -> None:
    """What was cleared meanwhile was so against the fallen level, and may join no baseline."""
    for array in (state.cleared_trials, state.cleared_errors):
        array[streams] *= 1 - state.firing[streams]
    state.by_mix[streams] = state.new_class[streams] = 0
    detector.stop_firing(state, streams, now)


def _accept_entries(state: DropState, steps: Steps, entries: Iterable[Accept]) -> None:
    """Starts afresh the streams for which an `accept` entry of the config has come due."""
    latest = np.zeros(len(steps.index))
    for entry in entries:
        if entry.since <= steps.end:
            named = np.isin(steps.index.names, entry.classes) if entry.classes else True
            latest = np.maximum(latest, int(entry.since) * (named & steps.index.used))
    if (due := (latest > state.accepted[0]) & (state.born[0] > 0)).any():
        _start_afresh(state, np.array([due, due]), steps.end)
        state.pending_since[:, due] = steps.end - steps.length
    state.accepted = np.maximum(state.accepted, latest)


def _adopt_accepted(state: DropState, past: Blocks, now: int) -> None:
    """Takes an accepted incident's levels as the baselines, where labels have shown them."""
    due, since = (state.normal_until > 0) & (state.normal_until <= now), state.normal_since.copy()
    _start_afresh(state, due, now)
    for block in past:
        counts, inside = widen(block.aggregate.counts, due.shape[1]), due & (since <= block.start)
        state.own_trials += counts[:HITS] * inside
        state.own_errors += (counts[:HITS] - counts[HITS]) * inside
    state.accepted[:, due.any(axis=0)] = now


def _start_afresh(state: DropState, streams: Bools, now: int) -> None:
    for name, array in state.arrays().items():
        if name not in ("seeded", "accepted"):
            array[..., streams] = 0
    state.born[streams] = state.pending_since[streams] = now
    state.young_until[streams], state.known[streams] = now + DAY, 1
