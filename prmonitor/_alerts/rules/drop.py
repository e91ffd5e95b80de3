"""The drop rule: this class is worse than it was, and neither order nor the class mix is why."""

from typing import Self

import numpy as np

from prmonitor._alerts import baseline, detector
from prmonitor._alerts.alert import Alert, Finding, Outcome
from prmonitor._alerts.baseline import BaselineState
from prmonitor._alerts.fall import describe_fall, onset, usual_value
from prmonitor._alerts.history import History
from prmonitor._alerts.memory import Memory
from prmonitor._alerts.order import is_sorted, lasts
from prmonitor._alerts.reference import Reference, fingerprint
from prmonitor._alerts.rule import Acceptance, Rule, Subject, stream_of, subjects
from prmonitor._alerts.second_view import SecondView, labelling_changed, second_view
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.alerts import Alerts, Drop
from prmonitor._config.schema import Config
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Floats
from prmonitor._events.time import DAY, HOUR
from prmonitor._measures.confusion import ACTUAL, HITS, widen
from prmonitor._measures.metrics import ratio

_NO_REFERENCE = Reference()
_NO_FINGERPRINT = fingerprint(_NO_REFERENCE)


class DropState(BaselineState):
    by_mix: Floats  # it fires, but as the rule `mix`
    calm_since: Floats
    normal_since: Floats  # an accepted incident's levels lie between this and the next
    normal_until: Floats
    streams: int = 1  # how many share the false alarms, in this epoch
    dispersion: float = 1


