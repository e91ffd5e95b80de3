"""The pieces of a model's history: hours that are still counted into, and slices that are filed."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import reduce
from typing import NamedTuple, Protocol

import numpy as np
from msgspec import Struct

from prmonitor._aggregate.aggregate import EMPTY, Aggregate, Rows
from prmonitor._aggregate.series import Key, SeriesIndex
from prmonitor._aggregate.windows import Counts
from prmonitor._config.schema import Limits
from prmonitor._events.columns import Ints, runs
from prmonitor._events.time import HOUR, NEVER
from prmonitor._stats.metrics import widen

PAIRS, PREDICTIONS = 0, 1  # the sides of a slice
_MOST_OPEN = 200  # hours


class Slice(NamedTuple):
    """One model's events from a time on. It names its series, since their ids are reused."""

    start: int
    keys: tuple[Key | None, ...]
    sides: tuple[Aggregate, Aggregate]

    def moved(self, ids: Mapping[Key, int]) -> tuple[Aggregate, Aggregate]:
        """Its sides under other ids, less the series that have none."""
        to = np.array([ids.get(key, -1) if key else -1 for key in self.keys], np.int64)
        if (to == np.arange(len(to))).all():
            return self.sides
        pairs, predictions = (each if each is EMPTY else each.moved(to) for each in self.sides)
        return pairs, predictions

    @property
    def used(self) -> set[Key]:
        counts = np.vstack([widen(each.counts, len(self.keys)) for each in self.sides])
        held = {self.keys[at] for at in np.flatnonzero(counts.any(axis=0)).tolist()}
        return set(filter(None, held))


def added(start: int, slices: Sequence[Slice], limits: Limits) -> Slice:
    """As one, in its smallest form."""
    keys = tuple(sorted(set[Key]().union(*(each.used for each in slices))))
    ids = {key: at for at, key in enumerate(keys)}
    sides = zip(*(each.moved(ids) for each in slices), strict=True)
    pairs, predictions = (_packed(side, limits) for side in sides)
    return Slice(start, keys, (pairs, predictions))


def _packed(aggregates: Iterable[Aggregate], limits: Limits) -> Aggregate:
    whole = reduce(lambda one, other: one.plus(other, limits), aggregates)
    parts = {kind: part.packed(limits) for kind, part in whole.parts.items()}
    return Aggregate(whole.counts, whole.first, whole.last, parts)


class Archive(Protocol):
    """Where slices are filed. What it is given is written with the next checkpoint."""

    def file(self, model: str, hours: Iterable[Slice]) -> None: ...

    def delete(self, model: str) -> None: ...

    def since(self, model: str, start: int) -> list[Slice]:
        """From the hour of that time on, each as short as it is still held."""


class OpenHours(Struct):
    """What has been counted since the last filing, by side and the start of its hour.

    A correction of a pair that has been filed leaves a negative count here.
    """

    sides: tuple[dict[int, Aggregate], dict[int, Aggregate]]
    filed_in: int = NEVER  # the hour of the model's watermark at the last filing

    @classmethod
    def seeded(cls, pairs: Counts, predictions: Counts, limits: Limits) -> "OpenHours":
        """From the window that holds most. Each bucket goes whole to the hour of its middle."""
        hours = cls(({}, {}))
        for side, counts in enumerate((pairs, predictions)):
            fullest = max(counts.windows.values(), key=lambda w: w.counts.sum(), default=None)
            for each in fullest.buckets.values() if fullest else ():
                if each.first <= each.last:
                    hours._put(side, (each.first + each.last) // 2 // HOUR, each, limits)
        return hours

    @property
    def is_full(self) -> bool:
        return max(map(len, self.sides)) > _MOST_OPEN

    def add(self, side: int, rows: Rows, whole: Aggregate) -> None:
        if whole.first // HOUR == whole.last // HOUR:
            self._put(side, whole.first // HOUR, whole, rows.limits)
            return
        rows = rows.take(rows.time.argsort(kind="stable"))
        hours: Ints = rows.time // HOUR
        for run in runs(hours):
            self._put(side, int(hours[run.start]), Aggregate.of(rows.take(run)), rows.limits)

    def slices(self, index: SeriesIndex) -> Iterator[Slice]:
        pairs, predictions = self.sides
        for start in sorted(pairs.keys() | predictions.keys()):
            yield Slice(start, index.keys, (pairs.get(start, EMPTY), predictions.get(start, EMPTY)))

    def _put(self, side: int, hour: int, more: Aggregate, limits: Limits) -> None:
        parts = {kind: part for kind, part in more.parts.items() if kind.in_history}
        held, kept = self.sides[side], Aggregate(more.counts, more.first, more.last, parts)
        held[hour * HOUR] = held.get(hour * HOUR, EMPTY).plus(kept, limits)


def grouped(slices: Iterable[Slice], length: int, origin: int = 0) -> dict[int, list[Slice]]:
    """By the start of the period of that length in which each begins."""
    groups = defaultdict(list)
    for each in slices:
        groups[each.start - (each.start - origin) % length].append(each)
    return groups
