"""The HTTP routes that read."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import msgspec
from aiohttp import web

from prmonitor._clock import wall_time
from prmonitor._config.schema import Config
from prmonitor._daemon.access import guard
from prmonitor._daemon.engine import Engine, Published
from prmonitor._daemon.ingest import Ingest
from prmonitor._daemon.page import add_page_routes
from prmonitor._sources.kafka.reader import KafkaStatus
from prmonitor._views.exposition import CONTENT_TYPE
from prmonitor._views.report import models_report


def make_app(
    config: Config,
    host: str,
    engine: Engine,
    scrape: Callable[[], bytes],
    turning: Callable[[], bool],
    kafka: Callable[[], KafkaStatus | None],
) -> web.Application:
    async def metrics(_: web.Request) -> web.Response:
        body = await asyncio.to_thread(scrape)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE})

    async def healthy(_: web.Request) -> web.Response:
        return _verdict(turning(), "healthy", "the ingest loop has stalled")

    async def ready(_: web.Request) -> web.Response:
        return _verdict(
            engine.published.ready, "ready", "waiting for Kafka, or reading its backlog"
        )

    async def report(request: web.Request) -> web.Response:
        return await asyncio.to_thread(_report, engine.published, dict(request.query))

    async def alerts(_: web.Request) -> web.Response:
        return await asyncio.to_thread(_alerts, engine.published)

    async def rejects(_: web.Request) -> web.Response:
        state = engine.published
        return _json({"counts": state.rejected, "last": state.last_rejects[::-1]})

    async def no_ingest(_: web.Request) -> web.Response:
        raise web.HTTPForbidden(text="http.ingest is off\n")

    app = web.Application(
        middlewares=[guard(config.http, host)], client_max_size=config.limits.request_bytes
    )
    app.router.add_get("/metrics", metrics)
    app.router.add_get("/-/healthy", healthy)
    app.router.add_get("/-/ready", ready)
    app.router.add_get("/api/v1/report", report)
    app.router.add_get("/api/v1/alerts", alerts)
    app.router.add_get("/api/v1/rejects", rejects)
    post = Ingest(config, engine).post if config.http.ingest else no_ingest
    app.router.add_post("/api/v1/events", post)
    add_page_routes(app, lambda: engine.published.snapshot, kafka)
    return app


def _report(state: Published, query: dict[str, str]) -> web.Response:
    snapshot = state.snapshot
    windows = {spec.name: spec for spec in snapshot.config.windows}
    name = query.get("window", snapshot.config.middle_window.name)
    if name not in windows:
        raise web.HTTPBadRequest(text=f"no such window; there are {', '.join(windows)}\n")
    most = query.get("confusions", str(snapshot.config.metrics.confusions))
    if not (most.isascii() and most.isdigit() and len(most) < 10):
        raise web.HTTPBadRequest(text="confusions must be a whole number\n")
    if "model" in query:
        chosen = {name: view for name, view in snapshot.models.items() if name == query["model"]}
        snapshot = replace(snapshot, models=chosen)
    models = models_report(snapshot, windows[name], wall_time(), int(most))
    return _json(
        {
            "accepted": sum(model.counts.position for model in snapshot.models.values()),
            "rejected": sum(state.rejected.values()),
            "window": name,
            "windows": list(windows),
            "models": models,
        }
    )


def _alerts(state: Published) -> web.Response:
    firing = sorted(state.firing, key=lambda alert: (alert.finding.value, alert.identity))
    return _json(
        {
            "alerts": [alert.to_json() for alert in firing],
            "resolved": [alert.to_json() for alert in reversed(state.resolved)],
            "backlog": state.backlog,
        }
    )


def _json(value: Any) -> web.Response:
    headers = {"X-Content-Type-Options": "nosniff"}
    body = msgspec.json.encode(value)
    return web.Response(body=body, content_type="application/json", headers=headers)


def _verdict(good: bool, yes: str, no: str) -> web.Response:
    return web.Response(status=200 if good else 503, text=f"{yes if good else no}\n")
