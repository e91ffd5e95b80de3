"""Reads Protobuf into the values that JSON would hold.

Enums are read by name, times in RFC 3339 and bytes in Base64. The Open Inference Protocol's
response is built in, and takes the shape of that protocol's JSON.
"""

from base64 import b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import (
    FieldDescriptorProto,
    FileDescriptorProto,
    FileDescriptorSet,
)
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from google.protobuf.timestamp_pb2 import Timestamp
from google.protobuf.unknown_fields import UnknownFieldSet
from numpy.typing import NDArray

from prmonitor._config.events import Protobuf
from prmonitor._config.schema import Limits
from prmonitor._decode.descriptors import check_presence, pool_of, registered_files
from prmonitor._decode.messages import Parsed, Refused, Unusable, too_many_parts
from prmonitor._decode.presence import Presence
from prmonitor._decode.registry import Schema, SchemaReference
from prmonitor._errors import InputError
from prmonitor._events.time import EPOCH

_Convert = Callable[[Any], Any]
_ONE_VALUE = ("google/protobuf/wrappers.proto", "google/protobuf/struct.proto")
_VARINT, _LENGTH_DELIMITED, _START_GROUP, _END_GROUP = 0, 2, 3, 4  # wire types
_FIXED_SIZES = {1: 8, 5: 4}  # by wire type
_DEEPEST = 100  # levels of messages, past which the library refuses to parse
_RESPONSE, _PARAMETER = "inference.ModelInferResponse", "inference.InferParameter"
# Each message's fields, numbered from 1 in this order. A star marks a repeated one.
_MESSAGES = {
    "ModelInferResponse": "model_name:string model_version:string id:string "
    "parameters:*ParametersEntry outputs:*InferOutputTensor raw_output_contents:*bytes",
    "InferOutputTensor": "name:string datatype:string shape:*int64 "
    "parameters:*ParametersEntry contents:InferTensorContents",
    "InferTensorContents": "bool_contents:*bool int_contents:*int32 int64_contents:*int64 "
    "uint_contents:*uint32 uint64_contents:*uint64 fp32_contents:*float fp64_contents:*double "
    "bytes_contents:*bytes",
    "InferParameter": "bool_param:bool int64_param:int64 string_param:string "
    "double_param:double uint64_param:uint64",
    "ParametersEntry": "key:string value:InferParameter",
}
_RAW_TYPES = {"BOOL": "?", "FP16": "<f2", "BF16": "<u2", "FP32": "<f4", "FP64": "<f8"} | {
    f"{name}{8 * size}": f"<{letter}{size}"
    for name, letter in (("INT", "i"), ("UINT", "u"))
    for size in (1, 2, 4, 8)
}


