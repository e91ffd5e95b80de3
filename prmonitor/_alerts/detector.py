"""A mixture of Shiryaev-Roberts detectors on error counts, for many streams at once.

Each detector bets that errors have become `rho` times as likely as the worst healthy rate. While
they have not, the stakes can only reach 1 once per `false_alarm_every` on average, for all of a
model's streams together. docs/alerting.md has the formulas.
"""

import numpy as np

from prmonitor._alerts.rule import FIRING
from prmonitor._config.alerts import Drop
from prmonitor._events.arrays import Bools, Floats
from prmonitor._events.time import DAY

# Rows of the state. They are stored, so new ones go at the end.
STAKES = slice(1, 5)
SPENT = 5  # steps of the last day's worth that earlier batches have used
CALM = 6  # evidence of recovery
PENDING_TRIALS, PENDING_ERRORS, PENDING_SINCE = 7, 8, 9  # not yet known to be healthy
OWN_TRIALS, OWN_ERRORS, BORN = 10, 11, 12
GIVEN_TRIALS, GIVEN_ERRORS, SETTLES_AT = 13, 14, 15  # inherited, or from a reference file
SEEDED, ACCEPTED = 16, 17
ROWS = 18

_OWN_AND_GIVEN_TRIALS = slice(OWN_TRIALS, GIVEN_TRIALS + 1, 3)
_OWN_AND_GIVEN_ERRORS = slice(OWN_ERRORS, GIVEN_ERRORS + 1, 3)
_RHO = np.array([1.5, 3, 8, 32]).reshape(-1, 1, 1)
_LOG_RHO = np.log(_RHO)
_FROZEN_AT = 10_000


def update(
    state: Floats,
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
    present, firing = trials > 0, state[FIRING] > 0

    # A step's evidence is capped by the time that it stands for, so that a burst of retries
    # counts for little and a nightly batch for much.
    spent = np.maximum(state[SPENT] - gap / step, 0)
    weight = np.maximum(np.minimum(DAY / step - spent, trials / 50), 1)
    state[SPENT] = np.minimum(spent + weight * present, DAY / step)

    stake = min(gap, DAY) / (settings.false_alarm_every * max(streams, 1) * len(_RHO))
    evidence = errors * _LOG_RHO - trials * np.log1p(healthy * (_RHO - 1))
    np.minimum(evidence, 3 * np.minimum(weight, 100), out=evidence)
    stakes = state[STAKES]
    stakes += stake
    stakes *= np.exp(evidence, out=evidence)
    fires = (stakes.sum(axis=0) >= 1) & (errors > 0) & live & ~firing
    quiet = live & ~(firing | fires)
    stakes *= quiet

    if firing.any():
        calm = np.maximum(state[CALM] + np.minimum(2 * weight, trials * healthy - errors), 0)
        state[PENDING_SINCE][firing & (calm >= 10)] = now
        firing &= calm < 10
        state[CALM] = calm * firing
    state[FIRING] = firing | fires

    pending = state[PENDING_TRIALS : PENDING_ERRORS + 1]
    pending[0] += trials
    pending[1] += errors
    pending *= quiet
    cleared = quiet & (pending[1] <= healthy * pending[0])
    learning = (state[OWN_TRIALS] < _FROZEN_AT) | (state[BORN] > now - DAY)
    state[OWN_TRIALS : OWN_ERRORS + 1] += pending * (cleared & learning)
    pending *= ~cleared
    state[PENDING_SINCE][cleared] = now


def worst_healthy_rate(state: Floats, now: int, tolerance: float) -> Floats:
    """The error rate up to which a stream is healthy; 1 while it has no baseline."""
    own, given = _upper_bounds(state)
    # Until a whole day has been seen, the daily wobble is unknown.
    slack = np.where(state[SETTLES_AT] > now, 2 * tolerance, tolerance)
    rate: Floats = np.minimum(np.minimum(own, given) + slack, 1)
    return rate


def baseline(state: Floats) -> tuple[Floats, Floats]:
    """The trials and errors in force: a stream's own, once they are surely no worse."""
    own, given = _upper_bounds(state)
    adopted = (own <= given) & ((state[OWN_TRIALS] > 0) | (state[GIVEN_TRIALS] == 0))
    return (
        np.where(adopted, state[OWN_TRIALS], state[GIVEN_TRIALS]),
        np.where(adopted, state[OWN_ERRORS], state[GIVEN_ERRORS]),
    )


def firing_rate(healthy: Floats) -> Floats:
    """The error rate above which the most patient detector gains, and so fires in the end."""
    rate: Floats = np.log1p(healthy * (_RHO.min() - 1)) / _LOG_RHO.min()
    return rate


def _upper_bounds(state: Floats) -> Floats:
    """Wilson's at z = 3, written so that no trials give 1."""
    trials, errors = state[_OWN_AND_GIVEN_TRIALS], state[_OWN_AND_GIVEN_ERRORS]
    spread = 3 * np.sqrt(errors * (trials - errors) / np.maximum(trials, 1) + 2.25)
    bounds: Floats = (errors + 4.5 + spread) / (trials + 9)
    return bounds
