"""Every route but the one for posting events. Those under /page/ are the page's own."""

import asyncio
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Annotated, Any, TypeVar

import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from prmonitor._clock import wall_time
from prmonitor._config.schema import Config
from prmonitor._config.units import Duration, Share, Text, WindowSpec
from prmonitor._daemon.daemon import Daemon
from prmonitor._daemon.engine import NotDurable
from prmonitor._daemon.responses import instant, json_response, retried_later, streamed, taking
from prmonitor._pipeline.erase import erased
from prmonitor._pipeline.periods import Period
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._views.comparison import MARGIN, compared_in
from prmonitor._views.exposition import CONTENT_TYPE
from prmonitor._views.history import history_json, period_json
from prmonitor._views.html import content_security_policy, live_page, runbook_page
from prmonitor._views.incidents import alerts_json, recent_examples
from prmonitor._views.live import detail, overview
from prmonitor._views.metrics import exposition
from prmonitor._views.report import report_parts
from prmonitor._views.rules import rule_statuses
from prmonitor._views.schema import Json

COMPARE = "/api/v1/compare"
ACCEPT = "/api/v1/incidents/{id}/accept"
MAY_ACCEPT = web.RequestKey("may_accept", bool)  # whether a page at the request's Host may
TRUSTED = web.RequestKey("trusted", bool)  # whether the sender may see anything of single events
_WITHHELD = "on a non-loopback address, ids and raw values need http.token or http.basic_auth"
_PERIOD = "model", "from", "to"
_T = TypeVar("_T")
_PROCESS = CollectorRegistry()
ProcessCollector(registry=_PROCESS)


class _Question(msgspec.Struct):
    baseline: str
    candidate: str
    model: str = "default"
    margin: Share = MARGIN
    window: str | None = None


