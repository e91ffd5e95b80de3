"""Events as columns: the form in which they travel from the decoder to the counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from prmonitor._events.columns import Bools, Column, Ints, recoding, stacked, take


class Segment(NamedTuple):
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
    "internal",
)


NO_CLASS = -1
# Extra by the join's pairs: the predictions of the class that were made since its last pair.
STANDS_FOR = "stands_for"


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows of events. `segment`, `predicted` and `actual` index `segments` and `classes`."""

    segments: list[Segment]
    classes: list[str]
    segment: Ints
    predicted: Ints
    actual: Ints
    count: Ints
    time: Ints
    timed: Bools  # whether `time` came from the event, and not from its record or arrival
    origin: Ints  # the message's index or line
    # Only where ids are matched:
    id: NDArray[np.object_] | None = field(default=None, kw_only=True)
    deleted: Bools | None = field(default=None, kw_only=True)
    record_time: Ints | None = field(default=None, kw_only=True)
    offset: Ints | None = field(default=None, kw_only=True)  # 0 unless from Kafka
    # Only from the join:
    position: Ints | None = field(default=None, kw_only=True)  # among its model's events
    correction: Bools | None = field(default=None, kw_only=True)  # changes windows alone
    label_time: Ints | None = field(default=None, kw_only=True)
    delay: Ints | None = field(default=None, kw_only=True)  # of the label; -1 in a backfill
    # For the measures that name them. All that lies between carries them unread.
    extra: Mapping[str, Column] = field(default_factory=dict, kw_only=True)

    def __len__(self) -> int:
        return len(self.time)

    def columns(self) -> dict[str, NDArray[Any]]:
        named = ((name, getattr(self, name)) for name in _COLUMNS)
        return {name: column for name, column in named if column is not None}

    def take(self, rows: slice | Ints | Bools) -> Self:
        taken: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        extra = {name: take(column, rows) for name, column in self.extra.items()}
        return type(self)(self.segments, self.classes, **taken, extra=extra)

    @classmethod
    def empty(cls) -> Self:
        none = np.zeros(0, np.int64)
        return cls([], [], none, none, none, none, none, none.astype(bool), none)


_COLUMNS = [column.name for column in fields(Batch)][2:-1]


def concatenate(batches: Sequence[Batch]) -> Batch:
    batches = [batch for batch in batches if len(batch)]
    if len(batches) <= 1:
        return batches[0] if batches else Batch.empty()
    segments: dict[Segment, int] = {}
    classes: dict[str, int] = {}
    parts = []
    for batch in batches:
        recode = recoding(batch.classes, classes)
        segment = recoding(batch.segments, segments)[batch.segment]
        names = {"predicted": recode[batch.predicted], "actual": recode[batch.actual]}
        parts.append(batch.columns() | names | {"segment": segment})
    columns: dict[str, Any] = {
        name: np.concatenate([part[name] for part in parts]) for name in parts[0]
    }
    extra = {
        name: stacked([batch.extra.get(name, len(batch)) for batch in batches])
        for name in {name: None for batch in batches for name in batch.extra}
    }
    return Batch(list(segments), list(classes), **columns, extra=extra)
