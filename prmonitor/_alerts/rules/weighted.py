"""The weighted rule: by weight this class is worse than it was, though its counts hardly show it.

It is the drop rule on weighted events. Each is the fraction of a trial that its weight is of a
typical heavy one, and never more than one trial. So the detector's bound still holds, and no single
event can raise an alert.
"""

from typing import NamedTuple, Self

import numpy as np

from prmonitor._aggregate.accumulators.weights import weights_of
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import NO_REFERENCE, Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts import baseline
from prmonitor._alerts.alert import Annotations
from prmonitor._alerts.diagnosis import HEAVY
from prmonitor._alerts.explain import digits_apart, labels, moment, which_predictions
from prmonitor._alerts.rule import Subject, stream_of
from prmonitor._alerts.rules.drop import DROP, DropRule, DropState
from prmonitor._alerts.state import per_stream
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._config.units import Section
from prmonitor._events.columns import Floats
from prmonitor._stats.metrics import HITS, ratio, wilson
from prmonitor._stats.outcomes import Outcomes

_SHOWN_BY_COUNTS = 0.6  # of a fall, from which it is the drop rule's


class Weighted(Section, frozen=True):
    """It has the drop rule's settings."""


WEIGHTED: Setting[Weighted | None] = Setting("weighted", Weighted | None, Weighted())


class WeightedState(DropState):
    weights: Floats = per_stream()  # their sum so far
    squares: Floats = per_stream()
    unit: Floats = per_stream()  # the weight of a whole trial: the one over the other


class WeightedRule(DropRule):
    name = "weighted"
    summary = "By weight, a class is worse than it was."
    learns = "It learns each class's baseline in its first day."
    setting = WEIGHTED
    families = {}
    state = WeightedState

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        drop, wanted = DROP.of(settings), WEIGHTED.of(settings) and config.extras.weights
        return cls(drop, settings.step, NO_REFERENCE) if drop and wanted else None

    def commit(self, state: DropState, steps: Steps) -> None:
        assert isinstance(state, WeightedState)
        if steps.opens_epoch:
            state.unit = np.nan_to_num(ratio(state.squares, state.weights))
        super().commit(state, steps)
        weights, squares = steps.weighted
        weights.add(state.weights, weights.trials)
        weights.add(state.squares, squares)

    def explain(
        self, state: DropState, steps: Steps, subject: Subject, last: Annotations | None
    ) -> Annotations:
        stream, (segment, name, metric) = stream_of(subject, steps.index), subject
        since = last.since if last else int(state.fell_at[stream])
        now, before = _periods(steps, stream, since)
        expected = last.expected if last else before.weighted
        if last and (state.recovery[stream] > 0 or not now.weighted < expected):
            return last
        low, high = map(float, wilson(np.array(now.weighted * now.size), np.array(now.size)))
        digits = digits_apart(now.weighted, expected)
        message = (
            f"{segment}: weighted {metric} of {name} fell from {expected:.{digits}f} to "
            f"{now.weighted:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}, "
            f"{labels(now.labels)}) since {moment(since)}. By count it is {now.counted:.2f}, so "
            f"the errors lie in its heavy events.{which_predictions(steps)}"
        )
        return Annotations(
            steps.end, since, expected, now.weighted, (low, high), now.labels, None, HEAVY, message
        )

    def gauges(self, state: DropState, index: SeriesIndex) -> dict[str, Floats]:
        return {}

    def _outcomes(self, state: DropState, steps: Steps) -> Outcomes:
        assert isinstance(state, WeightedState)
        seen, squares = steps.weighted
        unit = np.maximum(seen.get(state.unit), squares / seen.trials)
        return Outcomes(seen.stream, seen.step, seen.trials / unit, seen.errors / unit)

    def _confirm_fall(self, state: DropState, steps: Steps, stream: Stream, healthy: float) -> None:
        """The order of a batch and the class mix move counts as much as weights."""
        starts = [block.start for block in steps.blocks]
        since = min(starts, key=lambda start: abs(start - state.pending_since[stream]))
        now, before = _periods(steps, stream, since)
        fall = before.weighted - now.weighted
        if baseline.is_new(state)[stream]:  # which the drop rule names
            state.known[stream] = 1
        elif fall > 0 and before.counted - now.counted < _SHOWN_BY_COUNTS * fall:
            self._fire(state, steps, stream, since)
        state.statistic[:, stream[0], stream[1]] = 0

    def _since(self, state: DropState, steps: Steps, stream: Stream, since: int) -> Floats:
        return np.array([state.pending_trials[stream], state.pending_errors[stream]])


class _Period(NamedTuple):
    counted: float
    weighted: float
    labels: int
    size: float  # the effective sample size


def _periods(steps: Steps, stream: Stream, since: int) -> tuple[_Period, _Period]:
    """From that time on, and before it. A value is NaN where there is no label."""

    def period(blocks: Blocks) -> _Period:
        aggregates = [block.aggregate for block in blocks]
        counts, sums = steps.sum(aggregates), weights_of(aggregates, len(steps.index))
        powers = np.array([counts] * 3, float) + (0 if sums is None else sums - sums[0])
        trials, hits = powers[:, [stream[0], HITS], stream[1]].T
        counted, weighted, _ = ratio(hits, trials).tolist()
        return _Period(counted, weighted, int(trials[0]), trials[1] ** 2 / max(trials[2], 1e-300))

    return period(steps.blocks_since(since)), period(steps.blocks_before(since))
