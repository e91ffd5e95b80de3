"""What a model's rules are told, now and then, of what they do not count themselves."""

from collections.abc import Callable
from typing import NamedTuple

from prmonitor._config.units import WindowSpec
from prmonitor._count.samples import Samples
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats
from prmonitor._measures.estimate import Estimate


class Briefing(NamedTuple):
    time: int
    predictions: int  # so far
    labelled: int
    label_lag: float
    # Labels old enough to be a fair sample, and all predictions up to their time.
    settled: Callable[[], tuple[Samples, Samples]]
    # Each with the precision and recall of the labelled events, for the same names.
    estimates: Callable[[WindowSpec], dict[Segment, tuple[Estimate, Floats]]]
