"""The period that some events cover."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.columns import Ints
from prmonitor._measures.measure import Rows


@dataclass(slots=True)
class Times:
    name: ClassVar[str] = "times"
    first: int
    last: int

    @classmethod
    def of(cls, rows: Rows, slots: int) -> "Times | None":
        if not len(rows.time):
            return None
        return cls(int(np.minimum.reduce(rows.time)), int(np.maximum.reduce(rows.time)))

    def plus(self, other: "Times", limits: Limits) -> "Times":
        return Times(min(self.first, other.first), max(self.last, other.last))

    def without(self, slots: Ints) -> "Times":
        return self

    def stored(self) -> dict[str, Any]:
        return {"first": self.first, "last": self.last}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Times":
        return cls(stored["first"], stored["last"])
