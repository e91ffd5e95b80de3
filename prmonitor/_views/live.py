"""What the live page polls: a line for every segment, and the report of just one."""

import hashlib
from collections.abc import Iterator, Mapping
from functools import reduce

import numpy as np
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.confusion import ConfusedPair, largest
from prmonitor._aggregate.aggregate import total_counts
from prmonitor._aggregate.windows import Window
from prmonitor._config.events import Events
from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._events.batch import Segment
from prmonitor._events.time import rfc3339
from prmonitor._join.join import ModelTotals
from prmonitor._pipeline.snapshot import ModelSnapshot, Snapshot, WindowFigures
from prmonitor._stats.metrics import PREDICTED, widen
from prmonitor._views.charts import blamed_values, class_history, subject_histories, version_starts
from prmonitor._views.report import cell_rows, entries, leading
from prmonitor._views.rules import rule_statuses, unwatched
from prmonitor._views.schema import Cell, ClassRow, Json

_DRAWN = {"class", "true_positives", "predicted", "actual", "precision", "recall", "figures"}
_DRAWN |= {"floor", "roc_auc", "average_precision", "estimated", "unweighted"}
_CELLS, _CELLS_OF_CLASS = 400, 40


def overview(
    snapshot: Snapshot, spec: WindowSpec, now: int | None, notices: Mapping[str, object] = {}
) -> Json:
    """`notices` are the sources' own. `now` is None for a period of the history."""
    config, join = snapshot.config, snapshot.join
    return {
        "now": now,
        "window": spec.name,
        "length": None if spec.by_events else spec.length,
        "windows": [window.name for window in config.windows],
        "keeps_history": bool(config.history),
        "models": [line for _, line in sorted(_lines(snapshot, spec, now), key=lambda p: p[0])],
        "unwatched": unwatched(snapshot.models.values()),
        "stray_labels": join.labels_waiting + join.labels_unmatched if join else 0,
        "kafka_down": False,
        "missing_topics": [],
        **notices,
        # What the page needs to explain why there is nothing to show.
        "topics": [topic.name for topic in config.topics],
        "ingest": config.http.ingest,
        "example": _example(config),
    }


def detail(
    snapshot: Snapshot,
    spec: WindowSpec,
    now: int | None,
    key: str,
    prefix: str,
    *,
    checksum: str | None = None,
    subject: str = "",
    onset: int | None = None,
    until: int | None = None,
    trusted: bool = False,
) -> Json | None:
    """A segment's entry in the report, with the history and errors of one class.

    A whole name may not fit in a URL, so that class goes by a prefix and a checksum. `subject` gets
    a history too. With `until`, the entry covers the time from `onset` to then, or there is none.
    """
    segments = (segment for model in snapshot.models.values() for segment in model.index.ids)
    if not (segment := next((each for each in segments if _key(each) == key), None)):
        return None
    model = snapshot.models[segment.model]
    ids, longer = model.index.ids[segment], _reaching(model, spec, now, onset)
    if onset is None or until is None:
        figures = model.figures(spec, now)
    elif past := _between(longer, onset, until):
        figures = WindowFigures(model, past, None, past=True)
    else:
        return None
    fitting = (name for name in ids if name.startswith(prefix))
    chosen = next((name for name in fitting if checksum in (None, _checksum(name))), None)
    [entry] = entries(figures, [segment], 0, snapshot.floor(model.name), drawn=chosen)
    chosen = chosen or entry["classes"][0]["class"]
    series = ids.get(chosen, -1)  # a class of the reference alone has none
    entry["confusions"] = _confusions(figures, segment, series)
    # The span is the model's, and this segment may have stopped sooner.
    if (span := entry["span"]) and segment in model.newest:
        entry["span"] = {
            end: min(time, rfc3339(model.newest[segment])) for end, time in span.items()
        }
    if segment in model.newest and series >= 0:
        [row] = (row for row in entry["classes"] if row["class"] == chosen)
        row["history"] = class_history(longer, series)
    elif not entry["summary"]:
        entry["classes"] = []
    # Values are as private as examples, but for those that alerts have named.
    named = None if trusted else blamed_values((*snapshot.firing, *snapshot.resolved), model.name)
    return {
        **entry,
        "subjects": subject_histories(longer, [subject], allowed=named),
        "version_starts": version_starts(longer, model.index),
        "chosen": chosen,
        "opens_on": model.opening_window(segment, now).name,
        "classes": list(map(_drawn, entry["classes"])),
        "coverage": _coverage(model, segment),
        "rules": rule_statuses(model),
    }


