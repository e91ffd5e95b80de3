"""Fields at plain dotted paths, read without building the rest of each message."""

from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from prmonitor._config.expressions import Expression, Route
from prmonitor._config.schema import Limits
from prmonitor._decode.formats.json import parse_bodies, too_many_events
from prmonitor._decode.messages import Messages, Parsed, Table
from prmonitor._decode.vocabulary import Vocabulary
from prmonitor._events.batch import Reject
from prmonitor._events.columns import Encoded, Ints

_NOT_AN_OBJECT: Any = str | int | float | bool | list[Any] | None


def is_plain(field: Expression) -> bool:
    """Whether it is a path or a single constant."""
    constant = field.tree["type"] == "literal" and not isinstance(field.tree["value"], list | dict)
    return constant or bool(field.routes)


class DottedPaths:
    def __init__(self, fields: Mapping[str, Expression], limits: Limits, *, rfc3339: bool) -> None:
        self._routes = {name: field.routes for name, field in fields.items() if field.routes}
        self._constants = {
            n: field.tree["value"] for n, field in fields.items() if not field.routes
        }
        routes = [route for own in self._routes.values() for route in own]
        self._ends = dict.fromkeys(routes)  # msgspec is quickest with keys in the usual order
        keys = sorted({key for route in routes for key in route})
        self._attributes = {key: f"f{index}" for index, key in enumerate(keys)}
        self._getters = {key: _column_getter(name) for key, name in self._attributes.items()}
        self._limits = limits
        self._decoder = self._decoder_for({})
        self._objects = list[self._struct((), {})]  # type: ignore[misc]
        alone = {
            name: own[0]
            for name, own in self._routes.items()
            if sum(route[: len(own[0])] == own[0] for route in routes) == 1
        }
        # A time parsed on the way saves making its text. Any other spelling is decoded again.
        stamp = alone.pop("timestamp", None)
        self._typed = {stamp: datetime | int | float | None} if stamp and rfc3339 else {}
        self._first_try = self._decoder_for(self._typed)
        self._vocabulary = Vocabulary(route for name, route in alone.items() if name != "id")

    def extract(self, messages: Messages) -> Table:
        rows, origin, rejects = parse_bodies(
            messages.values, self._decoder, self._limits, self._first_try, self._vocabulary.miss
        )
        try:
            columns = self._columns(rows)
        except AttributeError:
            rows, origin = _flatten(rows, origin, rejects, self._limits)
            columns = self._columns(rows)
        if self._vocabulary.learn(len(rows), lambda route: self._follow(route, rows)):
            self._first_try = self._decoder_for(self._typed | self._vocabulary.types())
        return Table(columns, origin, rejects)

    def from_objects(self, messages: Messages) -> Table | None:
        """For Avro and Protobuf, if every message is one object. The general way is far slower."""
        bodies = messages.values
        objects = [b.value for b in bodies if type(b) is Parsed and type(b.value) is dict]
        if len(objects) == len(bodies):
            origin = np.arange(len(bodies))
        elif len(origin := np.flatnonzero([b is not None for b in bodies])) != len(objects):
            return None
        return Table(self._columns(msgspec.convert(objects, self._objects)), origin)

    def _columns(self, rows: list[Any]) -> dict[str, list[Any] | Encoded]:
        columns: dict[str, list[Any] | Encoded] = {}
        for name, (route, *others) in self._routes.items():
            column = self._follow(route, rows)
            for other in others:
                if not all(column):
                    pairs = zip(column, self._follow(other, rows), strict=True)
                    column = [second if first is None else first for first, second in pairs]
            columns[name] = column
        for name, value in self._constants.items():
            columns[name] = Encoded([value], np.zeros(len(rows), np.int64))
        return columns

    def _follow(self, route: Route, rows: list[Any]) -> list[Any]:
        column = self._getters[route[0]](rows)
        is_dict = False  # an object on the way that is itself a field is no struct
        for depth, key in enumerate(route[1:], 1):
            is_dict = is_dict or route[:depth] in self._ends
            if is_dict:
                column = [value.get(key) if type(value) is dict else None for value in column]
                continue
            try:
                column = self._getters[key](column)
            except AttributeError:
                column = list(map(getattr, column, repeat(self._attributes[key]), repeat(None)))
        return column

    def _decoder_for(self, types: Mapping[Route, Any]) -> "msgspec.json.Decoder[Any]":
        event = self._struct((), types)
        return msgspec.json.Decoder(event | list[event | _NOT_AN_OBJECT])  # type: ignore[valid-type]

    def _struct(self, above: Route, types: Mapping[Route, Any]) -> Any:
        depth = len(above)
        fields = []
        for key in dict.fromkeys(end[depth] for end in self._ends if end[:depth] == above):
            route = (*above, key)
            kind = types.get(route, Any)
            if route not in self._ends:
                kind = self._struct(route, types) | _NOT_AN_OBJECT
            fields.append((self._attributes[key], kind, msgspec.field(default=None, name=key)))
        return msgspec.defstruct("Message", fields, gc=False)


def _column_getter(attribute: str) -> Callable[[list[Any]], list[Any]]:
    """With `attrgetter`, counting takes 18% longer. The name is ours, never the user's."""
    return eval(f"lambda rows: [row.{attribute} for row in rows]")  # type: ignore[no-any-return]


def _flatten(
    documents: Sequence[Any], origin: Ints, rejects: list[Reject], limits: Limits
) -> tuple[list[Any], Ints]:
    """A message that is an array is that many events."""
    rows, indexes = [], []
    for index, document in zip(origin.tolist(), documents, strict=True):
        items = document if type(document) is list else [document]
        if len(items) > limits.message_events:
            rejects.append(Reject(index, *too_many_events(len(items), limits)))
            continue
        events = [item for item in items if isinstance(item, msgspec.Struct)]
        if strays := len(items) - len(events):
            detail = f"{strays:,} of the array's {len(items):,} items are not objects"
            rejects.append(Reject(index, "malformed", detail))
        rows += events
        indexes += [index] * len(events)
    return rows, np.array(indexes, np.int64)
