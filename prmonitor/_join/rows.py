"""The join's rows, which it takes and gives one at a time, and the batches on either side."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from prmonitor._events.batch import NO_CLASS, STANDS_FOR, Batch, Segment
from prmonitor._events.columns import Bools, Column, encoded, values_of
from prmonitor._join.ledger import Extra, Label, Ledger, Name, Prediction

# segment, predicted, actual, extra, count, time
Row = tuple[Name, Name | None, Name | None, Extra | None, int, int]
# and then: origin, position, correction, the label's time, its delay, what the pair stands for
PairRow = tuple[*Row, int, int, bool, int, int, int]


def halves_of(
    batch: Batch, labelled: Bools, backfilled: Bools, ledger: Ledger
) -> Iterator[tuple[Prediction | None, Label | None]]:
    assert batch.deleted is not None and batch.record_time is not None and batch.offset is not None
    segments = [ledger.number(msgspec.json.encode(s).decode()) for s in batch.segments]
    names = [*map(ledger.number, batch.classes), None]
    columns = (
        *(batch.segment, batch.predicted, np.where(batch.deleted, NO_CLASS, batch.actual)),
        *(
            labelled,
            backfilled,
            batch.count,
            batch.time,
            batch.record_time - batch.time,
            batch.offset,
        ),
    )
    for extra, segment, predicted, actual, has_label, old, count, time, delay, offset in zip(
        _extra(batch, ledger), *(column.tolist() for column in columns), strict=True
    ):
        name = names[predicted]
        yield (
            None
            if name is None
            else Prediction(segments[segment], name, time, count, -1, extra, old),
            Label(names[actual], time, delay, offset, None if name is not None else extra)
            if has_label
            else None,
        )


def _extra(batch: Batch, ledger: Ledger) -> Iterable[Extra | None]:
    if not batch.extra:
        return repeat(None, len(batch))
    names = list(map(ledger.number, batch.extra))
    return (
        {n: v for n, v in zip(names, row, strict=True) if v is not None and v == v} or None
        for row in zip(*map(values_of, batch.extra.values()), strict=True)
    )


def to_batch(rows: Sequence[Any], segment_of: Callable[[Name], Segment], ledger: Ledger) -> Batch:
    return _batch(list(zip(*rows, strict=True)), segment_of, ledger) if rows else Batch.empty()


def pairs_batch(
    rows: Sequence[PairRow], segment_of: Callable[[Name], Segment], ledger: Ledger
) -> Batch:
    if not rows:
        return Batch.empty()
    columns = list(zip(*rows, strict=True))
    batch = _batch(columns[:6], segment_of, ledger)
    origin, position, correction, label_time, delay, stands_for = np.array(columns[6:], np.int64)
    return replace(
        batch,
        origin=origin,
        position=position,
        correction=correction.astype(bool),
        label_time=label_time,
        delay=delay,
        extra={**batch.extra, STANDS_FOR: stands_for.astype(np.float64)},
    )


def _batch(columns: list[Any], segment_of: Callable[[Name], Segment], ledger: Ledger) -> Batch:
    segment, predicted, actual, extra, *numbers = columns
    count, time = np.array(numbers, np.int64)
    segments, classes = encoded(list(segment)), encoded([None, *predicted, *actual])
    codes = classes.codes[1:] + NO_CLASS  # None came first, so its code was 0
    names = {name: None for values in filter(None, extra) for name in values}
    return Batch(
        [segment_of(name) for name in segments.values],
        [ledger.text(name) for name in classes.values[1:]],
        segments.codes,
        codes[: len(time)],
        codes[len(time) :],
        count,
        time,
        np.ones(len(time), bool),
        np.zeros_like(time),
        extra={ledger.text(n): _column([c and c.get(n) for c in extra]) for n in names},
    )


def _column(values: list[Any]) -> Column:
    if set(map(type, values)) <= {float, type(None)}:
        return np.array(values, np.float64)
    return encoded([tuple(value) if type(value) is list else value for value in values])
