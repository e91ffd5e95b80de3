"""Message bodies as parsed JSON, within the limits on size and nesting."""

import codecs
import json
import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from prmonitor._batch import Ints, Reject
from prmonitor._config.schema import Limits
from prmonitor._decode.messages import Refused, map_or

_STRINGS = re.compile(rb'"(?:[^"\\]++|\\.)*+"?', re.DOTALL)
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


def parse_bodies(
    bodies: Sequence[bytes | None], decoder: "msgspec.json.Decoder[Any]", limits: Limits
) -> tuple[list[Any], Ints, list[Reject]]:
    """The documents, the index of each among `bodies`, and the rejects. Tombstones are skipped."""
    refusals = _past_limits(bodies, limits)
    if refusals:
        bodies = [None if index in refusals else body for index, body in enumerate(bodies)]
    failed = []

    def rescue(index: int, error: Exception) -> Any:
        body = bodies[index]
        try:
            if body is not None:
                return _parse_loosely(body, decoder, error)
        except Refused as refusal:
            refusals[index] = refusal
        failed.append(index)
        return None

    documents = map_or(decoder.decode, bodies, rescue)  # type: ignore[arg-type]
    origin = np.arange(len(bodies))
    if failed:
        origin = np.delete(origin, failed)
        documents = [documents[index] for index in origin.tolist()]
    return documents, origin, [Reject(index, *why.args) for index, why in refusals.items()]


def _parse_loosely(body: bytes, decoder: "msgspec.json.Decoder[Any]", error: Exception) -> Any:
    """Python's own `json` writes a missing value as NaN, which strict JSON does not allow."""
    if b"NaN" in body or b"Infinity" in body or body.startswith(codecs.BOM_UTF8):
        try:
            document = json.loads(body, parse_constant=lambda _: None)
            return decoder.decode(msgspec.json.encode(document))
        except (ValueError, RecursionError) as second:
            error = second
    raise Refused("malformed", str(error) if body.strip() else "the message is empty")


def _past_limits(bodies: Sequence[bytes | None], limits: Limits) -> dict[int, Refused]:
    harmless = min(2 * limits.nesting, limits.message_bytes)  # too short to break either limit
    refusals: dict[int, Refused] = {}
    if max(map(len, filter(None, bodies)), default=0) <= harmless:
        return refusals
    for index, body in enumerate(bodies):
        if body is None or len(body) <= harmless:
            continue
        if len(body) > limits.message_bytes:
            detail = f"{len(body):,} bytes, over limits.message_bytes ({limits.message_bytes:,})"
            refusals[index] = Refused("too_large", detail)
        elif body.count(b"[") + body.count(b"{") > limits.nesting:
            changes = _DEPTH_CHANGE[np.frombuffer(_STRINGS.sub(b"", body), np.uint8)]
            if changes[changes != 0].cumsum(dtype=np.int32).max(initial=0) > limits.nesting:
                detail = f"nested deeper than limits.nesting ({limits.nesting})"
                refusals[index] = Refused("too_deep", detail)
    return refusals
