"""What lies behind an alert, as clues. Alerts that share a clue are one incident."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
from msgspec.structs import replace

from prmonitor._alerts.alert import (
    MISSED,
    MOST_EXAMPLES,
    SPREAD,
    TAKES,
    VALUE,
    VERSION,
    Cause,
    Clue,
    Finding,
)
from prmonitor._alerts.rule import Subject
from prmonitor._alerts.steps import Steps
from prmonitor._alerts.where import (
    CONVINCING,
    Where,
    evidence,
    likeliest,
    odds_by_value,
    rise,
    with_prior,
)
from prmonitor._config.schema import Limits
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._measures.attributes import NO_SPLIT, Attributes
from prmonitor._measures.confusion import ACTUAL, HITS, METRICS, PREDICTED
from prmonitor._measures.examples import Example, Examples
from prmonitor._measures.tally import total

_SIDES = {ACTUAL: MISSED, PREDICTED: TAKES}
_ENOUGH_BEFORE = 30


class Causes:
    """For the alerts of one step, which share its sums."""

    def __init__(self, steps: Steps, limits: Limits) -> None:
        self._steps, self._limits = steps, limits
        self._periods: dict[int, Periods] = {}

    def added_to(self, finding: Finding, subject: Subject) -> Finding:
        """A subject that is no class's precision or recall is the whole model's accuracy."""
        (segment, name, metric), steps = subject, self._steps
        slot = steps.layout.slots.get(segment, {}).get(name) if metric in METRICS else None
        row = METRICS.index(metric) if slot is not None else ACTUAL
        start = finding.since if slot is None else self._start(row, slot, finding.support)
        if start not in self._periods:
            self._periods[start] = Periods(steps, start, self._limits)
        fall = Fall(self._periods[start], row, slot)
        clues = list(fall.labels(segment))
        where = finding.cause.where or fall.attribute_value()
        spread = not where and not clues and fall.is_spread()
        where = fall.value_of_spread() if spread else where
        clues += [(VALUE, *where)] if where else [(SPREAD, "", "")] * spread
        where = where or next((clue[1:] for clue in clues if clue[0] == VALUE), None)
        clues += fall.classes() if slot is not None else []
        examples = fall.examples(min(finding.since, steps.end - steps.length), where)
        return replace(finding, cause=Cause(tuple(clues), where, examples))

    def _start(self, metric: int, slot: int, trials: int) -> int:
        """Of the blocks that hold the labels that a finding rests on."""
        start = self._steps.end
        for start, _, tally in reversed(self._steps.history):
            trials -= tally.counts[metric, slot] if slot < tally.counts.shape[1] else 0
            if trials <= 0:
                return start
        return start


class Periods:
    """The time since an onset, and the time before it."""

    def __init__(self, steps: Steps, start: int, limits: Limits) -> None:
        self.steps, self.now, self.before = steps, steps.since(start), steps.before(start)
        history, self._limits = steps.history, limits
        self.blocks = [block for block in history if block.start >= start] or history[-1:]
        self._earlier = history[: sum(block.start <= start for block in history[1:])]

    @cached_property
    def attributes(self) -> tuple[Attributes, Attributes]:
        now, before = (
            total(Attributes, (block.tally for block in blocks), self._limits) or Attributes({})
            for blocks in (self.blocks, self._earlier)
        )
        return now, before

    @cached_property
    def new_values(self) -> set[Where]:
        """Those that were not there when their attribute was first seen."""
        first: dict[str, dict[int, str]] = {}
        for block in self._earlier:
            splits = block.tally.get(Attributes, Attributes({})).splits
            first = {name: s.names for name, s in splits.items() if s and s.names} | first
        return {
            (name, value)
            for name, split in self.attributes[0].splits.items()
            for key, value in (split or NO_SPLIT).names.items()
            if key not in first.get(name, ())
        }

    @cached_property
    def suspects(self) -> set[Where]:
        """The values in which the extra errors of all classes together lie."""
        odds = Fall(self, ACTUAL, None).odds
        return {where for where in odds if odds[where] > CONVINCING}

    def by_class(self, counts: Floats) -> Floats:
        """Versions are added together."""
        return np.array([np.bincount(self.steps.layout.class_index, row) for row in counts], float)

    @cached_property
    def names(self) -> Any:
        return np.array(self.steps.layout.names, object)


class Fall:
    """Of one metric in one slot, or with no slot in all."""

    def __init__(self, periods: Periods, metric: int, slot: int | None) -> None:
        self._periods, self._metric, self._slot = periods, metric, slot
        self._layout = layout = periods.steps.layout
        self._dispersion = periods.steps.memory.dispersion.learned
        self._now, self._before = (
            trials_and_errors(span.counts, metric) for span in (periods.now, periods.before)
        )
        self._own = self._past = self._namesakes = layout.owned
        if slot is not None:
            self._own = self._past = np.arange(len(layout)) == slot
            self._namesakes = periods.names == layout.names[slot]
            if self._before[0, slot] < _ENOUGH_BEFORE:  # a new version's past is the others'
                self._past = layout.class_index == layout.class_index[slot]

    @cached_property
    def odds(self) -> dict[Where, float]:
        totals = self._now @ self._own, self._before @ self._past
        slots, periods = (self._own, self._past), self._periods
        return odds_by_value(
            periods.attributes, totals, self._metric, slots, self._dispersion, periods.new_values
        )

    def attribute_value(self) -> Where | None:
        return likeliest(self.odds)

    def value_of_spread(self) -> Where | None:
        """All classes can place a fall long before one can, which then need only not refute it."""
        odds = {where: odds for where, odds in self.odds.items() if where in self._periods.suspects}
        return likeliest(odds, -2 * CONVINCING)

    def labels(self, segment: Segment) -> Iterator[Clue]:
        """The version or groups that it fell in, while it held in those that differ only there."""
        layout = self._layout
        segments = [(("", s.version), *s.groups) for s in layout.slots]
        own = ("", segment.version), *segment.groups
        for name in dict.fromkeys(name for labels in segments[1:] for name, _ in labels):
            values = np.array([dict(labels).get(name, "") for labels in segments], object)
            peers, value = self._namesakes, dict(own).get(name, "")
            if self._slot is not None:
                alike = [all(p in own or p[0] == name for p in labels) for labels in segments]
                peers = peers & np.array(alike)[layout.segment_index]
            for candidate in sorted(set(values)) if self._slot is None else [value]:
                here = peers & (values == candidate)[layout.segment_index]
                if candidate and self._stands_out(here, peers, replaces=not name):
                    yield (VALUE, name, candidate) if name else (VERSION, "", candidate)

    def is_spread(self) -> bool:
        """Whether the other classes fell too, and by enough to be part of the same fall."""
        if self._slot is None:
            return True
        own = self._layout.class_index[self._slot]
        now, before = map(self._periods.by_class, (self._now, self._before))
        spread, each = spread_rise(now, before, own)
        return bool(spread > max(each[own] / 6, 0))

    def classes(self) -> list[Clue]:
        """Its own class, and those on the other side of many of its extra errors."""
        assert self._slot is not None
        if self._metric == PREDICTED and self._lost_hits():
            return Fall(self._periods, ACTUAL, self._slot).classes()
        trials, earlier = self._now[0] @ self._own, self._before[0] @ self._past
        now = self._partners(self._periods.now.cells, self._own, self._metric)
        extra = now - self._partners(self._periods.before.cells, self._past, self._metric) * (
            trials / max(earlier, 1)
        )
        if extra.sum() < 2 * np.sqrt(now.sum()):  # it was always this low
            extra = now
        major = np.flatnonzero((extra >= 0.3 * extra.sum()) & (extra >= 3))
        name = self._layout.names[self._slot]
        names = [self._layout.names[np.argmax(self._layout.class_index == at)] for at in major]
        clues = [(_SIDES[self._metric], "", name)]
        clues += [(_SIDES[1 - self._metric], "", other) for other in names]
        # In a swap, as many errors go the other way.
        back = self._partners(self._periods.now.cells, self._own, 1 - self._metric)
        if any(back[at] - (now - extra)[at] > max(0.4 * extra[at], 3) for at in major):
            clues += [(_SIDES[1 - self._metric], "", name)]
        return clues

    def examples(self, since: int, where: Where | None) -> tuple[Example, ...]:
        found: list[Example] = []
        for block in reversed(self._periods.blocks):
            if (held := block.tally.get(Examples)) and len(found) < MOST_EXAMPLES:
                times, *sides = held.errors
                slots = sides[self._metric == PREDICTED]
                chosen = self._own[slots] & (slots >= 0) & (times >= since)
                named = held.named(chosen, self._layout.owners)
                found += [each for each in named if not where or where in each.attributes]
        return tuple(sorted(found, key=lambda each: each[:2], reverse=True)[:MOST_EXAMPLES])

    def _lost_hits(self) -> bool:
        """Whether a precision fell with its class's recall, and with no more false positives."""
        recalls, mistakes = [], []
        for span, slots in ((self._periods.now, self._own), (self._periods.before, self._past)):
            segments = self._layout.segment_index
            beside = np.isin(segments, segments[slots]) & ~slots
            predicted, _, hits = span.counts @ slots
            recalls.append(trials_and_errors(span.counts, ACTUAL) @ slots)
            mistakes.append(np.array([span.counts[ACTUAL] @ beside, predicted - hits], float))
        missed, mistaken = (d / np.sqrt(v) for d, v in (rise(*recalls), rise(*mistakes)))
        return bool(missed > 3 > mistaken)

    def _stands_out(self, here: Bools, peers: Bools, *, replaces: bool) -> bool:
        now, before, all_now, all_before = (
            counts @ slots for slots in (here, peers) for counts in (self._now, self._before)
        )
        if replaces and before[0] < now[0] > all_now[0] / 2 and all_before[0] > 2 * before[0]:
            others, variance = rise(all_now - now, all_before - before)
            if others < 2 * np.sqrt(variance * self._dispersion):
                return True  # it fell as it took over, and what is left of the others did not
        prior = with_prior(before, all_before)
        odds = evidence(now, before + prior, all_now, all_before + prior)
        return bool(all_before[0] and odds > CONVINCING * self._dispersion)

    def _partners(self, cells: Any, slots: Bools, metric: int) -> Floats:
        """The errors of those slots, by the class on their other side."""
        own, other = cells[:2] if metric == ACTUAL else cells[1::-1]
        index = self._layout.class_index
        return np.bincount(index[other], cells.events * slots[own], index.max() + 1).astype(float)


def trials_and_errors(counts: Ints, metric: int) -> Floats:
    return np.array([counts[metric], counts[metric] - counts[HITS]], float)


def spread_rise(now: Floats, before: Floats, *apart: int) -> tuple[float, Floats]:
    """How much the error rate has surely risen in the classes at large, or 0; and in each.

    A swap or a few faults are no spread, so the worst two are left out, and any that stand out.
    """
    rate, trials = (before[1] + 0.5) / (before[0] + 1), now[0] * (before[0] > 0)
    variance = trials * rate * (1 - rate) * (1 + trials / (before[0] + 1))
    excess = (now[1] - trials * rate) * (trials > 0)
    rest = trials > 0
    rest[[*excess.argsort(kind="stable")[-2:], *apart]] = False
    usual = max(excess[rest].sum(), 0) / max(trials[rest].sum(), 1)
    rest &= (excess - 2 * usual * trials < 2.5 * np.sqrt(variance)) | (excess < 4)
    sure = rest.sum() > 1 and excess[rest].sum() > 2.5 * np.sqrt(variance[rest].sum())
    return excess[rest].sum() / trials[rest].sum() if sure else 0, excess / trials.clip(min=1)
