"""Reads Avro, with times in RFC 3339 and bytes in Base64, so that JSON's mapping serves it too."""

import io
import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from prmonitor._config.schema import Limits
from prmonitor._decode.messages import Parsed, Refused, Unavailable, Unusable, too_many_parts
from prmonitor._decode.registry import Schema, SchemaReference

_OURS = "prmonitor"  # a logical type, under which fastavro gives us each value to convert


def avro_reader(
    number: str, schema: Schema, fetch: Callable[[SchemaReference], Schema], limits: Limits
) -> Callable[[bytes], Parsed]:
    """Returns the reader of bodies with this schema, or raises `Unusable`."""
    named: dict[str, Any] = {}
    fetched: set[SchemaReference] = set()

    def parse(schema: Schema, name: str) -> Any:
        for reference in schema.references or ():
            if reference not in fetched:
                fetched.add(reference)
                parse(fetch(reference), f"_Reference{len(fetched)}")
        # A record of one field has that field's encoding, and lets a bare union use named types.
        field = {"name": "value", "type": _for_reading(json.loads(schema.schema))}
        return fastavro.parse_schema({"type": "record", "name": name, "fields": [field]}, named)

    try:
        parsed = parse(schema, "_Message")
        _takes_bytes(parsed, named, {})
    except Unavailable:
        raise
    except Exception as error:  # fastavro's errors have no common base
        raise Unusable(number, error) from None

    def read(body: bytes) -> Parsed:
        short = len(body) <= limits.message_parts
        stream = io.BytesIO(body) if short else _Bounded(body, limits)
        try:
            record: Any = fastavro.schemaless_reader(stream, parsed)
        except Refused:
            raise
        except Exception:
            raise Refused("malformed", f"not valid Avro for schema {number}") from None
        if stream.tell() != len(body):
            raise Refused("malformed", f"longer than the Avro that schema {number} describes")
        return Parsed(record["value"])

    return read


class _Bounded(io.BytesIO):
    """A stream that allows only so many reads, since one byte can be a whole record."""

    def __init__(self, body: bytes, limits: Limits) -> None:
        super().__init__(body)
        self._limits, self._left = limits, limits.message_parts

    def read(self, size: int | None = -1) -> bytes:
        self._left -= 1
        if self._left < 0:
            raise too_many_parts(self._limits)
        return super().read(size)


def _for_reading(part: Any) -> Any:
    """Marks the types that JSON lacks with our logical type, and drops defaults.

    Registries accept some defaults that fastavro refuses, and reading needs none.
    """
    if isinstance(part, list):
        return list(map(_for_reading, part))
    if not isinstance(part, dict):
        return _for_reading({"type": part}) if part == "bytes" else part
    part = part | {key: _for_reading(part[key]) for key in ("items", "values") if key in part}
    if "fields" in part:
        part["fields"] = [
            {"name": field["name"], "type": _for_reading(field["type"])} for field in part["fields"]
        ]
    if "logicalType" in part or part["type"] in ("bytes", "fixed"):
        part |= {"logicalType": _OURS, _OURS: f"{part['type']}-{part.get('logicalType')}"}
    return {key: value for key, value in part.items() if key != "default"}


def _as_in_json(data: Any, schema: Any, _: Any) -> Any:
    """Converts a marked value. One that is out of its type's range becomes text.

    Such a value then rejects its event only if the mapping uses it.
    """
    convert: Any = LOGICAL_READERS.get(schema[_OURS])
    try:
        value = convert(data, schema, None) if convert else data
    except (ValueError, ArithmeticError):
        return data if isinstance(data, str) else f"{schema[_OURS]} {data!r}"
    return json.loads(str(value)) if isinstance(value, Decimal) else msgspec.to_builtins(value)


LOGICAL_READERS.update(
    {f"{kind}-{_OURS}": _as_in_json for kind in ("int", "long", "string", "bytes", "fixed")}
)


def _takes_bytes(part: Any, named: dict[str, Any], known: dict[str, bool | None]) -> bool:
    """Says whether a value of this type takes any bytes.

    Raises ValueError for a schema with which a few bytes could overflow fastavro's stack, or make
    it loop without end.
    """
    if isinstance(part, list):
        for branch in part:
            _takes_bytes(branch, named, known)
        return True
    if isinstance(part, str):
        return _takes_bytes(named[part], named, known) if part in named else part != "null"
    kind = part["type"]
    if kind in ("record", "error"):
        name = part["name"]
        if name not in known:
            known[name] = None
            known[name] = any([_takes_bytes(f["type"], named, known) for f in part["fields"]])  # noqa: C419
        if known[name] is None:
            raise ValueError(f"{name} contains itself")
        return bool(known[name])
    if kind == "array" and not _takes_bytes(part["items"], named, known):
        raise ValueError("it has an array whose items hold nothing")
    if kind == "map":
        _takes_bytes(part["values"], named, known)
    return bool(part["size"] if kind == "fixed" else kind != "null")
