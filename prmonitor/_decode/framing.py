"""Messages in Confluent's framing (a zero byte, a schema id, then Avro or JSON), as plain JSON."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec

from prmonitor._config.events import Registry
from prmonitor._config.limits import Limits
from prmonitor._decode.bodies import parse_json, too_large
from prmonitor._decode.messages import Messages, Refused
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
        self._readers: dict[bytes, Callable[[bytes], bytes]] = {}
        self._limits = limits

    def unframe(self, messages: Messages) -> tuple[Messages, list[Reject]]:
        missing: dict[bytes, Refused] = {}  # asked for again with the next batch
        values, rejects = list(messages.values), []
        for index, body in enumerate(values):
            try:
                values[index] = self._as_json(body, missing) if _is_framed(body) else body
            except Refused as refusal:
                values[index] = None
                rejects.append(Reject(index, *refusal.args))

        @cache
        def keys() -> Sequence[bytes | None]:
            framed = messages.keys() if messages.keys else []
            return [self._key(key, missing) for key in framed]

        return replace(messages, values=values, keys=messages.keys and keys), rejects

    def _key(self, key: bytes | None, missing: dict[bytes, Refused]) -> bytes | None:
        if _is_framed(key):
            with suppress(Refused):
                text = self._as_json(key, missing)
                return parse_json(text).encode() if text.startswith(b'"') else text
            return None
        return key

    def _as_json(self, body: bytes | None, missing: dict[bytes, Refused]) -> bytes:
        assert body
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

    def _reader(self, number: int) -> Callable[[bytes], bytes]:
        from prmonitor._decode.avro import avro_reader

        if number >= 2**31:
            raise Refused("malformed", f"{number} is not a schema id")
        schema = self._registry.by_id(number)
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type not in (None, "AVRO"):
            detail = f"schema {number} is {schema.schema_type}; only Avro and JSON can be read"
            raise Refused("malformed", detail)
        return avro_reader(number, schema, self._registry.by_reference)


def _is_framed(body: bytes | None) -> bool:
    return body is not None and body.startswith(b"\0")
