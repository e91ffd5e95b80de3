"""Reads lists, vectors and separated names as sets of classes, for `multilabel`."""

import math
import re
import reprlib
from collections import Counter, deque
from functools import reduce
from itertools import compress, repeat
from operator import iadd, is_not
from types import NoneType
from typing import Any

import numpy as np

from prmonitor._config.events import Events
from prmonitor._config.schema import Limits
from prmonitor._decode.json import parse_inner
from prmonitor._decode.lists import has_lists, split_lists
from prmonitor._decode.messages import RawFields, Refused, too_many_parts
from prmonitor._decode.names import final_names, name_of, not_a_name, plain_names, renaming
from prmonitor._events.batch import NO_CLASS
from prmonitor._events.class_sets import SET_CLASSES, SET_SCORES
from prmonitor._events.columns import Column, Encoded, Ints, encoded, values_of
from prmonitor._events.encoded_sets import EMPTY_SET, SEPARATOR, EncodedSets, spelled
from prmonitor._events.fields import CLASS_FIELDS

_NUMBERS = {int, float, bool}
_BRACKETED = re.compile(r"(?:set)?[\[({](.*)[\])}]", re.DOTALL)
_QUOTED = re.compile(r"""'((?:[^'\\]|\\.)*+)'|"((?:[^"\\]|\\.)*+)["]""")
_GAPS = {"nan", "NaN", "None", "null"}
_NUMBER = re.compile(r"-?(0|[1-9][0-9]{0,17})(\.[0-9]*)?([eE][-+]?[0-9]+)?")


def read_sets(
    raw: RawFields, events: Events, limits: Limits, seen: Counter[str], *, spelling: bool
) -> RawFields:
    """Replaces each prediction and label by the spelling of its set.

    Plain lists of names are only encoded, which is twice as quick, unless `spelling` is set, as a
    join needs. A list of lists is a batch. A value that cannot be read becomes a `Refused`.
    """
    columns = {name: column for name, column in raw.columns.items() if name != "class_names"}
    spellers = {f: _Speller(f, events, limits, seen) for f in CLASS_FIELDS if f in columns}
    plain = {f: found for f, speller in spellers.items() if (found := speller.plain(columns[f]))}
    if len(plain) == 2 and not spelling:
        (predictions, predicted), (labels, actual) = plain["prediction"], plain["label"]
        sets = EncodedSets.joined([predictions, labels])
        if len(sets.codes) <= limits.message_parts // 2:  # so no message is crowded
            actual = np.where(actual == NO_CLASS, NO_CLASS, actual + len(predictions))
            others = {name: column for name, column in columns.items() if name not in plain}
            return RawFields(others, raw.origin, raw.rejects, sets=(sets, predicted, actual))
    batches = False
    for field, speller in spellers.items():
        column = columns[field]
        if field in plain and isinstance(column, list):
            deque(map(list.sort, filter(None, column)), maxlen=0)  # `spelled`, but twice as quick
            columns[field] = [n if n is None else SEPARATOR.join(n) or EMPTY_SET for n in column]
            continue
        if isinstance(column, Encoded):
            columns[field] = Encoded(list(map(speller.value, column.values)), column.codes)
        else:
            columns[field] = list(map(speller.value, column))
        batches |= has_lists(columns[field])
    raw = RawFields(columns, raw.origin, raw.rejects)
    raw = split_lists(raw, limits, seen) if batches else raw
    for field in raw.columns.keys() & CLASS_FIELDS:
        _refuse_crowded(raw, field, limits)
    if events.threshold is not None and "prediction" in raw.columns:
        raw.extra |= _score_columns(raw.columns["prediction"], events, limits)
    return raw


class _Scored(str):
    """A set's spelling, which keeps the scores that it was chosen by through `split_lists`."""

    scores: tuple[float, ...]
    names: tuple[Any, ...]


