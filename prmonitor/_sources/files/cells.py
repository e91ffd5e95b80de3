"""What the text in a cell stands for, given that a table has no types."""

import re
from collections.abc import Collection

# `NA`, `N/A` and `None` are not here: they are common names of classes.
_MISSING = frozenset(
    {"NaN", "nan", "NaT", "null", "NULL", "<NA>", r"\N"}
    | {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
)
_BOOLEANS = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"}
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)[.,]0")  # as pandas writes a column that has gaps
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.'’\s])[0-9]{3}(\1[0-9]{3})*")


def cell_value(text: str, field: str, missing: Collection[str], classes: Collection[str]) -> str:
    """Empty for no value. A class that the config names is always taken as written."""
    text = text.strip().removeprefix("\ufeff")
    if text in missing:
        return ""
    if text in classes:
        return text
    if text in _MISSING:
        return ""
    if field in ("model", "version", "timestamp"):
        return text
    if field == "count" and (grouped := _GROUPED.fullmatch(text)):
        # 1.000 may be one or a thousand. With a comma, it is refused by name as no number.
        return text.replace(".", ",") if text[-4:] == ".000" else text.replace(grouped[1], "")
    whole = _WHOLE.fullmatch(text)
    return whole[1] if whole else _BOOLEANS.get(text, text)
