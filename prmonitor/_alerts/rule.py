"""What a rule is."""

from collections.abc import Collection, Mapping
from typing import Any, ClassVar, Generic, NamedTuple, Self, TypeVar

import numpy as np

from prmonitor._aggregate.estimates import Estimator
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.alert import Alert, Annotations, Outcome
from prmonitor._alerts.state import State, per_stream
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Floats
from prmonitor._events.time import DAY
from prmonitor._exports import Family
from prmonitor._stats.metrics import METRICS

Subject = tuple[Segment, str, str]  # of an alert: with its class and its metric


class RuleState(State):
    firing: Floats = per_stream()


class Acceptance(NamedTuple):
    """An incident whose levels are to be the new normal."""

    alerts: list[Alert]
    streams: Bools  # all that its cause has lowered
    since: int
    until: int  # a later horizon shows those levels only once it gets here


class Learning(NamedTuple):
    note: str  # what it cannot do yet, as a sentence
    until: int | None = None  # None if that depends on the events to come


_S = TypeVar("_S", bound=RuleState)


class Rule(Generic[_S]):
    """Decides which of one model's streams fire, and says why.

    The evaluator shows it runs of closed steps. It first asks `scan` how many of them can be taken
    at once, and then has it `commit` those. It compares what is `firing` with the alerts that are
    open, and asks the rule to `explain` each new one and give the `outcome` of each that has ended.

    The result must be the same however the steps are cut into runs. All that a rule learns goes in
    its state, and none in the rule itself, so that a step can be tried on a copy and so that the
    state file holds it. It changes nothing else, and reads no clock.
    """

    name: ClassVar[str]
    summary: ClassVar[str]  # of its alerts, in notifications
    learns: ClassVar[str] = ""  # for `check`: what it needs before it can fire, as a sentence
    setting: ClassVar[Setting[Any]]  # its key under `alerts`
    families: ClassVar[Mapping[str, Family]] = {}  # what `gauges` gives
    state: type[_S]
    shares_state_with: ClassVar[str] = ""  # the name of an earlier rule, which then keeps it
    by_horizon: ClassVar[bool] = False  # whether it also sees late labels, with a state for each
    unlabelled: ClassVar[bool] = False  # whether it sees all predictions, in place of the pairs
    acceptable: ClassVar[bool] = False  # whether `accept` ends its alerts
    uses_estimates: ClassVar[bool] = False  # whether `refresh` is called
    refresh_after: tuple[int, int] = 1000, DAY  # so many rows, or so long
    severity = "warning"

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        """The rule for one model, given that model's settings; or None if it is off."""
        raise NotImplementedError

    def scan(self, state: _S, steps: Steps) -> int:
        """How many of the steps there are up to the first that may start or end an alert.

        It changes nothing. Too low an answer is safe, and only slower.
        """
        return 1

    def commit(self, state: _S, steps: Steps) -> None:
        """Brings the state to the end of the steps. A stream that is not `live` stops firing."""
        raise NotImplementedError

    def firing(self, state: _S, index: SeriesIndex) -> Collection[Subject]:
        return subjects(state.firing, index)

    def explain(
        self, state: _S, steps: Steps, subject: Subject, last: Annotations | None
    ) -> Annotations:
        """Describes what fires. It returns `last`, which it said before, to leave that standing."""
        raise NotImplementedError

    def has_worsened(self, state: _S, steps: Steps, subject: Subject) -> bool:
        """Whether what was firing has fallen further in the last step, and needs a new alert."""
        return False

    def learning(self, state: _S, now: int) -> Learning | None:
        """What it still lacks at that time of the model's, or None if it is watching."""
        return None

    def outcome(self, state: _S, steps: Steps, alert: Alert) -> Outcome:
        """Why an alert has just ended."""
        stream = stream_of(alert.subject, steps.index)
        if not steps.watched[stream[1]]:
            return "reconfigured"
        return "recovered" if steps.live[stream] else "retired"

    def accept(self, state: _S, accepted: Acceptance, past: Blocks, until: int) -> None:
        """Stops firing for those alerts, and does not start again at those levels.

        `past` holds the steps of this state's horizon, which has been evaluated `until` a time.
        """

    def refresh(self, state: _S, estimator: Estimator, past: Blocks) -> None:
        """Takes what it needs of the estimates, which are too costly to make at every step."""

    def gauges(self, state: _S, index: SeriesIndex) -> dict[str, Floats]:
        """What it holds each stream to, or each series; NaN where that is nothing.

        The state is a copy, which it may change.
        """
        return {}


AnyRule = Rule[Any]


def subjects(streams: Floats, index: SeriesIndex) -> list[Subject]:
    if not np.count_nonzero(streams):
        return []
    return [(*index.key(at), METRICS[metric]) for metric, at in np.argwhere(streams).tolist()]


def stream_of(subject: Subject, index: SeriesIndex) -> Stream:
    segment, name, metric = subject
    return METRICS.index(metric), index.ids[segment][name]
