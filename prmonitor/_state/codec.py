"""Stored values: MessagePack with numpy arrays, behind a checksum."""

import zlib
from typing import Any

import msgspec
import numpy as np

Parts = dict[str, Any]  # one owner's stored values, by name


class Damaged(Exception):
    pass


def encode(value: Any) -> bytes:
    packed = msgspec.msgpack.encode(value, enc_hook=_pack_array)
    return zlib.crc32(packed).to_bytes(4) + packed


def decode(stored: bytes) -> Any:
    if not isinstance(stored, bytes) or zlib.crc32(stored[4:]).to_bytes(4) != stored[:4]:
        raise Damaged("a checksum does not match")
    return msgspec.msgpack.decode(stored[4:], ext_hook=_unpack_array)


def _pack_array(array: Any) -> Any:
    if not isinstance(array, np.ndarray):
        raise NotImplementedError(type(array))
    data = array.tolist() if array.dtype == object else array.tobytes()
    return msgspec.msgpack.Ext(1, msgspec.msgpack.encode([array.dtype.str, array.shape, data]))


def _unpack_array(_: int, packed: memoryview) -> Any:
    kind, shape, data = msgspec.msgpack.decode(packed)
    array = np.array(data, object) if isinstance(data, list) else np.frombuffer(data, kind).copy()
    return array.reshape(shape)
