"""What the rules are shown: a run of steps, and the past that leads up to its end."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import NamedTuple

from prmonitor._alerts.history import History
from prmonitor._alerts.memory import Memory
from prmonitor._alerts.outcomes import Outcomes
from prmonitor._config.schema import Limits
from prmonitor._config.units import WindowSpec
from prmonitor._count.counts import Counts
from prmonitor._count.slots import Layout
from prmonitor._events.columns import Bools, Ints
from prmonitor._measures.confusion import NO_COUNTS, Cells, add, widen
from prmonitor._measures.tally import Tally, cells_of

Stream = tuple[int, int]  # metric, slot


class Span(NamedTuple):
    counts: Ints
    cells: Cells


class Labels(NamedTuple):
    """What is known of the way in which these steps' labels came."""

    within: int | None = None  # with a join: the age up to which a prediction's label counts
    share: float = 1  # of the model's false alarms
    representative: bool = True  # whether such labels show the model as all labels would
    # Where they do not: gives the latest history of labels that do, which may be empty.
    settled: Callable[[], History] = tuple


@dataclass
class Steps:
    ends: Ints
    gaps: Ints  # each since the end of the last step that had events
    length: int
    timely: Outcomes  # of the events that the history holds, and that can be compared with it
    arrived: Outcomes  # of all events
    layout: Layout
    watched: Bools  # the slots that are not ignored
    labels: Labels
    opens_epoch: bool  # then it is one step. What is learned takes effect only at such a step.
    whole: bool  # whether the input is over, or has paused as it does between batches
    memory: Memory
    limits: Limits
    tally: Callable[[], Tally]  # of the timely events
    # These two are slow to ask for at every step. In a look ahead, they stand before the run.
    counts: Callable[[], Counts]
    record: Callable[[], None]
    # A model-wide fault raises an alert for each class, and they ask for the same sums.
    _spans: dict[object, Span] = field(default_factory=dict)

    @property
    def end(self) -> int:
        return int(self.ends[-1])

    @cached_property
    def live(self) -> Bools:
        """The streams that have been seen, and are neither retired nor ignored."""
        return self.memory.presence.live() & self.watched

    @property
    def history(self) -> History:
        self.record()
        return self.memory.history

    @property
    def totals(self) -> Ints:
        self.record()
        return widen(self.memory.totals, len(self.layout))

    def since(self, time: int) -> Span:
        blocks = [block for block in self.history if block.start >= time] or self.history[-1:]
        return self._span(("since", time), [block.tally for block in blocks])

    def before(self, time: int) -> Span:
        """Of the blocks that were over by then."""
        pairs = zip(self.history, self.history[1:], strict=False)
        return self._span(("before", time), [b.tally for b, later in pairs if later.start <= time])

    def window(self, spec: WindowSpec) -> Span:
        return self._span(spec, list(self.counts().windows[spec].buckets.values()))

    def sum(self, tallies: Iterable[Tally]) -> Ints:
        return widen(reduce(add, (t.counts for t in tallies), NO_COUNTS), len(self.layout))

    def _span(self, key: object, tallies: list[Tally]) -> Span:
        if key not in self._spans:
            self._spans[key] = Span(self.sum(tallies), cells_of(tallies))
        return self._spans[key]
