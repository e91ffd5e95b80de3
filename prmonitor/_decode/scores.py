"""Chooses classes from scores and one-hot vectors, and keeps the scores as extra columns."""

import math
import reprlib
from collections import Counter
from functools import lru_cache
from itertools import chain, repeat
from operator import ne
from types import NoneType
from typing import Any, NamedTuple

import numpy as np

from prmonitor._config.events import Events
from prmonitor._config.schema import Limits
from prmonitor._decode.json import parse_inner
from prmonitor._decode.lists import has_lists, split_lists
from prmonitor._decode.logits import as_probabilities, out_of_range
from prmonitor._decode.messages import RawFields, Refused
from prmonitor._decode.names import (
    binary_names,
    final_names,
    positive_name,
    renaming,
)
from prmonitor._events.columns import Column, Encoded, Floats, encoded, take, values_of
from prmonitor._events.fields import CLASS_FIELDS

_NUMBERS = {int, float}
_NOT_SCORES = {list, dict, str}
_CHOOSE = "choose a part of it under `fields`"
_OUTPUTS = {"sagemaker": "output", "kserve": "predictions", "seldon": "data.ndarray"}
_Names = tuple[Any, ...]


class Scores(NamedTuple):
    """The scores that a column of classes was chosen from."""

    score: Floats  # the largest, or the one compared with the threshold
    vectors: list[Any] | None
    names: Encoded  # tuples: of the vector's places, or the two sides of the threshold


def scored_fields(events: Events) -> list[str]:
    """Returns the class fields that hold scores or vectors, and not names."""
    vectors = events.vector_fields()
    thresholded = () if events.threshold is None else ("prediction",)
    return [field for field in CLASS_FIELDS if field in (*vectors, *thresholded)]


def choose_classes(
    raw: RawFields, events: Events, limits: Limits, seen: Counter[str], *, from_file: bool
) -> RawFields:
    """Makes one row for each event, with a class in place of its scores.

    A value that cannot be read becomes a `Refused`, which rejects its row when the field is
    checked.
    """
    columns = dict(raw.columns)
    if (names := columns.pop("class_names", None)) and not events.class_names:
        columns["class_names"] = list(map(_own_names, values_of(names)))
    choosers = {
        f: _Chooser(f, events, limits, seen, from_file)
        for f in scored_fields(events)
        if f in columns
    }
    # Most tensors have one row. That needs no splitting, unless another field holds a list.
    alone = not any(has_lists(columns[name]) for name in columns if name not in CLASS_FIELDS)
    for field, chooser in choosers.items():
        columns[field] = chooser.shaped(columns[field], alone=alone)
    raw = RawFields(columns, raw.origin, raw.rejects)
    if any(has_lists(columns[field]) for field in CLASS_FIELDS if field in columns):
        raw = split_lists(raw, limits, seen)
    own_names = raw.columns.pop("class_names", None)
    for field, chooser in choosers.items():
        column, rows = raw.columns[field], None
        if isinstance(column, Encoded) and not own_names:
            column, rows = column
        classes, scores = chooser.choose(values_of(column), own_names and values_of(own_names))
        extra = _score_columns(scores, events, limits) if scores and field != "label" else {}
        if rows is not None:
            values, codes = classes if isinstance(classes, Encoded) else (classes, None)
            classes = Encoded(values, rows if codes is None else codes[rows])
            extra = {name: take(each, rows) for name, each in extra.items()}
        raw.columns[field] = classes
        raw.extra |= extra
    return raw


def _own_names(value: Any) -> _Names | None:
    if type(value) is not list:
        return None
    plain = set(map(type, value)) == {str}
    return tuple(value if plain else (() if type(v) in (list, dict) else v for v in value))


class _Choice(NamedTuple):
    name: Any
    score: float = math.nan
    vector: tuple[float, ...] | None = None
    names: _Names | None = None  # of the vector's places, or the two sides of a threshold


