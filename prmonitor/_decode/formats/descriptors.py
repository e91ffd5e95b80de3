"""Which type of Protobuf message a body is: by a registry's schema, or by a descriptor set."""

from base64 import b64decode
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto, FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from prmonitor._config.events import Protobuf
from prmonitor._config.schema import Limits
from prmonitor._decode.formats import open_inference
from prmonitor._decode.formats.protobuf import Reader, varint
from prmonitor._decode.messages import Parsed, Refused
from prmonitor._decode.registry import Reference, Schema
from prmonitor._errors import InputError

_Files = dict[str, FileDescriptorProto]
_GOOGLES = "any api descriptor duration empty field_mask source_context struct timestamp type"
_WELL_KNOWN = {f"google/protobuf/{name}.proto" for name in (*_GOOGLES.split(), "wrappers")}
_BUILT_IN = ("confluent/", "google/type/")  # a registry has these, and lists no reference to them
_DEEPEST = 100


def registered_reader(
    number: str,
    schema: Schema,
    fetch: Callable[[Reference], Schema],
    limits: Limits,
    never_zero: Collection[str],
) -> Callable[[bytes], Parsed]:
    """Reads message indexes, which are the path to a type in the schema, and then the message."""
    files: _Files = {}

    def gather(name: str, schema: Schema) -> None:
        try:
            files[name] = FileDescriptorProto.FromString(b64decode(schema.schema, validate=True))
        except (ValueError, DecodeError):
            raise ValueError("the registry does not answer to format=serialized") from None
        files[name].name = name  # a registry keeps none
        for reference in schema.references or ():
            if reference.name not in files:
                gather(reference.name, fetch(reference))

    try:
        gather(own := f"schema {number}", schema)
        pool = _pool(files)
    except (TypeError, ValueError) as error:
        raise Refused("malformed", f"schema {number} cannot be used: {error}"[:200]) from None

    @cache
    def reader(*indexes: int) -> Reader:
        name, kinds = files[own].package, files[own].message_type
        for index in indexes:
            name, kinds = f"{name}.{kinds[index].name}", kinds[index].nested_type
        return Reader(pool.FindMessageTypeByName(name.lstrip(".")), limits, never_zero)

    def read(body: bytes) -> Parsed:
        try:
            if body[0] == 0:  # short for the first message
                return reader(0).read(body[1:])
            indexes, start = _indexes(body)
            return reader(*indexes).read(body[start:])
        except IndexError:
            raise Refused("malformed", f"its indexes name no message of schema {number}") from None

    return read


def named_reader(settings: Protobuf, limits: Limits, never_zero: Collection[str]) -> Reader:
    path, name = settings.descriptor_set, settings.message.lstrip(".")
    try:
        given = FileDescriptorSet.FromString(Path(path).read_bytes()).file if path else None
        files = {
            file.name: file for file in ([open_inference.schema()] if given is None else given)
        }
        return Reader(_pool(files).FindMessageTypeByName(name), limits, never_zero)
    except OSError as error:
        problem = error.strerror
    except KeyError:
        names = [f"{f.package}.{m.name}".lstrip(".") for f in given or () for m in f.message_type]
        own = [each for each in names if not each.startswith("google.")]
        problem = f"it has no message {name}; there are {', '.join(own[:20]) or 'none'}"
    except (DecodeError, TypeError, ValueError) as error:
        cause = "it is not a descriptor set" if isinstance(error, DecodeError) else error
        problem = f"{cause}; make it with protoc --include_imports --descriptor_set_out=FILE"
    raise InputError(f"protobuf.descriptor_set {path}: {problem}")


def _indexes(body: bytes) -> tuple[list[int], int]:
    """Their number and then each, in zigzag varints, where an odd one is negative."""
    numbers: list[int] = []
    at = 0
    while not numbers or len(numbers) <= numbers[0]:
        number, at = varint(body, at)
        if number % 2 or len(numbers) > _DEEPEST:
            raise IndexError
        numbers.append(number // 2)
    return numbers[1:] or [0], at


def _pool(files: _Files) -> Any:
    """A pool of its own, since each version of a schema uses the same names."""
    pool, added = DescriptorPool(), set()

    def add(name: str) -> None:
        if name in added:
            return
        added.add(name)
        if name in _WELL_KNOWN:
            module = import_module(name.removesuffix(".proto").replace("/", ".") + "_pb2")
            file = FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        elif name in files:
            file = files[name]
        elif name.startswith(_BUILT_IN):
            file = FileDescriptorProto(name=name)
        else:
            raise ValueError(f"it lacks the import {name}")
        for other in file.dependency:
            add(other)
            if other.startswith(_BUILT_IN) and other not in files:
                _leave_as_bytes(file, other.rpartition("/")[0].replace("/", "."))
        pool.Add(file)

    for name in files:
        add(name)
    return pool


def _leave_as_bytes(file: FileDescriptorProto, package: str) -> None:
    """Dates, money and decimals are no part of an event, and must not cost the rest of it."""
    for message in _all_of(file.message_type):
        for field in message.field:
            if field.type_name.lstrip(".").rpartition(".")[0] == package:
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")


def _all_of(messages: Iterable[DescriptorProto]) -> Iterator[DescriptorProto]:
    for message in messages:
        yield message
        yield from _all_of(message.nested_type)
