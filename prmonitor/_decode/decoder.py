"""The decoder for one source: its framing and mapping, then the checks that all events share."""

import dataclasses
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from operator import length_hint
from types import NoneType
from typing import Any, TypeVar

import numpy as np

from prmonitor._config.events import Events, Topic
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded, build_batch, fields_read
from prmonitor._decode.framing import Framing, Unframed, with_framing_hint
from prmonitor._decode.json import has_non_finite
from prmonitor._decode.mapping import ExpressionMapper, PathMapper, is_plain
from prmonitor._decode.messages import Lines, Messages, Parsed, RawFields, Unavailable
from prmonitor._events.batch import Batch, Reject
from prmonitor._events.columns import values_of
from prmonitor._events.fields import numeric

_T = TypeVar("_T")
PIECE = 2**20  # bytes of messages, which hold at most half as many events
_TINY, _LONG = 32, 20_000


class Decoder:
    def __init__(self, config: Config, events: Events) -> None:
        self._events = events
        fields = {name: parse_expression(e) for name, e in fields_read(config, events).items()}
        root, where = (parse_expression(e) if e else None for e in (events.root, events.where))
        self._general = ExpressionMapper(fields, root, where, config.limits)
        self._mapping: PathMapper | ExpressionMapper = self._general
        if not root and not where and all(map(is_plain, fields.values())):
            self._mapping = PathMapper(fields, config.limits, rfc3339=not events.time.format)
        topic = events.name if isinstance(events, Topic) else None
        # Protobuf sends no zeros, and these cannot have meant one.
        unset = (fields[name] for name in ("timestamp", "count", "weight") if name in fields)
        never_zero = {field.routes[0][-1] for field in unset if field.routes}
        self._unwrappers: list[Callable[[Messages], tuple[Messages, list[Reject]]]] = []
        if events.registry:
            framing = Framing(events.registry, config.limits, topic, never_zero)
            self._unwrappers.append(framing.unframe)
        if events.protobuf and topic:  # only a record says where such a message ends
            self._unwrappers.append(Unframed(events.protobuf, config.limits, never_zero).parse)
        self._config = config
        self._numbers = [f.name for f in events.extra_fields() if f.name in numeric()]
        label, prediction = fields["label"], fields["prediction"]
        same = label.tree == prediction.tree and label.tree["type"] != "literal"
        # Signs that the input is misread. It is replaced and never changed, so any thread may look.
        self.seen = Counter({"same column": 1} if same else {})

    def decode(self, messages: Messages, now: int | None = None) -> Decoded:
        """Rows and rejects carry their message's index as their origin. May raise `Unavailable`."""
        unframed: list[Reject] = []
        for unwrap in self._unwrappers:
            messages, rejects = unwrap(messages)
            unframed += rejects
        raw = self._extract(messages)
        raw.rejects = self._general.wanted(raw.rejects + unframed, messages)
        if self._numbers:
            self._restore_nans(raw, messages)
        if raw.rejects and not self._events.registry:
            raw.rejects = with_framing_hint(raw.rejects, messages)
        seen: Counter[str] = Counter()
        decoded = build_batch(raw, self._config, self._events, now, messages.times, seen)
        if seen:
            self.seen = self.seen + seen
        return decoded

    def _extract(self, messages: Messages) -> RawFields:
        # Only JSON text can be read in part. Without framing, messages are all of one kind.
        if Parsed not in map(type, messages.values if self._unwrappers else messages.values[:1]):
            return self._mapping.extract(messages)
        paths = self._mapping if isinstance(self._mapping, PathMapper) else None
        return (paths and paths.from_objects(messages)) or self._general.extract(messages)

    def _restore_nans(self, raw: RawFields, messages: Messages) -> None:
        """NaN is read as null, but in a field of numbers it is a fault, and is to be counted."""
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
            second = self._general.extract(dataclasses.replace(messages, values=again))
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
    """Yields how many messages are done, and what `then`, which is guarded too, made of the last.

    Origins are places among all the messages. With no `wait_out`, may raise `Unavailable`.
    """
    values = messages.values
    waiting = [*zip([0, *cuts], [*cuts, len(values)], strict=True)][::-1]
    lazy = {name: cache(get) for name, get in vars(messages).items() if callable(get)}
    while waiting:
        start, stop = waiting.pop()
        parts: dict[str, Any] = {name: _part(get, start, stop) for name, get in lazy.items()}
        try:
            batch, rejects = decoder.decode(
                replace(messages, values=values[start:stop], **parts), now
            )
            rejects = [Reject(origin + start, *why) for origin, *why in rejects]
            made = then(Decoded(replace(batch, origin=batch.origin + start), rejects))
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
                waiting += [((start + stop) // 2, stop), (start, (start + stop) // 2)]
                continue
            body = values[start]
            text = body.decode(errors="backslashreplace") if type(body) is bytes else ascii(body)
            made = then(Decoded(Batch.empty(), [dead_letter(start, error, text)]))
        yield stop, made


def cuts_by_size(messages: Messages) -> list[int]:
    """Tiny messages and long ones count for more: they make the most objects for their bytes."""
    values = messages.values
    sizes = (
        values.sizes
        if isinstance(values, Lines)
        else np.fromiter(map(length_hint, values), np.int64, len(values))
    )
    sizes = np.where(sizes > _LONG, 4 * sizes, np.maximum(sizes, _TINY))
    return [int(at) + 1 for at in np.flatnonzero(np.diff((sizes.cumsum() - sizes) // PIECE))]


def dead_letter(origin: int, error: BaseException, event: str) -> Reject:
    """For an event that showed a fault of ours. It names the line of our code that raised."""
    trace, place = error.__traceback__, ""
    while trace:
        place = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return Reject(origin, "internal", f"{ascii(error)[:300]}{place}; set aside: {event}")


def _part(get: Callable[[], Sequence[Any]], start: int, stop: int) -> Callable[[], Sequence[Any]]:
    return lambda: get()[start:stop]
