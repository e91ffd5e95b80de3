"""The confusion matrix: its margins and diagonal in full, and its largest other cells."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.columns import Ints
from prmonitor._measures.measure import Rows

# The rows of `Confusion.counts`. The first two are the denominators of the two METRICS.
PREDICTED, ACTUAL, HITS = 0, 1, 2
METRICS = ("precision", "recall")
NO_COUNTS = np.zeros((3, 0), np.int64)
_MOST_CHUNKS = 12


class Cells(NamedTuple):
    """Off-diagonal cells of a confusion matrix, by slot."""

    actual: Ints
    predicted: Ints
    events: Ints


@dataclass(slots=True)
class Confusion:
    name: ClassVar[str] = "confusion"
    counts: Ints
    chunks: tuple[Ints, ...] = ()  # each [actual << 32 | predicted, events]; merged lazily
    cell_count: int = 0

    @classmethod
    def of(cls, rows: Rows, slots: int) -> "Confusion":
        counts = np.zeros((3, slots + 1), np.int64)
        np.add.at(counts[PREDICTED], rows.predicted, rows.events)
        np.add.at(counts[ACTUAL], rows.actual, rows.events)
        counts[HITS] = counts[ACTUAL]
        wrong = (~rows.hit).nonzero()[0]
        if not len(wrong):
            return cls(counts[:, :-1])
        predicted, actual, events = rows.predicted[wrong], rows.actual[wrong], rows.events[wrong]
        np.subtract.at(counts[HITS], actual, events)
        chunk = np.array([actual << 32 | predicted, events])
        if chunk[0].min() < 0:  # an error with no class on one side is in no cell
            chunk = chunk[:, chunk[0] >= 0]
        return cls(counts[:, :-1], (chunk,), chunk.shape[1])

    def plus(self, other: "Confusion", limits: Limits) -> "Confusion":
        most_cells = limits.confusion_cells
        chunks, size = self.chunks + other.chunks, self.cell_count + other.cell_count
        if size > 2 * most_cells or len(chunks) > _MOST_CHUNKS:
            chunk = _merge(chunks)
            if chunk.shape[1] > most_cells:
                chunk = chunk[:, np.argpartition(-chunk[1], most_cells)[:most_cells]]
            chunks, size = (chunk,), chunk.shape[1]
        return Confusion(add(self.counts, other.counts), chunks, size)

    def without(self, slots: Ints) -> "Confusion":
        counts = self.counts.copy()
        counts[:, slots[slots < counts.shape[1]]] = 0
        chunk = _merge(self.chunks)
        chunk = chunk[:, ~np.isin(chunk[0] >> 32, slots) & ~np.isin(chunk[0] & 0xFFFFFFFF, slots)]
        return Confusion(counts, (chunk,), chunk.shape[1])

    def stored(self) -> dict[str, Any]:
        return {"counts": self.counts, "chunks": self.chunks}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Confusion":
        chunks = tuple(stored["chunks"])
        return cls(stored["counts"], chunks, sum(chunk.shape[1] for chunk in chunks))


def merged_cells(matrices: Iterable[Confusion]) -> Cells:
    keys, events = _merge([chunk for matrix in matrices for chunk in matrix.chunks])
    return Cells(keys >> 32, keys & 0xFFFFFFFF, events)


def add(one: Ints, other: Ints) -> Ints:
    """Adds counts made when there were different numbers of slots."""
    if one.shape == other.shape:
        return one + other
    slots = max(one.shape[1], other.shape[1])
    return widen(one, slots) + widen(other, slots)


def widen(counts: Ints, slots: int) -> Ints:
    if counts.shape[1] == slots:
        return counts
    wide = np.zeros((3, slots), np.int64)
    wide[:, : counts.shape[1]] = counts
    return wide


def _merge(chunks: Iterable[Ints]) -> Ints:
    keys, sizes = np.concatenate([np.zeros((2, 0), np.int64), *chunks], axis=1)
    if not len(keys):
        return np.array([keys, sizes])
    order = keys.argsort()
    keys = keys[order]
    starts = np.concatenate([[0], (keys[1:] != keys[:-1]).nonzero()[0] + 1])
    merged = np.array([keys[starts], np.add.reduceat(sizes[order], starts)])
    return merged.compress(merged[1] > 0, axis=1)
