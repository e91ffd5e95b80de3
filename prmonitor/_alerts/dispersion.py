"""How many labels it takes to say as much as one independent label: more where errors cluster."""

import numpy as np

from prmonitor._alerts.outcomes import Outcomes
from prmonitor._alerts.state import State
from prmonitor._events.columns import Floats
from prmonitor._events.time import MINUTE

_BLOCK_TRIALS, _BLOCK_SPAN = 30, 10 * MINUTE
_WOBBLE = 0.005  # between two blocks, which the tolerance absorbs however many events they hold
_FORGETTING = 0.999  # a block
_PRIOR_BLOCKS = 4
_CAUTIOUS = 1.6


class Dispersion(State):
    """Cuts each stream into blocks, and compares each block's error rate with the last one's."""

    trials: Floats
    errors: Floats
    began: Floats
    last_trials: Floats
    last_errors: Floats
    # For precision and recall: the sum of squared z-scores, and how many there were.
    squares: tuple[float, float] = (0, 0)
    blocks: tuple[float, float] = (0, 0)

    @property
    def learned(self) -> float:
        return self._factor(1)

    @property
    def cautious(self) -> float:
        """It takes errors to cluster until it has seen that they do not."""
        return self._factor(_CAUTIOUS)

    def observe(self, seen: Outcomes) -> None:
        """A burst of retries is left out: the cap on a step's evidence deals with those."""
        usual = (seen.errors < 12) | (seen.errors < 0.8 * seen.trials)
        seen.add(self.trials, seen.trials * usual)
        seen.add(self.errors, seen.errors * usual)

    def learn(self, now: int) -> None:
        np.copyto(self.began, now, where=self.trials == 0)
        # A block that is shorter than a cluster shows only part of it, so blocks grow as it learns.
        full = (self.trials >= _BLOCK_TRIALS * self.learned) & (self.began <= now - _BLOCK_SPAN)
        if not full.any():
            return
        paired = full & (self.last_trials > 0)
        n, e = self.trials[paired], self.errors[paired]
        m, f = self.last_trials[paired], self.last_errors[paired]
        rate = (e + f) / (n + m)
        telling = (rate > 0) & (rate < 1)
        variance = rate * (1 - rate) * (1 / n + 1 / m) + _WOBBLE**2
        # A real fall is one large change, and must not pass for dispersion.
        squares = np.minimum((e / n - f / m) ** 2 / variance, 9 * max(self._mean(_CAUTIOUS), 1))
        sums, blocks = (np.bincount(paired.nonzero()[0], x, 2) for x in (squares, telling))
        kept = _FORGETTING**blocks
        self.squares = tuple((kept * self.squares + sums).tolist())
        self.blocks = tuple((kept * self.blocks + blocks).tolist())
        self.last_trials[full], self.last_errors[full] = self.trials[full], self.errors[full]
        self.trials[full], self.errors[full], self.began[full] = 0, 0, now

    def _factor(self, prior: float) -> float:
        return max(1, 1 + 2 * (self._mean(prior) - 1.15))

    def _mean(self, prior: float) -> float:
        """Of the calmer of precision and recall, since sorting a batch inflates only one."""
        pairs = zip(self.squares, self.blocks, strict=True)
        return min((s + prior * _PRIOR_BLOCKS) / (n + _PRIOR_BLOCKS) for s, n in pairs)
