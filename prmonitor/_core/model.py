"""One model: its counts, and the judge that watches them step by step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prmonitor._alerts.alert import Alert
from prmonitor._alerts.judge import Judge
from prmonitor._alerts.rules.drop import Reference
from prmonitor._config.schema import Config
from prmonitor._count.counts import Counts, CountsView
from prmonitor._count.feed import Feed
from prmonitor._count.slots import Budget
from prmonitor._events.arrays import Floats, Ints, runs
from prmonitor._events.batch import Batch
from prmonitor._events.time import SECOND

_PAUSE = 2 * SECOND


@dataclass(frozen=True)
class ModelView:
    counts: CountsView
    gauges: Callable[[], dict[str, Floats]]
    reference: Reference

    @cached_property
    def thresholds(self) -> dict[str, Floats]:
        """What the rules hold each stream to, by gauge name."""
        return self.gauges()


class Model:
    def __init__(self, name: str, config: Config, budget: Budget, reference: Reference) -> None:
        self.name = name
        self.counts = Counts(name, config, budget)
        self.judge = Judge(name, config, reference)
        self.fed_at = 0  # wall times, like the next
        self._unjudged_since: int | None = None
        self._holding = False  # whether the last preview held back a resolution
        self.revision = 0
        self._reference = reference
        self._forget_after = config.limits.forget_after
        self._sweep_every = max(self._forget_after // 8, 1)
        self._swept: int | None = None
        self._view: ModelView | None = None

    def configure(self, config: Config, reference: Reference) -> None:
        self._reference = reference
        self.counts.slots.declare(config.model(self.name).classes)
        self.judge.configure(self.name, config, reference)
        self._changed()

    def add(self, batch: Batch, now: int) -> None:
        clocks = np.maximum(np.maximum.accumulate(batch.time), self.counts.clock)
        steps = self._steps(clocks)
        feed = Feed(self.counts, batch, clocks, len(steps), now)
        for rows in steps:
            self._enter(int(clocks[rows.start]), feed, now)
            tally = feed.take(rows)
            if self.judge.rules:
                self.judge.observe(tally)
        self.fed_at = now
        if self._unjudged_since is None:
            self._unjudged_since = now
        self._changed()

    def add_to_counters(self, batch: Batch) -> None:
        self.counts.add_to_counters(batch)
        self._changed()

    def preview_due(self, now: int) -> bool:
        """Whether events have paused, or keep coming without moving the clock out of its step."""
        if self._unjudged_since is None:
            return self._holding and self._step_is_over(now)
        return now >= _PAUSE + min(self.fed_at, self._unjudged_since + self.judge.settings.step)

    def preview(self, now: int | None) -> None:
        """A short pause is enough to raise an alert, but not to call one resolved."""
        self._holding = self.judge.preview(
            self.counts, resolve=now is None or self._step_is_over(now)
        )
        self._unjudged_since = None
        self._changed()

    def take_ended(self) -> list[Alert]:
        ended: list[Alert] = []
        for verdicts in filter(None, (self.judge.final, self.judge.provisional)):
            ended, verdicts.ended = ended + verdicts.ended, []
        self.revision += bool(ended)
        return ended

    def view(self) -> ModelView:
        if self._view is None:
            gauges = self.judge.gauges(self.counts.slots.layout, self.counts.clock)
            self._view = ModelView(self.counts.view(), gauges, self._reference)
        return self._view

    def _step_is_over(self, now: int) -> bool:
        return now >= self.counts.moved_at + self.judge.settings.step + _PAUSE

    def _steps(self, clocks: Ints) -> list[slice]:
        step = self.judge.settings.step if self.judge.rules else self._sweep_every
        if clocks[0] // step == clocks[-1] // step:
            return [slice(0, len(clocks))]
        return list(runs(clocks // step))

    def _enter(self, clock: int, feed: Feed, now: int) -> None:
        if not self.judge.enter(clock, self.counts.slots.layout, feed.counts):
            return
        self._unjudged_since = now
        if clock // self._sweep_every != self._swept:
            self._swept = clock // self._sweep_every
            slots = self.counts.slots.layout.slots
            firing = [slots[a.segment][a.class_name] for a in self.judge.final.firing.values()]
            # Measured from the clock before it moves, so that a long silence forgets nothing.
            before = feed.counts().clock - self._forget_after
            before -= before % self._sweep_every
            freed = self.counts.forget(before, np.array(firing, np.int64))
            if len(freed):
                self.judge.forget(freed)

    def _changed(self) -> None:
        self.revision += 1
        self._view = None
