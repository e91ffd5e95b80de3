"""The calls that a program makes, and how their values become JSON."""

import json
import os
import time
import weakref
from enum import Enum
from functools import partial
from typing import Any, Self

from prmonitor._client import endings
from prmonitor._client.sender import Endpoint, Sender, Summary


def _abandon(senders: dict[int, Sender]) -> None:
    if sender := senders.get(os.getpid()):
        sender.close_soon()


def _plain(value: Any) -> Any:
    """Converts numpy's and pandas' values, tensors, times, enums and UUIDs."""
    if isinstance(value, Enum):
        return value.value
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


def _with_plain_keys(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_with_plain_keys, value))
    if not isinstance(value, dict):
        return value
    return {
        key if isinstance(key, str | int | float | tuple | None) else _plain(key): (
            _with_plain_keys(item)
        )
        for key, item in value.items()
    }


_ENCODE = json.JSONEncoder(default=_plain, separators=(",", ":")).encode


def _as_json(event: Any) -> str:
    try:
        return _ENCODE(event)
    except TypeError:  # `default` is never asked about a key
        return _ENCODE(_with_plain_keys(event))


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
        endings.guard(self)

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

    def close(self, timeout: float = endings.CLOSE_WITHIN) -> Summary:
        """Flushes, drops the rest, and logs a warning if any event was rejected or dropped."""
        return self._sender().close(timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _add(self, event: dict[str, Any]) -> None:
        try:
            # At once, since the caller may go on to change an array.
            line = _as_json(event)
        except Exception as error:
            self._sender().drop("an event cannot be written as JSON", f": {error}")
        else:
            self._sender().add(line)

    def _sender(self) -> Sender:
        """Returns this process's sender, so that a child shares no lock and repeats no event."""
        pid = os.getpid()
        if pid not in self._senders:
            self._senders.setdefault(pid, self._new_sender())
            weakref.finalize(self, _abandon, self._senders)
        return self._senders[pid]
