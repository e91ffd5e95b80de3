"""The largest off-diagonal cells, by name."""

from typing import NamedTuple

import numpy as np

from prmonitor._batch import Segment, runs
from prmonitor._count.slots import Layout
from prmonitor._count.tally import Cells


class Confusion(NamedTuple):
    actual: str
    predicted: str
    events: int


def top_confusions(cells: Cells, layout: Layout, most: int) -> dict[Segment, list[Confusion]]:
    """For each segment that has errors, at most that many cells, largest first."""
    segments = list(layout.slots)
    owner = layout.segment_index[cells.actual]
    if len(segments) == 1 and len(owner) > most > 0:
        order = np.argpartition(-cells.weight, most)[:most]
    else:
        order = np.lexsort((-cells.weight, owner))
    result = {}
    for run in runs(owner[order]):
        rows = zip(*(column[order[run][:most]].tolist() for column in cells), strict=True)
        named = [Confusion(layout.names[a], layout.names[p], events) for a, p, events in rows]
        result[segments[owner[order[run.start]]]] = sorted(named, key=lambda c: (-c.events, c))
    return result