def _score_columns(
    column: list[Any] | Encoded, events: Events, limits: Limits
) -> dict[str, Column]:
    values, rows = column if isinstance(column, Encoded) else (column, np.arange(len(column)))
    vectors = [value.scores if type(value) is _Scored else None for value in values]
    names, codes = encoded([value.names if type(value) is _Scored else None for value in values])
    values[:] = [str(value) if type(value) is _Scored else value for value in values]
    final = [own and final_names(own, renaming(events), limits.name_length) for own in names]
    if not any(vectors):
        return {}
    return {SET_SCORES: Encoded(vectors, rows), SET_CLASSES: Encoded(final, codes[rows])}


def _refuse_crowded(raw: RawFields, field: str, limits: Limits) -> None:
    """Refuses a message whose sets hold too many classes in all, since each will be a row."""
    column = raw.columns[field]
    if len(raw.origin) > 1 and (raw.origin[1:] == raw.origin[:-1]).any():
        names = values_of(column)
        sizes = [name.count(SEPARATOR) if isinstance(name, str) else 0 for name in names]
        crowded = np.bincount(raw.origin, sizes)[raw.origin] > limits.message_parts // 2
        refusal = too_many_parts(limits)
        raw.columns[field] = [refusal if c else n for n, c in zip(names, crowded, strict=True)]


def _number(text: str) -> float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


