"""A sliding window: 60 buckets along one axis, which is time or a count of events."""

import copy
from typing import Self

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._config.units import WindowSpec
from prmonitor._events.columns import Ints, runs
from prmonitor._measures.confusion import HITS, Confusion, add
from prmonitor._measures.measure import Rows
from prmonitor._measures.tally import EMPTY, Tally

BUCKETS = 60


class Window:
    def __init__(self, spec: WindowSpec, born: int, limits: Limits) -> None:
        self.spec = spec
        self.born = born  # the position of the first event that it could have seen
        self.buckets: dict[int, Tally] = {}
        self.total = EMPTY.counts
        self.limits = limits
        self._first = -(2**62)

    def bucket(self, place: int) -> int:
        return place * BUCKETS // self.spec.length

    def start_of(self, bucket: int) -> int:
        return -(-bucket * self.spec.length // BUCKETS)

    @property
    def start(self) -> int:
        """The earliest time or position that the window still holds."""
        return self.start_of(self._first)

    def slide(self, place: int) -> None:
        first = self.bucket(place) - BUCKETS + 1
        if first > self._first:
            self._first = first
            for index in [index for index in self.buckets if index < first]:
                self.total = add(self.total, -self.buckets.pop(index).counts)

    def put(self, index: int, tally: Tally) -> None:
        if index >= self._first:
            held = self.buckets.get(index)
            self.buckets[index] = (held or EMPTY).plus(tally, self.limits)
            self.total = add(self.total, tally.counts)

    def scatter_by_time(self, rows: Rows, times: Ints, slots: int) -> None:
        indices = times * BUCKETS // self.spec.length
        inside = (indices >= self._first).nonzero()[0]
        offsets = (indices[inside] - self._first).astype(np.uint8)  # which sorts in linear time
        order = inside[offsets.argsort(kind="stable")]
        for run in runs(indices[order]):
            self.put(int(indices[order[run.start]]), Tally.of(rows.take(order[run]), slots))

    def scatter_by_position(self, rows: Rows, positions: Ints, slots: int) -> None:
        """A row that stands for many events is cut at the buckets' edges, as they would be."""
        ends = positions + np.abs(rows.events)
        first = max(self._first, self.bucket(int(positions.min())))
        for index in range(first, self.bucket(int(ends.max()) - 1) + 1):
            low, high = self.start_of(index), self.start_of(index + 1)
            inside = ((positions < high) & (ends > low)).nonzero()[0]
            if low < high and len(inside):
                part = rows.take(inside)
                size = np.minimum(ends[inside], high) - np.maximum(positions[inside], low)
                self.put(index, Tally.of(part._replace(events=size * np.sign(part.events)), slots))

    def mend(self, before: dict[int, Tally]) -> None:
        """After corrections: takes back no more than each bucket held.

        A pair that was counted as overflow is corrected under its own name if it has room by then.
        """
        for index, tally in list(self.buckets.items()):
            if tally is not before.get(index):
                counts = np.maximum(tally.counts, 0)
                counts[HITS] = counts.min(axis=0)
                if (counts != tally.counts).any():
                    self.put(index, Tally({Confusion: Confusion(counts - tally.counts)}))

    def forget(self, slots: Ints) -> None:
        if self.total[:, slots[slots < self.total.shape[1]]].any():
            self.buckets = {index: tally.without(slots) for index, tally in self.buckets.items()}
            self.total = Confusion(self.total).without(slots).counts

    def copy(self) -> Self:
        twin = copy.copy(self)
        twin.buckets = dict(self.buckets)
        return twin

    def read_at(self, time: int) -> Self:
        """The window as it would stand at that time with no further events."""
        if self.spec.by_events:
            return self
        twin = self.copy()
        twin.slide(time)
        return twin
