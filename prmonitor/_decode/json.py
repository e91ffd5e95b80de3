"""Parses message bodies as JSON, within the limits on size and nesting."""

import codecs
import json
from collections.abc import Sequence
from itertools import compress
from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from prmonitor._config.schema import Limits
from prmonitor._decode.messages import (
    Body,
    Lines,
    Parsed,
    Refused,
    map_or,
    too_large,
    too_many_parts,
)
from prmonitor._events.batch import Reject
from prmonitor._events.columns import Ints

ANY_JSON = msgspec.json.Decoder()
_NAN_AS_NULL = json.JSONDecoder(parse_constant=lambda _: None)
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


class ParsedBodies(NamedTuple):
    documents: list[Any]
    origin: Ints  # each document's index among the bodies
    rejects: list[Reject]
    misses: int  # how many bodies were valid JSON that did not fit the fast decoder's types


def parse_bodies(
    bodies: Sequence[Body],
    decoder: "msgspec.json.Decoder[Any]",
    limits: Limits,
    fast: "msgspec.json.Decoder[Any] | None" = None,
) -> ParsedBodies:
    """Parses each body that is within the limits. Tombstones are skipped.

    `fast` is a decoder with narrower types than `decoder`, which is tried first. Whatever it
    refuses takes the one slow path, `parse_json`.
    """
    fast = fast or decoder
    if isinstance(bodies, Lines):
        if documents := _parse_lines(bodies, fast, limits):
            return ParsedBodies(documents, np.arange(len(bodies)), [], 0)
        bodies = list(bodies)
    rejects = _past_limits(bodies, limits)
    if rejects:
        bodies = list(bodies)
        for reject in rejects:
            bodies[reject.origin] = None
    left_out: list[int] = []
    misses = 0

    def parse_slowly(index: int, error: Exception) -> Any:
        nonlocal misses
        body = bodies[index]
        if isinstance(body, Parsed):
            return body.value
        if body is not None:
            missed = isinstance(error, msgspec.ValidationError)
            misses += missed
            try:
                return parse_json(body, decoder, None if missed else error)
            except Refused as refusal:
                rejects.append(refusal.at(index))
        left_out.append(index)
        return None

    documents = map_or(fast.decode, bodies, parse_slowly)  # type: ignore[arg-type]
    if not left_out:
        return ParsedBodies(documents, np.arange(len(bodies)), rejects, misses)
    kept = np.ones(len(bodies), bool)
    kept[left_out] = False
    documents = list(compress(documents, kept.tobytes()))
    return ParsedBodies(documents, kept.nonzero()[0], rejects, misses)


def parse_inner(text: str, limits: Limits) -> Any:
    """Parses JSON that a message or a cell holds as text."""
    if len(text) > limits.message_parts < text.count("[") + text.count("{"):
        raise too_many_parts(limits)
    return parse_json(text.encode(errors="replace"))


def parse_json(
    body: bytes, decoder: "msgspec.json.Decoder[Any]" = ANY_JSON, failure: Exception | None = None
) -> Any:
    """Parses one body, or raises `Refused`. `failure` is a syntax error that is already known.

    Python's `json` writes NaN and Infinity, which strict JSON does not allow. They are read as
    null. A byte-order mark is skipped.
    """
    if failure is None:
        try:
            return decoder.decode(body)
        except (ValueError, RecursionError) as error:
            failure = error
    problem = str(failure) if body.strip() else "the message is empty"
    if body.startswith(b"\0"):
        problem = "not JSON; if this is Confluent's framing, set `registry`"
    elif has_non_finite(body) or body.startswith(codecs.BOM_UTF8):
        try:
            text = body.removeprefix(codecs.BOM_UTF8).decode()
            return decoder.decode(msgspec.json.encode(_NAN_AS_NULL.decode(text)))
        except (ValueError, RecursionError) as error:
            problem = str(error)
    raise Refused("malformed", problem)


def has_non_finite(body: bytes) -> bool:
    """Whether the body may hold NaN or Infinity."""
    return b"NaN" in body or b"Infinity" in body


def _parse_lines(
    lines: Lines, decoder: "msgspec.json.Decoder[Any]", limits: Limits
) -> list[Any] | None:
    """Parses all lines in one call, or returns None if any needs a closer look.

    This saves a tenth of a large post's time.
    """
    if lines.sizes.max() > _safe_size(limits) and _past_limits(list(lines), limits):
        return None
    try:
        documents = decoder.decode_lines(lines.text)
    except (ValueError, RecursionError):
        return None
    return documents if len(documents) == len(lines) else None


def _safe_size(limits: Limits) -> int:
    """Returns a size in bytes that is too small to break either limit."""
    return min(2 * limits.nesting, limits.message_bytes)


def _past_limits(bodies: Sequence[Body], limits: Limits) -> list[Reject]:
    """Rejects the bodies that are too long, too deep or of too many parts, without parsing any."""
    safe = _safe_size(limits)
    if max(set(map(len, filter(None, bodies))), default=0) <= safe:
        return []
    texts = [body if type(body) is bytes else b"" for body in bodies]
    sizes = np.fromiter(map(len, texts), np.int64, len(texts))
    rejects = []
    for index in np.flatnonzero(sizes > limits.message_bytes).tolist():
        rejects.append(too_large(texts[index], limits).at(index))
        texts[index], sizes[index] = b"", 0
    # `[` and `{` differ in one bit. Only a message with many of them can be too deep.
    scratch = np.frombuffer(bytearray().join(texts), np.uint8)
    scratch |= 0x20
    openers = np.flatnonzero(np.equal(scratch, ord("{"), out=scratch.view(bool)))
    counts = np.diff(openers.searchsorted(sizes.cumsum()), prepend=0)
    del scratch, openers
    for index in np.flatnonzero((counts > limits.nesting) & (sizes > safe)).tolist():
        changes = _DEPTH_CHANGE[_outside_strings(texts[index])]
        if changes[changes != 0].cumsum(dtype=np.int32).max(initial=0) > limits.nesting:
            detail = f"nested deeper than limits.nesting ({limits.nesting})"
            rejects.append(Reject(index, "too_deep", detail))
        elif np.count_nonzero(changes > 0) > limits.message_parts:
            rejects.append(too_many_parts(limits).at(index))
    return rejects


def _outside_strings(text: bytes) -> NDArray[np.uint8]:
    """Returns the bytes that lie outside strings. A regex would need far more memory."""
    data = np.frombuffer(text.replace(b"\\\\", b"").replace(b'\\"', b""), np.uint8)
    return data[~np.logical_xor.accumulate(data == ord('"'))]
