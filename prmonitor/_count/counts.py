"""All that is counted for one model: its clock, its windows and its lifetime counters."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._count.slots import Budget, Layout, Slots
from prmonitor._count.window import BUCKETS, Window
from prmonitor._events.batch import Batch, Segment
from prmonitor._events.columns import Bools, Ints
from prmonitor._events.time import NEVER
from prmonitor._measures.confusion import ACTUAL, Confusion, add, widen
from prmonitor._measures.measure import Rows
from prmonitor._measures.sets import Sets
from prmonitor._measures.tally import EMPTY, Tally
from prmonitor._measures.times import Times


@dataclass(frozen=True)
class CountsView:
    """The counts at one moment, safe to read from any thread."""

    layout: Layout
    windows: dict[WindowSpec, Window]
    counters: Ints
    newest: Ints  # the highest among a segment's slots is the time of its newest event
    # Events, less the classes' counters: those lack forgotten classes, and count each tag of a set.
    forgotten: dict[Segment, int]
    clock: int
    moved_at: int
    position: int
    late: int

    def window(self, spec: WindowSpec, now: int | None = None) -> Window:
        """Given the wall time, a silent model's window drains as if its clock went on."""
        silence = 0 if now is None else max(0, now - self.moved_at)
        return self.windows[spec].read_at(self.clock + silence)


