"""What direct delivery tells Alertmanager."""

from typing import NamedTuple

from prmonitor._alerts.incidents import SUMMARY, open_incidents
from prmonitor._daemon.published import Published

Labels = tuple[tuple[str, str], ...]


class Notice(NamedTuple):
    name: str
    severity: str
    annotations: dict[str, str]
    started_at: int


def notices(state: Published) -> dict[Labels, Notice]:
    """All that is firing, by its labels. One that leaves this is sent as resolved."""
    config, found = state.snapshot.config, {}
    for alert in state.firing:
        if config.model(alert.segment.model).alerts.notify == "alerts":
            name = f"Prmonitor{alert.rule.capitalize()}"
            words = {
                "summary": alert.summary,
                "description": alert.finding.message,
                "diagnosis": alert.finding.diagnosis,
            } | config.http.links(name, alert.incident)
            found[(*alert.labels().items(),)] = Notice(
                name, alert.severity, words, alert.started_at
            )
    for incident in open_incidents(state.firing, state.resolved):
        if (
            config.model(incident.model).alerts.notify == "incidents"
            and incident.severity != "info"
        ):
            name = "PrmonitorIncident"
            words = {"summary": SUMMARY, "description": incident.message}
            words |= config.http.links(name, incident.id)
            notice = Notice(name, incident.severity, words, incident.started_at)
            found[(*incident.labels().items(),)] = notice
    return found
