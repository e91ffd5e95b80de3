"""One model's rules, and the steps that they judge: as events come, and by the age of labels."""

from collections.abc import Callable, Collection
from functools import partial

import numpy as np

from prmonitor._alerts.alert import Alert, Identity
from prmonitor._alerts.arrivals import Arrivals, ManySteps, OneStep
from prmonitor._alerts.briefing import Briefing
from prmonitor._alerts.history import History
from prmonitor._alerts.judge import Judge
from prmonitor._alerts.ladder import PROMPT, Ladder
from prmonitor._alerts.memory import Memory
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rules import RULES
from prmonitor._alerts.steps import Labels
from prmonitor._config.schema import Config
from prmonitor._count.counts import Counts
from prmonitor._count.feed import Feed
from prmonitor._count.slots import Layout
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import NEVER
from prmonitor._measures.confusion import Confusion, add
from prmonitor._measures.tally import EMPTY


class Watch:
    def __init__(
        self,
        model: str,
        config: Config,
        reference: Reference,
        counts: Counts,
        unlabelled: bool = False,
    ) -> None:
        self._kinds = [rule for rule in RULES if rule.unlabelled == unlabelled]
        self.memories = {PROMPT: Memory()}  # by the age of labels
        self.provisional: Memory | None = None  # the prompt one, with the open step judged
        self.open = EMPTY  # the timely events of the step that the clock stands in
        self.open_untimely: Ints | None = None
        self.open_until = NEVER
        self.ladder = Ladder.of(config.join) if config.join and not unlabelled else None
        self.over: dict[Identity, tuple[int, int]] = {}  # when each last ended, and at which age
        self._counts, self._wait = counts, config.join.wait if config.join else 0
        self._default = config.join.default_label if config.join else None
        self.configure(model, config, reference)

    def configure(self, model: str, config: Config, reference: Reference) -> None:
        self.settings = settings = config.model(model).alerts
        rules = (rule.configured(settings, config, reference) for rule in self._kinds)
        self.rules = [rule for rule in rules if rule]
        self.limits = config.limits
        self._watching = Layout(()), np.zeros(0, bool)
        self.end_unwatched()

    def end_unwatched(self) -> None:
        """An older age's next step may be hours away, and with no rules it never comes."""
        ages = {rung.age for rung in self.ladder.rungs} if self.ladder else set()
        now = max(self.open_until, self.ladder.clock if self.ladder else NEVER)
        for age, memory in [item for item in self.memories.items() if item[0] != PROMPT]:
            rules = {rule.name for rule in self.rules if age in ages}
            memory.states = {name: state for name, state in memory.states.items() if name in rules}
            for identity, alert in list(memory.firing.items()):
                if alert.rule not in rules or alert.class_name in self.settings.ignore:
                    memory.end(identity, max(now, alert.started_at), "reconfigured")
            if age not in ages:
                self.memories[PROMPT].ended += self.memories.pop(age).ended

    @property
    def firing(self) -> dict[Identity, Alert]:
        memories = [self.provisional or self.memories[PROMPT], *list(self.memories.values())[1:]]
        return {identity: alert for memory in memories for identity, alert in memory.firing.items()}

    def take_ended(self) -> list[Alert]:
        ended: list[Alert] = []
        for memory in filter(None, (*self.memories.values(), self.provisional)):
            ended, memory.ended = ended + memory.ended, []
        return ended

    def enter(self, clock: int, counts: Callable[[], Counts]) -> bool:
        """Closes the open step if that clock is past it, and says whether it did."""
        if clock < self.open_until:
            return False
        if self.open_until != NEVER:
            self.hear(PROMPT, OneStep(self.open_until, self.open, self.open_untimely, counts))
        self.open, self.open_untimely, self.provisional = EMPTY, None, None
        self.open_until = (clock // self.settings.step + 1) * self.settings.step
        return True

    def observe(self, feed: Feed, span: slice) -> bool:
        """Says whether any step was closed."""
        clocks, step = feed.clocks[span], self.settings.step
        start = span.start + int(clocks.searchsorted(self.open_until))
        if start > span.start:
            self._add_to_open(feed, slice(span.start, start))
        if start == span.stop:
            return False
        self.enter(int(clocks[-1]), partial(feed.counts, start))
        last = span.start + int(clocks.searchsorted(self.open_until - step))
        if start < last:
            ends = (feed.clocks[start:last] // step + 1) * step
            edges = np.flatnonzero(np.diff(ends, prepend=NEVER, append=NEVER))
            self.hear(PROMPT, ManySteps(ends[edges[:-1]], start + edges, feed))
        self._add_to_open(feed, slice(max(start, last), span.stop))
        return True

    def preview(self, *, resolve: bool, whole: bool) -> bool:
        """Judges the open step without closing it. True if a longer pause may change the result."""
        shown = (self.provisional or self.memories[PROMPT]).firing
        self.provisional = memory = self.memories[PROMPT].copy()
        if self.open_until != NEVER:
            step = OneStep(self.open_until, self.open, self.open_untimely, lambda: self._counts)
            self._judge(PROMPT, memory, self.settings.step, whole).hear(step)
        held = {a.identity for a in memory.ended if a.outcome != "reconfigured" and not resolve}
        held &= shown.keys()
        memory.firing |= {identity: shown[identity] for identity in sorted(held)}
        memory.ended = [alert for alert in memory.ended if alert.identity not in held]
        return not resolve and bool(held or len(self.rules) > sum(r.by_age for r in self.rules))

    def hear(self, age: int, arrivals: Arrivals, length: int | None = None) -> None:
        memory = self.memories.setdefault(age, Memory())
        before = len(memory.ended)
        self._judge(age, memory, length or self.settings.step).hear(arrivals)
        for alert in memory.ended[before:] if self.ladder else ():
            time, oldest = (alert.resolved_at or 0) - age, self._wait
            self.over = {key: end for key, end in self.over.items() if end[0] > time - 2 * oldest}
            self.over[alert.identity] = time, age

    def brief(self, briefing: Briefing) -> None:
        layout, memory = self._counts.slots.layout, self.memories[PROMPT]
        for rule in self.rules:
            if rule.briefed:
                rule.brief(memory.state(rule.name, rule.state, len(layout)), briefing, layout)

    def retire(self, segments: Collection[Segment], time: int) -> None:
        for memory in self.memories.values():
            for identity in [identity for identity in memory.firing if identity[0] in segments]:
                memory.end(identity, time, "retired")

    def forget(self, slots: Ints) -> None:
        self.open, self.provisional = self.open.without(slots), None
        if self.open_untimely is not None:
            self.open_untimely = Confusion(self.open_untimely).without(slots).counts
        for memory in self.memories.values():
            memory.forget(slots)
        for rung in self.ladder.rungs if self.ladder else ():
            rung.waiting = {end: tally.without(slots) for end, tally in rung.waiting.items()}

    def relearn_default_class(self) -> bool:
        """Baselines from before there were ages count right answers that prompt labels lack."""
        layout, memory = self._counts.slots.layout, self.memories[PROMPT]
        slots = np.flatnonzero([name == self._default for name in layout.names])
        learning = {rule.name for rule in self.rules if rule.by_age}
        self.open = self.open.without(slots) if len(slots) else self.open
        for name in learning & memory.states.keys():
            memory.states[name].forget(slots)
        for identity, alert in list(memory.firing.items()):
            if alert.rule in learning and alert.class_name == self._default:
                memory.end(identity, max(self.open_until, alert.started_at), "reconfigured")
        return bool(learning and len(slots))

    def gauges(self) -> Callable[[], dict[str, Floats]]:
        """What the rules hold each stream to now, to be worked out later and on any thread."""
        layout, watched = self._counts.slots.layout, self._watched()
        prompt = self.provisional or self.memories[PROMPT]
        oldest = self.memories[max(self.memories)] if len(self.memories) > 1 else prompt
        states = [
            (
                rule,
                (oldest if rule.by_age else prompt)
                .state(rule.name, rule.state, len(layout))
                .copy(),
            )
            for rule in self.rules
            if rule.families
        ]
        return lambda: {
            name: np.where(watched, values, np.nan)
            for rule, state in states
            for name, values in rule.gauges(state.copy(), layout).items()
        }

    def settled(self) -> tuple[bool, History]:
        """Whether young labels are like the rest for all that shows, and a history of such."""
        ladder = self.ladder
        fair = not ladder or not (ladder.defaulting or ladder.fair_from)
        return fair, self._labels(PROMPT).settled() if ladder else self.memories[PROMPT].history

    def _add_to_open(self, feed: Feed, span: slice) -> None:
        tally = feed.tally(span, feed.timely)
        self.open = tally if self.open is EMPTY else self.open.plus(tally, self.limits)
        if feed.timely is not feed.new:
            others = feed.tally(span, feed.new).counts - tally.counts
            self.open_untimely = (
                others if self.open_untimely is None else add(self.open_untimely, others)
            )

    def _judge(self, age: int, memory: Memory, length: int, whole: bool = False) -> Judge:
        rules = [rule for rule in self.rules if rule.by_age or age == PROMPT]
        layout, known = self._counts.slots.layout, partial(self._known, age)
        return Judge(
            rules,
            self.settings,
            self.limits,
            memory,
            layout,
            self._watched(),
            self._labels(age),
            known,
            lambda: [x for a, m in self.memories.items() if a != age for x in m.firing.values()],
            length,
            age,
            whole,
        )

    def _labels(self, age: int) -> Labels:
        if not self.ladder:
            return Labels()
        fair = self.ladder.fair_from
        settled = [m for a, m in sorted(self.memories.items()) if fair is not None and a >= fair]
        return Labels(
            age or self.ladder.prompt,
            1 / max(len(self.ladder.judged), 1),
            fair is not None and age >= fair,
            lambda: settled[0].history if settled else (),
        )

    def _known(self, age: int, identity: Identity, time: int) -> bool:
        """An older age sees the same fall later, and its end later too."""
        ended_at, other = self.over.get(identity, (NEVER, age))
        if other < age and time <= ended_at + age:
            return True
        return any(identity in memory.firing for a, memory in self.memories.items() if a != age)

    def _watched(self) -> Bools:
        layout = self._counts.slots.layout
        if self._watching[0] is not layout:
            ignored = set(self.settings.ignore)
            self._watching = layout, np.array([n not in ignored for n in layout.names], bool)
        return self._watching[1]
