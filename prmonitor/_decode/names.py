"""Values as the text that names a class, model, version or group, or as numbers."""

import math
from typing import Any

from prmonitor._decode.messages import Refused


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


def number_of(value: Any) -> float:
    """NaN if there is no value, and infinity if it is not a finite number."""
    if value is None or value == "":
        return math.nan
    try:
        number = math.inf if isinstance(value, bool) else float(value)
    except (ValueError, TypeError, OverflowError):
        return math.inf
    return number if math.isfinite(number) else math.inf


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
