"""Puts each turn of the detector to the test, since order and the class mix can mislead it."""

import numpy as np

from prmonitor._alerts.baseline import young_until
from prmonitor._alerts.drop_state import DropState, set_recovery, stop_firing
from prmonitor._alerts.fall import onset, usual_value
from prmonitor._alerts.order import LONGEST_BATCH, is_sorted, lasts
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.second_view import SecondView, labelling_changed, second_view
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._events.time import DAY, HOUR
from prmonitor._measures.confusion import ACTUAL, HITS


def confirm_fall(
    state: DropState,
    steps: Steps,
    stream: Stream,
    healthy: float,
    given: Reference,
    tolerance: float,
) -> None:
    """The first view has seen too many errors. So must the second, unless the fall lasts."""
    metric, slot = stream
    since = onset(state, steps, stream)
    view = _second_view(state, steps, stream, since, given)
    learning = steps.end < young_until(state, stream)
    if view.lacking and not view.excess and learning and is_sorted(steps, stream):
        _take_as_healthy(state, steps, stream)
        return
    by_mix = bool(view.lacking) and _mix_could_explain(state, steps, stream, since)
    unsure = by_mix and (view.excess or steps.end - since < HOUR)
    if view.lacking and (unsure or not lasts(steps, stream, since, healthy)):
        # With no excess at all, there is no point in asking again soon.
        state.stakes[:, metric, slot] *= np.exp(-2 * view.lacking * (not view.excess))
        return
    if by_mix and not steps.labels.representative:
        state.stakes[:, metric, slot] = 0  # these labels say nothing of the class mix
        return
    trials, hits = steps.since(since).counts[[metric, HITS], slot]
    state.pending_trials[stream], state.pending_errors[stream] = trials, trials - hits
    state.firing[stream], state.by_mix[stream] = 1, by_mix
    state.pending_since[stream], state.stakes[:, metric, slot] = since, 0
    set_recovery(state, stream, tolerance)


def _mix_could_explain(state: DropState, steps: Steps, stream: Stream, since: int) -> bool:
    """Precision also falls when the class's own recall does, and that is the model's doing."""
    metric, slot = stream
    if metric == ACTUAL:
        return labelling_changed(steps, slot, since)
    return not state.firing[ACTUAL, slot] or bool(state.by_mix[ACTUAL, slot])


def _second_view(
    state: DropState, steps: Steps, stream: Stream, since: int, given: Reference
) -> SecondView:
    usual = 1 - usual_value(state, stream)
    return second_view(steps, stream, since, usual, given, state.dispersion)


def confirm_recovery(state: DropState, steps: Steps, stream: Stream) -> None:
    """A sorted batch has a stretch of nothing but hits, so there the calm must outlast it."""
    if steps.end - state.calm_since[stream] > DAY or not is_sorted(steps, stream):
        stop_firing(state, steps, stream)
    else:
        state.calm_needed[stream] *= 1.25  # so that it is not asked again at every step


def reconsider_mix(state: DropState, steps: Steps, given: Reference) -> None:
    """A fall that the mix explained becomes a drop once there are too many errors for that."""
    for metric, slot in np.argwhere(state.by_mix).tolist():
        since = int(state.pending_since[metric, slot])
        view = _second_view(state, steps, (metric, slot), since, given)
        state.by_mix[metric, slot] = not view.excess or view.lacking > 0


def _take_as_healthy(state: DropState, steps: Steps, stream: Stream) -> None:
    """A baseline that ends within a sorted batch lacks that batch's errors.

    So it takes these, and goes on learning until one batch is a small part of it.
    """
    state.settles_at[stream] = state.born[stream] + LONGEST_BATCH
    state.cleared_trials[stream] += state.pending_trials[stream]
    state.cleared_errors[stream] += state.pending_errors[stream]
    state.stakes[:, stream[0], stream[1]] = 0
    stop_firing(state, steps, stream)
