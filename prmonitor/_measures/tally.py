"""Every measure of some events, as windows, history and checkpoints carry them."""

from collections.abc import Iterable
from typing import Any, TypeVar

from prmonitor._config.schema import Limits
from prmonitor._events.columns import Ints
from prmonitor._measures.attributes import Attributes
from prmonitor._measures.confusion import NO_COUNTS, Cells, Confusion, merged_cells
from prmonitor._measures.examples import Examples
from prmonitor._measures.measure import Measure, Rows
from prmonitor._measures.predictions import Predictions
from prmonitor._measures.scores import ClassScores, Confidence
from prmonitor._measures.sets import Sets
from prmonitor._measures.times import Times
from prmonitor._measures.weights import Weights

MEASURES: list[type[Measure]] = [Confusion, Times, Predictions, Sets, Attributes, Examples]
MEASURES += [Confidence, ClassScores, Weights]

_M = TypeVar("_M", bound=Measure)


class Tally(dict[type[Measure], Any]):
    """Never changed once made. It always holds `Confusion`."""

    @classmethod
    def of(cls, rows: Rows, slots: int) -> "Tally":
        tally = cls()
        for kind in MEASURES:
            if (measure := kind.of(rows, slots)) is not None:
                tally[kind] = measure
        return tally

    @property
    def counts(self) -> Ints:
        counts: Ints = self[Confusion].counts
        return counts

    def plus(self, other: "Tally", limits: Limits) -> "Tally":
        both = Tally(other)
        for kind, own in self.items():
            both[kind] = own.plus(other[kind], limits) if kind in other else own
        return both

    def without(self, slots: Ints) -> "Tally":
        return Tally({kind: measure.without(slots) for kind, measure in self.items()})


EMPTY = Tally({Confusion: Confusion(NO_COUNTS)})


def total(kind: type[_M], tallies: Iterable[Tally], limits: Limits) -> _M | None:
    """One measure, added up over the tallies that have it."""
    result: _M | None = None
    for measure in (tally[kind] for tally in tallies if kind in tally):
        result = measure if result is None else result.plus(measure, limits)
    return result


def cells_of(tallies: Iterable[Tally]) -> Cells:
    return merged_cells(tally[Confusion] for tally in tallies)
