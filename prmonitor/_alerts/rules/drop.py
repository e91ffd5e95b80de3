"""The drop rule: this class is worse than it was, and neither order nor the class mix is why."""

from typing import Self

import numpy as np

from prmonitor._alerts import baseline, detector
from prmonitor._alerts.alert import Alert, Finding, Outcome
from prmonitor._alerts.confirmation import confirm_fall, confirm_recovery, reconsider_mix
from prmonitor._alerts.drop_state import DropState, set_recovery, stop_firing
from prmonitor._alerts.fall import describe_fall
from prmonitor._alerts.memory import Memory
from prmonitor._alerts.new_normal import accept_entries, adopt
from prmonitor._alerts.reference import Reference, fingerprint
from prmonitor._alerts.rule import Acceptance, Rule, Subject, stream_of, subjects
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.schema import Alerts, Config, Drop
from prmonitor._count.slots import Layout
from prmonitor._events.columns import Floats
from prmonitor._events.time import DAY
from prmonitor._measures.metrics import ratio

_NO_REFERENCE = Reference()
_NO_FINGERPRINT = fingerprint(_NO_REFERENCE)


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
            accept_entries(state, steps, self._settings.accept)
        terms = self._terms(state, steps)
        course = detector.follow(state, seen, steps.gaps, terms)
        detector.advance(state, seen, steps.ends, terms, course)
        restless = course.calm == 0
        state.calm_since.put(seen.stream[restless], steps.ends[seen.step[restless]])
        for entry in np.flatnonzero(course.fires | course.recovers).tolist():
            stream = divmod(int(seen.stream[entry]), len(steps.layout))
            if course.recovers[entry]:
                confirm_recovery(state, steps, stream)
            elif steps.watched[stream[1]] and not state.normal_until[stream]:
                healthy, given = float(terms.healthy[entry]), self._given(steps)
                confirm_fall(state, steps, stream, healthy, given, self._settings.tolerance)
            else:
                state.stakes[:, stream[0], stream[1]] = 0

    def firing(self, state: DropState, steps: Steps) -> dict[Subject, Stream]:
        if not np.count_nonzero(state.firing):
            return {}
        for stream in zip(*(state.firing * ~steps.live).nonzero(), strict=True):
            stop_firing(state, steps, stream)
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
        adopt(state, memory.history, memory.judged_until + self._step)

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
        if self._reference and not given and state.reference == self._fingerprint:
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
            adopt(state, steps.history, steps.end)
        state.spent = state.spent.clip(max=DAY / self._step)
        state.streams = max(int(np.count_nonzero(steps.live)), 1)
        state.dispersion = steps.memory.dispersion.cautious
        if np.count_nonzero(state.firing):
            set_recovery(state, (state.firing > 0) & (state.calm == 0), self._settings.tolerance)
            reconsider_mix(state, steps, self._given(steps))