class Counts:
    def __init__(self, name: str, config: Config, budget: Budget) -> None:
        self.slots = Slots(config.model(name).classes, budget)
        self.windows = {spec: Window(spec, 0, config.limits) for spec in config.windows}
        self.counters = EMPTY.counts
        self.newest = np.zeros(0, np.int64)
        self.seen = np.zeros(0, np.int64)  # by slot, the clock when it was last counted
        self.forgotten: dict[Segment, int] = {}
        self.clock = NEVER
        self.moved_at = 0  # the wall time at which the clock last moved
        self.position = 0  # how many events there have been
        self.late = 0
        self._limits = config.limits
        self._by_time = [window for window in self.windows.values() if not window.spec.by_events]
        self._longest = max(self._by_time, key=lambda window: window.spec.length, default=None)

    def add(self, batch: Batch, rows: Rows, tally: Tally, clocks: Ints, now: int) -> None:
        """Counts a batch, given its rows, their tally and the clock after each."""
        self._grow(int(clocks[0]))
        if clocks[-1] > self.clock:
            self.clock, self.moved_at = int(clocks[-1]), now
        correcting = batch.correction is not None and batch.correction.any()
        before = [dict(window.buckets) for window in self.windows.values()] if correcting else []
        span = tally[Times].first, tally[Times].last
        self._fill_windows(batch, rows, tally, span)
        if self._longest and span[0] < self._longest.start:
            self._count_late(batch, clocks, self._longest.spec.length)
        self._touch(rows, clocks)
        if batch.correction is not None and correcting:
            for window, buckets in zip(self.windows.values(), before, strict=True):
                window.mend(buckets)
            tally = Tally.of(rows.take(~batch.correction), len(self.slots))
        self.counters = add(self.counters, tally.counts)
        if Sets in tally:
            self._count_sets(tally)

    def add_to_counters(self, rows: list[int], batch: Batch) -> None:
        """Adds events, by their `actual` class, to those rows of the counters and to no window."""
        counts = Confusion.of(self.rows(batch), len(self.slots)).counts
        self.counters = add(self.counters, counts[ACTUAL] * np.isin(range(3), rows)[:, None])

    def idle(self, before: int, at: int) -> Bools:
        """The slots last counted before a time, which no time window would hold at another."""
        self._grow()
        return (self.seen < before) & ~self._held(w.read_at(at) for w in self._by_time)

    def held_by_position(self) -> Bools:
        return self._held(window for window in self.windows.values() if window.spec.by_events)

    def forget(self, idle: Bools) -> Ints:
        """Returns the slots that it freed."""
        layout = self.slots.layout
        freed = np.array(self.slots.release(idle.nonzero()[0].tolist()), np.int64)
        if len(freed):
            gone = Counter(self.forgotten)
            for slot in freed.tolist():
                gone[layout.owner(slot)[0]] += int(widen(self.counters, len(idle))[ACTUAL, slot])
            self.forgotten = {s: n for s, n in gone.items() if s in self.slots.layout.slots}
            self.counters = Confusion(self.counters).without(freed).counts
            self.newest[freed] = NEVER
            for window in self.windows.values():
                window.forget(freed)
        return freed

    def total(self, spec: WindowSpec) -> Ints:
        return widen(self.windows[spec].total, len(self.slots))

    def view(self) -> CountsView:
        self._grow()
        return CountsView(
            self.slots.layout,
            {spec: window.copy() for spec, window in self.windows.items()},
            widen(self.counters, len(self.slots)),
            self.newest.copy(),
            self.forgotten,
            self.clock,
            self.moved_at,
            self.position,
            self.late,
        )

    def rows(self, batch: Batch) -> Rows:
        predicted, actual = self.slots.resolve(batch)
        hit = batch.predicted == batch.actual
        context = batch.extra, self.slots.layout.owners, self._limits
        return Rows(predicted, actual, hit, batch.count, batch.time, *context)

    def _fill_windows(
        self, batch: Batch, rows: Rows, tally: Tally, by_time: tuple[int, int]
    ) -> None:
        if batch.position is None:
            by_position = self.position, self.position + int(batch.count.sum()) - 1
        else:
            ends = batch.position + np.abs(batch.count)
            by_position = int(batch.position.min()), int(ends.max()) - 1
        self.position = max(self.position, by_position[1] + 1)
        for window in self.windows.values():
            by_events = window.spec.by_events
            window.slide(self.position - 1 if by_events else self.clock)
            first, last = map(window.bucket, by_position if by_events else by_time)
            if first == last and by_position[0] >= window.born:
                window.put(first, tally)
                continue
            positions = batch.position
            if positions is None:
                positions = by_position[0] + batch.count.cumsum() - batch.count
            part, places = rows, positions if by_events else batch.time
            if by_position[0] < window.born:
                # A window added to the config later never held the pairs being corrected.
                held = positions >= window.born
                part, places = rows.take(held), places[held]
            if len(places):
                scatter = window.scatter_by_position if by_events else window.scatter_by_time
                scatter(part, places, len(self.slots))

    def _count_sets(self, tally: Tally) -> None:
        columns, self.forgotten = self.slots.layout.columns, dict(self.forgotten)
        for segment, matches in tally[Sets].by_segment.items():
            tags = int(tally.counts[ACTUAL, columns[segment]].sum()) if segment in columns else 0
            self.forgotten[segment] = self.forgotten.get(segment, 0) + matches.events - tags

    def _count_late(self, batch: Batch, clocks: Ints, length: int) -> None:
        late = clocks * BUCKETS // length - batch.time * BUCKETS // length >= BUCKETS
        if batch.correction is not None:
            late &= ~batch.correction
        self.late += int(batch.count[late].sum())

    def _touch(self, rows: Rows, clocks: Ints) -> None:
        either = np.maximum(rows.predicted, rows.actual)
        if either.min() < 0:  # an event whose sets of classes are both empty
            rows, clocks, either = rows.take(either >= 0), clocks[either >= 0], either[either >= 0]
        np.maximum.at(self.newest, either, rows.time)
        np.maximum.at(self.seen, either, clocks)
        other = np.minimum(rows.predicted, rows.actual)
        wrong = np.flatnonzero((other != either) & (other >= 0))
        np.maximum.at(self.seen, other[wrong], clocks[wrong])

    def _held(self, windows: Iterable[Window]) -> Bools:
        held = np.zeros(len(self.slots), bool)
        for window in windows:
            held |= widen(window.total, len(held)).any(axis=0)
        return held

    def _grow(self, clock: int = NEVER) -> None:
        if more := len(self.slots) - len(self.seen):
            self.seen = np.append(self.seen, np.full(more, max(clock, self.clock)))
            self.newest = np.append(self.newest, np.full(more, NEVER))
