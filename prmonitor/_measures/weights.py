"""For sampled events: how many each stands for."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.columns import Floats, Ints
from prmonitor._measures.measure import Rows


@dataclass(slots=True)
class Weights:
    name: ClassVar[str] = "weights"
    # Of the events that have a weight, by its power (0, 1, 2), the confusion's row, and slot.
    sums: Floats

    @classmethod
    def of(cls, rows: Rows, slots: int) -> "Weights | None":
        weight: Any = rows.extra.get("weight")
        if weight is None:
            return None
        powers = np.nan_to_num([weight > 0, weight, weight * weight]) * rows.events
        sides = rows.predicted, rows.actual, np.where(rows.hit, rows.actual, -1)
        sums = [[np.bincount(s + 1, power, slots + 1)[1:] for s in sides] for power in powers]
        return cls(np.array(sums, np.float64))

    def plus(self, other: "Weights", limits: Limits) -> "Weights":
        return Weights(_summed([self, other], max(self.sums.shape[2], other.sums.shape[2])))

    def without(self, slots: Ints) -> "Weights":
        return Weights(self.sums * ~np.isin(np.arange(self.sums.shape[2]), slots))

    def stored(self) -> dict[str, Any]:
        return {"sums": self.sums}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Weights":
        return cls(stored["sums"])


def weights_of(tallies: Iterable[Mapping[Any, Any]], slots: int) -> Floats | None:
    parts = [tally[Weights] for tally in tallies if Weights in tally]
    return _summed(parts, slots) if parts else None


def _summed(parts: Iterable[Weights], slots: int) -> Floats:
    sums = np.zeros((3, 3, slots))
    for part in parts:
        sums[..., : part.sums.shape[2]] += part.sums
    return sums


def weighted(rows: Rows) -> Floats:
    """How many events each row stands for."""
    weight: Any = rows.extra.get("weight")
    events: Floats = rows.events * (1.0 if weight is None else np.nan_to_num(weight, nan=1))
    return events
