"""Events as columns: the form in which they travel from the decoder to the counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Bools = NDArray[np.bool_]
_T = TypeVar("_T")

NO_CLASS = -1


class Segment(NamedTuple):
    """The part of the traffic that is counted together."""

    model: str
    version: str = ""
    groups: tuple[tuple[str, str], ...] = ()

    def labels(self) -> dict[str, str]:
        version = {"version": self.version} if self.version else {}
        return {"model": self.model, **version, **dict(self.groups)}

    def __str__(self) -> str:
        details = [f"version {self.version}"] if self.version else []
        details += [f"{name} {value}" for name, value in self.groups]
        return f"{self.model} ({', '.join(details)})" if details else self.model


class Reject(NamedTuple):
    """A message, or one event in it, that was not counted."""

    origin: int
    reason: str
    detail: str


REASONS = (
    "malformed",
    "too_large",
    "too_deep",
    "no_prediction",
    "no_label",
    "no_id",
    "bad_field",
    "bad_timestamp",
    "bad_count",
    "unequal_lengths",
    "name_too_long",
    "future",
    "limit",
)


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows of events. `segment`, `predicted` and `actual` index `segments` and `classes`."""

    segments: list[Segment]
    classes: list[str]
    segment: Ints
    predicted: Ints
    actual: Ints
    count: Ints
    time: Ints  # epoch milliseconds, like every time in the core
    timed: Bools  # whether `time` came from the event, and not from its record or arrival
    origin: Ints  # the message's index or line
    # Only for the join:
    id: NDArray[np.object_] | None = field(default=None, kw_only=True)
    deleted: Bools | None = field(default=None, kw_only=True)
    record_time: Ints | None = field(default=None, kw_only=True)
    offset: Ints | None = field(default=None, kw_only=True)  # 0 unless from Kafka
    # Only from the join:
    position: Ints | None = field(default=None, kw_only=True)  # among its model's events
    correction: Bools | None = field(default=None, kw_only=True)  # changes windows alone

    def __len__(self) -> int:
        return len(self.time)

    def columns(self) -> dict[str, NDArray[Any]]:
        named = ((name, getattr(self, name)) for name in _COLUMNS)
        return {name: column for name, column in named if column is not None}

    def take(self, rows: slice | Ints | Bools) -> Self:
        taken: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        return type(self)(self.segments, self.classes, **taken)

    @classmethod
    def empty(cls) -> Self:
        none = np.zeros(0, np.int64)
        return cls([], [], none, none, none, none, none, none.astype(bool), none)


_COLUMNS = [column.name for column in fields(Batch)][2:]


def concatenate(batches: Sequence[Batch]) -> Batch:
    batches = [batch for batch in batches if len(batch)]
    if len(batches) <= 1:
        return batches[0] if batches else Batch.empty()
    segments: dict[Segment, int] = {}
    classes: dict[str, int] = {}
    parts = []
    for batch in batches:
        recode = _recoding(batch.classes, classes)
        segment = _recoding(batch.segments, segments)[batch.segment]
        recoded = replace(
            batch, segment=segment, predicted=recode[batch.predicted], actual=recode[batch.actual]
        )
        parts.append(recoded.columns())
    columns: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0]
    }
    return Batch(list(segments), list(classes), **columns)


def _recoding(names: list[_T], known: dict[_T, int]) -> Ints:
    return np.array([*(known.setdefault(name, len(known)) for name in names), NO_CLASS])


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
