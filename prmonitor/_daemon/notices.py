"""What direct delivery tells Alertmanager."""

from typing import NamedTuple

from prmonitor._daemon.published import Published

Labels = tuple[tuple[str, str], ...]


class Notice(NamedTuple):
    name: str
    severity: str
    annotations: dict[str, str]
    started_at: int


def notices(state: Published) -> dict[Labels, Notice]:
    """All that is firing, by its labels. One that leaves this is sent as resolved."""
    return {
        tuple(alert.labels().items()): Notice(
            f"Prmonitor{alert.rule.capitalize()}",
            alert.severity,
            {
                "summary": alert.summary,
                "description": alert.finding.message,
                "diagnosis": alert.finding.diagnosis,
            },
            alert.started_at,
        )
        for alert in state.firing
    }
