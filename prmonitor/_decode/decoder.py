"""The decoder of one source's messages, and the means to run it on a bounded piece at a time."""

import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import pairwise
from operator import length_hint
from types import NoneType
from typing import Any, TypeVar

import numpy as np

from prmonitor._config.events import Events, Topic
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded, build_batch, fields_read
from prmonitor._decode.expressions import read_the_same
from prmonitor._decode.framing import RegistryFraming, UnframedProtobuf, with_framing_hint
from prmonitor._decode.json import has_non_finite
from prmonitor._decode.mapping import ExpressionMapper, KeyCheck, PathMapper
from prmonitor._decode.messages import KEYLESS, Lines, Messages, Parsed, RawFields, Unavailable
from prmonitor._decode.presence import presence
from prmonitor._events.answers import trim_unmatched
from prmonitor._events.batch import Batch, Reject
from prmonitor._events.columns import values_of
from prmonitor._events.fields import numeric

_T = TypeVar("_T")
PIECE = 2**20  # bytes of messages, which hold at most half as many events
_TINY, _LONG = 32, 20_000  # bytes


class Decoder:
    """Turns messages into a batch by one mapping. A bad message costs the others nothing.

    `seen` counts signs that the input is misread, for the input warnings. Decoding replaces that
    counter and never changes it, so any thread may read it.
    """

    def __init__(self, config: Config, events: Events) -> None:
        self._events = events
        fields = {name: parse_expression(e) for name, e in fields_read(config, events).items()}
        root, where = (parse_expression(e) if e else None for e in (events.root, events.where))
        self._keys = KeyCheck(fields, joining=bool(config.join))
        self._general = ExpressionMapper(fields, root, where, config.limits, self._keys)
        self._mapping: PathMapper | ExpressionMapper = self._general
        if not root and not where and PathMapper.can_read(fields.values()):
            self._mapping = PathMapper(fields, config.limits, rfc3339=not events.time.format)
        topic = events.name if isinstance(events, Topic) else None
        absent = presence(config, events, fields)
        self._unwrappers: list[Callable[[Messages], tuple[Messages, list[Reject]]]] = []
        if events.registry:
            framing = RegistryFraming(events.registry, config.limits, topic, absent)
            self._unwrappers.append(framing.unframe)
        if events.protobuf and topic:  # only a Kafka record marks where such a message ends
            protobuf = UnframedProtobuf(events.protobuf, config.limits, absent)
            self._unwrappers.append(protobuf.parse)
        self._config = config
        self._numbers = [f.name for f in events.extra_fields() if f.name in numeric()]
        self.seen = Counter[str]()
        if read_the_same(fields["label"], fields["prediction"]):
            self.seen["same column"] = 1

    def decode(self, messages: Messages, now: int | None = None) -> Decoded:
        """Returns the rows and rejects, each with its message's index as its origin.

        `now` is the time of arrival, and is None for a file. Raises `Unavailable` while a schema
        registry is down.
        """
        unframed: list[Reject] = []
        for unwrap in self._unwrappers:
            messages, rejects = unwrap(messages)
            unframed += rejects
        raw = self._extract(messages)
        if KEYLESS not in raw.columns:
            self._keys.mark(raw, messages)
        raw.rejects = self._general.without_filtered(raw.rejects + unframed, messages)
        if self._numbers:
            self._restore_nans(raw, messages)
        if raw.rejects and not self._events.registry:
            raw.rejects = with_framing_hint(raw.rejects, messages)
        seen: Counter[str] = Counter()
        if self._events.where and now is None:
            handled = {*raw.origin.tolist(), *(reject.origin for reject in raw.rejects)}
            seen["skipped"] = len(messages.values) - len(handled)
        decoded = build_batch(raw, self._config, self._events, now, messages.times, seen)
        if seen:
            seen += self.seen
            trim_unmatched(seen)
            self.seen = seen
        return decoded

    def _extract(self, messages: Messages) -> RawFields:
        # Only JSON text can be read in part. Without framing, messages are all of one kind.
        if Parsed not in map(type, messages.values if self._unwrappers else messages.values[:1]):
            return self._mapping.extract(messages)
        paths = self._mapping if isinstance(self._mapping, PathMapper) else None
        return (paths and paths.from_objects(messages)) or self._general.extract(messages)

    def _restore_nans(self, raw: RawFields, messages: Messages) -> None:
        """Puts NaN and Infinity back in the fields that hold numbers.

        The parser reads them as null, which means that there is no value. In a score or a weight
        they are faults, and must be counted as such.
        """
        columns = [raw.columns[name] for name in self._numbers]
        if all(
            {NoneType, list}.isdisjoint(map(type, each)) for each in columns if type(each) is list
        ):
            return
        again: list[Parsed | None] = [None] * len(messages.values)
        for at in set(raw.origin.tolist()):
            body = messages.values[at]
            if type(body) is bytes and has_non_finite(body):
                with suppress(ValueError, RecursionError):
                    again[at] = Parsed(json.loads(body))
        if any(again):
            second = self._general.extract(replace(messages, values=again))
            rows = np.flatnonzero(np.isin(raw.origin, second.origin)).tolist()
            for name, column in zip(self._numbers, columns, strict=True):
                if type(column) is list and len(rows) == len(second.origin):
                    for row, value in zip(rows, values_of(second.columns[name]), strict=True):
                        column[row] = value


