"""Wires the engine to its sources and notifiers, and runs them until a signal or a fault."""

import asyncio
import logging
import signal
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from concurrent.futures import wait
from importlib.metadata import version
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from prmonitor._config.load import check_config
from prmonitor._config.schema import Config
from prmonitor._daemon.engine import Engine, tune_interpreter
from prmonitor._daemon.rejects import Refusals
from prmonitor._decode.decoder import Decoder
from prmonitor._errors import InputError
from prmonitor._events.time import SECOND
from prmonitor._exports import Family, Point, counters, gauges
from prmonitor._notifiers import NOTIFIERS
from prmonitor._notifiers.context import Context
from prmonitor._notifiers.notifications import with_destinations
from prmonitor._offline.references import load_references
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._settings import load_config
from prmonitor._sources import SOURCES
from prmonitor._sources.source import Delivery, Source
from prmonitor._state.store import Store
from prmonitor._threads import in_thread
from prmonitor._views.input_warnings import CONFIG, KINDS, Sign, signs

log = logging.getLogger(__name__)

FAMILIES = gauges(
    input_warnings="1 while the input shows this sign of being misread.",
    state_healthy="0 while writes to the state file are failing.",
    last_checkpoint_timestamp_seconds="When the state was last saved.",
    config_last_reload_successful="0 if the last reload failed and the old config is in force.",
    build_info="The version of prmonitor.",
) | counters(
    events_rejected_total="Messages, or events in them, that could not be counted.",
    http_requests_refused_total="Requests that were broken or turned away.",
    state_write_failures_total="Failed writes to the state file.",
)
_VERSION = version("prmonitor")
_STALLED_AFTER, _WARN_EVERY = 120, 5  # seconds


