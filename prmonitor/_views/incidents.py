"""Incidents and examples as JSON-ready values, and as series."""

import heapq
from collections.abc import Collection, Iterable
from typing import Any
from urllib.parse import quote

import numpy as np

from prmonitor._alerts.alert import Alert
from prmonitor._alerts.incidents import Incident, incidents, open_incidents
from prmonitor._config.schema import Config
from prmonitor._core.monitor import Snapshot
from prmonitor._events.time import rfc3339
from prmonitor._measures.examples import Example, Examples
from prmonitor._views.exposition import Exposition, Family, label_text

INCIDENT_FAMILIES = {
    "incident": Family("gauge", "1 while any alert of the incident is firing."),
    "incident_info": Family("gauge", "The sentence of an open incident."),
    "alert_incident": Family("gauge", "The incident that a firing alert belongs to."),
}
_MOST_SHOWN = 100


def write_incidents(out: Exposition, firing: Collection[Alert], ended: Iterable[Alert]) -> None:
    for incident in open_incidents(firing, ended):
        out.add("incident", label_text(incident.labels()), 1)
        out.add("incident_info", label_text(incident.labels() | {"message": incident.message}), 1)
    for alert in firing:
        out.add("alert_incident", label_text(alert.labels() | {"incident": alert.incident}), 1)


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


def recent_examples(
    snapshot: Snapshot, model: str | None, class_name: str | None
) -> list[dict[str, Any]]:
    """The newest that any window holds, with that class on either side."""
    found: set[tuple[Example, str]] = set()
    for name, view in snapshot.models.items():
        layout, windows = view.counts.layout, view.counts.windows.values()
        wanted = np.array([*(class_name in (None, each) for each in layout.names), False])
        tallies = (t for w in windows for t in w.buckets.values() if model in (None, name))
        for held in (tally[Examples] for tally in tallies if Examples in tally):
            slots = held.errors[1:]
            alive = np.append(layout.owned, True)[slots].all(axis=0)
            chosen = wanted[slots].any(axis=0) & alive
            found |= {(each, name) for each in held.named(chosen, layout.owners)}
    newest = heapq.nlargest(_MOST_SHOWN, found, key=lambda pair: (pair[0][:5], pair[1]))
    return [{"model": name} | example_json(each, name, snapshot.config) for each, name in newest]
