"""The report: every segment's figures in one window, worst first, as JSON-ready values."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from typing import cast

import numpy as np

from prmonitor._aggregate.accumulators.confusion import ConfusedPair, largest
from prmonitor._aggregate.estimates import Estimated
from prmonitor._alerts.explain import how_often, labels, listed, where_errors_go
from prmonitor._alerts.rules.floor import Floor
from prmonitor._config.units import WindowSpec
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats
from prmonitor._events.time import rfc3339
from prmonitor._pipeline.snapshot import ModelSnapshot, Snapshot, WindowFigures
from prmonitor._stats.estimate import Estimate
from prmonitor._stats.metrics import ACTUAL, HITS, METRICS, PREDICTED, ClassMetrics, Metric, Worst
from prmonitor._views.schema import (
    RATIOS,
    Cell,
    ClassEstimate,
    ClassRow,
    Interval,
    Json,
    SegmentReport,
    WorstMetric,
    segment_of,
)
from prmonitor._views.scores import add_scores

_OTHER_RATIOS = ("min_metric", "specificity", "negative_predictive_value")


def models_report(
    snapshot: Snapshot, spec: WindowSpec, now: int | None = None, confusions: int | None = None
) -> list[SegmentReport]:
    """One entry for each model, version and group. Given `now`, silent models drain."""
    most = snapshot.config.metrics.confusions if confusions is None else confusions
    models = snapshot.models.values()
    return sorted(
        (e for m in models for e in model_report(snapshot, m, spec, now, most)), key=lowest
    )


def model_report(
    snapshot: Snapshot, model: ModelSnapshot, spec: WindowSpec, now: int | None, confusions: int
) -> Iterator[SegmentReport]:
    """A segment that has had no label is listed only while it has predictions in the window."""
    found = entries(
        model.figures(spec, now), model.index.ids, confusions, snapshot.floor(model.name)
    )
    return (each for each in found if "estimated" in each or segment_of(each) in model.newest)


def lowest(entry: SegmentReport) -> float:
    """What entries are ranked by."""
    worst = entry.get("headline") or entry["worst"]
    return worst["value"] if worst else math.inf


def entries(
    figures: WindowFigures,
    segments: Iterable[Segment],
    confusions: int,
    floor: Floor | None,
    drawn: str | None = None,
) -> Iterator[SegmentReport]:
    """The class `drawn` gets its curves, or else the worst ones do."""
    index, cells = figures.model.index, figures.cells
    confused = largest(cells, index, confusions)
    for segment in segments:
        metrics, names = figures.metrics(segment), list(index.ids[segment])
        entry = _entry(segment, metrics, names, figures.thresholds(segment))
        entry["confusions"] = cell_rows(confused.get(segment, ()))
        if figures.curves and segment in figures.model.newest:
            add_scores(entry, figures.curves, segment, floor, figures.model.reference, drawn)
        if figures.span and metrics.events:
            entry["span"] = {"from": rfc3339(figures.span[0]), "to": rfc3339(figures.span[1])}
        if worst := metrics.worst:
            own = cells.actual if worst.metric == "recall" else cells.predicted
            errors = largest(cells.take(own == index.columns[segment][worst.place]), index, 3)
            entry["summary"] = _summary(entry["classes"][0], worst.metric, errors.get(segment, []))
        if estimated := figures.estimate(segment):
            _add_estimate(entry, estimated)
        yield entry


def cell_rows(pairs: Iterable[ConfusedPair]) -> list[Cell]:
    return [{"actual": actual, "predicted": guess, "count": n} for actual, guess, n in pairs]


def worst_metric(worst: Worst | None, names: list[str]) -> WorstMetric | None:
    if not worst:
        return None
    return {"class": names[worst.place], "metric": worst.metric, "value": worst.value}


def believed(row: ClassRow, metric: Metric) -> tuple[float | None, bool]:
    """The figure to believe, and whether it is the estimate."""
    if "estimated" in row and metric in row["estimated"]["believed"]:
        return row["estimated"][metric], True
    return row[metric], False


def estimated_interval(estimate: ClassEstimate, metric: Metric) -> Interval:
    return estimate["recall_interval" if metric == "recall" else "precision_interval"]


def estimate_words(row: ClassRow, metric: Metric) -> str:
    low, high = estimated_interval(row["estimated"], metric) or (0, 1)
    plain = "" if row[metric] is None else f"; the labelled events alone show {row[metric]:.2f}"
    return f"an estimated {row['estimated'][metric]:.2f} ({low:.2f} to {high:.2f}{plain})"


def _entry(
    segment: Segment, metrics: ClassMetrics, names: list[str], thresholds: dict[str, Floats]
) -> SegmentReport:
    predicted, actual, hits = metrics.counts.tolist()
    columns: dict[str, Sequence[object]] = {
        "class": names,
        "true_positives": hits,
        "predicted": predicted,
        "actual": actual,
        **{name: _numbers(getattr(metrics, name)) for name in (*RATIOS, *_OTHER_RATIOS)},
        "intervals": _rows({name: _intervals(*ends) for name, ends in metrics.intervals().items()}),
    }
    for name, values in thresholds.items():
        if values.ndim == 1:
            columns[name] = _numbers(values)
        else:
            columns[name] = _rows(dict(zip(METRICS, map(_numbers, values), strict=True)))
    rows = cast(list[ClassRow], _rows(columns))
    entry: SegmentReport = {
        "model": segment.model,
        "version": segment.version or None,
        "groups": dict(segment.groups),
        "events": metrics.events,
        "accuracy": metrics.accuracy,
        "macro_f1": metrics.macro_f1,
        "weighted_average": metrics.weighted_average,
        "worst": worst_metric(metrics.worst, names),
        "worst_upper_bound": metrics.worst_upper_bound,
        "summary": None,
        "span": None,
        "classes": [rows[at] for at in metrics.order.tolist()],
        "confusions": [],
    }
    if metrics.weights is not None:
        entry["weight"] = metrics.weight
    if metrics.matches:
        entry["exact_match"], entry["micro"] = metrics.exact_match, metrics.micro
    return entry


def _summary(worst: ClassRow, metric: Metric, errors: list[ConfusedPair]) -> str:
    value, (low, high) = worst[metric] or 0, worst["intervals"][metric] or (0, 1)
    if value == 1:
        return "No class has an error."
    index = METRICS.index(metric)
    support = worst["actual" if index == ACTUAL else "predicted"]
    wrong = support - worst["true_positives"]
    partners = [(c.predicted if index == ACTUAL else c.actual, c.events / wrong) for c in errors]
    out_of = labels(support) if index == ACTUAL else f"{support:,} predicted"
    often = (worst["drift_ratio"] or 0, 1) if worst["actual"] else (worst["predicted"], 0)
    return (
        f"The worst is {metric} of {worst['class']}, at {_short(value)} ({_short(low)} to "
        f"{_short(high)}, {out_of}). {how_often(*often)}"
        f"{where_errors_go(index, partners, partners)}."
    )


def _add_estimate(entry: SegmentReport, estimated: Estimated) -> None:
    estimate, named = estimated.estimate, {row["class"]: row for row in entry["classes"]}
    rows = [named.get(name) for name in estimate.names]  # None for one of the reference alone
    plain = np.array([[row and row[metric] for row in rows] for metric in METRICS], float)
    overruled = estimate.overrules(plain).T.tolist()
    columns: dict[str, Sequence[object]] = {
        "predictions": list(map(round, estimate.counts[PREDICTED].tolist())),
        "labelled": list(map(round, estimate.in_hand[PREDICTED].tolist())),
        "believed": [[m for m, so in zip(METRICS, own, strict=True) if so] for own in overruled],
        "audits_needed": [None if n is None else int(n) for n in _numbers(estimate.audits_needed)],
    }
    for name, values in estimate.figures.items():
        columns |= {
            name: _numbers(values),
            f"{name}_interval": _intervals(*estimate.intervals[name]),
        }
    for row, own in zip(rows, cast(list[ClassEstimate], _rows(columns)), strict=True):
        if row:
            row["estimated"] = own
            if own["believed"] or own["recall"] is None:
                row.pop("advice", None)  # it was worked out from labels that mislead
    predictions, _, hits = estimate.counts.sum(axis=1).tolist()
    entry["estimated"] = {
        "predictions": round(predictions),
        "labelled": round(estimate.in_hand[PREDICTED].sum()),
        "accuracy": None if np.isnan(estimate.both[ACTUAL]).all() else hits / predictions,
        "worst": worst_metric(estimate.worst, estimate.names),
        "rests_on": estimated.rests_on,
        "note": _note(estimate, estimated.rests_on),
    }
    _add_headline(entry)


def _add_headline(entry: SegmentReport) -> None:
    figures = [
        (value, estimated, row, metric)
        for row, metric in product(entry["classes"], METRICS)
        for value, estimated in [believed(row, metric)]
        if value is not None
    ]
    if not any(estimated for _, estimated, _, _ in figures):
        return
    value, estimated, row, metric = min(figures, key=lambda figure: figure[0])
    entry["headline"] = {
        "class": row["class"],
        "metric": metric,
        "value": value,
        "estimated": estimated,
    }
    if estimated:
        words = estimate_words(row, metric)
    elif entry["worst"] and value == entry["worst"]["value"]:
        return
    else:
        words = "{:.2f} ({:.2f} to {:.2f})".format(value, *row["intervals"][metric] or ())
    entry["summary"] = f"The worst is {metric} of {row['class']}, at {words}."


def _note(estimate: Estimate, sources: list[str]) -> str:
    labelled, unlabelled = round(estimate.in_hand[PREDICTED].sum()), estimate.unlabelled.sum()
    if not unlabelled:
        return "Every prediction has its label, so the estimate is exact."
    if not sources:
        return "No prediction has a label yet, and there is no reference to estimate from."
    words = {"labels": labels(labelled), "scores": "the scores", "reference": "the reference"}
    grounds = listed([words.get(source, source) for source in sources])
    note = f"The estimate for {round(labelled + unlabelled):,} predictions rests on {grounds}."
    if not labelled:
        note += " With none of them labelled, it cannot see a model that is wrong and sure."
    elif not estimate.uses_earlier:
        alike = "class and score" if estimate.uses_scores else "class"
        note += f" It takes the labels for a random sample of each predicted {alike}."
    if np.isnan(estimate.both[ACTUAL]).all() and estimate.unidentified.any():
        unseen = estimate.names[int((estimate.unlabelled * estimate.unidentified).argmax())]
        note += f" Recall cannot be known, since predictions of {unseen} are not audited."
        if not np.isnan(needed := estimate.audits_needed).all():
            at = int(np.where(np.isnan(needed), -1, estimate.counts[HITS]).argmax())
            note += (
                f" Labels for {needed[at]:,.0f} of them, picked at random, would give the recall "
                f"of {estimate.names[at]} to within 0.05."
            )
    return note


def _short(value: float) -> str:
    """As the page writes it: a class with errors never looks perfect, nor one with hits dead."""
    if 0 < value < 0.005 or 0.995 <= value < 1:
        return f"{min(max(value, 0.001), 0.999):.3f}"
    return f"{value:.2f}"


def _rows(columns: Mapping[str, Sequence[object]]) -> list[Json]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _intervals(low: Floats, high: Floats) -> list[Interval]:
    ends = zip(low.tolist(), high.tolist(), strict=True)
    return [None if math.isnan(one) else [one, other] for one, other in ends]


def _numbers(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
