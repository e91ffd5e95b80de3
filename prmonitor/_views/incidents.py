"""Alerts, incidents and examples as JSON-ready values."""

import heapq
from urllib.parse import quote

import numpy as np

from prmonitor._aggregate.accumulators.examples import Example, Examples
from prmonitor._aggregate.aggregate import parts_of
from prmonitor._alerts.incidents import Incident
from prmonitor._config.schema import Config
from prmonitor._events.time import rfc3339
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._views.schema import Json

_MOST_SHOWN = 100


def alerts_json(snapshot: Snapshot) -> Json:
    firing = sorted(snapshot.firing, key=lambda alert: (alert.annotations.value, alert.identity))
    newest = [incident_json(each, snapshot.config) for each in reversed(snapshot.incidents)]
    return {
        "alerts": [alert.to_json() for alert in firing],
        "resolved": [alert.to_json() for alert in reversed(snapshot.resolved)],
        "incidents": [each for each in newest if not each["resolved_at"]],
        "resolved_incidents": [each for each in newest if each["resolved_at"]],
        "backlog": snapshot.backlog,
    }


def incident_json(incident: Incident, config: Config) -> Json:
    where, end = incident.where, incident.resolved_at
    return {
        "id": incident.id,
        "merged_ids": incident.merged_ids,
        "model": incident.model,
        "started_at": rfc3339(incident.started_at),
        "resolved_at": None if end is None else rfc3339(end),
        "since": rfc3339(incident.since),
        "severity": incident.severity,
        "message": incident.message,
        "cause": incident.cause,
        "alerts": [alert.to_json() for alert in incident.alerts],
        "lead": incident.alerts.index(incident.lead),
        "where": where and {"attribute": where[0], "value": where[1]},
        "examples": [example_json(each, incident.model, config) for each in incident.examples],
    }


def example_json(example: Example, model: str, config: Config) -> Json:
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


def recent_examples(snapshot: Snapshot, model: str | None, class_name: str | None) -> list[Json]:
    """The newest that any window holds, with that class on either side."""
    found: set[tuple[Example, str]] = set()
    for name in snapshot.models.keys() if model is None else snapshot.models.keys() & {model}:
        index, windows = snapshot.models[name].index, snapshot.models[name].pairs.windows.values()
        wanted = np.array([*(class_name in (None, each) for each in index.names), False])
        for held in parts_of(Examples, (each for w in windows for each in w.buckets.values())):
            ids = held.errors[1:]
            chosen = (wanted[ids[0]] | wanted[ids[1]]) & np.append(index.used, True)[ids].all(
                axis=0
            )
            found |= {(each, name) for each in held.named(chosen, index)}
    newest = heapq.nlargest(_MOST_SHOWN, found, key=lambda pair: (pair[0][:5], pair[1]))
    return [{"model": name, **example_json(each, name, snapshot.config)} for each, name in newest]
