"""Draws each field's raw value from messages, by the config's mapping.

`PathMapper` is the fast way, for paths and constants. `ExpressionMapper` takes any mapping. Both
give the same result wherever both apply.
"""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain, groupby, repeat
from types import GenericAlias
from typing import Any, Literal

import msgspec
import numpy as np
from msgspec.structs import replace

from prmonitor._config.expressions import Expression, Route
from prmonitor._config.schema import Limits
from prmonitor._decode.expressions import (
    FAULTS,
    MessageContext,
    compile_expression,
    compile_key_check,
    compile_row,
    constant_of,
    is_constant,
    is_true,
    keeping_nulls,
    refusal_for,
)
from prmonitor._decode.json import ANY_JSON, parse_bodies, parse_json
from prmonitor._decode.lists import numbered
from prmonitor._decode.messages import (
    KEYLESS,
    Headers,
    Messages,
    Parsed,
    RawFields,
    Refused,
    too_many_events,
)
from prmonitor._events.batch import Reject
from prmonitor._events.columns import Encoded, Ints, values_of

_NOT_AN_OBJECT: Any = str | int | float | bool | list[Any] | None
_MOST_NAMES = 5000
_WORTH_LEARNING = 500  # messages
_NEITHER: Any = int | float | bool | dict[str, Any] | None  # text nor a list
_AT_ONCE = 200  # whole messages are bulky: a few at a time stay in the processor's cache
_Row = list[Any] | Exception | None  # an event's fields, why it has none, or None if filtered out


class KeyCheck:
    """Tells a model that gave no answer, whose prediction is null, from a key that is missing.

    A missing key is a wrong mapping, or in a join a label's message. So in a join the label's key
    must be missing too, as one type of message may carry either half and leave the other null.
    """

    def __init__(self, fields: Mapping[str, Expression], *, joining: bool) -> None:
        self._has_prediction = compile_key_check(fields["prediction"].tree)
        self._has_label = compile_key_check(fields["label"].tree)
        self._joining = joining

    def is_keyless(self, event: Any, prediction: Any, label: Any, context: MessageContext) -> bool:
        if self._joining and label is not None:
            return True
        if prediction is not None:
            return False
        may_be_label = self._joining and self._has_label(event, context)
        return may_be_label or not self._has_prediction(event, context)

    def mark(self, raw: RawFields, messages: Messages) -> None:
        """Adds KEYLESS to what a `PathMapper` read, by parsing again the messages in doubt."""
        predictions = values_of(raw.columns["prediction"])
        if not self._joining and (all(predictions) or None not in predictions):
            return
        labels, origins = values_of(raw.columns["label"]), raw.origin.tolist()
        raw.columns[KEYLESS] = keyless = [self._joining and label is not None for label in labels]
        rows = [row for row, value in enumerate(predictions) if value is None and not keyless[row]]
        for origin, own in groupby(rows, origins.__getitem__):
            body, first = messages.values[origin], bisect_left(origins, origin)
            document = body.value if isinstance(body, Parsed) else ()
            with suppress(Refused):  # in a part that no path leads to
                document = parse_json(body) if isinstance(body, bytes) else document
            items = document if type(document) is list else [document]
            events = dict(enumerate((item for item in items if type(item) is dict), first))
            for row in own:
                keyless[row] = self.is_keyless(events.get(row), None, None, MessageContext(None))


