"""A mixture of Shiryaev-Roberts detectors on error counts, for many streams at once.

Each detector bets that errors have become `rho` times as likely as the worst healthy rate. While
they have not, the stakes can only reach 1 once per `false_alarm_every` on average, for all of a
model's streams together. docs/alerting.md has the formulas.
"""

import numpy as np

from prmonitor._alerts.rule import RuleState
from prmonitor._config.alerts import Drop
from prmonitor._events.arrays import Bools, Floats
from prmonitor._events.time import DAY

_RHO = np.array([1.5, 3, 8, 32]).reshape(-1, 1, 1)
_LOG_RHO = np.log(_RHO)
_FROZEN_AT = 10_000


class DropState(RuleState):
    layers = {"stakes": len(_RHO)}
    stakes: Floats
    spent: Floats  # steps of the last day's worth that earlier batches have used
    calm: Floats  # evidence of recovery
    pending_trials: Floats  # not yet known to be healthy
    pending_errors: Floats
    pending_since: Floats
    own_trials: Floats
    own_errors: Floats
    born: Floats
    given_trials: Floats  # inherited, or from a reference file
    given_errors: Floats
    settles_at: Floats
    seeded: Floats
    accepted: Floats
    reference: str = ""  # the fingerprint of the one that seeded the streams


def update(
    state: DropState,
    trials: Floats,
    errors: Floats,
    live: Bools,
    *,
    streams: int,
    now: int,
    gap: int,
    step: int,
    settings: Drop,
) -> None:
    """Takes one step's counts. `gap` is the time since the last step that had any."""
    healthy = worst_healthy_rate(state, now, settings.tolerance)
    weight = _weigh(state, trials, gap, step)
    stake = min(gap, DAY) / (settings.false_alarm_every * max(streams, 1) * len(_RHO))
    firing = state.firing > 0
    fires = _bet(state, trials, errors, healthy, weight, stake) & (errors > 0) & live & ~firing
    quiet = live & ~(firing | fires)
    state.stakes *= quiet
    if firing.any():
        firing = _recover(state, firing, np.minimum(2 * weight, trials * healthy - errors), now)
    state.firing[:] = firing | fires
    _learn(state, trials, errors, healthy, quiet, now)


def _weigh(state: DropState, trials: Floats, gap: int, step: int) -> Floats:
    """How many steps this one stands for: few for a burst of retries, many for a nightly batch."""
    spent = np.maximum(state.spent - gap / step, 0)
    weight: Floats = np.maximum(np.minimum(DAY / step - spent, trials / 50), 1)
    state.spent = np.minimum(spent + weight * (trials > 0), DAY / step)
    return weight


def _bet(
    state: DropState, trials: Floats, errors: Floats, healthy: Floats, weight: Floats, stake: float
) -> Bools:
    evidence = errors * _LOG_RHO - trials * np.log1p(healthy * (_RHO - 1))
    state.stakes += stake
    state.stakes *= np.exp(np.minimum(evidence, 3 * np.minimum(weight, 100)))
    won: Bools = state.stakes.sum(axis=0) >= 1
    return won


def _recover(state: DropState, firing: Bools, errors_spared: Floats, now: int) -> Bools:
    """Returns the streams that still fire."""
    calm = np.maximum(state.calm + errors_spared, 0)
    state.pending_since[firing & (calm >= 10)] = now
    firing = firing & (calm < 10)
    state.calm = calm * firing
    return firing


def _learn(
    state: DropState, trials: Floats, errors: Floats, healthy: Floats, quiet: Bools, now: int
) -> None:
    trials, errors = (
        (state.pending_trials + trials) * quiet,
        (state.pending_errors + errors) * quiet,
    )
    cleared = quiet & (errors <= healthy * trials)
    learned = cleared & ((state.own_trials < _FROZEN_AT) | (state.born > now - DAY))
    state.own_trials += trials * learned
    state.own_errors += errors * learned
    state.pending_trials, state.pending_errors = trials * ~cleared, errors * ~cleared
    state.pending_since[cleared] = now


def worst_healthy_rate(state: DropState, now: int, tolerance: float) -> Floats:
    """The error rate up to which a stream is healthy; 1 while it has no baseline."""
    own, given = _upper_bounds(state)
    # Until a whole day has been seen, the daily wobble is unknown.
    slack = np.where(state.settles_at > now, 2 * tolerance, tolerance)
    rate: Floats = np.minimum(np.minimum(own, given) + slack, 1)
    return rate


def baseline(state: DropState) -> tuple[Floats, Floats]:
    """The trials and errors in force: a stream's own, once they are surely no worse."""
    own, given = _upper_bounds(state)
    adopted = (own <= given) & ((state.own_trials > 0) | (state.given_trials == 0))
    return (
        np.where(adopted, state.own_trials, state.given_trials),
        np.where(adopted, state.own_errors, state.given_errors),
    )


def firing_rate(healthy: Floats) -> Floats:
    """The error rate above which the most patient detector gains, and so fires in the end."""
    rate: Floats = np.log1p(healthy * (_RHO.min() - 1)) / _LOG_RHO.min()
    return rate


def _upper_bounds(state: DropState) -> Floats:
    """Wilson's at z = 3, written so that no trials give 1."""
    trials = np.array([state.own_trials, state.given_trials])
    errors = np.array([state.own_errors, state.given_errors])
    spread = 3 * np.sqrt(errors * (trials - errors) / np.maximum(trials, 1) + 2.25)
    bounds: Floats = (errors + 4.5 + spread) / (trials + 9)
    return bounds
