"""The routes of the live page. Those under /page/ are its own, and no public interface."""

import asyncio
from collections.abc import Callable
from functools import partial

import msgspec
from aiohttp import web

from prmonitor._clock import wall_time
from prmonitor._config.units import Instant, WindowSpec
from prmonitor._core.monitor import Snapshot
from prmonitor._daemon.running import Running
from prmonitor._views.html import content_security_policy, live_page
from prmonitor._views.live import detail, overview
from prmonitor._views.report import Json


def add_routes(app: web.Application, daemon: Running) -> None:
    async def page(request: web.Request) -> web.Response:
        headers = {
            # Only a header can forbid framing; the page itself holds the rest.
            "Content-Security-Policy": content_security_policy(live=True)
            + "; frame-ancestors 'self'",
            "Cache-Control": "no-cache",
        }
        return web.Response(text=live_page(), content_type="text/html", headers=headers)

    async def models(request: web.Request) -> web.Response:
        notices: Json = {}
        for name, value in (
            n for source in daemon.sources for n in source.status().notices.items()
        ):
            notices[name] = notices[name] + value if name in notices else value
        return await _answer(request, daemon.published.snapshot, partial(overview, source=notices))

    async def model(request: web.Request) -> web.Response:
        key, prefix = request.query.get("key", ""), request.query.get("class", "")
        onset, until = _instant(request, "onset"), _instant(request, "until")
        view = partial(detail, key=key, prefix=prefix, onset=onset, until=until)
        return await _answer(request, daemon.published.snapshot, view)

    app.router.add_get("/", page)
    app.router.add_get("/page/models", models)
    app.router.add_get("/page/model", model)


def _instant(request: web.Request, name: str) -> int | None:
    try:
        return Instant.parse(request.query[name]) if name in request.query else None
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"{name}: {error}\n") from None


async def _answer(
    request: web.Request,
    snapshot: Snapshot,
    view: Callable[[Snapshot, WindowSpec, int], Json | None],
) -> web.Response:
    """A bookmark may name a window that has left the config; the page shows which one it got."""
    named = {spec.name: spec for spec in snapshot.config.windows}
    spec = named.get(request.query.get("window", ""), snapshot.config.middle_window)
    now = wall_time()
    body = await asyncio.to_thread(lambda: msgspec.json.encode(view(snapshot, spec, now)))
    headers = {"Cache-Control": "no-store"}
    response = web.Response(body=body, content_type="application/json", headers=headers)
    response.enable_compression()
    return response
