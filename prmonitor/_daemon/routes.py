"""Every route but the one for posting events. Those under /page/ are the page's own."""

import asyncio
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from prmonitor._clock import wall_time
from prmonitor._config.schema import Config
from prmonitor._config.units import Instant, Share, WindowSpec
from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.engine import NotDurable
from prmonitor._pipeline.erase import erased
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._views.comparison import MARGIN, compared_in
from prmonitor._views.exposition import CONTENT_TYPE
from prmonitor._views.html import content_security_policy, live_page, runbook_page
from prmonitor._views.incidents import alerts_json, recent_examples
from prmonitor._views.live import detail, overview
from prmonitor._views.metrics import exposition
from prmonitor._views.report import model_report
from prmonitor._views.rules import rule_statuses

COMPARE = "/api/v1/compare"
TRUSTED = web.RequestKey("trusted", bool)  # whether the sender may see anything of single events
_WITHHELD = "on a non-loopback address, ids and raw values need http.token or http.basic_auth"
_PLAIN = {"X-Content-Type-Options": "nosniff"}
_CHUNK = 2**19
_SEND_WITHIN = 10  # seconds for each chunk, so that a stalled reader gives up its turn
_GZIP = re.compile(r"\bgzip\b(?!\s*;\s*q=0(\.0*)?\s*(,|$))", re.IGNORECASE)
_PROCESS = CollectorRegistry()
ProcessCollector(registry=_PROCESS)


class _Question(msgspec.Struct):
    baseline: str
    candidate: str
    model: str = "default"
    margin: Share = MARGIN
    window: str | None = None


