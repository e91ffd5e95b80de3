"""Reads raw values as numbers, or as the text that names a class, model, version or group."""

import json
import math
import re
import reprlib
from typing import Any

import numpy as np

from prmonitor._config.events import Events
from prmonitor._decode.messages import Refused
from prmonitor._events.columns import Floats
from prmonitor._events.fields import CLASS_FIELDS

_NAMING = re.compile("label|class|name|category", re.IGNORECASE)
_OPPOSITES = {"1": "0", "0": "1", "true": "false", "false": "true"}


def name_of(value: Any, field: str, longest: int) -> str:
    """Returns the value as a name, or raises `Refused`.

    `1`, `1.0` and `"1"` are one name. Null, NaN and blank text are no name, and give "".
    """
    if isinstance(value, str):
        text = "" if value.isspace() else value
    elif isinstance(value, bool):
        text = "true" if value else "false"
    elif isinstance(value, int):
        text = str(value)
    elif isinstance(value, float):
        text = str(int(value)) if value.is_integer() else "" if math.isnan(value) else str(value)
    elif value is None:
        text = ""
    elif isinstance(value, Refused):  # left in a column by an earlier step
        raise Refused(value.reason, value.detail)
    else:
        raise Refused("bad_field", not_a_name(field, field, value))
    if len(text) > longest:
        limit = f"limits.name_length ({longest:,})"
        detail = f"{field} {text[:20]!a}... has {len(text):,} characters, over {limit}"
        if field == "prediction" and " " in text:
            detail += "; for free text, set `match_classes` or give --match-classes"
        raise Refused("name_too_long", detail)
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise Refused("bad_field", f"{field} {text[:40]!a} is not valid Unicode") from None
    return text


def not_a_name(field: str, path: str, value: Any) -> str:
    """Describes a list or object that stands where a name should, and suggests a mapping."""
    problem = f"{field} must be text, a number or a boolean, not {reprlib.repr(value)}"
    while type(value) is list and value and type(value[0]) in (list, dict):
        path, value = f"{path}[0]", value[0]
    scores = list(value.values()) if type(value) is dict else value if type(value) is list else []
    numbers = scores and set(map(type, scores)) <= {int, float}
    if type(value) is dict and value and all(str(key).isdecimal() for key in value):
        problem += '; if pandas wrote this, save it with orient="records"'
    elif type(value) is dict and value:
        keys = [key for key in value if _NAMING.search(str(key))]
        keys += [] if numbers else [key for key in value if type(value[key]) is str]
        if keys:
            key = keys[0] if str(keys[0]).isidentifier() else json.dumps(keys[0])
            return f"{problem}; choose a part, such as the path {path}.{key:.60}"
    if field in CLASS_FIELDS and numbers:
        return f"{problem}; if these are scores, set `argmax`"
    return f"{problem}; choose a part of it by its path"


def number_of(value: Any) -> float:
    """Returns NaN if there is no value, and infinity if the value is not a finite number."""
    if value is None or value == "":
        return math.nan
    try:
        number = math.inf if isinstance(value, bool) else float(value)
    except (ValueError, TypeError, OverflowError):
        return math.inf
    return number if math.isfinite(number) else math.inf


def numbers_of(values: list[Any]) -> Floats:
    if set(map(type, values)) == {float}:
        numbers = np.array(values)
        return np.where(np.isfinite(numbers), numbers, math.inf)
    # A tensor gives each event's number in a list of its own.
    each = (v[0] if type(v) is list and len(v) == 1 else v for v in values)
    return np.fromiter(map(number_of, each), np.float64, len(values))


def plain_names(values: list[Any], longest: int) -> list[str] | None:
    """Applies `name_of` at C speed. Returns None unless all are valid text, or all integers."""
    kinds = set(map(type, values))
    if kinds == {int}:
        values = list(map(str, values))
    elif kinds == {str, type(None)}:
        values = [value or "" for value in values]
    elif kinds != {str}:
        return None
    if max(set(map(len, values))) > longest:  # first: a list may repeat one huge value
        return None
    text = "".join(values)
    if text.split(maxsplit=1) != [text] and any(map(str.isspace, values)):
        return None
    try:
        text.encode()
    except UnicodeEncodeError:
        return None
    return values


def final_names(names: tuple[Any, ...], renamed: dict[str, str], longest: int) -> tuple[str, ...]:
    """Returns the classes that a vector's places stand for. An unreadable one is ""."""
    texts = plain_names(list(names), longest) or [_name_or_blank(name, longest) for name in names]
    return tuple(map(renamed.get, texts, texts))


def _name_or_blank(value: Any, longest: int) -> str:
    try:
        return name_of(value, "", longest)
    except Refused:
        return ""


def renaming(events: Events) -> dict[str, str]:
    """Returns the new name of each class that has one. An alias to null gives "".

    Indexes become `class_names`, unless those are numbers themselves. The aliases then apply.
    """
    aliases = {old: new or "" for old, new in events.aliases.items()}
    binary = events.threshold is not None and not events.multilabel
    names = binary_names(events) if binary else events.class_names
    implied = {}
    if not any(name.isdecimal() for name in names):
        implied = {str(index): name for index, name in enumerate(names)}
    if binary and not {"false", "true"} & set(names):
        implied |= {"false": names[0], "true": names[1]}
    if events.positive_class in ("0", "false") and names and not events.class_names:
        implied = dict(
            zip(("1", "0") if "true" in names else ("true", "false"), names, strict=True)
        )
    return {old: aliases.get(new, new) for old, new in implied.items()} | aliases


def binary_names(events: Events) -> tuple[str, ...]:
    """Returns the classes below and above a threshold."""
    positive = events.positive_class or "1"
    return events.class_names or (_OPPOSITES.get(positive, f"not {positive}"), positive)


def positive_name(events: Events) -> str | None:
    """Returns the class that `score` is for, if that is not the predicted one."""
    name = events.positive_class if events.threshold is None else binary_names(events)[1]
    return name and (events.aliases.get(name) or name)


def the_rest(events: Events) -> str | None:
    """Returns the one name of all other classes, where a threshold names only the positive."""
    if events.threshold is None or events.class_names or not events.positive_class:
        return None
    negative = binary_names(events)[0]
    return None if negative in _OPPOSITES else events.aliases.get(negative) or negative
