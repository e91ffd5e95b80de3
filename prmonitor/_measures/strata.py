"""One segment's events by predicted class and stratum of score, and what its labels say of each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from prmonitor._events.columns import Floats, Ints
from prmonitor._measures.confusion import ACTUAL, HITS, PREDICTED
from prmonitor._measures.histogram import WIDEST

_NEARNESS = 0.1  # of one stratum to the next


class Sample(NamedTuple):
    """It goes by name, so that those of two models or files can be laid over each other."""

    names: list[str]
    counts: Floats  # as in a confusion matrix
    strata: Ints  # the widest bins
    scored: Floats  # by events and hits, class, and stratum
    cells: Ints  # rows of actual, predicted and events

    @classmethod
    def empty(cls) -> "Sample":
        none = np.zeros((3, 0), np.int64)
        return cls([], np.zeros((3, 0)), none[0], np.zeros((2, 0, 0)), none)

    def over(self, names: Sequence[str], strata: Ints) -> "Sample":
        """The names must include its own, and so must the strata unless there are none."""
        index = {name: place for place, name in enumerate(names)}
        places = np.array([index[name] for name in self.names], np.int64)
        counts, scored = np.zeros((3, len(names))), np.zeros((2, len(names), len(strata)))
        counts[:, places] = self.counts
        if len(strata):
            scored[:, places[:, None], strata.searchsorted(self.strata)] = self.scored
        cells = np.vstack([places[self.cells[:2]], self.cells[2]])
        return Sample(list(names), counts, strata, scored, cells)

    def resized(self, predictions: Floats) -> "Sample":
        """As predictions alone, of which each class has so many."""
        scale = predictions / self.counts[PREDICTED].clip(min=1)
        return self._replace(counts=self.counts * scale, scored=self.scored * scale[:, None])

    def table(self) -> tuple[Floats, Floats]:
        """Events and errors by class and stratum. A last stratum holds those with no score."""
        rest = self.counts[[PREDICTED, HITS]] - self.scored.sum(axis=2)
        events, hits = np.dstack([self.scored, rest]).clip(min=0)
        return events, (events - hits).clip(min=0)

    def error_rates(self, fallback: Floats | float) -> Floats:
        """A thin stratum leans on its neighbours, and a class with no labels on the fallback."""
        events, errors = self.table()
        apart = np.abs(self.strata - self.strata[:, None]) >> WIDEST
        near = np.pad(_NEARNESS**apart, (0, 1)).clip(min=1e-12)
        near[-1, -1] = 1
        around = events @ near
        nearby = np.where(around > 0, errors @ near / around.clip(min=1e-300), fallback)
        rates: Floats = (errors + nearby) / (events + 1)
        return rates


def missed(errors: Floats, samples: Sequence[tuple[Sample, Floats]]) -> Floats:
    """Shares out each predicted class's errors among the true classes, as the samples' went.

    Each sample comes with its say in each class. What no cell accounts for goes by size.
    """
    size = len(errors)
    seen = np.array([sample.counts[PREDICTED] - sample.counts[HITS] for sample, _ in samples])
    says = (np.array([say for _, say in samples]) + 1e-9) * (seen > 0)
    scales = errors * says / says.sum(axis=0).clip(min=1e-300) / seen.clip(min=1)
    found, rest = np.zeros(size), errors.copy()
    for (sample, _), scale in zip(samples, scales, strict=True):
        actual, predicted, events = sample.cells
        shares = events * scale[predicted]
        found += np.bincount(actual, shares, size)
        rest -= np.bincount(predicted, shares, size)
    sizes = sum(sample.counts[ACTUAL] for sample, _ in samples) + np.ones(size)
    spread = rest.clip(min=0) / (sizes.sum() - sizes).clip(min=1)
    result: Floats = found + sizes * (spread.sum() - spread)
    return result
