"""One model: its counts, and the judge that watches them step by step."""

from dataclasses import dataclass

import numpy as np

from prmonitor._alerts.drop import Reference
from prmonitor._alerts.judge import Judge
from prmonitor._batch import Batch, Floats, Ints, runs
from prmonitor._config.schema import Config
from prmonitor._config.units import HOUR, SECOND
from prmonitor._count.counts import Counts, CountsView
from prmonitor._count.slots import Budget

_PAUSE = 2 * SECOND


@dataclass(frozen=True)
class ModelView:
    counts: CountsView
    limits: dict[str, Floats]  # what the rules hold each stream to, by gauge name
    reference: Reference


class Model:
    def __init__(self, name: str, config: Config, budget: Budget, reference: Reference) -> None:
        self.name = name
        self.counts = Counts(name, config, budget)
        self.judge = Judge(name, config, reference)
        self.fed_at = 0  # wall times, like the next
        self.unjudged_since: int | None = None
        self.revision = 0
        self._reference = reference
        self._forget_after = config.limits.forget_after
        self._sweep_every = max(min(self._forget_after // 4, HOUR), 1)
        self._view: ModelView | None = None

    def configure(self, config: Config, reference: Reference) -> None:
        self._reference = reference
        self.judge.configure(self.name, config, reference)
        self.preview()

    def add(self, batch: Batch, now: int) -> list[Batch]:
        """Counts the rows in order, and returns those for which a limit left no room."""
        clocks = np.maximum(np.maximum.accumulate(batch.time), self.counts.clock)
        refusals = []
        for rows in self._steps(clocks):
            part = batch if rows.stop - rows.start == len(batch) else batch.take(rows)
            self._enter(int(clocks[rows.start]), now)
            tally, refused = self.counts.add(part, clocks[rows], now)
            if self.judge.rules:
                self.judge.observe(tally)
            if refused is not None:
                refusals.append(part.take(refused))
        self.fed_at = now
        if self.unjudged_since is None:
            self.unjudged_since = now
        self._changed()
        return refusals

    def preview_due(self, now: int) -> bool:
        """Whether events have paused, or keep coming without moving the clock out of its step."""
        return self.unjudged_since is not None and now >= _PAUSE + min(
            self.fed_at, self.unjudged_since + self.judge.settings.step
        )

    def preview(self) -> None:
        self.judge.preview(self.counts)
        self.unjudged_since = None
        self._changed()

    def view(self) -> ModelView:
        if self._view is None:
            gauges = self.judge.gauges(self.counts)
            self._view = ModelView(self.counts.view(), gauges, self._reference)
        return self._view

    def _steps(self, clocks: Ints) -> list[slice]:
        step = self.judge.settings.step
        if not self.judge.rules or clocks[0] // step == clocks[-1] // step:
            return [slice(0, len(clocks))]
        return list(runs(clocks // step))

    def _enter(self, clock: int, now: int) -> None:
        if not self.judge.enter(clock, self.counts):
            return
        self.unjudged_since = now
        if clock // self._sweep_every > self.counts.clock // self._sweep_every:
            # Measured from the clock before it moves, so that a long silence forgets nothing.
            slots = self.counts.slots.layout.slots
            firing = [slots[a.segment][a.class_name] for a in self.judge.final.firing.values()]
            before = self.counts.clock - self._forget_after
            freed = self.counts.forget(before, np.array(firing, np.int64))
            if len(freed):
                self.judge.forget(freed)

    def _changed(self) -> None:
        self.revision += 1
        self._view = None
