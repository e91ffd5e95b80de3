"""The drop rule: this class is worse than it was, and neither order nor the class mix is why.

The detector finds streams with too many errors for their baseline. Each is then put to the
mix-adjusted test, since a sorted batch or a change in the class mix can mislead the detector.
"""

from collections.abc import Iterable
from typing import Self

import numpy as np

from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import NO_REFERENCE, Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts import baseline, detector
from prmonitor._alerts.alert import Alert, Annotations, Outcome
from prmonitor._alerts.baseline import BaselineState
from prmonitor._alerts.fall import describe_fall, onset, usual_value
from prmonitor._alerts.mix_adjusted import (
    LONGEST_BATCH,
    MixAdjusted,
    is_sorted,
    labelling_changed,
    lasts,
    mix_adjusted_test,
)
from prmonitor._alerts.rule import Acceptance, Rule, Subject, stream_of, subjects
from prmonitor._alerts.state import per_stream
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._config.units import Duration, Instant, Section, Share, Text
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY, HOUR, MINUTE
from prmonitor._exports import gauges
from prmonitor._stats.metrics import ACTUAL, HITS, ratio, widen


class Accept(Section, frozen=True):
    since: Instant
    classes: tuple[Text, ...] = ()


class Drop(Section, frozen=True):
    tolerance: Share = 0.03
    false_alarm_every: Duration = Duration(30 * DAY)
    reference: Text | None = None
    accept: tuple[Accept, ...] = ()

    def __post_init__(self) -> None:
        if self.false_alarm_every < MINUTE:
            raise ValueError("false_alarm_every must be at least 1m")


DROP: Setting[Drop | None] = Setting("drop", Drop | None, Drop())


def reference_path(settings: Alerts) -> str | None:
    return (DROP.of(settings) or Drop()).reference


class DropState(BaselineState):
    by_mix: Floats = per_stream()  # it fires, but as the rule `mix`
    recovery_since: Floats = per_stream()
    normal_since: Floats = per_stream()  # an accepted incident's levels lie between these two
    normal_until: Floats = per_stream()
    streams: int = 1  # how many share the false alarms, in this epoch
    design_effect: float = 1


