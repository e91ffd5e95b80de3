"""The cardinality limits on models and groups: first come, first served."""

from collections import Counter

import numpy as np

from prmonitor._aggregate.series import SeriesTable
from prmonitor._events.batch import NO_CLASS, Batch, Reject, Segment
from prmonitor._events.columns import Bools


def new_segments(table: SeriesTable, batch: Batch) -> list[Segment]:
    """Those that the batch has predictions of and the table lacks, in order of arrival."""
    new = [code for code, segment in enumerate(batch.segments) if segment not in table]
    if not new:
        return []
    codes = batch.segment[(batch.predicted != NO_CLASS) & np.isin(batch.segment, new)]
    return list(dict.fromkeys(batch.segments[code] for code in dict.fromkeys(codes.tolist())))


def lacking_room(table: SeriesTable, batch: Batch) -> dict[Segment, str]:
    """The new segments that would not fit, each with the limit that it is past."""
    limits, models, series = table.limits, len(table.models), table.size
    added: Counter[str] = Counter()
    lacking = {}
    for segment in new_segments(table, batch):
        known = table.models.get(segment.model)
        is_new = not known and segment.model not in added
        if is_new and models >= limits.models:
            lacking[segment] = "models"
        elif added[segment.model] + (len(known.ids) if known else 0) >= limits.groups:
            lacking[segment] = "groups"
        elif series >= limits.series:
            lacking[segment] = "series"
        else:
            added[segment.model] += 1
            models, series = models + is_new, series + 1
    return lacking


def predictions_of(segments: dict[Segment, str], batch: Batch) -> Bools:
    chosen = np.array([segment in segments for segment in batch.segments], bool)
    rows: Bools = chosen[batch.segment] & (batch.predicted != NO_CLASS)
    return rows


def refusals(batch: Batch) -> list[Reject]:
    detail = "limits.models, groups or series leaves no room for {}".format
    rows = zip(batch.origin.tolist(), batch.segment.tolist(), strict=True)
    return [Reject(origin, "limit", detail(batch.segments[code])) for origin, code in rows]
