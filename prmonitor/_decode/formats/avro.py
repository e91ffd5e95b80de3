"""Avro, with times in RFC 3339 and bytes in Base64, so that one mapping serves it and JSON."""

import io
import json
from collections.abc import Callable
from typing import Any

import fastavro
import msgspec
from fastavro.read import LOGICAL_READERS

from prmonitor._decode.messages import Parsed, Refused, Unavailable
from prmonitor._decode.registry import Reference, Schema

_decimal = LOGICAL_READERS["bytes-decimal"]
LOGICAL_READERS["bytes-number"] = LOGICAL_READERS["fixed-number"] = lambda *read: json.loads(
    str(_decimal(*read))
)


def avro_reader(
    number: int, schema: Schema, fetch: Callable[[Reference], Schema]
) -> Callable[[bytes], Parsed]:
    named: dict[str, Any] = {}
    fetched: set[Reference] = set()

    def parse(schema: Schema, name: str) -> Any:
        for reference in schema.references or ():
            if reference not in fetched:
                fetched.add(reference)
                parse(fetch(reference), f"_Reference{len(fetched)}")
        # A record of one field has that field's encoding, and lets a bare union use named types.
        field = {"name": "value", "type": json.loads(schema.schema, object_hook=_simplified)}
        return fastavro.parse_schema({"type": "record", "name": name, "fields": [field]}, named)

    try:
        parsed = parse(schema, "_Message")
        _takes_bytes(parsed, named, {})
    except (Refused, Unavailable):
        raise
    except Exception as error:  # fastavro's errors have no common base
        raise Refused("malformed", f"schema {number} cannot be used: {error}"[:200]) from None

    def read(body: bytes) -> Parsed:
        stream = io.BytesIO(body)
        try:
            record: Any = fastavro.schemaless_reader(stream, parsed)
        except Exception:
            raise Refused("malformed", f"not valid Avro for schema {number}") from None
        if stream.tell() != len(body):
            raise Refused("malformed", f"longer than the Avro that schema {number} describes")
        return Parsed(msgspec.to_builtins(record["value"]))

    return read


def _simplified(part: dict[str, Any]) -> dict[str, Any]:
    """Defaults play no part in reading, and registries accept some that fastavro refuses."""
    part |= {"logicalType": "number"} if part.get("logicalType") == "decimal" else {}
    return {key: value for key, value in part.items() if key != "default"}


def _takes_bytes(part: Any, named: dict[str, Any], known: dict[str, bool | None]) -> bool:
    """Refuses the schemas with which a few bytes could overflow fastavro's stack, or never end."""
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
