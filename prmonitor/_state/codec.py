"""Stored values: MessagePack with numpy arrays, behind a checksum.

A struct is stored under the names of its fields, so the structs that a `Checkpoint` holds are the
state's format. An aggregate within one is stored apart, and stands there as its number.
"""

import sqlite3
import zlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.msgpack import Ext

from prmonitor._aggregate.accumulators import ACCUMULATORS
from prmonitor._aggregate.aggregate import Aggregate
from prmonitor._config.units import WindowSpec

_T = TypeVar("_T")
_ARRAY, AGGREGATE = 1, 2  # extension types


class Damaged(sqlite3.DatabaseError):
    pass


def encode(value: object, number_of: Callable[[Aggregate], int] | None = None) -> bytes:
    def pack(part: object) -> object:
        if isinstance(part, np.ndarray):
            data = part.tolist() if part.dtype == object else part.tobytes()
            return Ext(_ARRAY, msgspec.msgpack.encode([part.dtype.str, part.shape, data]))
        if isinstance(part, Aggregate) and number_of:
            return Ext(AGGREGATE, b"%d" % number_of(part))
        if isinstance(part, WindowSpec):
            return part.name
        raise NotImplementedError(type(part))

    packed = msgspec.msgpack.encode(value, enc_hook=pack)
    return zlib.crc32(packed).to_bytes(4) + packed


def decode(stored: bytes, aggregates: Mapping[int, Aggregate] = {}) -> Any:
    """As plain values, arrays and those aggregates."""

    def unpack(code: int, packed: memoryview) -> object:
        if code == AGGREGATE:
            return aggregates[int(packed)]
        kind, shape, data = msgspec.msgpack.decode(packed)
        array = (
            np.array(data, object) if isinstance(data, list) else np.frombuffer(data, kind).copy()
        )
        return array.reshape(shape)

    if not isinstance(stored, bytes) or zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
        raise Damaged("a checksum does not match")
    return msgspec.msgpack.decode(stored[4:], ext_hook=unpack)


def typed(value: object, kind: type[_T]) -> _T:
    """What `decode` gave, as the struct that it was."""
    return msgspec.convert(
        value, kind, dec_hook=lambda t, v: WindowSpec(v) if t is WindowSpec else v
    )


def encode_aggregate(aggregate: Aggregate) -> bytes:
    parts = {kind.name: part for kind, part in aggregate.parts.items()}
    return encode([aggregate.counts, aggregate.first, aggregate.last, parts])


def decode_aggregate(stored: bytes) -> Aggregate:
    counts, first, last, parts = decode(stored)
    kinds = (kind for kind in ACCUMULATORS if kind.name in parts)
    return Aggregate(counts, first, last, {kind: typed(parts[kind.name], kind) for kind in kinds})