class _Chooser:
    """Chooses the classes of one field, by `argmax` or `threshold`."""

    def __init__(
        self, field: str, events: Events, limits: Limits, seen: Counter[str], from_file: bool
    ) -> None:
        self._field, self._seen, self._from_file = field, seen, from_file
        self._vectors = field in events.vector_fields()
        self._preset = events.preset if self._vectors and field not in events.argmax else None
        self._threshold = events.threshold if field == "prediction" else None
        # A threshold outside 0 to 1 is for the scores as they stand.
        is_margin = events.threshold is not None and not 0 < events.threshold < 1
        self._softmax = "never" if field == "label" or is_margin else events.softmax
        self._names = events.class_names
        self._binary = binary_names(events)
        self._limits = limits

    def shaped(self, column: list[Any] | Encoded, *, alone: bool) -> list[Any] | Encoded:
        """Turns each event's vector into a tuple, so that any list that is left is a batch."""
        if isinstance(column, Encoded):
            return Encoded(values_of(self.shaped(column.values, alone=alone)), column.codes)
        if {list, str}.isdisjoint(map(type, column)):
            return column
        if preset := self._preset:
            field, classes = self._field, len(self._names)
            column = [_ambiguity(value, field, preset, classes) or value for value in column]
        return [
            tuple(v[0])
            if alone and type(v) is list and len(v) == 1 and type(v[0]) is list
            else self._shaped(v)
            for v in column
        ]

    def choose(
        self, values: list[Any], own_names: list[Any] | None
    ) -> tuple[list[Any] | Encoded, Scores | None]:
        """Returns each value's class, and the scores if there are any.

        `own_names` holds each row's class names, where the messages give them.
        """
        kinds, same = set(map(type, values)), np.zeros(len(values), np.int64)
        if kinds <= {NoneType}:
            return Encoded([None], same), None
        named = encoded(own_names) if own_names else Encoded([None], same)
        names = named.values[0] or self._names
        if len(named.values) == 1 and self._threshold is not None and kinds == {float}:
            scores, sides = np.array(values), self._sides(names)
            codes = np.where(np.isnan(scores), 2, scores >= self._threshold)
            return Encoded([*sides, None], codes), Scores(scores, None, Encoded([sides], same))
        regular = len(named.values) == 1 and self._threshold is None and kinds == {tuple}
        regular = regular and self._field == "prediction"
        if (
            regular
            and self._softmax == "auto"
            and (found := _all_largest(values, names, bounded=True))
        ):
            self._seen["probabilities"] += len(values)
            return found
        if self._softmax != "never" and kinds & {tuple, dict}:
            always = self._softmax == "always"
            values = as_probabilities(values, self._seen, always=always, from_file=self._from_file)
        if regular and (found := _all_largest(values, names, bounded=False)):
            return found
        each = (own or self._names for own in own_names) if own_names else repeat(self._names)
        classes, top, vectors, places = zip(*map(self._event, values, each), strict=True)
        if not any(places):
            return list(classes), None
        listed = list(vectors) if any(vectors) else None
        return list(classes), Scores(np.array(top), listed, encoded(list(places)))

    def _shaped(self, value: Any) -> Any:
        if type(value) is str and value.startswith(("[", "{")):  # as a CSV cell holds them
            try:
                value = parse_inner(_with_commas(value), self._limits)
            except Refused as refusal:
                if refusal.reason == "too_large":
                    return refusal
                return self._refusal(value, "is not a JSON list or object").name
        if type(value) is not list:
            return value
        if self._vectors and _NOT_SCORES.isdisjoint(map(type, value)):
            return tuple(value)
        return [tuple(item) if type(item) is list else item for item in value]

    def _event(self, value: Any, names: _Names) -> _Choice:
        if type(value) is dict:
            if self._names and not value.keys() <= set(self._names):
                return self._refusal(value, "has keys that are not in class_names")
            if self._threshold is None:
                return self._largest(tuple(value.values()), tuple(value))
            if (positive := self._binary[1]) not in value:
                return self._refusal(value, f"has no score for {positive!r}; see class_names")
            return self._single(value[positive], self._binary)
        if type(value) is not tuple:
            return self._single(value, names)
        if len(value) == 1:
            return self._single(value[0], names)
        if self._threshold is None:
            return self._largest(value, names)
        if len(value) != 2:
            return self._refusal(value, "is not the one or two scores that a threshold needs")
        return self._single(value[1], names)

    def _single(self, value: Any, names: _Names) -> _Choice:
        if type(value) is list or type(value) is dict:
            return self._refusal(value, f"is neither a class nor a score; {_CHOOSE}")
        if self._threshold is None or isinstance(value, Refused):
            if type(value) is float and math.isfinite(value) and not value.is_integer():
                hint = "; set `threshold`" if self._field == "prediction" else ""
                return self._refusal(value, f"is a single score{hint}")
            return _Choice(value)
        if value is None or (type(value) is str and not value.strip()):
            return _Choice(None)
        try:
            score = float(value)
        except (ValueError, TypeError, OverflowError):
            return self._refusal(value, "is not a score, which `threshold` needs")
        if math.isnan(score):
            return _Choice(None)
        sides = self._sides(names)
        return _Choice(sides[score >= self._threshold], score, None, sides)

    def _sides(self, names: _Names) -> _Names:
        return names if len(names) == 2 else self._binary

    def _largest(self, scores: tuple[Any, ...], names: _Names) -> _Choice:
        if all(score is None or score != score for score in scores):
            return _Choice(None)
        kinds = set(map(type, scores))
        if not (kinds <= _NUMBERS or kinds == {bool}) or any(map(ne, scores, scores)):  # NaN
            return self._refusal(scores, "has a score that is not a number")
        if names and len(names) != len(scores):
            return self._refusal(scores, f"has {len(scores)} scores for {len(names)} class names")
        best = scores.index(max(scores))
        name = names[best] if names else best
        if self._field == "label":
            if any(scores) and scores.count(scores[best]) > 1:
                return self._refusal(scores, "marks more than one class; see `multilabel`")
            return _Choice(name if any(scores) else None)
        if len(scores) > self._limits.classes or max(map(abs, scores)) > 1e300:
            return _Choice(name)
        return _Choice(name, float(scores[best]), scores, names or _indexes(len(scores)))

    def _refusal(self, value: Any, problem: str) -> _Choice:
        shown = reprlib.repr(list(value[:7]) if type(value) is tuple else value)
        return _Choice(Refused("bad_field", f"{self._field} {shown} {problem}"))


