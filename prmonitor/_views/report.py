"""The report: every segment's metrics in one window, worst first, as JSON-ready values."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

from prmonitor._alerts.sentence import how_often, labels, where_errors_go
from prmonitor._config.units import WindowSpec
from prmonitor._core.model import ModelView
from prmonitor._core.monitor import Snapshot
from prmonitor._count.confusions import ConfusedPair, top_confusions
from prmonitor._count.window import Window
from prmonitor._events.arrays import Floats
from prmonitor._events.segment import Segment
from prmonitor._events.time import rfc3339
from prmonitor._measures.confusion import ACTUAL, METRICS, Cells, widen
from prmonitor._measures.metrics import ClassMetrics
from prmonitor._measures.sets import matches_by_segment
from prmonitor._measures.tally import cells_of
from prmonitor._measures.times import Times

Json = dict[str, Any]
RATIOS = ("precision", "recall", "f1", "drift_ratio")


def models_report(
    snapshot: Snapshot, spec: WindowSpec, now: int | None = None, confusions: int | None = None
) -> list[Json]:
    """One entry for each model, version and group. Given `now`, silent models drain."""
    most = snapshot.config.metrics.confusions if confusions is None else confusions
    entries: list[Json] = []
    for model in snapshot.models.values():
        window = model.counts.window(spec, now)
        entries += segment_entries(model, window, model.counts.layout.slots, most)
    return worst_first(entries)


def worst_first(entries: Iterable[Json]) -> list[Json]:
    return sorted(entries, key=lambda entry: entry["worst"]["value"] if entry["worst"] else 2)


def segment_entries(
    model: ModelView, window: Window, segments: Iterable[Segment], confusions: int
) -> Iterator[Json]:
    layout = model.counts.layout
    counts, cells = widen(window.total, len(layout)), cells_of(window.buckets.values())
    confused = top_confusions(cells, layout, confusions)
    span, matches = _span(window), matches_by_segment(window.buckets.values())
    for segment in segments:
        scores = ClassMetrics(counts[:, layout.columns[segment]], matches.get(segment))
        entry = _entry(segment, scores, model, confused.get(segment, []))
        entry["span"] = span if scores.events else None
        if worst := scores.worst:
            own = cells.actual if worst.metric == "recall" else cells.predicted
            rows = own == layout.columns[segment][worst.place]
            errors = top_confusions(Cells(*(column[rows] for column in cells)), layout, 3)
            entry["summary"] = _summary(entry["classes"][0], worst.metric, errors.get(segment, []))
        yield entry


def _span(window: Window) -> Json | None:
    """The times of the model's first and last events in the window; None if they have none."""
    times: list[int] = []
    for index, tally in window.buckets.items():
        if Times in tally:
            times += tally[Times].first, tally[Times].last
        elif not window.spec.by_events:  # as a migration leaves it
            times += window.start_of(index), window.start_of(index + 1)
    dated = [time for time in times if time]
    return {"from": rfc3339(min(dated)), "to": rfc3339(max(dated))} if dated else None


def _entry(
    segment: Segment, scores: ClassMetrics, model: ModelView, confused: list[ConfusedPair]
) -> Json:
    layout, worst = model.counts.layout, scores.worst
    names = list(layout.slots[segment])
    predicted, actual, hits = scores.counts.tolist()
    ratios = {name: _numbers(getattr(scores, name)) for name in (*RATIOS, "min_metric")}
    ends = {name: tuple(map(_numbers, pair)) for name, pair in scores.intervals().items()}
    columns = layout.columns[segment]
    thresholds = {
        name: _by_class(values[..., columns]) for name, values in model.thresholds.items()
    }

    def describe(at: int) -> Json:
        return {
            "class": names[at],
            "true_positives": hits[at],
            "predicted": predicted[at],
            "actual": actual[at],
            **{name: values[at] for name, values in ratios.items()},
            "intervals": {
                name: None if low[at] is None else [low[at], high[at]]
                for name, (low, high) in ends.items()
            },
            **{name: values[at] for name, values in thresholds.items()},
        }

    return {
        "model": segment.model,
        "version": segment.version or None,
        "groups": dict(segment.groups),
        "events": scores.events,
        "accuracy": scores.accuracy,
        "macro_f1": scores.macro_f1,
        **({"exact_match": scores.exact_match, "micro": scores.micro} if scores.matches else {}),
        "worst": worst
        and {"class": names[worst.place], "metric": worst.metric, "value": worst.value},
        "worst_upper_bound": scores.worst_upper_bound,
        "summary": None,
        "classes": [describe(at) for at in scores.order.tolist()],
        "confusions": [
            {"actual": cell.actual, "predicted": cell.predicted, "count": cell.events}
            for cell in confused
        ],
    }


def _summary(worst: Json, metric: str, errors: list[ConfusedPair]) -> str:
    if worst[metric] == 1:
        return "No class has an error."
    index = METRICS.index(metric)
    support = worst["actual" if index == ACTUAL else "predicted"]
    wrong = support - worst["true_positives"]
    partners = [(c.predicted if index == ACTUAL else c.actual, c.events / wrong) for c in errors]
    low, high = worst["intervals"][metric]
    return (
        f"The worst is {metric} of {worst['class']}, at {worst[metric]:.2f} ({low:.2f} to "
        f"{high:.2f}, {labels(support)}). {how_often(worst['predicted'], worst['actual'])}"
        f"{where_errors_go(index, partners, partners)}."
    )


def _by_class(values: Floats) -> list[Any]:
    if values.ndim == 1:
        return _numbers(values)
    return [
        dict(zip(METRICS, pair, strict=True)) for pair in zip(*map(_numbers, values), strict=True)
    ]


def _numbers(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
