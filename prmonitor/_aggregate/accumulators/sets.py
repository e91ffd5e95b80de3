"""With `multilabel`: how many events there were, and how many had exactly the right set."""

from collections.abc import Iterable
from operator import add

import numpy as np

from prmonitor._aggregate.aggregate import Accumulator, Aggregate, Rows, parts_of
from prmonitor._config.schema import Limits
from prmonitor._events.batch import Segment
from prmonitor._events.class_sets import EXACT, SET_OF
from prmonitor._stats.metrics import Matches


class Sets(Accumulator, frozen=True):
    name = "sets"

    by_segment: dict[Segment, Matches]  # since an event whose sets are both empty has no series

    @classmethod
    def of(cls, rows: Rows) -> "Sets | None":
        exact = rows.numbers(EXACT)
        if exact is None:
            return None
        segments, codes = rows.extra[SET_OF]
        sums = []
        for amounts in rows.count, rows.weighted:
            for chosen in exact >= 0, exact == 1:
                sums.append(row := np.zeros(len(segments), amounts.dtype))
                np.add.at(row, codes[chosen], amounts[chosen])
        present = np.flatnonzero(np.any(sums, axis=0)).tolist()
        return cls(_added((segments[at], Matches(*(r[at].item() for r in sums))) for at in present))

    def plus(self, other: "Sets", limits: Limits) -> "Sets":
        both = _added([*self.by_segment.items(), *other.by_segment.items()])
        # A long history would otherwise keep every segment that there ever was.
        return Sets(dict(list(both.items())[-2 * limits.groups :]))


def matches_by_segment(aggregates: Iterable[Aggregate]) -> dict[Segment, Matches]:
    """Empty unless the events are sets."""
    return _added(item for part in parts_of(Sets, aggregates) for item in part.by_segment.items())


def _added(items: Iterable[tuple[Segment, Matches]]) -> dict[Segment, Matches]:
    """In order of each segment's last entry."""
    sums: dict[Segment, Matches] = {}
    for segment, more in items:
        before = sums.pop(segment, None)
        sums[segment] = Matches(*map(add, before, more)) if before else more
    return sums
