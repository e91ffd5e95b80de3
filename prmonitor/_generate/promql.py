"""Pieces of PromQL in which users' names stay text."""

import json
import re
from collections.abc import Iterable
from typing import NamedTuple

from prmonitor._config.events import label_name
from prmonitor._config.schema import Config
from prmonitor._config.units import Duration
from prmonitor._views.exposition import PREFIX


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)  # PromQL has no surrogate pairs


def any_of(names: Iterable[str]) -> str:
    """A quoted pattern that matches just those names."""
    # PromQL takes U+FFFD for broken UTF-8, and a rule's own escape of it is undone before it runs.
    return quoted("|".join(map(re.escape, sorted(names))).replace("\ufffd", r"\x{fffd}"))


def selector(name: str, *matchers: str) -> str:
    """Empty matchers are left out."""
    inside = ", ".join(filter(None, matchers))
    return f"{name}{{{inside}}}" if inside else name


def group_labels(config: Config) -> list[str]:
    """The labels that `group_by` adds, on any topic."""
    return sorted({label_name(field) for events in config.mappings for field in events.group_by})


# The replicas of one deployment agree on these. Alerts keep no other target label, so two replicas
# give one alert whatever else service discovery attaches.
DEPLOYMENT = "job, namespace"
REPLICA = f"{DEPLOYMENT}, instance"


class AlertingRule(NamedTuple):
    name: str
    expr: str
    summary: str
    description: str
    severity: str = "warning"  # or none, if `expr` gives it
    lasting: int = 0  # milliseconds for which `expr` must hold
    more: tuple[tuple[str, str], ...] = ()  # further annotations

    def to_yaml(self) -> dict[str, object]:
        return {
            "alert": self.name,
            "expr": self.expr,
            **({"for": str(Duration(self.lasting))} if self.lasting else {}),
            **({"labels": {"severity": self.severity}} if self.severity else {}),
            "annotations": {
                "summary": self.summary,
                "description": self.description,
                **dict(self.more),
                "runbook": f"docs/runbook.md#{self.name.lower()}",
            },
        }


class Scope(NamedTuple):
    """One scrape job, or all of them."""

    job: str | None

    def select(self, name: str, *matchers: str) -> str:
        return selector(name, f"job={quoted(self.job)}" if self.job else "", *matchers)

    def metric(self, name: str, *matchers: str) -> str:
        return self.select(PREFIX + name, *matchers)

    def last(self, name: str, *matchers: str, within: str = "5m") -> str:
        """One failed scrape ends a plain selector's series, and with it the alert."""
        return f"last_over_time({self.metric(name, *matchers)}[{within}])"
