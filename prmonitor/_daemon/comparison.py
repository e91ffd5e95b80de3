"""The route that a rollout polls."""

import asyncio

from aiohttp import web

from prmonitor._core.monitor import Snapshot
from prmonitor._daemon.running import Running
from prmonitor._views.comparison import MARGIN, comparison, shared_period
from prmonitor._views.report import Json


def add_routes(app: web.Application, daemon: Running) -> None:
    async def compare(request: web.Request) -> web.Response:
        result = await asyncio.to_thread(_compare, daemon.published.snapshot, dict(request.query))
        return web.json_response(result, headers={"X-Content-Type-Options": "nosniff"})

    app.router.add_get("/api/v1/compare", compare)


def _compare(snapshot: Snapshot, query: dict[str, str]) -> Json:
    """A candidate that is unknown is `undecided`: a rollout asks before its first label."""
    versions = query.get("baseline"), query.get("candidate")
    if versions[0] is None or versions[1] is None or versions[0] == versions[1]:
        raise web.HTTPBadRequest(text="baseline and candidate must name two versions\n")
    try:
        margin = float(query.get("margin", MARGIN))
    except ValueError:
        margin = -1
    if not 0 <= margin <= 1:
        raise web.HTTPBadRequest(text="margin must be a number from 0 to 1, such as 0.05\n")
    longest = max(snapshot.config.windows, key=lambda spec: (not spec.by_events, spec.length))
    windows = {spec.name: spec for spec in snapshot.config.windows}
    if not (spec := windows.get(query.get("window", longest.name))):
        raise web.HTTPBadRequest(text=f"no such window; there are {', '.join(windows)}\n")
    model = snapshot.models.get(query.get("model", "default"))
    if not model or all(segment.version != versions[0] for segment in model.counts.layout.slots):
        raise web.HTTPNotFound(text="no labelled event has that model and that baseline version\n")
    sides = shared_period(model.counts, spec, versions[0], versions[1])
    return comparison(sides, margin) | {"window": spec.name}
