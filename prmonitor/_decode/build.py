"""Raw fields, checked and turned into a batch. A bad row costs the others nothing."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from prmonitor._config.events import Events
from prmonitor._config.schema import Config
from prmonitor._decode.class_choice import choose_classes, scored_fields
from prmonitor._decode.lists import split_lists
from prmonitor._decode.messages import Table
from prmonitor._decode.missing import without_missing
from prmonitor._decode.names import positive_name
from prmonitor._decode.rows import Rows
from prmonitor._decode.sets import spell_sets
from prmonitor._events.batch import NO_CLASS, Batch, Reject
from prmonitor._events.class_sets import EMPTY_SET
from prmonitor._events.columns import Column, Encoded
from prmonitor._events.fields import ATTRIBUTE


class Decoded(NamedTuple):
    batch: Batch
    rejects: list[Reject]


def matches_ids(config: Config) -> bool:
    return bool(config.join or config.dedupe)


def fields_read(config: Config, events: Events) -> dict[str, str]:
    """The expression of each field that matters. Any other is left unread, and spoils no row."""
    unused = set() if matches_ids(config) else {"id", "deleted"} - {*events.attributes}
    unused -= {"id"} if events.examples else set()
    unused |= set() if scored_fields(events) else {"class_names"}
    return {name: text for name, text in events.expressions().items() if name not in unused}


def build_batch(
    table: Table,
    config: Config,
    events: Events,
    now: int | None = None,
    record_times: Callable[[], Sequence[int]] | None = None,
    seen: Counter[str] | None = None,
) -> Decoded:
    """With no `now`, as for a file, no time is in the future and a missing one is 0.

    `seen` counts the shapes of lists, which the batch no longer shows.
    """
    limits, matching = config.limits, matches_ids(config)
    seen = Counter() if seen is None else seen
    if events.missing:
        table = without_missing(table, events.missing, events.vector_fields())
    if events.multilabel:
        rows = Rows(table := spell_sets(table, events, limits, seen), limits, events)
    elif scored_fields(events):
        rows = Rows(table := choose_classes(table, events, limits, seen), limits, events)
    elif (rows := Rows(table, limits, events)).has_lists():
        rows = Rows(split_lists(table, limits, seen), limits, events)
    if events.ignore_labels and not events.multilabel:
        rows.usable &= ~rows.ignored()
    classes, predicted, actual = rows.classes()
    segments, segment = rows.segments()
    count = rows.counts()
    time, timed, record_time = rows.times(now, record_times, always=matching)
    ids = rows.ids(needed=matching) if matching or events.examples else []
    extras: dict[str, Any] = {"extra": _extra(rows, events, table.extra, ids)}
    if matching:
        extras |= {"id": np.array(ids, object), "deleted": rows.deletions()}
        extras |= {"record_time": record_time, "offset": np.zeros_like(time)}
    batch = Batch(
        segments, classes, segment, predicted, actual, count, time, timed, rows.origin, **extras
    )
    if events.no_prediction == "miss":
        batch = _with_abstentions(batch, halves=bool(config.join))
    if config.join:
        _check_halves(rows, batch)
    else:
        rows.refuse(batch.predicted == NO_CLASS, "no_prediction", "no prediction")
        if not config.counts_unlabelled:
            rows.refuse(batch.actual == NO_CLASS, "no_label", "no label")
    keep = rows.usable & (count > 0)
    return Decoded(batch if keep.all() else batch.take(keep), sorted(rows.rejects))


def _extra(
    rows: Rows, events: Events, scores: dict[str, Column], ids: list[str]
) -> dict[str, Column]:
    extra = scores | {field.name: rows.extra(field) for field in events.extra_fields()}
    if "score" in extra and "score_of" not in extra and (positive := positive_name(events)):
        extra["score_of"] = Encoded([None, positive], 1 - np.isnan(extra["score"]))
    extra |= {ATTRIBUTE + name: rows.texts(name) for name in events.attribute_names()}
    if events.examples:
        given = ids if all(ids) else [each or None for each in ids]
        extra["example_id"] = Encoded(given, np.arange(len(ids)))
    return extra


def _with_abstentions(batch: Batch, *, halves: bool) -> Batch:
    """No prediction becomes the empty set. In a join, a label on its own is still only that."""
    absent = batch.predicted == NO_CLASS
    if halves and batch.deleted is not None:
        absent &= (batch.actual == NO_CLASS) & ~batch.deleted
    classes = batch.classes + [EMPTY_SET] * (EMPTY_SET not in batch.classes)
    predicted = np.where(absent, classes.index(EMPTY_SET), batch.predicted)
    return replace(batch, classes=classes, predicted=predicted) if absent.any() else batch


def _check_halves(rows: Rows, batch: Batch) -> None:
    assert batch.id is not None and batch.deleted is not None
    unpredicted, unlabelled = batch.predicted == NO_CLASS, batch.actual == NO_CLASS
    neither = unpredicted & unlabelled & ~batch.deleted
    rows.refuse(neither, "no_prediction", "neither a prediction nor a label")
    nameless = (unpredicted | unlabelled | batch.deleted) & (batch.id == "")
    rows.refuse(nameless, "no_id", "a prediction or label on its own needs an id")
    rows.refuse(
        unpredicted & (batch.count > 1),
        "bad_count",
        lambda row: (
            f"a label on its own has the count {batch.count[row]:,}, but takes its prediction's; "
            "leave it out, or map fields.count to `null` for labels"
        ),
    )
