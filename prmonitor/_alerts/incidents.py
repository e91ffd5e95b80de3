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
    Cause,
    Where,
)
from prmonitor._alerts.diagnosis import NEW_CLASS
from prmonitor._alerts.explain import digits_apart, listed, moment
from prmonitor._events.time import DAY, HOUR
from prmonitor._stats.metrics import METRICS

SEVERITIES = ("info", "warning", "critical")
SUMMARY = "A model is making more errors than it should, or cannot be watched."
_TOGETHER = HOUR  # onsets this near are never told apart


def incident_id(*origin: object) -> str:
    digest = hashlib.sha256(repr(origin).encode()).digest()
    return base64.b32encode(digest[:5]).decode().lower()


def assigned(new: list[Alert], others: Iterable[Alert]) -> list[Alert]:
    """Gives incidents to alerts that start together.

    Each joins an alert that has one of its keys and may have begun when it did: the nearest in
    onset, if there are several. An id does not name the first alert, which may differ between an
    open step and the whole one.
    """
    known, result, opened = sorted(others, key=by_start), [], 0
    left = {alert.identity: alert.incident for alert in known if alert.outcome == "worsened"}
    # One with many keys may be all that links two others.
    for alert in sorted(new, key=lambda a: (-len(a.annotations.cause.keys), a.identity)):
        since = alert.annotations.since
        related = (
            other
            for other in known
            if _may_share(alert.annotations.cause, other.annotations.cause)
            and other.incident != left.get(alert.identity)
            and _began_together(alert, other)
        )
        if nearest := min(related, key=lambda a: abs(a.annotations.since - since), default=None):
            incident = nearest.incident
        else:
            incident = incident_id(alert.segment.model, alert.started_at, alert.horizon, opened)
            opened += 1
        result.append(replace(alert, incident=incident))
        known.append(result[-1])
    return result


def merged(own: Collection[Alert], others: Iterable[Alert]) -> list[Alert]:
    """Incidents that began together and have come to name one value are one, under the oldest id.

    An alert may fire before its labels can say where its fall lies.
    """
    kept: list[Incident] = []
    into: dict[str, str] = {}
    for incident in (each for each in incidents([*own, *others]) if each.where):
        same = (
            older.id
            for older in kept
            if older.where == incident.where and _began_together(incident.lead, older.lead)
        )
        if older := next(same, None):
            into[incident.id] = older
        else:
            kept.append(incident)
    return [
        replace(a, incident=into[a.incident], merged_from=(*a.merged_from, a.incident))
        if a.incident in into
        else a
        for a in own
    ]


def _may_share(new: Cause, old: Cause) -> bool:
    """A fall that cannot yet be placed may lie where another has been."""
    return not set(new.keys).isdisjoint(old.keys) or ((SPREAD, "", "") in new.keys and old.is_wide)


def _began_together(new: Alert, old: Alert) -> bool:
    if old.rule == "floor" and new.rule != "floor":  # it can be an effect, and never a cause
        return old.annotations.since >= new.annotations.since - _TOGETHER
    (earliest, latest), (their_earliest, their_latest) = _onset_range(new), _onset_range(old)
    return earliest <= their_latest and their_earliest <= latest


def _onset_range(alert: Alert) -> tuple[int, int]:
    """The longer a fall took to show, the less sure is its date. A floor is breached after it."""
    since, found = alert.annotations.since, alert.started_at - alert.horizon
    doubt = DAY if alert.rule == "floor" else _TOGETHER + 2 * max(found - since, 0)
    return since - doubt, found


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

    @property
    def merged_ids(self) -> list[str]:
        """Those of the incidents that have become part of this one."""
        return sorted({id_ for alert in self.alerts for id_ in alert.merged_from})

    @cached_property
    def lead(self) -> Alert:
        """The alert nearest to the cause: the widest, or else the one with the most extra errors.

        A precision is a side effect where its own class is being missed, or just one or two others.
        """
        missed = {alert.class_name for alert in self.alerts if alert.metric == "recall"}

        def weight(alert: Alert) -> tuple[bool, bool, bool, float]:
            said = alert.annotations
            sources = {name for kind, _, name in said.cause.keys if kind == MISSED}
            side_effect = alert.metric == "precision" and bool(sources & missed) and len(missed) < 3
            extra_errors = (said.expected - said.value) * said.support
            return (
                alert.severity != "info",
                alert.metric == "accuracy",
                not side_effect,
                extra_errors,
            )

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
        if not self.cause:
            return found.message
        subject = f"{lead.metric} of {lead.class_name}" if lead.metric in METRICS else lead.metric
        subject = f"weighted {subject}" if lead.rule == "weighted" else subject
        digits, others = digits_apart(found.value, found.expected), len(self.alerts) - 1
        more = f", with {others} more alert{'s' * (others > 1)}" if others else ""
        return (
            f"{self.model}: {self.cause}: {subject} is {found.value:.{digits}f} against "
            f"{found.expected:.{digits}f} since {moment(found.since)} ({lead.rule}{more})."
        )

    def labels(self) -> dict[str, str]:
        return {"model": self.model, "incident": self.id, "severity": self.severity}

    @property
    def cause(self) -> str | None:
        """None where the lead is not about errors, and its own sentence says it all."""
        if self.lead.metric not in (*METRICS, "accuracy"):
            return None
        keys = self.lead.annotations.cause.keys
        named = {kind: [n for k, _, n in keys if k == kind] for kind, _, _ in keys}
        missed, takes = named.get(MISSED, []), named.get(TAKES, [])
        if self.lead.annotations.diagnosis == NEW_CLASS:
            return f"{self.lead.class_name} is a new class, and is being missed"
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
