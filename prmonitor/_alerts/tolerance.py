"""How far each stream may stray from its baseline: the less, the steadier it has been.

It cuts a stream into blocks, and learns how much their error rates differ from the baseline beyond
chance. That is on the arcsine scale, where chance depends on the number of trials alone.
"""

from typing import Self

import numpy as np

from prmonitor._alerts.baseline import BaselineState, grown_at, in_force
from prmonitor._alerts.detector import ENOUGH
from prmonitor._alerts.state import per_stream
from prmonitor._events.columns import Floats
from prmonitor._events.time import DAY, HOUR
from prmonitor._stats.arcsine import angle

WIDEST_TOLERANCE = 0.03
_FINEST, _PRIOR, _PRIOR_BLOCKS = 0.01, 0.025, 2  # the first two are angles
_FORGETTING = 0.5 ** (1 / 56)  # a block
_BUSY_TRIALS, _BUSY_SPAN = 300, 3 * HOUR  # a busy stream's blocks show its daily swing


class Tolerance(float):
    """A number from 0 to 1, or `auto`."""

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.lower() == "auto":
            return cls(AUTO)
        if not 0 <= float(text) <= 1:
            raise ValueError("expected `auto`, or a number from 0 to 1")
        return cls(text)


AUTO = Tolerance(-1)


class SteadinessState(BaselineState):
    block_trials: Floats = per_stream()
    block_errors: Floats = per_stream()
    block_began: Floats = per_stream()  # at the epoch after its first trial
    # The last block's excess variance, and 1 if there is one. It counts a block late, so that a
    # fall does not teach its own range.
    last_block: Floats = per_stream(2)
    blocks: Floats = per_stream(2)  # the same, added up over the earlier blocks
    narrowed_by: Floats = per_stream()  # from `WIDEST_TOLERANCE`


def learn_tolerance(state: SteadinessState, now: int) -> None:
    """Closes the blocks that are full. Those of a stream that fires teach nothing."""
    firing, trials = state.firing > 0, state.block_trials
    trials[firing] = state.block_errors[firing] = state.last_block[:, firing] = 0
    state.block_began = np.where(state.block_began, state.block_began, now) * (trials > 0)
    age = now - state.block_began
    full = (trials >= ENOUGH) & (age >= np.where(trials >= _BUSY_TRIALS, _BUSY_SPAN, DAY - HOUR))
    if not np.count_nonzero(full):
        return
    usual = np.array(in_force(state, full)[:2])
    (level, noise), (usual_level, doubt) = (
        angle(counts) for counts in (np.array([trials[full], state.block_errors[full]]), usual)
    )
    state.blocks[:, full] = _FORGETTING * state.blocks[:, full] + state.last_block[:, full]
    squares, blocks = state.blocks[:, full]
    swing = np.maximum(squares + _PRIOR_BLOCKS * _PRIOR**2, 0) / (blocks + _PRIOR_BLOCKS)
    chance = noise + doubt
    excess = np.minimum((level - usual_level) ** 2, 9 * (chance + swing)) - chance
    state.last_block[:, full] = np.array([excess, np.ones_like(excess)]) * (usual[0] >= ENOUGH)
    widened = np.minimum(usual_level + np.maximum(2 * np.sqrt(swing), _FINEST), np.pi / 2)
    tolerance = np.sin(widened) ** 2 - np.sin(usual_level) ** 2
    # The hours around a daily peak look steady, so it first sees a whole day.
    known = (blocks > 0) & (grown_at(state)[full] <= now)
    state.narrowed_by[full] = np.maximum(WIDEST_TOLERANCE - tolerance, 0) * known
    trials[full] = state.block_errors[full] = 0
    state.block_began[full] = now
