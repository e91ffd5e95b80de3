"""Each stream's healthy error rate: learned, inherited from another version, or given."""

from types import EllipsisType

import numpy as np

from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.detector import ENOUGH, SMALL_FALL, DetectorState, learn_level, upper_bound
from prmonitor._alerts.state import per_stream
from prmonitor._alerts.steps import Stream
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY
from prmonitor._stats.metrics import ACTUAL, HITS, PREDICTED
from prmonitor._stats.outcomes import Outcomes

_FROZEN_AT = 50_000  # trials, once it is no longer young: a slow decay must not drag it down


class BaselineState(DetectorState):
    born: Floats = per_stream()
    own_trials: Floats = per_stream()
    own_errors: Floats = per_stream()
    given_trials: Floats = per_stream()  # inherited, or from a reference file
    given_errors: Floats = per_stream()
    inherited_from: Floats = per_stream()  # if inherited: 1 + that version's place in `versions`
    young_until: Floats = per_stream()  # until then, the daily swing or a sorted batch is unknown
    busy: Floats = per_stream()  # healthy trials, halved at each epoch
    seeded: Floats = per_stream()  # whether the reference has been looked at
    accepted: Floats = per_stream()
    fell_from: Floats = per_stream()  # if it fires for a further fall: the value before that
    settled_from: Floats = per_stream()  # the value that it had before any fall settled
    known: Floats = per_stream()  # 0 for the recall of a class that is new to the model
    new_class: Floats = per_stream()  # it fires as that
    # The error rate of all classes together, and the worst that is healthy for a new one.
    pooled_rate: float = 1
    new_class_rate: float = 1
    versions: tuple[str, ...] = ()
    reference: str = ""  # the fingerprint of the one that seeded the streams


def learn(state: BaselineState, now: int) -> None:
    """Adds the counts that were found healthy to the baselines, and to the recent levels."""
    state.own_trials, state.own_errors = _own(state)
    state.busy = state.busy / 2 + state.cleared_trials
    learn_level(state, now)
    if np.count_nonzero(state.settled_from):  # such a baseline follows its stream back up
        rate = state.own_errors / np.maximum(state.own_trials, 1)
        better = upper_bound(state.level_trials, state.level_errors) < rate
        adopt_level(state, better & (1 - rate < state.settled_from) & (state.firing == 0))


def keep_cleared(state: BaselineState, stream: Stream) -> None:
    """For one that is about to fire: its baseline takes the healthy counts that are still due."""
    trials, errors = _own(state)
    state.own_trials[stream], state.own_errors[stream] = trials[stream], errors[stream]
    state.cleared_trials[stream] = state.cleared_errors[stream] = 0


def adopt_level(state: BaselineState, streams: Bools) -> None:
    state.own_trials[streams] = state.level_trials[streams]
    state.own_errors[streams] = state.level_errors[streams]
    state.given_trials[streams] = state.given_errors[streams] = state.inherited_from[streams] = 0


def expect_of_new_classes(state: BaselineState, now: int) -> None:
    """After a model's first day, a class with no past is held to what the others achieve.

    It may be as bad as the worst of them, or a small fall below them all.
    """
    learned = state.own_trials >= ENOUGH
    young = state.new_class_rate == 1
    state.known[learned | (young & (state.seen_at > 0))] = state.known[PREDICTED] = 1
    trials, errors = (
        each[ACTUAL, learned[ACTUAL]] for each in (state.own_trials, state.own_errors)
    )
    if len(trials) and now >= state.born[learned].min() + DAY:
        state.pooled_rate = float(errors.sum() / trials.sum())
        lowest = min(SMALL_FALL * (1 - state.pooled_rate), (1 - errors / trials).min())
        state.new_class_rate = 1 - float(lowest)


def is_new(state: BaselineState) -> Bools:
    new: Bools = (state.known == 0) & (state.given_trials == 0) & (state.new_class_rate < 1)
    new[PREDICTED] = False
    return new


