"""POST /api/v1/events."""

import asyncio
import codecs
import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import msgspec
from aiohttp import web

from prmonitor._clock import wall_time
from prmonitor._daemon.engine import NotDurable, TooLarge
from prmonitor._daemon.running import Running
from prmonitor._decode.build import Decoded
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages, Unavailable

_READ_WITHIN = 60  # seconds
_ERRORS_SHOWN = 20


def add_routes(app: web.Application, daemon: Running) -> None:
    async def closed(_: web.Request) -> web.Response:
        raise web.HTTPForbidden(text="http.ingest is off\n")

    post = Ingest(daemon).post if daemon.config.http.ingest else closed
    app.router.add_post("/api/v1/events", post)


class Ingest:
    def __init__(self, daemon: Running) -> None:
        self._loop, config = daemon.loop, daemon.config
        self._decoder = Decoder(config, config.events)
        self._limit = config.limits.request_bytes
        # A thread of its own, so that large posts cannot take the threads that scrapes use.
        self._worker = ThreadPoolExecutor(1)
        self._arrived_at = 0

    async def post(self, request: web.Request) -> web.Response:
        body = await self._read(request)
        try:
            decoded, at = await asyncio.wrap_future(self._worker.submit(self._decode, body))
            counting = self._loop.submit(lambda engine, now: engine.post(now, decoded, at))
            accepted, rejects = await asyncio.wrap_future(counting)
        except (NotDurable, Unavailable) as error:
            text = f"nothing was counted, so send it again later: {error}\n"
            raise web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "5"}) from None
        except TooLarge:
            text = "the body holds too many events to save at once; send it in parts\n"
            raise web.HTTPRequestEntityTooLarge(self._limit, len(body), text=text) from None
        return web.json_response(
            {
                "accepted": accepted,
                "rejected": len(rejects),
                "reasons": Counter(reject.reason for reject in rejects),
                "errors": [
                    {"message": origin + 1, "reason": reason, "detail": detail}
                    for origin, reason, detail in rejects[:_ERRORS_SHOWN]
                ],
            }
        )

    async def _read(self, request: web.Request) -> bytes:
        try:
            if (request.content_length or 0) <= self._limit:
                async with asyncio.timeout(_READ_WITHIN):
                    return await request.read()
        except TimeoutError:
            raise web.HTTPRequestTimeout(text=f"the body took over {_READ_WITHIN} s\n") from None
        except (web.RequestPayloadError, ConnectionError) as error:
            raise web.HTTPBadRequest(text=f"the body cannot be read: {error}\n") from None
        except web.HTTPRequestEntityTooLarge:
            pass
        text = f"the body is over limits.request_bytes ({self._limit:,}); send it in parts\n"
        raise web.HTTPRequestEntityTooLarge(self._limit, request.content_length or 0, text=text)

    def _decode(self, body: bytes) -> tuple[Decoded, int]:
        # No two requests in a row share an arrival time, since that decides between labels.
        now = wall_time()
        self._arrived_at = now = now + 1 if now == self._arrived_at else now
        return self._decoder.decode(Messages(split_body(body)), now), now


def split_body(body: bytes) -> list[bytes | None]:
    """An array's items, one object, or JSON Lines, where None keeps a blank line's place."""
    body = body.removeprefix(codecs.BOM_UTF8)
    with suppress(ValueError, RecursionError):
        return [bytes(item) for item in msgspec.json.decode(body, type=list[msgspec.Raw])]
    with suppress(ValueError, RecursionError):
        # Unlike msgspec, this gets past NaN and lone surrogates, which cost only their own event.
        whole = json.loads(body)
        return [json.dumps(item).encode() for item in whole] if isinstance(whole, list) else [body]
    return [line if line.strip() else None for line in body.splitlines()]