def _all_largest(
    vectors: list[tuple[Any, ...]], names: _Names, *, bounded: bool
) -> tuple[Encoded, Scores] | None:
    """Applies `_largest` to all vectors at once.

    Returns None unless all are alike and valid, and with `bounded`, between 0 and 1.
    """
    width, same = len(names or vectors[0]), np.zeros(len(vectors), np.int64)
    if not 1 < width <= Limits().classes or set(map(len, vectors)) != {width}:
        return None
    if not set(map(type, chain.from_iterable(vectors))) <= _NUMBERS:
        return None
    try:
        matrix = np.fromiter(chain.from_iterable(vectors), np.float64).reshape(-1, width)
    except OverflowError:
        return None
    top, names = matrix.max(axis=1), names or _indexes(width)
    if np.isnan(top).any() or (bounded and out_of_range(matrix).any()):
        return None
    return Encoded(list(names), matrix.argmax(axis=1)), Scores(top, vectors, Encoded([names], same))


@lru_cache(16)
def _indexes(width: int) -> _Names:
    return tuple(range(width))


def _with_commas(text: str) -> str:
    """Turns a vector as numpy prints it, `[0.1 1. ]`, into JSON. Other text is left alone."""
    if "..." in text or text.lstrip("[-+.e0123456789 \n") != "]":
        return text
    return f"[{','.join(n.rstrip('.').replace('.e', 'e') for n in text[1:-1].split())}]"


