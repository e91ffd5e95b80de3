"""Incidents and examples as JSON-ready values."""

from collections.abc import Iterable
from typing import Any
from urllib.parse import quote

from prmonitor._alerts.alert import Alert
from prmonitor._alerts.incidents import Incident, incidents
from prmonitor._config.schema import Config
from prmonitor._events.time import rfc3339
from prmonitor._measures.examples import Example


def incidents_json(alerts: Iterable[Alert], config: Config) -> list[dict[str, Any]]:
    return [incident_json(incident, config) for incident in incidents(alerts)]


def incident_json(incident: Incident, config: Config) -> dict[str, Any]:
    where, end = incident.where, incident.resolved_at
    return {
        "id": incident.id,
        "model": incident.model,
        "started_at": rfc3339(incident.started_at),
        "resolved_at": None if end is None else rfc3339(end),
        "since": rfc3339(incident.since),
        "severity": incident.severity,
        "message": incident.message,
        "alerts": [alert.to_json() for alert in incident.alerts],
        "where": where and {"attribute": where[0], "value": where[1]},
        "examples": [example_json(each, incident.model, config) for each in incident.examples],
    }


def example_json(example: Example, model: str, config: Config) -> dict[str, Any]:
    template = config.model(model).alerts.example_url
    return {
        "id": example.id,
        "timestamp": rfc3339(example.time),
        "label": example.label,
        "prediction": example.prediction,
        "version": example.version or None,
        "score": example.score,
        "attributes": dict(example.attributes),
        "url": template and template.replace("{id}", quote(example.id, safe="")),
    }
