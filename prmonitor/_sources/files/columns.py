"""Finds the header, and the column that holds each field."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from prmonitor._errors import InputError
from prmonitor._events.fields import CLASS_FIELDS, FIELDS, flags
from prmonitor._sources.files.class_columns import suggestion

HEADER_WITHIN = 50  # rows
UNNAMED = "Unnamed: 0"  # what pandas calls its index, when it reads that back
LIKE_AN_ID = re.compile(r"(?:^|[\W_])(?i:id)$|[a-z](?:Id|ID)$")
_MOST_LISTED = 40


class Header(NamedTuple):
    classes: int  # how many of the label and the prediction it names
    width: int
    place: int


def find_header(rows: Sequence[Sequence[Any]], chosen: Mapping[str, str]) -> Header:
    """Returns the first row to name the most class columns, or else the first of the widest."""
    spellings = [set(map(_key, _spellings(field, chosen))) - {""} for field in CLASS_FIELDS]
    headers = []
    for place, row in enumerate(rows):
        keys = {_key(cell) for cell in row if isinstance(cell, str)}
        # pandas and R leave the first column unnamed.
        width = bool(keys - {""}) + sum(bool(str(cell).strip()) for cell in row[1:])
        headers.append(Header(sum(not keys.isdisjoint(s) for s in spellings), width, place))
    complete = (header for header in headers if header.classes == len(CLASS_FIELDS))
    return next(complete, None) or max(headers, key=lambda h: h[:2], default=Header(0, 0, 0))


def find_columns(
    names: Sequence[str], fields: Iterable[str], chosen: Mapping[str, str]
) -> dict[str, int]:
    """Returns the index of each field that has a column. Raises InputError for a tie.

    `chosen` holds the column names that the user gave, by field.
    """
    fields = list(fields)
    named = {field: places_of(names, chosen.get(field, field)) for field in fields}
    taken = {place for field in flags() if field in chosen for place in named.get(field, ())}
    classes = {place for field in CLASS_FIELDS if field in chosen for place in named.get(field, ())}
    own = {f: [p for p in named[f] if f in chosen or p not in classes] for f in fields}
    # Beside `y_true` and `y_pred`, a column called `label` could be either of them, or neither.
    unmistakable = all(own.get(field) for field in CLASS_FIELDS)
    found = {}
    for field, places in own.items():
        ambiguous = field in CLASS_FIELDS and not unmistakable
        if field not in chosen and (ambiguous or not places):
            usual = (place for name in _usual(field) for place in places_of(names, name))
            places = sorted({*places, *(set(usual) - taken)})
        if field not in chosen and not places:
            rare = (place for name in _usual(field, rare=True) for place in places_of(names, name))
            places = sorted(set(rare) - taken)
        if len(places) > 1:
            rivals = listed([names[place] for place in places])
            alike = len({names[place] for place in places}) == 1
            advice = "rename all but one" if alike else f"choose one with {flag(field)}"
            raise InputError(f"the columns {rivals} could each be the {field}; {advice}")
        if places:
            found[field] = places[0]
    return found


def candidates(names: Sequence[str], field: str) -> list[str]:
    """Returns every column that has one of the field's usual names."""
    usual = (field, *_usual(field), *_usual(field, rare=True))
    return [names[place] for name in usual for place in places_of(names, name)]


def no_column(field: str, names: Sequence[str], chosen: Mapping[str, str]) -> InputError:
    if chosen.get(field):
        problem = f"no column {chosen[field]!r} for the {field}"
    else:
        problem = f"no {field} column; name it with {flag(field)}"
    advice = "" if "".join(names).isprintable() else " If they look wrong, set --encoding."
    if field in CLASS_FIELDS:
        advice += suggestion(names)
    if len(names) == 1 and " " in names[0]:
        advice += " That is one column: separate cells with commas, semicolons, tabs or bars."
    elif field in CLASS_FIELDS and len(names) <= 2:
        advice += " For a file of each, give --predictions FILE --labels FILE."
    if field in CLASS_FIELDS and len(names) <= 2 and list(names) != ["1", "2"][: len(names)]:
        advice += " If the first row is an event, add --no-header."
    return InputError(f"{problem}. The columns are {listed(names)}.{advice}")


def flag(field: str) -> str:
    return f"{flags()[field]} COLUMN" if field in flags() else f"events.fields.{field}"


def listed(names: Sequence[str]) -> str:
    shown = [repr(name[:60]) for name in names if name]
    more = f" and {len(shown) - _MOST_LISTED:,} more" if len(shown) > _MOST_LISTED else ""
    return ", ".join(shown[:_MOST_LISTED]) + more


def _spellings(field: str, chosen: Mapping[str, str]) -> tuple[str, ...]:
    rare = (name for name in _usual(field, rare=True) if name != "true")  # which is also a class
    return (chosen[field],) if field in chosen else (field, *_usual(field), *rare)


def _usual(name: str, *, rare: bool = False) -> list[str]:
    return [n for f in FIELDS if f.name == name for n in (f.rare if rare else f.usual).split()]


def places_of(names: Sequence[str], name: str) -> list[int]:
    if name == UNNAMED and not "".join(names[:1]):
        return [0][: len(names)]
    exact = [place for place, each in enumerate(names) if name and each == name]
    key = _key(name)
    return exact or [place for place, each in enumerate(names) if key and _key(each) == key]


def _key(name: str) -> str:
    return re.sub(r"[\s_\-#\ufeff]", "", unicodedata.normalize("NFKC", name[:200]).casefold())
