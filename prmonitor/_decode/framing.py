"""Confluent's framing: a schema's id, before the Avro, Protobuf or JSON, or in a Kafka header."""

import re
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from importlib.util import find_spec
from uuid import UUID

import msgspec

from prmonitor._config.events import Protobuf, Registry
from prmonitor._config.schema import Limits
from prmonitor._decode.json import parse_json
from prmonitor._decode.messages import Headers, Messages, Parsed, Refused, too_large
from prmonitor._errors import InputError
from prmonitor._events.batch import Reject

_ID, _GUID = 5, 17  # bytes, with the first, which is 0 before an id and 1 before a GUID
_HEADERS = {"value": "__value_schema_id", "key": "__key_schema_id"}
_NO_AVRO = 'Avro needs its extra; in a clone of prmonitor, run: pip install ".[avro]"'
NO_PROTOBUF = 'Protobuf needs its extra; in a clone of prmonitor, run: pip install ".[protobuf]"'
_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?[ \t\r\n]*[{[]")
_UNBUILT = msgspec.json.Decoder(msgspec.Raw)
_Reader = Callable[[bytes], bytes | Parsed]
_Missing = dict[tuple[str, bytes], Refused]  # schemas to ask for again with the next batch


class Framing:
    """A message without the framing is left as it is, so a topic can change over."""

    def __init__(
        self, settings: Registry, limits: Limits, topic: str | None, never_zero: Collection[str]
    ) -> None:
        if not find_spec("fastavro") and not has_protobuf():
            raise InputError(f'`registry`: {_NO_AVRO}, or ".[protobuf]"')
        from prmonitor._decode.registry import RegistryClient  # HTTP and TLS are slow to import

        self._registry = RegistryClient(settings)
        self._subjects = {side: topic and f"{topic}-{side}" for side in _HEADERS}
        self._subjects["value"] = settings.subject or self._subjects["value"]
        self._readers: dict[tuple[str, bytes], _Reader] = {}
        self._limits, self._never_zero = limits, never_zero

    def unframe(self, messages: Messages) -> tuple[Messages, list[Reject]]:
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

        unframed = replace(messages, values=values, headers=lambda: headers)
        return replace(unframed, keys=messages.keys and keys), rejects

    def _key(self, key: bytes, headers: Headers | None, missing: _Missing) -> bytes | None:
        if key[0] and not _in_header(headers, "key"):
            return key
        try:
            body = self._unframed(key, "key", headers, missing)
            value = body.value if isinstance(body, Parsed) else parse_json(body)
        except Refused:
            return None
        return value.encode() if type(value) is str else msgspec.json.encode(value)

    def _unframed(
        self, body: bytes, side: str, headers: Headers | None, missing: _Missing
    ) -> bytes | Parsed:
        name = headers and _in_header(headers, side)
        if not name and not body.startswith(b"\0"):
            return body
        if len(body) > self._limits.message_bytes:
            raise too_large(body, self._limits)
        if not name:
            name, body = body[:_ID], body[_ID:]
        schema = side, name
        if not (read := self._readers.get(schema)):
            if schema in missing:
                raise missing[schema].with_traceback(None)
            try:
                read = self._readers[schema] = self._reader(name, self._subjects[side])
            except Refused as refusal:
                missing[schema] = refusal
                raise
        return read(body)

    def _reader(self, name: bytes, subject: str | None) -> _Reader:
        number: int | UUID
        if name[0] == 1 and len(name) >= _GUID:
            schema = self._registry.by_guid(number := UUID(bytes=name[1:_GUID]))
        elif name[0] or len(name) < _ID:
            raise Refused("malformed", f"the bytes {name[:_GUID].hex()} hold no schema id")
        elif (number := int.from_bytes(name[:_ID])) >= 2**31:
            raise Refused("malformed", f"{number} is not a schema id")
        else:
            schema = self._registry.by_id(number, subject)
        if schema.schema_type == "JSON":
            return bytes
        arguments = str(number), schema, self._registry.by_reference, self._limits
        if schema.schema_type == "PROTOBUF":
            if not has_protobuf():
                raise Refused("malformed", NO_PROTOBUF)
            from prmonitor._decode.protobuf import registered_reader

            read = registered_reader(*arguments, self._never_zero)
            indexes = name[_GUID if name[0] else _ID :]  # in a header, they follow the id there
            return (lambda body: read(indexes + body)) if indexes else read
        if schema.schema_type not in (None, "AVRO"):
            detail = f"schema {number} is {schema.schema_type}, and not Avro, Protobuf or JSON"
            raise Refused("malformed", detail)
        if not find_spec("fastavro"):
            raise Refused("malformed", _NO_AVRO)
        from prmonitor._decode.avro import avro_reader

        return avro_reader(*arguments)


def with_framing_hint(rejects: list[Reject], messages: Messages) -> list[Reject]:
    """For a source with no registry. Headers are slow to fetch, so only a binary body asks."""
    bodies = ((at, messages.values[reject.origin]) for at, reject in enumerate(rejects))
    binary = [
        at for at, b in bodies if type(b) is bytes and not b.lstrip().startswith((b"{", b"["))
    ]
    if binary and messages.headers:
        headers, detail = (
            messages.headers(),
            "not JSON, and a header names its schema; set `registry`",
        )
        for at in binary:
            if _in_header(headers[rejects[at].origin], "value"):
                rejects[at] = rejects[at]._replace(detail=detail)
    return rejects


def _in_header(headers: Headers | None, side: str) -> bytes | None:
    return dict(headers).get(_HEADERS[side]) if headers else None


def has_protobuf() -> bool:
    return bool(find_spec("google") and find_spec("google.protobuf"))


class Unframed:
    def __init__(self, settings: Protobuf, limits: Limits, never_zero: Collection[str]) -> None:
        self._limits = limits
        self._read: Callable[[bytes], Parsed] | None = None
        if has_protobuf():
            from prmonitor._decode.protobuf import named_reader

            self._read = named_reader(settings, limits, never_zero).read
        elif settings.descriptor_set:  # a preset's topic may hold nothing but JSON
            raise InputError(NO_PROTOBUF)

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
                    raise Refused("malformed", f"not JSON, and {NO_PROTOBUF}")
                values[index] = self._read(body)
            except Refused as refusal:
                values[index] = None
                rejects.append(refusal.at(index))
        return replace(messages, values=values), rejects

    def _is_json(self, body: bytes) -> bool:
        """A newline and a brace also begin a Protobuf message whose first text is 123 bytes."""
        if not body[:1].isspace() or len(body) > self._limits.message_bytes:
            return True
        with suppress(Refused):
            parse_json(body, _UNBUILT)
            return True
        return False
