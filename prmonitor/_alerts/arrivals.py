"""Steps that are over and wait to be judged: one as its tally, or many as their rows."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from prmonitor._alerts.outcomes import Outcomes
from prmonitor._count.counts import Counts
from prmonitor._count.feed import Feed
from prmonitor._events.columns import Bools, Ints
from prmonitor._measures.confusion import widen
from prmonitor._measures.tally import Tally

_MOST_ROWS = 30_000  # in steps that are judged together


class Arrivals(Protocol):
    """Steps are given by their place in `ends`. An event is timely if the rules may compare it."""

    @property
    def ends(self) -> Ints: ...

    def reach(self, first: int) -> int:
        """How far from that step it is worth looking at once."""

    def outcomes(self, first: int, stop: int, slots: int) -> tuple[Outcomes, Outcomes]:
        """Of the timely events, and of all."""

    def tally(self, first: int, stop: int) -> Tally:
        """Of the timely events."""

    def counts(self, stop: int) -> Counts:
        """The model's windows, as they stood before that step."""


class OneStep(NamedTuple):
    end: int
    timely: Tally
    untimely: Ints | None  # counts
    windows: Callable[[], Counts]

    @property
    def ends(self) -> Ints:
        return np.array([self.end])

    def reach(self, first: int) -> int:
        return 1

    def outcomes(self, first: int, stop: int, slots: int) -> tuple[Outcomes, Outcomes]:
        counts = widen(self.timely.counts, slots)
        timely = Outcomes.of_counts(counts)
        if self.untimely is None:
            return timely, timely
        return timely, Outcomes.of_counts(counts + widen(self.untimely, slots))

    def tally(self, first: int, stop: int) -> Tally:
        return self.timely

    def counts(self, stop: int) -> Counts:
        return self.windows()


class ManySteps(NamedTuple):
    ends: Ints
    edges: Ints  # the row at which each step begins, and that at which the last one ends
    feed: Feed

    def reach(self, first: int) -> int:
        if self.feed.correcting:  # which changes windows in ways that no outcome shows
            return first + 1
        return max(int(self.edges.searchsorted(self.edges[first] + _MOST_ROWS)) - 1, first + 1)

    def outcomes(self, first: int, stop: int, slots: int) -> tuple[Outcomes, Outcomes]:
        edges, feed = self.edges[first : stop + 1], self.feed
        span = slice(edges[0], edges[-1])
        rows, step = feed.rows.take(span), np.arange(stop - first).repeat(np.diff(edges))

        def of(chosen: Bools | None) -> Outcomes:
            kept = slice(None) if chosen is None else chosen[span]
            return Outcomes.of_rows(rows.take(kept), step[kept], stop - first, slots)

        timely = of(feed.timely)
        return timely, timely if feed.timely is None else of(feed.new)

    def tally(self, first: int, stop: int) -> Tally:
        return self.feed.tally(slice(self.edges[first], self.edges[stop]), self.feed.timely)

    def counts(self, stop: int) -> Counts:
        return self.feed.counts(int(self.edges[stop]))
