"""With a join: how many predictions, labelled or not, were made of each class."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.batch import STANDS_FOR
from prmonitor._events.columns import Floats, Ints
from prmonitor._measures.measure import Rows


@dataclass(slots=True)
class Predictions:
    name: ClassVar[str] = "predictions"
    by_slot: Floats

    @classmethod
    def of(cls, rows: Rows, slots: int) -> "Predictions | None":
        column: Any = rows.extra.get(STANDS_FOR)
        if column is None:
            return None
        return cls(np.bincount(rows.predicted + 1, column, slots + 1)[1:].astype(np.float64))

    def plus(self, other: "Predictions", limits: Limits) -> "Predictions":
        shorter, longer = sorted((self.by_slot, other.by_slot), key=len)
        both = longer.copy()
        both[: len(shorter)] += shorter
        return Predictions(both)

    def without(self, slots: Ints) -> "Predictions":
        return Predictions(self.by_slot * ~np.isin(np.arange(len(self.by_slot)), slots))

    def stored(self) -> dict[str, Any]:
        return {"by_slot": self.by_slot}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Predictions":
        return cls(stored["by_slot"])
