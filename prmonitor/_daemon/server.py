"""The HTTP routes that read."""

import asyncio
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec
from aiohttp import web

from prmonitor._clock import wall_time
from prmonitor._core.monitor import Snapshot
from prmonitor._daemon import comparison, incidents, ingest, page
from prmonitor._daemon.access import guard
from prmonitor._daemon.published import Published
from prmonitor._daemon.running import Running
from prmonitor._daemon.scrape import scrape
from prmonitor._daemon.streaming import stream
from prmonitor._views.exposition import CONTENT_TYPE
from prmonitor._views.incidents import incidents_json
from prmonitor._views.report import Json, models_report, worst_first


def make_app(daemon: Running, host: str) -> web.Application:
    app = web.Application(middlewares=[guard(daemon.config.http, host)])
    _add_routes(app, daemon)
    ingest.add_routes(app, daemon)
    incidents.add_routes(app, daemon)
    comparison.add_routes(app, daemon)
    page.add_routes(app, daemon)
    return app


def _add_routes(app: web.Application, daemon: Running) -> None:
    scrapes, reports = asyncio.Semaphore(2), asyncio.Semaphore(1)

    async def metrics(request: web.Request) -> web.StreamResponse:
        async with scrapes:
            return await stream(request, scrape(daemon, wall_time()), CONTENT_TYPE)

    async def healthy(_: web.Request) -> web.Response:
        return _verdict(daemon.turning(), "healthy", "the ingest loop has stalled")

    async def ready(_: web.Request) -> web.Response:
        return _verdict(
            daemon.published.ready, "ready", "waiting for Kafka, or reading its backlog"
        )

    async def report(request: web.Request) -> web.StreamResponse:
        async with reports:
            parts = _report(daemon.published, dict(request.query))
            return await stream(request, parts, "application/json")

    async def alerts(_: web.Request) -> web.Response:
        return await asyncio.to_thread(_alerts, daemon.published)

    async def rejects(_: web.Request) -> web.Response:
        state = daemon.published
        found = await asyncio.to_thread(daemon.warnings.current)
        warnings = [{"kind": kind, "message": message} for kind, message in found]
        return _json(
            {"counts": state.rejected, "last": state.last_rejects[::-1], "warnings": warnings}
        )

    app.router.add_get("/metrics", metrics)
    app.router.add_get("/-/healthy", healthy)
    app.router.add_get("/-/ready", ready)
    app.router.add_get("/api/v1/report", report)
    app.router.add_get("/api/v1/alerts", alerts)
    app.router.add_get("/api/v1/rejects", rejects)


def _report(state: Published, query: dict[str, str]) -> Iterator[bytes]:
    snapshot = state.snapshot
    windows = {spec.name: spec for spec in snapshot.config.windows}
    name = query.get("window", snapshot.config.middle_window.name)
    if name not in windows:
        raise web.HTTPBadRequest(text=f"no such window; there are {', '.join(windows)}\n")
    most = query.get("confusions", str(snapshot.config.metrics.confusions))
    if not (most.isascii() and most.isdigit() and len(most) < 10):
        raise web.HTTPBadRequest(text="confusions must be a whole number\n")
    if "model" in query:
        snapshot = _only(snapshot, query["model"])
    models, now = list[Json](), wall_time()
    for model in sorted({*snapshot.models, *snapshot.intake}):  # as objects they are bulky
        for entry in models_report(_only(snapshot, model), windows[name], now, int(most)):
            models.append({"worst": entry["worst"], "text": msgspec.json.encode(entry)})
    head = {
        "accepted": sum(model.counts.position for model in snapshot.models.values()),
        "rejected": sum(state.rejected.values()),
        "window": name,
        "windows": list(windows),
    }
    yield msgspec.json.encode(head)[:-1] + b',"models":['
    for place, entry in enumerate(worst_first(models)):
        yield b"," * bool(place) + entry["text"]
    yield b"]}"


def _only(snapshot: Snapshot, model: str) -> Snapshot:
    models, intake = (
        {model: views[model]} if model in views else {}
        for views in (snapshot.models, snapshot.intake)
    )
    return replace(snapshot, models=models, intake=intake)


def _alerts(state: Published) -> web.Response:
    firing = sorted(state.firing, key=lambda alert: (alert.finding.value, alert.identity))
    newest = incidents_json((*firing, *state.resolved), state.snapshot.config)[::-1]
    return _json(
        {
            "alerts": [alert.to_json() for alert in firing],
            "resolved": [alert.to_json() for alert in reversed(state.resolved)],
            "incidents": [each for each in newest if not each["resolved_at"]],
            "resolved_incidents": [each for each in newest if each["resolved_at"]],
            "backlog": state.backlog,
        }
    )


def _json(value: Any) -> web.Response:
    headers = {"X-Content-Type-Options": "nosniff"}
    body = msgspec.json.encode(value)
    return web.Response(body=body, content_type="application/json", headers=headers)


def _verdict(good: bool, yes: str, no: str) -> web.Response:
    return web.Response(status=200 if good else 503, text=f"{yes if good else no}\n")
