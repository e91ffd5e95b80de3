"""What the daemon does not take: rejected events, dead letters, and refused requests."""

import json
import logging
import os
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter, itemgetter
from pathlib import Path

from aiohttp.http import HttpProcessingError
from aiohttp.web import RequestPayloadError

from prmonitor._clock import Throttle
from prmonitor._events.batch import REASONS, Reject, varied
from prmonitor._events.time import rfc3339

log = logging.getLogger(__name__)

KEPT = 100
_DEAD_LETTERS, _DEAD_LETTER_BYTES = "set-aside.jsonl", 64 * 2**20
_DETAIL_SHOWN = 2000
_NOT_SAVED = "details are not kept over a restart"
_LOG_EVERY = 10  # seconds, for each reason
_REFUSALS = ("broken", "not_events", "too_large", "timeout", "busy", "unavailable", "key_reused")


class Rejects:
    """Counts them, keeps the last of each reason, and logs them at a bounded rate."""

    def __init__(
        self, counts: dict[str, int], last: list[dict[str, str]], folder: Path | None
    ) -> None:
        self.counts = Counter(dict.fromkeys(REASONS, 0) | counts)
        self.last = [entry | {"detail": _NOT_SAVED} for entry in last]  # newest first
        self._folder, self._throttle = folder, Throttle(_LOG_EVERY)
        self._logged = Counter(self.counts)  # how many there were at each reason's last line

    def add(
        self,
        rejects: Sequence[Reject],
        source: Callable[[int], str],
        now: int,
        counts: Mapping[str, int] | None = None,
    ) -> None:
        """With `counts`, by reason, these are only some of that many."""
        if faulty := [reject for reject in rejects if reject.reason == "internal"]:
            self._write_dead_letters([_entry(reject, source, now) for reject in faulty])
            rejects = [shortened(reject) for reject in rejects]
        self.counts.update(
            Counter(reject.reason for reject in rejects) if counts is None else counts
        )
        for origin, reason, detail in sorted({r.reason: r for r in reversed(rejects)}.values()):
            if self._throttle.due(reason):
                others, self._logged[reason] = (
                    self.counts[reason] - self._logged[reason] - 1,
                    self.counts[reason],
                )
                more = f" (and {others:,} more since the last such line)" if others > 0 else ""
                log.warning("rejected %s as %s: %s%s", source(origin), reason, detail, more)
        if newest := varied(rejects[::-1], attrgetter("reason"), KEPT):
            entries = [_entry(reject, source, now) for reject in newest]
            self.last = varied(entries + self.last, itemgetter("reason"), KEPT)

    def saved(self) -> list[dict[str, str]]:
        """Without the details, which quote raw values that the state must not come to hold."""
        return [entry | {"detail": ""} for entry in self.last]

    def erase(self, ids: Sequence[str]) -> None:
        """Drops the last rejects and the dead letters that hold any of these, even as a part."""
        spellings = {spelled for id_ in ids for spelled in (id_, json.dumps(id_)[1:-1])}

        def is_clean(entry: Mapping[str, str]) -> bool:
            parts = entry["detail"], entry.get("source", "")  # a table's cursor may be the id
            return not any(each in part for each in spellings for part in parts)

        self.last = list(filter(is_clean, self.last))
        for path in self._folder.glob(f"{_DEAD_LETTERS}*") if self._folder else ():
            lines = path.read_text().splitlines(keepends=True)
            kept = [line for line in lines if line.endswith("}\n") and is_clean(json.loads(line))]
            if len(kept) < len(lines):
                path.write_text("".join(kept))

    def _write_dead_letters(self, entries: list[dict[str, str]]) -> None:
        """Whole, and on disk before a checkpoint drops them. Failing that, in the log."""
        lines = [json.dumps(entry) for entry in entries]
        if self._folder:
            path = self._folder / _DEAD_LETTERS
            try:
                if path.exists() and path.stat().st_size > _DEAD_LETTER_BYTES:
                    path.replace(f"{path}.1")
                path.touch(0o600)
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


class Refusals:
    """Counts the requests that are broken or turned away, and logs them at a bounded rate."""

    def __init__(self) -> None:
        self.counts, self._throttle = dict.fromkeys(_REFUSALS, 0), Throttle(_LOG_EVERY)

    def add(self, reason: str, why: str) -> None:
        self.counts[reason] += 1
        if self._throttle.due(reason):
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
