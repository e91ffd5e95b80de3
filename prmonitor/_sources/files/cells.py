"""Reads the cells of a table as values, given that most tables have no types."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from itertools import chain
from typing import Any

import numpy as np

from prmonitor._errors import InputError
from prmonitor._events.batch import Reject
from prmonitor._events.columns import Encoded, Ints, encoded
from prmonitor._events.encoded_sets import EMPTY_SET
from prmonitor._events.fields import CLASS_FIELDS, numeric
from prmonitor._sources.files.content import NOT_TEXT, Chunk, Grid
from prmonitor._sources.files.numbers import read_numbers
from prmonitor._sources.files.plan import ReadPlan

CLASS_COLUMN = "/class column"  # in place of a field: a score or a mark for one class
# `NA`, `N/A` and `None` are not here: they are common names of classes.
_MISSING = frozenset(
    {"", "NaN", "nan", "NaT", "null", "NULL", "<NA>", r"\N"}
    | {"#N/A", "#DIV/0!", "#NAME?", "#NULL!", "#NUM!", "#REF!", "#VALUE!"}
)
_BOOLEANS = {"TRUE": "true", "True": "true", "FALSE": "false", "False": "false"}
_MARKS = {"true": "1", "false": "0", "yes": "1", "no": "0"}
_INTEGER = re.compile(r"(0|-?[1-9][0-9]*)[.,]0")  # as pandas writes a column that has gaps
_GROUPED = re.compile(r"[1-9][0-9]{0,2}([,.'’\s])[0-9]{3}(\1[0-9]{3})*")
_JSON_SCALAR = re.compile(r"true|false|-?(0|[1-9][0-9]{0,18})(\.[0-9]+)?([eE][-+]?[0-9]{1,2})?")
_SCIENTIFIC = re.compile(r"-?[0-9]\.[0-9]+[eE]\+[01][0-9]")  # as numpy saves every number
_FIGURE = re.compile(r"[-0-9.,%\s]*")
# A model or a group may be called Total.
_NOT_NAMES = ("id", "timestamp", None, CLASS_COLUMN, *CLASS_FIELDS)
_TOTALS = ("total", "totals", "grand total", "sum")


def read_cells(
    grid: Grid, plan: ReadPlan, wanted: Sequence[tuple[str | None, int]]
) -> Iterator[Chunk]:
    """Reads the column at each place as its field. A field of None is for an expression's use.

    Repeated headers are dropped, and a last row of totals is rejected.
    """
    places, missing = [place for _, place in wanted], plan.events.missing
    config, events = plan.config, plan.events
    classes = [at for at, (field, _) in enumerate(wanted) if field in CLASS_FIELDS]
    joining = bool(config.join) and len(classes) > 1
    if grid.typed:
        for chunk in grid.read(places):
            fields = zip(chunk.columns, wanted, strict=True)
            typed = [_typed(column, field, plan, joining=joining) for column, (field, _) in fields]
            yield chunk._replace(columns=typed)
        return
    declared = (model.classes for model in config.models.values())
    named = set(chain(config.classes, events.class_names, events.aliases, *declared))
    first = next((field for field, at in wanted if at == 0), None)
    totals_that_are_classes = named.copy()
    numbers = _number_fields(plan)

    def convert(texts: list[str], field: str | None) -> list[Any]:
        if field in numbers:
            return _numbers(texts, missing, grid)
        if field == CLASS_COLUMN:
            marks = [_MARKS.get(text.strip().lower(), text) for text in texts]
            return [n if type(n) is float else None for n in _numbers(marks, missing, grid)]
        if events.multilabel and field in CLASS_FIELDS:
            return _sets(texts, missing, joining=joining)
        if field == "prediction" and events.threshold is not None:
            return _numbers(texts, missing, grid)
        return [_value(text, field, missing, named) for text in texts]

    chunks = grid.read(places)
    following = next(chunks, None)
    while following:
        (columns, lines, rejects, last_row_start), following = following, next(chunks, None)
        coded, dropped = [], np.full(len(lines), len(places) > 1 and plan.options.header)
        for (field, place), column in zip(wanted, columns, strict=True):
            texts, codes = encoded(column)
            _require_text(texts, codes, lines)
            values = convert(texts, field)
            if dropped.any():  # files joined end to end repeat their header
                dropped &= np.array([value == grid.names[place] for value in values])[codes]
            coded.append(Encoded(values, codes))
        is_total = not following and _is_total(last_row_start) and first in _NOT_NAMES
        if first in CLASS_FIELDS:  # "Total" may then be a class
            totals_that_are_classes |= _totals_among([coded[at] for at in classes], last=is_total)
            cells = (coded[at].values[coded[at].codes[-1]] for at in classes)
            is_total = (
                is_total
                and last_row_start.strip() not in totals_that_are_classes
                and sum(not _FIGURE.fullmatch(str(cell or "")) for cell in cells) == 1
                and len(grid.names) > 1
            )
        if is_total:
            dropped[-1] = True
            rejects.append(Reject(int(lines[-1]), "malformed", "a row of totals"))
        if dropped.any():
            coded = [Encoded(values, codes[~dropped]) for values, codes in coded]
            lines = lines[~dropped]
        yield Chunk(coded, lines, rejects)


def guess_values(texts: list[str], grid: Grid) -> list[Any]:
    """Reads a column whose field is not known, as fractions if that is what it holds."""
    values = [_value(text, None, (), ()) for text in texts]
    with suppress(InputError):
        numbers = _numbers(
            [t for t, v in zip(texts, values, strict=True) if v is not None], (), grid
        )
        if all(type(n) is float for n in numbers) and not all(map(float.is_integer, numbers)):
            return [None if value is None else numbers.pop(0) for value in values]
    return values


def _is_total(text: str) -> bool:
    return text.strip(": ").lower() in _TOTALS


def _totals_among(columns: list[Encoded], *, last: bool) -> set[str]:
    """Returns the words for a total that these columns hold. `last` leaves out the last row."""
    return {
        value
        for values, codes in columns
        for at, value in enumerate(values)
        if type(value) is str and value[:1] in "TtSsGg" and _is_total(value)
        if (codes[: len(codes) - last] == at).any()
    }


def _value(text: str, field: str | None, missing: Collection[str], named: Collection[str]) -> Any:
    """Reads one cell. A class that the config names is always taken as written."""
    text = text.strip().removeprefix("\ufeff")
    if field == "count":
        return _count(text)
    if text in missing or (text in _MISSING and text not in named):
        return None
    if field == "timestamp":
        return _time(text)
    if text in named or field in ("model", "version"):
        return text
    # An id with few digits has lost some, and must not pass for another.
    is_exact = field != "id" or (len(text) > 11 and "e" in text)
    if is_exact and _SCIENTIFIC.fullmatch(text) and float(text).is_integer():
        text = str(int(Decimal(text)))
    text = integer[1] if (integer := _INTEGER.fullmatch(text)) else _BOOLEANS.get(text, text)
    return json.loads(text) if field is None and _JSON_SCALAR.fullmatch(text) else text


def _sets(texts: list[str], missing: Collection[str], *, joining: bool) -> list[str | None]:
    """Reads cells that hold sets. An empty cell is the empty set, unless the column has lists.

    Separated names have no other way to write it. In a file that mixes predictions and labels for a
    join, an empty cell is the absent side.
    """
    texts = [text.strip().removeprefix("\ufeff") for text in texts]
    empty = None if joining or _has_lists(texts) else EMPTY_SET
    return [(None if t in _MISSING or t in missing else t) if t else empty for t in texts]


def _numbers(texts: list[str], missing: Collection[str], grid: Grid) -> list[Any]:
    """Reads a column of numbers. Any other text stays, and so does NaN, as each is a fault."""
    if not missing:
        with suppress(ValueError):
            return list(map(float, texts))
    absent = (_MISSING - {"NaN", "nan"}).union(missing)
    stripped = [text.strip().removeprefix("\ufeff") for text in texts]
    with suppress(ValueError):
        return [None if text in absent else float(text) for text in stripped]
    numbers = read_numbers(set(stripped) - absent, comma_separated=grid.delimiter == ",")
    return [None if text in absent else numbers.get(text, text) for text in stripped]


def _time(text: str) -> str:
    """Spells a number of seconds or days plainly."""
    if len(text) > 14 and _SCIENTIFIC.fullmatch(text):  # a shorter one has lost digits
        return f"{Decimal(text):f}"
    return text.replace(",", ".") if text.replace(",", "", 1).isdecimal() else text


def _count(text: str) -> str:
    if grouped := _GROUPED.fullmatch(text):
        if grouped[1] == "." and not grouped[2]:
            raise InputError(
                f"the count {text} may be {float(text):g} or {text.replace('.', '')}; save the "
                "counts with no decimals or separators"
            )
        return text.replace(grouped[1], "")
    return integer[1] if (integer := _INTEGER.fullmatch(text)) else text


def _require_text(texts: list[str], codes: Ints, lines: Ints) -> None:
    """Raises InputError if a cell holds a byte that the file's encoding has no character for."""
    try:
        "".join(texts).encode()
    except UnicodeEncodeError as error:
        at = next(at for at, text in enumerate(texts) if error.object[error.start] in text)
        written = str(texts[at][:60].encode(errors="surrogateescape"))[1:]
        raise InputError(f"line {lines[codes == at][0]}: {written} {NOT_TEXT}") from None


