"""What the live page polls: a line for every segment, and the report of just one."""

import hashlib

import numpy as np

from prmonitor._config.events import Events
from prmonitor._config.units import WindowSpec
from prmonitor._core.model import ModelView
from prmonitor._core.monitor import Snapshot
from prmonitor._count.confusions import ConfusedPair, top_confusions
from prmonitor._count.slots import Layout
from prmonitor._count.window import Window
from prmonitor._events.segment import Segment
from prmonitor._events.time import rfc3339
from prmonitor._measures.confusion import Cells, widen
from prmonitor._measures.metrics import ClassMetrics
from prmonitor._measures.sets import matches_by_segment
from prmonitor._measures.tally import cells_of
from prmonitor._views.history import class_history
from prmonitor._views.report import Json, segment_entries, worst_first

_DRAWN = ("class", "true_positives", "predicted", "actual", "floor")
_DRAWN_RATIOS = ("precision", "recall", "drift_ratio")
_CELLS = 400
_CELLS_OF_CLASS = 40


def overview(snapshot: Snapshot, spec: WindowSpec, now: int, source: Json | None = None) -> Json:
    config = snapshot.config
    lines = [line for model in snapshot.models.values() for line in _lines(model, spec, now)]
    return {
        "window": spec.name,
        "windows": [window.name for window in config.windows],
        "models": worst_first(lines),
        **{"kafka_down": False, "missing_topics": []} | (source or {}),
        # What the page needs to explain why there is nothing to show.
        "topics": [topic.name for topic in config.kafka.topics] if config.kafka else [],
        "ingest": config.http.ingest,
        "plain": config.events == Events() and not (config.kafka or config.join or config.dedupe),
        "waiting": sum(m.waiting for m in snapshot.join.models.values()) if snapshot.join else 0,
    }


def detail(
    snapshot: Snapshot, spec: WindowSpec, now: int, key: str, prefix: str, onset: int | None = None
) -> Json | None:
    """A segment's entry in the report, with the history and errors of one class.

    That class is the first whose name has the prefix, since a whole name may not fit in a URL.
    """
    for model in snapshot.models.values():
        layout = model.counts.layout
        for segment, slots in layout.slots.items():
            if _key(segment) != key:
                continue
            window = model.counts.window(spec, now)
            [entry] = segment_entries(model, window, [segment], confusions=0)
            chosen = next((n for n in slots if n.startswith(prefix)), entry["classes"][0]["class"])
            history = {"history": class_history(_reaching(model, spec, now, onset), slots[chosen])}
            return entry | {
                "classes": [
                    _drawn(each) | (history if each["class"] == chosen else {})
                    for each in entry["classes"]
                ],
                "confusions": _confusions(window, layout, segment, slots[chosen]),
            }
    return None


def _lines(model: ModelView, spec: WindowSpec, now: int) -> list[Json]:
    layout = model.counts.layout
    window = model.counts.window(spec, now)
    counts, matches = widen(window.total, len(layout)), matches_by_segment(window.buckets.values())
    lines = []
    for segment, columns in layout.columns.items():
        scores = ClassMetrics(counts[:, columns], matches.get(segment))
        worst = scores.worst
        lines.append(
            {
                "key": _key(segment),
                "model": segment.model,
                "version": segment.version or None,
                "groups": dict(segment.groups),
                "events": scores.events,
                "accuracy": scores.accuracy,
                **({"exact_match": scores.exact_match} if scores.matches else {}),
                "worst": worst
                and {
                    "class": layout.names[columns[worst.place]],
                    "metric": worst.metric,
                    "value": worst.value,
                },
                "newest": rfc3339(int(model.counts.newest[columns].max())),
            }
        )
    return lines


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


def _drawn(each: Json) -> Json:
    """The rest of a class's entry, and the intervals' last digits, would be most of each poll."""
    ends = each["intervals"]
    intervals = {n: ends[n] and [round(end, 4) for end in ends[n]] for n in _DRAWN_RATIOS}
    return {name: each.get(name) for name in (*_DRAWN, *_DRAWN_RATIOS)} | {"intervals": intervals}


def _confusions(window: Window, layout: Layout, segment: Segment, slot: int) -> list[Json]:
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
