"""Messages in Confluent's framing (a zero byte, a schema id, then Avro or JSON)."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

import msgspec

from prmonitor._config.events import Registry
from prmonitor._config.limits import Limits
from prmonitor._decode.formats.json import parse_json, too_large
from prmonitor._decode.messages import Messages, Parsed, Refused
from prmonitor._errors import InputError
from prmonitor._events.rejects import Reject

_HEADER = 5


class Framing:
    """A message without the framing is left as it is, so a topic can change over."""

    def __init__(self, settings: Registry, limits: Limits) -> None:
        if not find_spec("fastavro"):
            raise InputError(
                '`registry` needs fastavro; in a clone of prmonitor, run: pip install ".[avro]"'
            )
        from prmonitor._decode.registry import RegistryClient  # HTTP and TLS are slow to import

        self._registry = RegistryClient(settings)
        self._readers: dict[bytes, Callable[[bytes], bytes | Parsed]] = {}
        self._limits = limits

    def unframe(self, messages: Messages) -> tuple[Messages, list[Reject]]:
        missing: dict[bytes, Refused] = {}  # asked for again with the next batch
        values, rejects = list(messages.values), []
        for index, body in enumerate(values):
            try:
                if isinstance(body, bytes) and body.startswith(b"\0"):
                    values[index] = self._unframed(body, missing)
            except Refused as refusal:
                values[index] = None
                rejects.append(Reject(index, *refusal.args))

        @cache
        def keys() -> Sequence[bytes | None]:
            framed = messages.keys() if messages.keys else []
            return [self._key(key, missing) for key in framed]

        return replace(messages, values=values, keys=messages.keys and keys), rejects

    def _key(self, key: bytes | None, missing: dict[bytes, Refused]) -> bytes | None:
        if not key or key[0]:
            return key
        try:
            body = self._unframed(key, missing)
            value = body.value if isinstance(body, Parsed) else parse_json(body)
        except Refused:
            return None
        return value.encode() if type(value) is str else msgspec.json.encode(value)

    def _unframed(self, body: bytes, missing: dict[bytes, Refused]) -> bytes | Parsed:
        if len(body) > self._limits.message_bytes:
            raise Refused(*too_large(body, self._limits))
        if len(body) < _HEADER:
            raise Refused("malformed", "too short to hold a schema id")
        header = body[:_HEADER]
        if header not in self._readers and header not in missing:
            try:
                self._readers[header] = self._reader(int.from_bytes(header, signed=False))
            except Refused as refusal:
                missing[header] = refusal
        if header in missing:
            raise Refused(*missing[header].args)
        return self._readers[header](body[_HEADER:])

    def _reader(self, number: int) -> Callable[[bytes], bytes | Parsed]:
        from prmonitor._decode.formats.avro import avro_reader

        if number >= 2**31:
            raise Refused("malformed", f"{number} is not a schema id")
        schema = self._registry.by_id(number)
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type not in (None, "AVRO"):
            detail = f"schema {number} is {schema.schema_type}; only Avro and JSON can be read"
            raise Refused("malformed", detail)
        return avro_reader(number, schema, self._registry.by_reference, self._limits)
