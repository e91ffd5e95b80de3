"""The routes of the live page."""

from collections.abc import Callable

from aiohttp import web

from prmonitor._monitor import Snapshot


def add_page_routes(app: web.Application, snapshot: Callable[[], Snapshot]) -> None:
    async def page(request: web.Request) -> web.Response:
        text = f"prmonitor is watching {len(snapshot().models)} models. See metrics."
        return web.Response(text=text)

    app.router.add_get("/", page)
