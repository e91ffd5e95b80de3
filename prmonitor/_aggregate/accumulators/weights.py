"""For sampled events: how many each stands for."""

from collections.abc import Iterable

import numpy as np

from prmonitor._aggregate.aggregate import Accumulator, Aggregate, Rows, moved_sums, parts_of
from prmonitor._config.schema import Limits
from prmonitor._events.columns import Floats, Ints
from prmonitor._stats.metrics import add, widen


class Weights(Accumulator, frozen=True):
    name = "weights"
    of_predictions = True

    # Of the events that have a weight: by its power (0, 1, 2), the row of the counts, and series.
    sums: Floats

    @classmethod
    def of(cls, rows: Rows) -> "Weights | None":
        weight, width = rows.numbers("weight"), len(rows.index) + 1
        if weight is None:
            return None
        powers = np.nan_to_num(np.array([weight > 0, weight, weight * weight], float)) * rows.count
        sides = rows.predicted, rows.actual, np.where(rows.hit, rows.actual, -1)
        sums = [[np.bincount(side + 1, power, width)[1:] for side in sides] for power in powers]
        return cls(np.array(sums, np.float64))

    def plus(self, other: "Weights", limits: Limits) -> "Weights":
        return Weights(add(self.sums, other.sums))

    def moved(self, to: Ints) -> "Weights":
        return Weights(moved_sums(self.sums, to))


def weights_of(aggregates: Iterable[Aggregate], width: int) -> Floats | None:
    """`Weights.sums` over all of them, or None if no event had a weight."""
    sums = [widen(part.sums, width) for part in parts_of(Weights, aggregates)]
    return sum(sums[1:], sums[0]) if sums else None
