"""Messages through a decoder, with the result as plain values."""

import json
from typing import Any, NamedTuple

from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._events.time import rfc3339
from tests.support.core import NOW, make_config


class Message(NamedTuple):
    body: Any
    headers: dict = {}
    key: bytes | None = None
    time: int = -1


def messages(*items):
    items = [item if isinstance(item, Message) else Message(item) for item in items]

    def encoded(value):
        return value.encode() if isinstance(value, str) else value

    return Messages(
        [json.dumps(m.body).encode() if isinstance(m.body, dict | list) else m.body for m in items],
        lambda: [m.time for m in items],
        lambda: [m.key for m in items],
        lambda: [[(k, encoded(v)) for k, v in m.headers.items()] or None for m in items],
    )


class Read:
    def __init__(self, decoded):
        batch, self.rejects = decoded
        names = [*batch.classes, None]
        self.predictions = [names[code] for code in batch.predicted]
        self.labels = [names[code] for code in batch.actual]
        self.pairs = list(zip(self.predictions, self.labels, strict=True))
        self.segments = [batch.segments[code] for code in batch.segment]
        self.ids = None if batch.id is None else batch.id.tolist()
        self.origins = batch.origin.tolist()
        self.reasons = [(reject.origin, reject.reason) for reject in self.rejects]
        self.batch = batch

    @property
    def times(self):
        return [rfc3339(time) for time in self.batch.time.tolist()]


def decoder(events=None, **more):
    config = make_config({"events": events or {}, **more})
    return Decoder(config, config.events)


def read(events, *items, **more):
    return Read(decoder(events, **more).decode(messages(*items), NOW))
