"""The life of every alert: firing, firing early, ended, and published."""

import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Literal, NamedTuple

from msgspec import Struct

from prmonitor._alerts.alert import Alert, Identity, Outcome
from prmonitor._events.time import NEVER

Scope = tuple[str, bool]  # a model, and whether its rules on pairs or those on all predictions
Firing = Mapping[Identity, Alert]
_NONE: Firing = {}


class Transition(NamedTuple):
    """An alert that has started or ended since the last publication."""

    what: Literal["firing", "resolved", "fired and has since resolved"]
    alert: Alert


class StoredAlerts(Struct):
    # As of the closed steps, by horizon.
    firing: dict[Scope, dict[int, dict[Identity, Alert]]] = {}
    ended: list[Alert] = []  # since the last publication
    # With a join: the time of the predictions at which each last ended, and at which horizon.
    last_end: dict[Scope, dict[Identity, tuple[int, int]]] = {}
    published: tuple[Alert, ...] = ()
    resolved: tuple[Alert, ...] = ()  # published too, oldest first


class AlertStore:
    """Evaluators write to it. Everyone else sees only what it has published.

    An alert that fires *early* comes from a step that is still open. It stands in for the closed
    steps' alerts at horizon 0 until that step closes, and is not stored.
    """

    def __init__(self, stored: StoredAlerts, most_resolved: int = sys.maxsize) -> None:
        self.stored, self._most_resolved = stored, most_resolved
        self._early: dict[Scope, Firing] = {}
        self.aged_out: list[Alert] = []  # of `resolved`, until the history takes them
        self.revision, self._published_revision = 1, 0

    def at(self, scope: Scope, horizon: int) -> Firing:
        """As of the closed steps."""
        return self.stored.firing.get(scope, {}).get(horizon, _NONE)

    def elsewhere(self, scope: Scope, horizon: int) -> list[Alert]:
        others = self.stored.firing.get(scope, {}).items()
        return [alert for other, own in others if other != horizon for alert in own.values()]

    def firing(self, scope: Scope) -> dict[Identity, Alert]:
        """At all horizons, early ones included."""
        prompt = self._early.get(scope, self.at(scope, 0))
        return {**prompt, **{alert.identity: alert for alert in self.elsewhere(scope, 0)}}

    def silent_until(self, scope: Scope, horizon: int, identity: Identity) -> int:
        """The time up to which a fall at this horizon is one that another has already raised.

        A later horizon sees the same fall later, and its end later too.
        """
        if any(alert.identity == identity for alert in self.elsewhere(scope, horizon)):
            return -NEVER
        ended_at, other = self.stored.last_end.get(scope, {}).get(identity, (NEVER, horizon))
        return ended_at + horizon if other < horizon else NEVER

    def update(self, scope: Scope, horizon: int, firing: Firing, ended: Iterable[Alert]) -> None:
        """After closed steps."""
        if firing is not self.at(scope, horizon):
            horizons = self.stored.firing.get(scope, {}) | {horizon: dict(firing)}
            self.stored.firing[scope] = {at: own for at, own in horizons.items() if own}
            self.stored.ended += ended
            self.revision += 1

    def update_early(
        self, scope: Scope, firing: Firing | None, ended: Iterable[Alert] = ()
    ) -> None:
        """After the open step was evaluated; or with None, to take that back."""
        before = self._early.pop(scope, None)
        if firing is not None and firing is not self.at(scope, 0):
            self._early[scope] = firing
        self.stored.ended += ended
        self.revision += before is not None or scope in self._early

    def note_ends(self, scope: Scope, horizon: int, ended: Iterable[Alert], keep: int) -> None:
        """For `silent_until`. Ends are remembered for that long."""
        for alert in ended:
            time, known = (alert.resolved_at or 0) - horizon, self.stored.last_end.get(scope, {})
            recent = {identity: end for identity, end in known.items() if end[0] > time - keep}
            self.stored.last_end[scope] = recent | {alert.identity: (time, horizon)}

    def end(
        self, scope: Scope, chosen: Callable[[int, Alert], bool], time: int, outcome: Outcome
    ) -> None:
        """Ends alerts for a reason that is no rule's. They are chosen by horizon and alert."""
        ended: dict[Identity, Alert] = {}
        for horizon, own in list(self.stored.firing.get(scope, {}).items()):
            if gone := {key: alert for key, alert in own.items() if chosen(horizon, alert)}:
                self.update(scope, horizon, {k: a for k, a in own.items() if k not in gone}, ())
                ended |= gone
        if early := self._early.get(scope):
            ended |= {key: alert for key, alert in early.items() if chosen(0, alert)}
            self.update_early(scope, {k: a for k, a in early.items() if k not in ended})
        self.stored.ended += (a.ended(max(time, a.started_at), outcome) for a in ended.values())

    def forget(self, model: str) -> None:
        """For one that is dropped, and has no alert."""
        for by_scope in (self.stored.firing, self.stored.last_end, self._early):
            by_scope.pop((model, True), None)
            by_scope.pop((model, False), None)
        self.revision += 1

    def delete(self, model: str) -> None:
        """Every alert of that model goes, as if it had never been."""

        def others(alerts: Iterable[Alert]) -> list[Alert]:
            return [alert for alert in alerts if alert.segment.model != model]

        self.forget(model)
        stored = self.stored
        for horizons in stored.firing.values():
            horizons |= {
                at: {a.identity: a for a in others(own.values())} for at, own in horizons.items()
            }
        stored.published, stored.resolved = (
            (*others(stored.published),),
            (*others(stored.resolved),),
        )
        stored.ended, self.aged_out = others(stored.ended), others(self.aged_out)

    def rewrite(self, change: Callable[[Any], Any]) -> None:
        """Passes all that holds alerts through a function that leaves their identities alone."""
        self.stored, self._early = change(self.stored), change(self._early)
        self.revision += 1

    def publish(self) -> list[Transition]:
        """Makes the alerts as they now stand the public ones."""
        if self._published_revision == self.revision:
            return []
        stored, scopes = self.stored, {**self.stored.firing, **self._early}
        firing = [alert for scope in scopes for alert in self.firing(scope).values()]
        resolved = {_episode(alert): alert for alert in stored.resolved}
        transitions = list(_settle(stored.published, firing, stored.ended, resolved))
        stored.published, stored.ended = tuple(firing), []
        self.aged_out += list(resolved.values())[: -self._most_resolved]
        stored.resolved = tuple(resolved.values())[-self._most_resolved :]
        self._published_revision = self.revision = self.revision + 1
        return transitions


def _settle(
    shown: tuple[Alert, ...],
    firing: list[Alert],
    ended: list[Alert],
    resolved: dict[tuple[Identity, int], Alert],
) -> Iterator[Transition]:
    """Updates `resolved`. An alert that ended early ends again when its step closes, or goes on."""
    before, now = set(map(_episode, shown)), set(map(_episode, firing))
    identities = {alert.identity for alert in firing}
    for alert in ended:
        if _episode(alert) not in resolved and _episode(alert) not in now:
            seen = _episode(alert) in before
            yield Transition("resolved" if seen else "fired and has since resolved", alert)
        resolved[_episode(alert)] = alert
    for alert in shown:
        # It fired early, and the rest of its step did not bear that out.
        if alert.identity not in identities and _episode(alert) not in resolved:
            resolved[_episode(alert)] = alert.ended(alert.annotations.at, "withdrawn")
            yield Transition("resolved", resolved[_episode(alert)])
    for alert in firing:
        resolved.pop(_episode(alert), None)
        if _episode(alert) not in before:
            yield Transition("firing", alert)


def _episode(alert: Alert) -> tuple[Identity, int]:
    return alert.identity, alert.started_at
