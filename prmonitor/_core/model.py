"""One model: its counts, and the judge that watches them step by step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prmonitor._alerts.alert import Alert
from prmonitor._alerts.judge import Judge
from prmonitor._alerts.reference import Reference
from prmonitor._config.schema import Config
from prmonitor._core.forgetting import forget_idle
from prmonitor._core.pauses import Pauses, step_is_over
from prmonitor._count.counts import Counts, CountsView
from prmonitor._count.feed import Feed
from prmonitor._count.slots import Budget
from prmonitor._events.arrays import Floats, Ints, runs
from prmonitor._events.batch import Batch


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
        self.pauses = Pauses()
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
        self.pauses.fed(now)
        self._changed()

    def add_to_counters(self, batch: Batch) -> None:
        self.counts.add_to_counters(batch)
        self._changed()

    def preview_due(self, now: int) -> bool:
        return self.pauses.preview_due(now, self.judge.settings.step, self.counts.moved_at)

    def preview(self, now: int | None) -> None:
        """A short pause is enough to raise an alert, but not to call one resolved."""
        over = now is None or step_is_over(now, self.judge.settings.step, self.counts.moved_at)
        self.pauses.holding = self.judge.preview(self.counts, resolve=over)
        self.pauses.unjudged_since = None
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

    def _steps(self, clocks: Ints) -> list[slice]:
        step = self.judge.settings.step if self.judge.rules else self._sweep_every
        if clocks[0] // step == clocks[-1] // step:
            return [slice(0, len(clocks))]
        return list(runs(clocks // step))

    def _enter(self, clock: int, feed: Feed, now: int) -> None:
        if not self.judge.enter(clock, self.counts.slots.layout, feed.counts):
            return
        self.pauses.unjudged_since = now
        if clock // self._sweep_every != self._swept:
            self._swept = clock // self._sweep_every
            # Measured from the clock before it moves, so that a long silence forgets nothing.
            before = feed.counts().clock - self._forget_after
            forget_idle(self.counts, self.judge, before - before % self._sweep_every)

    def _changed(self) -> None:
        self.revision += 1
        self._view = None
