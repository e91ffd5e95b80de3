"""State with a number for each stream, and the two kinds of it that all rules share.

A stream is one series' precision or recall. An array over streams has the shape (2, series).
"""

from functools import cache
from typing import Self

import numpy as np
from msgspec import Struct, structs

from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Alerts
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import MINUTE
from prmonitor._stats.metrics import widen
from prmonitor._stats.outcomes import Outcomes

_BLOCK_TRIALS, _BLOCK_SPAN = 30, 10 * MINUTE
_WOBBLE = 0.005  # between two blocks, which the tolerance absorbs however many events they hold
_FORGETTING = 0.999  # a block
_PRIOR_BLOCKS = 4
_CAUTIOUS = 1.6


def per_stream(*layers: int) -> Floats:
    """Declares a field of a `State` that is an array over streams, and 0 for a new series."""
    return np.zeros((*layers, 2, 0))


class State(Struct, eq=False):
    """Its fields are what the state file stores.

    Those declared `per_stream` may be changed in place. Any other is replaced and never changed.
    """

    width: int = 0

    def arrays(self) -> dict[str, Floats]:
        return {name: getattr(self, name) for name in _array_names(type(self))}

    def fit(self, width: int) -> Self:
        """Makes room for that many series."""
        if self.width < width:
            self.width = width
            for name, array in self.arrays().items():
                setattr(self, name, widen(array, width))
        return self

    def evict(self, series: Ints) -> None:
        for array in self.arrays().values():
            array[..., series[series < array.shape[-1]]] = 0

    def copy(self) -> Self:
        return structs.replace(self, **{name: each.copy() for name, each in self.arrays().items()})


@cache
def _array_names(kind: type[State]) -> list[str]:
    return [field.name for field in structs.fields(kind) if isinstance(field.default, np.ndarray)]


class Staleness(State):
    """Which streams still have traffic.

    Each clock follows the model's watermark, except that one silence of the whole model counts for
    at most a sixth of the time that is allowed. So a nightly job retires nothing by sleeping.
    """

    stream_until: Floats = per_stream()  # when it retires, by its clock
    version_until: Floats = per_stream()
    stream_clock: float = 0
    version_clock: float = 0

    def live(self) -> Bools:
        return (self.stream_until > self.stream_clock) & (self.version_until > self.version_clock)

    def lasts(
        self, streams: Bools, seen: Outcomes, gaps: Ints, index: SeriesIndex, settings: Alerts
    ) -> int:
        """How many steps there are up to the first in which one of these streams could retire."""
        stream, version = self._clocks(seen, gaps, settings)
        lapse = stream.searchsorted(self.stream_until[streams].min())
        if index.version_index.any():
            lapse = min(lapse, version.searchsorted(self.version_until[streams].min()))
        return int(lapse) + 1

    def update(self, seen: Outcomes, gaps: Ints, index: SeriesIndex, settings: Alerts) -> None:
        stream, version = self._clocks(seen, gaps, settings)
        self.stream_clock, self.version_clock = float(stream[-1]), float(version[-1])
        seen.put(self.stream_until, stream[seen.step] + int(settings.retire_after))
        latest = np.zeros(len(index))
        versions = index.version_index[seen.stream % len(index)]
        np.maximum.at(latest, versions, version[seen.step] + int(settings.retire_version_after))
        np.maximum(self.version_until, latest[index.version_index], out=self.version_until)

    def shorten(self, settings: Alerts) -> None:
        """To what the config now allows."""
        stream, version = int(settings.retire_after), int(settings.retire_version_after)
        self.stream_until = np.minimum(self.stream_until, self.stream_clock + stream)
        self.version_until = np.minimum(self.version_until, self.version_clock + version)

    def _clocks(self, seen: Outcomes, gaps: Ints, settings: Alerts) -> tuple[Floats, Floats]:
        gaps = gaps * (np.bincount(seen.step, minlength=len(gaps)) > 0)  # corrections take no time
        stream, version = (
            np.minimum(gaps, float(max(allowed // 6, settings.step))).cumsum()
            for allowed in (settings.retire_after, settings.retire_version_after)
        )
        return self.stream_clock + stream, self.version_clock + version


class DesignEffect(State):
    """How many labels say as much as one independent label: more than one where errors cluster.

    It cuts each stream into blocks, and compares each block's error rate with the last one's.
    """

    trials: Floats = per_stream()
    errors: Floats = per_stream()
    began: Floats = per_stream()
    last_trials: Floats = per_stream()
    last_errors: Floats = per_stream()
    # For precision and recall: the sum of squared z-scores, and how many there were.
    squares: tuple[float, float] = (0, 0)
    blocks: tuple[float, float] = (0, 0)
    learned_at: int = 0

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
        np.copyto(self.began, self.learned_at, where=self.began == 0)  # a series that is new
        np.copyto(self.began, now, where=self.trials == 0)
        self.learned_at = now
        # A block that is shorter than a cluster shows only part of it, so blocks grow as it learns.
        full = (self.trials >= _BLOCK_TRIALS * self.learned) & (self.began <= now - _BLOCK_SPAN)
        if not np.count_nonzero(full):
            return
        paired = full & (self.last_trials > 0)
        n, e = self.trials[paired], self.errors[paired]
        m, f = self.last_trials[paired], self.last_errors[paired]
        rate = (e + f) / (n + m)
        telling = (rate > 0) & (rate < 1)
        variance = rate * (1 - rate) * (1 / n + 1 / m) + _WOBBLE**2
        # A real fall is one large change, and must not pass for clustering.
        most = min(9 * max(self._mean(_CAUTIOUS), 1), 4 * (1 + min(self.blocks)))
        squares = np.minimum((e / n - f / m) ** 2 / variance, most)
        sums, blocks = (np.bincount(paired.nonzero()[0], x, 2) for x in (squares, telling))
        kept = _FORGETTING**blocks
        self.squares = tuple((kept * self.squares + sums).tolist())
        self.blocks = tuple((kept * self.blocks + blocks).tolist())
        self.last_trials[full], self.last_errors[full] = self.trials[full], self.errors[full]
        self.trials[full], self.errors[full], self.began[full] = 0, 0, now

    def _factor(self, prior: float) -> float:
        return max(1, 1 + 2 * (self._mean(prior) - 1.15))

    def _mean(self, prior: float) -> float:
        """The lower of precision's and recall's, since sorting a batch inflates only one."""
        pairs = zip(self.squares, self.blocks, strict=True)
        return min((s + prior * _PRIOR_BLOCKS) / (n + _PRIOR_BLOCKS) for s, n in pairs)
