"""What the drop rule remembers, and how one of its alerts comes to an end."""

import numpy as np

from prmonitor._alerts import baseline
from prmonitor._alerts.baseline import BaselineState
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._events.columns import Bools, Floats


class DropState(BaselineState):
    by_mix: Floats  # it fires, but as the rule `mix`
    calm_since: Floats
    normal_since: Floats  # an accepted incident's levels lie between this and the next
    normal_until: Floats
    streams: int = 1  # how many share the false alarms, in this epoch
    dispersion: float = 1


def stop_firing(state: DropState, steps: Steps, stream: Stream) -> None:
    for array in (
        state.firing,
        state.by_mix,
        state.calm,
        state.pending_trials,
        state.pending_errors,
    ):
        array[stream] = 0
    state.pending_since[stream] = steps.end


def set_recovery(state: DropState, streams: Stream | Bools, tolerance: float) -> None:
    """It ends only when it is surely nearer its baseline than its fallen level, and healthy."""
    trials, errors, _ = baseline.in_force(state, streams)
    usual = errors / np.maximum(trials, 1)
    fallen = state.pending_errors[streams] / np.maximum(state.pending_trials[streams], 1)
    fallen = np.maximum(fallen, usual + 0.04)
    flat = np.arange(state.firing.size).reshape(state.firing.shape)[streams]
    healthy = baseline.worst_healthy_rate(state, flat, tolerance, state.dispersion)
    state.recovered_below[streams] = line = np.minimum(healthy, (usual + fallen) / 2)
    state.calm_needed[streams] = np.clip(
        5 * state.dispersion * line * (1 - line) / (fallen - line), 10, 60
    )
