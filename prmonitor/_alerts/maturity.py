"""Holds late labels back until their predictions reach fixed ages, so that like meets like.

Where right answers are labelled sooner than wrong ones, or later, young predictions look different
from old ones while nothing changes. Predictions of one age, with the labels that they had by then,
look the same from week to week. Each such age is a *horizon*. Its steps are *cohorts*: the
predictions of one period.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from prmonitor._aggregate.aggregate import EMPTY, Aggregate, Rows
from prmonitor._aggregate.panes import Panes
from prmonitor._config.schema import JoinSettings, Limits
from prmonitor._events.batch import BACKFILLED, CORRECTION, STANDS_FOR
from prmonitor._events.columns import Bools, Ints, runs
from prmonitor._events.time import DAY, HOUR, MINUTE, NEVER

PROMPT = 0  # the horizon of labels that are evaluated as they come
_DAYS = [1, 2, 4, *(days * 2**n for n in range(9) for days in (8, 12))]
_AGES = [HOUR, 4 * HOUR, 12 * HOUR, *(days * DAY for days in _DAYS)]
_COHORTS = [5 * MINUTE, 20 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, 12 * HOUR]  # each divides the next
_TICK = _COHORTS[0]  # of the labels' own clock, at which cohorts are released
_UNKNOWN = -1


class Phase(NamedTuple):
    """What the labels so far say of how to read them."""

    horizons: tuple[int, ...] = (PROMPT,)  # those at which enough labels come to be evaluated
    # The youngest whose labels look no worse than all do; None if it is too soon to say.
    unbiased_from: int | None = PROMPT


class Matured(NamedTuple):
    prompt: Bools  # the rows that are evaluated as they come
    cohorts: list[Panes]  # those that have come of age, for each horizon
    phases: list[tuple[int, Phase]]  # each new one, and the row at which it begins


class _Held(NamedTuple):
    """A cohort's labels from earlier batches."""

    end: int
    tick: int  # of this batch: the first at which it may be released, or the one at which it was
    aggregate: Aggregate


