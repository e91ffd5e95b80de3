"""With `multilabel`: how many events there were, and how many had exactly the right set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import add
from typing import Any, ClassVar, NamedTuple

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.batch import Segment
from prmonitor._events.class_sets import EXACT, SET_OF
from prmonitor._events.columns import Ints
from prmonitor._measures.measure import Rows
from prmonitor._measures.weights import weighted


class Matches(NamedTuple):
    events: int = 0
    exact: int = 0
    weight: float = 0  # the same two, with each event at its weight
    exact_weight: float = 0


@dataclass(slots=True)
class Sets:
    """By segment, since an event whose sets are both empty has no slot."""

    name: ClassVar[str] = "sets"
    by_segment: dict[Segment, Matches]

    @classmethod
    def of(cls, rows: Rows, slots: int) -> "Sets | None":
        if EXACT not in rows.extra:
            return None
        exact: Any = rows.extra[EXACT]
        segments, codes = rows.extra[SET_OF]
        sums = []
        for amounts in rows.events, weighted(rows):
            for chosen in exact >= 0, exact == 1:
                sums.append(row := np.zeros(len(segments), amounts.dtype))
                np.add.at(row, codes[chosen], amounts[chosen])
        found: dict[Segment, Matches] = {}
        for at in np.flatnonzero(np.any(sums, axis=0)).tolist():
            _add(found, segments[at], Matches(*(row[at].item() for row in sums)))
        return cls(found)

    def plus(self, other: "Sets", limits: Limits) -> "Sets":
        both = dict(self.by_segment)
        for segment, matches in other.by_segment.items():
            _add(both, segment, matches)
        # A long history would otherwise keep every segment that there ever was.
        spare = len(both) - 2 * limits.groups
        return Sets(dict(list(both.items())[spare:]) if spare > 0 else both)

    def without(self, slots: Ints) -> "Sets":
        return self

    def stored(self) -> dict[str, Any]:
        rows = self.by_segment.items()
        return {"rows": [[s.model, s.version, dict(s.groups), *matches] for s, matches in rows]}

    @classmethod
    def restored(cls, stored: dict[str, Any]) -> "Sets":
        return cls(
            {
                Segment(model, version, tuple(sorted(groups.items()))): Matches(*matches)
                for model, version, groups, *matches in stored["rows"]
            }
        )


def matches_by_segment(tallies: Iterable[Mapping[Any, Any]]) -> dict[Segment, Matches]:
    """Empty unless the events are sets."""
    sums: dict[Segment, Matches] = {}
    for tally in tallies:
        for segment, matches in tally[Sets].by_segment.items() if Sets in tally else ():
            _add(sums, segment, matches)
    return sums


def _add(sums: dict[Segment, Matches], segment: Segment, more: Matches) -> None:
    before = sums.pop(segment, Matches())
    sums[segment] = Matches(*map(add, before, more))
