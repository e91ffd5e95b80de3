"""Rows of one model, and what they add up to."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import ClassVar, Self, TypeVar

import numpy as np
from msgspec import Struct

from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Config, Limits
from prmonitor._events.batch import CORRECTION
from prmonitor._events.class_sets import EXACT
from prmonitor._events.columns import Bools, Column, Floats, Ints, Selection, take
from prmonitor._events.time import NEVER
from prmonitor._exports import Family, Point
from prmonitor._stats.metrics import ACTUAL, HITS, NO_COUNTS, PREDICTED, add, widen

_Sums = TypeVar("_Sums", Ints, Floats)
_A = TypeVar("_A", bound="Accumulator")


class Rows(Struct, frozen=True):
    """One model's part of a `Batch`, with series ids for classes. The id -1 is no class."""

    predicted: Ints
    actual: Ints
    hit: Bools  # not `predicted == actual`: two different classes may share the overflow series
    count: Ints  # negative in a retraction
    time: Ints
    extra: Mapping[str, Column]
    index: SeriesIndex
    limits: Limits
    accumulators: Sequence[type["Accumulator"]] = ()  # those that these rows feed
    kind: Ints | None = None  # this and the next three are as in `Batch`
    sequence: Ints | None = None
    label_time: Ints | None = None
    delay: Ints | None = None

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: Selection) -> "Rows":
        optional = self.kind, self.sequence, self.label_time, self.delay
        return Rows(
            self.predicted[rows],
            self.actual[rows],
            self.hit[rows],
            self.count[rows],
            self.time[rows],
            {name: take(column, rows) for name, column in self.extra.items()},
            self.index,
            self.limits,
            self.accumulators,
            *[None if column is None else column[rows] for column in optional],
        )

    def numbers(self, name: str) -> Floats | None:
        """An extra column of numbers, if the rows have it."""
        column = self.extra.get(name)
        return column if isinstance(column, np.ndarray) else None

    @property
    def events(self) -> Ints:
        """The count, but 0 in the further rows of an event that has a set of classes."""
        exact = self.numbers(EXACT)
        return self.count if exact is None else self.count * ~np.isnan(exact)

    @property
    def weighted(self) -> Floats:
        """How many events each row stands for."""
        weight = self.numbers("weight")
        events = self.count.astype(np.float64)
        return events if weight is None else np.where(np.isnan(weight), events, events * weight)

    @property
    def uncorrected(self) -> Bools | None:
        """Which rows are no correction. None, which stands for all, if there is none."""
        if self.kind is None:
            return None
        first: Bools = self.kind & CORRECTION == 0
        return None if first.all() else first


class Accumulator(Struct, frozen=True):
    """Something that adds up over events, such as a histogram of their scores.

    Every bucket of every window holds one of each kind, and so does every step that the rules look
    back on. It is never changed once made, so snapshots and checkpoints share it without a copy.

    Its fields are what the state file stores, under `name`. They may be arrays, plain values, and
    containers and structs of those. Changing them needs a migration.
    """

    name: ClassVar[str]
    families: ClassVar[Mapping[str, Family]] = {}  # what `export` gives
    of_predictions: ClassVar[bool] = False  # whether it also counts predictions with no label
    in_history: ClassVar[bool] = True  # False if it is too bulky or too private to keep for long

    @classmethod
    def of(cls, rows: Rows) -> Self | None:
        """The sum over some rows, or None if they lack the columns that it reads.

        A row with a negative count takes back an earlier one.
        """
        raise NotImplementedError

    def plus(self, other: Self, limits: Limits) -> Self:
        """Equals `of` on the rows of both, as far as the limits let it keep everything.

        The other is the later one, and the model may have gained series between the two.
        """
        raise NotImplementedError

    def moved(self, to: Ints) -> Self:
        """With each series under the id that `to` has in its place; see `new_ids`.

        Those that get one id are added up, and nothing is left of those that get -1.
        """
        return self

    def packed(self, limits: Limits) -> Self:
        """As small as it can be made for the history. It must keep any negative sums."""
        return self

    @classmethod
    def export(
        cls, window: Collection["Aggregate"], index: SeriesIndex, config: Config
    ) -> Iterable[Point]:
        """Its series for /metrics, from the buckets of one window. The caller adds that label."""
        return ()


