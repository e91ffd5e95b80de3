"""The largest off-diagonal cells of the confusion matrix."""

from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

import numpy as np

from prmonitor._aggregate.aggregate import Accumulator, Aggregate, Rows, new_ids, parts_of
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Config, Limits
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Ints, runs
from prmonitor._exports import Point, gauges

_MOST_CHUNKS = 12


class Cells(NamedTuple):
    """Off-diagonal cells, by series id."""

    actual: Ints
    predicted: Ints
    events: Ints

    def take(self, cells: Bools) -> "Cells":
        return Cells(self.actual[cells], self.predicted[cells], self.events[cells])


class ConfusedPair(NamedTuple):
    actual: str
    predicted: str
    events: int


class Confusions(Accumulator, frozen=True):
    name = "confusions"
    families = gauges(window_confusions="Events in the largest off-diagonal cells of the window.")

    chunks: tuple[Ints, ...]  # each has the rows `actual << 32 | predicted` and events
    size: int  # of all chunks, which are merged only when they grow too many

    @classmethod
    def of(cls, rows: Rows) -> "Confusions | None":
        wrong = (~rows.hit).nonzero()[0]
        if not len(wrong):
            return None
        chunk = np.array([rows.actual[wrong] << 32 | rows.predicted[wrong], rows.count[wrong]])
        if chunk[0].min() < 0:  # an error with no class on one side is in no cell
            chunk = chunk[:, chunk[0] >= 0]
        return cls((chunk,), chunk.shape[1])

    def plus(self, other: "Confusions", limits: Limits) -> "Confusions":
        both = Confusions(self.chunks + other.chunks, self.size + other.size)
        tidy = both.size <= 2 * limits.confusion_cells and len(both.chunks) <= _MOST_CHUNKS
        return both if tidy else both.packed(limits)

    def packed(self, limits: Limits) -> "Confusions":
        chunk, most = _merge(self.chunks), limits.confusion_cells
        if chunk.shape[1] > most:
            chunk = chunk[:, np.argpartition(-np.abs(chunk[1]), most)[:most]]
        return Confusions((chunk,), chunk.shape[1])

    def moved(self, to: Ints) -> "Confusions":
        keys, events = np.concatenate(self.chunks, axis=1)
        actual, predicted = new_ids(keys >> 32, to), new_ids(keys & 0xFFFFFFFF, to)
        chunk = np.array([actual << 32 | predicted, events])[:, (actual >= 0) & (predicted >= 0)]
        return Confusions((chunk,), chunk.shape[1])

    @classmethod
    def export(
        cls, window: Collection[Aggregate], index: SeriesIndex, config: Config
    ) -> Iterator[Point]:
        for segment, pairs in largest(cells_of(window), index, config.metrics.confusions).items():
            labels = segment.labels()
            for actual, predicted, events in pairs:
                cell = {"actual": actual, "predicted": predicted}
                yield Point("window_confusions", labels | cell, events)


def cells_of(aggregates: Iterable[Aggregate], *, signed: bool = False) -> Cells:
    """If `signed`, also those from which corrections have taken more than these aggregates hold."""
    keys, events = _merge(c for part in parts_of(Confusions, aggregates) for c in part.chunks)
    return Cells(keys >> 32, keys & 0xFFFFFFFF, events).take((events > 0) | signed)


def largest(cells: Cells, index: SeriesIndex, most: int) -> dict[Segment, list[ConfusedPair]]:
    """For each segment that has errors, at most that many cells, largest first and then by name."""
    if not most:
        return {}
    segments = list(index.ids)
    owner = index.segment_index[cells.actual]
    order = np.arange(len(owner))
    if len(segments) == 1 and len(owner) > most:
        order = np.flatnonzero(cells.events >= np.partition(cells.events, -most)[-most])
    by_name = index.rank[cells.actual[order]] << 32 | index.rank[cells.predicted[order]]
    order = order[np.lexsort((by_name, -cells.events[order], owner[order]))]
    result = {}
    for run in runs(owner[order]):
        rows = zip(*(column[order[run][:most]].tolist() for column in cells), strict=True)
        named = [ConfusedPair(index.names[a], index.names[p], events) for a, p, events in rows]
        result[segments[owner[order[run.start]]]] = named
    return result


def _merge(chunks: Iterable[Ints]) -> Ints:
    keys, sizes = np.concatenate([np.zeros((2, 0), np.int64), *chunks], axis=1)
    if not len(keys):
        return np.array([keys, sizes])
    order = keys.argsort()
    keys = keys[order]
    starts = np.concatenate([[0], (keys[1:] != keys[:-1]).nonzero()[0] + 1])
    merged = np.array([keys[starts], np.add.reduceat(sizes[order], starts)])
    return merged.compress(merged[1] != 0, axis=1)
