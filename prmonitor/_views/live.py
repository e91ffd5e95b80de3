"""What the live page polls: a line for every segment, and the report of just one."""

import hashlib
from collections.abc import Iterator
from functools import reduce

import numpy as np

from prmonitor._config.events import Events
from prmonitor._config.units import WindowSpec
from prmonitor._core.estimates import estimator
from prmonitor._core.model import ModelView
from prmonitor._core.monitor import Snapshot
from prmonitor._count.confusions import ConfusedPair, top_confusions
from prmonitor._count.segments import metrics_by_segment
from prmonitor._count.slots import Layout
from prmonitor._count.window import Window
from prmonitor._events.batch import Segment
from prmonitor._events.time import rfc3339
from prmonitor._measures.confusion import Cells, add
from prmonitor._measures.tally import EMPTY, cells_of
from prmonitor._views.headlines import headlines
from prmonitor._views.history import class_history
from prmonitor._views.label_state import class_coverage, label_state, stray_labels
from prmonitor._views.report import Json, segment_entries, with_estimate, worst_first

_DRAWN = {
    *("class", "true_positives", "predicted", "actual", "precision", "recall", "f1", "drift_ratio"),
    *("floor", "roc_auc", "average_precision", "estimated"),
}
_DRAWN_RATIOS = ("precision", "recall", "drift_ratio")
_CELLS = 400
_CELLS_OF_CLASS = 40


def overview(snapshot: Snapshot, spec: WindowSpec, now: int, source: Json | None = None) -> Json:
    config = snapshot.config
    lines = dict(_lines(snapshot, spec, now))
    for segment, labels in label_state(snapshot):
        lines.setdefault(segment, _unscored(segment))["labels"] = labels
    others = config.mappings[1:] or config.join or config.dedupe
    return {
        "now": now,
        "window": spec.name,
        "length": None if spec.by_events else spec.length,
        "windows": [window.name for window in config.windows],
        "models": worst_first(lines.values()),
        "stray_labels": stray_labels(snapshot),
        **{"kafka_down": False, "missing_topics": []} | (source or {}),
        # What the page needs to explain why there is nothing to show.
        "topics": [topic.name for topic in config.topics],
        "ingest": config.http.ingest,
        "plain": config.events == Events() and not others,
    }


def detail(
    snapshot: Snapshot,
    spec: WindowSpec,
    now: int,
    key: str,
    prefix: str,
    onset: int | None = None,
    until: int | None = None,
) -> Json | None:
    """A segment's entry in the report, with the history and errors of one class.

    That class is the first whose name has the prefix, since a whole name may not fit in a URL.
    With `until`, the entry covers the time from `onset` to then, if a window still holds it.
    """
    models = (*snapshot.models.values(), *snapshot.intake.values())
    segments = (segment for model in models for segment in model.counts.layout.slots)
    if not (segment := next((each for each in segments if _key(each) == key), None)):
        return None
    model, coverage = snapshot.models.get(segment.model), class_coverage(snapshot, segment)
    slots = model.counts.layout.slots.get(segment, {}) if model else {}
    names = sorted({*slots, *(each["class"] for each in coverage)})
    chosen = next((name for name in names if name.startswith(prefix)), None)
    entry, past = None, None
    if model and slots:
        longer = _reaching(model, spec, now, onset)
        past = None if onset is None or until is None else _between(longer, onset, until)
        window = past or model.counts.window(spec, now)
        floor = snapshot.config.model(segment.model).alerts.floor
        [entry] = segment_entries(model, window, [segment], 0, floor, drawn=chosen)
        chosen = chosen or entry["classes"][0]["class"]
        entry["confusions"] = _confusions(window, model.counts.layout, segment, slots.get(chosen))
        if span := entry["span"]:  # the model's, and this segment may have stopped sooner
            entry["span"] = {end: min(time, _newest(model, segment)) for end, time in span.items()}
        for each in entry["classes"]:
            if each["class"] == chosen:
                each["history"] = class_history(longer, slots[chosen])
    if not past and (intake := snapshot.intake.get(segment.model)):
        predicted = intake.counts.layout.slots.get(segment)
        if predicted and (found := estimator(snapshot.config, model, intake, spec, now)(segment)):
            entry = with_estimate(entry, segment, predicted, found)
    entry = entry or _unscored(segment) | {"classes": []}
    return entry | {
        "period_held": past is not None,
        "chosen": chosen or names[0],
        "classes": [_drawn(each) for each in entry["classes"]],
        "coverage": coverage,
    }