class _Speller:
    def __init__(self, field: str, events: Events, limits: Limits, seen: Counter[str]) -> None:
        self._field, self._limits, self._seen = field, limits, seen
        self._separator = re.escape(events.separator or "")
        self._threshold = events.threshold if field == "prediction" else None
        self._names = events.class_names
        self._scored: tuple[tuple[Any, ...], tuple[float, ...]] | None = None  # of the last value
        self._dropped = {*events.ignore_labels, EMPTY_SET}
        ignored = map(_number, filter(_NUMBER.fullmatch, events.ignore_labels))
        self._gaps = {None, *ignored} - {0, 1}  # those two are marks, whatever class is ignored
        self._renamed = renaming(events) | dict.fromkeys(self._dropped, "")

    def plain(self, column: list[Any] | Encoded) -> tuple[EncodedSets, Ints] | None:
        """Returns the sets, and each row's code or NO_CLASS, at C speed.

        Returns None unless all values are null, or lists of final, valid names.
        """
        if isinstance(column, Encoded) or (kinds := set(map(type, column))) - {NoneType} != {list}:
            return None
        rows = np.arange(len(column))
        if NoneType in kinds:
            given = np.fromiter(map(is_not, column, repeat(None)), bool, len(column))
            column = list(compress(column, given.tolist()))
            rows = np.where(given, given.cumsum() - 1, NO_CLASS)
        sizes = np.fromiter(map(len, column), np.int64, len(column))
        items: list[Any] = reduce(iadd, column, [])
        if sizes.max() > self._limits.classes or not items or type(items[0]) is not str:
            return None
        names, codes = encoded(items)
        if plain_names(names, self._limits.name_length) is not names or "" in names:
            return None
        if SEPARATOR in "".join(names) or not self._renamed.keys().isdisjoint(names):
            return None
        self._note("lists", "indexes")
        codes = np.insert(codes, sizes.cumsum()[sizes == 0], len(names))
        offsets = np.append(0, sizes.clip(min=1).cumsum())
        return EncodedSets([*names, EMPTY_SET], codes, offsets), rows

    def value(self, value: Any) -> Any:
        try:
            value = self._cell(value) if type(value) is str else value
        except Refused as refusal:
            return refusal
        if type(value) is list and value and type(value[0]) is list:
            return list(map(self._set, value))
        return self._set(value)

    def _set(self, value: Any) -> str | Refused | None:
        if value is None or (type(value) is float and math.isnan(value)):
            return None
        try:
            if type(value) is list and len(value) > self._limits.classes:
                raise self._refusal(
                    value, f"is longer than limits.classes ({self._limits.classes:,})"
                )
            self._scored = None
            items = self._items(value)
            names = [name_of(item, self._field, self._limits.name_length) for item in items]
            if SEPARATOR in "".join(names):
                raise self._refusal(value, "has a class with the character U+001F in it")
        except Refused as refusal:
            return refusal.with_traceback(None)
        names = list(map(self._renamed.get, names, names))
        spelling = spelled(name for name in names if name and name not in self._dropped)
        if not self._scored:
            return spelling
        scored = _Scored(spelling)
        scored.names, scored.scores = self._scored
        return scored

    def _items(self, value: Any) -> list[Any]:
        if type(value) is dict and list(map(type, value.values())) == [list]:
            [value] = value.values()  # as Label Studio's {"choices": [...]}
        if type(value) is dict:
            return self._marked(list(value), list(value.values()))
        items = value if type(value) is list else [value]
        kinds = set(map(type, items))
        if kinds & {list, dict}:
            detail = not_a_name(self._field, self._field, items).replace("[0].", "[*].")
            raise Refused("bad_field", detail)
        if not kinds - {NoneType} <= _NUMBERS or not self._is_vector(items):
            self._note("two marks" if items in ([0, 1], [1, 0]) else "indexes")
            if len(items) > 1:
                self._note("lists")
            return items
        if self._names and len(self._names) != len(items):
            raise self._refusal(
                items, f"has {len(items)} values for {len(self._names)} class names"
            )
        if items in ([0, 0], [1, 1]) and not self._names and kinds == {int}:
            # Read as a vector, it would hide that [0, 1] is read as two indexes.
            raise self._refusal(items, "has two marks, which need `class_names`")
        return self._marked(list(self._names or range(len(items))), items)

    def _is_vector(self, items: list[Any]) -> bool:
        """Tells marks and scores from indexes, which are never negative or repeated."""
        given = [n for n in items if n == n and n not in self._gaps]
        if not given:
            return False
        if self._threshold is not None or any(n % 1 or type(n) is bool for n in given):
            return True
        return set(given) <= {-1, 0, 1} and (
            len(set(given) - {-1}) < len(given) > 1 or len(items) == len(self._names)
        )

    def _marked(self, names: list[Any], scores: list[Any]) -> list[Any]:
        if not set(map(type, scores)) <= _NUMBERS or any(score != score for score in scores):
            raise self._refusal(scores, "has a score that is not a number")
        if self._threshold is not None:
            self._scored = tuple(names), tuple(scores)
            return [n for n, score in zip(names, scores, strict=True) if score >= self._threshold]
        if not set(scores) <= {0, 1}:
            hint = "; if they are scores, set `threshold`" if self._field == "prediction" else ""
            raise self._refusal(scores, f"has marks other than 0 and 1{hint}")
        return list(compress(names, scores))

    def _cell(self, text: str) -> list[Any] | dict[str, Any] | None:
        """Reads a list as JSON, Python, numpy or PostgreSQL write it, or names between , ; or |."""
        text = text.strip()
        if not text or text in self._names:
            return [text] if text else None
        inner = _BRACKETED.fullmatch(text)
        if inner and text[0] in "[{":
            try:
                found: list[Any] | dict[str, Any] = parse_inner(text, self._limits)
                return found
            except Refused as refusal:
                if refusal.reason == "too_large":
                    raise
        if len(text) > self._limits.classes * 100:
            raise self._refusal(text, "is too long for a set of classes")
        if inner and (quoted := _QUOTED.findall(inner[1])):
            if ":" in _QUOTED.sub("", inner[1]):
                raise self._refusal(text, "is not a JSON object; write it with json.dumps")
            return [re.sub(r"\\(['\"\\])", r"\1", one or other) for one, other in quoted]
        text = inner[1] if inner else text
        parts = [part.strip() for part in re.split(self._separator or "[,;|]", text)]
        if len(parts) == 1 and len(words := text.split()) != 1 and not self._separator:
            if inner or all(map(_NUMBER.fullmatch, words)):
                parts = words
            else:
                self._note("spaces")
        if (given := [p for p in parts if p not in _GAPS]) and all(map(_NUMBER.fullmatch, given)):
            return [None if part in _GAPS else _number(part) for part in parts]
        return [{"True": True, "False": False}.get(part, part) for part in parts]

    def _note(self, *shapes: str) -> None:
        """Records how sets were written, for the input warnings."""
        for shape in shapes:
            self._seen[f"{self._field} sets: {shape}"] = 1

    def _refusal(self, value: Any, problem: str) -> Refused:
        return Refused("bad_field", f"{self._field} {reprlib.repr(value)} {problem}")