class Daemon:
    def __init__(
        self,
        config: Config,
        config_file: str | None,
        state_dir: str | None,
        notify: Iterable[str] = (),
    ) -> None:
        """`notify` has the URLs of destinations besides the config's."""
        self.config, self._config_file = config, config_file
        notifying = with_destinations(config, notify)
        self.notifiers = [each for kind in NOTIFIERS for each in kind.configured(notifying)]
        store = Store(Path(state_dir) if state_dir else None)
        references = load_references(config, stopping=False)
        self.sources = [each for kind in SOURCES for each in kind.configured(config)]
        self.engine = Engine(
            config,
            references,
            store,
            [source.name for source in self.sources],
            outages=self._outages,
        )
        self.decoder, self.refusals = Decoder(config, config.events), Refusals()  # of posts
        self._stopping, self._reloaded = threading.Event(), True
        self._sinks = [_EngineSink(source, self.engine, self._stopping) for source in self.sources]
        self._warnings: list[Sign] = []
        self._looking, self._rest_until = threading.Lock(), 0.0

    async def run(
        self,
        url: str,
        stop_serving: Callable[[], Awaitable[None]],
        *companions: Coroutine[Any, Any, None],
    ) -> None:
        """Messages link to `url`.

        The HTTP server is stopped before the engine, so that every post it took is saved.
        """
        loop, stop, reloads = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        loop.add_signal_handler(signal.SIGHUP, reloads.set)
        tune_interpreter()
        context = Context(lambda: self.engine.snapshot, self.period, url, self.engine.store.folder)
        notifying = (each.run(context) for each in self.notifiers)
        chores = (
            stop.wait(),
            self._reload_on(reloads),
            self._log_warnings(),
            *notifying,
            *companions,
        )
        tasks: list[asyncio.Future[Any]] = [asyncio.create_task(chore) for chore in chores]
        engine, readers = in_thread(self.engine.run), [in_thread(s.run) for s in self._sinks]
        store = self.engine.store
        try:
            done, _ = await asyncio.wait([engine, *readers, *tasks], return_when="FIRST_COMPLETED")
            self._stopping.set()
            await stop_serving()
            self.engine.stop()
            await engine
            for finished in done:
                finished.result()
        except sqlite3.DatabaseError as error:
            raise InputError(f"{store.path} is damaged or cannot be read ({error})") from None
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)  # a notifier may have a message to record
        if readers:
            await asyncio.wait(readers, timeout=2)  # longer only if a source is not answering
        store.close()
        log.info("stopped")

    async def period(self, start: int, end: int) -> Snapshot:
        """The figures and incidents of those whole UTC days, as a snapshot with one window."""
        period = await asyncio.wrap_future(self.engine.submit(self.engine.period, start, end))
        return await asyncio.to_thread(period.snapshot)

    def is_turning(self) -> bool:
        turned_at = min([self.engine.turned_at, *(sink.turned_at for sink in self._sinks)])
        return time.monotonic() - turned_at < _STALLED_AFTER

    def input_warnings(self) -> list[Sign]:
        """Signs that the input is misread, looked for in half a percent of a core at most."""
        with self._looking:
            if time.monotonic() >= self._rest_until:
                began = time.thread_time()
                try:
                    seen = sum(
                        (each.status().seen for each in self.sources), Counter(self.decoder.seen)
                    )
                    self._warnings = list(signs(self.engine.snapshot, seen, CONFIG))
                    self._rest_until = time.monotonic() + 200 * (time.thread_time() - began)
                except Exception:
                    log.exception("cannot look for signs that the input is misread")
                    self._rest_until = time.monotonic() + 3600
            return self._warnings

    def families(self) -> dict[str, Family]:
        declared = [each.families for each in self.sources] + [n.families for n in self.notifiers]
        return FAMILIES | {name: family for each in declared for name, family in each.items()}

    def points(self) -> Iterator[Point]:
        """The series about the daemon itself."""
        health, warned = self.engine.health, {sign.kind for sign in self.input_warnings()}
        for reason, count in health.rejected.items():
            yield Point("events_rejected_total", {"reason": reason}, count)
        for reason, count in dict(self.refusals.counts).items():
            yield Point("http_requests_refused_total", {"reason": reason}, count)
        for kind in KINDS:
            yield Point("input_warnings", {"kind": kind}, int(kind in warned))
        yield Point("state_healthy", {}, int(health.saving))
        yield Point("state_write_failures_total", {}, health.write_failures)
        yield Point(
            "last_checkpoint_timestamp_seconds", {}, health.saved_at and health.saved_at / SECOND
        )
        yield Point("config_last_reload_successful", {}, int(self._reloaded))
        yield Point("build_info", {"version": _VERSION}, 1)
        for source in self.sources:
            yield from source.status().points
        for notifier in self.notifiers:
            yield from notifier.points()

    def _outages(self) -> dict[str, str | None]:
        return {source.name: source.status().down for source in self.sources}

    async def _log_warnings(self) -> None:
        """Once for each kind that lasts, since the first few events can look like anything."""
        logged, before = {"limit"}, set[str]()  # a limit is logged as it is reached
        while True:
            await asyncio.sleep(_WARN_EVERY)
            found = {
                s.kind: s.message for s in reversed(await asyncio.to_thread(self.input_warnings))
            }
            for kind in sorted(found.keys() & before - logged):
                logged.add(kind)
                log.warning("the input may be misread: %s", found[kind])
            before = set(found)

    async def _reload_on(self, asked: asyncio.Event) -> None:
        while await asked.wait():
            asked.clear()
            try:
                new = await asyncio.to_thread(load_config, self._config_file)
                config = replace(self.config, alerts=new.alerts, models=new.models)
                check_config(config)
                references = await asyncio.to_thread(load_references, config, stopping=False)
            except ValueError as error:
                log.error("reload failed, so the old config stays: %s", error)
                self._reloaded = False
                continue
            await asyncio.wrap_future(self.engine.submit(self.engine.configure, config, references))
            self._reloaded = True
            log.info("reloaded the alert settings")
            old, wanted = config.by_key(), new.by_key()
            if keys := [key for key in old | wanted if old.get(key) != wanted.get(key)]:
                log.warning("changes to %s take effect only after a restart", ", ".join(keys))


class _EngineSink:
    """Hands one source's deliveries to the engine."""

    def __init__(self, source: Source, engine: Engine, stopping: threading.Event) -> None:
        self.turned_at = time.monotonic()
        self._source, self._engine, self._stopping = source, engine, stopping
        self._cursor = engine.cursors.get(source.name)

    def run(self) -> None:
        self._source.run(self._cursor, self)

    def deliver(self, delivery: Delivery) -> None:
        """Reading on meanwhile would gain nothing: threads that vie for the GIL only slow down."""
        counted = self._engine.submit(self._engine.deliver, self._source.name, delivery)
        while wait([counted], 0.5).not_done and not self.wait(0):
            pass
        while self._engine.full and not self.wait(0.01):
            pass

    def wait(self, seconds: float) -> bool:
        self.turned_at = time.monotonic()
        return self._stopping.wait(seconds)
