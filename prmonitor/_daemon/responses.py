"""Answers that are made on another thread, and queries that are checked."""

import asyncio
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from prmonitor._config.units import Instant
from prmonitor._daemon.engine import NotDurable

_PLAIN = {"X-Content-Type-Options": "nosniff"}
_CHUNK = 2**19
_SEND_WITHIN = 10  # seconds for each chunk, so that a stalled reader gives up its turn
_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", re.IGNORECASE)


def taking(handler: Handler, *names: str) -> Handler:
    """Refuses any other query parameter, since a misspelt one would give a plausible answer."""

    async def checked(request: web.Request) -> web.StreamResponse:
        for name in sorted(request.query.keys() - set(names)):
            known = ", ".join(names) or "none"
            raise web.HTTPBadRequest(text=f"unknown parameter {name!r}; this route takes {known}\n")
        return await handler(request)

    return checked


def instant(request: web.Request, name: str) -> int | None:
    if name not in request.query:
        return None
    try:  # the + of a zone arrives as a space unless it was encoded
        return Instant.parse(re.sub(r"(T\S+) (\d)", r"\1+\2", request.query[name]))
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"{name}: {error}\n") from None


@contextmanager
def retried_later(advice: str) -> Iterator[None]:
    """Answers 503 with that advice if the engine cannot yet do what is asked of it."""
    try:
        yield
    except NotDurable as error:
        text = f"{advice}: {error}\n"
        raise web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "5"}) from None


async def json_response(make: Callable[[], object]) -> web.Response:
    body = await asyncio.to_thread(lambda: msgspec.json.encode(make()))
    return web.Response(body=body, content_type="application/json", headers=_PLAIN)


async def streamed(request: web.Request, parts: Iterator[bytes], kind: str) -> web.StreamResponse:
    """Sends a large answer as it is made on another thread, gzipped if the client asks for that."""
    headers = {"Content-Type": kind, "Vary": "Accept-Encoding"} | _PLAIN
    chunks = _gathered(parts)
    if _GZIP.search(request.headers.get("Accept-Encoding", "")):
        headers["Content-Encoding"], chunks = "gzip", _gzipped(chunks)
    response = web.StreamResponse(headers=headers)
    try:
        while (chunk := await asyncio.to_thread(next, chunks, None)) is not None:
            await response.prepare(request)
            if request.method == "HEAD":
                break
            async with asyncio.timeout(_SEND_WITHIN):
                await response.write(chunk)
    except (TimeoutError, ConnectionError):
        if request.transport:
            request.transport.abort()  # a clean end would pass for the whole answer
    return response


def _gathered(parts: Iterator[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for part in parts:
        for start in range(0, len(part), _CHUNK):
            held += part[start : start + _CHUNK]
            if len(held) >= _CHUNK:
                yield bytes(held)
                held.clear()
    yield bytes(held)


def _gzipped(chunks: Iterator[bytes]) -> Iterator[bytes]:
    packer = zlib.compressobj(1, wbits=31)
    yield from map(packer.compress, chunks)
    yield packer.flush()
