"""Wires the daemon together, and runs it until a signal or a fault stops it."""

import asyncio
import logging
import signal
import sqlite3
import ssl
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from functools import partial
from pathlib import Path
from typing import Any

from aiohttp import web
from msgspec.structs import replace

from prmonitor._config.schema import Config, ServerTls
from prmonitor._config.units import Address
from prmonitor._daemon.alertmanager import AlertmanagerClient
from prmonitor._daemon.engine import Engine, tune_interpreter
from prmonitor._daemon.notices import notices
from prmonitor._daemon.running import Running
from prmonitor._daemon.server import make_app
from prmonitor._errors import InputError
from prmonitor._offline.references import load_references
from prmonitor._settings import load_config
from prmonitor._state.store import Store

log = logging.getLogger(__name__)


class Service:
    def __init__(
        self, config: Config, config_file: str | None, address: Address, state_dir: str | None
    ) -> None:
        self._config, self._config_file, self._address = config, config_file, address
        self._tls = _tls_context(config.http.tls) if config.http.tls else None
        self._store = Store(Path(state_dir) if state_dir else None)
        self.url = ""  # known once it listens
        self.daemon = Running(config, load_references(config, stopping=False), self._store)

    async def run(self, *companions: Callable[[], Coroutine[Any, Any, None]]) -> None:
        loop, stop, reloads = asyncio.get_running_loop(), asyncio.Event(), asyncio.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop.set)
        loop.add_signal_handler(signal.SIGHUP, reloads.set)
        daemon, settings = self.daemon, self._config.alertmanager
        up = daemon.alertmanagers
        clients = [AlertmanagerClient(u, settings, up) for u in settings.urls] if settings else []
        runner = await self._listen()
        tune_interpreter()
        deliveries = (client.run(lambda: notices(daemon.published)) for client in clients)
        chores = [stop.wait(), self._reload_on(reloads), *deliveries, *(c() for c in companions)]
        chores.append(daemon.warnings.log_new())
        tasks: list[asyncio.Future[Any]] = [asyncio.create_task(chore) for chore in chores]
        engine = _in_thread(daemon.loop.run)
        readers = [_in_thread(feed.run) for feed in daemon.feeds]
        try:
            done, _ = await asyncio.wait([engine, *readers, *tasks], return_when="FIRST_COMPLETED")
            daemon.stopping.set()
            await runner.cleanup()
            daemon.loop.stop()
            await engine
            for finished in done:
                finished.result()
        except sqlite3.DatabaseError as error:
            raise InputError(f"{self._store.path} is damaged or cannot be read ({error})") from None
        if readers:
            await asyncio.wait(readers, timeout=2)  # longer only if a source is not answering
        self._store.close()
        log.info("stopped")

    async def _listen(self) -> web.AppRunner:
        host, port = self._address.host, self._address.port
        try:
            app = make_app(self.daemon, host)
            runner = web.AppRunner(
                app,
                logger=self.daemon.refusals.server_log(),
                access_log=None,
                shutdown_timeout=2,
                keepalive_timeout=120,
                read_bufsize=2**16,
            )
            await runner.setup()
            await web.TCPSite(runner, host, port, ssl_context=self._tls, backlog=1024).start()
        except OSError as error:
            raise InputError(f"cannot listen on {self._address}: {error.strerror}") from None
        self.url = f"http{'s' if self._tls else ''}://{Address(host, runner.addresses[0][1])}"
        log.info("listening on %s", self.url)
        return runner

    async def _reload_on(self, asked: asyncio.Event) -> None:
        while await asked.wait():
            asked.clear()
            try:
                new = await asyncio.to_thread(load_config, self._config_file)
                config = replace(self._config, alerts=new.alerts, models=new.models)
                references = await asyncio.to_thread(load_references, config, stopping=False)
            except ValueError as error:
                log.error("reload failed, so the old config stays: %s", error)
                self.daemon.reloaded = False
                continue
            job = partial(Engine.configure, config=config, references=references)
            await asyncio.wrap_future(self.daemon.loop.submit(job))
            self.daemon.reloaded = True
            log.info("reloaded the alert settings")
            if keys := [k for k in new.__struct_fields__ if getattr(new, k) != getattr(config, k)]:
                log.warning("changes to %s take effect only after a restart", ", ".join(keys))


def _in_thread(work: Callable[[], None]) -> "asyncio.Future[None]":
    """Unlike an executor's, this thread does not hold up the exit while it waits on a socket."""
    outcome: Future[None] = Future()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            work()
        except BaseException as error:
            outcome.set_exception(error)
        else:
            outcome.set_result(None)

    threading.Thread(target=run, daemon=True).start()
    return asyncio.wrap_future(outcome)


def _tls_context(settings: ServerTls) -> ssl.SSLContext:
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(settings.cert_file, settings.key_file, password="")
    except OSError as error:
        raise InputError(
            f"http.tls: cannot load the certificate and key: {error.strerror}"
        ) from None
    return context
