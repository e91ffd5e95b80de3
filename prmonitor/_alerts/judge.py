"""Runs rules over steps, as many at once as they allow, and keeps the alerts that they raise.

Steps fall into epochs of at most 256, and what is learned takes effect only when one opens. Within
an epoch, a rule's arithmetic is then a scan, and gives the same result wherever a batch cuts it.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from prmonitor._alerts.alert import Alert, Finding, Identity
from prmonitor._alerts.arrivals import Arrivals
from prmonitor._alerts.causes import Causes
from prmonitor._alerts.history import extended
from prmonitor._alerts.incidents import assigned, merged
from prmonitor._alerts.memory import Memory
from prmonitor._alerts.outcomes import Outcomes
from prmonitor._alerts.rule import Rule, RuleState, Subject
from prmonitor._alerts.steps import Labels, Steps
from prmonitor._config.schema import Alerts, Limits
from prmonitor._count.slots import Layout
from prmonitor._events.columns import Bools
from prmonitor._events.time import DAY, NEVER
from prmonitor._measures.confusion import add
from prmonitor._measures.tally import Tally

_LONGEST_EPOCH = 256


@dataclass
class Judge:
    """Made for one hearing of some arrivals."""

    rules: Sequence[Rule]
    settings: Alerts
    limits: Limits
    memory: Memory
    layout: Layout
    watched: Bools
    labels: Labels
    known: Callable[[Identity, int], bool]  # whether a fall at that time is another age's alert
    others: Callable[[], Iterable[Alert]]  # those that fire at other ages
    length: int  # of a step
    delay: int = 0  # from a step's end until it is judged
    whole: bool = False

    def hear(self, arrivals: Arrivals) -> None:
        memory, ends = self.memory, arrivals.ends
        self._arrivals, self._recorded, self._judged = arrivals, 0, 0
        before = ends[0] - self.length if memory.judged_until == NEVER else memory.judged_until
        previous = np.append(before, ends[:-1])
        self._starts = np.maximum(ends - self.length, previous)
        self._gaps, self._days = np.maximum(ends - previous, 1), ends // DAY
        self._opens_day = self._days != previous // DAY
        for state in (memory.presence, memory.dispersion):
            state.fit(len(self.layout))
        self._states = [(r, memory.state(r.name, r.state, len(self.layout))) for r in self.rules]
        size = _LONGEST_EPOCH
        while self._judged < len(ends):
            steps = self._next(size)
            self._judge(steps)
            size = size if steps.opens_epoch else max(4 * len(steps.ends), size // 2)
        self._record()

    def _next(self, most: int) -> Steps:
        """The longest run that can be judged at once."""
        first, number = self._judged, self.memory.steps
        epoch = min(max(2 ** number.bit_length() // 16, 1), _LONGEST_EPOCH)
        opens_epoch = bool(number % epoch == 0 or self._opens_day[first])
        size = 1 if opens_epoch else min(most, -number % epoch, len(self._gaps) - first)
        if size > 1:
            today = int(self._days.searchsorted(self._days[first], "right"))
            rewrites = (_until_rewrite(number + 1 - n) + 1 for n in self.memory.began.values())
            size = min(size, today - first, self._arrivals.reach(first) - first, *rewrites)
        timely, arrived = self._arrivals.outcomes(first, first + size, len(self.layout))
        if size > 1 and (quiet := self._look_ahead(self._steps(size, timely, arrived))) < size:
            size, timely, arrived = quiet, timely.before(quiet), arrived.before(quiet)
        return self._steps(size, timely, arrived, opens_epoch)

    def _look_ahead(self, steps: Steps) -> int:
        size = len(steps.ends)
        firing = [state.firing > 0 for _, state in self._states if isinstance(state, RuleState)]
        if firing and (streams := np.logical_or.reduce(firing)).any():
            lasts = self.memory.presence.lasts
            size = min(size, lasts(streams, steps.arrived, steps.gaps, self.layout, self.settings))
        for rule, state in self._states:
            size = min(size, rule.look_ahead(state, steps)) if size > 1 else 1
        return size

    def _steps(
        self, size: int, timely: Outcomes, arrived: Outcomes, opens_epoch: bool = False
    ) -> Steps:
        span = slice(self._judged, self._judged + size)
        return Steps(
            *(self._arrivals.ends[span], self._gaps[span]),
            self.length,
            *(timely, arrived),
            *(self.layout, self.watched),
            self.labels,
            opens_epoch,
            self.whole,
            *(self.memory, self.limits),
            partial(self._arrivals.tally, span.start, span.stop),
            lambda: self._arrivals.counts(self._judged),
            self._record,
        )

    def _judge(self, steps: Steps) -> None:
        memory = self.memory
        if steps.opens_epoch:
            memory.dispersion.learn(steps.end)
            memory.presence.shorten(self.settings)
        self._judged += len(steps.ends)
        memory.steps, memory.judged_until = memory.steps + len(steps.ends), steps.end
        memory.presence.update(steps.arrived, steps.gaps, self.layout, self.settings)
        memory.dispersion.observe(steps.timely)
        earlier, memory.firing = memory.firing, {}
        causes, new, rewritten = Causes(steps, self.limits), [], False
        for rule, state in self._states:
            rule.judge(state, steps)
            for subject, stream in rule.firing(state, steps).items():
                identity = subject[0], rule.name, *subject[1:]
                explain = partial(rule.explain, state, steps, stream)
                with_cause = _as_it_is if rule.unlabelled else causes.added_to
                if alert := earlier.pop(identity, None):
                    age = memory.steps - memory.began.get(identity, -_LONGEST_EPOCH)
                    due = not _until_rewrite(age) or (steps.opens_epoch and age > _LONGEST_EPOCH)
                    if due and (finding := explain(alert.finding)) is not alert.finding:
                        alert = replace(alert, finding=with_cause(finding, subject))
                        rewritten = True
                    memory.firing[identity] = replace(alert, severity=rule.severity)
                elif not self.known(identity, steps.end):
                    started_at, memory.began[identity] = steps.end + self.delay, memory.steps
                    finding = with_cause(explain(None), subject)
                    new.append(Alert(*identity, started_at, finding, rule.severity))
        if new:
            firing = *memory.firing.values(), *earlier.values(), *self.others()
            memory.firing |= {a.identity: a for a in assigned(new, firing, self.delay)}
        if new or rewritten or earlier:
            memory.firing = {a.identity: a for a in merged(memory.firing.values(), self.others())}
        self._end(earlier, steps)

    def _end(self, alerts: dict[Identity, Alert], steps: Steps) -> None:
        outcomes = {r.name: partial(r.outcome, state, steps) for r, state in self._states}
        for name in self.memory.states.keys() - outcomes.keys():
            del self.memory.states[name]
        for identity, alert in alerts.items():
            self.memory.began.pop(identity, None)
            outcome = outcomes[alert.rule](alert) if alert.rule in outcomes else "reconfigured"
            self.memory.ended.append(alert.ended(steps.end + self.delay, outcome))

    def _record(self) -> None:
        """Brings the history up to the steps that have been judged."""
        memory, first = self.memory, self._recorded

        def tally_of(low: int, high: int) -> Tally:
            tally = self._arrivals.tally(first + low, first + high)
            memory.totals = add(memory.totals, tally.counts)
            return tally

        if first < self._judged:
            starts, self._recorded = self._starts[first : self._judged].tolist(), self._judged
            memory.history = extended(memory.history, starts, tally_of, self.limits)


def _as_it_is(finding: Finding, subject: Subject) -> Finding:
    """Causes are found among errors, and without labels there are none to look at."""
    return finding


def _until_rewrite(age: int) -> int:
    """A sentence is a label, so it changes seldom: as its age in steps doubles, then each epoch."""
    due = max(4, 1 << max(age - 1, 0).bit_length())
    return due - age if due <= _LONGEST_EPOCH else _LONGEST_EPOCH