class ProtobufReader:
    """Reads one type of message, with a converter built for each type within it.

    Raises ValueError if the type cannot say that a side is absent, where the config needs that.
    """

    def __init__(self, kind: Descriptor, limits: Limits, presence: Presence) -> None:
        check_presence(kind, presence)
        self._kind, self._limits, self._never_zero = kind, limits, presence.never_zero
        self._parse = GetMessageClass(kind).FromString
        self._most = self._left = limits.message_parts
        self._depth = 1
        self._converters: dict[str, _Convert] = {}
        self._convert = self._converter(kind)
        self._empty = self._convert(self._parse(b""))

    def read(self, body: bytes) -> Parsed:
        try:
            if len(body) > self._most:
                self._measure(body)
            self._left, self._depth = self._most, 1
            values = self._convert(message := self._parse(body))
        except (DecodeError, IndexError, UnicodeDecodeError, RecursionError):
            # The library raises one type of error for a message that is damaged or too deep.
            if 2 * _DEEPEST < len(body) <= self._most:
                with suppress(IndexError):
                    self._measure(body)
            raise Refused("malformed", f"not valid Protobuf for {self._kind.full_name}") from None
        # Nearly any message parses as any other, and would then count as class 0.
        if values == self._empty and len(UnknownFieldSet(message)):
            raise Refused("malformed", f"it has no field of {self._kind.full_name}, only others")
        return Parsed(values)

    def _converter(self, kind: Descriptor) -> _Convert:
        if kind.full_name == "google.protobuf.Timestamp":
            return _time
        if kind.full_name in self._converters:
            return self._converters[kind.full_name]
        unset = {field.name: self._unset(field) for field in kind.fields}
        fields: list[tuple[str, _Convert | None, bool]] = []

        def as_object(message: Message) -> dict[str, Any]:
            values = unset.copy()
            for name, convert, has_presence in fields:
                value = getattr(message, name)
                if message.HasField(name) if has_presence else value:
                    values[name] = convert(value) if convert else value
            return values

        def as_value(message: Message) -> Any:
            return next((v for v in as_object(message).values() if v is not None), None)

        whole: _Convert = as_object
        if kind.file.name in _ONE_VALUE or kind.full_name == _PARAMETER:
            whole = as_value
        elif kind.full_name == _RESPONSE:
            whole = lambda m: _with_tensor_data(m, as_object(m), self._spend)  # noqa: E731
        self._converters[kind.full_name] = whole  # before its fields, which may hold it
        fields += [(field.name, self._field(field), field.has_presence) for field in kind.fields]
        return whole

    def _unset(self, field: Field) -> Any:
        """Returns an absent field's value. A field without presence does not send its zero."""
        if field.has_presence or field.is_repeated or field.name in self._never_zero:
            return None
        convert = self._single(field)
        return convert(field.default_value) if convert else field.default_value

    def _field(self, field: Field) -> _Convert | None:
        if field.message_type and field.message_type.GetOptions().map_entry:
            each = self._single(field.message_type.fields_by_name["value"]) or (lambda same: same)
            return self._inside(lambda pairs: {_key(key): each(pairs[key]) for key in pairs})
        if not field.is_repeated:
            return self._single(field)
        if field.type == Field.TYPE_FLOAT:
            return self._inside(lambda items: _widened(np.array(items, np.float32)))
        convert = self._single(field)
        return self._inside((lambda items: list(map(convert, items))) if convert else list)

    def _single(self, field: Field) -> _Convert | None:
        if kind := field.message_type:
            convert = self._converter(kind)
            is_object = convert is not _time and kind.file.name not in _ONE_VALUE
            return self._inside(convert, len(kind.fields)) if is_object else convert
        if enum := field.enum_type:
            if enum.full_name == "google.protobuf.NullValue":
                return lambda _: None
            names = {value.number: value.name for value in reversed(enum.values)}
            return lambda number: names.get(number, number)
        if field.type == Field.TYPE_FLOAT:
            return lambda number: float(str(np.float32(number)))  # 0.7, and not 0.69999999
        return (lambda data: b64encode(data).decode()) if field.type == Field.TYPE_BYTES else None

    def _inside(self, convert: _Convert, size: int | None = None) -> _Convert:
        """Wraps the converter of a list or an object, so that it counts against the limits."""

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
            raise too_many_parts(self._limits)

    def _too_deep(self) -> Refused:
        detail = f"nested deeper than limits.nesting ({self._limits.nesting}), or 100 messages"
        return Refused("too_deep", detail)

    def _measure(self, body: bytes) -> None:
        """Refuses a message that has too many fields or levels, without building it.

        Two bytes can be a whole nested message. Raises IndexError where the bytes are damaged.
        """
        self._left = self._most
        self._walk(memoryview(body), self._kind, 0)

    def _walk(self, data: memoryview, kind: Descriptor, depth: int) -> None:
        at, fields = 0, kind.fields_by_number
        while at < len(data) and depth <= _DEEPEST:
            self._spend(1)
            tag, at = _varint(data, at)
            wire_type = tag & 7
            if wire_type == _VARINT:
                _, at = _varint(data, at)
            elif wire_type == _LENGTH_DELIMITED:
                size, at = _varint(data, at)
                if (field := fields.get(tag >> 3)) and field.message_type:
                    self._walk(data[at : at + size], field.message_type, depth + 1)
                at += size
            elif wire_type in (_START_GROUP, _END_GROUP):
                depth += 1 if wire_type == _START_GROUP else -1
            else:
                at += _FIXED_SIZES.get(wire_type, 0)
        if depth > _DEEPEST:
            raise self._too_deep()


def _varint(data: bytes | memoryview, at: int) -> tuple[int, int]:
    """Returns the number at that place, and where it ends. Raises IndexError if there is none."""
    number = 0
    for place in range(10):
        number |= (data[at + place] & 127) << 7 * place
        if data[at + place] < 128:
            return number, at + place + 1
    raise IndexError


