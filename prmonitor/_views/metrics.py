"""A snapshot and its alerts as Prometheus series."""

from collections import Counter
from collections.abc import Iterable
from itertools import accumulate
from weakref import WeakKeyDictionary

import numpy as np

from prmonitor._alerts.alert import Alert
from prmonitor._config.schema import Metrics
from prmonitor._core.model import ModelView
from prmonitor._core.monitor import Snapshot
from prmonitor._count.ceiling import recall_ceiling, true_classes
from prmonitor._count.confusions import top_confusions
from prmonitor._count.segments import metrics_by_segment
from prmonitor._count.slots import Layout
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Ints
from prmonitor._events.time import SECOND
from prmonitor._join.totals import DELAY_BOUNDS, JoinTotals
from prmonitor._measures.confusion import ACTUAL, HITS, METRICS, PREDICTED
from prmonitor._measures.metrics import ratio
from prmonitor._measures.tally import cells_of
from prmonitor._views.exposition import Exposition, class_labels, label_text
from prmonitor._views.report import RATIOS
from prmonitor._views.score_metrics import write_estimates, write_scores

_Labelled = list[tuple[Segment, Ints, bytes, list[bytes]]]
_LABELS: WeakKeyDictionary[Layout, _Labelled] = WeakKeyDictionary()
_COUNTS = {"true_positives": HITS, "predicted": PREDICTED, "actual": ACTUAL}


def write_snapshot(out: Exposition, snapshot: Snapshot, now: int) -> None:
    for name, model in snapshot.models.items():
        _write_windows(out, model, snapshot.config.metrics, now)
        _write_lifetime(out, model)
        write_scores(out, model, now)
        out.add("events_late_total", label_text({"model": name}), model.counts.late)
    for name, intake in snapshot.intake.items():
        scored = snapshot.models.get(name)
        _write_intake(out, intake, scored, now)
        lag = max(intake.counts.clock - scored.counts.clock, 0) / SECOND if scored else None
        out.add("window_lag_seconds", label_text({"model": name}), lag)
    write_estimates(out, snapshot, now)
    _write_declared(out, snapshot)
    out.add("events_duplicate_total", b"", snapshot.duplicates)
    if snapshot.join:
        _write_join(out, snapshot.join)
    for limit in ("classes", "groups", "models", "series"):
        out.add(
            "limit_exceeded_total", label_text({"limit": limit}), snapshot.exceeded.get(limit, 0)
        )


def write_alerts(out: Exposition, alerts: Iterable[Alert]) -> None:
    for alert in alerts:
        labels = label_text(alert.labels())
        words = {"diagnosis": alert.finding.diagnosis, "message": alert.finding.message}
        out.add("alert", labels, 1)
        out.add("alert_info", labels + b"," + label_text(words), 1)
        out.add("alert_start_timestamp_seconds", labels, alert.started_at / SECOND)


def _labelled(layout: Layout) -> _Labelled:
    if layout not in _LABELS:
        _LABELS[layout] = [
            (segment, layout.columns[segment], label_text(segment.labels()), class_labels([*slots]))
            for segment, slots in layout.slots.items()
        ]
    return _LABELS[layout]


def _write_windows(out: Exposition, model: ModelView, settings: Metrics, now: int) -> None:
    layout = model.counts.layout
    for spec in model.counts.windows:
        window = model.counts.window(spec, now)
        confused = top_confusions(cells_of(window.buckets.values()), layout, settings.confusions)
        metrics = metrics_by_segment(window, layout)
        for segment, _, own, classes in _labelled(layout):
            labels, scores = own + b"," + label_text({"window": spec.name}), metrics(segment)
            for name, row in _COUNTS.items():
                out.add_each(f"window_{name}", labels, classes, scores.counts[row])
            if not scores.worst:
                continue
            for name in (*RATIOS, "min_metric"):
                out.add_each(name, labels, classes, getattr(scores, name))
            out.add("worst_metric", labels, scores.worst.value)
            out.add("worst_metric_upper_bound", labels, scores.worst_upper_bound)
            if scores.matches:
                out.add("exact_match", labels, scores.exact_match)
                for name, value in scores.micro.items():
                    if value is not None:
                        out.add(f"micro_{name}", labels, value)
            else:
                out.add("accuracy", labels, scores.accuracy)
            out.add("macro_f1", labels, scores.macro_f1)
            for actual, predicted, events in confused.get(segment, ()):
                cell = label_text({"actual": actual, "predicted": predicted})
                out.add("window_confusions", labels + b"," + cell, events)
            for name, (low, high) in scores.intervals().items() if settings.intervals else ():
                out.add_each(f"{name}_bound", labels + b',bound="lower"', classes, low)
                out.add_each(f"{name}_bound", labels + b',bound="upper"', classes, high)


