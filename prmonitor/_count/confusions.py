"""The largest off-diagonal cells, by name."""

from typing import NamedTuple

import numpy as np

from prmonitor._count.slots import Layout
from prmonitor._events.batch import Segment
from prmonitor._events.columns import runs
from prmonitor._measures.confusion import Cells


class ConfusedPair(NamedTuple):
    actual: str
    predicted: str
    events: int


def top_confusions(cells: Cells, layout: Layout, most: int) -> dict[Segment, list[ConfusedPair]]:
    """For each segment that has errors, at most that many cells, largest first and then by name."""
    if not most:
        return {}
    segments = list(layout.slots)
    owner = layout.segment_index[cells.actual]
    order = np.arange(len(owner))
    if len(segments) == 1 and len(owner) > most:
        order = np.flatnonzero(cells.events >= np.partition(cells.events, -most)[-most])
    by_name = layout.rank[cells.actual[order]] << 32 | layout.rank[cells.predicted[order]]
    order = order[np.lexsort((by_name, -cells.events[order], owner[order]))]
    result = {}
    for run in runs(owner[order]):
        rows = zip(*(column[order[run][:most]].tolist() for column in cells), strict=True)
        named = [ConfusedPair(layout.names[a], layout.names[p], events) for a, p, events in rows]
        result[segments[owner[order[run.start]]]] = named
    return result
