"""The mix rule: this class is lastingly worse, and a change in what comes explains it all."""

from typing import Literal, Self

from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.alert import Alert, Annotations, Outcome
from prmonitor._alerts.rule import Learning, Rule, Subject, stream_of, subjects
from prmonitor._alerts.rules.drop import DropRule, DropState
from prmonitor._alerts.steps import Steps
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._config.units import Section


class Mix(Section, frozen=True):
    severity: Literal["info", "warning", "critical"] = "info"


MIX_RULE: Setting[Mix | None] = Setting("mix", Mix | None, Mix())


class MixRule(Rule[DropState]):
    """The drop rule finds these falls, and leaves them to this one."""

    name = "mix"
    summary = "A class is worse than it was, since the class mix has changed."
    setting = MIX_RULE
    state, shares_state_with = DropState, DropRule.name
    by_horizon = acceptable = True
    severity = "info"

    def __init__(self, settings: Mix, drop: DropRule) -> None:
        self.severity, self._drop = settings.severity, drop

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        own, drop = MIX_RULE.of(settings), DropRule.configured(settings, config, reference)
        return cls(own, drop) if own and drop else None

    def scan(self, state: DropState, steps: Steps) -> int:
        return len(steps.ends)

    def commit(self, state: DropState, steps: Steps) -> None:
        pass

    def firing(self, state: DropState, index: SeriesIndex) -> list[Subject]:
        return subjects(state.by_mix, index)

    def explain(
        self, state: DropState, steps: Steps, subject: Subject, last: Annotations | None
    ) -> Annotations:
        return self._drop.explain(state, steps, subject, last)

    def has_worsened(self, state: DropState, steps: Steps, subject: Subject) -> bool:
        return self._drop.has_worsened(state, steps, subject)

    def learning(self, state: DropState, now: int) -> Learning | None:
        return self._drop.learning(state, now)

    def outcome(self, state: DropState, steps: Steps, alert: Alert) -> Outcome:
        if state.firing[stream_of(alert.subject, steps.index)]:
            return "withdrawn"  # it goes on as a drop
        return self._drop.outcome(state, steps, alert)
