"""The segment rule: accuracy has fallen for one value of an attribute, or in most classes at once.

Such a fall may be too thin in each class for the drop rule. When an epoch opens, each block of the
past is tried as its onset.
"""

from collections.abc import Iterable, Iterator
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.attributes import (
    MOST_VALUES,
    NO_ATTRIBUTES,
    NO_SPLIT,
    Attributes,
)
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.alert import Alert, Annotations, Cause, Outcome, Where
from prmonitor._alerts.causes import Fall, Periods
from prmonitor._alerts.detector import ENOUGH, SMALL_FALL
from prmonitor._alerts.explain import digits_apart, labels, moment, which_predictions
from prmonitor._alerts.rule import Acceptance, Rule, RuleState, Subject
from prmonitor._alerts.rules.drop import DROP, Drop
from prmonitor._alerts.steps import Steps
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._config.units import Section, Share
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY, MINUTE, NEVER
from prmonitor._stats.arcsine import rise, spread_rise
from prmonitor._stats.metrics import ACTUAL, PREDICTED, trials_and_errors, wilson

_SHORTEST = 10 * MINUTE  # of a fall, and between two looks
_SHARE = 0.25  # of the model's false alarms
_SURELY_ABSENT = 20  # events that a value would have had by then, at its later share
_WHOLE = ""
_NEW = "new value"


class _Accuracy(NamedTuple):
    where: Where | None
    since: Floats  # the trials and errors from each block on
    peers: Floats | None = None  # the same for all values of its attribute

    def past(self, starts: Ints, first: int) -> Floats:
        """From that block until each. A new value's, in the block where it came, is the others'."""
        before: Floats = self.since[:, first, None] - self.since
        came = int(np.count_nonzero(self.since[0] == self.since[0, 0])) - 1
        if self.peers is not None and came > first:
            theirs = self.peers[:, first, None] - self.peers
            began = int(np.count_nonzero(theirs[0] == 0)) - 1
            missed = theirs[0, came] * self.since[0, came] / max(self.peers[0, came], 1)
            # Not one that is merely rare, or whose time of day had yet to come.
            if missed >= _SURELY_ABSENT and starts[came] - starts[max(began, first)] >= DAY:
                before[:, came] = theirs[:, came]
        return before


class Segments(Section, frozen=True):
    tolerance: Share = 0.03


# Unset, it is on if there are attributes.
SEGMENT: Setting[Segments | UnsetType | None] = Setting(
    "segment", Segments | UnsetType | None, UNSET
)


class _Fallen(NamedTuple):
    where: Where | None
    since: int
    usual: float  # accuracy
    fallen: float
    fired_at: int = NEVER


class SegmentState(RuleState):
    fallen: dict[str, _Fallen] = {}  # by name
    ended: dict[str, tuple[int, Outcome]] = {}
    settled: dict[str, int] = {}  # the onset of the fall whose level is now the baseline
    learns_from: int = NEVER
    looked_at: int = NEVER


