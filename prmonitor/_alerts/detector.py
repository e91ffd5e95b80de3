"""A mixture of Shiryaev-Roberts detectors on error counts, for many streams and steps at once.

Each detector tests whether errors have become `rho` times as likely as the worst healthy rate.
While they have not, the statistic reaches 1 only once per `false_alarm_every` on average, for all
of a model's streams together. It is an e-detector (Shin, Ramdas and Rinaldo, 2023), and
docs/methods.md has the formulas. A CUSUM of the errors spared tells when a stream has recovered.
"""

from typing import NamedTuple

import numpy as np

from prmonitor._alerts.rule import RuleState
from prmonitor._alerts.state import per_stream
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY
from prmonitor._stats.outcomes import Outcomes

_RHO = np.array([[1.5], [3], [8], [32]])
_LOG_RHO = np.log(_RHO)
_MOST_STATISTIC = np.log(1000)
_LEVEL_HALF_LIFE, _LEVEL_KEEPS = 3 * DAY, 200  # it forgets no further than so many trials
ENOUGH = 30  # trials
SMALL_FALL = 0.75  # what such a fall keeps of its baseline


class DetectorState(RuleState):
    statistic: Floats = per_stream(len(_RHO))
    seen_at: Floats = per_stream()  # by `clock`
    spent: Floats = per_stream()  # of the last day's steps, those that earlier batches have used
    pending_trials: Floats = per_stream()  # since it last looked healthy
    pending_errors: Floats = per_stream()
    pending_since: Floats = per_stream()
    cleared_trials: Floats = per_stream()  # found healthy, and yet to join the baseline
    cleared_errors: Floats = per_stream()
    recovery: Floats = per_stream()  # while it fires: the errors spared, against the next
    recovered_below: Floats = per_stream()
    recovery_needed: Floats = per_stream()
    # The recent counts, since the last fall if there was one. While a stream fires, they are the
    # baseline for a further fall.
    level_trials: Floats = per_stream()
    level_errors: Floats = per_stream()
    fell_at: Floats = per_stream()  # the onset of the fall that fires
    fired_at: Floats = per_stream()
    settled_at: Floats = per_stream()
    learned_at: int = 0
    clock: float = 0  # the model's, but that no silence counts for over a day


class Terms(NamedTuple):
    healthy: Floats  # for each entry, the worst healthy error rate
    budget: float  # the false alarms that a stream may have in each millisecond
    design_effect: float
    step: int


class Course(NamedTuple):
    """The state after each entry, right up to each stream's first turn."""

    clock: Floats  # after each step
    spent: Floats
    log_statistic: Floats
    recovery: Floats
    fires: Bools
    recovers: Bools


def follow(state: DetectorState, seen: Outcomes, gaps: Ints, terms: Terms) -> Course:
    clock = state.clock + np.minimum(gaps, DAY).cumsum(dtype=np.float64)
    at = clock[seen.step]
    last_seen = seen.get(state.seen_at)
    last_seen = np.where(last_seen > 0, last_seen, at - np.minimum(gaps[seen.step], DAY))
    elapsed = np.maximum(at - seen.previous(at, last_seen), 1)
    weight, spent = _weigh(state, seen, elapsed, terms.step)
    log_statistic = _statistic(
        state, seen, np.minimum(elapsed, 2 * DAY) * terms.budget, weight, terms
    )
    firing = seen.get(state.firing) > 0
    fires = (np.exp(np.minimum(log_statistic, 1)).sum(axis=0) >= 1) & (seen.errors > 0)
    recovery, recovers = np.zeros_like(at), firing
    if np.count_nonzero(firing):
        spared = np.minimum(seen.trials * seen.get(state.recovered_below) - seen.errors, 2 * weight)
        recovery = seen.floored_sum(spared * firing, seen.get(state.recovery))
        recovers = firing & (recovery >= seen.get(state.recovery_needed))
    return Course(clock, spent, log_statistic, recovery, fires, recovers)