def _write_lifetime(out: Exposition, model: ModelView) -> None:
    for segment, columns, labels, classes in _labelled(model.counts.layout):
        counters = model.counts.counters[:, columns]
        for name, row in _COUNTS.items():
            out.add_each(f"{name}_total", labels, classes, counters[row])
        out.add(
            "events_total",
            labels,
            int(counters[ACTUAL].sum()) + model.counts.forgotten.get(segment, 0),
        )
        newest = int(model.counts.newest[columns].max())
        out.add("last_event_timestamp_seconds", labels, newest / SECOND)
        for name, values in model.thresholds.items():
            if values.ndim == 1:
                out.add_each(name, labels, classes, values[columns])
                continue
            for metric, row in zip(METRICS, values[:, columns], strict=True):
                out.add_each(name, labels + b"," + label_text({"metric": metric}), classes, row)


def _write_declared(out: Exposition, snapshot: Snapshot) -> None:
    """Until a model's first event, so that `increase()` sees that event."""
    config = snapshot.config
    for name in config.models or ([] if snapshot.models else ["default"]):
        if name not in snapshot.models:
            classes = class_labels(sorted(set(config.model(name).classes)))
            for counter in _COUNTS:
                out.add_each(
                    f"{counter}_total",
                    label_text({"model": name}),
                    classes,
                    np.zeros(len(classes), np.int64),
                )


def _write_intake(out: Exposition, intake: ModelView, scored: ModelView | None, now: int) -> None:
    occurred: dict[object, Counter[str]] = {}  # by group, or the cost is the square of the versions
    for segment, columns, labels, classes in _labelled(intake.counts.layout):
        predictions, labelled, settled = intake.counts.counters[:, columns]
        out.add_each("predictions_total", labels, classes, predictions)
        out.add_each("predictions_labelled_total", labels, classes, labelled)
        out.add_each("predictions_defaulted_total", labels, classes, settled - labelled)
        out.add_each("label_coverage", labels, classes, ratio(labelled, predictions))
        reference = intake.reference.get(segment.groups, {})
        usual = Counter({name: counts[ACTUAL] for name, counts in reference.items()})
        if scored and not usual:
            if segment.groups not in occurred:
                occurred[segment.groups] = true_classes(scored.counts, segment)
            usual = occurred[segment.groups]
        for spec in intake.counts.windows:
            seen = recall_ceiling(intake.counts, segment, spec, now, usual)
            series = labels + b"," + label_text({"window": spec.name}), class_labels(seen.classes)
            out.add_each("prediction_share", *series, seen.share)
            out.add_each("recall_ceiling", *series, seen.ceiling)
            out.add_each("recall_ceiling_upper_bound", *series, seen.ceiling_upper_bound)


def _write_join(out: Exposition, join: JoinTotals) -> None:
    out.add("join_labels_total", b"", join.labels)
    out.add("join_labels_waiting", b"", join.labels_waiting)
    out.add("join_labels_unmatched_total", b"", join.labels_unmatched)
    bounds = [*(f"{bound / SECOND}" for bound in DELAY_BOUNDS), "+Inf"]
    for model, totals in join.models.items():
        labels = label_text({"model": model})
        out.add("join_predictions_waiting", labels, totals.waiting)
        out.add("join_predictions_expired_total", labels, totals.expired)
        out.add("join_predictions_defaulted_total", labels, totals.defaulted)
        if totals.recent_delay is not None:
            out.add("label_lag_seconds", labels, round(totals.recent_delay / SECOND, 3))
        out.add("join_corrections_total", labels, totals.corrections)
        for bound, count in zip(bounds, accumulate(totals.delays), strict=True):
            out.add(
                "label_delay_seconds", labels + b"," + label_text({"le": bound}), count, "_bucket"
            )
        out.add("label_delay_seconds", labels, totals.delay_sum, "_sum")
        out.add("label_delay_seconds", labels, sum(totals.delays), "_count")