class SegmentRule(Rule[SegmentState]):
    name = "segment"
    summary = "Accuracy has fallen for one value of an attribute, or for the whole model."
    setting = SEGMENT
    state = SegmentState
    by_horizon = acceptable = True

    def __init__(self, settings: Alerts) -> None:
        self._tolerance = (SEGMENT.of(settings) or Segments()).tolerance
        self._drop, self._retire_after = DROP.of(settings) or Drop(), settings.retire_after

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        own = SEGMENT.of(settings)
        return cls(settings) if (config.extras.attributes if own is UNSET else own) else None

    def scan(self, state: SegmentState, steps: Steps) -> int:
        return len(steps.ends)

    def commit(self, state: SegmentState, steps: Steps) -> None:
        if not steps.opens_epoch or steps.end < state.looked_at + _SHORTEST:
            return
        for entry in self._drop.accept:
            if state.learns_from < entry.since <= steps.end and not entry.classes:
                state.learns_from = int(entry.since)
                for name in state.fallen:
                    _end(state, name, steps.end, "reconfigured")
        starts, streams = np.array([block.start for block in steps.blocks]), dict(_streams(steps))
        share = min((steps.end - state.looked_at) / self._drop.false_alarm_every, 1) * _SHARE
        # Neighbouring onsets share most of their events, so about four count as one try.
        chance = share * steps.labels.share / (len(streams) * (1 + len(starts) / 4))
        design_effect = max(steps.design_effect.cautious, _design_effect(streams.values()))
        needed = -NormalDist().inv_cdf(chance) * design_effect**0.5
        state.looked_at = steps.end
        state.ended = {name: end for name, end in state.ended.items() if name in streams}
        state.settled = {name: since for name, since in state.settled.items() if name in streams}
        for name, fall in state.fallen.items():
            if outcome := self._is_over(fall, streams.get(name), steps, needed):
                _end(state, name, steps.end, outcome)
        for name in sorted(streams):
            if found := self._fall(state, steps, name, streams[name], needed):
                state.fallen = state.fallen | {name: found}

    def has_worsened(self, state: SegmentState, steps: Steps, subject: Subject) -> bool:
        return state.fallen[subject[1]].fired_at == steps.end

    def firing(self, state: SegmentState, index: SeriesIndex) -> list[Subject]:
        return [(Segment(next(iter(index.ids)).model), name, "accuracy") for name in state.fallen]

    def explain(
        self, state: SegmentState, steps: Steps, subject: Subject, last: Annotations | None
    ) -> Annotations:
        where, since, usual, fallen, _ = state.fallen[subject[1]]
        found = dict(_streams(steps)).get(subject[1])
        at = sum(block.start < since for block in steps.blocks[:-1])
        trials, errors = found.since[:, at] if found else (0, 0)
        if last and errors <= trials * (1 - (usual + fallen) / 2):  # healthy labels only dilute it
            return last
        value, effective = float(1 - errors / trials), trials / steps.design_effect.learned
        low, high = map(float, wilson(np.array(value * effective), np.array(effective)))
        digits, model = digits_apart(value, usual), subject[0].model
        diagnosis = "one value" if where else "many classes"
        came_then = where and found and trials == found.since[0, 0]
        if (last.diagnosis == _NEW) if last else came_then:
            diagnosis = _NEW
        was, place = f"{usual:.{digits}f}", "where {} is {} ".format(*where) if where else ""
        now = f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}, {labels(int(trials))})"
        claim = f"fell from {was} to {now} since {moment(since)}"
        if diagnosis == _NEW:
            claim = f"is {now} since {moment(since)}. That value is new, and the others had {was}"
        message = (
            f"{model}: accuracy {place}{claim}"
            f"{'' if where else ', with no class to blame'}.{which_predictions(steps)}"
        )
        said = Annotations(
            steps.end, since, usual, value, (low, high), int(trials), None, diagnosis, message
        )
        return replace(said, cause=Cause(where=where))

    def outcome(self, state: SegmentState, steps: Steps, alert: Alert) -> Outcome:
        return state.ended[alert.class_name][1]

    def accept(self, state: SegmentState, accepted: Acceptance, past: Blocks, until: int) -> None:
        own = {alert.class_name for alert in accepted.alerts if alert.rule == self.name}
        state.fallen = {name: fall for name, fall in state.fallen.items() if name not in own}
        if own or any(alert.annotations.cause.is_wide for alert in accepted.alerts):
            state.learns_from = max(state.learns_from, accepted.since)

    def _fall(
        self, state: SegmentState, steps: Steps, name: str, stream: _Accuracy, needed: float
    ) -> _Fallen | None:
        """A new one, which for a stream that fires is from its fallen level."""
        starts, open_ = np.array([block.start for block in steps.blocks]), state.fallen.get(name)
        base = open_.since if open_ else max(state.learns_from, state.settled.get(name, NEVER))
        if (first := int(starts.searchsorted(base))) == len(starts):
            return None
        now, before = stream.since, stream.past(starts, first)
        able = (starts >= state.ended.get(name, [NEVER])[0]) & (starts <= steps.end - _SHORTEST)
        able &= (before[0] > 0) & (starts >= (open_.fired_at if open_ else NEVER))
        tolerance = max(self._tolerance, 0.1 * open_.fallen if open_ else 0)
        if not (at := self._onset(now, before, able, needed, tolerance)):
            return None
        usual, value = (float(1 - n[1, at] / n[0, at]) for n in (before, now))
        if not self._holds(Periods(steps, int(starts[at])), stream.where, usual - value):
            return None
        # The first few labels overstate a fall, and the rest would look like its end.
        fallen = float(wilson(value * now[0, at], now[0, at])[1])
        usual = open_.usual if open_ else usual
        return _Fallen(stream.where, int(starts[at]), usual, fallen, steps.end)

    def _onset(
        self, now: Floats, before: Floats, able: Bools, needed: float, tolerance: float
    ) -> int | None:
        """The likeliest block, if the fall from it is sure, and still there in its later half."""
        healthy = np.array([before[0], before[1] + tolerance * before[0]])
        change, variance = rise(now.clip(min=0), healthy.clip(min=0))
        if not (able & (change > needed * np.sqrt(variance))).any():
            return None
        change, variance = rise(now.clip(min=0), before.clip(min=0))
        at = int(np.argmax(able * change / np.sqrt(variance)))
        later = int(np.flatnonzero(now[0] >= now[0, at] / 3)[-1])
        midway = (now[1, at] / now[0, at] + healthy[1, at] / healthy[0, at]) / 2
        return at if now[1, later] > midway * now[0, later] else None

    def _holds(self, periods: Periods, where: Where | None, fall: float) -> bool:
        """Whether no other attribute explains it better, and no class or change of class mix.

        Classes are taken by label and by prediction, since a sorted batch can fake a fall in one.
        """
        best = Fall(periods, ACTUAL, None).attribute_value()
        if not where:
            return not best and all(self._is_spread(periods, m) for m in (ACTUAL, PREDICTED))
        if not best or best[0] != where[0]:
            return False
        width = len(periods.steps.index)
        now, before = periods.attributes
        return all(
            _beyond_others(now, where, m, width) - _beyond_others(before, where, m, width)
            > fall / 2
            for m in (ACTUAL, PREDICTED)
        )

    def _is_spread(self, periods: Periods, metric: int) -> bool:
        now, before = (
            periods.by_class(trials_and_errors(span.counts, metric) * periods.steps.watched)
            for span in (periods.now, periods.before)
        )
        spread, each = spread_rise(now, before)
        return bool(spread > max(self._tolerance, each @ now[0] / max(now[0].sum(), 1) / 2))

    def _is_over(
        self, fall: _Fallen, stream: _Accuracy | None, steps: Steps, needed: float
    ) -> Outcome | None:
        _, since, usual, fallen, fired_at = fall
        starts = np.array([block.start for block in steps.blocks])
        recent = max(int(starts.searchsorted(starts[-1] - self._retire_after, "right")) - 1, 0)
        if stream is None or not stream.since[0, recent]:
            return "retired"
        trials, errors = stream.since
        line = 1 - (usual + fallen) / 2
        # Surely better than it fell to, and nearer to what it was.
        change, variance = rise(stream.since, np.array([[1e9], [1e9 * (1 - fallen)]]))
        healthy = (change < -needed * np.sqrt(variance)) & (errors < line * trials)
        oldest = np.minimum.accumulate([b.aggregate.first for b in reversed(steps.blocks)])[::-1]
        if (healthy & (starts > since) & (oldest >= since)).any():
            return "recovered"
        lasted = steps.end >= max(fired_at, since) + self._drop.settle_after
        at = min(int(starts.searchsorted(steps.end - self._drop.settle_after / 2)), recent)
        small = trials[at] - errors[at] >= SMALL_FALL * usual * trials[at] and trials[at] >= ENOUGH
        return "settled" if lasted and small else None


