"""What one round of the join has produced, gathered row by row and handed on as batches."""

from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.columns import code
from prmonitor._events.segment import Segment
from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND
from prmonitor._join.ledger import Name

DELAY_BOUNDS = [SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR]
DELAY_BOUNDS += [days * DAY for days in (1, 2, 3, 7, 14, 30, 90)]

# segment, predicted, actual, count, time, origin, position, correction
Row = tuple[Name, Name | None, Name | None, int, int, int, int, bool]


class ModelTotals(msgspec.Struct):
    waiting: int = 0
    expired: int = 0
    defaulted: int = 0
    corrections: int = 0
    delays: list[int] = msgspec.field(default_factory=lambda: [0] * (len(DELAY_BOUNDS) + 1))
    delay_sum: float = 0  # seconds


class JoinTotals(msgspec.Struct):
    """What the join has done so far. A label belongs to no model until it is paired."""

    models: dict[str, ModelTotals] = {}
    labels: int = 0
    labels_waiting: int = 0
    labels_unmatched: int = 0
    duplicates: int = 0


def to_batch(
    rows: Sequence[Row],
    segment_of: Callable[[Name], Segment],
    text_of: Callable[[Name], str],
    *,
    positioned: bool,
) -> Batch:
    if not rows:
        return Batch.empty()
    segment, predicted, actual, *numbers = zip(*rows, strict=True)
    count, time, origin, position, correction = np.array(numbers, np.int64)
    segments, classes = code(list(segment)), code([None, *predicted, *actual])
    codes = classes.codes[1:] + NO_CLASS  # None came first, so its code was 0
    extras: dict[str, Any] = {"position": position, "correction": correction.astype(bool)}
    return Batch(
        [segment_of(name) for name in segments.values],
        [text_of(name) for name in classes.values[1:]],
        segments.codes,
        codes[: len(rows)],
        codes[len(rows) :],
        count,
        time,
        np.ones(len(rows), bool),
        origin,
        **(extras if positioned else {}),
    )