def _example(config: Config) -> list[Json] | None:
    """Events that this config would count with no warning, unless it reads them its own way."""
    if replace(config.events, examples=False, attributes=(), group_by=()) != Events():
        return None
    if config.mappings[1:]:  # a made-up event has no place among those of a real source
        return None
    events: list[Json] = []
    for id_, prediction, label in ("1", "apple", "apple"), ("2", "apple", "lemon"):
        own: Json = {"id": id_} if config.join or config.dedupe else {}
        made = {**own, "model": "fruit", "prediction": prediction}
        events += [made, {**own, "label": label}] if config.join else [{**made, "label": label}]
    return events


def _lines(
    snapshot: Snapshot, spec: WindowSpec, now: int | None
) -> Iterator[tuple[tuple[float, float], Json]]:
    """Each with its rank."""
    for model in snapshot.models.values():
        figures = model.figures(spec, now)
        timed = (each.spec for each in model.pairs.windows.values() if not each.spec.by_events)
        held_from = min((model.pairs.window(each, now).start for each in timed), default=None)
        for segment in model.index.ids:
            decided = figures.decided(segment)
            line: Json = {
                "key": _key(segment),
                "model": segment.model,
                "version": segment.version or None,
                "groups": dict(segment.groups),
                "held_from": held_from,
                "events": decided.plain.events,
                "headline": leading(decided),
                "overall": decided.overall._asdict(),
            }
            if segment.version:
                line["version_order"] = model.versions.index(segment.version)
            if segment in model.newest:
                line["newest"] = rfc3339(model.newest[segment])
            if decided.plain.matches:
                line["exact_match"] = decided.plain.exact_match
            if model.predictions:
                line["labels"] = _label_state(snapshot, model, segment)
            yield decided.rank, line


def _coverage(model: ModelSnapshot, segment: Segment) -> list[Json]:
    if not model.predictions:
        return []
    made = model.predictions.counters[PREDICTED].tolist()
    labelled = widen(model.labelling.counts, len(made))[0].tolist()
    ids = model.index.ids[segment].items()
    return [{"class": name, "predictions": made[at], "labelled": labelled[at]} for name, at in ids]


def _label_state(snapshot: Snapshot, model: ModelSnapshot, segment: Segment) -> Json:
    """Only the first two figures are the segment's own. The rest are its model's."""
    totals = (snapshot.join and snapshot.join.models.get(model.name)) or ModelTotals()
    columns, made = model.index.columns[segment], model.estimator.predictions.counters[PREDICTED]
    return {
        "predictions": int(made[columns].sum()),
        "labelled": int(widen(model.labelling.counts, len(made))[0, columns].sum()),
        "waiting": totals.waiting,
        "expired": totals.expired,
        "defaulted": totals.defaulted,
        "delay": model.labelling.recent_delay,
    }


def _key(segment: Segment) -> str:
    return hashlib.blake2b(repr(segment).encode(), digest_size=8).hexdigest()


def _checksum(name: str) -> str:
    """As the page works it out."""
    return str(reduce(lambda total, each: (total * 1_000_003 + ord(each)) % (2**31 - 1), name, 0))


def _reaching(model: ModelSnapshot, spec: WindowSpec, now: int | None, onset: int | None) -> Window:
    """That window, or a longer one if it takes that to show a little of the time before onset."""
    window = model.pairs.window(spec, now)
    if onset is not None:
        timed = (each.spec for each in model.pairs.windows.values() if not each.spec.by_events)
        for other in sorted(timed, key=lambda other: other.length):
            if window.spec.by_events or (
                other.length > window.spec.length
                and window.start + window.spec.length // 10 > onset
            ):
                window = model.pairs.window(other, now)
    return window


def _between(window: Window, start: int, end: int) -> Window | None:
    """The buckets that overlap a period, unless its start has left the window."""
    if window.spec.by_events or start < window.start:
        return None
    wanted = range(window.bucket(start), window.bucket(max(start, end - 1)) + 1)
    buckets = {at: each for at, each in window.buckets.items() if at in wanted}
    counts = total_counts(buckets.values(), window.counts.shape[1])
    return replace(window, buckets=buckets, counts=counts) if buckets else None


def _drawn(row: ClassRow) -> Mapping[str, object]:
    """Only a charted class is whole: the rest would be most of each poll."""
    if "history" in row or "distribution" in row:
        return row
    return {name: value for name, value in row.items() if name in _DRAWN}


def _confusions(figures: WindowFigures, segment: Segment, series: int) -> list[Cell]:
    """The segment's largest cells and the class's own, which are small if the class is rare."""
    cells, index = figures.cells, figures.model.index
    found: set[ConfusedPair] = set()
    for chosen, most in (
        (np.isin(cells.actual, index.columns[segment]), _CELLS),
        (cells.actual == series, _CELLS_OF_CLASS),
        (cells.predicted == series, _CELLS_OF_CLASS),
    ):
        found.update(largest(cells.take(chosen), index, most).get(segment, ()))
    return cell_rows(sorted(found))
