"""Values that stand for no value, such as NA or -100."""

import dataclasses
from collections.abc import Iterable
from typing import Any

from prmonitor._decode.messages import Table
from prmonitor._decode.names import number_of
from prmonitor._events.columns import Encoded


def without_missing(table: Table, texts: Iterable[str], vectors: list[str]) -> Table:
    """A number is matched by its text, as a class is: -100, -100.0 and "-100" alike."""
    gaps: set[Any] = set(texts)
    numbers = {text: number_of(text) for text in gaps}
    gaps |= {n for text, n in numbers.items() if str(n) in (text, f"{text}.0")}

    def blanked(values: list[Any], *, batches: bool) -> list[Any]:
        return [
            blanked(v, batches=False)
            if batches and type(v) is list
            else (None if type(v) in (str, int, float) and v in gaps else v)
            for v in values
        ]

    columns = dict(table.columns)
    for name in columns.keys() - {"count", "class_names"}:
        column, batches = columns[name], name not in vectors
        if isinstance(column, Encoded):
            columns[name] = Encoded(blanked(column.values, batches=batches), column.codes)
        else:
            columns[name] = blanked(column, batches=batches)
    return dataclasses.replace(table, columns=columns)