def _score_columns(scores: Scores, events: Events, limits: Limits) -> dict[str, Column]:
    renamed = renaming(events)
    names = [own and final_names(own, renamed, limits.name_length) for own in scores.names.values]
    codes, score = scores.names.codes, scores.score
    columns: dict[str, Column] = {}
    if scores.vectors is None:
        columns["score_of"] = Encoded([sides and sides[1] for sides in names], codes)
    else:
        columns["scores"] = Encoded(scores.vectors, np.arange(len(score)))
        columns["score_classes"] = Encoded(names, codes)
        if positive := positive_name(events):
            places = [own.index(positive) if own and positive in own else -1 for own in names]
            rows = zip(scores.vectors, np.array(places)[codes].tolist(), strict=True)
            score = np.array([vector[at] if at >= 0 else math.nan for vector, at in rows])
    return columns | {"score": np.where(np.isinf(score), math.inf, score)}


def _ambiguity(rows: Any, field: str, preset: str, classes: int) -> Refused | None:
    """Refuses a preset's tensor if its rows may be something other than vectors of scores.

    The refusal gives the mapping for each reading. `classes` is the number of `class_names`.
    """
    if type(rows) is not list or not rows:
        return None
    row = rows[0]
    if type(row) is not list or (len(rows) == 1 and len(row) < 2):
        return None
    path = "truth" if field == "label" else _OUTPUTS.get(preset, "outputs[0].data")
    kinds = set(map(type, row))
    if len(rows) > 1 and _is_ragged(rows, kinds):
        problem = f"has rows of different shapes; choose a part, as in `{field}: {path}[0]`"
    elif len(row) < 2:
        return None
    elif not kinds <= _NUMBERS:
        if kinds.isdisjoint((str, list)):
            return None
        problem = f"is not only scores; choose the class's column, as in `{field}: {path}[*][0]`"
    else:
        readings = []
        if preset == "sagemaker" and len(rows) == 1 and _may_be_batch(row, classes):
            readings.append(f"may be {len(row)} events: set `{field}: {path}[0]`")
        if field == "prediction" and any(map(_class_and_probability, rows)):
            readings.append(f"may be a class beside its probability: set `{field}: {path}[*][0]`")
        if not readings:
            return None
        problem = ". Or it ".join(
            [*readings, f"may be a score for each class: set `argmax: {field}`"]
        )
    return Refused("bad_field", f"{field} {reprlib.repr(rows)} {problem}")


def _is_ragged(rows: list[Any], kinds: set[type]) -> bool:
    if any(type(row) is not list or len(row) != len(rows[0]) for row in rows):
        return True
    return list not in kinds and list in map(type, rows[-1])


def _class_and_probability(row: list[Any]) -> bool:
    """Whether the row looks like a class index beside one or more probabilities."""
    try:
        if row[0] % 1 and row[-1] % 1:
            return False
        name, *rest = row if len(row) > 2 or not row[0] % 1 else row[::-1]
        if name % 1 or name < 0 or not 0 <= min(rest) <= max(rest) <= 1:
            return False
        total = sum(rest)
        if len(rest) == 1:  # a saturated softmax is whole too, but adds up to 1
            return bool(abs(name + total - 1) > (1e-3 if name else 1e-6))
        # Before the probabilities of all classes, the class is the place of the largest.
        marked = name or (type(name) is int and type(rest[0]) is float)
        return bool(marked and abs(total - 1) < 0.02 and rest.index(max(rest)) == name)
    except (TypeError, OverflowError):
        return False


def _may_be_batch(row: list[Any], classes: int) -> bool:
    """Whether the row may be a whole batch, which some containers answer on one line."""
    if not row[0] % 1 and not any(value % 1 for value in row):
        return True
    named = len(row) == classes > 2  # two names may be those of a threshold
    return not named and bool(0 <= min(row) <= max(row) <= 1 and abs(sum(row) - 1) > 0.02)
