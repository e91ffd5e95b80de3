"""What a measure is, and the rows that it is made from."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from prmonitor._config.schema import Limits
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Column, Ints, take


class Rows(NamedTuple):
    """Events whose classes have been given slots. Slot -1 is counted nowhere."""

    predicted: Ints
    actual: Ints
    hit: Bools  # not `predicted == actual`: two different classes may share the overflow slot
    events: Ints  # how many a row stands for; negative where a correction takes them back
    time: Ints
    extra: Mapping[str, Column]
    owners: Sequence[tuple[Segment, str] | None]  # of the slots
    limits: Limits

    def take(self, rows: slice | Ints | Bools) -> "Rows":
        extra = {name: take(column, rows) for name, column in self.extra.items()}
        predicted, actual, hit = self.predicted[rows], self.actual[rows], self.hit[rows]
        events, time = self.events[rows], self.time[rows]
        return Rows(predicted, actual, hit, events, time, extra, self.owners, self.limits)


class Measure(Protocol):
    """Something that adds up. It never changes, so snapshots and checkpoints can share it."""

    name: ClassVar[str]  # which the state file knows it by

    @classmethod
    def of(cls, rows: Rows, slots: int) -> Self | None:
        """None unless the rows carry the columns that it needs."""

    def plus(self, other: Self, limits: Limits) -> Self:
        """The two may have been made when there were different numbers of slots."""

    def without(self, slots: Ints) -> Self: ...

    def stored(self) -> dict[str, Any]:
        """Plain values and arrays. Their names and meaning are part of the state's format."""

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> Self: ...