class Routes:
    """Whatever takes time is done on another thread, from a snapshot."""

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._engine = daemon, daemon.engine
        self._scrapes, self._reports = asyncio.Semaphore(2), asyncio.Semaphore(1)

    def table(self) -> list[web.RouteDef]:
        return [
            web.get("/", self._page),
            web.get("/page/models", self._page_models),
            web.get("/page/model", self._page_model),
            web.get("/runbook", self._runbook),
            web.get("/metrics", self._metrics),
            web.get("/-/healthy", self._healthy),
            web.get("/-/ready", self._ready),
            web.get("/api/v1/report", self._report),
            web.get(COMPARE, self._compare),
            web.post(COMPARE, self._compare),
            web.get("/api/v1/alerts", self._alerts),
            web.get("/api/v1/rules", self._rules),
            web.get("/api/v1/examples", self._examples),
            web.get("/api/v1/rejects", self._rejects),
            web.post("/api/v1/incidents/{id}/accept", self._accept),
        ]

    async def _page(self, request: web.Request) -> web.Response:
        # Only a header can forbid framing; the page itself holds the rest.
        policy = content_security_policy(live=True) + "; frame-ancestors 'self'"
        headers = {"Content-Security-Policy": policy, "Cache-Control": "no-cache"}
        return web.Response(text=live_page(), content_type="text/html", headers=headers)

    async def _page_models(self, request: web.Request) -> web.Response:
        notices: dict[str, Any] = {}
        for source in self._daemon.sources:
            for name, value in source.status().notices.items():
                notices[name] = notices[name] + value if name in notices else value
        return await self._poll(request, partial(overview, notices=notices))

    async def _page_model(self, request: web.Request) -> web.Response:
        key, prefix = request.query.get("key", ""), request.query.get("class", "")
        onset, until = _instant(request, "onset"), _instant(request, "until")
        return await self._poll(
            request, partial(detail, key=key, prefix=prefix, onset=onset, until=until)
        )

    async def _poll(
        self, request: web.Request, view: Callable[[Snapshot, WindowSpec, int], object]
    ) -> web.Response:
        """A bookmark may name a window that has left the config; the page shows which it got."""
        snapshot = self._engine.snapshot
        named = {spec.name: spec for spec in snapshot.config.windows}
        spec = named.get(request.query.get("window", ""), snapshot.config.middle_window)
        response = await _json(lambda: view(snapshot, spec, wall_time()))
        response.headers["Cache-Control"] = "no-store"
        response.enable_compression()
        return response

    async def _runbook(self, request: web.Request) -> web.Response:
        headers = {"Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'"}
        return web.Response(text=runbook_page(), content_type="text/html", headers=headers)

    async def _metrics(self, request: web.Request) -> web.StreamResponse:
        def parts() -> Iterator[bytes]:
            points = list(self._daemon.points())  # first, so as never to run ahead of the counts
            out = exposition(self._engine.snapshot, wall_time(), self._daemon.families())
            out.add_points(points)
            yield from out.parts()
            yield generate_latest(_PROCESS)

        async with self._scrapes:
            return await _stream(request, parts(), CONTENT_TYPE)

    async def _healthy(self, request: web.Request) -> web.Response:
        return _probe(self._daemon.is_turning(), "healthy", "the ingest loop has stalled")

    async def _ready(self, request: web.Request) -> web.Response:
        return _probe(
            self._engine.health.ready, "ready", "waiting for a source, or reading its backlog"
        )

    async def _report(self, request: web.Request) -> web.StreamResponse:
        config = self._engine.snapshot.config
        spec = _window(request.query.get("window"), config, config.middle_window)
        most = request.query.get("confusions", str(config.metrics.confusions))
        if not (most.isascii() and most.isdigit() and len(most) < 10):
            raise web.HTTPBadRequest(text="confusions must be a whole number\n")
        async with self._reports:
            parts = self._report_parts(spec, request.query.get("model"), int(most))
            return await _stream(request, parts, "application/json")

    def _report_parts(self, spec: WindowSpec, wanted: str | None, most: int) -> Iterator[bytes]:
        snapshot, now = self._engine.snapshot, wall_time()
        models = [model for name, model in snapshot.models.items() if wanted in (None, name)]
        entries = (
            each for model in models for each in model_report(snapshot, model, spec, now, most)
        )
        # As text at once, since as objects they are bulky.
        texts = [(entry["rank"], msgspec.json.encode(entry)) for entry in entries]
        head = {
            "accepted": sum(model.pairs.events for model in models),
            "rejected": sum(self._engine.health.rejected.values()),
            "window": spec.name,
            "windows": [each.name for each in snapshot.config.windows],
        }
        yield msgspec.json.encode(head)[:-1] + b',"models":['
        for place, (_, text) in enumerate(sorted(texts, key=lambda pair: pair[0])):
            yield b"," + text if place else text
        yield b"]}"

    async def _compare(self, request: web.Request) -> web.Response:
        """A candidate that is unknown is `undecided`: a rollout asks before its first label.

        The question may be posted as JSON, since Argo cannot percent-encode its arguments.
        """
        try:
            if request.method == "POST":
                asked = msgspec.json.decode(await request.read(), type=_Question, strict=False)
            else:
                asked = msgspec.convert(dict(request.query), _Question, strict=False)
        except ValueError as error:
            why = f"baseline and candidate must name two versions, and margin be 0 to 1: {error}\n"
            raise web.HTTPBadRequest(text=why) from None
        if asked.baseline == asked.candidate:
            raise web.HTTPBadRequest(text="baseline and candidate must name two versions\n")
        snapshot = self._engine.snapshot
        spec = _window(asked.window, snapshot.config, snapshot.config.longest_window)
        model = snapshot.models.get(asked.model)
        seen = {segment.version for segment in model.newest} if model else set()
        # In a URL, a `+` that was not encoded arrives as a space.
        meant = {name.replace("+", " "): name for name in seen} | {name: name for name in seen}
        if not model or asked.baseline not in meant:
            why = "no labelled event has that model and that baseline version\n"
            raise web.HTTPNotFound(text=why)
        baseline, candidate = meant[asked.baseline], meant.get(asked.candidate, asked.candidate)

        def compared() -> object:
            return {
                **compared_in(model, spec, (baseline, candidate), asked.margin),
                "window": spec.name,
            }

        return await _json(compared)

    async def _alerts(self, request: web.Request) -> web.Response:
        def listed() -> object:
            snapshot = self._engine.snapshot
            if not request[TRUSTED]:
                firing, resolved = erased((snapshot.firing, snapshot.resolved), None)
                snapshot = replace(snapshot, firing=firing, resolved=resolved)
            return alerts_json(snapshot)

        return await _json(listed)

    async def _rules(self, request: web.Request) -> web.Response:
        models = self._engine.snapshot.models
        return await _json(lambda: {"models": {n: rule_statuses(m) for n, m in models.items()}})

    async def _examples(self, request: web.Request) -> web.Response:
        if not request[TRUSTED]:
            raise web.HTTPForbidden(text=f"{_WITHHELD}\n")
        wanted = request.query.get("model"), request.query.get("class")
        return await _json(lambda: {"examples": recent_examples(self._engine.snapshot, *wanted)})

    async def _rejects(self, request: web.Request) -> web.Response:
        def listed() -> object:
            health, found = self._engine.health, self._daemon.input_warnings()
            hidden = {} if request[TRUSTED] else {"source": "", "detail": _WITHHELD}
            return {
                "counts": health.rejected,
                "last": [reject | hidden for reject in reversed(health.last_rejects)],
                "warnings": [{"kind": s.kind, "message": s.text(request[TRUSTED])} for s in found],
            }

        return await _json(listed)

    async def _accept(self, request: web.Request) -> web.Response:
        wanted, engine = request.match_info["id"], self._engine
        try:
            if engine.snapshot.backlog:
                raise NotDurable("a backlog is being read")
            ids = (
                each.id
                for each in engine.snapshot.incidents
                if wanted in (each.id, *each.merged_ids)
            )
            if not (wanted := max(ids, key=lambda id_: id_ != wanted, default="")):
                raise web.HTTPNotFound(text="no such incident\n")
            await asyncio.wrap_future(engine.submit(engine.command, "accept", wanted))
        except NotDurable as error:
            text = f"nothing was accepted, so ask again later: {error}\n"
            raise web.HTTPServiceUnavailable(text=text, headers={"Retry-After": "5"}) from None
        snapshot = engine.snapshot
        accepted = sum(a.incident == wanted and a.outcome == "accepted" for a in snapshot.resolved)
        firing = [alert.to_json() for alert in snapshot.firing if alert.incident == wanted]
        return await _json(lambda: {"id": wanted, "accepted": accepted, "firing": firing})


def _window(name: str | None, config: Config, default: WindowSpec) -> WindowSpec:
    windows = {spec.name: spec for spec in config.windows}
    if not (spec := windows.get(default.name if name is None else name)):
        raise web.HTTPBadRequest(text=f"no such window; there are {', '.join(windows)}\n")
    return spec


def _instant(request: web.Request, name: str) -> int | None:
    try:
        return Instant.parse(request.query[name]) if name in request.query else None
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"{name}: {error}\n") from None


def _probe(good: bool, yes: str, no: str) -> web.Response:
    return web.Response(status=200 if good else 503, text=f"{yes if good else no}\n")


async def _json(make: Callable[[], object]) -> web.Response:
    body = await asyncio.to_thread(lambda: msgspec.json.encode(make()))
    return web.Response(body=body, content_type="application/json", headers=_PLAIN)


async def _stream(request: web.Request, parts: Iterator[bytes], kind: str) -> web.StreamResponse:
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
