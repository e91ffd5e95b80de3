"""Decodes messages a bounded piece at a time, and keeps one that breaks the decoder to itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from operator import length_hint
from typing import Any, TypeVar

import numpy as np

from prmonitor._decode.build import Decoded
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.lines import Lines
from prmonitor._decode.messages import Messages, Unavailable
from prmonitor._events.batch import Batch, Reject

_T = TypeVar("_T")

PIECE = 2**20  # bytes of messages, which hold at most half as many events
_TINY, _LONG = 32, 20_000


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
            made = then(Decoded(Batch.empty(), [set_aside(start, error, text)]))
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


def set_aside(origin: int, error: BaseException, event: str) -> Reject:
    """For an event that showed a fault of ours. It names the line of our code that raised."""
    trace, place = error.__traceback__, ""
    while trace:
        place = f" in {trace.tb_frame.f_globals.get('__name__')}, line {trace.tb_lineno}"
        trace = trace.tb_next
    return Reject(origin, "internal", f"{ascii(error)[:300]}{place}; set aside: {event}")


def _part(get: Callable[[], Sequence[Any]], start: int, stop: int) -> Callable[[], Sequence[Any]]:
    return lambda: get()[start:stop]
