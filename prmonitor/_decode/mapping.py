"""Fields drawn from whole messages by expressions: the general way, beside `paths`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from jmespath.exceptions import JMESPathTypeError

from prmonitor._batch import Reject
from prmonitor._config.schema import Limits
from prmonitor._decode.bodies import ANY_JSON, parse_bodies
from prmonitor._decode.evaluate import compile_tree, is_true
from prmonitor._decode.expressions import Expression
from prmonitor._decode.functions import Record
from prmonitor._decode.lists import numbered
from prmonitor._decode.messages import Messages, Refused, Table

_FAULTS = (Refused, ValueError, TypeError, ArithmeticError, RecursionError)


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
        self._fields = [compile_tree(field.tree) for field in fields.values()]
        self._id = self._names.index("id") if "id" in fields else None
        self._root = compile_tree(root.tree) if root else None
        self._where = compile_tree(where.tree) if where else None
        self._calls = {name for e in (*fields.values(), root, where) if e for name in e.calls}
        self._limits = limits

    def extract(self, messages: Messages) -> Table:
        documents, indexes, rejects = parse_bodies(messages.values, ANY_JSON, self._limits)
        keys, headers = self._keys_and_headers(messages)
        rows, origin = [], []
        for index, document in zip(indexes.tolist(), documents, strict=True):
            for row in self._rows(Record(document, keys[index], headers[index])):
                if type(row) is list:
                    rows.append(row)
                    origin.append(index)
                else:
                    rejects.append(Reject(index, *_explain(row)))
        columns: dict[str, Any] = {
            name: [row[place] for row in rows] for place, name in enumerate(self._names)
        }
        return Table(columns, np.array(origin, np.int64), rejects)

    def wanted(self, rejects: list[Reject], messages: Messages) -> list[Reject]:
        """Without the messages that `where` leaves out by their key or headers alone."""
        if not rejects or not self._where or not self._calls & {"key", "header"}:
            return rejects
        keys, headers = self._keys_and_headers(messages)
        unread, kept = _Unread(body=None), []
        for reject in rejects:
            record = Record(unread, keys[reject.origin], headers[reject.origin])
            try:
                if is_true(self._where(unread, record)):
                    kept.append(reject)
            except _FAULTS:
                kept.append(reject)
        return kept

    def _keys_and_headers(self, messages: Messages) -> tuple[Sequence[Any], Sequence[Any]]:
        nothing = [None] * len(messages.values)
        return (
            messages.keys() if messages.keys and "key" in self._calls else nothing,
            messages.headers() if messages.headers and "header" in self._calls else nothing,
        )

    def _rows(self, record: Record) -> Iterator[Any]:
        """Each event's fields as a list, or else the exception that reading it raised."""
        body = record.message
        several = type(body) is list and dict in set(map(type, body))
        records = [record._replace(message=part) for part in body] if several else [record]
        outer_id = self._inherited_id(record._replace(message={})) if records[1:] else None
        before = 0
        for own in records:
            try:
                found = self._root(own.message, own) if self._root else own.message
            except _FAULTS as fault:
                yield fault
                continue
            items = found if self._root and type(found) is list else [found]
            shared_id = self._inherited_id(own) if len(items) > 1 else outer_id
            for place, item in enumerate(items):
                try:
                    if self._where and not is_true(self._where(item, own)):
                        continue
                    row = [field(item, own) for field in self._fields]
                    if (
                        self._id is not None
                        and shared_id is not None
                        and row[self._id] == shared_id
                    ):
                        number = place + before * (shared_id == outer_id)
                        row[self._id] = numbered(shared_id, number, self._limits.name_length)
                except _FAULTS as fault:
                    yield fault
                else:
                    yield row
            before += len(items)

    def _inherited_id(self, record: Record) -> Any:
        """The id of an event that has none of its own, which its neighbours would then share."""
        try:
            return None if self._id is None else self._fields[self._id]({}, record)
        except _FAULTS:
            return None


def _explain(fault: Exception) -> tuple[str, str]:
    if isinstance(fault, Refused):
        return fault.args[0], fault.args[1]
    if isinstance(fault, JMESPathTypeError):  # its own message quotes the whole value
        wanted = " or ".join(fault.expected_types)
        return "bad_field", f"{fault.function_name}() needs {wanted}, and got {fault.actual_type}"
    return "bad_field", f"an expression failed: {fault}"[:200]
