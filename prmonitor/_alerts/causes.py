"""What lies behind an alert, as grouping keys: classes, a version, or an attribute's value."""

import math
from collections.abc import Collection, Iterator, Mapping
from functools import cached_property

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from prmonitor._aggregate.accumulators.attributes import NO_ATTRIBUTES, NO_SPLIT, Attributes
from prmonitor._aggregate.accumulators.confusion import Cells
from prmonitor._aggregate.accumulators.examples import Example, Examples
from prmonitor._aggregate.aggregate import total
from prmonitor._alerts.alert import (
    MISSED,
    MOST_EXAMPLES,
    SPREAD,
    TAKES,
    VALUE,
    VERSION,
    Annotations,
    Cause,
    GroupingKey,
    Where,
)
from prmonitor._alerts.rule import Subject
from prmonitor._alerts.steps import Steps
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Floats
from prmonitor._stats.arcsine import evidence, rise, spread_rise, with_prior
from prmonitor._stats.metrics import ACTUAL, METRICS, PREDICTED, trials_and_errors

_SIDES = {ACTUAL: MISSED, PREDICTED: TAKES}
_ENOUGH_BEFORE = 30
_CONVINCING = math.log(20)


class Causes:
    """For the alerts of one step, which share its sums."""

    def __init__(self, steps: Steps) -> None:
        self._steps = steps
        self._periods: dict[int, Periods] = {}

    def added_to(self, said: Annotations, subject: Subject) -> Annotations:
        """A subject that is no class's precision or recall is the whole model's accuracy."""
        (segment, name, metric), steps = subject, self._steps
        series = steps.index.ids.get(segment, {}).get(name) if metric in METRICS else None
        row = METRICS.index(metric) if series is not None else ACTUAL
        start = said.since if series is None else self._start(row, series, said.support)
        if start not in self._periods:
            self._periods[start] = Periods(steps, start)
        fall = Fall(self._periods[start], row, series)
        keys = list(fall.labels(segment))
        where = said.cause.where or fall.attribute_value()
        spread = not where and not keys and fall.is_spread()
        where = fall.value_of_spread() if spread else where
        if where or spread:
            keys.append((VALUE, *where) if where else (SPREAD, "", ""))
        where = where or next((key[1:] for key in keys if key[0] == VALUE), None)
        keys += fall.classes() if series is not None else []
        examples = fall.examples(min(said.since, steps.end - steps.length), where)
        return replace(said, cause=Cause(tuple(keys), where, examples))

    def _start(self, metric: int, series: int, trials: int) -> int:
        """Of the blocks that hold the labels that an alert rests on."""
        start = self._steps.end
        for start, _, aggregate in reversed(self._steps.blocks):
            trials -= aggregate.counts[metric, series] if series < aggregate.counts.shape[1] else 0
            if trials <= 0:
                return start
        return start


class Periods:
    """The time since an onset, and the time before it."""

    def __init__(self, steps: Steps, start: int) -> None:
        self.steps, self.now, self.before = steps, steps.since(start), steps.before(start)
        self.blocks, self._earlier = steps.blocks_since(start), steps.blocks_before(start)

    @cached_property
    def attributes(self) -> tuple[Attributes, Attributes]:
        now, before = (
            total(Attributes, (block.aggregate for block in blocks), self.steps.limits)
            or NO_ATTRIBUTES
            for blocks in (self.blocks, self._earlier)
        )
        return now, before

    @cached_property
    def new_values(self) -> set[Where]:
        """Those that were not there when their attribute was first seen."""
        first: dict[str, dict[int, str]] = {}
        for block in self._earlier:
            splits = (block.aggregate.get(Attributes) or NO_ATTRIBUTES).splits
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
        return {where for where in odds if odds[where] > _CONVINCING}

    def by_class(self, counts: Floats) -> Floats:
        """Versions are added together."""
        return np.array([np.bincount(self.steps.index.class_index, row) for row in counts], float)

    @cached_property
    def names(self) -> NDArray[np.object_]:
        return np.array(self.steps.index.names, object)


