"""Cuts a model's rows into panes of event time, and closes them as its watermark passes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from msgspec import Struct

from prmonitor._aggregate.accumulators.weights import weights_of
from prmonitor._aggregate.aggregate import EMPTY, Aggregate, Rows, cleared
from prmonitor._aggregate.windows import BUCKETS, Counts
from prmonitor._events.columns import Bools, Ints, runs
from prmonitor._events.time import NEVER
from prmonitor._stats.metrics import PREDICTED, add, widen
from prmonitor._stats.outcomes import Outcomes

_MOST_ROWS = 30_000  # in panes that are evaluated together
_FEW_PANES, _DENSE_ROWS = 3, 4000  # a pane on its own costs as much as a second pass over so many


def split_dense(
    rows: Rows, watermarks: Ints, step: int, counts: Counts
) -> Iterator[tuple[Rows, Ints]]:
    """Cuts dense rows at every edge of a step or a bucket, and leaves sparse ones whole.

    The step and all windows can then share one aggregate of each part. Rows within a step may be
    reordered, so a join's pairs, whose order matters, are left whole too.
    """
    first, last = int(rows.time.min()), int(rows.time.max())
    timed = [window for window in counts.windows.values() if not window.spec.by_events]
    edges = [window.bucket(last) - window.bucket(first) for window in timed]
    steps = int(watermarks[-1]) // step - int(watermarks[0]) // step
    dense = 0 < max([steps, *edges]) < _FEW_PANES + len(rows) // _DENSE_ROWS
    if not dense or rows.delay is not None:
        yield rows, watermarks
        return
    pane = (watermarks // step - watermarks[0] // step) * (sum(edges) + 1)
    for window in (window for window, crossed in zip(timed, edges, strict=True) if crossed):
        pane += rows.time * BUCKETS // window.spec.length - window.bucket(first)
    if (pane[1:] < pane[:-1]).any():
        order = pane.argsort(kind="stable")
        rows, watermarks, pane = rows.take(order), watermarks[order], pane[order]
    for run in runs(pane):
        yield rows.take(run), watermarks[run]


@dataclass(frozen=True)
class Panes:
    """A run of one model's closed steps, as the rules read them. It is never changed.

    A step holds the events that came while the watermark stood in it. At a horizon above 0 it holds
    a cohort: the predictions of that period, with the labels that they had at that age. Only steps
    that had events are here.

    A step's events are its `rows`, and what was `held` for it from earlier batches. A live daemon
    closes one step at a time, all of it held. A backtest closes thousands, nearly all as rows, and
    the rules then take many at once. The methods take a range of steps by their place in `ends`.
    """

    horizon: int
    length: int  # of a step
    ends: Ints
    closed_by: Ints  # the row of the model's batch at which each step closed
    held: Mapping[int, Aggregate]
    rows: Rows | None = None
    edges: Ints | None = None  # the row at which each step begins, and then where the last ends
    on_time: Bools | None = None  # the rows that may be compared with the past; None is all
    held_late: Ints | None = None  # the counts of the others that were held for the first step

    def reach(self, first: int) -> int:
        """How far from that step it is worth looking at once."""
        if self.edges is None:
            return len(self.ends)
        return max(int(self.edges.searchsorted(self.edges[first] + _MOST_ROWS)) - 1, first + 1)

    def aggregate(self, first: int, stop: int) -> Aggregate:
        """Of the events that are on time."""
        parts = list(self._held(first, stop).values())
        if self.rows is None:
            return parts[0] if parts else EMPTY
        whole = EMPTY
        if rows := self._rows(first, stop, self.on_time):
            parts.append(Aggregate.of(rows[0]))
        for part in parts:
            whole = whole.plus(part, self.rows.limits)
        return whole

    def sizes(self) -> Ints:
        """How many predictions each step has that are on time."""
        sizes = np.zeros(len(self.ends), np.int64)
        if found := self._rows(0, len(sizes), self.on_time):
            rows, step = found
            np.add.at(sizes, step, rows.count * (rows.predicted >= 0))
        for at, each in self.held.items():
            sizes[at] += each.counts[PREDICTED].sum()
        return sizes

    def earliest(self, first: int, stop: int) -> Ints:
        """The time of each step's oldest event that is on time."""
        times = np.full(stop - first, -NEVER)
        for at, each in self._held(first, stop).items():
            times[at] = each.first
        if found := self._rows(first, stop, self.on_time):
            np.minimum.at(times, found[1], found[0].time)
        return times

    def weighted(self, first: int, stop: int, width: int, power: int) -> Outcomes:
        """Of the events that are on time, each counted as that power of its weight."""
        held = {}
        for at, each in self._held(first, stop).items():
            sums = weights_of([each], width)
            held[at] = widen(each.counts, width) + (0 if sums is None else sums[power] - sums[0])
        return self._outcomes(first, stop, width, self.on_time, held, power)

    def outcomes(self, first: int, stop: int, width: int) -> tuple[Outcomes, Outcomes]:
        """Of the events that are on time, and of those with all others but corrections."""
        held = {at: each.counts for at, each in self._held(first, stop).items()}
        on_time = self._outcomes(first, stop, width, self.on_time, held)
        if first == 0 and self.held_late is not None:
            held = held | {0: add(held[0], self.held_late)}
        elif self.on_time is None:
            return on_time, on_time
        arrived = None if self.rows is None else self.rows.uncorrected
        if arrived is not None and self.on_time is not None:
            arrived = arrived | self.on_time
        return on_time, self._outcomes(first, stop, width, arrived, held)

    def _outcomes(
        self,
        first: int,
        stop: int,
        width: int,
        chosen: Bools | None,
        held: Mapping[int, Ints],
        power: int = 0,
    ) -> Outcomes:
        parts = [Outcomes.of_counts(widen(counts, width), step) for step, counts in held.items()]
        if found := self._rows(first, stop, chosen):
            rows, step = found
            series = np.array([rows.predicted, rows.actual])
            amounts = rows.count * (rows.weighted / rows.count) ** power if power else rows.count
            parts.append(Outcomes.of_rows(series, rows.hit, amounts, step, width))
        whole = Outcomes.added(parts, width)
        return whole.possible() if self.horizon else whole

    def _held(self, first: int, stop: int) -> dict[int, Aggregate]:
        return {at - first: each for at, each in self.held.items() if first <= at < stop}

    def _rows(self, first: int, stop: int, chosen: Bools | None) -> tuple[Rows, Ints] | None:
        """With each one's step, counted from the first."""
        if self.rows is None or self.edges is None or self.edges[first] == self.edges[stop]:
            return None
        edges = self.edges[first : stop + 1]
        span = slice(edges[0], edges[-1])
        rows, step = self.rows.take(span), np.arange(stop - first).repeat(np.diff(edges))
        return (rows, step) if chosen is None else (rows.take(chosen[span]), step[chosen[span]])


