"""Sends a large answer as it is made, gzipped if the client asks for that."""

import asyncio
import re
import zlib
from collections.abc import Iterator

from aiohttp import web

_CHUNK = 2**19
_SEND_WITHIN = 10  # seconds for each chunk, so that a stalled reader gives up its turn
_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", re.IGNORECASE)


async def stream(request: web.Request, parts: Iterator[bytes], kind: str) -> web.StreamResponse:
    """`parts` runs on another thread. Before its first, it may raise an HTTP error."""
    headers = {"Content-Type": kind, "Vary": "Accept-Encoding", "X-Content-Type-Options": "nosniff"}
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
