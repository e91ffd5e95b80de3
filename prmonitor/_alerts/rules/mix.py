"""The mix rule: this class is lastingly worse, and a change in what comes explains it all."""

from typing import Self, cast

from prmonitor._alerts.alert import Alert, Finding, Outcome
from prmonitor._alerts.drop_state import DropState
from prmonitor._alerts.fall import describe_fall
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rule import Rule, Subject, stream_of, subjects
from prmonitor._alerts.rules.drop import DropRule
from prmonitor._alerts.state import State
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.schema import Alerts, Config


class MixRule(Rule):
    """The drop rule finds these falls, and leaves them to this one."""

    name = "mix"
    summary = "A class is worse than it was, since the class mix has changed."
    state = State
    by_age = acceptable = True
    severity = "info"

    def __init__(self, severity: str, drop: DropRule, reference: Reference) -> None:
        self.severity, self._drop, self._reference = severity, drop, reference

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        drop = DropRule.configured(settings, config, reference)
        return cls(settings.mix.severity, drop, reference) if drop and settings.mix else None

    def look_ahead(self, state: State, steps: Steps) -> int:
        return len(steps.ends)

    def judge(self, state: State, steps: Steps) -> None:
        pass

    def firing(self, state: State, steps: Steps) -> dict[Subject, Stream]:
        return subjects(_falls(steps).by_mix, steps.layout)

    def explain(self, state: State, steps: Steps, stream: Stream, last: Finding | None) -> Finding:
        return describe_fall(_falls(steps), steps, stream, last, self._reference)

    def outcome(self, state: State, steps: Steps, alert: Alert) -> Outcome:
        if _falls(steps).firing[stream_of(alert, steps.layout)]:
            return "withdrawn"  # it goes on as a drop
        return self._drop.outcome(_falls(steps), steps, alert)


def _falls(steps: Steps) -> DropState:
    return cast(DropState, steps.memory.states[DropRule.name])