class Queue(Struct):
    """The cohorts that wait for one horizon."""

    horizon: int
    labels: int = 0  # that came at this age, and at no younger one
    errors: int = 0
    waiting: dict[int, Aggregate] = {}  # by their end

    @property
    def cohort(self) -> int:
        """Its length, which is about a twelfth of the horizon."""
        return _COHORTS[max(bisect_right(_COHORTS, self.horizon / 12) - 1, 0)]

    def end_of(self, made: Ints) -> Ints:
        return (made // self.cohort + 1) * self.cohort


class Maturity(Struct):
    queues: list[Queue]  # the first is for prompt labels, and holds nothing
    default_label: str | None  # "" where a prediction with no label is taken to be right
    prompt: int = 0  # the longest delay that is prompt: about the first label's, once there is one
    clock: int = NEVER  # the newest label's time
    began: int = NEVER  # the first label's prediction's
    coverage: tuple[float, float] = (0, 0)  # recent labels, and the predictions that they stand for
    mature: bool = False  # whether slower labels would have been seen by now
    phase: Phase = Phase()

    def configure(self, join: JoinSettings) -> None:
        """Keeps the horizons that the join's wait still allows."""
        last = int(join.wait) + _TICK  # default labels come just after the wait
        ages = [PROMPT, *(age for age in _AGES if age < 0.75 * last), last]
        held = {queue.horizon: queue for queue in self.queues}
        self.queues = [held.get(age) or Queue(age) for age in ages]
        self.default_label = "" if join.assume_correct else join.default_label
        self.phase = self.phase._replace(
            horizons=tuple(h for h in self.phase.horizons if h in ages)
        )

    def add(self, pairs: Rows, late_after: int) -> Matured:
        """Takes a batch of pairs. Backfills are left out.

        A correction changes its cohort at the horizons that have yet to release it.
        """
        assert pairs.kind is not None
        fresh = np.flatnonzero(pairs.kind & BACKFILLED == 0)
        prompt, rows = np.zeros(len(pairs), bool), pairs.take(fresh)
        if not len(fresh):
            return Matured(prompt, [], [])
        assert rows.label_time is not None and rows.delay is not None
        made = rows.label_time - rows.delay
        clocks = np.maximum.accumulate(np.concatenate([[self.clock], rows.label_time]))
        self.clock, ticking = int(clocks[-1]), clocks[1:] // _TICK * _TICK > clocks[:-1]
        ticks, period = clocks[1:][ticking] // _TICK * _TICK, ticking.cumsum()
        places = self._place(rows, clocks[1:], late_after)
        prompt[fresh] = places == 0
        ticked_at, before = fresh[ticking], self.phase
        phases = self._tick(rows, places, period, ticks, clocks[:-1][ticking])
        # For each horizon, the first tick at which it is evaluated.
        since = {h: tick for tick, phase in [(0, before), *phases][::-1] for h in phase.horizons}
        cohorts = self._release(rows, made, places, period, ticks, since, ticked_at)
        return Matured(prompt, list(cohorts), [(int(ticked_at[at]), each) for at, each in phases])

    def evict(self, series: Ints) -> None:
        for queue in self.queues:
            queue.waiting = {end: each.without(series) for end, each in queue.waiting.items()}

    def _place(self, rows: Rows, clocks: Ints, late_after: int) -> Ints:
        """Each label's queue: the youngest that it came within, and that still holds its cohort.

        A correction that none holds gets the place after the last.
        """
        assert rows.label_time is not None and rows.delay is not None and rows.kind is not None
        made, delay, first = rows.label_time - rows.delay, rows.delay, rows.kind & CORRECTION == 0
        if self.began == NEVER:
            self.prompt = self.prompt or max(int(delay[0] * 1.25), 10 * MINUTE)
            self.began = int(made[0])
        ages, lengths = np.array([(each.horizon, each.cohort) for each in self.queues[1:]]).T[
            :, :, None
        ]
        fits = (delay <= ages) & ((made // lengths + 1) * lengths + ages > clocks // _TICK * _TICK)
        fits[-1] |= first
        places: Ints = np.where(fits.any(axis=0), fits.argmax(axis=0) + 1, len(self.queues))
        prompt = first & (delay <= self.prompt) & (made + delay >= clocks - late_after)
        places[prompt & (delay < self.queues[-1].horizon - _TICK)] = 0
        return places

    def _tick(
        self, rows: Rows, places: Ints, period: Ints, ticks: Ints, clocks: Ints
    ) -> list[tuple[int, Phase]]:
        """Counts the labels, and finds the phase at each tick. Returns those at which it changes.

        `period` is the number of ticks up to each row, and `clocks` the time just before each tick.
        """
        shape = len(ticks) + 1, len(self.queues)
        sizes = rows.count * ((rows.predicted >= 0) & (places < shape[1]))
        cells = period * shape[1] + places % shape[1]
        new = [np.bincount(cells, n, shape[0] * shape[1]) for n in (sizes, sizes * ~rows.hit)]
        held = np.array([(queue.labels, queue.errors) for queue in self.queues]).T
        labels, errors = np.reshape(new, (2, *shape)).cumsum(axis=1) + held[:, None]
        for queue, n, wrong in zip(
            self.queues, labels[-1].tolist(), errors[-1].tolist(), strict=True
        ):
            queue.labels, queue.errors = int(n), int(wrong)
        covered = self._covered(rows, sizes, period, len(ticks))
        if not len(ticks):
            return []
        ages, labels, errors = np.array([q.horizon for q in self.queues]), labels[:-1], errors[:-1]
        younger, their_errors = labels.cumsum(axis=1), errors.cumsum(axis=1)
        # A horizon is evaluated once enough labels come at it to set it apart from the last.
        wanted = (labels > 0.02 * younger) | (abs(errors) > np.maximum(0.02 * their_errors, 2))
        wanted = np.logical_or.accumulate(wanted) | [age in self.phase.horizons for age in ages]
        oldest = (wanted * ages).max(axis=1)
        waited = ticks - self.began >= np.minimum(ages[-1], 32 * np.maximum(oldest, self.prompt))
        mature = np.logical_or.accumulate(covered | waited) | self.mature
        self.mature = bool(mature[-1])
        if self.default_label is not None:  # with hardly any default, the last is never evaluated
            over = clocks - self.began > ages[-1] + self.queues[-1].cohort
            unbiased = np.where(over, oldest, ages[-1])
        else:
            usual = younger * their_errors[:, -1:] / np.maximum(younger[:, -1:], 1)
            worse = their_errors > usual + 0.02 * younger + 3 * np.sqrt(abs(usual))
            unbiased = ages[(worse * np.arange(1, len(ages) + 1)).max(axis=1)]
            unbiased[~mature & ((oldest > 0) | (self.prompt > 10 * MINUTE))] = _UNKNOWN
        phases = []
        for run in runs(unbiased * len(ages) + wanted.sum(axis=1)):
            horizons, start = tuple(ages[wanted[run.start]].tolist()), int(unbiased[run.start])
            if (phase := Phase(horizons, None if start == _UNKNOWN else start)) != self.phase:
                self.phase = phase
                phases.append((run.start, phase))
        return phases

    def _covered(self, rows: Rows, sizes: Ints, period: Ints, ticks: int) -> Bools:
        """The ticks at which nearly all recent predictions had labels, so none can be slower."""
        covered, stands_for = np.zeros(ticks, bool), rows.numbers(STANDS_FOR)
        if self.mature or stands_for is None:
            return covered
        sums = (
            np.bincount(period, n, ticks + 1) for n in (sizes, stands_for * (rows.predicted >= 0))
        )
        labels, predictions = self.coverage
        for tick, more in enumerate(np.transpose(list(sums)).tolist()):
            labels, predictions = labels + more[0], predictions + more[1]
            if labels >= 50 and tick < ticks:
                covered[tick], labels, predictions = labels >= 0.9 * predictions, 0, 0
        self.coverage = labels, predictions
        return covered

    def _release(
        self,
        rows: Rows,
        made: Ints,
        places: Ints,
        period: Ints,
        ticks: Ints,
        since: dict[int, int],
        ticked_at: Ints,
    ) -> Iterator[Panes]:
        """Moves each label up through the queues, as far as these ticks take it."""
        moving, tick, times = places[:0], places[:0], ticks.tolist()
        held: list[_Held] = []
        entry = np.maximum(places, 1)
        entered = set(np.unique(entry).tolist())
        for place, queue in enumerate(self.queues[1:], 1):
            if place in entered:
                own = np.flatnonzero(entry == place)
                moving, tick = np.concatenate([moving, own]), np.concatenate([tick, period[own]])
            held = _release_held(queue, held, times, rows.limits) if times else []
            if not len(moving) and not held:
                continue
            ends = queue.end_of(made[moving])
            tick = np.maximum(tick, ticks.searchsorted(ends + queue.horizon))
            staying = np.flatnonzero(tick == len(ticks))
            staying = staying[ends[staying].argsort(kind="stable")]
            for run in runs(ends[staying]):
                end, more = int(ends[staying[run.start]]), rows.take(moving[staying[run]])
                queue.waiting[end] = queue.waiting.get(end, EMPTY).plus(
                    Aggregate.of(more), rows.limits
                )
            moving, ends, tick = (each[tick < len(ticks)] for each in (moving, ends, tick))
            first = since.get(queue.horizon, len(ticks))
            shown, earlier = tick >= first, [each for each in held if each.tick >= first]
            if shown.any() or earlier:
                keys = _step_key(tick[shown], ends[shown])
                yield _panes(queue, rows, moving[shown], keys, earlier, ticked_at)


def _release_held(
    queue: Queue, below: list[_Held], ticks: list[int], limits: Limits
) -> list[_Held]:
    """Of the cohorts that wait here or come up from below, those that these ticks release."""
    held = [_Held(end, 0, each) for end, each in queue.waiting.items()]
    held += (each._replace(end=-(-each.end // queue.cohort) * queue.cohort) for each in below)
    queue.waiting, released = {}, []
    for end, earliest, aggregate in held:
        if (tick := max(earliest, bisect_left(ticks, end + queue.horizon))) < len(ticks):
            released.append(_Held(end, tick, aggregate))
        else:
            queue.waiting[end] = queue.waiting.get(end, EMPTY).plus(aggregate, limits)
    return sorted(released, key=lambda each: (each.tick, each.end))


def _step_key(tick: Ints, end: Ints) -> Ints:
    """Steps are in order of the tick that released them, and then of their cohort."""
    return (tick << 32) + end // _TICK + 2**31


def _panes(
    queue: Queue, rows: Rows, chosen: Ints, keys: Ints, held: list[_Held], ticked_at: Ints
) -> Panes:
    held_keys = _step_key(*np.array([(h.tick, h.end) for h in held], np.int64).reshape(-1, 2).T)
    steps, order = np.union1d(keys, held_keys), keys.argsort(kind="stable")
    by_step: dict[int, Aggregate] = {}
    for step, each in zip(steps.searchsorted(held_keys).tolist(), held, strict=True):
        by_step[step] = by_step.get(step, EMPTY).plus(each.aggregate, rows.limits)
    return Panes(
        horizon=queue.horizon,
        length=queue.cohort,
        ends=(steps % 2**32 - 2**31) * _TICK,
        closed_by=ticked_at[steps >> 32],
        held=by_step,
        rows=rows.take(chosen[order]),
        edges=np.append(keys[order].searchsorted(steps), len(keys)),
    )