def _typed(
    column: list[Any] | Encoded, field: str | None, plan: ReadPlan, *, joining: bool
) -> list[Any] | Encoded:
    """Reads a typed column. Its texts and nulls may be what pandas made of a CSV file's cells."""
    values = column.values if isinstance(column, Encoded) else column
    if missing := plan.events.missing:
        values = [None if type(value) is str and value in missing else value for value in values]
    if plan.events.multilabel and field in CLASS_FIELDS and not joining and not _has_lists(values):
        given = column.values if isinstance(column, Encoded) else column
        values = [
            EMPTY_SET if old in (None, "") or old != old else new
            for old, new in zip(given, values, strict=True)
        ]
    elif field in (CLASS_COLUMN, *_number_fields(plan)) and str in set(map(type, values)):
        numbers = read_numbers({v for v in values if type(v) is str}, comma_separated=True)
        values = [numbers.get(value, value) if type(value) is str else value for value in values]
    return Encoded(values, column.codes) if isinstance(column, Encoded) else values


def _has_lists(values: list[Any]) -> bool:
    return any(v.startswith("[") if type(v) is str else type(v) in (list, dict) for v in values)


def _number_fields(plan: ReadPlan) -> set[str]:
    return numeric().difference(plan.events.group_by, plan.events.attributes)
