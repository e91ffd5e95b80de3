"""How a source, an accumulator, a rule or a notifier declares what it adds to /metrics."""

from collections.abc import Mapping
from typing import Literal, NamedTuple


class Family(NamedTuple):
    """A Prometheus metric family. Families are listed by name, without the prefix `prmonitor_`."""

    kind: Literal["gauge", "counter", "histogram"]
    help: str


class Point(NamedTuple):
    """One series of a family. A value of None gives no series."""

    family: str
    labels: Mapping[str, str]
    value: float | None


def gauges(**helps: str) -> dict[str, Family]:
    return {name: Family("gauge", text) for name, text in helps.items()}


def counters(**helps: str) -> dict[str, Family]:
    return {name: Family("counter", text) for name, text in helps.items()}
