"""Posts buffered events from a thread, until the daemon has answered for each."""

import json
import logging
import os
import random
import re
import ssl
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import NamedTuple
from urllib.parse import urlsplit

from prmonitor._client import endings
from prmonitor._clock import Throttle
from prmonitor._errors import InputError

log = logging.getLogger("prmonitor.client")

_BATCH_BYTES = 2**19
_ANSWER_WITHIN, _LONGEST_PAUSE, _COMPLAIN_EVERY = 30, 10, 60  # seconds
_ERRORS_KEPT = 20


class Summary(NamedTuple):
    """What has become of a client's events so far."""

    accepted: int
    rejected: int  # by the daemon
    dropped: int  # never sent, or never answered for
    waiting: int
    reasons: dict[str, int]  # of those rejected
    errors: list[str]  # the first few


class Endpoint:
    def __init__(self, url: str, token: str | None, ca_file: str | os.PathLike[str] | None) -> None:
        """Errors quote neither the URL nor the token, as either may hold a secret."""
        try:
            parts = urlsplit(url)
            # Encoding loads a codec, which the sending thread could not do while an import is held.
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
        except ValueError:
            host = None
        if not host or not re.fullmatch(r"https?://(?:(?![@?#])[!-~])+", url):
            raise InputError("the URL must look like http://HOST:PORT; give a secret as `token`")
        self._path = parts.path.rstrip("/").removesuffix("/api/v1/events") + "/api/v1/events"
        self._headers = {"Content-Type": "application/x-ndjson"}
        if token:
            if not token.strip().isprintable():
                raise InputError("the token holds a control character")
            self._headers["Authorization"] = f"Bearer {token.strip()}".encode().decode("latin-1")
        self._connect: Callable[..., HTTPConnection] = partial(HTTPConnection, host, port or 80)
        if parts.scheme == "https":
            try:
                context = ssl.create_default_context(cafile=ca_file)
            except OSError as error:
                raise InputError(f"cannot load ca_file: {error.strerror}") from None
            self._connect = partial(HTTPSConnection, host, port or 443, context=context)

    def post(self, body: bytes, key: str) -> tuple[int, str, bytes]:
        """Returns the answer's status, its Retry-After header and its body."""
        with closing(self._connect(timeout=_ANSWER_WITHIN)) as connection:
            connection.request("POST", self._path, body, self._headers | {"Idempotency-Key": key})
            response = connection.getresponse()
            return response.status, response.getheader("Retry-After", ""), response.read(2**20)


