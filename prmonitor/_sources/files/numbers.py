"""Reads a column of numbers as people and spreadsheets write them."""

import re
import unicodedata
from collections.abc import Iterable

from prmonitor._errors import InputError

_DECORATION = re.compile(r"^[$€£¥]\s*|\s*[$€£¥]$|(?<=[0-9])[\s'’](?=[0-9]{3}\b)")
# A whole text, by its decimal mark. The other mark may separate thousands.
_SPELLINGS = {
    point: re.compile(
        rf"[-+]?([1-9][0-9]{{0,2}}(\{group}[0-9]{{3}})+|[0-9]*)(\{point}[0-9]*)?([eE][-+]?[0-9]+)?"
    )
    for point, group in (".,", ",.")
}


def read_numbers(texts: Iterable[str], *, comma_separated: bool) -> dict[str, float]:
    """Returns the value of each text that is a number, such as 0,5 or 1,250.5 or 91%.

    `1,250` and `1.250` have two readings, so they take the decimal mark that the others show.
    Raises InputError if nothing settles it.
    """
    plain = {text: unicodedata.normalize("NFKC", text).replace("−", "-") for text in texts}
    bare = {text: _DECORATION.sub("", each.rstrip("% ")) for text, each in plain.items()}
    marks = {
        text: "".join(point for point, spelling in _SPELLINGS.items() if spelling.fullmatch(digits))
        for text, digits in bare.items()
        if re.match("[-+]?[.,]?[0-9]", digits)
    }
    sure = {mark: text for text, mark in marks.items() if len(mark) == 1}
    grouped = any("." in text for text, mark in marks.items() if mark == ",")
    numbers = {}
    for text, mark in marks.items():
        digits = bare[text]
        if len(mark) == 2 and "," in digits:
            if len(sure) == 2 or not (sure or comma_separated):
                raise _unclear(text, "comma")
            mark = next(iter(sure), ".")
        elif len(mark) == 2:
            if "." in digits and "," in sure and not grouped:
                raise _unclear(text, "point")
            mark = "," if grouped else "."
        if mark:
            digits = digits.replace("," if mark == "." else ".", "").replace(",", ".")
            is_percentage = plain[text].endswith("%") and "e" not in digits.lower()
            numbers[text] = float(f"{digits}e-2" if is_percentage else digits)
    return numbers


def _unclear(text: str, mark: str) -> InputError:
    return InputError(
        f"the {mark} in {text} may separate thousands or decimals; save the numbers with a decimal "
        "point and no other separator"
    )
