"""What a rule is."""

from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from prmonitor._alerts.alert import Alert, Finding, Outcome
from prmonitor._alerts.briefing import Briefing
from prmonitor._alerts.memory import Memory
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.state import State
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.schema import Alerts, Config
from prmonitor._count.slots import Layout
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Floats
from prmonitor._measures.confusion import METRICS

Subject = tuple[Segment, str, str]  # of an alert: with its class and its metric


class Acceptance(NamedTuple):
    """An incident whose levels are to be the new normal."""

    alerts: list[Alert]
    streams: Bools  # all that its cause has lowered
    since: int
    until: int  # the labels of an age that trails show those levels only once it gets here


class RuleState(State):
    firing: Floats


class Rule:
    """It keeps all that it knows in its state, so that a step can be judged on a copy.

    The defaults suit a rule whose streams are the classes' precision and recall.
    """

    name: ClassVar[str]
    summary: ClassVar[str]  # of its alerts, in Alertmanager
    families: ClassVar[Mapping[str, str]] = {}  # its gauges, and their help
    state: ClassVar[type[State]] = RuleState
    by_age: ClassVar[bool] = False  # whether it also judges late labels, apart for each age
    acceptable: ClassVar[bool] = False  # whether `accept` ends its alerts
    unlabelled: ClassVar[bool] = False  # whether it judges all predictions, in place of pairs
    briefed: ClassVar[bool] = False
    severity = "warning"

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        """For one model; None if it is off."""
        raise NotImplementedError

    def brief(self, state: Any, briefing: Briefing, layout: Layout) -> None:
        """Between two steps, if it is `briefed` and predictions with no label are counted."""

    def look_ahead(self, state: Any, steps: Steps) -> int:
        """How many of the steps it can judge at once: none but the last may start or end an alert.

        It changes nothing that judging fewer of them would not.
        """
        return 1

    def judge(self, state: Any, steps: Steps) -> None:
        raise NotImplementedError

    def firing(self, state: Any, steps: Steps) -> dict[Subject, Any]:
        """Each with whatever `explain` knows its stream by."""
        if not np.count_nonzero(state.firing):
            return {}
        state.firing *= steps.live
        return subjects(state.firing, steps.layout)

    def explain(self, state: Any, steps: Steps, stream: Any, last: Finding | None) -> Finding:
        """Describes a firing stream, given what was last said of it."""
        raise NotImplementedError

    def outcome(self, state: Any, steps: Steps, alert: Alert) -> Outcome:
        """Why an alert has just ended."""
        stream = stream_of(alert, steps.layout)
        if not steps.watched[stream[1]]:
            return "reconfigured"
        return "recovered" if steps.live[stream] else "retired"

    def accept(self, state: Any, memory: Memory, accepted: Acceptance) -> None:
        """Stops firing for those alerts, and does not start again at those levels."""

    def gauges(self, state: Any, layout: Layout) -> dict[str, Floats]:
        """What it holds each stream to, or each slot; NaN where that is nothing."""
        return {}


def subjects(streams: Floats, layout: Layout) -> dict[Subject, Stream]:
    metrics, slots = (part.tolist() for part in streams.nonzero())
    return {(*layout.owner(s), METRICS[m]): (m, s) for m, s in zip(metrics, slots, strict=True)}


def stream_of(alert: Alert, layout: Layout) -> Stream:
    return METRICS.index(alert.metric), layout.slots[alert.segment][alert.class_name]
