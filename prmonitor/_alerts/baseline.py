"""Each stream's healthy error rate: learned, inherited from another version, or given."""

from types import EllipsisType

import numpy as np

from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.detector import DetectorState
from prmonitor._alerts.state import per_stream
from prmonitor._alerts.steps import Stream
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY
from prmonitor._stats.metrics import HITS
from prmonitor._stats.outcomes import Outcomes

_FROZEN_AT = 10_000  # trials, once it is no longer young: a slow decay must not drag it down


class BaselineState(DetectorState):
    born: Floats = per_stream()
    own_trials: Floats = per_stream()
    own_errors: Floats = per_stream()
    given_trials: Floats = per_stream()  # inherited, or from a reference file
    given_errors: Floats = per_stream()
    inherited_from: Floats = per_stream()  # if inherited: 1 + that version's place in `versions`
    settles_at: Floats = per_stream()  # until then, the daily swing or a sorted batch is unknown
    busy: Floats = per_stream()  # healthy trials, halved at each epoch
    seeded: Floats = per_stream()  # whether the reference has been looked at
    accepted: Floats = per_stream()
    versions: tuple[str, ...] = ()
    reference: str = ""  # the fingerprint of the one that seeded the streams
    learned_at: int = 0


def learn(state: BaselineState, now: int) -> None:
    state.own_trials, state.own_errors = _own(state)
    state.busy = state.busy / 2 + state.cleared_trials
    state.cleared_trials[:] = state.cleared_errors[:] = 0
    state.learned_at = now


def worst_healthy_rate(
    state: BaselineState, streams: Ints, tolerance: float, design_effect: float
) -> Floats:
    """The error rate up to which each of these is healthy; 1 while it has no baseline."""
    trials = np.array([state.own_trials.take(streams), state.given_trials.take(streams)])
    errors = np.array([state.own_errors.take(streams), state.given_errors.take(streams)])
    slack = np.where(state.settles_at.take(streams) > state.learned_at, 2 * tolerance, tolerance)
    bounds = _upper_bound(trials / design_effect, errors / design_effect)
    rate: Floats = np.minimum(np.minimum(bounds[0], bounds[1]) + slack, 1)
    return rate


def in_force(
    state: BaselineState, streams: Stream | Bools | EllipsisType = ...
) -> tuple[Floats, Floats, Floats]:
    """Each baseline's trials, errors and origin. It is the stream's own once that is no worse."""
    learned = state.own_trials[streams], state.own_errors[streams]
    given = state.given_trials[streams], state.given_errors[streams]
    own = (_upper_bound(*learned) <= _upper_bound(*given)) & ((learned[0] > 0) | (given[0] == 0))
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
                state.settles_at[:, series] = state.inherited_from[:, series] = 0


def begin(state: BaselineState, seen: Outcomes, ends: Ints, step: int, index: SeriesIndex) -> None:
    """A class that is new to a version takes the baseline that it has in another, if any."""
    new = seen.first & (seen.get(state.born) == 0)
    if np.count_nonzero(new):
        series, entry = np.unique(seen.stream[new] % len(index), return_inverse=True)
        born = np.full(len(series), ends[-1])
        np.minimum.at(born, entry, ends[seen.step[new]])
        state.born[:, series], state.pending_since[:, series] = born, born - step
        state.settles_at[:, series] = (born + DAY) * (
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
    state.settles_at[:, inheriting] = state.settles_at[:, sources]


def young_until(state: BaselineState) -> Floats:
    until: Floats = np.maximum(state.born + DAY, state.settles_at)
    return until


def _own(state: BaselineState) -> tuple[Floats, Floats]:
    learning = (state.own_trials < _FROZEN_AT) | (young_until(state) > state.learned_at)
    return (
        state.own_trials + state.cleared_trials * learning,
        state.own_errors + state.cleared_errors * learning,
    )


def _upper_bound(trials: Floats, errors: Floats) -> Floats:
    """Wilson's at z = 3, written so that no trials give 1."""
    spread = 3 * np.sqrt(errors * (trials - errors) / np.maximum(trials, 1e-9) + 2.25)
    bounds: Floats = (errors + 4.5 + spread) / (trials + 9)
    return bounds
