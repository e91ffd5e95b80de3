"""Reads the text of a .proto file, for registries that cannot send its descriptor intact.

It keeps what decoding needs, and passes over options, services and extensions. Type names stay as
they were written, maps included, for `descriptors.completed` and the library to resolve.
"""

import re
from collections import deque

from google.protobuf.descriptor_pb2 import (
    DescriptorProto,
    EnumDescriptorProto,
    FieldDescriptorProto,
    FileDescriptorProto,
)

_TOKEN = re.compile(
    r"""//[^\n]*|/\*.*?\*/|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|-?[\w.]+|\S)""", re.DOTALL
)
_SKIPPED = ("option", "reserved", "extensions", "extend", "service", ";")
_LABELS = ("optional", "required", "repeated")
_SCALARS = {
    name.removeprefix("TYPE_").lower(): number
    for name, number in FieldDescriptorProto.Type.items()
    if name not in ("TYPE_GROUP", "TYPE_MESSAGE", "TYPE_ENUM")
}
_Tokens = deque[str]


def parse_proto(text: str) -> FileDescriptorProto:
    """Raises ValueError unless it is proto2 without groups, or proto3."""
    try:
        return _file(deque(filter(None, _TOKEN.findall(text))))
    except (IndexError, RecursionError):
        raise ValueError("its text ends too soon, or is nested too deeply") from None


def set_type(field: FieldDescriptorProto, name: str) -> None:
    if name in _SCALARS:
        field.type = _SCALARS[name]
    else:
        field.type_name = name


def _file(tokens: _Tokens) -> FileDescriptorProto:
    file = FileDescriptorProto()
    while tokens:
        match tokens[0]:
            case "syntax":
                file.syntax = _statement(tokens)[2][1:-1]
            case "package":
                file.package = _statement(tokens)[1]
            case "import":
                file.dependency.append(_statement(tokens)[-1][1:-1])
            case "message":
                _message(tokens, file.message_type.add(name=_opening(tokens)))
            case "enum":
                _enum(tokens, file.enum_type.add(name=_opening(tokens)))
            case word if word in _SKIPPED:
                _statement(tokens)
            case word:
                raise ValueError(f"its text has {word[:40]!r} where proto2 and proto3 do not")
    return file


def _message(tokens: _Tokens, message: DescriptorProto, oneof: int | None = None) -> None:
    while tokens[0] != "}":
        match tokens[0]:
            case "message":
                _message(tokens, message.nested_type.add(name=_opening(tokens)))
            case "enum":
                _enum(tokens, message.enum_type.add(name=_opening(tokens)))
            case "oneof":
                message.oneof_decl.add(name=_opening(tokens))
                _message(tokens, message, len(message.oneof_decl) - 1)
            case "option":
                if _statement(tokens)[1:] == ["map_entry", "=", "true"]:  # as Karapace prints a map
                    message.options.map_entry = True
            case word if word in _SKIPPED:
                _statement(tokens)
            case _:
                _field(_statement(tokens), message.field.add(oneof_index=oneof))
    tokens.popleft()


def _field(words: list[str], field: FieldDescriptorProto) -> None:
    label = words.pop(0) if words[0] in _LABELS else ""
    if "=" not in words[2:] or words[0] == "group":
        raise ValueError(f"its text has a field that cannot be read: {' '.join(words)[:60]}")
    equals = words.index("=")
    field.name, field.number = words[equals - 1], _number(words[equals + 1])
    field.label = field.Label.Value(f"LABEL_{label.upper() or 'OPTIONAL'}")
    field.proto3_optional = label == "optional"
    set_type(field, "".join(words[: equals - 1]))


def _enum(tokens: _Tokens, enum: EnumDescriptorProto) -> None:
    while tokens[0] != "}":
        if (words := _statement(tokens)) and words[0] not in _SKIPPED:
            enum.value.add(name=words[0], number=_number(words[2]))
    tokens.popleft()


def _number(word: str) -> int:
    return int(word, 8 if re.fullmatch(r"-?0\d+", word) else 0)


def _opening(tokens: _Tokens) -> str:
    """Takes `keyword name {`, and returns the name."""
    keyword, name, brace = tokens.popleft(), tokens.popleft(), tokens.popleft()
    if brace != "{":
        raise ValueError(f"its text has no brace after {keyword} {name[:40]}")
    return name


def _statement(tokens: _Tokens) -> list[str]:
    """Takes the words up to a semicolon, or to the end of a block."""
    words: list[str] = []
    depth = 0
    while (word := tokens.popleft()) != ";" or depth:
        words.append(word)
        depth += (word in ("{", "[")) - (word in ("}", "]"))
        if word == "}" and not depth:
            break
    return words
