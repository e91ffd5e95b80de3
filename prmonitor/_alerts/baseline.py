"""Each stream's healthy error rate: learned, inherited from another version, or given."""

from typing import Any

import numpy as np

from prmonitor._alerts.detector import DetectorState
from prmonitor._alerts.outcomes import Outcomes
from prmonitor._alerts.reference import Reference
from prmonitor._count.slots import Layout
from prmonitor._events.columns import Floats, Ints
from prmonitor._events.time import DAY
from prmonitor._measures.confusion import HITS

_FROZEN_AT = 10_000  # trials, once it is no longer young: a slow decay must not drag it down


class BaselineState(DetectorState):
    born: Floats
    own_trials: Floats
    own_errors: Floats
    given_trials: Floats  # inherited, or from a reference file
    given_errors: Floats
    donor: Floats  # if inherited: 1 + that version's place in `donors`
    settles_at: Floats  # until then the daily wobble, or the whole of a sorted batch, is unknown
    busy: Floats  # healthy trials, halved at each epoch
    seeded: Floats  # whether the reference has been looked at
    accepted: Floats
    donors: tuple[str, ...] = ()
    reference: str = ""  # the fingerprint of the one that seeded the streams
    learned_at: int = 0


def learn(state: BaselineState, now: int) -> None:
    state.own_trials, state.own_errors = _own(state)
    state.busy = state.busy / 2 + state.cleared_trials
    state.cleared_trials[:] = state.cleared_errors[:] = 0
    state.learned_at = now


def worst_healthy_rate(
    state: BaselineState, streams: Ints, tolerance: float, dispersion: float
) -> Floats:
    """The error rate up to which each of these is healthy; 1 while it has no baseline."""
    trials = np.array([state.own_trials.take(streams), state.given_trials.take(streams)])
    errors = np.array([state.own_errors.take(streams), state.given_errors.take(streams)])
    slack = np.where(state.settles_at.take(streams) > state.learned_at, 2 * tolerance, tolerance)
    bounds = _upper_bound(trials / dispersion, errors / dispersion)
    rate: Floats = np.minimum(np.minimum(bounds[0], bounds[1]) + slack, 1)
    return rate


def in_force(state: BaselineState, streams: Any = ...) -> tuple[Floats, Floats, Floats]:
    """The trials, errors and donor of each baseline: a stream's own, once it is surely no worse."""
    learned = state.own_trials[streams], state.own_errors[streams]
    given = state.given_trials[streams], state.given_errors[streams]
    own = (_upper_bound(*learned) <= _upper_bound(*given)) & ((learned[0] > 0) | (given[0] == 0))
    trials, errors = np.where(own, learned, given)
    return trials, errors, state.donor[streams] * ~own


def seed(state: BaselineState, layout: Layout, reference: Reference, fingerprint: str) -> None:
    """A changed reference is given to every stream, but for those with an accepted new normal."""
    wanting = layout.owned & ((state.seeded[0] == 0) | (state.reference != fingerprint))
    state.reference = fingerprint
    if np.count_nonzero(wanting):
        state.seeded[:, wanting] = 1
        for slot in (
            np.flatnonzero(wanting & (state.accepted[0] == 0)).tolist() if reference else ()
        ):
            segment, name = layout.owner(slot)
            if given := reference.get(segment.groups, {}).get(name):
                state.given_trials[:, slot] = given[:HITS]
                state.given_errors[:, slot] = state.given_trials[:, slot] - given[HITS]
                state.settles_at[:, slot] = state.donor[:, slot] = 0


def begin(state: BaselineState, seen: Outcomes, ends: Ints, step: int, layout: Layout) -> None:
    """A class that is new to a version takes the baseline that it has in another, if any."""
    new = seen.first & (seen.get(state.born) == 0)
    if np.count_nonzero(new):
        slots, entry = np.unique(seen.stream[new] % len(layout), return_inverse=True)
        born = np.full(len(slots), ends[-1])
        np.minimum.at(born, entry, ends[seen.step[new]])
        state.born[:, slots], state.pending_since[:, slots] = born, born - step
        state.settles_at[:, slots] = (born + DAY) * (state.given_trials[:, slots].sum(axis=0) == 0)
        if layout.version_index.any():
            _inherit(state, slots.tolist(), layout)


def _inherit(state: BaselineState, new: list[int], layout: Layout) -> None:
    trials, errors, donor = in_force(state)
    # The busiest version comes last, and so is the one that stays in `twin_of`.
    busy, known = (
        np.bincount(layout.version_index, x.sum(axis=0)) for x in (state.busy, state.own_trials)
    )
    able = np.flatnonzero(state.own_trials.any(axis=0))
    able = able[np.lexsort((known[layout.version_index[able]], busy[layout.version_index[able]]))]
    twin_of = dict(zip(layout.class_index[able].tolist(), able.tolist(), strict=True))
    heirs = [slot for slot in new if layout.class_index[slot] in twin_of]
    twins = [twin_of[layout.class_index[slot]] for slot in heirs]
    versions = [layout.owner(twin)[0].version for twin in twins]
    state.donors = tuple(dict.fromkeys([*state.donors, *versions]))
    named = np.array([state.donors.index(version) + 1 for version in versions])
    state.donor[:, heirs] = np.where(donor[:, twins] > 0, donor[:, twins], named)
    state.given_trials[:, heirs], state.given_errors[:, heirs] = trials[:, twins], errors[:, twins]
    state.settles_at[:, heirs] = state.settles_at[:, twins]


def young_until(state: BaselineState, streams: Any = ...) -> Floats:
    until: Floats = np.maximum(state.born[streams] + DAY, state.settles_at[streams])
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