class _Erasure(msgspec.Struct):
    ids: Annotated[list[Text | int], msgspec.Meta(min_length=1, max_length=10_000)]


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
            web.get("/api/v1/report", taking(self._report, "window", "confusions", *_PERIOD)),
            web.get(
                "/api/v1/history", taking(self._history, "class", "version", "every", *_PERIOD)
            ),
            web.get(COMPARE, taking(self._compare, *_Question.__struct_fields__)),
            web.post(COMPARE, taking(self._compare)),
            web.get("/api/v1/alerts", taking(self._alerts)),
            web.get("/api/v1/rules", taking(self._rules)),
            web.get("/api/v1/examples", taking(self._examples, "model", "class")),
            web.get("/api/v1/rejects", taking(self._rejects)),
            web.post(ACCEPT, taking(self._accept)),
            web.delete("/api/v1/models/{model:.+}", taking(self._delete_model)),
            web.post("/api/v1/erase", taking(self._erase)),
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
        http = self._engine.snapshot.config.http
        notices["access"] = {
            "credentials": "token" if http.token else "basic" if http.basic_auth else None,
            "may_accept": request[MAY_ACCEPT],
        }
        return await self._poll(request, partial(overview, notices=notices))

    async def _page_model(self, request: web.Request) -> web.Response:
        view = partial(
            detail,
            key=request.query.get("key", ""),
            prefix=request.query.get("class", ""),
            checksum=request.query.get("checksum"),
            subject=request.query.get("of", ""),
            onset=instant(request, "onset"),
            until=instant(request, "until"),
            trusted=request[TRUSTED],
        )
        return await self._poll(request, view)

    async def _poll(
        self, request: web.Request, view: Callable[[Snapshot, WindowSpec, int | None], object]
    ) -> web.Response:
        """Of a window or, given `from`, of one model's history.

        A bookmark may name a window that has left the config; the page shows which it got.
        """
        if "from" in request.query:
            async with self._reports:
                period = await self._period(request, request.query.get("model", ""))
                past = await asyncio.to_thread(period.snapshot)
                response = await json_response(lambda: view(past, past.config.windows[0], None))
        else:
            snapshot = self._engine.snapshot
            named = {spec.name: spec for spec in snapshot.config.windows}
            spec = named.get(request.query.get("window", ""), snapshot.config.middle_window)
            response = await json_response(lambda: view(snapshot, spec, wall_time()))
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
            return await streamed(request, parts(), CONTENT_TYPE)

    async def _healthy(self, request: web.Request) -> web.Response:
        return _probe(self._daemon.is_turning(), "healthy", "the ingest loop has stalled")

    async def _ready(self, request: web.Request) -> web.Response:
        return _probe(
            self._engine.health.ready, "ready", "waiting for a source, or reading its backlog"
        )

    async def _report(self, request: web.Request) -> web.StreamResponse:
        live, wanted = self._engine.snapshot, request.query.get("model")
        spec = _window(request.query.get("window"), live.config, live.config.middle_window)
        most = request.query.get("confusions", str(live.config.metrics.confusions))
        if not (most.isascii() and most.isdigit() and len(most) < 10):
            raise web.HTTPBadRequest(text="confusions must be a whole number\n")
        past = not request.query.keys().isdisjoint(("from", "to"))
        if past and "window" in request.query:
            raise web.HTTPBadRequest(text="give either window, or from and to\n")
        rejected, windows = sum(self._engine.health.rejected.values()), live.config.windows
        head: Json = {"rejected": rejected, "windows": [each.name for each in windows]}
        async with self._reports:
            if not past:
                parts = report_parts(live, spec, wall_time(), wanted, int(most), head)
                return await streamed(request, parts, "application/json")
            period = await self._period(request, wanted)
            snapshot = await asyncio.to_thread(period.snapshot)
            head |= period_json(period, _visible(snapshot, request))
            parts = report_parts(
                snapshot, snapshot.config.windows[0], None, wanted, int(most), head
            )
            return await streamed(request, parts, "application/json")

    async def _history(self, request: web.Request) -> web.Response:
        query, models = request.query, self._engine.snapshot.models
        if (model := query.get("model", next(iter(models)) if len(models) == 1 else None)) is None:
            raise web.HTTPBadRequest(text="name a model\n")
        try:
            every = max(Duration.parse(query["every"]), 1) if "every" in query else 0
        except ValueError as error:
            raise web.HTTPBadRequest(text=f"every: {error}\n") from None
        async with self._reports:
            period = await self._period(request, model, every)
            period = replace(period, live=_visible(period.live, request))
            chosen = query.get("class"), query.get("version")
            return await json_response(lambda: history_json(period, model, *chosen))

    async def _period(
        self, request: web.Request, model: str | None, every: int | None = None
    ) -> Period:
        if not self._engine.snapshot.config.history:
            raise web.HTTPNotFound(text="there is no history, since the config turns it off\n")
        start, end = instant(request, "from"), instant(request, "to")
        if start is not None and end is not None and start >= end:
            raise web.HTTPBadRequest(text="from must be before to\n")
        return await self._ask(self._engine.period, start, end, model, every)

    async def _delete_model(self, request: web.Request) -> web.Response:
        name = request.match_info["model"]
        if not await self._ask(self._engine.delete_model, name):
            raise web.HTTPNotFound(text="no such model\n")
        return await json_response(lambda: {"model": name})

    async def _erase(self, request: web.Request) -> web.Response:
        try:
            asked = msgspec.json.decode(await request.read(), type=_Erasure)
        except ValueError as error:
            raise web.HTTPBadRequest(text=f'the body must be {{"ids": [...]}}: {error}\n') from None
        ids = sorted(set(map(str, asked.ids)))
        await self._ask(self._engine.erase, ids)
        return await json_response(lambda: {"ids": len(ids)})

    async def _ask(self, job: Callable[..., _T], *arguments: object) -> _T:
        """Of the engine's thread."""
        with retried_later("ask again later"):
            return await asyncio.wrap_future(self._engine.submit(job, *arguments))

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

        return await json_response(compared)

    async def _alerts(self, request: web.Request) -> web.Response:
        return await json_response(lambda: alerts_json(_visible(self._engine.snapshot, request)))

    async def _rules(self, request: web.Request) -> web.Response:
        models = self._engine.snapshot.models
        return await json_response(
            lambda: {"models": {n: rule_statuses(m) for n, m in models.items()}}
        )

    async def _examples(self, request: web.Request) -> web.Response:
        if not request[TRUSTED]:
            raise web.HTTPForbidden(text=f"{_WITHHELD}\n")
        wanted = request.query.get("model"), request.query.get("class")
        return await json_response(
            lambda: {"examples": recent_examples(self._engine.snapshot, *wanted)}
        )

    async def _rejects(self, request: web.Request) -> web.Response:
        def listed() -> object:
            health, found = self._engine.health, self._daemon.input_warnings()
            hidden = {} if request[TRUSTED] else {"source": "", "detail": _WITHHELD}
            return {
                "counts": health.rejected,
                "last": [reject | hidden for reject in health.last_rejects],
                "warnings": [{"kind": s.kind, "message": s.text(request[TRUSTED])} for s in found],
            }

        return await json_response(listed)

    async def _accept(self, request: web.Request) -> web.Response:
        wanted, engine = request.match_info["id"], self._engine
        with retried_later("nothing was accepted, so ask again later"):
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
        snapshot = engine.snapshot
        accepted = sum(a.incident == wanted and a.outcome == "accepted" for a in snapshot.resolved)
        firing = [alert.to_json() for alert in snapshot.firing if alert.incident == wanted]
        return await json_response(lambda: {"id": wanted, "accepted": accepted, "firing": firing})


def _visible(snapshot: Snapshot, request: web.Request) -> Snapshot:
    """Without its alerts' examples, unless the sender may see those."""
    if request[TRUSTED]:
        return snapshot
    firing, resolved = erased((snapshot.firing, snapshot.resolved), None)
    return replace(snapshot, firing=firing, resolved=resolved)


def _window(name: str | None, config: Config, default: WindowSpec) -> WindowSpec:
    windows = {spec.name: spec for spec in config.windows}
    if not (spec := windows.get(default.name if name is None else name)):
        raise web.HTTPBadRequest(text=f"no such window; there are {', '.join(windows)}\n")
    return spec


def _probe(good: bool, yes: str, no: str) -> web.Response:
    return web.Response(status=200 if good else 503, text=f"{yes if good else no}\n")
