"""Finds which schema a binary message has, and reads it with that.

The schema is named by Confluent's framing, or else by the config. Each format's library is imported
only when a message needs it.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from uuid import UUID

import msgspec

from prmonitor._config.events import Protobuf, Registry
from prmonitor._config.schema import Limits
from prmonitor._decode.json import parse_json
from prmonitor._decode.messages import Headers, Messages, Parsed, Refused, Unusable, too_large
from prmonitor._decode.presence import Presence
from prmonitor._errors import InputError
from prmonitor._events.batch import Reject

_ID, _GUID = 5, 17  # bytes, with the first, which is 0 before an id and 1 before a GUID
_HEADERS = {"value": "__value_schema_id", "key": "__key_schema_id"}
_NO_AVRO = 'Avro needs its extra; in a clone of prmonitor, run: pip install ".[avro]"'
_NO_PROTOBUF = 'Protobuf needs its extra; in a clone of prmonitor, run: pip install ".[protobuf]"'
_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?[ \t\r\n]*[{[]")
_UNBUILT = msgspec.json.Decoder(msgspec.Raw)
_Reader = Callable[[bytes], bytes | Parsed]
_Missing = dict[tuple[str, bytes], Refused]  # schemas to ask for again with the next batch


class RegistryFraming:
    """Reads messages whose schema id comes before the body, or in a Kafka header.

    A message without the framing is left as it is, so that a topic can change its format.
    """

    def __init__(
        self, settings: Registry, limits: Limits, topic: str | None, presence: Presence
    ) -> None:
        if not find_spec("fastavro") and not has_protobuf():
            raise InputError(f'`registry`: {_NO_AVRO}, or ".[protobuf]"')
        from prmonitor._decode.registry import RegistryClient  # HTTP and TLS are slow to import

        self._registry, self._skipped = RegistryClient(settings), settings.skip
        self._subjects = {part: topic and f"{topic}-{part}" for part in _HEADERS}
        self._subjects["value"] = settings.subject or self._subjects["value"]
        self._readers: dict[tuple[str, bytes], _Reader] = {}
        self._limits, self._presence = limits, presence

    def unframe(self, messages: Messages) -> tuple[Messages, list[Reject]]:
        """Reads each framed body, and puts None in place of those that it rejects."""
        missing: _Missing = {}
        values, rejects = list(messages.values), []
        headers = messages.headers() if messages.headers else [None] * len(values)
        for index, body in enumerate(values):
            try:
                if isinstance(body, bytes):
                    values[index] = self._unframed(body, "value", headers[index], missing)
            except Refused as refusal:
                values[index] = None
                rejects.append(refusal.at(index))

        @cache
        def keys() -> Sequence[bytes | None]:
            framed = zip(messages.keys() if messages.keys else [], headers, strict=False)
            return [key and self._key(key, own, missing) for key, own in framed]

        return Messages(values, messages.times, messages.keys and keys, lambda: headers), rejects

    def _key(self, key: bytes, headers: Headers | None, missing: _Missing) -> bytes | None:
        """Returns a framed key as text if it is a string, and otherwise as JSON."""
        if key[0] and not _in_header(headers, "key"):
            return key
        try:
            body = self._unframed(key, "key", headers, missing)
            value = body.value if isinstance(body, Parsed) else parse_json(body)
        except Refused:
            return None
        return value.encode() if type(value) is str else msgspec.json.encode(value)

    def _unframed(
        self, body: bytes, part: str, headers: Headers | None, missing: _Missing
    ) -> bytes | Parsed:
        name = headers and _in_header(headers, part)
        if not name and not body.startswith(b"\0"):
            return body
        if len(body) > self._limits.message_bytes:
            raise too_large(body, self._limits)
        if not name:
            name, body = body[:_ID], body[_ID:]
        schema = part, name
        if not (read := self._readers.get(schema)):
            if schema in missing:
                raise missing[schema].with_traceback(None)
            try:
                read = self._readers[schema] = self._reader(name, part)
            except Refused as refusal:
                missing[schema] = refusal
                raise
        return read(body)

    def _reader(self, name: bytes, part: str) -> _Reader:
        """Fetches the schema that these bytes name, and returns the reader of its bodies."""
        number: int | UUID
        if name[0] == 1 and len(name) >= _GUID:
            number = UUID(bytes=name[1:_GUID])
        elif name[0] or len(name) < _ID:
            raise Refused("malformed", f"the bytes {name[:_GUID].hex()} hold no schema id")
        elif (number := int.from_bytes(name[:_ID])) >= 2**31:
            raise Refused("malformed", f"{number} is not a schema id")
        if str(number) in self._skipped:
            raise Refused("malformed", f"schema {number} is in registry.skip")
        registry, fetch = self._registry, self._registry.by_reference
        if isinstance(number, UUID):
            schema = registry.by_guid(number)
        else:
            schema = registry.by_id(number, self._subjects[part])
        if schema.schema_type == "JSON":
            return bytes
        if schema.schema_type == "PROTOBUF":
            if not has_protobuf():
                raise Unusable(number, _NO_PROTOBUF)
            from prmonitor._decode.protobuf import registered_reader

            presence = self._presence._replace(apart=()) if part == "key" else self._presence
            read = registered_reader(str(number), schema, fetch, self._limits, presence)
            indexes = name[_GUID if name[0] else _ID :]  # in a header, they follow the id there
            return (lambda body: read(indexes + body)) if indexes else read
        if schema.schema_type not in (None, "AVRO"):
            raise Unusable(number, f"it is {schema.schema_type}, and not Avro, Protobuf or JSON")
        if not find_spec("fastavro"):
            raise Unusable(number, _NO_AVRO)
        from prmonitor._decode.avro import avro_reader

        return avro_reader(str(number), schema, fetch, self._limits)


def with_framing_hint(rejects: list[Reject], messages: Messages) -> list[Reject]:
    """Points to `registry` in the rejects of messages whose header names a schema.

    Headers are slow to fetch, so they are looked at only if some body is binary.
    """
    binary = [
        at
        for at, reject in enumerate(rejects)
        if type(body := messages.values[reject.origin]) is bytes
        and not body.lstrip().startswith((b"{", b"["))
    ]
    if binary and messages.headers:
        headers = messages.headers()
        for at in binary:
            if _in_header(headers[rejects[at].origin], "value"):
                detail = "not JSON, and a header names its schema; set `registry`"
                rejects[at] = rejects[at]._replace(detail=detail)
    return rejects


def _in_header(headers: Headers | None, part: str) -> bytes | None:
    return dict(headers).get(_HEADERS[part]) if headers else None


def has_protobuf() -> bool:
    return bool(find_spec("google") and find_spec("google.protobuf"))


class UnframedProtobuf:
    """Reads Protobuf of the type that the config names. JSON may share its topic."""

    def __init__(self, settings: Protobuf, limits: Limits, presence: Presence) -> None:
        self._limits = limits
        self._read: Callable[[bytes], Parsed] | None = None
        if has_protobuf():
            from prmonitor._decode.protobuf import named_reader

            self._read = named_reader(settings, limits, presence).read
        elif settings.descriptor_set:  # a preset's topic may hold nothing but JSON
            raise InputError(_NO_PROTOBUF)

    def parse(self, messages: Messages) -> tuple[Messages, list[Reject]]:
        values, rejects = list(messages.values), []
        for index, body in enumerate(values):
            if type(body) is not bytes or (_LIKE_JSON.match(body) and self._is_json(body)):
                continue
            try:
                if len(body) > self._limits.message_bytes:
                    raise too_large(body, self._limits)
                if body[:1] == b"\0":
                    raise Refused("malformed", "if this is Confluent's framing, set `registry`")
                if not self._read:
                    raise Refused("malformed", f"not JSON, and {_NO_PROTOBUF}")
                values[index] = self._read(body)
            except Refused as refusal:
                values[index] = None
                rejects.append(refusal.at(index))
        return replace(messages, values=values), rejects

    def _is_json(self, body: bytes) -> bool:
        """Tells JSON from Protobuf whose first text has 123 bytes, and so starts like it."""
        if not body[:1].isspace() or len(body) > self._limits.message_bytes:
            return True
        with suppress(Refused):
            parse_json(body, _UNBUILT)
            return True
        return False
