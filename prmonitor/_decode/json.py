"""Message bodies as parsed JSON, within the limits on size and nesting."""

import codecs
import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from prmonitor._config.schema import Limits
from prmonitor._decode.messages import Body, Lines, Parsed, Refused, map_or
from prmonitor._events.batch import Reject
from prmonitor._events.columns import Ints

ANY_JSON = msgspec.json.Decoder()
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


def parse_bodies(
    bodies: Sequence[Body],
    decoder: "msgspec.json.Decoder[Any]",
    limits: Limits,
    first_try: "msgspec.json.Decoder[Any] | None" = None,
    on_retry: Callable[[], None] = lambda: None,
) -> tuple[list[Any], Ints, list[Reject]]:
    """The documents, the index of each among `bodies`, and the rejects. Tombstones are skipped.

    `first_try` is a quicker decoder that may refuse messages which `decoder` takes.
    """
    if isinstance(bodies, Lines):  # saves a tenth of a large post's time
        if bodies.sizes.max() <= _harmless(limits) or not _past_limits(list(bodies), limits):
            with suppress(ValueError, RecursionError):
                if len(documents := (first_try or decoder).decode_lines(bodies.text)) == len(
                    bodies
                ):
                    return documents, np.arange(len(bodies)), []
        bodies = list(bodies)
    refusals = _past_limits(bodies, limits)
    if refusals:
        bodies = [None if index in refusals else body for index, body in enumerate(bodies)]
    parsed = bytearray(b"\1") * len(bodies)

    def rescue(index: int, error: Exception) -> Any:
        body = bodies[index]
        if isinstance(body, Parsed):
            return body.value
        try:
            if body is not None and isinstance(error, msgspec.ValidationError):
                on_retry()
                return parse_json(body, decoder)
            if body is not None:
                return _parse_loosely(body, decoder, error)
        except Refused as refusal:
            refusals[index] = refusal.args
        parsed[index] = 0
        return None

    documents = map_or((first_try or decoder).decode, bodies, rescue)  # type: ignore[arg-type]
    origin = np.arange(len(bodies))
    if 0 in parsed:
        origin = origin[np.frombuffer(parsed, bool)]
        documents = list(compress(documents, parsed))
    return documents, origin, [Reject(index, *why) for index, why in refusals.items()]


def parse_inner(text: str, limits: Limits) -> Any:
    """JSON that a message or a cell holds as text."""
    if len(text) > limits.message_parts < text.count("[") + text.count("{"):
        raise Refused(*too_many_parts(limits))
    return parse_json(text.encode(errors="replace"))


def parse_json(body: bytes, decoder: "msgspec.json.Decoder[Any]" = ANY_JSON) -> Any:
    try:
        return decoder.decode(body)
    except (ValueError, RecursionError) as error:
        return _parse_loosely(body, decoder, error)


def too_large(body: bytes, limits: Limits) -> tuple[str, str]:
    return "too_large", f"{len(body):,} bytes, over limits.message_bytes ({limits.message_bytes:,})"


def too_many_events(events: int, limits: Limits) -> tuple[str, str]:
    limit = f"limits.message_events ({limits.message_events:,})"
    return "too_large", f"{events:,} events in one message, over {limit}; send them in parts"


def too_many_parts(limits: Limits) -> tuple[str, str]:
    most = f"{limits.message_parts:,} lists, objects or cells"
    return "too_large", f"over {most}, which is ten times limits.message_events; send it in parts"


def _parse_loosely(body: bytes, decoder: "msgspec.json.Decoder[Any]", error: Exception) -> Any:
    """Python's own `json` writes a missing value as NaN, which strict JSON does not allow."""
    if body.startswith(b"\0"):
        raise Refused("malformed", "not JSON; if this is Confluent's framing, set `registry`")
    if b"NaN" in body or b"Infinity" in body or body.startswith(codecs.BOM_UTF8):
        try:
            strict = msgspec.json.encode(json.loads(body, parse_constant=lambda _: None))
            return decoder.decode(strict)
        except (ValueError, RecursionError) as second:
            error = second
    raise Refused("malformed", str(error) if body.strip() else "the message is empty")


def _harmless(limits: Limits) -> int:
    """A size too small to break either limit."""
    return min(2 * limits.nesting, limits.message_bytes)


def _past_limits(bodies: Sequence[Body], limits: Limits) -> dict[int, tuple[str, str]]:
    harmless = _harmless(limits)
    if max(set(map(len, filter(None, bodies))), default=0) <= harmless:
        return {}
    texts = [body if type(body) is bytes else b"" for body in bodies]
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    refusals = {}
    for index in np.flatnonzero(sizes > limits.message_bytes).tolist():
        refusals[index] = too_large(texts[index], limits)
        texts[index], sizes[index] = b"", 0
    # `[` and `{` differ in one bit. Only a message with many of them can be too deep.
    scratch = np.frombuffer(bytearray().join(texts), np.uint8)
    scratch |= 0x20
    openers = np.flatnonzero(np.equal(scratch, ord("{"), out=scratch.view(bool)))
    counts = np.diff(openers.searchsorted(sizes.cumsum()), prepend=0)
    del scratch, openers
    for index in np.flatnonzero((counts > limits.nesting) & (sizes > harmless)).tolist():
        changes = _DEPTH_CHANGE[_outside_strings(texts[index])]
        if changes[changes != 0].cumsum(dtype=np.int32).max(initial=0) > limits.nesting:
            refusals[index] = "too_deep", f"nested deeper than limits.nesting ({limits.nesting})"
        elif np.count_nonzero(changes > 0) > limits.message_parts:
            refusals[index] = too_many_parts(limits)
    return refusals


def _outside_strings(text: bytes) -> NDArray[np.uint8]:
    """With a pattern, a message of millions of strings would take a gigabyte."""
    data = np.frombuffer(text.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    return data[~np.logical_xor.accumulate(data == ord('"'))]