def advance(state: DetectorState, seen: Outcomes, ends: Ints, terms: Terms, course: Course) -> None:
    state.clock = float(course.clock[-1])
    seen.put(state.seen_at, course.clock[seen.step])
    seen.put(state.spent, course.spent)
    seen.put(state.recovery, course.recovery)
    statistic = np.exp(np.minimum(course.log_statistic[:, seen.last], _MOST_STATISTIC))
    state.statistic.reshape(len(_RHO), -1)[:, seen.streams] = statistic
    _clear(state, seen, ends, terms.healthy, ~course.fires)


def start_firing(
    state: DetectorState, stream: tuple[int, int], counts: Floats, since: int, now: int
) -> None:
    """`counts` are the trials and errors since the onset."""
    stop_firing(state, stream, now)
    state.level_trials[stream], state.level_errors[stream] = counts
    state.firing[stream], state.fell_at[stream], state.fired_at[stream] = 1, since, now


def stop_firing(state: DetectorState, streams: tuple[int, int] | Bools, now: int) -> None:
    for array in (state.firing, state.recovery, state.pending_trials, state.pending_errors):
        array[streams] = 0
    state.pending_since[streams] = now
    state.statistic[:, *np.index_exp[streams]] = 0


def learn_level(state: DetectorState, now: int) -> None:
    """Takes in the counts that have been cleared."""
    kept = np.maximum(
        0.5 ** (max(now - state.learned_at, 0) / _LEVEL_HALF_LIFE),
        _LEVEL_KEEPS / np.maximum(state.level_trials, _LEVEL_KEEPS),
    )
    state.level_trials = kept * state.level_trials + state.cleared_trials
    state.level_errors = kept * state.level_errors + state.cleared_errors
    state.cleared_trials[:] = state.cleared_errors[:] = 0
    state.learned_at = now


def settles(state: DetectorState, usual: Floats, fired_by: int) -> Bools:
    """The streams that have fired since that time, for a small fall from their usual value."""
    small = state.level_trials - state.level_errors >= SMALL_FALL * usual * state.level_trials
    lasted = (state.fired_at <= fired_by) & (state.level_trials >= ENOUGH)
    settled: Bools = (state.firing > 0) & small & lasted
    return settled


def worst_unchanged_rate(
    state: DetectorState, streams: Ints, tolerance: float, design_effect: float
) -> Floats:
    """The error rate up to which each of these, which fire, has fallen no further."""
    trials, errors = state.level_trials.take(streams), state.level_errors.take(streams)
    bound = upper_bound(trials / design_effect, errors / design_effect)
    rate: Floats = np.minimum(bound + np.maximum(tolerance, 0.1 * (1 - bound)), 1)
    return rate


def upper_bound(trials: Floats, errors: Floats) -> Floats:
    """Wilson's at z = 3, written so that no trials give 1."""
    spread = 3 * np.sqrt(errors * np.maximum(trials - errors, 0) / np.maximum(trials, 1e-9) + 2.25)
    bounds: Floats = (errors + 4.5 + spread) / (trials + 9)
    return bounds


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


def _statistic(
    state: DetectorState, seen: Outcomes, budget: Floats, weight: Floats, terms: Terms
) -> Floats:
    """`R = (R + budget) · exp(evidence)` at each entry, in logarithms and as a running sum."""
    evidence = seen.errors * _LOG_RHO - seen.trials * np.log1p(terms.healthy * (_RHO - 1))
    evidence = np.minimum(
        np.maximum(evidence / terms.design_effect, -300), 3 * np.minimum(weight, 100)
    )
    gained = seen.running(np.add, evidence)
    held = state.statistic.reshape(len(_RHO), -1)[:, seen.stream] * seen.first
    placed = np.log(held + budget / len(_RHO)) - (gained - evidence)
    log_statistic: Floats = gained + seen.running(np.logaddexp, placed)
    return log_statistic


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
