"""The `alerts` section."""

import re
from typing import Annotated, Literal

from msgspec import UNSET, Meta, UnsetType, field

from prmonitor._config.section import Section, Share, Text
from prmonitor._config.units import Duration, Instant, WindowSpec
from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND


class Floor(Section, frozen=True):
    value: Share = 0.0
    classes: dict[str, Share] = {}
    window: WindowSpec | None = None
    confidence: Annotated[float, Meta(ge=0, lt=1)] = 0.999
    for_: Duration = field(default=Duration(0), name="for")

    def __post_init__(self) -> None:
        if not self.value and not self.classes:
            raise ValueError("a floor needs a `value` above 0, or `classes`")

    def of(self, name: str) -> float:
        return self.classes.get(name, self.value)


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


class Mix(Section, frozen=True):
    severity: Literal["info", "warning", "critical"] = "info"


class Segments(Section, frozen=True):
    tolerance: Share = 0.03


class Estimates(Section, frozen=True):
    tolerance: Share = 0.03


class Ceiling(Section, frozen=True):
    window: WindowSpec | None = None


class Alerts(Section, frozen=True):
    floor: Floor | None = None
    drop: Drop | None = Drop()
    mix: Mix | None = Mix()
    segment: Segments | UnsetType | None = UNSET  # on if there are attributes
    ceiling: Ceiling | None = None
    estimate: Estimates | UnsetType | None = UNSET  # on if `score` is mapped
    notify: Literal["alerts", "incidents"] = "alerts"
    example_url: Text | None = None
    ignore: tuple[Text, ...] = ()
    step: Duration = Duration(10 * SECOND)
    late_after: Duration = Duration(DAY)
    retire_version_after: Duration = Duration(HOUR)
    retire_after: Duration = Duration(2 * DAY)

    def __post_init__(self) -> None:
        if not SECOND <= self.step <= DAY:
            raise ValueError("step must be between 1s and 1d")
        if min(self.retire_after, self.retire_version_after) < self.step:
            raise ValueError("retire_after and retire_version_after must be at least one step")
        if self.example_url and not re.match(r"https?://[^/{]+/.*\{id\}", self.example_url):
            raise ValueError("example_url must look like https://tickets.example.com/{id}")
        if self.ceiling and not self.floor:
            raise ValueError("the ceiling rule needs a floor to compare with")
