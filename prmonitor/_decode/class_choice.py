"""Scores, one-hot vectors, class indexes and aliases, as classes."""

import math
import reprlib
from collections.abc import Sequence
from itertools import repeat
from operator import ne
from types import NoneType
from typing import Any

import numpy as np

from prmonitor._config.events import Events
from prmonitor._decode.formats.json import parse_json
from prmonitor._decode.lists import without_lists_of_one
from prmonitor._decode.messages import Refused, Table
from prmonitor._events.columns import Coded, spelled_out

_NUMBERS = {int, float}
_NOT_SCORES = {list, dict, str}
_BINARY = ("0", "1")


def choose_classes(table: Table, events: Events) -> Table:
    """Replaces scores with their class. One that cannot be read becomes a `Refused`."""
    columns = dict(table.columns)
    found = columns.pop("class_names", None)
    own_names = None if events.class_names or found is None else spelled_out(found)
    for field in ("prediction", "label"):
        threshold = events.threshold if field == "prediction" else None
        if field in columns and (field in events.argmax or threshold is not None):
            chooser = _Chooser(field, field in events.argmax, threshold, events.class_names)
            columns[field] = chooser.column(columns[field], own_names)
            columns[field] = without_lists_of_one(columns, field)
    return Table(columns, table.origin, table.rejects)


def renaming(events: Events) -> dict[str, str]:
    """Indexes to `class_names`, unless those are numbers themselves, and then the aliases."""
    aliases = {old: new or "" for old, new in events.aliases.items()}
    names = events.class_names
    implied = {}
    if not any(name.isdecimal() for name in names):
        implied = {str(index): name for index, name in enumerate(names)}
    if events.threshold is not None and not {"false", "true"} & set(names):
        implied |= dict(zip(("false", "true"), names or _BINARY, strict=True))
    return {old: aliases.get(new, new) for old, new in implied.items()} | aliases


class _Chooser:
    def __init__(
        self, field: str, vectors: bool, threshold: float | None, names: Sequence[str]
    ) -> None:
        self._field = field
        self._vectors = vectors  # whether a flat list of numbers is one event's, or a batch
        self._threshold = threshold
        self._names = names

    def column(self, column: list[Any] | Coded, own_names: list[Any] | None) -> list[Any] | Coded:
        if isinstance(column, Coded) and own_names is None:
            chosen = self.column(column.values, None)
            if isinstance(chosen, Coded):
                return Coded(chosen.values, chosen.codes[column.codes])
            return Coded(chosen, column.codes)
        values = spelled_out(column)
        threshold, kinds = self._threshold, set(map(type, values))
        if kinds == {NoneType}:
            return Coded([None], np.zeros(len(values), np.int64))
        if threshold is not None and own_names is None and kinds == {float}:
            scores = np.array(values)
            codes = np.where(np.isnan(scores), 2, scores >= threshold)
            return Coded([*(self._names or _BINARY), None], codes)
        return list(map(self._value, values, own_names or repeat(None)))

    def _value(self, value: Any, own_names: Any) -> Any:
        if value is None:
            return None
        names = own_names if type(own_names) is list else self._names
        if type(value) is str and value.startswith(("[", "{")):  # as a CSV cell holds them
            try:
                value = parse_json(value.encode(errors="replace"))
            except Refused:
                return self._refusal(value, "is not a JSON list or object")
        if type(value) is list and len(value) == 1 and type(value[0]) is list:
            return [self._event(value[0], names)]  # the usual tensor, without the checks below
        if type(value) is list and not (self._vectors and _NOT_SCORES.isdisjoint(map(type, value))):
            return list(map(self._event, value, repeat(names)))
        return self._event(value, names)

    def _event(self, value: Any, names: Sequence[Any]) -> Any:
        if type(value) is dict:
            if self._names and not value.keys() <= set(self._names):
                return self._refusal(value, "has keys that are not in class_names")
            if self._threshold is not None:
                negative, positive = self._names or _BINARY
                if positive not in value:
                    return self._refusal(value, f"has no score for {positive!r}; see class_names")
                return self._single(value[positive], (negative, positive))
            return self._largest(list(value.values()), list(value))
        if type(value) is not list:
            return self._single(value, names)
        if len(value) == 1:
            return self._single(value[0], names)
        if self._threshold is None:
            return self._largest(value, names)
        if len(value) != 2:
            return self._refusal(value, "is not the one or two scores that a threshold needs")
        return self._single(value[1], names)

    def _single(self, value: Any, names: Sequence[Any]) -> Any:
        if type(value) is list or type(value) is dict:
            return self._refusal(value, "is neither a class nor a score")
        if self._threshold is None:
            if type(value) is float and math.isfinite(value) and not value.is_integer():
                hint = "; set `threshold`" if self._field == "prediction" else ""
                return self._refusal(value, f"is a single score{hint}")
            return value
        if value is None or (type(value) is str and not value.strip()):
            return None
        try:
            score = float(value)
        except (ValueError, TypeError, OverflowError):
            return self._refusal(value, "is not a score, which `threshold` needs")
        if math.isnan(score):
            return None
        return (names if len(names) == 2 else _BINARY)[score >= self._threshold]

    def _largest(self, scores: list[Any], names: Sequence[Any]) -> Any:
        if not scores:
            return None
        kinds = set(map(type, scores))
        if not (kinds <= _NUMBERS or kinds == {bool}) or any(map(ne, scores, scores)):  # NaN
            return self._refusal(scores, "has a score that is not a number")
        if names and len(names) != len(scores):
            return self._refusal(scores, f"has {len(scores)} scores for {len(names)} class names")
        best = max(scores)
        if self._field == "label" and not any(scores):
            return None
        if self._field == "label" and scores.count(best) > 1:
            return self._refusal(scores, "marks more than one class")
        return names[scores.index(best)] if names else scores.index(best)

    def _refusal(self, value: Any, problem: str) -> Refused:
        return Refused("bad_field", f"{self._field} {reprlib.repr(value)} {problem}")