class DropRule(Rule[DropState]):
    name = "drop"
    summary = "A class is worse than it was."
    setting = DROP
    families = gauges(
        baseline="The healthy value that the drop rule compares with.",
        drop_threshold="The drop rule fires if the metric stays below this; 0 while it cannot.",
    )
    state = DropState
    by_horizon = acceptable = True

    def __init__(self, settings: Drop, step: int, reference: Reference) -> None:
        self._settings, self._step, self._reference = settings, step, reference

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
        course = detector.follow(state, steps.on_time, steps.gaps, self._terms(state, steps))
        turns = steps.on_time.step[course.fires | course.recovers]
        return int(turns.min(initial=len(steps.ends) - 1)) + 1

    def commit(self, state: DropState, steps: Steps) -> None:
        seen = steps.on_time
        if steps.opens_epoch:
            self._open_epoch(state, steps)
        if self._settings.accept:
            _accept_entries(state, steps, self._settings.accept)
        if self._is_unprepared(state, steps):
            self._prepare(state, steps)
        terms = self._terms(state, steps)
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

    def outcome(self, state: DropState, steps: Steps, alert: Alert) -> Outcome:
        accepted = state.born[stream_of(alert.subject, steps.index)] == steps.end
        return "reconfigured" if accepted else super().outcome(state, steps, alert)

    def accept(self, state: DropState, accepted: Acceptance, past: Blocks, until: int) -> None:
        streams = accepted.streams & (state.born > 0)
        state.normal_since[streams], state.normal_until[streams] = accepted.since, accepted.until
        state.firing[streams] = state.by_mix[streams] = 0
        _adopt_accepted(state, past, until + self._step)

    def gauges(self, state: DropState, index: SeriesIndex) -> dict[str, Floats]:
        baseline.learn(state, state.learned_at)
        trials, errors, _ = baseline.in_force(state)
        healthy = self._healthy(state, np.arange(trials.size).reshape(trials.shape))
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

    def _terms(self, state: DropState, steps: Steps) -> detector.Terms:
        budget = steps.labels.share / (self._settings.false_alarm_every * state.streams)
        healthy = self._healthy(state, steps.on_time.stream)
        return detector.Terms(healthy, budget, state.design_effect, self._step)

    def _healthy(self, state: DropState, streams: Ints) -> Floats:
        tolerance = self._settings.tolerance
        return baseline.worst_healthy_rate(state, streams, tolerance, state.design_effect)

    def _open_epoch(self, state: DropState, steps: Steps) -> None:
        baseline.learn(state, steps.end)
        if np.count_nonzero(state.normal_until):
            _adopt_accepted(state, steps.blocks, steps.end)
        state.spent = np.minimum(state.spent, DAY / self._step)
        state.streams = max(int(np.count_nonzero(steps.live)), 1)
        state.design_effect = steps.design_effect.cautious
        if np.count_nonzero(state.firing):
            self._set_recovery(state, (state.firing > 0) & (state.recovery == 0))
            # A fall that the mix explained becomes a drop once there are too many errors for that.
            for metric, series in np.argwhere(state.by_mix).tolist():
                since = int(state.pending_since[metric, series])
                test = self._test(state, steps, (metric, series), since)
                state.by_mix[metric, series] = not test.excess or test.lacking > 0

    def _test(self, state: DropState, steps: Steps, stream: Stream, since: int) -> MixAdjusted:
        usual, given = 1 - usual_value(state, stream), self._given(steps)
        return mix_adjusted_test(steps, stream, since, usual, given, state.design_effect)

    def _confirm_fall(self, state: DropState, steps: Steps, stream: Stream, healthy: float) -> None:
        """The detector has seen too many errors. So must the test, unless the fall lasts."""
        metric, series = stream
        since = onset(state, steps, stream)
        test = self._test(state, steps, stream, since)
        young = steps.end < baseline.young_until(state)[stream]
        if test.lacking and not test.excess and young and is_sorted(steps, stream):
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
        trials, hits = steps.since(since).counts[[metric, HITS], series]
        state.pending_trials[stream], state.pending_errors[stream] = trials, trials - hits
        state.firing[stream], state.by_mix[stream], state.pending_since[stream] = 1, by_mix, since
        self._set_recovery(state, stream)

    def _set_recovery(self, state: DropState, streams: Stream | Bools) -> None:
        """It ends only when it is surely nearer its baseline than its fallen level, and healthy."""
        trials, errors, _ = baseline.in_force(state, streams)
        usual = errors / np.maximum(trials, 1)
        fallen = state.pending_errors[streams] / np.maximum(state.pending_trials[streams], 1)
        fallen = np.maximum(fallen, usual + 0.04)
        flat = np.arange(state.firing.size).reshape(state.firing.shape)[streams]
        line = np.minimum(self._healthy(state, flat), (usual + fallen) / 2)
        needed = 5 * state.design_effect * line * (1 - line) / (fallen - line)
        state.recovered_below[streams] = line
        state.recovery_needed[streams] = np.clip(needed, 10, 60)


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
    """A baseline that ends within a sorted batch lacks that batch's errors.

    So it takes these, and goes on learning until one batch is a small part of it.
    """
    state.settles_at[stream] = state.born[stream] + LONGEST_BATCH
    state.cleared_trials[stream] += state.pending_trials[stream]
    state.cleared_errors[stream] += state.pending_errors[stream]
    state.statistic[:, stream[0], stream[1]] = 0
    _stop_firing(state, stream, now)


def _stop_firing(state: DropState, streams: Stream | Bools, now: int) -> None:
    state.by_mix[streams] = 0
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
    state.settles_at[streams] = now + DAY
