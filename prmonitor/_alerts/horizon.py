"""Runs a model's rules over the closed steps of one horizon, as many at once as they allow.

Steps fall into epochs of up to 256, and what is learned takes effect only when one opens. Within
an epoch, a rule's arithmetic is then a scan, and gives the same result wherever a batch cuts it.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec
import numpy as np
from msgspec import Struct, field
from msgspec.structs import replace

from prmonitor._aggregate.lookback import Lookback
from prmonitor._aggregate.panes import Panes
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.alert import Alert, Outcome
from prmonitor._alerts.causes import Causes
from prmonitor._alerts.incidents import assigned, merged
from prmonitor._alerts.rule import AnyRule, RuleState
from prmonitor._alerts.state import DesignEffect, Staleness, State
from prmonitor._alerts.steps import Labels, Steps, Uncounted
from prmonitor._alerts.store import AlertStore, Firing, Scope
from prmonitor._config.schema import Alerts, Limits
from prmonitor._events.columns import Bools, Ints
from prmonitor._events.time import DAY, NEVER
from prmonitor._stats.metrics import ACTUAL, PREDICTED

_LONGEST_EPOCH = 256  # steps
_FEWEST_EVENTS = 50  # in an epoch, since fewer teach little and each epoch has its cost


class Horizon(Struct):
    """All that evaluating changes, so that a step can be tried on a copy."""

    states: dict[str, object] = {}  # by rule; plain values from the state file, until first used
    staleness: Staleness = field(default_factory=Staleness)
    design_effect: DesignEffect = field(default_factory=DesignEffect)
    lookback: Lookback = field(default_factory=Lookback)
    evaluated_until: int = NEVER
    steps: int = 0
    epoch_events: int = 0  # since the step that opened this epoch

    def state(self, rule: AnyRule | type[AnyRule], width: int) -> RuleState:
        name = rule.shares_state_with or rule.name
        state = self.states.get(name, {})
        if not isinstance(state, RuleState):
            state = self.states[name] = msgspec.convert(state, rule.state)
        return state.fit(width)

    def keep_only(self, rules: Sequence[AnyRule]) -> None:
        if gone := self.states.keys() - {rule.name for rule in rules}:
            self.states = {name: each for name, each in self.states.items() if name not in gone}

    def evict(self, series: Ints) -> None:
        self.lookback = self.lookback.without(series)
        for state in (*self.states.values(), self.staleness, self.design_effect):
            if isinstance(state, State):
                state.evict(series)

    def copy(self) -> "Horizon":
        states = {n: s.copy() if isinstance(s, State) else s for n, s in self.states.items()}
        lookback = Lookback(self.lookback.blocks, self.lookback.totals)
        shared = self.staleness.copy(), self.design_effect.copy(), lookback
        return Horizon(states, *shared, self.evaluated_until, self.steps, self.epoch_events)


@dataclass(frozen=True)
class BatchContext:
    """What the evaluations of one batch have in common."""

    scope: Scope
    alerts: AlertStore
    settings: Alerts
    limits: Limits
    index: SeriesIndex
    watched: Bools
    uncounted: Uncounted
    whole: bool = False


class Evaluation:
    """One horizon's way through some panes: `plan` finds the next run, and `commit` takes it."""

    def __init__(
        self, horizon: Horizon, panes: Panes, rules: Sequence[AnyRule], context: BatchContext
    ) -> None:
        self.horizon, self.panes, self._context = horizon, panes, context
        self.done = self._planned = 0  # steps
        ends, last = panes.ends, horizon.evaluated_until
        if panes.horizon:  # a label that comes after its cohort was released makes a further step
            places = np.arange(len(ends))
            ends = np.maximum.accumulate(np.maximum(ends - places, last + 1)) + places
        previous = np.concatenate([[ends[0] - panes.length if last == NEVER else last], ends[:-1]])
        self._ends, self._starts = ends, np.maximum(ends - panes.length, previous)
        self._gaps, self._sizes = np.maximum(ends - previous, 1), panes.sizes().tolist()
        self._openings = self._find_openings((ends // DAY != previous // DAY).tolist())
        width = len(context.index)
        horizon.staleness.fit(width)
        horizon.design_effect.fit(width)
        horizon.keep_only(rules)
        self._rules = [(rule, horizon.state(rule, width)) for rule in rules]
        self._most = _LONGEST_EPOCH  # steps worth scanning, which is less while alerts come and go
        self._scanned: Steps | None = None

    def plan(self, limit: int, labels: Labels) -> int:
        """The step before which the next run ends. Only its last step may change an alert."""
        if self._planned > self.done:
            return self._planned
        first, size = self.done, 1
        if limit > first + 1 and not self._opens_epoch():
            size = self._longest_run(limit)
        if size > 1:
            self._scanned = steps = self._steps(size, labels)
            size = self._scan(steps)
            self._most = min(max(4 * size, self._most // 2), _LONGEST_EPOCH)
        self._planned = first + size
        return self._planned

    def replan(self) -> None:
        """For when something that the plan rested on has changed at another horizon."""
        self._planned = 0

    def commit(self, stop: int, labels: Labels) -> tuple[Firing, list[Alert]]:
        """Evaluates up to that step. Returns what then fires, and what has ended."""
        horizon, context, first = self.horizon, self._context, self.done
        steps, self._scanned = self._steps(stop - first, labels), None
        if steps.opens_epoch:
            horizon.design_effect.learn(steps.end)
            horizon.staleness.shorten(context.settings)
            horizon.epoch_events = 0
        else:
            horizon.epoch_events += sum(self._sizes[first:stop])
        self.done = stop
        horizon.steps, horizon.evaluated_until = horizon.steps + stop - first, steps.end
        horizon.lookback.append(self.panes, first, self._starts[first:stop].tolist(), steps.limits)
        horizon.staleness.update(steps.arrived, steps.gaps, steps.index, context.settings)
        if not context.scope[1]:  # with no labels, a class's recall is live while it is predicted
            horizon.staleness.stream_until[ACTUAL] = horizon.staleness.stream_until[PREDICTED]
        horizon.design_effect.observe(steps.on_time)
        for rule, state in self._rules:
            rule.commit(state, steps)
        return self._alerts(steps)

    def _find_openings(self, new_day: list[bool]) -> list[int]:
        """The steps that open an epoch, and then the number of steps."""
        events, openings = self.horizon.epoch_events, []
        for at, size in enumerate(self._sizes):
            events, number = events + size, self.horizon.steps + at
            if events >= _FEWEST_EVENTS and (new_day[at] or number % _epoch(number) == 0):
                openings.append(at)
                events = 0
        return [*openings, len(new_day)]

    def _next_opening(self) -> int:
        return self._openings[bisect_left(self._openings, self.done)]

    def _opens_epoch(self) -> bool:
        return self._next_opening() == self.done

    def _longest_run(self, limit: int) -> int:
        """It ends with the epoch, or where an alert is due to be raised or reworded."""
        first, number, context = self.done, self.horizon.steps, self._context
        stops = [limit, self._next_opening(), self.panes.reach(first)]
        open_ = context.alerts.at(context.scope, self.panes.horizon)
        stops += (first + _until_rewrite(number + 1 - a.first_step) + 1 for a in open_.values())
        for rule, state in self._rules:
            for segment, name, metric in rule.firing(state, context.index):
                if (identity := (segment, rule.name, name, metric)) not in open_:
                    silent = context.alerts.silent_until(
                        context.scope, self.panes.horizon, identity
                    )
                    stops.append(max(int(self._ends.searchsorted(silent, "right")), first) + 1)
        return min(min(stops) - first, self._most)

    def _scan(self, steps: Steps) -> int:
        size = len(steps.ends)
        firing = [state.firing for _, state in self._rules if np.count_nonzero(state.firing)]
        if firing:
            streams, settings = np.any(firing, axis=0), self._context.settings
            lasts = steps.staleness.lasts(streams, steps.arrived, steps.gaps, steps.index, settings)
            size = min(size, lasts)
        for rule, state in self._rules:
            size = min(size, rule.scan(state, steps)) if size > 1 else 1
        return size

    def _steps(self, size: int, labels: Labels) -> Steps:
        span, context, scanned = slice(self.done, self.done + size), self._context, self._scanned
        if scanned and scanned.span.start == span.start and scanned.span.stop >= span.stop:
            on_time, arrived = scanned.on_time, scanned.arrived
            if scanned.span.stop > span.stop:
                on_time, arrived = (each.take(each.step < size) for each in (on_time, arrived))
        else:
            on_time, arrived = self.panes.outcomes(span.start, span.stop, len(context.index))
        return Steps(
            panes=self.panes,
            span=span,
            ends=self._ends[span],
            gaps=self._gaps[span],
            on_time=on_time,
            arrived=arrived,
            opens_epoch=self._opens_epoch(),
            whole=context.whole,
            index=context.index,
            watched=context.watched,
            limits=context.limits,
            labels=labels,
            staleness=self.horizon.staleness,
            design_effect=self.horizon.design_effect,
            lookback=self.horizon.lookback,
            uncounted=context.uncounted,
        )

    def _alerts(self, steps: Steps) -> tuple[Firing, list[Alert]]:
        """Compares what the rules fire with the open alerts, which it returns if none changes."""
        store, scope, age = self._context.alerts, self._context.scope, self.panes.horizon
        before, now, number = store.at(scope, age), steps.end + age, self.horizon.steps
        causes, firing, new, ended = Causes(steps), {}, [], {}
        for rule, state in self._rules:
            for subject in rule.firing(state, steps.index):
                identity = subject[0], rule.name, subject[1], subject[2]
                alert, fall = before.get(identity), 1
                if alert and rule.has_worsened(state, steps, subject):
                    ended[identity], fall = alert.ended(now, "worsened"), alert.fall + 1
                    alert = None
                if alert is None and steps.end <= store.silent_until(scope, age, identity):
                    continue
                last = said = alert.annotations if alert else None
                if alert is None or _is_reworded(number - alert.first_step, steps.opens_epoch):
                    said = rule.explain(state, steps, subject, last)
                assert said
                if said is not last and not rule.unlabelled:  # causes are found among errors
                    said = causes.added_to(said, subject)
                if alert is None:
                    alert = Alert(*identity, now, said, rule.severity)
                    new.append(replace(alert, first_step=number, horizon=age, fall=fall))
                elif said is last and alert.severity == rule.severity:
                    firing[identity] = alert
                else:
                    firing[identity] = replace(alert, annotations=said, severity=rule.severity)
        if not new and firing == before:
            return before, []
        for identity in sorted(before.keys() - firing.keys() - ended.keys()):
            ended[identity] = before[identity].ended(now, self._outcome(before[identity], steps))
        others = store.elsewhere(scope, age)
        joined = assigned(new, [*firing.values(), *ended.values(), *others])
        current = {alert.identity: alert for alert in merged([*firing.values(), *joined], others)}
        return current, list(ended.values())

    def _outcome(self, alert: Alert, steps: Steps) -> Outcome:
        for rule, state in self._rules:
            if rule.name == alert.rule:
                return rule.outcome(state, steps, alert)
        return "reconfigured"


def _epoch(steps: int) -> int:
    """Its length. A young model learns often."""
    return min(max((1 << steps.bit_length()) // 16, 1), _LONGEST_EPOCH)


def _is_reworded(age: int, opens_epoch: bool) -> bool:
    """A sentence is a label, so it changes seldom: as its age in steps doubles, then each epoch."""
    return not _until_rewrite(age) or (opens_epoch and age > _LONGEST_EPOCH)


def _until_rewrite(age: int) -> int:
    due = max(4, 1 << max(age - 1, 0).bit_length())
    return due - age if due <= _LONGEST_EPOCH else _LONGEST_EPOCH
