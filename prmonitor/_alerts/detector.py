"""A mixture of Shiryaev-Roberts detectors on error counts, for many streams and steps at once.

Each detector bets that errors have become `rho` times as likely as the worst healthy rate. While
they have not, the stakes can only reach 1 once per `false_alarm_every` on average, for all of a
model's streams together. docs/alerting.md has the formulas.
"""

from typing import NamedTuple

import numpy as np

from prmonitor._alerts.outcomes import Outcomes
from prmonitor._alerts.rule import RuleState
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY

_RHO = np.array([[1.5], [3], [8], [32]])
_LOG_RHO = np.log(_RHO)
_MOST_STAKES = np.log(1000)


class DetectorState(RuleState):
    layers = {"stakes": len(_RHO)}
    stakes: Floats
    seen_at: Floats  # by `clock`
    spent: Floats  # steps of the last day's worth that earlier batches have used
    pending_trials: Floats  # since the stream last looked healthy, or since it began to fire
    pending_errors: Floats
    pending_since: Floats
    cleared_trials: Floats  # found healthy, and yet to join the baseline
    cleared_errors: Floats
    calm: Floats  # while it fires: the errors spared, against the rate `recovered_below`
    recovered_below: Floats
    calm_needed: Floats
    clock: float = 0  # the model's, but that no silence counts for over a day


class Terms(NamedTuple):
    healthy: Floats  # for each entry, the worst healthy error rate
    stake: float  # what a stream may bet for each millisecond
    dispersion: float
    step: int


class Course(NamedTuple):
    """The state after each entry, right up to each stream's first turn."""

    clock: Floats  # after each step
    spent: Floats
    log_stakes: Floats
    calm: Floats
    fires: Bools
    recovers: Bools


def follow(state: DetectorState, seen: Outcomes, gaps: Ints, terms: Terms) -> Course:
    clock = state.clock + np.minimum(gaps, DAY).cumsum(dtype=np.float64)
    at = clock[seen.step]
    last_seen = seen.get(state.seen_at)
    last_seen = np.where(last_seen > 0, last_seen, at - np.minimum(gaps[seen.step], DAY))
    elapsed = np.maximum(at - seen.previous(at, last_seen), 1)
    weight, spent = _weigh(state, seen, elapsed, terms.step)
    log_stakes = _bet(state, seen, np.minimum(elapsed, 2 * DAY) * terms.stake, weight, terms)
    firing = seen.get(state.firing) > 0
    fires = (np.exp(np.minimum(log_stakes, 1)).sum(axis=0) >= 1) & (seen.errors > 0) & ~firing
    calm, recovers = np.zeros_like(at), firing
    if firing.any():
        spared = np.minimum(seen.trials * seen.get(state.recovered_below) - seen.errors, 2 * weight)
        calm = seen.floored_sum(spared * firing, seen.get(state.calm))
        recovers = firing & (calm >= seen.get(state.calm_needed))
    return Course(clock, spent, log_stakes, calm, fires, recovers)


def advance(state: DetectorState, seen: Outcomes, ends: Ints, terms: Terms, course: Course) -> None:
    state.clock = float(course.clock[-1])
    quiet = seen.get(state.firing) == 0
    seen.put(state.seen_at, course.clock[seen.step])
    seen.put(state.spent, course.spent)
    seen.put(state.calm, course.calm)
    stakes = np.exp(np.minimum(course.log_stakes[:, seen.last], _MOST_STAKES)) * quiet[seen.last]
    state.stakes.reshape(len(_RHO), -1)[:, seen.streams] = stakes
    _clear(state, seen, ends, terms.healthy, quiet & ~course.fires)


def firing_rate(healthy: Floats) -> Floats:
    """The error rate above which the most patient detector gains, and so fires in the end."""
    rate: Floats = np.log1p(healthy * (_RHO.min() - 1)) / _LOG_RHO.min()
    return rate


def _weigh(
    state: DetectorState, seen: Outcomes, elapsed: Floats, step: int
) -> tuple[Floats, Floats]:
    """How many steps each stands for: few for a burst of retries, many for a nightly batch."""
    wanted = np.maximum(seen.trials / 50, 1)
    spent = seen.floored_sum(seen.previous(wanted, 0) - elapsed / step, seen.get(state.spent))
    return np.maximum(np.minimum(DAY / step - spent, wanted), 1), spent + wanted


def _bet(
    state: DetectorState, seen: Outcomes, stake: Floats, weight: Floats, terms: Terms
) -> Floats:
    """`R = (R + stake) · exp(evidence)` at each entry, in logarithms and as a running sum."""
    evidence = seen.errors * _LOG_RHO - seen.trials * np.log1p(terms.healthy * (_RHO - 1))
    evidence = np.minimum(
        np.maximum(evidence / terms.dispersion, -300), 3 * np.minimum(weight, 100)
    )
    gained = seen.running(np.add, evidence)
    held = state.stakes.reshape(len(_RHO), -1)[:, seen.stream] * seen.first
    placed = np.log(held + stake / len(_RHO)) - (gained - evidence)
    log_stakes: Floats = gained + seen.running(np.logaddexp, placed)
    return log_stakes


def _clear(state: DetectorState, seen: Outcomes, ends: Ints, healthy: Floats, quiet: Bools) -> None:
    """Counts are pending until, taken together, they are no worse than healthy."""
    before = seen.get(state.pending_trials), seen.get(state.pending_errors)
    excess = seen.floored_sum(seen.errors - healthy * seen.trials, before[1] - healthy * before[0])
    cleared = quiet & (excess <= 0)
    for new, held, pending, done in (
        (seen.trials, before[0], state.pending_trials, state.cleared_trials),
        (seen.errors, before[1], state.pending_errors, state.cleared_errors),
    ):
        left = seen.since(new, held, cleared)
        seen.add(done, new + held * seen.first - left * seen.last)
        seen.put(pending, left)
    state.pending_since.put(seen.stream[cleared], ends[seen.step[cleared]])
