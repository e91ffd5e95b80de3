"""POST /api/v1/events. Posts wait in a bounded queue, and are committed in groups."""

import asyncio
import re
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from hashlib import blake2b
from typing import Any

from aiohttp import web
from aiohttp.http import HttpProcessingError

from prmonitor._clock import wall_time
from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.engine import NotDurable
from prmonitor._daemon.posts import Group, Post
from prmonitor._decode.decoder import PIECE, Decoder
from prmonitor._decode.messages import Unavailable

_HEAD = 2**16  # bytes, in which some line must begin as an event does
_EVENT = re.compile(rb'^(\xef\xbb\xbf)?[ \t]*(\{\s*("|\}|$)|\[|"\{)', re.MULTILINE)
_READ_WITHIN = 60  # seconds
_QUEUE_BYTES = 96 * 2**20
_BYTES_EACH = 2**16  # charged for a post's connection, beside its body
_LINGER = 0.002  # seconds, for those who were in the last group to come again


class _Refusal(Exception):
    """With a status, a reason to count it under, and a sentence."""


class Ingest:
    def __init__(self, daemon: Daemon, decoder: Decoder | None = None) -> None:
        self._decoder = decoder or daemon.decoder
        self._daemon, config = daemon, daemon.config
        self._limit, self._framed = config.limits.request_bytes, bool(config.events.registry)
        self._room = max(_QUEUE_BYTES, self._limit + PIECE)
        self._queue: deque[tuple[Post, asyncio.Future[Any]]] = deque()
        self._committing: asyncio.Task[None] | None = None
        self._expected, self._all_here = 0, asyncio.Event()
        # A thread of its own, so that large posts cannot take the threads that scrapes use.
        self._worker = ThreadPoolExecutor(1)
        self._arrived_at = 0

    async def post(self, request: web.Request) -> web.Response:
        if not self._daemon.config.http.ingest:
            raise web.HTTPForbidden(text="http.ingest is off\n")
        post, answer = Post(bytearray()), None
        self._room -= _BYTES_EACH
        try:
            await self._read(request, post)
            return web.json_response(await (answer := self._enqueue(post)))
        except _Refusal as refusal:
            status, reason, why = refusal.args
            self._daemon.refusals.add(reason, why)
            headers = {"Retry-After": "1" if reason == "busy" else "5"} if status == 503 else None
            return web.Response(status=status, text=f"{why}\n", headers=headers)
        finally:
            self._room += _BYTES_EACH + post.size
            if not (answer and answer.cancelled()):
                post.body = b""  # a traceback may hold the post for long

    async def _read(self, request: web.Request, post: Post) -> None:
        """Room is taken as bytes come, so a sender that stalls holds only what it has sent."""
        stated = request.content_length or 0
        self._admit(stated, stated)
        try:
            async with asyncio.timeout(None if request.content.is_eof() else _READ_WITHIN):
                while chunk := await request.content.readany():
                    self._admit(post.size + len(chunk), len(chunk))
                    post.body += chunk
                    post.size, self._room = len(post.body), self._room - len(chunk)
                    if post.size - len(chunk) < _HEAD <= post.size:
                        self._look_at(post.body[:_HEAD])
        except TimeoutError:
            raise _Refusal(408, "timeout", f"the body took over {_READ_WITHIN} s") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise _Refusal(400, "broken", "the body is cut short or wrongly encoded") from None
        if key := request.headers.get("Idempotency-Key"):
            post.key = blake2b(key.encode(errors="surrogateescape"), digest_size=16).digest()

    def _admit(self, size: int, more: int) -> None:
        if size > self._limit:
            why = f"the body is over limits.request_bytes ({self._limit:,}); send it in parts"
            raise _Refusal(413, "too_large", why)
        if more > self._room:
            why = "nothing was counted, so send it again later: too many posts are waiting"
            raise _Refusal(503, "busy", why)

    def _look_at(self, head: bytes | bytearray) -> None:
        if not self._framed and not head.isspace() and not _EVENT.search(head):
            why = "the body is not JSON events; to read a CSV file, use `prmonitor report`"
            raise _Refusal(400, "not_events", why)

    def _enqueue(self, post: Post) -> "asyncio.Future[Any]":
        answer = asyncio.get_running_loop().create_future()
        self._queue.append((post, answer))
        if len(self._queue) >= self._expected:
            self._all_here.set()
        if not self._committing or self._committing.done():
            self._committing = asyncio.create_task(self._commit_all())
        return answer

    async def _commit_all(self) -> None:
        while self._queue:
            if len(self._queue) < self._expected:
                self._all_here.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(_LINGER * min(self._expected, 5)):
                        await self._all_here.wait()
            posts, futures = zip(*self._next_group(), strict=True)
            try:
                answers = await asyncio.wrap_future(self._worker.submit(self._commit, posts))
            except (NotDurable, Unavailable) as error:
                why = f"nothing was counted, so send it again later: {error}"
                answers = [_Refusal(503, "unavailable", why) for _ in posts]
            except Exception as error:
                answers = [error] * len(posts)
            self._expected = len(posts) + len(self._queue)
            for future, answer in zip(futures, answers, strict=True):
                if future.done():
                    continue
                if isinstance(answer, Exception):
                    future.set_exception(answer)
                else:
                    future.set_result(answer)

    def _next_group(self) -> list[tuple[Post, "asyncio.Future[Any]"]]:
        """A repeat of a key waits for the next group, and so finds the first one's answer."""
        group = [self._queue.popleft()]
        size, keys = group[0][0].size, {group[0][0].key}
        while self._queue:
            post = self._queue[0][0]
            size += post.size
            if size > PIECE or (post.key and post.key in keys):
                break
            keys.add(post.key)
            group.append(self._queue.popleft())
        return group

    def _commit(self, posts: tuple[Post, ...]) -> list[Any]:
        engine, known = self._daemon.engine, {}
        if keyed := {post.key: post for post in posts if post.key}:
            for post in keyed.values():
                post.digest = blake2b(post.body, digest_size=8).digest()
            known = engine.submit(engine.store.answers, keyed).result()
        if new := [post for post in posts if post.key not in known]:
            # Read here, where the order is settled, and never less than the last time.
            self._arrived_at = max(wall_time(), self._arrived_at)
            group = Group(new, self._decoder, self._arrived_at)
            engine.submit(engine.post, group).result()
        return [
            _repeated(post, *known[post.key]) if post.key in known else post.answer()
            for post in posts
        ]


def _repeated(post: Post, digest: bytes, answer: Any) -> Any:
    why = "nothing was counted: this Idempotency-Key has been used with another body"
    return answer if digest == post.digest else _Refusal(422, "key_reused", why)
