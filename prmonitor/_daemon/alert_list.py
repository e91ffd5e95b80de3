"""The alerts that the daemon has made public, which stand still while a backlog is read."""

import logging
from collections import deque

from prmonitor._alerts.alert import Alert, Identity

log = logging.getLogger(__name__)


class AlertList:
    def __init__(self, firing: list[Alert], resolved: list[Alert]) -> None:
        self.firing = {alert.identity: alert for alert in firing}
        self.resolved = deque(resolved, maxlen=500)

    def update(self, firing: list[Alert], ended: list[Alert]) -> bool:
        """Says whether any alert has started or ended."""
        before, self.firing = self.firing, {alert.identity: alert for alert in firing}
        shown = set(map(_episode, before.values()))
        if not ended and shown == set(map(_episode, firing)):
            return False
        known = {_episode(alert): alert for alert in self.resolved}
        for alert in ended:
            if _episode(alert) not in known:
                seen = _episode(alert) in shown
                _announce("resolved" if seen else "fired and has since resolved", alert)
            known[_episode(alert)] = alert
        for alert in before.values():
            # Judged on an open step, and not borne out by the rest of that step.
            if alert.identity not in self.firing and _episode(alert) not in known:
                known[_episode(alert)] = alert.ended(alert.finding.at, "withdrawn")
                _announce("resolved", known[_episode(alert)])
        for alert in firing:
            known.pop(_episode(alert), None)
            if _episode(alert) not in shown:
                _announce("firing", alert)
        self.resolved = deque(known.values(), self.resolved.maxlen)
        return True


def _episode(alert: Alert) -> tuple[Identity, int]:
    return alert.identity, alert.started_at


def _announce(state: str, alert: Alert) -> None:
    level = logging.WARNING if state == "firing" else logging.INFO
    how = f"{alert.rule}, {alert.outcome}" if alert.outcome else alert.rule
    extra = {"alert": alert.to_json()}
    log.log(level, "alert %s (%s): %s", state, how, alert.finding.message, extra=extra)