class PathMapper:
    """Reads fields at dotted paths, without building the rest of each message.

    Each message is parsed into a msgspec struct that has only the keys on those paths.
    """

    def __init__(self, fields: Mapping[str, Expression], limits: Limits, *, rfc3339: bool) -> None:
        self._routes = {name: field.routes for name, field in fields.items() if field.routes}
        self._constants = {n: constant_of(field) for n, field in fields.items() if not field.routes}
        routes = [route for own in self._routes.values() for route in own]
        self._ends = dict.fromkeys(routes)  # msgspec is quickest with keys in the usual order
        keys = sorted({key for route in routes for key in route})
        self._attributes = {key: f"f{index}" for index, key in enumerate(keys)}
        self._getters = {key: _column_getter(name) for key, name in self._attributes.items()}
        self._limits = limits
        self._decoder = self._decoder_for({})
        self._objects = list[self._struct((), {})]  # type: ignore[misc]
        # The fields whose value no other field reads or passes through, and so can be typed.
        alone = {
            name: own[0]
            for name, own in self._routes.items()
            if sum(route[: len(own[0])] == own[0] for route in routes) == 1
        }
        # Parsing a time along with the JSON saves a string. Other spellings take the slow path.
        stamp = alone.pop("timestamp", None)
        self._typed = {stamp: datetime | int | float | None} if stamp and rfc3339 else {}
        self._fast = self._decoder_for(self._typed)
        self._vocabulary = Vocabulary(route for name, route in alone.items() if name != "id")

    @staticmethod
    def can_read(fields: Iterable[Expression]) -> bool:
        """msgspec cannot name a key that JSON would escape."""
        return all(
            not re.search(r'["\\\x00-\x1f]', "".join(chain(*field.routes)))
            if field.routes
            else is_constant(field)
            for field in fields
        )

    def extract(self, messages: Messages) -> RawFields:
        rows, origin, rejects, misses = parse_bodies(
            messages.values, self._decoder, self._limits, self._fast
        )
        try:
            columns = self._columns(rows)
        except AttributeError:  # some message is an array
            rows, origin = _flatten(rows, origin, rejects, self._limits)
            columns = self._columns(rows)
        if self._vocabulary.is_due(len(rows), misses):
            found = {route: self._follow(route, rows) for route in self._vocabulary.routes}
            if self._vocabulary.learn(found):
                self._fast = self._decoder_for(self._typed | self._vocabulary.types())
        return RawFields(columns, origin, rejects)

    def from_objects(self, messages: Messages) -> RawFields | None:
        """Reads Avro or Protobuf messages, or returns None unless each is one object."""
        bodies = messages.values
        objects = [b.value for b in bodies if type(b) is Parsed and type(b.value) is dict]
        if len(objects) == len(bodies):
            origin = np.arange(len(bodies))
        elif len(origin := np.flatnonzero([b is not None for b in bodies])) != len(objects):
            return None
        return RawFields(self._columns(msgspec.convert(objects, self._objects)), origin)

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
        is_dict = False  # an object that is itself a field is parsed as a dict, not a struct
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
        """Defines the struct for the object at the route `above`."""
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
    """Returns a function that takes one attribute from every row.

    With `attrgetter`, counting takes 18% longer. The name is generated, and never the user's.
    """
    return eval(f"lambda rows: [row.{attribute} for row in rows]")  # type: ignore[no-any-return]


def _flatten(
    documents: Sequence[Any], origin: Ints, rejects: list[Reject], limits: Limits
) -> tuple[list[Any], Ints]:
    """Makes a row of each object in the messages that are arrays."""
    rows, indexes = [], []
    for index, document in zip(origin.tolist(), documents, strict=True):
        items = document if type(document) is list else [document]
        if len(items) > limits.message_events:
            rejects.append(too_many_events(len(items), limits).at(index))
            continue
        events = [item for item in items if isinstance(item, msgspec.Struct)]
        if strays := len(items) - len(events):
            detail = f"{strays:,} of the array's {len(items):,} items are not objects"
            rejects.append(Reject(index, "malformed", detail))
        rows += events
        indexes += [index] * len(events)
    return rows, np.array(indexes, np.int64)


class Vocabulary:
    """The names that each field has held so far.

    Given those as a `Literal` type, msgspec makes no new strings, which saves a third of the time
    to decode. A message with another name takes the slow path, so only speed depends on this.
    """

    def __init__(self, routes: Iterable[Route]) -> None:
        self._names: dict[Route, set[str]] = {route: set() for route in routes}
        self._known = 0
        self._learned = False
        self._cost = 0  # of the misses since the last time, in messages

    @property
    def routes(self) -> list[Route]:
        return list(self._names)

    def is_due(self, messages: int, misses: int) -> bool:
        """Notes a batch, and says whether misses have now cost as much as a new decoder will."""
        if misses:  # even one miss sends the whole batch's times the slow way
            self._cost += misses + messages // 5
        return (self._cost if self._learned else messages) >= max(_WORTH_LEARNING, self._known)

    def learn(self, columns: Mapping[Route, list[Any]]) -> bool:
        """Adds these columns' names, and says whether the types have changed."""
        for route, column in columns.items():
            items = chain(column, *(value for value in column if type(value) is list))
            self._names[route].update([value for value in items if type(value) is str])
            if len(self._names[route]) > _MOST_NAMES:
                del self._names[route]
        before, self._known = self._known, sum(map(len, self._names.values()))
        self._learned, self._cost = True, 0
        return self._known != before

    def types(self) -> dict[Route, Any]:
        literal: Any = Literal
        known = ((route, names) for route, names in self._names.items() if names)
        items = {route: literal[tuple(sorted(names))] | _NEITHER for route, names in known}
        return {route: item | GenericAlias(list, item | list[Any]) for route, item in items.items()}


class _Unread(dict[str, Any]):
    """Stands in for a body that could not be read, to learn whether `where` needs it."""

    def get(self, *_: Any) -> Any:
        raise ValueError