class DropRule(Rule):
    name = "drop"
    summary = "A class is worse than it was."
    families = {
        "baseline": "The healthy value that the drop rule compares with.",
        "drop_threshold": "The drop rule fires if the metric stays below this; 0 while it cannot.",
    }
    state = DropState
    by_age = acceptable = True

    def __init__(self, settings: Drop, step: int, reference: Reference) -> None:
        self._settings, self._step = settings, step
        self._reference, self._fingerprint = reference, fingerprint(reference)

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        return cls(settings.drop, settings.step, reference) if settings.drop else None

    def look_ahead(self, state: DropState, steps: Steps) -> int:
        coming = [
            entry.since
            for entry in self._settings.accept
            if entry.since > steps.memory.judged_until
        ]
        if coming and min(coming) <= steps.end:
            return max(int(steps.ends.searchsorted(min(coming))), 1)
        course = detector.follow(state, steps.timely, steps.gaps, self._terms(state, steps))
        turns = steps.timely.step[course.fires | course.recovers]
        return int(turns.min(initial=len(steps.ends) - 1)) + 1

    def judge(self, state: DropState, steps: Steps) -> None:
        seen = steps.timely
        if steps.opens_epoch:
            self._open_epoch(state, steps)
        if self._settings.accept:
            self._accept(state, steps)
        terms = self._terms(state, steps)
        course = detector.follow(state, seen, steps.gaps, terms)
        detector.advance(state, seen, steps.ends, terms, course)
        restless = course.calm == 0
        state.calm_since.put(seen.stream[restless], steps.ends[seen.step[restless]])
        for entry in np.flatnonzero(course.fires | course.recovers).tolist():
            stream = divmod(int(seen.stream[entry]), len(steps.layout))
            if course.recovers[entry]:
                self._recover(state, steps, stream)
            elif steps.watched[stream[1]] and not state.normal_until[stream]:
                self._fire(state, steps, stream, float(terms.healthy[entry]))
            else:
                state.stakes[:, stream[0], stream[1]] = 0

    def firing(self, state: DropState, steps: Steps) -> dict[Subject, Stream]:
        if not np.count_nonzero(state.firing):
            return {}
        for stream in zip(*(state.firing * ~steps.live).nonzero(), strict=True):
            _stop_firing(state, steps, stream)
        return subjects(state.firing * (1 - state.by_mix), steps.layout)

    def explain(
        self, state: DropState, steps: Steps, stream: Stream, last: Finding | None
    ) -> Finding:
        return describe_fall(state, steps, stream, last, self._given(steps))

    def outcome(self, state: DropState, steps: Steps, alert: Alert) -> Outcome:
        accepted = state.born[stream_of(alert, steps.layout)] == steps.end
        return "reconfigured" if accepted else super().outcome(state, steps, alert)

    def accept(self, state: DropState, memory: Memory, accepted: Acceptance) -> None:
        streams = accepted.streams & (state.born > 0)
        state.normal_since[streams], state.normal_until[streams] = accepted.since, accepted.until
        state.firing[streams] = state.by_mix[streams] = 0
        _adopt(state, memory.history, memory.judged_until + self._step)

    def gauges(self, state: DropState, layout: Layout) -> dict[str, Floats]:
        baseline.learn(state, state.learned_at)
        trials, errors, _ = baseline.in_force(state)
        streams = np.arange(trials.size).reshape(trials.shape)
        healthy = baseline.worst_healthy_rate(
            state, streams, self._settings.tolerance, state.dispersion
        )
        threshold = (1 - detector.firing_rate(healthy)).clip(min=0)
        return {"baseline": 1 - ratio(errors, trials), "drop_threshold": threshold}

    def _given(self, steps: Steps) -> Reference:
        """A reference describes all labels, and so not those of an age that differ from them."""
        return self._reference if steps.labels.representative else _NO_REFERENCE

    def _terms(self, state: DropState, steps: Steps) -> detector.Terms:
        seen, given = steps.timely, self._given(steps)
        if not given and state.reference not in ("", _NO_FINGERPRINT) and self._reference:
            state.given_trials *= state.donor > 0
            state.given_errors *= state.donor > 0
        baseline.seed(state, steps.layout, given, self._fingerprint if given else _NO_FINGERPRINT)
        baseline.begin(state, seen, steps.ends, self._step, steps.layout)
        return detector.Terms(
            baseline.worst_healthy_rate(
                state, seen.stream, self._settings.tolerance, state.dispersion
            ),
            steps.labels.share / (self._settings.false_alarm_every * state.streams),
            state.dispersion,
            self._step,
        )

    def _open_epoch(self, state: DropState, steps: Steps) -> None:
        baseline.learn(state, steps.end)
        if np.count_nonzero(state.normal_until):
            _adopt(state, steps.history, steps.end)
        state.spent = state.spent.clip(max=DAY / self._step)
        state.streams = max(int(np.count_nonzero(steps.live)), 1)
        state.dispersion = steps.memory.dispersion.cautious
        if np.count_nonzero(state.firing):
            _set_recovery(state, (state.firing > 0) & (state.calm == 0), self._settings.tolerance)
            for metric, slot in np.argwhere(state.by_mix).tolist():
                since = int(state.pending_since[metric, slot])
                view = self._second_view(state, steps, (metric, slot), since)
                state.by_mix[metric, slot] = not view.excess or view.lacking > 0

    def _accept(self, state: DropState, steps: Steps) -> None:
        """Starts afresh the streams for which an `accept` entry has come due."""
        latest = np.zeros(len(steps.layout))
        for entry in self._settings.accept:
            if entry.since <= steps.end:
                named = np.isin(steps.layout.names, entry.classes) if entry.classes else True
                latest = np.maximum(latest, int(entry.since) * (named & steps.layout.owned))
        due = (latest > state.accepted[0]) & (state.born[0] > 0)
        for name, array in state.arrays().items() if due.any() else ():
            if name not in ("seeded", "accepted"):
                array[..., due] = 0
        state.born[:, due], state.settles_at[:, due] = steps.end, steps.end + DAY
        state.pending_since[:, due] = steps.end - self._step
        state.accepted = np.maximum(state.accepted, latest)

    def _fire(self, state: DropState, steps: Steps, stream: Stream, healthy: float) -> None:
        """The first view has seen too many errors. So must the second, unless the fall lasts."""
        metric, slot = stream
        since = onset(state, steps, stream)
        view = self._second_view(state, steps, stream, since)
        learning = state.born[stream] > steps.end - DAY
        if view.lacking and not view.excess and learning and is_sorted(steps, stream):
            _take_as_healthy(state, steps, stream)
            return
        by_mix = bool(view.lacking) and self._mix_could_explain(state, steps, stream, since)
        unsure = by_mix and (view.excess or steps.end - since < HOUR)
        if view.lacking and (unsure or not lasts(steps, stream, since, healthy)):
            # With no excess at all, there is no point in asking again soon.
            state.stakes[:, metric, slot] *= np.exp(-2 * view.lacking * (not view.excess))
            return
        if by_mix and not steps.labels.representative:
            state.stakes[:, metric, slot] = 0  # these labels say nothing of the class mix
            return
        trials, hits = steps.since(since).counts[[metric, HITS], slot]
        state.pending_trials[stream], state.pending_errors[stream] = trials, trials - hits
        state.firing[stream], state.by_mix[stream] = 1, by_mix
        state.pending_since[stream], state.stakes[:, metric, slot] = since, 0
        _set_recovery(state, stream, self._settings.tolerance)

    def _mix_could_explain(
        self, state: DropState, steps: Steps, stream: Stream, since: int
    ) -> bool:
        """Precision also falls when the class's own recall does, and that is the model's doing."""
        metric, slot = stream
        if metric == ACTUAL:
            return labelling_changed(steps, slot, since)
        return not state.firing[ACTUAL, slot] or bool(state.by_mix[ACTUAL, slot])

    def _second_view(
        self, state: DropState, steps: Steps, stream: Stream, since: int
    ) -> SecondView:
        usual = 1 - usual_value(state, stream)
        return second_view(steps, stream, since, usual, self._given(steps), state.dispersion)

    def _recover(self, state: DropState, steps: Steps, stream: Stream) -> None:
        """A sorted batch has a stretch of nothing but hits, so there the calm must outlast it."""
        if steps.end - state.calm_since[stream] > DAY or not is_sorted(steps, stream):
            _stop_firing(state, steps, stream)
        else:
            state.calm_needed[stream] *= 1.25  # so that it is not asked again at every step


