"""Fields drawn from whole messages by expressions: the general way, beside `paths`."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from jmespath.exceptions import JMESPathTypeError
from msgspec.structs import replace

from prmonitor._config.expressions import Expression
from prmonitor._config.schema import Limits
from prmonitor._decode.evaluate import compile_tree, compile_trees, is_true
from prmonitor._decode.formats.json import ANY_JSON, parse_bodies, too_many_events
from prmonitor._decode.functions import Record
from prmonitor._decode.lists import numbered
from prmonitor._decode.messages import Messages, Refused, Table
from prmonitor._events.batch import Reject

_AT_ONCE = 200  # whole messages are bulky: a few at a time stay in the processor's cache
_FAULTS = (Refused, ValueError, TypeError, ArithmeticError, RecursionError)
_Row = list[Any] | Exception | None  # an event's fields, why it has none, or None if filtered out


class _Unread(dict[str, Any]):
    """Stands in for a body that could not be read, to learn whether `where` needs it."""

    def get(self, *_: Any) -> Any:
        raise ValueError


class Expressions:
    def __init__(
        self,
        fields: Mapping[str, Expression],
        root: Expression | None,
        where: Expression | None,
        limits: Limits,
    ) -> None:
        self._names = list(fields)
        self._fields = compile_trees(*(field.tree for field in fields.values()))
        self._id = compile_tree(fields["id"].tree) if "id" in fields else None
        self._root = compile_tree(root.tree) if root else None
        self._where = compile_tree(where.tree) if where else None
        self._calls = {name for e in (*fields.values(), root, where) if e for name in e.calls}
        self._limits = limits

    def extract(self, messages: Messages) -> Table:
        keys, headers = self._keys_and_headers(messages)
        columns: list[list[Any]] = [[] for _ in self._names]
        origin, rejects = [], []
        for start in range(0, len(messages.values), _AT_ONCE):
            bodies = messages.values[start : start + _AT_ONCE]
            documents, indexes, faults = parse_bodies(bodies, ANY_JSON, self._limits)
            rejects += [fault._replace(origin=start + fault.origin) for fault in faults]
            rows = []
            for index, document in zip((start + indexes).tolist(), documents, strict=True):
                record = Record(document, keys[index], dict(headers[index] or ()), self._limits)
                for row in self._rows(record):
                    if type(row) is list:
                        rows.append(row)
                        origin.append(index)
                    elif isinstance(row, Exception):
                        rejects.append(Reject(index, *_explain(row)))
            for column, values in zip(columns, zip(*rows, strict=True), strict=False):
                column += values
        named: dict[str, Any] = dict(zip(self._names, columns, strict=True))
        return Table(named, np.array(origin, np.int64), rejects)

    def wanted(self, rejects: list[Reject], messages: Messages) -> list[Reject]:
        """Without the messages that `where` leaves out by their key or headers alone."""
        if not rejects or not self._where or not self._calls & {"key", "header"}:
            return rejects
        keys, headers = self._keys_and_headers(messages)
        unread, unwanted = _Unread(body=None), set()
        for index in {reject.origin for reject in rejects}:
            record = Record(unread, keys[index], dict(headers[index] or ()))
            with suppress(*_FAULTS):
                if not is_true(self._where(unread, record)):
                    unwanted.add(index)
        return [reject for reject in rejects if reject.origin not in unwanted]

    def _keys_and_headers(self, messages: Messages) -> tuple[Sequence[Any], Sequence[Any]]:
        nothing = [None] * len(messages.values)
        return (
            messages.keys() if messages.keys and "key" in self._calls else nothing,
            messages.headers() if messages.headers and "header" in self._calls else nothing,
        )

    def _rows(self, record: Record) -> list[_Row]:
        body = record.message
        if type(body) is not list or dict not in set(map(type, body)):
            return self._rows_of_object(record)
        shared = self._inherited_id(replace(record, message={}))
        rows: list[_Row] = []
        for part in body:
            rows += self._rows_of_object(replace(record, message=part), shared)
            if (events := max(len(body), len(rows))) > self._limits.message_events:
                return [Refused(*too_many_events(events, self._limits))]
        return self._numbered(rows, shared)

    def _rows_of_object(self, record: Record, numbered_later: Any = None) -> list[_Row]:
        if not self._root:
            return [self._row(record.message, record)]
        try:
            found = self._root(record.message, record)
        except _FAULTS as fault:
            return [fault]
        if type(found) is not list:
            return [self._row(found, record)]
        if len(found) > self._limits.message_events:
            return [Refused(*too_many_events(len(found), self._limits))]
        rows, shared = [self._row(item, record) for item in found], self._inherited_id(record)
        return rows if shared == numbered_later else self._numbered(rows, shared)

    def _row(self, item: Any, record: Record) -> _Row:
        try:
            if self._where is None or is_true(self._where(item, record)):
                return self._fields(item, record)
        except _FAULTS as fault:
            return fault.with_traceback(None)  # its frames would outweigh the event
        return None

    def _inherited_id(self, record: Record) -> Any:
        """The id that an event with no fields would get, which its neighbours then share."""
        try:
            return self._id({}, record) if self._id else None
        except _FAULTS:
            return None

    def _numbered(self, rows: list[_Row], shared: Any) -> list[_Row]:
        if type(shared) in (str, int, float) and len(rows) > 1:
            at = self._names.index("id")
            for place, row in enumerate(rows):
                if type(row) is list and row[at] == shared:
                    row[at] = numbered(shared, place, self._limits.name_length)
        return rows


def _explain(fault: Exception) -> tuple[str, str]:
    if isinstance(fault, Refused):
        return fault.args[0], fault.args[1]
    if isinstance(fault, JMESPathTypeError):  # its own message quotes the whole value
        wanted = " or ".join(fault.expected_types)
        return "bad_field", f"{fault.function_name}() needs {wanted}, and got {fault.actual_type}"
    return "bad_field", f"an expression failed: {fault}"[:200]
