"""The routes for someone who has been paged: examples, the runbook, and accepting."""

import asyncio
from typing import Any

from aiohttp import web

from prmonitor._daemon.checkpoints import Now
from prmonitor._daemon.engine import Engine, NotDurable
from prmonitor._daemon.running import Running
from prmonitor._views.incidents import recent_examples
from prmonitor._views.runbook import runbook_page

_PLAIN = {"X-Content-Type-Options": "nosniff"}


def add_routes(app: web.Application, daemon: Running) -> None:
    async def examples(request: web.Request) -> web.Response:
        wanted = request.query.get("model"), request.query.get("class")
        found = await asyncio.to_thread(recent_examples, daemon.published.snapshot, *wanted)
        return web.json_response({"examples": found}, headers=_PLAIN)

    async def runbook(_: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
        return web.Response(text=runbook_page(), content_type="text/html", headers=headers)

    async def accept(request: web.Request) -> web.Response:
        incident, state = request.match_info["id"], daemon.published
        if state.backlog:
            raise _later("a backlog is being read")
        if not any(alert.incident == incident for alert in (*state.firing, *state.resolved)):
            raise web.HTTPNotFound(text="no such incident\n")
        try:
            job = daemon.loop.submit(lambda engine, now: _accept(engine, now, incident))
            return web.json_response(await asyncio.wrap_future(job), headers=_PLAIN)
        except NotDurable as error:
            raise _later(str(error)) from None

    app.router.add_get("/api/v1/examples", examples)
    app.router.add_get("/runbook", runbook)
    app.router.add_post("/api/v1/incidents/{id}/accept", accept)


def _accept(engine: Engine, now: Now, incident: str) -> dict[str, Any]:
    # After a crash the journal is run before Kafka is read again, so the incident must be saved.
    if not engine.save(now):
        raise NotDurable("the state cannot be saved")
    engine.command(now, "accept", incident)
    state = engine.publisher.published
    return {
        "id": incident,
        "accepted": sum(a.incident == incident and a.outcome == "accepted" for a in state.resolved),
        "firing": [alert.to_json() for alert in state.firing if alert.incident == incident],
    }


def _later(why: str) -> web.HTTPException:
    text = f"nothing was accepted, so ask again later: {why}\n"
    return web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "5"})
