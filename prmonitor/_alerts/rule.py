"""What a rule is, and what it is shown at each step.

A stream is one class's precision or recall. Arrays over streams have the shape (2, slots).
"""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import reduce
from typing import Any, ClassVar, NamedTuple, Protocol, Self

from prmonitor._alerts.alert import Finding
from prmonitor._alerts.history import History
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.state import State
from prmonitor._config.alerts import Alerts
from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._count.counts import Counts
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Bools, Floats, Ints
from prmonitor._measures.confusion import Cells, add, widen
from prmonitor._measures.tally import EMPTY, Tally, cells_of

Stream = tuple[int, int]  # metric, slot


class Span(NamedTuple):
    counts: Ints
    cells: Cells


@dataclass
class Step:
    end: int
    gap: int  # since the end of the model's last step with events
    trials: Floats
    errors: Floats
    live: Bools  # seen, and neither retired nor ignored
    streams: int  # how many are live
    layout: Layout
    counts: Callable[[], Counts]  # slow to ask for at every step
    history: History  # this step included
    # A model-wide fault raises an alert for each class, and they ask for the same sums.
    _spans: dict[int | WindowSpec, Span] = field(default_factory=dict)
    _befores: dict[int, Ints] = field(default_factory=dict)

    def since(self, time: int) -> Span:
        if time not in self._spans:
            blocks = [block for block in self.history if block.start >= time] or self.history[-1:]
            tallies = [block.tally for block in blocks]
            self._spans[time] = Span(self._sum(tallies), cells_of(tallies))
        return self._spans[time]

    def before(self, time: int) -> Ints:
        """The counts of the blocks that were over by then."""
        if time not in self._befores:
            pairs = zip(self.history, self.history[1:], strict=False)
            self._befores[time] = self._sum(b.tally for b, later in pairs if later.start <= time)
        return self._befores[time]

    def window(self, spec: WindowSpec) -> Span:
        if spec not in self._spans:
            buckets = self.counts().windows[spec].buckets.values()
            self._spans[spec] = Span(self.counts().total(spec), cells_of(buckets))
        return self._spans[spec]

    def _sum(self, tallies: Iterable[Tally]) -> Ints:
        total = reduce(add, (tally.counts for tally in tallies), EMPTY.counts)
        return widen(total, len(self.layout))


class RuleState(State):
    firing: Floats


class Rule(Protocol):
    """It keeps all that it knows in its state, so that a step can be judged on a copy."""

    name: ClassVar[str]
    summary: ClassVar[str]  # of its alerts, in Alertmanager
    families: ClassVar[Mapping[str, str]]  # its gauges, and their help
    state: ClassVar[type[RuleState]]
    severity: str

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        """For one model; None if it is off."""

    def judge(self, state: Any, step: Step) -> Bools | None:
        """Updates the state. Returns the streams that the config has just excused, if any."""

    def explain(self, state: Any, step: Step, stream: Stream, last: Finding | None) -> Finding:
        """Describes a firing stream, given what was last said of it."""

    def gauges(self, state: Any, layout: Layout, clock: int) -> dict[str, Floats]:
        """What it holds each stream to, or each slot; NaN where that is nothing."""
