"""An alert, as it is stored and shown."""

from typing import Literal

import msgspec

from prmonitor._aggregate.accumulators.examples import Example
from prmonitor._events.batch import Segment
from prmonitor._events.time import rfc3339

Outcome = Literal[
    "recovered", "settled", "worsened", "retired", "reconfigured", "withdrawn", "accepted"
]
Identity = tuple[Segment, str, str, str]  # with the rule, the class and the metric
Where = tuple[str, str]  # an attribute or a group, and its value
GroupingKey = tuple[str, str, str]  # its kind, an attribute or nothing, and a class or a value
# The kinds. Each of the first two names a class, and each of the last two a value.
MISSED, TAKES, SPREAD, VERSION, VALUE = "missed", "takes", "spread", "version", "value"
MOST_EXAMPLES = 10


class Cause(msgspec.Struct, frozen=True):
    """What lies behind an alert. Alerts that share a grouping key are one incident."""

    keys: tuple[GroupingKey, ...] = ()
    where: Where | None = None
    examples: tuple[Example, ...] = ()

    @property
    def is_wide(self) -> bool:
        """Whether it may lower any class."""
        return any(kind not in (MISSED, TAKES) for kind, _, _ in self.keys)


class Annotations(msgspec.Struct, frozen=True):
    """What a rule said of an alert, as of `at`."""

    at: int
    since: int
    expected: float  # the baseline, or the floor
    value: float
    interval: tuple[float, float]
    support: int
    drift_ratio: float | None
    diagnosis: str
    message: str
    counters_before: tuple[int, ...] = ()  # the class's lifetime counts at `since`
    cause: Cause = Cause()


class Alert(msgspec.Struct, frozen=True):
    segment: Segment
    rule: str
    class_name: str
    metric: str
    started_at: int
    annotations: Annotations
    severity: str
    resolved_at: int | None = None
    outcome: Outcome | None = None
    incident: str = ""
    first_step: int = -(2**32)  # the number, at its horizon, of the step that raised it
    horizon: int = 0  # the age of the labels that raised it
    fall: int = 1  # 2 for a further fall while the first was open, and so on
    merged_from: tuple[str, ...] = ()  # the incidents that it was in before

    @property
    def identity(self) -> Identity:
        return self.segment, self.rule, self.class_name, self.metric

    @property
    def subject(self) -> tuple[Segment, str, str]:
        return self.segment, self.class_name, self.metric

    def labels(self) -> dict[str, str]:
        """A further fall has a label of its own, so that receivers take it for a new alert."""
        own = {"rule": self.rule, "class": self.class_name, "metric": self.metric}
        return (
            self.segment.labels()
            | own
            | ({"further_fall": str(self.fall - 1)} if self.fall > 1 else {})
        )

    def ended(self, at: int, outcome: Outcome) -> "Alert":
        return msgspec.structs.replace(self, resolved_at=at, outcome=outcome)

    def to_json(self) -> dict[str, object]:
        said = self.annotations
        return {
            "model": self.segment.model,
            "version": self.segment.version or None,
            "groups": dict(self.segment.groups),
            "rule": self.rule,
            "severity": self.severity,
            "class": self.class_name,
            "metric": self.metric,
            "started_at": rfc3339(self.started_at),
            "resolved_at": None if self.resolved_at is None else rfc3339(self.resolved_at),
            "fall": self.fall,
            "outcome": self.outcome,
            "since": rfc3339(said.since),
            "as_of": rfc3339(said.at),
            "expected": said.expected,
            "value": said.value,
            "interval": said.interval,
            "support": said.support,
            "drift_ratio": said.drift_ratio,
            "diagnosis": said.diagnosis,
            "message": said.message,
            "incident": self.incident,
        }


def alert_name(rule: str) -> str:
    """As Alertmanager sees it, by either route."""
    return "Prmonitor" + rule.title().replace("_", "")
