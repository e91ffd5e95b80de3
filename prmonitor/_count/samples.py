"""Some tallies, as a sample for each segment."""

from collections.abc import Collection, Iterable

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._count.curves import confidence_bins
from prmonitor._count.slots import Layout
from prmonitor._events.batch import Segment
from prmonitor._measures.confusion import NO_COUNTS, add, widen
from prmonitor._measures.histogram import POSITIVES, WIDEST
from prmonitor._measures.strata import Sample
from prmonitor._measures.tally import Tally, cells_of


class Samples:
    def __init__(self, tallies: Collection[Tally], layout: Layout, limits: Limits) -> None:
        self._layout, counts = layout, NO_COUNTS
        for tally in tallies:
            counts = add(counts, tally.counts)
        self._counts = widen(counts, len(layout))
        self._bins = confidence_bins(tallies, limits, WIDEST).readable()
        self._cells = np.array(cells_of(tallies))

    def of(self, segments: Iterable[Segment]) -> Sample:
        """Those segments, added together by the names of their classes."""
        owned = [item for s in segments for item in self._layout.slots.get(s, {}).items()]
        if not owned:
            return Sample.empty()
        index: dict[str, int] = {}
        places, slots = np.full(len(self._layout), -1), [slot for _, slot in owned]
        places[slots] = [index.setdefault(name, len(index)) for name, _ in owned]
        counts = np.array(
            [np.bincount(places[slots], row) for row in self._counts[:, slots]], float
        )
        bins = self._bins.take(places[self._bins.line] >= 0)
        strata, stratum = np.unique(bins.bin, return_inverse=True)
        scored = np.zeros((2, len(index), len(strata)))
        for table, sums in zip(scored, bins.sums[: POSITIVES + 1], strict=True):
            np.add.at(table, (places[bins.line], stratum), sums)
        cells = self._cells[:, places[self._cells[0]] >= 0]
        return Sample([*index], counts, strata, scored, np.vstack([places[cells[:2]], cells[2]]))