class OpenStep(Struct):
    """The step that the watermark stands in."""

    end: int = NEVER
    on_time: Aggregate = EMPTY
    late: Ints | None = None  # the counts of the events that are not on time

    def add(
        self, rows: Rows, whole: Aggregate, watermarks: Ints, on_time: Bools | None, length: int
    ) -> Panes | None:
        """Returns the steps that these rows close. `whole` is the aggregate of them all."""
        start = int(watermarks.searchsorted(self.end))
        self._hold(rows, whole, on_time, slice(0, start))
        if start == len(rows):
            return None
        before = self.close(int(watermarks[-1]), length)
        last = max(int(watermarks.searchsorted(self.end - length)), start)
        self._hold(rows, whole, on_time, slice(last, len(rows)))
        ends, edges = watermarks[:0], np.array([start])
        if start < last:
            ends = (watermarks[start:last] // length + 1) * length
            firsts = np.flatnonzero(np.diff(ends, prepend=NEVER))
            ends, edges = ends[firsts], np.append(start + firsts, last)
        if before is None:
            return (
                Panes(0, length, ends, edges[1:], {}, rows, edges, on_time) if len(ends) else None
            )
        ends, closed_by = np.concatenate([before.ends, ends]), edges
        edges = np.concatenate([[start], edges])
        return Panes(
            0, length, ends, closed_by, before.held, rows, edges, on_time, before.held_late
        )

    def close(self, time: int, length: int) -> Panes | None:
        """Moves to the step of that time, if it is a later one. Returns the step that it leaves."""
        if time < self.end:
            return None
        closed = self.as_closed(length)
        self.end, self.on_time, self.late = (time // length + 1) * length, EMPTY, None
        return closed

    def as_closed(self, length: int) -> Panes | None:
        """As if no more events would come in it."""
        if self.end == NEVER:
            return None
        ends, closed_by = np.array([self.end]), np.zeros(1, np.int64)
        return Panes(0, length, ends, closed_by, {0: self.on_time}, held_late=self.late)

    def evict(self, series: Ints) -> None:
        self.on_time = self.on_time.without(series)
        self.late = None if self.late is None else cleared(self.late, series)

    def _hold(self, rows: Rows, whole: Aggregate, on_time: Bools | None, span: slice) -> None:
        if span.start == span.stop:
            return
        if on_time is not None:
            part, first = rows.take(span), rows.uncorrected
            late = ~on_time[span] if first is None else ~on_time[span] & first[span]
            if late.any():
                counts = Aggregate.of(part.take(late)).counts
                self.late = counts if self.late is None else add(self.late, counts)
            whole = Aggregate.of(part.take(on_time[span]))
        elif span.stop - span.start < len(rows):
            whole = Aggregate.of(rows.take(span))
        self.on_time = self.on_time.plus(whole, rows.limits)
