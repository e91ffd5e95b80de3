"""Events as columns: the form in which they travel from the decoder to the counts."""

import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, fields, replace
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from prmonitor._events.columns import (
    Bools,
    Column,
    Encoded,
    Ints,
    Selection,
    recoding,
    stacked,
    take,
)
from prmonitor._events.encoded_sets import EncodedSets
from prmonitor._events.fields import JUDGE, JUDGED_SEGMENT

_T = TypeVar("_T")
Groups = tuple[tuple[str, str], ...]  # the names in `group_by`, and their values


class Segment(NamedTuple):
    """What is counted together: one version and group of a model."""

    model: str
    version: str = ""
    groups: Groups = ()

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


def varied(items: Sequence[_T], kind: Callable[[_T], Hashable], most: int) -> list[_T]:
    """The first of each kind, in their order, so that one flood of rejects hides no others."""
    turns: defaultdict[Hashable, Iterator[int]] = defaultdict(itertools.count)
    turn = [next(turns[kind(item)]) for item in items]
    return [items[at] for at in sorted(sorted(range(len(items)), key=turn.__getitem__)[:most])]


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
    "out_of_order",
    "limit",
    "internal",
)


NO_CLASS = -1

# The bits of `Batch.kind`.
PREDICTION = 1  # it is counted among all predictions, labelled or not
PAIR = 2  # it has a prediction and a label. With a negative count, it retracts an earlier pair.
CORRECTION = 4  # its prediction has had a label before
DEFAULTED = 8  # its label is `join.default_label`
BACKFILLED = 16  # its prediction came far behind its model's newest
# A verdict that came late, on a prediction or a pair: one row takes back its old verdict, and the
# next gives the new. Both are corrections, and neither is a PREDICTION or a PAIR.
VERDICT = 32

# An extra column of the join's pairs: the predictions of the class since its last pair.
STANDS_FOR = "stands_for"


@dataclass(frozen=True, slots=True)
class Batch:
    """Rows of events, as columns of one length. Neither it nor its arrays are ever changed.

    A source makes one from its messages, and the join turns it into one in which each row is a
    prediction, a pair or a retraction. The order of the rows is the order of arrival, and all
    results depend on that alone: a batch may be cut anywhere, or joined to the next.

    `segment` indexes `segments`. `predicted` and `actual` index `classes`, or are NO_CLASS. Both
    lists may hold entries that no row uses. With `multilabel`, each of `classes` is a set's
    spelling, and they may be `EncodedSets`.
    """

    segments: list[Segment]
    classes: Sequence[str]
    segment: Ints
    predicted: Ints
    actual: Ints
    count: Ints  # how many events the row stands for
    time: Ints
    timed: Bools  # whether `time` came from the event, and not from its record or arrival
    origin: Ints  # the message's index or line
    _: KW_ONLY
    # Only on the way into the join:
    id: NDArray[np.object_] | None = None
    deleted: Bools | None = None
    record_time: Ints | None = None
    offset: Ints | None = None  # 0 unless from Kafka
    revises: Bools | None = None  # set on a table's rows, which replace earlier ones with their id
    # Only on the way out:
    kind: Ints | None = None  # None if every row is a pair, and predictions are not counted apart
    sequence: Ints | None = None  # a pair's number among its model's; a correction repeats it
    label_time: Ints | None = None
    delay: Ints | None = None  # from the prediction to its label
    # Scores, weights and the like, which only the accumulators that name them read.
    extra: Mapping[str, Column] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.time)

    def columns(self) -> dict[str, NDArray[Any]]:
        named = ((name, getattr(self, name)) for name in _COLUMNS)
        return {name: column for name, column in named if column is not None}

    def take(self, rows: Selection) -> Self:
        taken: dict[str, Any] = {name: column[rows] for name, column in self.columns().items()}
        extra = {name: take(column, rows) for name, column in self.extra.items()}
        return type(self)(self.segments, self.classes, **taken, extra=extra)

    def used_sets(self) -> tuple[EncodedSets, Ints]:
        """Returns the sets that rows use, and a table from the old codes to the new."""
        used = np.zeros(len(self.classes) + 1, bool)
        used[self.predicted] = used[self.actual] = True
        recode = used.cumsum() - 1
        recode[NO_CLASS] = NO_CLASS
        return EncodedSets.of(self.classes, np.flatnonzero(used[:-1])), recode

    @property
    def judged(self) -> Bools:
        """The rows that have a judge's verdict."""
        if not isinstance(column := self.extra.get(JUDGE), Encoded):
            return np.zeros(len(self), bool)
        return np.array(column.values, bool)[column.codes]

    def with_verdicts(self) -> Self:
        """With the columns that verdicts are counted from, though no row may have one."""
        extra = {JUDGE: Encoded([None], np.zeros(len(self), np.int64)), **self.extra}
        if (self.predicted == NO_CLASS).any():
            extra[JUDGED_SEGMENT] = Encoded(self.segments, self.segment)
        return replace(self, extra=extra)

    def without_ids(self) -> Self:
        return replace(self, id=None, deleted=None, record_time=None, offset=None, revises=None)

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
    are_sets = any(isinstance(batch.classes, EncodedSets) for batch in batches)
    parts, sets, before = [], [], 0
    for batch in batches:
        if are_sets:
            own, recode = batch.used_sets()
            sets.append(own)
            recode[:NO_CLASS] += before
            before += len(own)
        else:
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
    named = EncodedSets.joined(sets) if are_sets else list(classes)
    return Batch(list(segments), named, **columns, extra=extra)
