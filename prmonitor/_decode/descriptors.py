"""Makes Protobuf's descriptors of what a registry or a file gives, and checks that they fit."""

import re
from base64 import b64decode
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib import import_module

from google.protobuf.descriptor import Descriptor
from google.protobuf.descriptor import FieldDescriptor as Field
from google.protobuf.descriptor_pb2 import DescriptorProto, FileDescriptorProto
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message import DecodeError

from prmonitor._config.expressions import Route
from prmonitor._decode.presence import Presence
from prmonitor._decode.proto_text import parse_proto, set_type
from prmonitor._decode.registry import Schema, SchemaReference

_Files = dict[str, FileDescriptorProto]
_GOOGLES = "any api descriptor duration empty field_mask source_context struct timestamp type"
_WELL_KNOWN = {f"google/protobuf/{name}.proto" for name in (*_GOOGLES.split(), "wrappers")}
_BUILT_IN = ("confluent/", "google/type/")  # a registry has these, and lists no reference to them


def registered_files(
    own: str, schema: Schema, fetch: Callable[[SchemaReference], Schema]
) -> _Files:
    """The schema under that name, and all that it imports. Raises ValueError."""
    files: _Files = {}

    def gather(name: str, schema: Schema) -> None:
        files[name] = completed(_descriptor(schema))
        files[name].name = name  # a registry keeps none
        for reference in schema.references or ():
            if reference.name not in files and reference.name not in _WELL_KNOWN:
                gather(reference.name, fetch(reference))

    gather(own, schema)
    if not files[own].message_type:
        raise ValueError("it has no message")
    return files


def _descriptor(schema: Schema) -> FileDescriptorProto:
    """The registry's own if it came intact, and else one that is made from the text.

    Most send it in Base64. Apicurio sends the bytes as if they were UTF-8, which spoils any length
    over 127. Older registries, and Karapace for a reference, send only the text.
    """
    sent = schema.serialized
    if sent and sent != schema.schema and "\ufffd" not in sent:
        with suppress(ValueError, DecodeError):
            in_base64 = re.fullmatch(r"[\w+/=]+", sent)
            return FileDescriptorProto.FromString(b64decode(sent) if in_base64 else sent.encode())
    return parse_proto(schema.schema)


def completed(file: FileDescriptorProto) -> FileDescriptorProto:
    """Adds what protoc would have, and Karapace and our own parser do not."""
    enums = [*file.enum_type]
    for message in list(_all_of(file.message_type)):
        enums += message.enum_type
        for field in message.field:
            if file.syntax != "proto3":
                field.ClearField("proto3_optional")
            elif field.proto3_optional and not field.HasField("oneof_index"):
                field.oneof_index = len(message.oneof_decl)
                message.oneof_decl.add(name=f"_optional_{field.number}")
            if types := re.fullmatch(r"map<\s*(\w+)\s*,\s*([\w.]+)\s*>", field.type_name):
                # Last among the nested types, so that no message's index moves.
                entry = message.nested_type.add(name=f"Map{field.number}Entry")
                entry.options.map_entry = True
                for number, name in enumerate(("key", "value"), 1):
                    part = entry.field.add(name=name, number=number, label="LABEL_OPTIONAL")
                    set_type(part, types[number])
                field.label, field.type_name = field.LABEL_REPEATED, entry.name
    for enum in enums:
        enum.options.allow_alias = len({each.number for each in enum.value}) < len(enum.value)
    return file


def check_presence(kind: Descriptor, presence: Presence) -> None:
    """Raises ValueError if a prediction alone, or a label alone, would have both sides.

    Proto3 does not send a plain field's zero, so an absent one reads as a class.
    """
    for holder in _reachable(kind) if presence.rooted else [kind]:
        for side, other in presence.apart:
            if other and not any(_fields(holder, route) for route in other):
                continue  # this type cannot carry the other side alone
            for route in side:
                beside = len(route) == 1 or any(each[:-1] == route[:-1] for each in other)
                fields = _fields(holder, route) if beside else []
                if fields and (zero := _absent_class(fields[-1])) and zero not in presence.no_class:
                    raise ValueError(
                        f"{fields[-1].full_name} reads as the class {zero} when it is left out; "
                        f"declare it `optional`, or set `missing: [{zero}]` if that is no class"
                    )


def _absent_class(field: Field) -> str | None:
    if (
        field.has_presence
        or field.is_repeated
        or field.type in (Field.TYPE_STRING, Field.TYPE_BYTES)
    ):
        return None
    if field.enum_type:
        return str(field.enum_type.values[0].name)
    return "false" if field.type == Field.TYPE_BOOL else "0"


def _fields(kind: Descriptor | None, route: Route) -> list[Field]:
    """Those along a route, or none if the type lacks it."""
    fields = []
    for name in route:
        if not kind or name not in kind.fields_by_name:
            return []
        fields.append(kind.fields_by_name[name])
        kind = fields[-1].message_type
    return fields


def _reachable(kind: Descriptor) -> list[Descriptor]:
    found = [kind]
    for each in found:
        inner = (field.message_type for field in each.fields if field.message_type)
        found += [other for other in dict.fromkeys(inner) if other not in found]
    return found


def pool_of(files: _Files) -> DescriptorPool:
    """Builds a pool for these files alone, since each version of a schema uses the same names."""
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
    """Turns the fields of a package's types into bytes, so that the rest can be read without it."""
    for message in _all_of(file.message_type):
        for field in message.field:
            if field.type_name.lstrip(".").rpartition(".")[0] == package:
                field.type = field.TYPE_BYTES
                field.ClearField("type_name")


def _all_of(messages: Iterable[DescriptorProto]) -> Iterator[DescriptorProto]:
    for message in messages:
        yield message
        yield from _all_of(message.nested_type)
