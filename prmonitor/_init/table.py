"""The keys that a table needs besides its mapping."""

import os
import re

from prmonitor._errors import InputError
from prmonitor._init.guess import CHANGED, NOTHING, Guess
from prmonitor._init.samples import Column
from prmonitor._sources.sql.scale import kind_of

_SECRET = re.compile(r"://[^/]*:.*@|\?.*(pass|pwd|secret|token|key|cred)", re.I | re.S)


def variable_for(url: str) -> str | None:
    """If the URL has a secret, names the variable that holds it, or else one that is free."""
    if not _SECRET.search(url):
        return None
    held = (name for name, value in os.environ.items() if value == url and name.isidentifier())
    return next(held, "PRMONITOR_SQL_URL" if "DATABASE_URL" in os.environ else "DATABASE_URL")


def add_cursor(guess: Guess, url: str) -> None:
    table, ranks = guess.sample.name, {column: _rank(column, guess) for column in guess.columns}
    ranked = sorted(filter(ranks.get, ranks), key=ranks.__getitem__, reverse=True)
    if ranked:
        keys = {"table": table, "cursor": ranked[0].keys[0]}
        if _is_epoch(ranked[0]) and ranked[0] is not guess.chosen.get("id"):
            keys["overlap"] = "1m"  # which makes the numbers times
    elif url.startswith("sqlite"):
        quoted = ".".join('"' + part.replace('"', '""') + '"' for part in table.split(".", 1))
        keys = {"query": f"SELECT rowid AS rowid, * FROM {quoted}", "cursor": "rowid"}
    else:
        raise InputError(f"{table} needs a column of times or numbers that rises with each insert")
    guess.keys = keys | guess.keys
    guess.notes["cursor"] = "guessed: it should rise with each insert and update, and be indexed"
    guess.choices += [("cursor", other.keys[0], "or this") for other in ranked[1:3]]
    if "label" not in guess.chosen and not guess.has_id:  # or the source would look for the column
        guess.set("fields.label", NOTHING, "no column is surely the label")


def _rank(column: Column, guess: Guess) -> int:
    """The time of the last change is best, then a serial number, then another time. 0 is none."""
    kinds = set(map(kind_of, column.given))
    if None in kinds or len(column.keys) > 1:
        return 0
    if (
        column.says(CHANGED)
        and column.words[-1] != "by"
        and ("number" not in kinds or _is_epoch(column))
    ):
        return 4
    if kinds == {"number"} and column.words in (["id"], ["seq"]):
        return 3
    if kinds == {"text"} or column is guess.chosen.get("timestamp"):
        return 2 if None not in column.values else 1
    return int(kinds == {"number"} and column.keys == (guess.sample.key,))


def _is_epoch(column: Column) -> bool:
    return {kind_of(value) == "number" and value > 10**9 for value in column.given} == {True}
