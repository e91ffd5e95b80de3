"""With no join, an event that has no label never will. It is counted as a prediction alone."""

from dataclasses import replace

import numpy as np

from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._join.matcher import Matched


def split(batch: Batch) -> Matched:
    pairs = batch.take(batch.actual != NO_CLASS)
    none = np.full(len(batch), NO_CLASS)
    labelled = replace(pairs, predicted=none[: len(pairs)], actual=pairs.predicted, extra={})
    return Matched(pairs, replace(batch, actual=none), labelled)
