"""With a join: how many predictions, labelled or not, the labelled ones stand for."""

from collections.abc import Iterable

import numpy as np

from prmonitor._aggregate.aggregate import Accumulator, Aggregate, Rows, moved_sums, parts_of
from prmonitor._config.schema import Limits
from prmonitor._events.batch import STANDS_FOR
from prmonitor._events.columns import Floats, Ints
from prmonitor._stats.metrics import add, widen


class Coverage(Accumulator, frozen=True):
    name = "coverage"

    predictions: Floats  # by predicted series

    @classmethod
    def of(cls, rows: Rows) -> "Coverage | None":
        column = rows.numbers(STANDS_FOR)
        if column is None:
            return None
        sums = np.bincount(rows.predicted + 1, column, len(rows.index) + 1)
        return cls(sums[1:].astype(np.float64))

    def plus(self, other: "Coverage", limits: Limits) -> "Coverage":
        return Coverage(add(self.predictions, other.predictions))

    def moved(self, to: Ints) -> "Coverage":
        return Coverage(moved_sums(self.predictions, to))


def predictions_behind(aggregates: Iterable[Aggregate], width: int) -> Floats:
    """By series. All are 0 without a join."""
    parts = parts_of(Coverage, aggregates)
    return sum((widen(part.predictions, width) for part in parts), np.zeros(width))
