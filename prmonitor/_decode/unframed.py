"""Protobuf with no framing, whose type the config names. JSON may share its topic."""

import re
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import replace
from importlib.util import find_spec

import msgspec

from prmonitor._config.events import Protobuf
from prmonitor._config.schema import Limits
from prmonitor._decode.formats.json import parse_json, too_large
from prmonitor._decode.messages import Messages, Parsed, Refused
from prmonitor._errors import InputError
from prmonitor._events.batch import Reject

NO_PROTOBUF = 'Protobuf needs its extra; in a clone of prmonitor, run: pip install ".[protobuf]"'
_LIKE_JSON = re.compile(rb"(\xef\xbb\xbf)?[ \t\r\n]*[{[]")
_UNBUILT = msgspec.json.Decoder(msgspec.Raw)


def has_protobuf() -> bool:
    return bool(find_spec("google") and find_spec("google.protobuf"))


class Unframed:
    def __init__(self, settings: Protobuf, limits: Limits, never_zero: Collection[str]) -> None:
        self._limits = limits
        self._read: Callable[[bytes], Parsed] | None = None
        if has_protobuf():
            from prmonitor._decode.formats.descriptors import named_reader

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
                    raise Refused(*too_large(body, self._limits))
                if body[:1] == b"\0":
                    raise Refused("malformed", "if this is Confluent's framing, set `registry`")
                if not self._read:
                    raise Refused("malformed", f"not JSON, and {NO_PROTOBUF}")
                values[index] = self._read(body)
            except Refused as refusal:
                values[index] = None
                rejects.append(Reject(index, *refusal.args))
        return replace(messages, values=values), rejects

    def _is_json(self, body: bytes) -> bool:
        """A newline and a brace also begin a Protobuf message whose first text is 123 bytes."""
        if not body[:1].isspace() or len(body) > self._limits.message_bytes:
            return True
        with suppress(Refused):
            parse_json(body, _UNBUILT)
            return True
        return False