class Aggregate:
    """The counts of some events, the period that they cover, and their accumulators. Immutable."""

    __slots__ = ("counts", "first", "last", "parts")

    def __init__(
        self,
        counts: Ints,
        first: int = -NEVER,
        last: int = NEVER,
        parts: Mapping[type[Accumulator], Accumulator] = {},
    ) -> None:
        self.counts = counts  # the rows are PREDICTED, ACTUAL and HITS, and the columns series
        self.first, self.last, self.parts = first, last, parts

    @classmethod
    def of(cls, rows: Rows) -> "Aggregate":
        if not len(rows):
            return EMPTY
        counts = np.zeros((3, len(rows.index) + 1), np.int64)  # the last column takes the id -1
        np.add.at(counts[PREDICTED], rows.predicted, rows.count)
        np.add.at(counts[ACTUAL], rows.actual, rows.count)
        counts[HITS] = counts[ACTUAL]
        wrong = (~rows.hit).nonzero()[0]
        np.subtract.at(counts[HITS], rows.actual[wrong], rows.count[wrong])
        parts = {kind: part for kind in rows.accumulators if (part := kind.of(rows)) is not None}
        first, last = np.minimum.reduce(rows.time), np.maximum.reduce(rows.time)
        return cls(counts[:, :-1], int(first), int(last), parts)

    def get(self, kind: type[_A]) -> _A | None:
        part = self.parts.get(kind)
        return part if isinstance(part, kind) else None

    def plus(self, other: "Aggregate", limits: Limits) -> "Aggregate":
        if self is EMPTY:
            return other
        parts = dict(other.parts)
        for kind, own in self.parts.items():
            parts[kind] = own.plus(parts[kind], limits) if kind in parts else own
        first, last = min(self.first, other.first), max(self.last, other.last)
        return Aggregate(add(self.counts, other.counts), first, last, parts)

    def moved(self, to: Ints) -> "Aggregate":
        parts = {kind: part.moved(to) for kind, part in self.parts.items()}
        return Aggregate(moved_sums(self.counts, to), self.first, self.last, parts)

    def without(self, series: Ints) -> "Aggregate":
        return self.moved(dropping(series))


EMPTY = Aggregate(NO_COUNTS)


def parts_of(kind: type[_A], aggregates: Iterable[Aggregate]) -> Iterator[_A]:
    """That accumulator, from each aggregate that has it."""
    return (part for each in aggregates if (part := each.get(kind)) is not None)


def total(kind: type[_A], aggregates: Iterable[Aggregate], limits: Limits) -> _A | None:
    parts = list(parts_of(kind, aggregates))
    return reduce(lambda one, other: one.plus(other, limits), parts) if parts else None


def total_counts(aggregates: Iterable[Aggregate], width: int) -> Ints:
    return widen(reduce(add, (each.counts for each in aggregates), NO_COUNTS), width)


def cleared(counts: _Sums, series: Ints) -> _Sums:
    """A copy, with 0 for these series."""
    counts = counts.copy()
    counts[..., series[series < counts.shape[-1]]] = 0
    return counts


def new_ids(series: Ints, to: Ints) -> Ints:
    """The id -1, and any past the end of `to`, stay as they are."""
    listed = (series >= 0) & (series < len(to))
    ids = series.copy()
    ids[listed] = to[series[listed]]
    return ids


def dropping(series: Ints) -> Ints:
    """The new ids that leave nothing of these series, and move no other."""
    to = np.arange(series.max(initial=-1) + 1)
    to[series] = -1
    return to


def moved_sums(sums: _Sums, to: Ints) -> _Sums:
    """An array over series, as `Accumulator.moved` leaves it."""
    ids = new_ids(np.arange(sums.shape[-1]), to)
    moved = np.zeros((*sums.shape[:-1], ids.max(initial=-1) + 2), sums.dtype)
    np.add.at(moved.T, ids, sums.T)
    return moved[..., :-1]
