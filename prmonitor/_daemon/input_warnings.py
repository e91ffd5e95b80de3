"""Signs that the input is misread, looked for off the engine's thread, in 1% of a core at most."""

import asyncio
import logging
import threading
import time
from collections import Counter
from collections.abc import Callable

from prmonitor._core.monitor import Snapshot
from prmonitor._views.input_warnings import warnings_by_kind

log = logging.getLogger(__name__)

_LOOK_EVERY = 5  # seconds


class InputWarnings:
    def __init__(self, snapshot: Callable[[], Snapshot], seen: Callable[[], Counter[str]]) -> None:
        self._snapshot, self._seen = snapshot, seen
        self._lock, self._rest_until = threading.Lock(), 0.0
        self._found: list[tuple[str, str]] = []

    def current(self) -> list[tuple[str, str]]:
        """Each one's kind and message."""
        with self._lock:
            if time.monotonic() >= self._rest_until:
                began = time.thread_time()
                try:
                    self._found = warnings_by_kind(self._snapshot(), self._seen())
                    self._rest_until = time.monotonic() + 200 * (time.thread_time() - began)
                except Exception:
                    log.exception("cannot look for signs that the input is misread")
                    self._rest_until = time.monotonic() + 3600
            return self._found

    async def log_new(self) -> None:
        """Once for each kind that lasts, since the first few events can look like anything."""
        logged, before = {"limit"}, set[str]()  # a limit is logged as it is reached
        while True:
            await asyncio.sleep(_LOOK_EVERY)
            found = dict(reversed(await asyncio.to_thread(self.current)))
            for kind in sorted(found.keys() & before - logged):
                logged.add(kind)
                log.warning("the input may be misread: %s", found[kind])
            before = set(found)
