"""Protobuf, with enums by name, times in RFC 3339 and bytes in Base64, as the mapping sees JSON."""

from base64 import b64encode
from collections.abc import Callable, Collection
from datetime import timedelta
from typing import Any

import msgspec
import numpy as np
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.message import DecodeError
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.unknown_fields import UnknownFieldSet

from prmonitor._config.schema import Limits
from prmonitor._decode.formats import open_inference
from prmonitor._decode.formats.json import too_many_parts
from prmonitor._decode.messages import Parsed, Refused
from prmonitor._events.time import EPOCH

_Convert = Callable[[Any], Any]
_ONE_VALUE = ("google/protobuf/wrappers.proto", "google/protobuf/struct.proto")
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type


class Reader:
    """Reads one type of message. A field named in `never_zero` is null if it may be unset."""

    def __init__(self, kind: Any, limits: Limits, never_zero: Collection[str]) -> None:
        self._kind, self._limits, self._never_zero = kind, limits, never_zero
        self._parse = GetMessageClass(kind).FromString
        self._most = self._left = limits.message_parts
        self._depth = 1
        self._converters: dict[str, _Convert] = {}
        self._convert = self._converter(kind)
        self._empty = self._convert(self._parse(b""))

    def read(self, body: bytes) -> Parsed:
        try:
            if len(body) > self._most:
                self._left = self._most
                self._count_fields(memoryview(body), self._kind)
            self._left, self._depth = self._most, 1
            values = self._convert(message := self._parse(body))
        except (DecodeError, IndexError, UnicodeDecodeError, RecursionError) as error:
            if "MaxDepth" in str(error):
                raise self._too_deep() from None
            raise Refused("malformed", f"not valid Protobuf for {self._kind.full_name}") from None
        # Nearly any message parses as any other, and would then count as class 0.
        if values == self._empty and len(UnknownFieldSet(message)):
            raise Refused("malformed", f"it has no field of {self._kind.full_name}, only others")
        return Parsed(values)

    def _converter(self, kind: Any) -> _Convert:
        if kind.full_name == "google.protobuf.Timestamp":
            return _time
        if kind.full_name in self._converters:
            return self._converters[kind.full_name]
        unset = {field.name: self._unset(field) for field in kind.fields}
        fields: list[tuple[str, _Convert | None, bool]] = []

        def as_object(message: Any) -> dict[str, Any]:
            values = unset.copy()
            for name, convert, has_presence in fields:
                value = getattr(message, name)
                if message.HasField(name) if has_presence else value:
                    values[name] = convert(value) if convert else value
            return values

        def as_value(message: Any) -> Any:
            return next((v for v in as_object(message).values() if v is not None), None)

        whole: _Convert = as_object
        if kind.file.name in _ONE_VALUE or kind.full_name == open_inference.PARAMETER:
            whole = as_value
        elif kind.full_name == open_inference.RESPONSE:
            whole = lambda m: open_inference.as_in_json(m, as_object(m), self._spend)  # noqa: E731
        self._converters[kind.full_name] = whole  # before its fields, which may hold it
        fields += [(field.name, self._field(field), field.has_presence) for field in kind.fields]
        return whole

    def _unset(self, field: Any) -> Any:
        """Without presence a zero is not sent, so an absent field is that zero."""
        if field.has_presence or field.is_repeated or field.name in self._never_zero:
            return None
        convert = self._single(field)
        return convert(field.default_value) if convert else field.default_value

    def _field(self, field: Any) -> _Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            each = self._single(field.message_type.fields_by_name["value"]) or (lambda same: same)
            return self._inside(lambda pairs: {_key(key): each(pairs[key]) for key in pairs})
        if not field.is_repeated:
            return self._single(field)
        if field.type == Field.TYPE_FLOAT:
            return self._inside(lambda items: open_inference.widened(np.array(items, np.float32)))
        convert = self._single(field)
        return self._inside((lambda items: list(map(convert, items))) if convert else list)

    def _single(self, field: Any) -> _Convert | None:
        if kind := field.message_type:
            convert = self._converter(kind)
            is_object = convert is not _time and kind.file.name not in _ONE_VALUE
            return self._inside(convert, len(kind.fields)) if is_object else convert
        if kind := field.enum_type:
            if kind.full_name == "google.protobuf.NullValue":
                return lambda _: None
            names = {value.number: value.name for value in reversed(kind.values)}
            return lambda number: names.get(number, number)
        if field.type == Field.TYPE_FLOAT:
            return lambda number: float(str(np.float32(number)))  # 0.7, and not 0.69999999
        return (lambda data: b64encode(data).decode()) if field.type == Field.TYPE_BYTES else None

    def _inside(self, convert: _Convert, size: int | None = None) -> _Convert:
        """The same, for a list or object that counts against the limits."""

        def limited(value: Any) -> Any:
            self._spend(len(value) if size is None else size)
            self._depth += 1
            if self._depth > self._limits.nesting:
                raise self._too_deep()
            value = convert(value)
            self._depth -= 1
            return value

        return limited

    def _spend(self, values: int) -> None:
        self._left -= values
        if self._left < 0:
            raise Refused(*too_many_parts(self._limits))

    def _too_deep(self) -> Refused:
        detail = f"nested deeper than limits.nesting ({self._limits.nesting}), or 100 messages"
        return Refused("too_deep", detail)

    def _count_fields(self, data: memoryview, kind: Any) -> None:
        """Two bytes can be a whole message, so a long one is measured before it is built."""
        at, fields = 0, kind.fields_by_number
        while at < len(data):
            self._spend(1)
            tag, at = varint(data, at)
            if tag & 7 == 0:
                _, at = varint(data, at)
            elif tag & 7 == 2:
                size, at = varint(data, at)
                if (field := fields.get(tag >> 3)) and field.message_type:
                    self._count_fields(data[at : at + size], field.message_type)
                at += size
            else:
                at += _FIXED_SIZES.get(tag & 7, 0)


def varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """The number there, and where it ends. Raises IndexError if there is none."""
    number = 0
    for place in range(10):
        number |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return number, at + place + 1
    raise IndexError


def _time(stamp: Any) -> Any:
    """One that no calendar holds matters only if the mapping uses it."""
    try:
        return msgspec.to_builtins(EPOCH + timedelta(0, stamp.seconds, stamp.nanos // 1000))
    except OverflowError:
        return f"Timestamp of {stamp.seconds} seconds"


def _key(key: Any) -> str:
    return key if type(key) is str else str(key).lower()
