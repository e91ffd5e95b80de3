"""Fields at plain dotted paths, read without building the rest of each message."""

from collections.abc import Iterable, Mapping
from operator import attrgetter
from typing import Any

import msgspec

from prmonitor._config.schema import Limits
from prmonitor._decode.bodies import parse_bodies
from prmonitor._decode.messages import Messages, Table


class DottedPaths:
    def __init__(self, paths: Mapping[str, str], limits: Limits) -> None:
        routes = {name: tuple(path.split(".")) for name, path in paths.items()}
        self._keys = sorted({key for route in routes.values() for key in route})
        self._getters = {
            name: attrgetter(".".join(map(self._attribute, route)))
            for name, route in routes.items()
        }
        self._decoder = msgspec.json.Decoder(self._struct(routes.values()))
        self._limits = limits

    def extract(self, messages: Messages) -> Table:
        rows, origin, rejects = parse_bodies(messages.values, self._decoder, self._limits)
        return Table({n: list(map(get, rows)) for n, get in self._getters.items()}, origin, rejects)

    def _attribute(self, key: str) -> str:
        return f"f{self._keys.index(key)}"

    def _struct(self, routes: Iterable[tuple[str, ...]]) -> type[msgspec.Struct]:
        below: dict[str, list[tuple[str, ...]]] = {}
        for key, *rest in routes:
            below.setdefault(key, []).extend([tuple(rest)] if rest else [])
        fields: list[tuple[str, Any, Any]] = []
        for key, rests in below.items():
            inner = self._struct(rests) if rests else None
            default = msgspec.field(default=inner() if inner else None, name=key)
            fields.append((self._attribute(key), inner or Any, default))
        return msgspec.defstruct("Message", fields, gc=False, frozen=True)
