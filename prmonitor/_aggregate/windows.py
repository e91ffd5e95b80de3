"""Sliding windows, and the lifetime counters beside them."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.sets import Sets
from prmonitor._aggregate.aggregate import EMPTY, Aggregate, Rows, cleared, moved_sums, total_counts
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Limits
from prmonitor._config.units import WindowSpec
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Ints, runs
from prmonitor._events.time import NEVER
from prmonitor._stats.metrics import ACTUAL, HITS, NO_COUNTS, add, widen

BUCKETS = 60


class Window(Struct):
    """60 buckets along one axis, which is time or the sequence number of events."""

    spec: WindowSpec
    born: int = 0  # the sequence number of the first event that it could have seen
    first: int = -(2**62)  # the oldest bucket that it may hold
    buckets: dict[int, Aggregate] = {}
    counts: Ints = NO_COUNTS  # of all buckets
    left_at: int | None = None  # where its axis stood when it left the config
    filled: tuple[tuple[int, int, int], ...] = ()  # from the history: first and last time, bucket

    def bucket(self, place: int) -> int:
        return place * BUCKETS // self.spec.length

    def start_of(self, bucket: int) -> int:
        return -(-bucket * self.spec.length // BUCKETS)

    @property
    def start(self) -> int:
        """The earliest time or sequence number that it still holds."""
        return self.start_of(self.first)

    def add(self, rows: Rows, whole: Aggregate, watermark: int) -> None:
        """`whole` is the aggregate of these rows, and `watermark` the model's after them."""
        first, last = whole.first, whole.last
        if self.spec.by_events:
            assert rows.sequence is not None
            first = int(rows.sequence.min())
            last = watermark = int((rows.sequence + np.abs(rows.count)).max()) - 1
        self.slide(watermark)
        correcting = rows.uncorrected is not None
        if self.bucket(first) == self.bucket(last) and not correcting:
            self._put(self.bucket(first), whole, rows.limits)
            return
        before = dict(self.buckets) if correcting else None
        rows, buckets = self._inside(rows)
        order = (buckets - self.first).astype(np.uint8).argsort(kind="stable")  # in linear time
        rows, buckets = rows.take(order), buckets[order]
        for run in runs(buckets):
            self._put(int(buckets[run.start]), Aggregate.of(rows.take(run)), rows.limits)
        if before is not None:
            self._mend(before, rows.limits)

    def after(self, rows: Rows, reached: int) -> "Window":
        """A copy with further rows. It is fit only for sums, since they all go in one bucket."""
        twin = self.copy()
        twin.slide(reached)
        twin._put(twin.first, Aggregate.of(twin._inside(rows)[0]), rows.limits)
        twin.counts = _possible(twin.counts)
        return twin

    def along(self, rows: Rows, reached: Ints, stops: Ints, also: Bools) -> tuple[Ints, Ints]:
        """Its counts as they would be with the rows before each stop, by stop, row and series.

        `reached` is how far along its axis the model is after each row. It takes only the series
        that have errors or are `also` wanted, and returns their ids first.
        """
        firsts = reached[stops - 1] * BUCKETS // self.spec.length - BUCKETS + 1
        firsts = np.maximum(np.where(stops > 0, firsts, self.first), self.first)
        rows, buckets, origin = self._placed(rows)
        held = widen(self.counts, len(also))
        wanted = np.append(also | (held[:HITS] > held[HITS]).any(axis=0), False)
        wanted[rows.predicted[~rows.hit]] = wanted[rows.actual[~rows.hit]] = True
        series = np.flatnonzero(wanted[:-1])
        column = np.full(len(wanted), len(series))  # the last column takes all others
        column[series] = np.arange(len(series))
        changes = np.zeros((len(stops) + 1, 3, len(series) + 1), np.int64)
        for bucket, each in self.buckets.items():
            if bucket >= firsts[0]:
                counts = widen(each.counts, len(also))[:, series]
                changes[0, :, :-1] += counts
                changes[firsts.searchsorted(bucket, "right"), :, :-1] -= counts
        enters = stops.searchsorted(origin, "right")
        leaves = np.maximum(firsts.searchsorted(buckets, "right"), enters)
        count = rows.count
        sides = (rows.predicted, count), (rows.actual, count), (rows.actual, count * rows.hit)
        for row, (ids, amounts) in enumerate(sides):
            cells = row * changes.shape[2] + column[ids]
            np.add.at(changes.ravel(), enters * changes[0].size + cells, amounts)
            np.subtract.at(changes.ravel(), leaves * changes[0].size + cells, amounts)
        return series, changes[:-1, :, :-1].cumsum(axis=0)

    def at(self, time: int) -> "Window":
        """As it would stand at that time with no further events."""
        if self.spec.by_events or self.bucket(time) - BUCKETS < self.first:
            return self
        twin = self.copy()
        twin.slide(time)
        return twin

    def copy(self) -> "Window":
        return replace(self, buckets=dict(self.buckets), left_at=None)

    def slide(self, place: int) -> None:
        first = self.bucket(place) - BUCKETS + 1
        if first > self.first:
            self.first = first
            for bucket in [bucket for bucket in self.buckets if bucket < first]:
                self.counts = add(self.counts, -self.buckets.pop(bucket).counts)

    def fill(self, aggregates: Iterable[Aggregate], limits: Limits) -> None:
        """With those that lie wholly within it, each in the bucket of its first event.

        Those that overlap go together, since one may take back pairs that the other holds.
        """
        bucket, reached = self.first, NEVER
        for each in sorted(aggregates, key=lambda each: each.first):
            if each.first <= each.last:
                bucket = bucket if each.first <= reached else self.bucket(each.first)
                reached = max(reached, each.last)
                self._put(bucket, each, limits)
                self.filled += ((each.first, each.last, bucket),)
        self._mend({}, limits)

    def evict(self, series: Ints) -> None:
        if self.counts[:, series[series < self.counts.shape[1]]].any():
            self.buckets = {at: each.without(series) for at, each in self.buckets.items()}
            self.counts = cleared(self.counts, series)

    def _inside(self, rows: Rows) -> tuple[Rows, Ints]:
        """The rows that it can hold, and their buckets."""
        rows, buckets, _ = self._placed(rows)
        inside = buckets >= self.first
        return (rows, buckets) if inside.all() else (rows.take(inside), buckets[inside])

    def _put(self, bucket: int, more: Aggregate, limits: Limits) -> None:
        if bucket >= self.first:
            self.buckets[bucket] = self.buckets.get(bucket, EMPTY).plus(more, limits)
            self.counts = add(self.counts, more.counts)

    def _placed(self, rows: Rows) -> tuple[Rows, Ints, Ints]:
        """The rows, with each one's bucket and the row that it came from.

        In a window of N events, a row that stands for many is cut at the buckets' edges.
        """
        length, origin = self.spec.length, np.arange(len(rows))
        if not self.spec.by_events:
            return rows, self._where_held(rows, rows.time * BUCKETS // length), origin
        assert rows.sequence is not None
        ends = rows.sequence + np.abs(rows.count)
        last = (ends - 1) * BUCKETS // length
        pieces = np.minimum(last - rows.sequence * BUCKETS // length + 1, BUCKETS)
        origin = origin.repeat(pieces)
        buckets = last[origin] - (pieces.cumsum()[origin] - 1 - np.arange(len(origin)))
        starts = np.maximum(rows.sequence[origin], -(-buckets * length // BUCKETS))
        sizes = np.minimum(ends[origin], -(-(buckets + 1) * length // BUCKETS)) - starts
        cut = replace(rows.take(origin), count=sizes * np.sign(rows.count[origin]))
        return cut.take(sizes > 0), self._where_held(cut, buckets)[sizes > 0], origin[sizes > 0]

    def _where_held(self, rows: Rows, buckets: Ints) -> Ints:
        """A pair from before the window is corrected where it was filled in, or else nowhere."""
        if rows.sequence is None or not (older := rows.sequence < self.born).any():
            return buckets
        if not self.filled:
            return np.where(older, self.first - 1, buckets)
        for first, last, bucket in self.filled:
            buckets = np.where(older & (first <= rows.time) & (rows.time <= last), bucket, buckets)
        return buckets

    def _mend(self, before: dict[int, Aggregate], limits: Limits) -> None:
        """After corrections: takes back no more than each bucket held.

        A pair that was counted as overflow is corrected under its own name if it has room by then.
        """
        for bucket, held in list(self.buckets.items()):
            if (
                held is not before.get(bucket)
                and (lack := _possible(held.counts) - held.counts).any()
            ):
                self._put(bucket, Aggregate(lack), limits)


def _possible(counts: Ints) -> Ints:
    counts = np.maximum(counts, 0)
    counts[HITS] = counts.min(axis=0)
    return counts


class Counts(Struct):
    """A model's windows and lifetime counters: of its labelled pairs, or of all its predictions."""

    windows: dict[str, Window] = {}  # by `WindowSpec.key`
    counters: Ints = NO_COUNTS
    newest: Ints = NO_COUNTS[0]  # the highest among a segment's series is its newest event's time
    seen: Ints = NO_COUNTS[0]  # by series, the watermark when it was last counted
    # A segment's events, less the sum of its counters, which lack evicted classes and count tags.
    surplus: dict[Segment, int] = {}
    watermark: int = NEVER  # the newest time so far
    moved_at: int = 0  # the wall time at which that last moved
    events: int = 0
    late: int = 0  # events that were too old for every time window

    def configure(self, specs: Iterable[WindowSpec]) -> list[str]:
        """Makes these its windows. Returns what that changed, in words.

        Any other goes on counting unseen until all that it holds now has slid out of it, so it is
        whole if it comes back by then.
        """
        old, self.windows, notes = self.windows, {}, []
        for spec in specs:
            window = replace(old.pop(spec.key, Window(spec, self.events)), spec=spec, left_at=None)
            window.slide(self._place(spec))
            self.windows[spec.key] = window
        for window in (each for each in old.values() if each.left_at is None):
            notes.append(f"the window {window.spec.name} is kept unseen, until its events age out")
            window.left_at = self._place(window.spec)
        self.windows |= old
        return notes

    @property
    def _shown(self) -> dict[str, Window]:
        return {key: window for key, window in self.windows.items() if window.left_at is None}

    def _place(self, spec: WindowSpec) -> int:
        return self.events - 1 if spec.by_events else self.watermark

    def window(self, spec: WindowSpec, now: int | None = None) -> Window:
        """Given the wall time, a silent model's window drains as if its watermark went on."""
        silence = 0 if now is None else max(0, now - self.moved_at)
        return self.windows[spec.key].at(self.watermark + silence)

    def advance(self, rows: Rows, now: int) -> tuple[Rows, Ints]:
        """Takes note of new rows. Returns them numbered, and the watermark after each."""
        watermarks = np.maximum(np.maximum.accumulate(rows.time), self.watermark)
        if watermarks[-1] > self.watermark:
            self.watermark, self.moved_at = int(watermarks[-1]), now
        events, first = rows.events, rows.uncorrected
        if rows.sequence is not None:
            self.events = max(self.events, int((rows.sequence + np.abs(rows.count)).max()))
        else:
            if any(window.spec.by_events for window in self.windows.values()):
                rows = replace(rows, sequence=self.events + events.cumsum() - rows.count)
            self.events += int(events.sum())
        length = max(0 if w.spec.by_events else w.spec.length for w in self._shown.values())
        if length and self.watermark - rows.time.min() > length // 2:
            late = watermarks * BUCKETS // length - rows.time * BUCKETS // length >= BUCKETS
            self.late += int(events[late if first is None else late & first].sum())
        self._touch(rows, watermarks)
        return rows, watermarks

    def add(self, rows: Rows, whole: Aggregate, watermark: int) -> None:
        """Counts rows that `advance` has seen, given their aggregate and the new watermark."""
        for key, window in list(self.windows.items()):
            window.add(rows, whole, watermark)
            if window.left_at is not None and window.start > window.left_at:
                del self.windows[key]
        if (first := rows.uncorrected) is not None:  # counters cannot go back
            whole = Aggregate.of(rows.take(first))
        self.counters = add(self.counters, whole.counts)
        if sets := whole.get(Sets):
            surplus, columns = Counter(self.surplus), rows.index.columns
            for segment, matches in sets.by_segment.items():
                tags = whole.counts[ACTUAL, columns[segment]].sum() if segment in columns else 0
                surplus[segment] += matches.events - int(tags)
            self.surplus = dict(surplus)

    def merge(self, to: Ints) -> None:
        """After the series in its windows' buckets were added up; see `Accumulator.moved`."""
        self._grow(len(to))
        self.counters = moved_sums(self.counters, to)
        for times in (self.newest, self.seen):
            np.maximum.at(times, to, times.copy())
        for window in self.windows.values():
            window.counts = total_counts(window.buckets.values(), len(to))

    def note_held(self, window: Window, width: int) -> None:
        """Dates the series of a window that was filled."""
        self._grow(width)
        for each in window.buckets.values():
            series = np.flatnonzero(each.counts.any(axis=0))
            self.newest[series] = np.maximum(self.newest[series], each.last)
            self.seen[series] = np.maximum(self.seen[series], each.last)

    def last_seen(self, width: int) -> Ints:
        self._grow(width)
        return self.seen

    def idle(self, before: int, at: int, width: int, *, by_events: bool) -> Bools:
        """The series last counted before a time, which no window would hold at another.

        Windows of N events are asked only if `by_events`.
        """
        idle: Bools = self.last_seen(width) < before
        for window in self.windows.values():
            if by_events or not window.spec.by_events:
                idle &= ~widen(window.at(at).counts, width).any(axis=0)
        return idle

    def evict(self, series: Ints, index: SeriesIndex, remaining: SeriesIndex) -> None:
        """`index` is from before these series were freed, and `remaining` from after."""
        surplus, labels = Counter(self.surplus), widen(self.counters, len(index))[ACTUAL]
        for each in series.tolist():
            surplus[index.key(each)[0]] += int(labels[each])
        self.surplus = {segment: n for segment, n in surplus.items() if segment in remaining.ids}
        self.counters = cleared(self.counters, series)
        self.newest[series] = self.seen[series] = NEVER
        for window in self.windows.values():
            window.evict(series)

    def snapshot(self, width: int) -> "Counts":
        """A copy that any thread may read, with a column for every series."""
        self._grow(width)
        windows = {key: window.copy() for key, window in self._shown.items()}
        counters = widen(self.counters, width)
        return replace(self, windows=windows, counters=counters, newest=self.newest.copy())

    def _touch(self, rows: Rows, watermarks: Ints) -> None:
        self._grow(len(rows.index))
        one, other = (
            np.maximum(rows.predicted, rows.actual),
            np.minimum(rows.predicted, rows.actual),
        )
        named = slice(None) if one.min() >= 0 else one >= 0  # both of an event's sets may be empty
        np.maximum.at(self.newest, one[named], rows.time[named])
        np.maximum.at(self.seen, one[named], watermarks[named])
        wrong = ((other != one) & (other >= 0)).nonzero()[0]
        np.maximum.at(self.seen, other[wrong], watermarks[wrong])

    def _grow(self, width: int) -> None:
        if more := width - len(self.seen):
            self.seen = np.append(self.seen, np.full(more, NEVER))
            self.newest = np.append(self.newest, np.full(more, NEVER))
