"""Alerts of one model that share a cause."""

import base64
import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property

from msgspec.structs import replace

from prmonitor._aggregate.accumulators.examples import Example
from prmonitor._alerts.alert import (
    MISSED,
    MOST_EXAMPLES,
    SPREAD,
    TAKES,
    VALUE,
    VERSION,
    Alert,
    GroupingKey,
    Where,
)
from prmonitor._alerts.explain import digits_apart, listed, moment
from prmonitor._stats.metrics import METRICS

SEVERITIES = ("info", "warning", "critical")
SUMMARY = "A model is making more errors than it should."


def incident_id(*origin: object) -> str:
    digest = hashlib.sha256(repr(origin).encode()).digest()
    return base64.b32encode(digest[:5]).decode().lower()


def assigned(new: list[Alert], firing: Iterable[Alert], age: int) -> list[Alert]:
    """Alerts that start together. Each joins the oldest incident that has one of its keys.

    An id does not name the first alert, which may differ between an open step and the whole one.
    """
    known: dict[GroupingKey, str] = {}
    for alert in sorted(firing, key=by_start, reverse=True):
        known |= dict.fromkeys(alert.annotations.cause.keys, alert.incident)
    result, opened = [], 0
    # One with many keys may be all that links two others.
    for alert in sorted(new, key=lambda a: (-len(a.annotations.cause.keys), a.identity)):
        keys = alert.annotations.cause.keys
        incident = next((known[key] for key in keys if key in known), None)
        if incident is None:
            incident = incident_id(alert.segment.model, alert.started_at, age, opened)
            opened += 1
        known = dict.fromkeys(keys, incident) | known
        result.append(replace(alert, incident=incident))
    return result


def merged(own: Collection[Alert], others: Iterable[Alert]) -> list[Alert]:
    """Incidents that have come to name the same value are one, under the oldest's id.

    An alert may fire before its labels can say where its fall lies.
    """
    oldest: dict[Where, str] = {}
    ids = {
        incident.id: oldest.setdefault(incident.where, incident.id)
        for incident in incidents([*own, *others])
        if incident.where
    }
    return [replace(alert, incident=ids.get(alert.incident, alert.incident)) for alert in own]


@dataclass(frozen=True)
class Incident:
    id: str
    alerts: list[Alert]  # oldest first, with those that have ended

    @property
    def model(self) -> str:
        return self.alerts[0].segment.model

    @property
    def started_at(self) -> int:
        return self.alerts[0].started_at

    @property
    def since(self) -> int:
        return min(alert.annotations.since for alert in self.alerts)

    @property
    def resolved_at(self) -> int | None:
        ends = [alert.resolved_at for alert in self.alerts if alert.resolved_at is not None]
        return max(ends) if len(ends) == len(self.alerts) else None

    @property
    def severity(self) -> str:
        """It never falls, since a receiver would take that for a new incident."""
        return max((alert.severity for alert in self.alerts), key=SEVERITIES.index)

    @cached_property
    def lead(self) -> Alert:
        """The widest alert, or else the one with the most extra errors."""

        def weight(alert: Alert) -> tuple[bool, float]:
            found = alert.annotations
            return alert.metric not in METRICS, (found.expected - found.value) * found.support

        return max(self.alerts, key=weight)

    @cached_property
    def where(self) -> Where | None:
        named = Counter(alert.annotations.cause.where for alert in self.alerts)
        commonest, times = named.most_common(1)[0]
        return self.lead.annotations.cause.where or (
            commonest if times > named.total() / 2 else None
        )

    @property
    def examples(self) -> list[Example]:
        found = {each for alert in self.alerts for each in alert.annotations.cause.examples}
        inside = (each for each in found if not self.where or self.where in each.attributes)
        return sorted(inside, key=lambda each: each[:5], reverse=True)[:MOST_EXAMPLES]

    @property
    def message(self) -> str:
        lead, found = self.lead, self.lead.annotations
        subject = f"{lead.metric} of {lead.class_name}" if lead.metric in METRICS else lead.metric
        digits, others = digits_apart(found.value, found.expected), len(self.alerts) - 1
        more = f", with {others} more alert{'s' * (others > 1)}" if others else ""
        return (
            f"{self.model}: {self._cause()}: {subject} is {found.value:.{digits}f} against "
            f"{found.expected:.{digits}f} since {moment(found.since)} ({lead.rule}{more})."
        )

    def labels(self) -> dict[str, str]:
        return {"model": self.model, "incident": self.id, "severity": self.severity}

    def _cause(self) -> str:
        keys = self.lead.annotations.cause.keys
        named = {kind: [n for k, _, n in keys if k == kind] for kind, _, _ in keys}
        missed, takes = named.get(MISSED, []), named.get(TAKES, [])
        if self.where:
            return "errors have grown where {} is {}".format(*self.where)
        if VERSION in named:
            return f"version {named[VERSION][0]} is worse than the others"
        if SPREAD in named or VALUE in named:
            return "many classes are worse"
        if self.lead.rule == "mix":
            return self.lead.annotations.diagnosis
        if set(missed) & set(takes):
            return f"{listed(sorted({*missed, *takes}))} are being swapped"
        if missed and takes:
            verb = "are" if missed[1:] else "is"
            return f"{listed(missed)} {verb} being taken for {listed(takes)}"
        if takes:
            return f"other classes are being taken for {takes[0]}"
        return f"{self.lead.class_name} is being missed"


def incidents(alerts: Iterable[Alert]) -> list[Incident]:
    """Oldest first."""
    members = defaultdict(list)
    for alert in sorted(alerts, key=by_start):
        members[alert.incident].append(alert)
    return [Incident(*each) for each in members.items()]


def by_start(alert: Alert) -> tuple[object, ...]:
    return alert.started_at, alert.identity
