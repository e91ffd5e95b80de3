"""Values as the text that names a class, model, version or group."""

import math
import struct
from collections import defaultdict
from itertools import count
from operator import itemgetter
from typing import Any

import numpy as np

from prmonitor._decode.messages import Coded, Refused


def name_of(value: Any, field: str, longest: int) -> str:
    """`1`, `1.0` and `"1"` are one name. Null, NaN and blank text are none, and give ""."""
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
        raise Refused(*value.args)
    else:
        raise Refused("bad_field", f"{field} must be text, a number or a boolean")
    if len(text) > longest:
        detail = f"{field} has {len(text):,} characters, over limits.name_length ({longest:,})"
        raise Refused("name_too_long", detail)
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            raise Refused("bad_field", f"{field} is not valid Unicode") from None
    return text


def plain_names(values: list[Any], longest: int) -> list[str] | None:
    """`name_of` each, at C speed; None unless all are sound text, or all integers."""
    kinds = set(map(type, values))
    if kinds == {int}:
        values = list(map(str, values))
    elif kinds == {str, type(None)}:
        values = [value or "" for value in values]
    elif kinds != {str}:
        return None
    if max(set(map(len, values))) > longest or any(map(str.isspace, values)):
        return None
    try:
        "".join(values).encode()
    except UnicodeEncodeError:
        return None
    return values


def code(column: list[Any] | Coded) -> Coded:
    """The column's distinct values, so that each is checked once."""
    if isinstance(column, Coded):
        return column
    size = len(column)
    first = column[0] if size else None
    if (first is None or isinstance(first, str)) and column[-1:] == [first]:  # noqa: SIM102
        if column.count(first) == size:
            return Coded([first], np.zeros(size, np.int64))
    index: dict[Any, int] = defaultdict(count().__next__)
    try:
        found = itemgetter(*column)(index) if size > 1 else [index[value] for value in column]
    except TypeError:
        return code([() if isinstance(value, list | dict) else value for value in column])
    if (0 in index or 1 in index) and bool in set(map(type, column)):
        # True equals 1 as a key, yet they are different classes.
        return code([str(v).lower() if isinstance(v, bool) else v for v in column])
    # Both are quicker than numpy's own reading of Python integers.
    if len(index) <= 256:
        return Coded(list(index), np.frombuffer(bytes(found), np.uint8).astype(np.int64))
    return Coded(list(index), np.frombuffer(struct.pack(f"{size}q", *found), np.int64).copy())
