"""A model server's outputs that could be scores, and could as well be something else."""

import reprlib
from typing import Any

from prmonitor._decode.messages import Refused

_NUMBERS = {int, float}
_OUTPUTS = {"sagemaker": "output", "kserve": "predictions", "seldon": "data.ndarray"}


def two_readings(rows: list[Any], field: str, preset: str, classes: int) -> Refused | None:
    """Why a preset will not take these rows of a tensor for one vector of scores each.

    `classes` is the number of `class_names`.
    """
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
    """Some containers answer a batch on one line: its classes, or one probability for each."""
    if not row[0] % 1 and not any(value % 1 for value in row):
        return True
    named = len(row) == classes > 2  # two names may be those of a threshold
    return not named and bool(0 <= min(row) <= max(row) <= 1 and abs(sum(row) - 1) > 0.02)
