"""Columns: arrays of numbers, or dictionary-encoded values. And ways to group their rows."""

import struct
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
Selection = slice | Ints | Bools  # of rows


def runs(values: NDArray[np.integer[Any]]) -> Iterator[slice]:
    """The stretches of equal neighbours."""
    edges = [0, *((values[1:] != values[:-1]).nonzero()[0] + 1).tolist(), len(values)]
    return map(slice, edges, edges[1:]) if len(values) else iter(())


def distinct(codes: Ints, size: int) -> tuple[Ints, Ints]:
    """`np.unique` with its inverse, without the sort when codes are dense in `range(size)`."""
    if size > 8 * len(codes) + 1024:
        return np.unique(codes, return_inverse=True)
    present = np.bincount(codes).nonzero()[0]
    inverse = np.empty(size, np.int64)
    inverse[present] = np.arange(len(present))
    return present, inverse[codes]


class Encoded(NamedTuple):
    """A dictionary-encoded column: some values, and each row's index into them."""

    values: list[Any]
    codes: Ints


Column = Floats | Encoded  # a row that has no value holds NaN, or None


def values_of(column: list[Any] | Column) -> list[Any]:
    if isinstance(column, Encoded):
        return list(map(column.values.__getitem__, column.codes.tolist()))
    return column if isinstance(column, list) else column.tolist()


def take(column: Column, rows: Selection) -> Column:
    return (
        Encoded(column.values, column.codes[rows]) if isinstance(column, Encoded) else column[rows]
    )


def stacked(parts: Sequence[Column | int]) -> Column:
    """One after another. A number stands for that many rows with no value."""
    filled: list[Any] = list(parts)
    if not any(isinstance(part, Encoded) for part in parts):
        return np.concatenate([np.full(p, np.nan) if isinstance(p, int) else p for p in filled])
    values: list[Any] = []
    codes = []
    for part in filled:
        part = Encoded([None], np.zeros(part, np.int64)) if isinstance(part, int) else part
        if len(part.values) > len(part.codes):  # as in a small slice of a large column
            part = Encoded(values_of(part), np.arange(len(part.codes)))
        codes.append(part.codes + len(values))
        values += part.values
    return Encoded(values, np.concatenate(codes))


def recoding(values: Iterable[Any], known: dict[Any, int]) -> Ints:
    """From these values' codes to those in `known`, which grows. The code -1 stays as it is."""
    return np.array([*(known.setdefault(value, len(known)) for value in values), -1])


def encoded(column: list[Any] | Encoded) -> Encoded:
    """The column's distinct values, so that each is checked once."""
    if isinstance(column, Encoded):
        return column
    size = len(column)
    first = column[0] if size else None
    if (first is None or isinstance(first, str)) and column[-1:] == [first]:  # noqa: SIM102
        if column.count(first) == size:
            return Encoded([first], np.zeros(size, np.int64))
    index: dict[Any, int] = defaultdict(count().__next__)
    try:
        found = itemgetter(*column)(index) if size > 1 else [index[value] for value in column]
    except TypeError:
        return encoded([() if isinstance(value, list | dict) else value for value in column])
    if (0 in index or 1 in index) and bool in set(map(type, column)):
        # True equals 1 as a key, yet they are different classes.
        return encoded([str(v).lower() if isinstance(v, bool) else v for v in column])
    # Both are quicker than numpy's own reading of Python integers.
    if len(index) <= 256:
        return Encoded(list(index), np.frombuffer(bytes(found), np.uint8).astype(np.int64))
    return Encoded(list(index), np.frombuffer(struct.pack(f"{size}q", *found), np.int64).copy())
