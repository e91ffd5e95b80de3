"""prmonitor.Client"""

import atexit
import json
import os
import sys
import time
from typing import Any, Self

from prmonitor._client.sender import Endpoint, Sender, Summary


def _plain(value: Any) -> Any:
    """numpy's and pandas' values, tensors, times, and ids such as UUIDs, with no import of any."""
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
    """0.7, and not 0.69999999, which is another class and which a threshold would miss."""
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
        self._settings = Endpoint(url, token, ca_file), buffer_bytes, send_every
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
        """One for each process, so that a child shares no lock and repeats no event."""
        pid = os.getpid()
        if pid not in self._senders:
            self._senders.setdefault(pid, Sender(*self._settings))
            atexit.register(self.close)
            if workers := sys.modules.get("multiprocessing.util"):  # whose children skip atexit
                workers.Finalize(None, self.close, exitpriority=0)
        return self._senders[pid]
