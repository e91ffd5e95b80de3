"""The report: every segment's metrics in one window, worst first, as JSON-ready values."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from prmonitor._alerts.sentence import how_often, labels, where_errors_go
from prmonitor._config.schema import Floor
from prmonitor._config.units import WindowSpec
from prmonitor._core.estimates import Estimated, estimator
from prmonitor._core.model import ModelView
from prmonitor._core.monitor import Snapshot
from prmonitor._count.confusions import ConfusedPair, top_confusions
from prmonitor._count.curves import Curves, have_scores
from prmonitor._count.segments import metrics_by_segment
from prmonitor._count.window import Window
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats
from prmonitor._events.time import rfc3339
from prmonitor._measures.confusion import ACTUAL, METRICS, Cells
from prmonitor._measures.metrics import ClassMetrics
from prmonitor._measures.tally import cells_of
from prmonitor._measures.times import Times
from prmonitor._views.estimates import add_estimate
from prmonitor._views.scores import add_scores

Json = dict[str, Any]
RATIOS = ("precision", "recall", "f1", "drift_ratio")
_OTHER_RATIOS = ("min_metric", "specificity", "negative_predictive_value")


def models_report(
    snapshot: Snapshot, spec: WindowSpec, now: int | None = None, confusions: int | None = None
) -> list[Json]:
    """One entry for each model, version and group. Given `now`, silent models drain."""
    most = snapshot.config.metrics.confusions if confusions is None else confusions
    entries: dict[Segment, Json] = {}
    for name, model in snapshot.models.items():
        window, segments = model.counts.window(spec, now), model.counts.layout.slots
        floor = snapshot.config.model(name).alerts.floor
        own = segment_entries(model, window, segments, most, floor)
        entries.update(zip(segments, own, strict=True))
    for name, intake in snapshot.intake.items():
        estimate = estimator(snapshot.config, snapshot.models.get(name), intake, spec, now)
        for segment, slots in intake.counts.layout.slots.items():
            if estimated := estimate(segment):
                entries[segment] = with_estimate(entries.get(segment), segment, slots, estimated)
    return worst_first(entries.values())


def with_estimate(
    entry: Json | None, segment: Segment, predicted: Iterable[str], estimated: Estimated
) -> Json:
    """A class that has predictions and no labels is listed too, and so is such a segment."""
    listed = [row["class"] for row in entry["classes"]] if entry else []
    names = sorted({*predicted} - {*listed})
    blank = _entry(segment, ClassMetrics(np.zeros((3, len(names)), np.int64)), names, {}, [])
    entry = entry | {"classes": entry["classes"] + blank["classes"]} if entry else blank
    add_estimate(entry, estimated)
    return entry


def worst_first(entries: Iterable[Json]) -> list[Json]:
    return sorted(entries, key=lambda e: (e.get("headline") or e["worst"] or {"value": 2})["value"])


def segment_entries(
    model: ModelView,
    window: Window,
    segments: Iterable[Segment],
    confusions: int,
    floor: Floor | None = None,
    drawn: str | None = None,
) -> Iterator[Json]:
    layout, tallies = model.counts.layout, window.buckets.values()
    metrics, cells = metrics_by_segment(window, layout), cells_of(tallies)
    confused = top_confusions(cells, layout, confusions)
    span = _span(window)
    curves = Curves(tallies, layout, window.limits) if have_scores(tallies) else None
    for segment in segments:
        scores, columns = metrics(segment), layout.columns[segment]
        thresholds = {name: values[..., columns] for name, values in model.thresholds.items()}
        names = list(layout.slots[segment])
        entry = _entry(segment, scores, names, thresholds, confused.get(segment, []))
        if curves:
            add_scores(entry, curves, segment, floor, model.reference, drawn)
        entry["span"] = span if scores.events else None
        if worst := scores.worst:
            own = cells.actual if worst.metric == "recall" else cells.predicted
            rows = own == columns[worst.place]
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
    segment: Segment,
    scores: ClassMetrics,
    names: list[str],
    gauges: dict[str, Floats],
    confused: list[ConfusedPair],
) -> Json:
    worst = scores.worst
    predicted, actual, hits = scores.counts.tolist()
    ratios = {name: _numbers(getattr(scores, name)) for name in (*RATIOS, *_OTHER_RATIOS)}
    ends = {name: tuple(map(_numbers, pair)) for name, pair in scores.intervals().items()}
    thresholds = {name: _by_class(values) for name, values in gauges.items()}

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
        "weighted_average": scores.weighted_average,
        **({} if scores.weights is None else {"weight": scores.weight}),
        **({"exact_match": scores.exact_match, "micro": scores.micro} if scores.matches else {}),
        "worst": worst
        and {"class": names[worst.place], "metric": worst.metric, "value": worst.value},
        "worst_upper_bound": scores.worst_upper_bound,
        "summary": None,
        "span": None,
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
    out_of = labels(support) if index == ACTUAL else f"{support:,} predicted"
    often = (worst["drift_ratio"], 1) if worst["actual"] else (worst["predicted"], 0)
    return (
        f"The worst is {metric} of {worst['class']}, at {_short(worst[metric])} ({_short(low)} to "
        f"{_short(high)}, {out_of}). {how_often(*often)}"
        f"{where_errors_go(index, partners, partners)}."
    )


def _short(value: float) -> str:
    """As the page writes it: a class with errors never looks perfect, nor one with hits dead."""
    if 0 < value < 0.005 or 0.995 <= value < 1:
        return f"{min(max(value, 0.001), 0.999):.3f}"
    return f"{value:.2f}"


def _by_class(values: Floats) -> list[Any]:
    if values.ndim == 1:
        return _numbers(values)
    return [
        dict(zip(METRICS, pair, strict=True)) for pair in zip(*map(_numbers, values), strict=True)
    ]


def _numbers(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
