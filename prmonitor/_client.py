"""`prmonitor.Client`. It lives in other programs, so it needs only the standard library."""

import atexit
import json
import logging
import os
import random
import re
import ssl
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Callable
from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection, HTTPException, HTTPSConnection
from typing import Any, NamedTuple, Self
from urllib.parse import urlsplit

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
            host, port = parts.hostname, parts.port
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
        self._lock = threading.RLock()  # a signal handler may add an event, or close
        self._progress, self._wake = threading.Condition(self._lock), threading.Event()
        self._added = self._settled = self._accepted = self._dropped = self._fresh_bytes = 0
        self._reasons: Counter[str] = Counter()
        self._errors: list[str] = []
        self._started = self._closed = False
        self._complaints = Throttle(_COMPLAIN_EVERY)

    def add(self, line: str) -> None:
        with self._lock:
            if self._closed or len(line) > self._room:
                self.drop(1, "the client is closed" if self._closed else "the buffer is full")
                return
            self._lines.append(line)
            self._room -= len(line)
            self._added += 1
            self._fresh_bytes += len(line)
            if not self._started:
                with suppress(
                    RuntimeError
                ):  # no thread can be started now; the next call tries again
                    threading.Thread(target=self._run, name="prmonitor", daemon=True).start()
                    self._started = True
            if self._fresh_bytes > min(_BATCH_BYTES, self._room):
                self._fresh_bytes = 0
                self._wake.set()

    def drop(self, events: int, why: str) -> None:
        with self._lock:
            self._dropped += events
            self._note(why)

    def flush(self, timeout: float) -> Summary:
        with self._lock:
            goal = self._added
            self._wake.set()
            self._progress.wait_for(lambda: self._settled >= goal, timeout)
            return Summary(
                accepted=self._accepted,
                rejected=self._reasons.total(),
                dropped=self._dropped,
                waiting=self._added - self._settled,
                reasons=dict(self._reasons),
                errors=self._errors.copy(),
            )

    def close(self, timeout: float) -> Summary:
        with self._lock:
            if not self._closed:
                if left := self.flush(timeout).waiting:
                    self.drop(left, "the client was closed before the daemon had answered")
                self._closed, self._settled = True, self._added
                self._lines.clear()
                if self._dropped or self._reasons:
                    log.warning(
                        "prmonitor rejected %d events, and %d were dropped: %s",
                        self._reasons.total(),
                        self._dropped,
                        "; ".join(self._errors[:3]),
                    )
            return self.flush(0)

    def _run(self) -> None:
        while not self._closed:
            self._wake.wait(self._every)
            self._wake.clear()
            goal = self._added  # what comes meanwhile is gathered for the next turn
            while self._settled < goal and (batch := self._next_batch()):
                self._send(batch)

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
            self._pause(pause * random.SystemRandom().uniform(1, 1.25))
        return None

    def _pause(self, seconds: float) -> None:
        """Waits before the next try. A flush cuts that short, as it may be the last chance."""
        self._wake.clear()
        time.sleep(0.1)
        self._wake.wait(seconds - 0.1)
        self._wake.set()

    def _settle(self, lines: list[str], answer: bytes, problem: str) -> None:
        try:
            said = json.loads(answer)
            accepted, reasons = int(said["accepted"]), Counter(said["reasons"])
            errors = [f"{error['reason']}: {error['detail']}" for error in said["errors"]]
        except (ValueError, LookupError, TypeError):
            accepted, reasons, errors = None, Counter(), [f"a post was refused: {problem}"]
        with self._lock:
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
                self._progress.notify_all()
        if errors and self._complaints.due():
            log.warning("prmonitor did not count some events: %s", errors[0])

    def _note(self, error: str) -> None:
        if len(self._errors) < _ERRORS_KEPT and error not in self._errors:
            self._errors.append(error)


def _plain(value: Any) -> Any:
    """Converts numpy's and pandas' values, tensors, times and UUIDs, importing none of them."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, bytes | bytearray):
        return value.decode(errors="backslashreplace")
    kind: Any = getattr(getattr(value, "dtype", None), "type", None)
    if getattr(kind, "__name__", None) == "float32":
        return _as_written(value.tolist(), kind)
    for method in ("tolist", "isoformat"):
        if hasattr(value, method):
            return getattr(value, method)()
    return list(value) if isinstance(value, set | frozenset) else str(value)


def _as_written(widened: Any, kind: type) -> Any:
    """Gives a float32's 0.7 as 0.7. As 0.69999999 it would be another class or score."""
    if isinstance(widened, list):
        return [_as_written(each, kind) for each in widened]
    return float(str(kind(widened))) if isinstance(widened, float) else widened


_ENCODE = json.JSONEncoder(default=_plain, separators=(",", ":")).encode


class Client:
    """Sends predictions and labels to a daemon, from a thread of its own.

    `prediction` and `label` never wait and never raise. Up to `buffer_bytes` of events are kept
    while the daemon is away, and further ones are dropped and counted.
    """

    def __init__(
        self,
        url: str = "http://127.0.0.1:10867",
        *,
        model: str | None = None,
        version: str | None = None,
        token: str | None = None,
        ca_file: str | os.PathLike[str] | None = None,
        buffer_bytes: int = 32 * 2**20,
        send_every: float = 1.0,
    ) -> None:
        self._shared = {k: v for k, v in (("model", model), ("version", version)) if v is not None}
        self._new_sender = partial(Sender, Endpoint(url, token, ca_file), buffer_bytes, send_every)
        self._senders: dict[int, Sender] = {}

    def prediction(self, id: Any, prediction: Any, **fields: Any) -> None:
        """Further fields go into the event: `score`, a group, `timestamp`, or its `label`."""
        now = round(time.time(), 3)
        self._add({"id": id, "timestamp": now, **self._shared, "prediction": prediction, **fields})

    def label(self, id: Any, label: Any, **fields: Any) -> None:
        """For the prediction with that id. The daemon needs `join`."""
        self._add({"id": id, "timestamp": round(time.time(), 3), "label": label, **fields})

    def flush(self, timeout: float = 5.0) -> Summary:
        """Waits that long at most for what is buffered to be sent. Returns the totals so far."""
        return self._sender().flush(timeout)

    def close(self, timeout: float = 5.0) -> Summary:
        """Flushes, drops the rest, and logs a warning if any event was rejected or dropped."""
        atexit.unregister(self.close)
        return self._sender().close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add(self, event: dict[str, Any]) -> None:
        try:
            # At once, since the caller may go on to change an array.
            line = _ENCODE(event)
        except Exception as error:
            self._sender().drop(1, f"an event cannot be written as JSON: {error}")
        else:
            self._sender().add(line)

    def _sender(self) -> Sender:
        """Returns this process's sender, so that a child shares no lock and repeats no event."""
        pid = os.getpid()
        if pid not in self._senders:
            self._senders.setdefault(pid, self._new_sender())
            atexit.register(self.close)
            if workers := sys.modules.get("multiprocessing.util"):  # whose children skip atexit
                workers.Finalize(None, self.close, exitpriority=0)
        return self._senders[pid]
