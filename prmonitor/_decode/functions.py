"""The functions that we add to JMESPath. Each gives null for null."""

import base64
import csv
import io
import math
import re
import reprlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any

import msgspec

from prmonitor._config.schema import Limits
from prmonitor._decode.formats.json import ANY_JSON, parse_inner, too_many_events, too_many_parts
from prmonitor._decode.messages import Refused

_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})(\.[0-9]+)?([eE][-+]?[0-9]+)?")
_NUMBERS = re.compile(r"[-+0-9.eE,\r\n]*")
_SHORT = 64  # bytes, which are quicker to copy than to share


class Record(msgspec.Struct, gc=False):
    """What an expression can reach beside its current value."""

    message: Any
    key: bytes | None = None
    headers: Mapping[str, bytes | None] = {}
    limits: Limits = Limits()


def _header(record: Record, name: Any) -> str | None:
    data = record.headers.get(name)
    if data and len(data) <= _SHORT and data.isascii():
        return data.decode()
    return _record_text(data, "a header")


def _from_json(record: Record, text: Any) -> Any:
    if not isinstance(text, str):
        return text  # the producer did not wrap this one
    try:
        return parse_inner(text, record.limits) if text.strip() else None
    except Refused as refusal:
        if refusal.args[0] == "malformed" and "\n" in text.strip():
            with suppress(Refused):  # JSON Lines
                lines = ",".join(filter(str.strip, text.split("\n", record.limits.message_events)))
                return parse_inner(f"[{lines}]", record.limits)
        raise Refused(refusal.args[0], f"from_json: {refusal.args[1]}") from None


def _from_base64(_: Record, text: Any) -> str | None:
    try:
        data = None if text is None else base64.b64decode(text, validate=True)
    except (ValueError, TypeError):
        raise Refused("malformed", f"from_base64: {reprlib.repr(text)} is not Base64") from None
    return _text(data, "the value given to from_base64")


def _from_csv(record: Record, text: Any) -> list[list[Any]] | None:
    if text is None:
        return None
    if type(text) is str and len(text) > record.limits.message_events:
        _check_events(record, max(map(text.strip().count, "\r\n")) + 1)
        if text.count(",") > record.limits.message_parts:
            raise Refused(*too_many_parts(record.limits))
    if type(text) is str and _NUMBERS.fullmatch(text):  # the usual case, several times quicker
        try:
            return [ANY_JSON.decode(f"[{line}]") for line in text.split()]
        except ValueError:
            pass
    try:
        lines = csv.reader(io.StringIO(text, newline=""), skipinitialspace=True)
        return [list(map(_cell, line)) for line in lines if line]
    except (csv.Error, TypeError) as error:
        raise Refused("malformed", f"from_csv: {error}") from None


def _cell(text: str) -> Any:
    """A number where JSON would see one, so that `007` stays text."""
    text = text.strip()
    if number := _NUMBER.fullmatch(text):
        return float(text) if number.lastindex else int(text)
    return None if text.lower() == "nan" else text


def _tensor(record: Record, data: Any, shape: Any = None) -> list[list[Any]] | None:
    """One row for each event. Flat data is cut up by its shape, in row-major order."""
    if type(data) is not list:
        return None if data is None else [[data]]
    if not shape or not data or type(data[0]) is list:
        _check_events(record, len(data))
        return [row if type(row) is list else [row] for row in data]
    if shape == [1, len(data)]:
        return [data]
    sizes = shape if type(shape) is list and len(shape) <= 8 else [0]
    if not all(type(size) is int and size > 0 for size in sizes) or math.prod(sizes) != len(data):
        detail = f"tensor: {len(data)} values do not fill the shape {reprlib.repr(shape)}"
        raise Refused("bad_field", detail)
    _check_events(record, sizes[0])
    width = len(data) // sizes[0]
    if width != max(sizes[1:], default=1):
        raise Refused("bad_field", f"tensor: the shape {shape} is not one row for each event")
    return [data[start : start + width] for start in range(0, len(data), width)]


def _check_events(record: Record, events: int) -> None:
    if events > record.limits.message_events:
        raise Refused(*too_many_events(events, record.limits))


def _text(data: bytes | None, what: str) -> str | None:
    try:
        return None if data is None else data.decode()
    except UnicodeDecodeError:
        raise Refused("bad_field", f"{what} is not UTF-8 text") from None


# The events of one message then share a text, which may be long, and not a copy each.
_record_text = lru_cache(16)(_text)

FUNCTIONS: dict[str, Callable[..., Any]] = {  # each takes the record, and then its arguments
    "message": lambda record: record.message,
    "key": lambda record: _record_text(record.key, "the key"),
    "header": _header,
    "from_json": _from_json,
    "from_base64": _from_base64,
    "from_csv": _from_csv,
    "tensor": _tensor,
}
