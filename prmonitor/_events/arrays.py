"""The types of columns, and two ways to group their rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]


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