class Fall:
    """Of one metric in one series, or with no series in all."""

    def __init__(self, periods: Periods, metric: int, series: int | None) -> None:
        self._periods, self._metric, self._series = periods, metric, series
        self._index = index = periods.steps.index
        self._design_effect = periods.steps.design_effect.learned
        self._now, self._before = (
            trials_and_errors(span.counts, metric) for span in (periods.now, periods.before)
        )
        self._own = self._past = self._namesakes = index.used
        if series is not None:
            self._own = self._past = np.arange(len(index)) == series
            self._namesakes = periods.names == index.names[series]
            if self._before[0, series] < _ENOUGH_BEFORE:  # a new version's past is the others'
                self._past = index.class_index == index.class_index[series]

    @cached_property
    def odds(self) -> dict[Where, float]:
        totals = self._now @ self._own, self._before @ self._past
        ids, periods = (self._own, self._past), self._periods
        return odds_by_value(
            periods.attributes, totals, self._metric, ids, self._design_effect, periods.new_values
        )

    def attribute_value(self) -> Where | None:
        return likeliest(self.odds)

    def value_of_spread(self) -> Where | None:
        """All classes can place a fall long before one can, which then need only not refute it."""
        odds = {where: odds for where, odds in self.odds.items() if where in self._periods.suspects}
        return likeliest(odds, -2 * _CONVINCING)

    def labels(self, segment: Segment) -> Iterator[GroupingKey]:
        """The version or groups that it fell in, while it held in those that differ only there."""
        index = self._index
        segments = [(("", s.version), *s.groups) for s in index.ids]
        own = ("", segment.version), *segment.groups
        for name in dict.fromkeys(name for labels in segments[1:] for name, _ in labels):
            values = np.array([dict(labels).get(name, "") for labels in segments], object)
            peers, value = self._namesakes, dict(own).get(name, "")
            if self._series is not None:
                alike = [all(p in own or p[0] == name for p in labels) for labels in segments]
                peers = peers & np.array(alike)[index.segment_index]
            for candidate in sorted(set(values)) if self._series is None else [value]:
                here = peers & (values == candidate)[index.segment_index]
                if candidate and self._stands_out(here, peers, replaces=not name):
                    yield (VALUE, name, candidate) if name else (VERSION, "", candidate)

    def is_spread(self) -> bool:
        """Whether the other classes fell too, and by enough to be part of the same fall."""
        if self._series is None:
            return True
        own = self._index.class_index[self._series]
        now, before = map(self._periods.by_class, (self._now, self._before))
        spread, each = spread_rise(now, before, own)
        return bool(spread > max(each[own] / 6, 0))

    def classes(self) -> list[GroupingKey]:
        """Its own class, and those on the other side of many of its extra errors."""
        assert self._series is not None
        if self._metric == PREDICTED and self._lost_hits():
            return Fall(self._periods, ACTUAL, self._series).classes()
        trials, earlier = self._now[0] @ self._own, self._before[0] @ self._past
        now = self._partners(self._periods.now.cells, self._own, self._metric)
        extra = now - self._partners(self._periods.before.cells, self._past, self._metric) * (
            trials / max(earlier, 1)
        )
        if extra.sum() < 2 * np.sqrt(now.sum()):  # it was always this low
            extra = now
        major = np.flatnonzero((extra >= 0.3 * extra.sum()) & (extra >= 3))
        name = self._index.names[self._series]
        names = sorted(self._index.names[np.argmax(self._index.class_index == at)] for at in major)
        keys = [(_SIDES[self._metric], "", name)]
        keys += [(_SIDES[1 - self._metric], "", other) for other in names]
        # In a swap, as many errors go the other way.
        back = self._partners(self._periods.now.cells, self._own, 1 - self._metric)
        if any(back[at] - (now - extra)[at] > max(0.4 * extra[at], 3) for at in major):
            keys += [(_SIDES[1 - self._metric], "", name)]
        return keys

    def examples(self, since: int, where: Where | None) -> tuple[Example, ...]:
        found: list[Example] = []
        for block in reversed(self._periods.blocks):
            if (held := block.aggregate.get(Examples)) and len(found) < MOST_EXAMPLES:
                times, *sides = held.errors
                ids = sides[self._metric == PREDICTED]
                chosen = self._own[ids] & (ids >= 0) & (times >= since)
                named = held.named(chosen, self._index)
                found += [each for each in named if not where or where in each.attributes]
        return tuple(sorted(found, key=lambda each: each[:2], reverse=True)[:MOST_EXAMPLES])

    def _lost_hits(self) -> bool:
        """Whether a precision fell with its class's recall, and with no more false positives."""
        recalls, mistakes = [], []
        for span, ids in ((self._periods.now, self._own), (self._periods.before, self._past)):
            segments = self._index.segment_index
            beside = np.isin(segments, segments[ids]) & ~ids
            predicted, _, hits = span.counts @ ids
            recalls.append(trials_and_errors(span.counts, ACTUAL) @ ids)
            mistakes.append(np.array([span.counts[ACTUAL] @ beside, predicted - hits], float))
        missed, mistaken = (d / np.sqrt(v) for d, v in (rise(*recalls), rise(*mistakes)))
        return bool(missed > 3 > mistaken)

    def _stands_out(self, here: Bools, peers: Bools, *, replaces: bool) -> bool:
        now, before, all_now, all_before = (
            counts @ ids for ids in (here, peers) for counts in (self._now, self._before)
        )
        if replaces and before[0] < now[0] > all_now[0] / 2 and all_before[0] > 2 * before[0]:
            others, variance = rise(all_now - now, all_before - before)
            if others < 2 * np.sqrt(variance * self._design_effect):
                return True  # it fell as it took over, and what is left of the others did not
        prior = with_prior(before, all_before)
        odds = evidence(now, before + prior, all_now, all_before + prior)
        return bool(all_before[0] and odds > _CONVINCING * self._design_effect)

    def _partners(self, cells: Cells, ids: Bools, metric: int) -> Floats:
        """The errors of those ids, by the class on their other side."""
        own, other = cells[:2] if metric == ACTUAL else cells[1::-1]
        index = self._index.class_index
        return np.bincount(index[other], cells.events * ids[own], index.max() + 1).astype(float)


