"""The running daemon, as its routes see it: the engine's loop, and the sources that feed it."""

import threading
import time
from collections import Counter
from concurrent.futures import wait
from functools import partial

from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._daemon.engine import Engine
from prmonitor._daemon.input_warnings import InputWarnings
from prmonitor._daemon.loop import Loop
from prmonitor._daemon.published import Published
from prmonitor._daemon.refusals import Refusals
from prmonitor._daemon.state import DaemonState
from prmonitor._decode.decoder import Decoder
from prmonitor._sources import SOURCES
from prmonitor._sources.source import Delivery, Source
from prmonitor._state.store import Store

_STALLED_AFTER = 120  # seconds


class Running:
    def __init__(self, config: Config, references: References, store: Store) -> None:
        self.config, self.stopping = config, threading.Event()
        self.sources = [source for kind in SOURCES for source in kind.configured(config)]
        self.loop = Loop(DaemonState(config, references, store, [s.name for s in self.sources]))
        self.feeds = [_Feed(source, self.loop, self.stopping) for source in self.sources]
        self.decoder = Decoder(config, config.events)  # of posts
        self.warnings = InputWarnings(lambda: self.published.snapshot, self._seen)
        self.reloaded, self.refusals = True, Refusals()
        self.alertmanagers: dict[str, bool] = {}

    @property
    def published(self) -> Published:
        return self.loop.engine.publisher.published

    def turning(self) -> bool:
        turned_at = min([self.loop.turned_at, *(feed.turned_at for feed in self.feeds)])
        return time.monotonic() - turned_at < _STALLED_AFTER

    def _seen(self) -> Counter[str]:
        return sum((source.status().seen for source in self.sources), self.decoder.seen)


class _Feed:
    """The sink of one source."""

    def __init__(self, source: Source, loop: Loop, stopping: threading.Event) -> None:
        self.turned_at = time.monotonic()
        self.run = partial(source.run, loop.engine.state.cursors.get(source.name), self)
        self._name, self._loop, self._stopping = source.name, loop, stopping

    def deliver(self, delivery: Delivery) -> None:
        """Reading on meanwhile would gain nothing: threads that vie for the GIL only slow down."""
        counted = self._loop.submit(partial(Engine.deliver, source=self._name, delivery=delivery))
        while wait([counted], 0.5).not_done and not self.wait(0):
            pass
        while self._loop.engine.state.full and not self.wait(0.01):
            pass

    def wait(self, seconds: float) -> bool:
        self.turned_at = time.monotonic()
        return self._stopping.wait(seconds)
