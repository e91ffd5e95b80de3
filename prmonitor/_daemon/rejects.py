"""Counts rejects, keeps the last ones, and logs them at a bounded rate."""

import json
import logging
import os
from collections import Counter, deque
from collections.abc import Callable, Sequence
from pathlib import Path

from prmonitor._events.batch import REASONS, Reject
from prmonitor._events.time import SECOND, rfc3339

log = logging.getLogger(__name__)

KEPT = 100
SET_ASIDE = "set-aside.jsonl"
_SET_ASIDE_BYTES = 64 * 2**20
_DETAIL_SHOWN = 2000
_LOG_EVERY = 10 * SECOND  # for each reason


class Rejects:
    def __init__(self, counts: dict[str, int], folder: Path | None) -> None:
        self._folder = folder
        self.counts = Counter(dict.fromkeys(REASONS, 0) | counts)
        self.last: deque[dict[str, str]] = deque(maxlen=KEPT)
        self._logged: dict[str, tuple[int, int]] = {}  # when, and the count then

    def add(self, rejects: Sequence[Reject], source: Callable[[int], str], now: int) -> None:
        if faulty := [reject for reject in rejects if reject.reason == "internal"]:
            self._set_aside([_entry(reject, source, now) for reject in faulty])
            rejects = [shortened(reject) for reject in rejects]
        for reject in rejects:
            self.counts[reject.reason] += 1
            at, count = self._logged.get(reject.reason, (0, self.counts[reject.reason] - 1))
            if now >= at + _LOG_EVERY:
                self._logged[reject.reason] = now, self.counts[reject.reason]
                unlogged = self.counts[reject.reason] - count - 1
                log.warning(
                    "rejected %s as %s: %s%s",
                    *(source(reject.origin), reject.reason, reject.detail),
                    f" (and {unlogged:,} more since the last such line)" if unlogged else "",
                )
        self.last.extend(_entry(reject, source, now) for reject in rejects[-KEPT:])

    def _set_aside(self, entries: list[dict[str, str]]) -> None:
        """Whole, and on disk before a checkpoint drops them. Failing that, in the log."""
        lines = [json.dumps(entry) for entry in entries]
        if self._folder:
            path = self._folder / SET_ASIDE
            try:
                if path.exists() and path.stat().st_size > _SET_ASIDE_BYTES:
                    path.replace(f"{path}.1")
                with path.open("a") as file:
                    print(*lines, sep="\n", file=file, flush=True)
                    os.fsync(file.fileno())
                return
            except OSError as error:
                log.error("cannot write to %s: %s", path, error.strerror)
        for line in lines:
            log.error("set aside: %s", line)


def shortened(reject: Reject) -> Reject:
    return reject._replace(detail=reject.detail[:_DETAIL_SHOWN])


def _entry(reject: Reject, source: Callable[[int], str], now: int) -> dict[str, str]:
    origin, reason, detail = reject
    return {"at": rfc3339(now), "source": source(origin), "reason": reason, "detail": detail}
