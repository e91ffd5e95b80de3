"""Counts rejects, keeps the last ones, and logs them at a bounded rate."""

import logging
from collections import Counter, deque
from collections.abc import Callable, Sequence

from prmonitor._events.rejects import REASONS, Reject
from prmonitor._events.time import SECOND, rfc3339

log = logging.getLogger(__name__)

_KEPT = 100
_LOG_EVERY = 10 * SECOND  # for each reason


class Rejects:
    def __init__(self, counts: dict[str, int]) -> None:
        self.counts = Counter(dict.fromkeys(REASONS, 0) | counts)
        self.last: deque[dict[str, str]] = deque(maxlen=_KEPT)
        self._logged: dict[str, tuple[int, int]] = {}  # when, and the count then

    def add(self, rejects: Sequence[Reject], source: Callable[[int], str], now: int) -> None:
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
        self.last.extend(
            {"at": rfc3339(now), "source": source(origin), "reason": reason, "detail": detail}
            for origin, reason, detail in rejects[-_KEPT:]
        )
