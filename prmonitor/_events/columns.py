"""Columns that are handled without knowing what they mean: numbers, or coded values."""

import struct
from collections import defaultdict
from collections.abc import Sequence
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from prmonitor._events.arrays import Bools, Floats, Ints


class Coded(NamedTuple):
    """A column as its distinct values, and each row's index into them."""

    values: list[Any]
    codes: Ints


Column = Floats | Coded  # a row that has no value holds NaN, or None


def spelled_out(column: list[Any] | Column) -> list[Any]:
    if isinstance(column, Coded):
        return list(map(column.values.__getitem__, column.codes.tolist()))
    return column if isinstance(column, list) else column.tolist()


def take(column: Column, rows: slice | Ints | Bools) -> Column:
    return Coded(column.values, column.codes[rows]) if isinstance(column, Coded) else column[rows]


def stacked(parts: Sequence[Column | int]) -> Column:
    """One after another. A number stands for that many rows with no value."""
    filled: list[Any] = list(parts)
    if not any(isinstance(part, Coded) for part in parts):
        return np.concatenate([np.full(p, np.nan) if isinstance(p, int) else p for p in filled])
    coded = [Coded([None], np.zeros(p, np.int64)) if isinstance(p, int) else p for p in filled]
    known: dict[Any, int] = {}
    codes = [recoding(part.values, known)[part.codes] for part in coded]
    return Coded(list(known), np.concatenate(codes))


def recoding(values: list[Any], known: dict[Any, int]) -> Ints:
    """From these values' codes to those in `known`, which grows. The code -1 stays as it is."""
    return np.array([*(known.setdefault(value, len(known)) for value in values), -1])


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
