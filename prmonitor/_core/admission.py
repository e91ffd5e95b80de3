"""Whether there is room for each new model and group: first come, first served."""

from collections import Counter
from collections.abc import Callable, Iterator

import numpy as np

from prmonitor._core.forgetting import sweep_every
from prmonitor._core.models import Models
from prmonitor._events.batch import NO_CLASS, Batch, Segment
from prmonitor._events.columns import Bools


def admit(
    models: Models, batch: Batch, make_room: Callable[[str, int], None]
) -> Iterator[tuple[Batch, Bools | None]]:
    """The batch in parts, each to be counted before the next is asked for, and its refused rows.

    Room is made at the time of the first event that needs it, and again once in each sweep.
    """
    every = sweep_every(models.budget.limits)
    while lacking := _lacking_room(models, batch):
        if first := int(_predictions_of(lacking, batch).argmax()):
            yield batch.take(slice(first)), None
        batch, time = batch.take(slice(first, None)), int(batch.time[first])
        stop = int(np.maximum.accumulate(batch.time).searchsorted((time // every + 1) * every))
        part, batch = batch.take(slice(stop)), batch.take(slice(stop, None))
        for name in dict.fromkeys(segment.model for segment in _lacking_room(models, part)):
            make_room(name, time)
        lacking = _lacking_room(models, part)
        models.budget.exceeded.update(lacking.values())
        yield part, _predictions_of(lacking, part) if lacking else None
    if len(batch):
        yield batch, None


def _lacking_room(models: Models, batch: Batch) -> dict[Segment, str]:
    """Each with the limit that it is past."""
    new = [code for code, segment in enumerate(batch.segments) if not models.holds(segment)]
    if not new:
        return {}
    codes = batch.segment[(batch.predicted != NO_CLASS) & np.isin(batch.segment, new)]
    limits, series, lacking = models.budget.limits, models.budget.series, {}
    groups = Counter({name: model.counts.slots.segments for name, model in models.by_name.items()})
    for segment in dict.fromkeys(batch.segments[code] for code in dict.fromkeys(codes.tolist())):
        full = {
            "models": segment.model not in groups and len(groups) >= limits.models,
            "groups": groups[segment.model] >= limits.groups,
            "series": series >= limits.series,
        }
        if limit := next((limit for limit in full if full[limit]), None):
            lacking[segment] = limit
        else:
            groups[segment.model] += 1
            series += 1
    return lacking


def _predictions_of(segments: dict[Segment, str], batch: Batch) -> Bools:
    chosen = np.array([segment in segments for segment in batch.segments])
    rows: Bools = chosen[batch.segment] & (batch.predicted != NO_CLASS)
    return rows