def _adopt(state: DropState, history: History, now: int) -> None:
    """Takes accepted levels as the baselines, in the streams whose labels have shown them."""
    due = (state.normal_until > 0) & (state.normal_until <= now)
    since = state.normal_since.copy()
    for name, array in state.arrays().items():
        if name not in ("seeded", "accepted"):
            array[..., due] = 0
    for block in history:
        counts, inside = widen(block.tally.counts, due.shape[1]), due & (since <= block.start)
        state.own_trials += counts[:HITS] * inside
        state.own_errors += (counts[:HITS] - counts[HITS]) * inside
    state.born[due] = state.pending_since[due] = state.accepted[:, due.any(axis=0)] = now
    state.settles_at[due] = now + DAY


def _take_as_healthy(state: DropState, steps: Steps, stream: Stream) -> None:
    """A baseline that was learned from the start of a sorted batch lacks these errors."""
    state.cleared_trials[stream] += state.pending_trials[stream]
    state.cleared_errors[stream] += state.pending_errors[stream]
    state.stakes[:, stream[0], stream[1]] = 0
    _stop_firing(state, steps, stream)


def _stop_firing(state: DropState, steps: Steps, stream: Stream) -> None:
    for array in (
        state.firing,
        state.by_mix,
        state.calm,
        state.pending_trials,
        state.pending_errors,
    ):
        array[stream] = 0
    state.pending_since[stream] = steps.end


def _set_recovery(state: DropState, streams: Stream | np.ndarray, tolerance: float) -> None:
    """It ends only when it is surely nearer its baseline than its fallen level, and healthy."""
    trials, errors, _ = baseline.in_force(state, streams)
    usual = errors / np.maximum(trials, 1)
    fallen = state.pending_errors[streams] / np.maximum(state.pending_trials[streams], 1)
    fallen = np.maximum(fallen, usual + 0.04)
    flat = np.arange(state.firing.size).reshape(state.firing.shape)[streams]
    healthy = baseline.worst_healthy_rate(state, flat, tolerance, state.dispersion)
    state.recovered_below[streams] = line = np.minimum(healthy, (usual + fallen) / 2)
    state.calm_needed[streams] = np.clip(
        5 * state.dispersion * line * (1 - line) / (fallen - line), 10, 60
    )