def likeliest(odds: Mapping[Where, float], above: float = _CONVINCING) -> Where | None:
    return max((w for w in odds if odds[w] > above), key=odds.__getitem__, default=None)


def odds_by_value(
    periods: tuple[Attributes, Attributes],
    totals: tuple[Floats, Floats],
    metric: int,
    ids: tuple[Bools, Bools],
    design_effect: float,
    new: Collection[Where],
) -> dict[Where, float]:
    """The log odds that the fall lies in each value, weighted by its share of the traffic.

    Each pair is of the time since the onset, and of the time before it. The traffic that a `new`
    value has gained was the others', and so has their past: an onset is often dated after the
    value came, and its first errors must not pass for its normal.
    """
    found: dict[Where, float] = {}
    all_now, all_before = (total[:, None] for total in totals)
    for name, split in sorted(periods[0].splits.items()):
        past = periods[1].splits.get(name, NO_SPLIT)
        if not split or not past or not split.names or not past.names or not all_before[0]:
            continue
        names = split.names | past.names
        values = np.array(sorted(names))
        places = [(name, names[value]) for value in values.tolist()]
        now = split.by_value(values, metric, ids[0])
        before = past.by_value(values, metric, ids[1])
        overall = past.by_value(values, ACTUAL, np.ones_like(ids[1]))
        harder = rise(overall, overall.sum(axis=1, keepdims=True))[0] * (overall[0] > 2)
        share = now[0] / max(all_now[0, 0], 1)
        gained = (share - before[0] / all_before[0]).clip(min=0) * [w in new for w in places]
        prior = with_prior(before, all_before, harder) + gained * (all_before - before)
        odds = evidence(now, before + prior, all_now, all_before + prior) / design_effect
        odds += np.log(share.clip(min=1e-12) / len(periods[0].splits))
        found |= zip(places, odds.tolist(), strict=True)
    return found
