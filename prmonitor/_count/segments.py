"""A window's metrics, for each segment."""

from collections.abc import Callable

from prmonitor._count.slots import Layout
from prmonitor._count.window import Window
from prmonitor._events.batch import Segment
from prmonitor._measures.confusion import widen
from prmonitor._measures.metrics import ClassMetrics
from prmonitor._measures.sets import matches_by_segment
from prmonitor._measures.weights import weights_of


def metrics_by_segment(window: Window, layout: Layout) -> Callable[[Segment], ClassMetrics]:
    tallies, counts = window.buckets.values(), widen(window.total, len(layout))
    matches, weights = matches_by_segment(tallies), weights_of(tallies, len(layout))

    def of(segment: Segment) -> ClassMetrics:
        columns = layout.columns[segment]
        own = None if weights is None else weights[..., columns]
        return ClassMetrics(counts[:, columns], matches.get(segment), own)

    return of