def _time(stamp: Timestamp) -> object:
    """Converts a Timestamp. One out of range becomes text, and matters only if it is mapped."""
    try:
        return msgspec.to_builtins(EPOCH + timedelta(0, stamp.seconds, stamp.nanos // 1000))
    except OverflowError:
        return f"Timestamp of {stamp.seconds} seconds"


def _key(key: str | int | bool) -> str:
    return key if type(key) is str else str(key).lower()


def registered_reader(
    number: str,
    schema: Schema,
    fetch: Callable[[SchemaReference], Schema],
    limits: Limits,
    presence: Presence,
) -> Callable[[bytes], Parsed]:
    """Returns the reader of framed bodies with this schema.

    A body starts with message indexes, which are the path to its type within the schema.
    """
    try:
        files = registered_files(own := f"schema {number}", schema, fetch)
        pool = pool_of(files)
    except (TypeError, ValueError) as error:
        raise Unusable(number, error) from None

    @cache
    def reader(*indexes: int) -> ProtobufReader:
        name, kinds = files[own].package, files[own].message_type
        for index in indexes:
            name, kinds = f"{name}.{kinds[index].name}", kinds[index].nested_type
        try:
            return ProtobufReader(pool.FindMessageTypeByName(name.lstrip(".")), limits, presence)
        except ValueError as error:
            raise Unusable(number, error) from None

    def read(body: bytes) -> Parsed:
        try:
            if body[0] == 0:  # short for the first message
                return reader(0).read(body[1:])
            indexes, start = _indexes(body)
            return reader(*indexes).read(body[start:])
        except IndexError:
            raise Refused("malformed", f"its indexes name no message of schema {number}") from None

    return read


def named_reader(settings: Protobuf, limits: Limits, presence: Presence) -> ProtobufReader:
    """Returns the reader of the type that the config names, or raises InputError."""
    path, name = settings.descriptor_set, settings.message.lstrip(".")
    try:
        given = FileDescriptorSet.FromString(Path(path).read_bytes()).file if path else None
        files = {
            file.name: file for file in ([_open_inference_schema()] if given is None else given)
        }
        kind = pool_of(files).FindMessageTypeByName(name)
    except OSError as error:
        problem = error.strerror
    except KeyError:
        names = [f"{f.package}.{m.name}".lstrip(".") for f in given or () for m in f.message_type]
        own = [each for each in names if not each.startswith("google.")]
        problem = f"it has no message {name}; there are {', '.join(own[:20]) or 'none'}"
    except (DecodeError, TypeError, ValueError) as error:
        cause = "it is not a descriptor set" if isinstance(error, DecodeError) else error
        problem = f"{cause}; make it with protoc --include_imports --descriptor_set_out=FILE"
    else:
        try:
            return ProtobufReader(kind, limits, presence)
        except ValueError as error:
            problem = str(error)
    raise InputError(f"protobuf.descriptor_set {path}: {problem}")


def _indexes(body: bytes) -> tuple[list[int], int]:
    """Returns the message indexes, and where they end.

    They are written as their number and then each one, in zigzag varints. An odd varint is
    negative.
    """
    numbers: list[int] = []
    at = 0
    while not numbers or len(numbers) <= numbers[0]:
        number, at = _varint(body, at)
        if number % 2 or len(numbers) > _DEEPEST:
            raise IndexError
        numbers.append(number // 2)
    return numbers[1:] or [0], at


def _open_inference_schema() -> FileDescriptorProto:
    """Builds the schema in proto2, which has the same encoding, and leaves unsent fields null."""
    file = FileDescriptorProto(name="open_inference.proto", package="inference")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        message.options.map_entry = name.endswith("Entry")
        for number, text in enumerate(fields.split(), 1):
            key, kind = text.replace("*", "").split(":")
            label = "LABEL_REPEATED" if "*" in text else "LABEL_OPTIONAL"
            field = message.field.add(name=key, number=number, label=label)
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".inference.{kind}"
            else:
                field.type = FieldDescriptorProto.Type.Value(f"TYPE_{kind.upper()}")
    return file


def _with_tensor_data(response: Any, values: dict[str, Any], spend: Callable[[int], None]) -> Any:
    """Gives each output its `data`. `spend` is told the number of values before they are built."""
    raw, outputs = response.raw_output_contents, values["outputs"] or []
    if raw and len(raw) != len(outputs):
        raise Refused("malformed", f"{len(raw)} raw_output_contents for {len(outputs)} outputs")
    for index, (output, tensor) in enumerate(zip(outputs, response.outputs, strict=True)):
        contents = output.pop("contents") or {}
        if raw:
            output["data"] = _unpacked(raw[index], tensor.datatype, spend)
        elif contents.get("bytes_contents"):
            output["data"] = list(map(_text, tensor.contents.bytes_contents))
        else:
            output["data"] = next(filter(None, contents.values()), [])
    del values["raw_output_contents"]
    return values


def _widened(numbers: NDArray[np.float32]) -> Any:
    """Returns a list in which 0.7 is 0.7, and not 0.69999999, which a threshold would miss."""
    with np.errstate(all="ignore"):
        short = numbers.astype(float).round(6)
        return np.where(short.astype(np.float32) == numbers, short, numbers).tolist()


def _unpacked(raw: bytes, datatype: str, spend: Callable[[int], None]) -> Any:
    if datatype == "BYTES":
        return list(_texts(raw, spend))
    if datatype not in _RAW_TYPES or len(raw) % np.dtype(_RAW_TYPES[datatype]).itemsize:
        raise Refused("malformed", f"{len(raw):,} raw bytes are no tensor of {datatype[:20]!r}")
    numbers = np.frombuffer(raw, _RAW_TYPES[datatype])
    spend(len(numbers))
    if datatype == "BF16":  # the upper half of a float
        return (numbers.astype(np.uint32) << 16).view(np.float32).tolist()
    return _widened(numbers) if datatype == "FP32" else numbers.tolist()


def _texts(raw: bytes, spend: Callable[[int], None]) -> Iterator[str]:
    """Yields the items of a raw BYTES tensor. Each follows its length, in four bytes."""
    end = 0
    while end < len(raw):
        spend(1)
        start, end = end + 4, end + 4 + int.from_bytes(raw[end : end + 4], "little")
        if end > len(raw):
            raise Refused("malformed", "an item of a raw BYTES tensor is cut short")
        yield _text(raw[start:end])


def _text(data: bytes) -> str:
    return data.decode(errors="backslashreplace")  # another output may be an image