def _lines(snapshot: Snapshot, spec: WindowSpec, now: int) -> Iterator[tuple[Segment, Json]]:
    owners, scores = [], []
    for model in snapshot.models.values():
        metrics = metrics_by_segment(model.counts.window(spec, now), model.counts.layout)
        for segment in model.counts.layout.slots:
            owners.append((model, segment))
            scores.append(metrics(segment))
    for (model, segment), (worst, figures) in zip(owners, headlines(scores), strict=True):
        line = _unscored(segment) | figures | {"newest": _newest(model, segment)}
        if worst:
            layout = model.counts.layout
            name = layout.names[layout.columns[segment][worst.place]]
            line["worst"] = {"class": name, "metric": worst.metric, "value": worst.value}
        yield segment, line


def _unscored(segment: Segment) -> Json:
    return {
        "key": _key(segment),
        "model": segment.model,
        "version": segment.version or None,
        "groups": dict(segment.groups),
        "events": 0,
        "accuracy": None,
        "worst": None,
    }


def _newest(model: ModelView, segment: Segment) -> str:
    return rfc3339(int(model.counts.newest[model.counts.layout.columns[segment]].max()))


def _key(segment: Segment) -> str:
    return hashlib.blake2b(repr(segment).encode(), digest_size=8).hexdigest()


def _reaching(model: ModelView, spec: WindowSpec, now: int, onset: int | None) -> Window:
    """That window, or a longer one if it takes that to show a little of the time before onset."""
    window = model.counts.window(spec, now)
    if onset is not None and not spec.by_events:
        longer = (s for s in model.counts.windows if not s.by_events and s.length > spec.length)
        for other in sorted(longer, key=lambda other: other.length):
            if window.start + window.spec.length // 10 > onset:
                window = model.counts.window(other, now)
    return window


def _between(window: Window, start: int, end: int) -> Window | None:
    """The buckets that overlap a period, unless its start has left the window."""
    if window.spec.by_events or start < window.start:
        return None
    part, wanted = window.copy(), range(window.bucket(start), window.bucket(end - 1) + 1)
    part.buckets = {index: tally for index, tally in window.buckets.items() if index in wanted}
    part.total = reduce(add, (tally.counts for tally in part.buckets.values()), EMPTY.counts)
    return part if part.buckets else None


def _drawn(each: Json) -> Json:
    """Only a charted class is whole: the rest, and the last digits, would be most of each poll."""
    if "history" in each or "distribution" in each:
        return each
    ends = each["intervals"]
    intervals = {n: ends[n] and [round(end, 6) for end in ends[n]] for n in _DRAWN_RATIOS}
    return {name: each[name] for name in _DRAWN & each.keys()} | {"intervals": intervals}


def _confusions(window: Window, layout: Layout, segment: Segment, slot: int | None) -> list[Json]:
    """The segment's largest cells and the class's own, which are small if the class is rare."""
    cells = cells_of(window.buckets.values())
    found: set[ConfusedPair] = set()
    for rows, most in (
        (np.isin(cells.actual, layout.columns[segment]), _CELLS),
        (cells.actual == slot, _CELLS_OF_CLASS),
        (cells.predicted == slot, _CELLS_OF_CLASS),
    ):
        some = Cells(*(column[rows] for column in cells))
        found.update(top_confusions(some, layout, most).get(segment, ()))
    return [{"actual": a, "predicted": p, "count": count} for a, p, count in sorted(found)]
