"""What a rule is shown: a run of closed steps, and the past that leads up to its end."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.confusion import Cells, cells_of
from prmonitor._aggregate.aggregate import Accumulator, Aggregate, Rows, total_counts
from prmonitor._aggregate.lookback import Blocks, Lookback
from prmonitor._aggregate.panes import Panes
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._aggregate.windows import Counts, Window
from prmonitor._alerts.state import DesignEffect, Staleness
from prmonitor._config.schema import Limits
from prmonitor._config.units import WindowSpec
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._stats.metrics import widen
from prmonitor._stats.outcomes import Outcomes

Stream = tuple[int, int]  # metric, series


class Span(NamedTuple):
    """The sums over a period."""

    counts: Ints
    cells: Cells


class Labels(NamedTuple):
    """What is known of the labels at one horizon."""

    within: int | None = None  # with a join: the age up to which a prediction's label counts
    share: float = 1  # of the model's false alarms
    unbiased: bool = True  # whether such labels show the model as all labels would
    mature: Lookback | None = None  # of the youngest horizon whose labels do, if there is one yet


@dataclass(frozen=True)
class Uncounted:
    """A model's windows, and the rows of the batch at hand, which they do not hold yet."""

    counts: Counts
    batch: tuple[Rows, Ints] | None = None  # with the watermark after each

    def window(self, spec: WindowSpec, stop: int, only: list[type[Accumulator]] | None) -> Window:
        window = self.counts.windows[spec.key]
        if not stop:
            return window
        rows, reached, _ = self._rows(spec, stop, stop)
        rows = rows if only is None else replace(rows, accumulators=only)
        return window.after(rows, int(reached[-1]))

    def window_counts(self, spec: WindowSpec, stops: Ints, also: Bools) -> tuple[Ints, Ints]:
        rows, reached, start = self._rows(spec, int(stops[0]), int(stops[-1]))
        return self.counts.windows[spec.key].along(rows, reached, stops - start, also)

    def _rows(self, spec: WindowSpec, first: int, stop: int) -> tuple[Rows, Ints, int]:
        """The rows up to `stop` that the window could hold at row `first` or later.

        They come with how far along its axis each takes the model, and the place of the first.
        """
        assert self.batch
        rows, reached = self.batch[0], self._sequences if spec.by_events else self.batch[1]
        start = int(reached.searchsorted(reached[first - 1] - spec.length)) if first else 0
        return rows.take(slice(start, stop)), reached[start:stop], start

    @cached_property
    def _sequences(self) -> Ints:
        assert self.batch and self.batch[0].sequence is not None
        return np.maximum.accumulate(self.batch[0].sequence + np.abs(self.batch[0].count)) - 1


@dataclass
class Steps:
    """Rules only read it. In a scan, the past stands as it did before these steps."""

    panes: Panes
    span: slice  # of the panes' steps
    ends: Ints
    gaps: Ints  # each since the end of the last step that had events
    on_time: Outcomes  # of the events that can be compared with the past
    arrived: Outcomes  # of all events
    opens_epoch: bool  # then it is one step. What is learned takes effect only at such a step.
    whole: bool  # whether the input is over, or has paused as it does between batches
    index: SeriesIndex
    watched: Bools  # the series that are not ignored
    limits: Limits
    labels: Labels
    staleness: Staleness
    design_effect: DesignEffect
    lookback: Lookback
    uncounted: Uncounted
    # A fault in the whole model raises an alert for each class, and they ask for the same sums.
    _spans: dict[tuple[str, int], Span] = field(default_factory=dict)

    @property
    def end(self) -> int:
        return int(self.ends[-1])

    @property
    def length(self) -> int:
        return self.panes.length

    @cached_property
    def live(self) -> Bools:
        """The streams that have been seen, and are neither retired nor ignored."""
        return self.staleness.live() & self.watched

    @cached_property
    def earliest(self) -> Ints:
        """The time of each step's oldest event that is on time."""
        return self.panes.earliest(self.span.start, self.span.stop)

    @cached_property
    def weighted(self) -> tuple[Outcomes, Floats]:
        """The weights of the events that are on time, and each entry's sum of their squares."""
        weights, squares = (
            self.panes.weighted(self.span.start, self.span.stop, len(self.index), power)
            for power in (1, 2)
        )
        keys = (each.stream * len(self.ends) + each.step for each in (weights, squares))
        _, own, theirs = np.intersect1d(next(keys), next(keys), True, return_indices=True)
        positive = weights.trials[own] > 0
        return weights.take(own[positive]), squares.trials[theirs[positive]]

    @property
    def aggregate(self) -> Aggregate:
        """Of the events that are on time."""
        return self.panes.aggregate(self.span.start, self.span.stop)

    @property
    def blocks(self) -> Blocks:
        return self.lookback.folded().blocks

    @property
    def totals(self) -> Ints:
        return widen(self.lookback.folded().totals, len(self.index))

    def blocks_since(self, time: int) -> Blocks:
        """At least the last."""
        return tuple(block for block in self.blocks if block.start >= time) or self.blocks[-1:]

    def blocks_before(self, time: int) -> Blocks:
        """Those that were over by then."""
        return self.blocks[: sum(block.start <= time for block in self.blocks[1:])]

    def since(self, time: int) -> Span:
        return self._span(("since", time), self.blocks_since(time))

    def before(self, time: int) -> Span:
        return self._span(("before", time), self.blocks_before(time))

    def sum(self, aggregates: Iterable[Aggregate]) -> Ints:
        return total_counts(aggregates, len(self.index))

    def window(self, spec: WindowSpec, only: list[type[Accumulator]] | None = None) -> Window:
        """As it stood when the last step closed, and fit only for sums.

        It is quicker to ask for `only` the accumulators that will be read.
        """
        return self.uncounted.window(spec, int(self.panes.closed_by[self.span.stop - 1]), only)

    def window_counts(self, spec: WindowSpec, also: Bools) -> tuple[Ints, Ints]:
        """The series that have errors or are `also` wanted, and their counts as each step closed.

        The counts are by step, row and series.
        """
        return self.uncounted.window_counts(spec, self.panes.closed_by[self.span], also)

    def _span(self, key: tuple[str, int], blocks: Blocks) -> Span:
        if key not in self._spans:
            aggregates = [block.aggregate for block in blocks]
            self._spans[key] = Span(self.sum(aggregates), cells_of(aggregates))
        return self._spans[key]