def worst_healthy_rate(
    state: BaselineState, streams: Ints, tolerance: Floats | float, design_effect: float
) -> Floats:
    """The error rate up to which each of these is healthy; 1 while it has no baseline."""
    trials = np.array([state.own_trials.take(streams), state.given_trials.take(streams)])
    errors = np.array([state.own_errors.take(streams), state.given_errors.take(streams)])
    slack = np.where(state.young_until.take(streams) > state.learned_at, 2 * tolerance, tolerance)
    bounds = upper_bound(trials / design_effect, errors / design_effect)
    rate: Floats = np.minimum(np.minimum(bounds[0], bounds[1]) + slack, 1)
    return np.where(is_new(state).take(streams), state.new_class_rate, rate)


def in_force(
    state: BaselineState, streams: Stream | Bools | EllipsisType = ...
) -> tuple[Floats, Floats, Floats]:
    """Each baseline's trials, errors and origin. It is the stream's own once that is no worse."""
    learned = state.own_trials[streams], state.own_errors[streams]
    given = state.given_trials[streams], state.given_errors[streams]
    own = (upper_bound(*learned) <= upper_bound(*given)) & ((learned[0] > 0) | (given[0] == 0))
    trials, errors = np.where(own, learned, given)
    return trials, errors, state.inherited_from[streams] * ~own


def seed(state: BaselineState, index: SeriesIndex, reference: Reference) -> None:
    """A changed reference is given to every stream, but for those with an accepted new normal."""
    wanting = index.used & ((state.seeded[0] == 0) | (state.reference != reference.fingerprint))
    state.reference = reference.fingerprint
    if np.count_nonzero(wanting):
        state.seeded[:, wanting] = 1
        for series in (
            np.flatnonzero(wanting & (state.accepted[0] == 0)).tolist() if reference else ()
        ):
            segment, name = index.key(series)
            if given := reference.get(segment.groups, {}).get(name):
                state.given_trials[:, series] = given[:HITS]
                state.given_errors[:, series] = state.given_trials[:, series] - given[HITS]
                state.young_until[:, series] = state.inherited_from[:, series] = 0


def begin(state: BaselineState, seen: Outcomes, ends: Ints, step: int, index: SeriesIndex) -> None:
    """A class that is new to a version takes the baseline that it has in another, if any."""
    new = seen.first & (seen.get(state.born) == 0)
    if np.count_nonzero(new):
        series, entry = np.unique(seen.stream[new] % len(index), return_inverse=True)
        born = np.full(len(series), ends[-1])
        np.minimum.at(born, entry, ends[seen.step[new]])
        state.born[:, series], state.pending_since[:, series] = born, born - step
        state.young_until[:, series] = (born + DAY) * (
            state.given_trials[:, series].sum(axis=0) == 0
        )
        if index.version_index.any():
            _inherit(state, series.tolist(), index)


def _inherit(state: BaselineState, new: list[int], index: SeriesIndex) -> None:
    trials, errors, origin = in_force(state)
    # The busiest version comes last, and so is the one that stays in `source_of`.
    busy, known = (
        np.bincount(index.version_index, x.sum(axis=0)) for x in (state.busy, state.own_trials)
    )
    able = np.flatnonzero(state.own_trials.any(axis=0))
    able = able[np.lexsort((known[index.version_index[able]], busy[index.version_index[able]]))]
    source_of = dict(zip(index.class_index[able].tolist(), able.tolist(), strict=True))
    inheriting = [series for series in new if index.class_index[series] in source_of]
    sources = [source_of[index.class_index[series]] for series in inheriting]
    versions = [index.key(source)[0].version for source in sources]
    state.versions = tuple(dict.fromkeys([*state.versions, *versions]))
    named = np.array([state.versions.index(version) + 1 for version in versions])
    state.inherited_from[:, inheriting] = np.where(
        origin[:, sources] > 0, origin[:, sources], named
    )
    state.given_trials[:, inheriting], state.given_errors[:, inheriting] = (
        trials[:, sources],
        errors[:, sources],
    )
    state.young_until[:, inheriting] = state.young_until[:, sources]


def grown_at(state: BaselineState) -> Floats:
    until: Floats = np.maximum(state.born + DAY, state.young_until)
    return until


def _own(state: BaselineState) -> tuple[Floats, Floats]:
    learning = (state.own_trials < _FROZEN_AT) | (grown_at(state) > state.learned_at)
    learning &= state.firing == 0
    return (
        state.own_trials + state.cleared_trials * learning,
        state.own_errors + state.cleared_errors * learning,
    )