class Sender:
    """A buffer of events, and the thread that posts them until the daemon has answered."""

    def __init__(self, endpoint: Endpoint, most_bytes: int, every: float) -> None:
        self._endpoint, self._room, self._every = endpoint, most_bytes, every
        self._lines: deque[str] = deque()
        # Reentrant, since a signal handler or a finalizer may run while it is held.
        self._changed = threading.Condition(threading.RLock())
        self._added = self._settled = self._accepted = self._dropped = self._fresh_bytes = 0
        self._flushing_to = 0
        self._reasons: Counter[str] = Counter()
        self._errors: list[str] = []
        self._started = self._closed = self._urgent = False
        self._close_at: float | None = None
        self._complaints = Throttle(_COMPLAIN_EVERY)

    def add(self, line: str) -> None:
        with self._changed:
            if not self._closed and len(line) <= self._room:
                self._lines.append(line)
                self._room -= len(line)
                self._added += 1
                self._fresh_bytes += len(line)
                if not self._started:
                    self._start()
                if self._fresh_bytes > min(_BATCH_BYTES, self._room):
                    self._hurry()
                return
        self.drop("the client is closed" if self._closed else "the buffer is full")

    def drop(self, why: str, detail: str = "") -> None:
        with self._changed:
            self._dropped += 1
            self._note(why + detail)
        if self._complaints.due(why):
            log.warning(
                "dropping events for prmonitor (%d so far): %s", self._dropped, why + detail
            )

    def flush(self, timeout: float) -> Summary:
        with self._changed:
            goal = self._flushing_to = self._added
            self._hurry()
            self._changed.wait_for(lambda: self._settled >= goal, timeout)
            return Summary(
                accepted=self._accepted,
                rejected=self._reasons.total(),
                dropped=self._dropped,
                waiting=self._added - self._settled,
                reasons=dict(self._reasons),
                errors=self._errors.copy(),
            )

    def close(self, timeout: float) -> Summary:
        self.flush(timeout)
        with self._changed:
            if left := self._added - self._settled:
                self._dropped += left
                self._note("the client was closed before the daemon had answered")
            first, self._closed, self._settled = not self._closed, True, self._added
            self._lines.clear()
            summary = self.flush(0)
            if first and (summary.rejected or summary.dropped):
                log.warning(
                    "prmonitor rejected %d events, and %d were dropped: %s",
                    summary.rejected,
                    summary.dropped,
                    "; ".join(summary.errors[:3]),
                )
        endings.running[os.getpid()].discard(self)
        return summary

    def close_soon(self) -> None:
        """Has the thread send what is left and end, without waiting for that."""
        with self._changed:
            self._close_at = self._close_at or time.monotonic() + endings.CLOSE_WITHIN
            self._hurry()

    def _hurry(self) -> None:
        self._fresh_bytes, self._urgent = 0, True
        self._changed.notify_all()

    def _start(self) -> None:
        endings.running[os.getpid()].add(self)
        endings.close_on_sigterm()
        with suppress(RuntimeError):  # no thread can be started now; the next call tries again
            threading.Thread(target=self._run, name="prmonitor", daemon=True).start()
            self._started = True

    def _run(self) -> None:
        while not self._closed:
            self._rest(self._every)
            last = self._close_at is not None
            goal = self._added  # what comes meanwhile is gathered for the next turn
            while self._settled < max(goal, self._flushing_to) and (batch := self._next_batch()):
                self._send(batch)
            if last:
                self.close(0)

    def _rest(self, seconds: float) -> None:
        """A flush cuts it short, as that may be the last chance."""
        with self._changed:
            self._changed.wait_for(lambda: self._urgent or self._close_at, seconds)
            self._urgent = False

    def _next_batch(self) -> list[str]:
        batch, size = [], 0
        with suppress(IndexError):
            while size < _BATCH_BYTES:
                batch.append(self._lines.popleft())
                size += len(batch[-1])
        return batch

    def _send(self, lines: list[str]) -> None:
        """Posts until there is an answer, always under one idempotency key.

        A post whose answer was lost may have been counted.
        """
        body, key, pause = "\n".join(lines).encode(), os.urandom(16).hex(), 0.05
        while not self._closed:
            asked = ""
            try:
                status, asked, text = self._endpoint.post(body, key)
                if status == 413 and len(lines) > 1:
                    self._send(lines[: len(lines) // 2])
                    return self._send(lines[len(lines) // 2 :])
                problem = f"status {status}, {text[:200].decode(errors='replace').strip()}"
                if status < 500 and status not in (408, 429):
                    return self._settle(lines, text if status == 200 else b"", problem)
            except (OSError, HTTPException, ValueError) as error:
                problem = str(error) or type(error).__name__
            if self._complaints.due():
                log.warning("cannot reach prmonitor (%s); trying again", problem)
            pause = min(max(2 * pause, int(asked) if asked.isdecimal() else 0), _LONGEST_PAUSE)
            time.sleep(0.1)
            self._rest(pause * random.SystemRandom().uniform(1, 1.25) - 0.1)
            if self._close_at and time.monotonic() > self._close_at:
                self.close(0)
        return None

    def _settle(self, lines: list[str], answer: bytes, problem: str) -> None:
        try:
            said = json.loads(answer)
            accepted, reasons = int(said["accepted"]), Counter(said["reasons"])
            errors = [f"{error['reason']}: {error['detail']}" for error in said["errors"]]
        except (ValueError, LookupError, TypeError):
            accepted, reasons, errors = None, Counter(), [f"a post was refused: {problem}"]
        with self._changed:
            if not self._closed:
                if accepted is None:
                    self._dropped += len(lines)
                else:
                    self._accepted += accepted
                self._reasons += reasons
                self._settled += len(lines)
                self._room += sum(map(len, lines))
                for error in errors:
                    self._note(error)
                self._changed.notify_all()
        if errors and self._complaints.due("rejected"):
            log.warning("prmonitor did not count some events: %s", errors[0])

    def _note(self, error: str) -> None:
        if len(self._errors) < _ERRORS_KEPT and error not in self._errors:
            self._errors.append(error)
