"""Runs one model's rules once a step, and keeps its alerts."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import msgspec
import numpy as np

from prmonitor._alerts.alert import Alert, Identity, Outcome
from prmonitor._alerts.history import History, extended
from prmonitor._alerts.presence import Presence
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rule import Rule, RuleState, Step
from prmonitor._alerts.rules import RULES
from prmonitor._config.schema import Config
from prmonitor._count.counts import Counts
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Bools, Floats, Ints
from prmonitor._events.time import MINUTE, NEVER
from prmonitor._measures.confusion import HITS, METRICS, widen
from prmonitor._measures.tally import EMPTY, Tally

_EXPLAIN_EVERY = 15 * MINUTE


@dataclass
class Verdicts:
    """All that judging a step changes, so that a copy can be judged and thrown away."""

    states: dict[str, RuleState] = field(default_factory=dict)
    presence: Presence = field(default_factory=Presence)
    history: History = ()
    firing: dict[Identity, Alert] = field(default_factory=dict)
    ended: list[Alert] = field(default_factory=list)
    judged_until: int = NEVER

    def state(self, rule: Rule, slots: int) -> RuleState:
        if rule.name not in self.states:
            self.states[rule.name] = rule.state()
        return self.states[rule.name].fit(slots)

    def copy(self) -> "Verdicts":
        states = {name: state.copy() for name, state in self.states.items()}
        return replace(
            self, states=states, presence=self.presence.copy(), firing=dict(self.firing), ended=[]
        )


class Judge:
    def __init__(self, model: str, config: Config, reference: Reference) -> None:
        self.final = Verdicts()
        self.provisional: Verdicts | None = None
        self.open = EMPTY  # what has arrived in the step that the clock stands in
        self.open_until = NEVER
        self.configure(model, config, reference)

    def configure(self, model: str, config: Config, reference: Reference) -> None:
        self.settings = settings = config.model(model).alerts
        rules = (rule.configured(settings, config, reference) for rule in RULES)
        self.rules = [rule for rule in rules if rule]
        self._limits = config.limits
        self._watching = Layout(()), np.zeros(0, bool)

    @property
    def current(self) -> Verdicts:
        return self.provisional or self.final

    def enter(self, clock: int, layout: Layout, counts: Callable[[], Counts]) -> bool:
        """Closes the open step if that clock is past it, and says whether it did."""
        if clock < self.open_until:
            return False
        self._judge(self.final, layout, counts)
        self.open, self.provisional = EMPTY, None
        self.open_until = (clock // self.settings.step + 1) * self.settings.step
        return True

    def observe(self, tally: Tally) -> None:
        self.open = tally if self.open is EMPTY else self.open.plus(tally, self._limits)

    def preview(self, counts: Counts, *, resolve: bool) -> bool:
        """Judges the open step without closing it. True if it held back the end of an alert."""
        shown, self.provisional = self.current.firing, self.final.copy()
        self._judge(self.provisional, counts.slots.layout, lambda: counts)
        ended = self.provisional.ended
        held = {
            a.identity for a in ended if a.outcome != "reconfigured" and not resolve
        } & shown.keys()
        self.provisional.firing |= {identity: shown[identity] for identity in sorted(held)}
        self.provisional.ended = [alert for alert in ended if alert.identity not in held]
        return bool(held)

    def forget(self, slots: Ints) -> None:
        final = self.final
        final.history = tuple(b._replace(tally=b.tally.without(slots)) for b in final.history)
        for state in (*final.states.values(), final.presence):
            state.forget(slots)

    def gauges(self, layout: Layout, clock: int) -> Callable[[], dict[str, Floats]]:
        """What the rules hold each stream to now, to be worked out later and on any thread."""
        watched = self._watched(layout)
        states = [(r, self.current.state(r, len(layout)).copy()) for r in self.rules]
        return lambda: {
            name: np.where(watched, values, np.nan)
            for rule, state in states
            for name, values in rule.gauges(state, layout, clock).items()
        }

    def _judge(self, verdicts: Verdicts, layout: Layout, counts: Callable[[], Counts]) -> None:
        if self.open_until == NEVER:
            return
        end, length = self.open_until, self.settings.step
        gap = length if verdicts.judged_until == NEVER else max(end - verdicts.judged_until, 1)
        tally = widen(self.open.counts, len(layout))
        trials = tally[:HITS].astype(np.float64)
        live = verdicts.presence.fit(len(layout)).update(layout, trials > 0, gap, self.settings)
        live &= self._watched(layout)
        start, verdicts.judged_until = max(end - length, verdicts.judged_until), end
        verdicts.history = extended(verdicts.history, start, self.open, self._limits)
        streams = int(np.count_nonzero(live))
        step = Step(
            end, gap, trials, trials - tally[HITS], live, streams, layout, counts, verdicts.history
        )
        earlier, verdicts.firing = verdicts.firing, {}
        excused = {}
        for rule in self.rules:
            state = verdicts.state(rule, len(layout))
            excused[rule.name] = rule.judge(state, step)
            state.firing *= live
            for metric, slot in zip(*state.firing.nonzero(), strict=True):
                alert = _alert(rule, state, step, (int(metric), int(slot)), earlier)
                verdicts.firing[alert.identity] = alert
        for name in verdicts.states.keys() - excused.keys():
            del verdicts.states[name]
        for identity, alert in earlier.items():
            if identity not in verdicts.firing:
                verdicts.ended.append(alert.ended(end, self._outcome(alert, step, excused)))

    def _watched(self, layout: Layout) -> Bools:
        if self._watching[0] is not layout:
            ignored = set(self.settings.ignore)
            self._watching = layout, np.array([n not in ignored for n in layout.names], bool)
        return self._watching[1]

    def _outcome(self, alert: Alert, step: Step, excused: dict[str, Bools | None]) -> Outcome:
        stream = METRICS.index(alert.metric), step.layout.slots[alert.segment][alert.class_name]
        if alert.rule not in excused or alert.class_name in self.settings.ignore:
            return "reconfigured"
        if (streams := excused[alert.rule]) is not None and streams[stream]:
            return "reconfigured"
        return "recovered" if step.live[stream] else "retired"


def _alert(
    rule: Rule,
    state: RuleState,
    step: Step,
    stream: tuple[int, int],
    earlier: dict[Identity, Alert],
) -> Alert:
    segment, name = step.layout.owner(stream[1])
    identity = segment, rule.name, name, METRICS[stream[0]]
    alert = earlier.get(identity)
    if alert is None:
        return Alert(*identity, step.end, rule.explain(state, step, stream, None), rule.severity)
    # The sentence is a label of prmonitor_alert_info, so it changes seldom: each time that the
    # alert's age doubles, and at length every quarter of an hour.
    last = alert.finding
    due = last.at + min(max(last.at - alert.started_at, last.at - last.since), _EXPLAIN_EVERY)
    if step.end < due or not step.trials[stream]:
        return alert
    return msgspec.structs.replace(alert, finding=rule.explain(state, step, stream, last))
