"""One model: its counts, and the rules that watch them step by step."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prmonitor._alerts.alert import Alert
from prmonitor._alerts.briefing import Briefing
from prmonitor._alerts.history import History
from prmonitor._alerts.ladder import PROMPT
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.timeliness import judge_batch
from prmonitor._alerts.watch import Watch
from prmonitor._config.schema import Config
from prmonitor._core.forgetting import forget_idle, idle_before, make_room, sweep_every
from prmonitor._core.pauses import Pauses, step_is_over
from prmonitor._count.counts import Counts, CountsView
from prmonitor._count.feed import Feed
from prmonitor._count.slots import Budget
from prmonitor._events.batch import Batch, Segment
from prmonitor._events.class_sets import expanded, without_empty_predictions
from prmonitor._events.columns import Floats, Ints


@dataclass(frozen=True)
class ModelView:
    counts: CountsView
    gauges: Callable[[], dict[str, Floats]]
    reference: Reference
    fair: bool = True  # whether young labels are like the rest
    settled: History = ()  # of labels that are

    @cached_property
    def thresholds(self) -> dict[str, Floats]:
        """What the rules hold each stream to, by gauge name."""
        return self.gauges()


class Model:
    def __init__(
        self,
        name: str,
        config: Config,
        budget: Budget,
        reference: Reference,
        unlabelled: bool = False,
    ) -> None:
        self.name = name
        self.counts = Counts(name, config, budget)
        self.watch = Watch(name, config, reference, self.counts, unlabelled)
        self.pauses = Pauses()
        self.revision = 0
        self._reference = reference
        self._limits = config.limits
        self._multilabel = config.multilabel
        self._misses = any(events.no_prediction == "miss" for events in config.mappings)
        self._view: ModelView | None = None

    def configure(self, config: Config, reference: Reference) -> None:
        self._reference = reference
        self.counts.slots.declare(config.model(self.name).classes)
        self.watch.configure(self.name, config, reference)
        self._changed()

    def add(self, batch: Batch, now: int) -> None:
        batch = self._by_class(batch)
        clocks = np.maximum(np.maximum.accumulate(batch.time), self.counts.clock)
        while True:
            stop = self._sweep(clocks)
            feed = Feed(
                self.counts,
                batch if stop == len(batch) else batch.take(slice(stop)),
                clocks[:stop],
                now,
            )
            self._judge(feed, now)
            feed.counts(stop)
            if stop == len(batch):
                break
            batch, clocks = batch.take(slice(stop, None)), clocks[stop:]
        self.pauses.fed(now)
        self._changed()

    def add_to_counters(self, rows: list[int], batch: Batch) -> None:
        self.counts.add_to_counters(rows, self._by_class(batch))
        self._changed()

    def brief(self, briefing: Briefing) -> None:
        self.watch.brief(briefing)
        self._changed()

    def make_room(self, time: int, active: Collection[Segment] = ()) -> bool:
        self._changed()
        return make_room(self.counts, self.watch, time - self._limits.forget_after, time, active)

    def preview_due(self, now: int) -> bool:
        return self.pauses.preview_due(now, self.watch.settings.step, self.counts.moved_at)

    def preview(self, now: int | None) -> None:
        """A short pause is enough to raise an alert, but not to call one resolved."""
        step, history = self.watch.settings.step, self.watch.memories[PROMPT].history
        over = now is None or step_is_over(now, step, self.counts.moved_at)
        # Where events are further apart than a step, a pause says nothing of a batch's end.
        dense = len(history) < 3 or history[-3].start >= self.watch.open_until - 6 * step
        self.pauses.holding = self.watch.preview(
            resolve=over, whole=now is None or (over and dense)
        )
        self.pauses.unjudged_since = None
        self._changed()

    def take_ended(self) -> list[Alert]:
        ended = self.watch.take_ended()
        self.revision += bool(ended)
        return ended

    def view(self) -> ModelView:
        if self._view is None:
            watch = self.watch
            self._view = ModelView(
                self.counts.view(), watch.gauges(), self._reference, *watch.settled()
            )
        return self._view

    def _by_class(self, batch: Batch) -> Batch:
        if self._multilabel:
            return expanded(batch, self.counts.position)
        return without_empty_predictions(batch) if self._misses else batch

    def _sweep(self, clocks: Ints) -> int:
        """Forgets what is idle, if due. Returns how many rows come before that can next be."""
        counts, limits, every = self.counts, self._limits, sweep_every(self._limits)
        clock = int(clocks[0])
        if clock // every != counts.clock // every and len(counts.slots):
            self.watch.enter(clock, lambda: counts)
            # Measured from the clock before it moves, so that a long silence forgets nothing.
            forget_idle(counts, self.watch, idle_before(counts.clock, limits))
        if clock // every == clocks[-1] // every:
            return len(clocks)
        oldest = counts.seen[counts.slots.layout.owned[: len(counts.seen)]].min(initial=clock)
        due = max(int(oldest) + limits.forget_after, clock)
        return int(clocks.searchsorted((due // every + 1) * every))

    def _judge(self, feed: Feed, now: int) -> None:
        if not self.watch.rules:  # but what earlier ones raised must end
            self.watch.enter(int(feed.clocks[-1]), lambda: self.counts)
        elif judge_batch(self.watch, feed):
            self.pauses.unjudged_since = now

    def _changed(self) -> None:
        self.revision += 1
        self._view = None