class ExpressionMapper:
    """Parses each message whole, and evaluates `root`, `where` and the fields on it."""

    def __init__(
        self,
        fields: Mapping[str, Expression],
        root: Expression | None,
        where: Expression | None,
        limits: Limits,
        keys: KeyCheck,
    ) -> None:
        self._names, self._keys = [*fields, KEYLESS], keys
        self._prediction, self._label = map(self._names.index, ("prediction", "label"))
        self._fields = compile_row(f._replace(tree=keeping_nulls(f.tree)) for f in fields.values())
        self._id = compile_expression(fields["id"]) if "id" in fields else None
        self._root = compile_expression(root) if root else None
        self._where = compile_expression(where) if where else None
        self._calls = {name for e in (*fields.values(), root, where) if e for name in e.calls}
        self._limits = limits

    def extract(self, messages: Messages) -> RawFields:
        keys, headers = self._keys_and_headers(messages)
        columns: list[list[Any]] = [[] for _ in self._names]
        origin, rejects = [], []
        for start in range(0, len(messages.values), _AT_ONCE):
            bodies = messages.values[start : start + _AT_ONCE]
            documents, indexes, faults, _ = parse_bodies(bodies, ANY_JSON, self._limits)
            rejects += [fault._replace(origin=start + fault.origin) for fault in faults]
            rows = []
            for index, document in zip((start + indexes).tolist(), documents, strict=True):
                context = MessageContext(
                    document, keys[index], dict(headers[index] or ()), self._limits
                )
                for row in self._rows(context):
                    if type(row) is list:
                        rows.append(row)
                        origin.append(index)
                    elif isinstance(row, Exception):
                        rejects.append(refusal_for(row).at(index))
            for column, values in zip(columns, zip(*rows, strict=True), strict=False):
                column += values
        return RawFields(
            dict(zip(self._names, columns, strict=True)), np.array(origin, np.int64), rejects
        )

    def without_filtered(self, rejects: list[Reject], messages: Messages) -> list[Reject]:
        """Drops the rejects of messages that `where` skips by their key or headers alone."""
        if not rejects or not self._where or not self._calls & {"key", "header"}:
            return rejects
        keys, headers = self._keys_and_headers(messages)
        unread, unwanted = _Unread(body=None), set()
        for index in {reject.origin for reject in rejects}:
            context = MessageContext(unread, keys[index], dict(headers[index] or ()))
            with suppress(*FAULTS):
                if not is_true(self._where(unread, context)):
                    unwanted.add(index)
        return [reject for reject in rejects if reject.origin not in unwanted]

    def _keys_and_headers(
        self, messages: Messages
    ) -> tuple[Sequence[bytes | None], Sequence[Headers | None]]:
        nothing = [None] * len(messages.values)
        return (
            messages.keys() if messages.keys and "key" in self._calls else nothing,
            messages.headers() if messages.headers and "header" in self._calls else nothing,
        )

    def _rows(self, context: MessageContext) -> list[_Row]:
        body = context.message
        if type(body) is not list or dict not in set(map(type, body)):
            return self._rows_of_object(context)
        shared = self._inherited_id(replace(context, message={}))
        rows: list[_Row] = []
        for part in body:
            rows += self._rows_of_object(replace(context, message=part), shared)
            if (events := max(len(body), len(rows))) > self._limits.message_events:
                return [too_many_events(events, self._limits)]
        return self._numbered(rows, shared)

    def _rows_of_object(self, context: MessageContext, numbered_later: Any = None) -> list[_Row]:
        if not self._root:
            return [self._row(context.message, context)]
        try:
            found = self._root(context.message, context)
        except FAULTS as fault:
            return [fault]
        if type(found) is not list:
            return [self._row(found, context)]
        if len(found) > self._limits.message_events:
            return [too_many_events(len(found), self._limits)]
        rows, shared = [self._row(item, context) for item in found], self._inherited_id(context)
        return rows if shared == numbered_later else self._numbered(rows, shared)

    def _row(self, item: Any, context: MessageContext) -> _Row:
        try:
            if self._where is None or is_true(self._where(item, context)):
                row = self._fields(item, context)
                prediction, label = row[self._prediction], row[self._label]
                row.append(self._keys.is_keyless(item, prediction, label, context))
                return row
        except FAULTS as fault:
            return fault.with_traceback(None)  # its frames would take more memory than the event
        return None

    def _inherited_id(self, context: MessageContext) -> Any:
        """Returns the id that an event with no fields would get from its message."""
        try:
            return self._id({}, context) if self._id else None
        except FAULTS:
            return None

    def _numbered(self, rows: list[_Row], shared: Any) -> list[_Row]:
        """Appends its place to the id of each row that has the shared one."""
        if type(shared) in (str, int, float) and len(rows) > 1:
            at = self._names.index("id")
            for place, row in enumerate(rows):
                if type(row) is list and row[at] == shared:
                    row[at] = numbered(shared, place, self._limits.name_length)
        return rows