def _end(state: SegmentState, name: str, time: int, outcome: Outcome) -> None:
    if outcome == "settled":
        state.settled = state.settled | {name: state.fallen[name].since}
    state.fallen = {other: fall for other, fall in state.fallen.items() if other != name}
    state.ended = state.ended | {name: (time, outcome)}


def _streams(steps: Steps) -> Iterator[tuple[str, _Accuracy]]:
    def from_each(counts: list[Floats]) -> Floats:
        return np.stack(counts[::-1], axis=-1).cumsum(axis=-1)[..., ::-1]

    aggregates, watched = [block.aggregate for block in steps.blocks], steps.watched
    whole = [trials_and_errors(t.counts, ACTUAL) @ watched[: t.counts.shape[1]] for t in aggregates]
    yield _WHOLE, _Accuracy(None, from_each(whole))
    held = [(aggregate.get(Attributes) or NO_ATTRIBUTES).splits for aggregate in aggregates]
    for attribute in {name for splits in held for name in splits}:
        splits = [each.get(attribute, NO_SPLIT) for each in held]
        names = {k: v for split in splits if split for k, v in split.names.items()}
        if all(splits) and len(names) <= MOST_VALUES:
            values = np.array(sorted(names), np.int64)
            counts = from_each(
                [split.by_value(values, ACTUAL, watched) for split in splits if split]
            )
            peers = counts.sum(axis=1)
            for at, value in enumerate(names[key] for key in values.tolist()):
                yield f"{attribute}={value}", _Accuracy((attribute, value), counts[:, at], peers)


def _design_effect(streams: Iterable[_Accuracy]) -> float:
    """From the changes between blocks. Errors may cluster across classes, and in none alone."""
    blocks = -np.diff(np.stack([stream.since for stream in streams], axis=1), append=0)
    later, earlier = blocks[..., 1:], blocks[..., :-1]
    change, variance = rise(later, earlier)
    telling = np.minimum(later[0], earlier[0]) >= 30
    # A real fall is one large change, and must not pass for clustering.
    squares = np.minimum(change**2 / (variance + 0.005**2), 12)[telling]
    return float(1 + 2 * ((squares.sum() + 4) / (len(squares) + 4) - 1.2))


def _beyond_others(attributes: Attributes, where: Where, metric: int, width: int) -> float:
    """A value's error rate, less what the other values have in the same classes."""
    split = attributes.splits[where[0]]
    assert split
    value, series, *counts = split.cells(metric)
    here = np.isin(value, [key for key, name in split.names.items() if name == where[1]])
    own, rest = (
        np.array([np.bincount(series, n * m, width) for n in counts]) for m in (here, ~here)
    )
    rates = (rest[1] + 2 * rest[1].sum() / max(rest[0].sum(), 1)) / (rest[0] + 2)
    return float((own[1].sum() - own[0] @ rates) / max(own[0].sum(), 1))