def decode_in_pieces(
    decoder: Decoder,
    messages: Messages,
    now: int,
    then: Callable[[Decoded], _T],
    cuts: Sequence[int] = (),
    wait_out: Callable[[Unavailable], None] | None = None,
) -> Iterator[tuple[int, _T]]:
    """Decodes the messages between each two cuts, and passes the result through `then`.

    Yields how many messages are done, and what `then` returned. Origins are indexes among all the
    messages. If decoding or `then` raises, the piece is bisected until the message at fault is
    alone, and that one becomes a dead letter.

    After `Unavailable`, the piece is tried again once `wait_out` returns. With no `wait_out`, the
    error is raised.
    """
    values = messages.values
    times, keys, headers = (
        fetch and cache(fetch) for fetch in (messages.times, messages.keys, messages.headers)
    )
    waiting = list(pairwise([0, *cuts, len(values)]))[::-1]
    while waiting:
        start, stop = waiting.pop()
        rows = slice(start, stop)
        piece = Messages(values[rows], _part(times, rows), _part(keys, rows), _part(headers, rows))
        try:
            decoded = decoder.decode(piece, now)
            result = then(decoded.with_origins(np.arange(start, stop)) if start else decoded)
        except Unavailable as outage:
            if not wait_out:
                raise
            wait_out(outage)
            waiting.append((start, stop))
            continue
        except Exception as error:
            if start == stop:
                raise
            if stop - start > 1:
                middle = (start + stop) // 2
                waiting += [(middle, stop), (start, middle)]
                continue
            body = values[start]
            text = body.decode(errors="backslashreplace") if type(body) is bytes else ascii(body)
            result = then(Decoded(Batch.empty(), [dead_letter(start, error, text)]))
        yield stop, result


def cuts_by_size(messages: Messages) -> list[int]:
    """Returns the indexes at which to cut the messages into pieces of about `PIECE` bytes.

    Tiny messages and long ones count for more, since they make the most objects for their size.
    """
    values = messages.values
    if len(values) < 2:
        return []
    sizes = (
        values.sizes
        if isinstance(values, Lines)
        else np.fromiter(map(length_hint, values), np.int64, len(values))
    )
    sizes = np.where(sizes > _LONG, 4 * sizes, np.maximum(sizes, _TINY))
    return [int(at) + 1 for at in np.flatnonzero(np.diff((sizes.cumsum() - sizes) // PIECE))]


def dead_letter(origin: int, error: BaseException, event: str) -> Reject:
    """Returns the reject for an event that made our own code raise. It names the line that did."""
    trace, place = error.__traceback__, ""
    while trace:
        place = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return Reject(origin, "internal", f"{ascii(error)[:300]}{place}; set aside: {event}")


def _part(
    fetch: Callable[[], Sequence[Any]] | None, rows: slice
) -> Callable[[], Sequence[Any]] | None:
    return None if fetch is None else lambda: fetch()[rows]
