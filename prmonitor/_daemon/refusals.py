"""Counts the requests that are broken or turned away, and logs them at a bounded rate."""

import logging
import time

from aiohttp.http import HttpProcessingError
from aiohttp.web import RequestPayloadError

log = logging.getLogger(__name__)

_REASONS = ("broken", "not_events", "too_large", "timeout", "busy", "unavailable", "key_reused")
_LOG_EVERY = 10  # seconds, for each reason


class Refusals:
    def __init__(self) -> None:
        self.counts = dict.fromkeys(_REASONS, 0)
        self._quiet_until = dict.fromkeys(_REASONS, 0.0)

    def add(self, reason: str, why: str) -> None:
        self.counts[reason] += 1
        if (now := time.monotonic()) >= self._quiet_until[reason]:
            self._quiet_until[reason] = now + _LOG_EVERY
            log.warning("refused a request as %s (%d so far): %s", reason, self.counts[reason], why)

    def server_log(self) -> logging.Logger:
        """For aiohttp, which tells of broken HTTP only by logging it."""
        logger = logging.getLogger("aiohttp.server")
        logger.setLevel(logging.DEBUG)
        logger.addFilter(self._is_our_fault)
        return logger

    def _is_our_fault(self, record: logging.LogRecord) -> bool:
        """The error's own text would quote the sender's headers, tokens too."""
        error = record.exc_info[1] if record.exc_info else None
        if isinstance(error, HttpProcessingError):
            self.add("broken", f"it is not valid HTTP ({type(error).__name__})")
        theirs = isinstance(error, HttpProcessingError | RequestPayloadError)
        return not theirs and record.levelno >= logging.WARNING
