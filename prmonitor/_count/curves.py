"""Each class's scores over some tallies, from the best that the events told of them."""

from collections import defaultdict
from collections.abc import Collection, Iterable

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._count.slots import Layout
from prmonitor._events.batch import Segment
from prmonitor._events.columns import runs
from prmonitor._measures.curves import Among, Curve
from prmonitor._measures.histogram import EVENTS, Bins, Histogram
from prmonitor._measures.scores import ClassScores, Confidence
from prmonitor._measures.sets import Sets
from prmonitor._measures.tally import Tally

_ALL = 2**40  # cells: a sum that is only read need not be kept small


def confidence_bins(tallies: Iterable[Tally], limits: Limits, level: int = 0) -> Bins:
    """By predicted slot, unreadable scores included."""
    parts = [tally[Confidence].histogram for tally in tallies if Confidence in tally]
    return _added(parts).bins(limits.score_cells, level)


def have_scores(tallies: Iterable[Tally]) -> bool:
    return any(Confidence in tally or ClassScores in tally for tally in tallies)


class Curves:
    def __init__(self, tallies: Collection[Tally], layout: Layout, limits: Limits) -> None:
        self._layout, self._sets = layout, any(Sets in tally for tally in tallies)
        bins = confidence_bins(tallies, limits)
        self._by_slot = _lines(bins.readable())
        self._unreadable = np.bincount(bins.line, bins.sums[EVENTS] * bins.unreadable, len(layout))
        parts = defaultdict(list)
        for tally in tallies:
            for key, part in tally[ClassScores].histograms.items() if ClassScores in tally else ():
                parts[key].append(part)
        self._by_name: dict[Segment, dict[str, list[Bins]]] = defaultdict(lambda: defaultdict(list))
        for (segment, names), held in parts.items():
            for line, own in _lines(_added(held).bins(limits.score_cells)).items():
                if names.count(names[line]) == 1:  # aliases may give one class several scores
                    self._by_name[segment][names[line]].append(own)

    def unreadable(self, segment: Segment) -> int:
        return round(float(self._unreadable[self._layout.columns[segment]].sum()))

    def positive(self, segment: Segment) -> str | None:
        """The class that a threshold decides, if scores are of that class alone."""
        told = self._by_name.get(segment, {})
        return next(iter(told)) if len(told) == 1 else None

    def of(self, segment: Segment) -> dict[str, Curve]:
        slots = self._layout.slots[segment]
        other = dict(zip(slots, reversed(slots), strict=True)) if len(slots) == 2 else {}
        among: Among = "events"
        if told := self._by_name.get(segment):
            parts = {name: own for name, own in told.items() if name in slots}
            mirrored = {other[n]: [b.mirrored() for b in parts[n]] for n in parts if n in other}
            parts = parts if len(told) > 1 or self._sets else mirrored | parts
        else:
            parts = {n: [self._by_slot[slot]] for n, slot in slots.items() if slot in self._by_slot}
            # Of two classes, the winner's probability gives the loser's. Under 0.5 there are more.
            if other and all(b.are_probabilities and b.bin[0] >= 0 for [b] in parts.values()):
                seen = {other[name]: [bins.mirrored()] for name, [bins] in parts.items()}
                parts = {name: parts.get(name, []) + seen.get(name, []) for name in parts | seen}
            else:
                among = "predictions"
        probabilities = all(bins.are_probabilities for own in parts.values() for bins in own)
        return {name: Curve(_one(own), among, probabilities) for name, own in parts.items()}


def _added(parts: Collection[Histogram]) -> Histogram:
    """A few at a time, since a window's cells in one array may take 100 MB."""
    total = Histogram.joined([])
    for part in parts:
        total = total.plus(part, _ALL)
    return total


def _lines(bins: Bins) -> dict[int, Bins]:
    return {int(bins.line[run.start]): bins.take(run) for run in runs(bins.line)}


def _one(parts: list[Bins]) -> Bins:
    if len(parts) == 1 and parts[0].bin[0] <= parts[0].bin[-1]:
        return parts[0]
    return Histogram.joined(part._replace(line=0 * part.line) for part in parts).bins(_ALL)
