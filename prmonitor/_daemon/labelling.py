"""The routes that hand out predictions to label, and that take the labels back."""

import asyncio
from dataclasses import replace
from functools import partial
from typing import Annotated, Literal

import msgspec
from aiohttp import web

from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.ingest import Ingest
from prmonitor._daemon.responses import retried_later
from prmonitor._daemon.routes import TRUSTED
from prmonitor._decode.build import Decoded
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._pipeline.queue import ROOM
from prmonitor._sources.files.sheet import sheet_bytes

_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}


class _Question(msgspec.Struct, forbid_unknown_fields=True):
    n: Annotated[int, msgspec.Meta(ge=1, le=ROOM)] = 100
    model: str | None = None
    format: Literal["json", "csv"] = "json"


class _LabelDecoder(Decoder):
    """Dates no label after the newest event, or in a quiet spell it could end its own wait."""

    def __init__(self, daemon: Daemon) -> None:
        super().__init__(daemon.config, daemon.config.events.of_labels())
        self._engine = daemon.engine

    def decode(self, messages: Messages, now: int | None = None) -> Decoded:
        batch, rejects = super().decode(messages, now)
        if (join := self._engine.snapshot.join) and join.models:
            batch = replace(batch, time=batch.time.clip(max=join.watermarks.newest))
        return Decoded(batch, rejects)


def labelling_routes(daemon: Daemon) -> list[web.RouteDef]:
    return [
        web.get("/api/v1/queue", partial(_queue, daemon), allow_head=False),
        web.post("/api/v1/labels", Ingest(daemon, _LabelDecoder(daemon)).post),
    ]


async def _queue(daemon: Daemon, request: web.Request) -> web.Response:
    if not request[TRUSTED]:
        why = "on a non-loopback address, ids need http.token or http.basic_auth\n"
        raise web.HTTPForbidden(text=why)
    if request.headers.get("Sec-Fetch-Site") == "cross-site":
        raise web.HTTPForbidden(text="another site's page may not use up the queue\n")
    try:
        asked = msgspec.convert(dict(request.query), _Question, strict=False)
    except ValueError as error:
        why = f"it takes n (1 to {ROOM:,}), model, and format (json or csv): {error}\n"
        raise web.HTTPBadRequest(text=why) from None
    config, engine = daemon.config, daemon.engine
    needs = {
        "`events: {examples: true}`, to keep ids": config.extras.examples,
        "`join: {}`, to pair labels with their predictions": config.join,
        "one class for each event, and not `multilabel`": not config.multilabel,
    }
    if lacking := [what for what, present in needs.items() if not present]:
        raise web.HTTPConflict(text=f"the queue needs {', and '.join(lacking)}\n")
    with retried_later("nothing was handed out, so ask again later"):
        items = await asyncio.wrap_future(engine.submit(engine.hand_out, asked.n, asked.model))
    if not items and asked.model not in (None, *engine.snapshot.models):
        raise web.HTTPNotFound(text="no such model\n")
    if asked.format == "json":
        return web.json_response({"items": items}, headers=_HEADERS)
    headers = _HEADERS | {"Content-Disposition": 'attachment; filename="queue.csv"'}
    body = sheet_bytes(items)
    return web.Response(body=body, content_type="text/csv", charset="utf-8", headers=headers)
