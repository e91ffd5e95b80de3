"""A snapshot as Prometheus series."""

from collections import Counter
from collections.abc import Mapping
from functools import cache
from itertools import accumulate
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from prmonitor._aggregate.accumulators import ACCUMULATORS
from prmonitor._aggregate.estimates import DELAY_BOUNDS, Labelling
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._aggregate.windows import Counts
from prmonitor._alerts.rules import RULES
from prmonitor._config.schema import Config
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats, Ints
from prmonitor._events.time import SECOND
from prmonitor._exports import Family, counters, gauges
from prmonitor._join.join import JoinState
from prmonitor._pipeline.snapshot import ModelSnapshot, Snapshot, WindowFigures
from prmonitor._stats.figures import ESTIMATED, EXACT, JUDGED, KINDS
from prmonitor._stats.metrics import ACTUAL, HITS, METRICS, PREDICTED, ratio, recall_ceiling, widen
from prmonitor._views.exposition import Exposition, class_labels, label_text
from prmonitor._views.schema import RATIOS

_FAMILIES = gauges(
    precision="Share of the predictions of the class that were right.",
    recall="Share of the events of the class that were predicted as it.",
    f1="Harmonic mean of precision and recall.",
    drift_ratio="How often the class is predicted, over how often it occurs (w_a/w_t).",
    min_metric="The lower of the class's precision and recall.",
    worst_metric="The lowest precision or recall of any class.",
    worst_metric_upper_bound="Some class is below this, with 95% confidence.",
    figure_upper_bound="The class's precision or recall is surely under this, which ranks it.",
    estimated_figure="The precision or recall to believe, where that is not the plain one.",
    accuracy="Share of the events that were predicted right.",
    exact_match="Share of the multi-label events whose whole set was predicted right.",
    micro_precision="Precision over all classes of multi-label events.",
    micro_recall="Recall over all classes of multi-label events.",
    micro_f1="F1 over all classes of multi-label events.",
    macro_f1="Mean F1 of the classes in the window.",
    window_true_positives="Events in the window rightly predicted as the class.",
    window_predicted="Events in the window predicted as the class.",
    window_actual="Events in the window labelled as the class.",
    precision_bound="An end of the 95% interval of precision.",
    recall_bound="An end of the 95% interval of recall.",
    f1_bound="An end of the 95% interval of F1.",
    drift_ratio_bound="An end of the 95% interval of the drift ratio.",
    last_event_timestamp_seconds="Event time of the newest scored event.",
    alert="1 while the alert is firing.",
    alert_info="The diagnosis and sentence of a firing alert.",
    alert_start_timestamp_seconds="Event time at which a firing alert started.",
    estimated_precision="Precision of all predictions, labelled or not.",
    estimated_recall="Recall of all predictions, labelled or not.",
    estimated_f1="F1 of all predictions, labelled or not.",
    estimated_drift_ratio="Drift ratio of all predictions, labelled or not.",
    estimated_precision_bound="An end of the 95% interval of estimated precision.",
    estimated_recall_bound="An end of the 95% interval of estimated recall.",
    estimated_f1_bound="An end of the 95% interval of estimated F1.",
    estimated_drift_ratio_bound="An end of the 95% interval of the estimated drift ratio.",
    estimated_worst_metric="The lowest estimated precision or recall of any class.",
    estimate_info="What the estimates rest on.",
    judged_figure="The precision or recall in the judge's view, while no label can correct it.",
    judge_agreement="Share of the labelled events on which the judge agrees with the label.",
    estimated_judge_agreement="Share of all verdicts with which a label would agree.",
    judge_model_agreement="Share of the verdicts that agree with the prediction.",
    window_verdicts="Predictions in the window that have a verdict of the judge.",
    prediction_share="The class's share of all predictions, labelled or not.",
    recall_ceiling="Prediction share over usual true share: caps recall if the mix holds.",
    recall_ceiling_upper_bound="The recall ceiling is below this, with 99.9% confidence.",
    label_coverage="Share of the predictions of the class that have received a label.",
    label_lag_seconds="Mean time from a prediction to its label, over about the last 100.",
    window_lag_seconds="How far the windows trail the newest prediction.",
    join_predictions_waiting="Predictions that wait for a label.",
    join_labels_waiting="Labels that wait for a prediction.",
    backlog="1 while a backlog is being read, and alerts are held as they were.",
    incident="1 while any alert of the incident is firing.",
    incident_info="The sentence of an open incident.",
    alert_incident="The incident that a firing alert belongs to.",
) | counters(
    true_positives_total="Events rightly predicted as the class.",
    predicted_total="Scored events predicted as the class.",
    actual_total="Scored events labelled as the class.",
    events_total="Scored events.",
    events_late_total="Scored events that were too old for every time window.",
    events_duplicate_total="Repeated messages that were counted only once.",
    limit_exceeded_total="Times that a class, group or model found no room within the limit.",
    predictions_total="Predictions of the class, labelled or not.",
    predictions_labelled_total="Predictions of the class that have received a label.",
    predictions_defaulted_total="Predictions of the class that were given the default label.",
    join_labels_total="Labels received.",
    join_labels_unmatched_total="Labels whose wait ended with no prediction.",
    join_predictions_expired_total="Predictions whose wait ended with no label.",
    join_predictions_defaulted_total="Predictions that were given the default label.",
    join_corrections_total="Scored predictions whose label was changed or deleted.",
)
_FAMILIES["label_delay_seconds"] = Family("histogram", "Time from a prediction to its first label.")
_COUNTS = {"true_positives": HITS, "predicted": PREDICTED, "actual": ACTUAL}


class _Labelled(NamedTuple):
    """A segment's series, with the text of their labels."""

    columns: Ints
    labels: bytes
    classes: list[bytes]


_LABELS: WeakKeyDictionary[SeriesIndex, dict[Segment, _Labelled]] = WeakKeyDictionary()


def families() -> dict[str, Family]:
    """All that a snapshot can give."""
    declared = [rule.families for rule in RULES] + [kind.families for kind in ACCUMULATORS]
    return _FAMILIES | {name: family for each in declared for name, family in each.items()}


def exposition(snapshot: Snapshot, now: int, more: Mapping[str, Family] = {}) -> Exposition:
    """The caller may add series of `more` families."""
    out, estimated = Exposition(families() | dict(more)), _busiest(snapshot, now)
    for name, model in snapshot.models.items():
        for spec in snapshot.config.windows:
            figures = model.figures(spec, now)
            if model.pairs.events:
                _write_window(out, figures, snapshot.config)
            for segment in model.index.ids:
                if segment in estimated:
                    _write_estimate(out, figures, segment, snapshot.config.metrics.intervals)
                    _write_agreement(out, figures, segment)
                if segment in estimated or figures.inference.is_settled(segment):
                    _write_decided(out, figures, segment)
        if model.pairs.events:
            _write_lifetime(out, model)
        if model.predictions:
            _write_predictions(out, model, model.predictions, now)
        if snapshot.config.join:
            _write_delays(out, label_text({"model": name}), model.labelling)
    _write_declared(out, snapshot)
    if snapshot.join:
        out.add("events_duplicate_total", b"", snapshot.join.duplicates)
    if snapshot.join and snapshot.config.join:
        _write_join(out, snapshot.join)
    for limit in ("classes", "groups", "models", "series"):
        out.add(
            "limit_exceeded_total", label_text({"limit": limit}), snapshot.exceeded.get(limit, 0)
        )
    _write_alerts(out, snapshot)
    return out


def _labelled(index: SeriesIndex) -> dict[Segment, _Labelled]:
    if index not in _LABELS:
        _LABELS[index] = {
            s: _Labelled(index.columns[s], label_text(s.labels()), class_labels([*ids]))
            for s, ids in index.ids.items()
        }
    return _LABELS[index]


def _write_window(out: Exposition, figures: WindowFigures, config: Config) -> None:
    model, window = figures.model, {"window": figures.window.spec.name}
    for segment in model.newest:
        _, labels, classes = _labelled(model.index)[segment]
        labels, metrics = labels + b"," + label_text(window), figures.metrics(segment)
        for name, row in _COUNTS.items():
            out.add_each(f"window_{name}", labels, classes, metrics.counts[row])
        if not metrics.worst:
            continue
        for name in (*RATIOS, "min_metric"):
            out.add_each(name, labels, classes, getattr(metrics, name))
        out.add("worst_metric", labels, metrics.worst.value)
        out.add("worst_metric_upper_bound", labels, metrics.worst_upper_bound)
        out.add("accuracy", labels, metrics.accuracy)
        out.add("exact_match", labels, metrics.exact_match)
        for name, value in metrics.micro.items() if metrics.matches else ():
            out.add(f"micro_{name}", labels, value)
        out.add("macro_f1", labels, metrics.macro_f1)
        for name, ends in metrics.intervals().items() if config.metrics.intervals else ():
            _write_bounds(out, name, labels, classes, ends)
    for kind in ACCUMULATORS:
        out.add_points(kind.export(figures.buckets, model.index, config), window)


def _write_decided(out: Exposition, figures: WindowFigures, segment: Segment) -> None:
    decided, (_, own, classes) = figures.decided(segment), _labelled(figures.model.index)[segment]
    classes = classes + class_labels(decided.names[len(classes) :])
    for at, metric in enumerate(METRICS):
        for kind in np.unique(decided.kind[at]).tolist():
            more = {"window": figures.window.spec.name, "metric": metric}
            more |= {} if kind == EXACT else {"kind": KINDS[kind]}
            labels, chosen = own + b"," + label_text(more), decided.kind[at] == kind
            values, bounds = np.where(chosen, [decided.value[at], decided.bound[at]], np.nan)
            if kind == JUDGED:
                out.add_each("judged_figure", labels, classes, values)
                continue
            out.add_each("figure_upper_bound", labels, classes, bounds)
            if kind == ESTIMATED:
                out.add_each("estimated_figure", labels, classes, values)


def _write_bounds(
    out: Exposition, name: str, labels: bytes, classes: list[bytes], ends: tuple[Floats, Floats]
) -> None:
    out.add_each(f"{name}_bound", labels + b',bound="lower"', classes, ends[0])
    out.add_each(f"{name}_bound", labels + b',bound="upper"', classes, ends[1])


def _busiest(snapshot: Snapshot, now: int) -> set[Segment]:
    """Those that get estimates. Each takes some 6 ms, and a scrape must end within seconds."""
    traffic: Counter[Segment] = Counter()
    for model in snapshot.models.values():
        if model.predictions:
            window = model.predictions.window(snapshot.config.longest_window, now)
            made = widen(window.counts, len(model.index))[PREDICTED]
            traffic.update({s: int(made[ids].sum()) for s, ids in model.index.columns.items()})
    return {segment for segment, _ in traffic.most_common(snapshot.config.metrics.estimates)}


def _write_estimate(
    out: Exposition, figures: WindowFigures, segment: Segment, bounds: bool
) -> None:
    estimated = figures.inference.estimate(segment)
    if not estimated or estimated.is_judges_view or not (worst := estimated.estimate.worst):
        return
    estimate, classes = estimated.estimate, class_labels(estimated.estimate.names)
    labels = label_text(segment.labels() | {"window": figures.window.spec.name})
    out.add("estimated_worst_metric", labels, worst.value)
    out.add(
        "estimate_info", labels + b"," + label_text({"message": ", ".join(estimated.rests_on)}), 1
    )
    for name, ends in estimate.intervals.items():
        out.add_each(f"estimated_{name}", labels, classes, estimate.figures[name])
        if name in METRICS or bounds:
            _write_bounds(out, f"estimated_{name}", labels, classes, ends)


def _write_agreement(out: Exposition, figures: WindowFigures, segment: Segment) -> None:
    if judge := figures.inference.agreement(segment):
        labels = label_text(segment.labels() | {"window": figures.window.spec.name})
        out.add("window_verdicts", labels, judge.verdicts)
        out.add("judge_agreement", labels, judge.agreement)
        out.add("estimated_judge_agreement", labels, judge.estimated_agreement)
        out.add("judge_model_agreement", labels, judge.model_agreement)


def _write_lifetime(out: Exposition, model: ModelSnapshot) -> None:
    out.add("events_late_total", label_text({"model": model.name}), model.pairs.late)
    for segment, newest in model.newest.items():
        columns, labels, classes = _labelled(model.index)[segment]
        counts = model.pairs.counters[:, columns]
        for name, row in _COUNTS.items():
            out.add_each(f"{name}_total", labels, classes, counts[row])
        out.add(
            "events_total", labels, int(counts[ACTUAL].sum()) + model.pairs.surplus.get(segment, 0)
        )
        out.add("last_event_timestamp_seconds", labels, newest / SECOND)
        for name, values in model.rules.by_gauge.items():
            if values.ndim == 1:
                out.add_each(name, labels, classes, values[columns])
                continue
            for metric, own in zip(METRICS, values[:, columns], strict=True):
                out.add_each(name, labels + b"," + label_text({"metric": metric}), classes, own)


def _write_declared(out: Exposition, snapshot: Snapshot) -> None:
    """Until a model's first event, so that `increase()` sees that event."""
    config, scored = snapshot.config, {n for n, m in snapshot.models.items() if m.pairs.events}
    for name in config.models or ([] if scored else ["default"]):
        classes = class_labels(sorted(set(config.model(name).classes)))
        for counter in () if name in scored else _COUNTS:
            zeros = np.zeros(len(classes), np.int64)
            out.add_each(f"{counter}_total", label_text({"model": name}), classes, zeros)


def _write_predictions(out: Exposition, model: ModelSnapshot, made: Counts, now: int) -> None:
    usual_labels = cache(model.usual_labels)  # or the cost is the square of the versions
    width, config = len(model.index), model.estimator.config
    windows = {
        s.name: widen(made.window(s, now).counts, width + 1)[PREDICTED] for s in config.windows
    }
    for segment, (columns, labels, classes) in _labelled(model.index).items():
        predictions = made.counters[PREDICTED, columns]
        labelled, defaulted = widen(model.labelling.counts, width)[:, columns]
        out.add_each("predictions_total", labels, classes, predictions)
        out.add_each("predictions_labelled_total", labels, classes, labelled)
        out.add_each("predictions_defaulted_total", labels, classes, defaulted)
        out.add_each("label_coverage", labels, classes, ratio(labelled, predictions))
        # A class that occurs but is never predicted is listed too: its ceiling is 0.
        usual, ids = usual_labels(segment.groups), model.index.ids[segment]
        names = sorted(ids.keys() | (+usual).keys())
        occurs, places = np.array([usual[n] for n in names]), [ids.get(n, -1) for n in names]
        for window, predicted in windows.items():
            series = labels + b"," + label_text({"window": window}), class_labels(names)
            share, ceiling, bound = recall_ceiling(predicted[places], occurs)
            out.add_each("prediction_share", *series, share)
            out.add_each("recall_ceiling", *series, ceiling)
            out.add_each("recall_ceiling_upper_bound", *series, bound)
    if model.pairs.events:
        lag = max(made.watermark - model.pairs.watermark, 0) / SECOND
        out.add("window_lag_seconds", label_text({"model": model.name}), lag)


def _write_delays(out: Exposition, labels: bytes, labelling: Labelling) -> None:
    if labelling.recent_delay is not None:
        out.add("label_lag_seconds", labels, round(labelling.recent_delay / SECOND, 3))
    bounds = [*(f"{bound / SECOND}" for bound in DELAY_BOUNDS), "+Inf"]
    for bound, count in zip(bounds, accumulate(labelling.delays.tolist()), strict=True):
        out.add("label_delay_seconds", labels + b"," + label_text({"le": bound}), count, "_bucket")
    out.add("label_delay_seconds", labels, labelling.delay_sum, "_sum")
    out.add("label_delay_seconds", labels, int(labelling.delays.sum()), "_count")


def _write_join(out: Exposition, join: JoinState) -> None:
    out.add("join_labels_total", b"", join.labels)
    out.add("join_labels_waiting", b"", join.labels_waiting)
    out.add("join_labels_unmatched_total", b"", join.labels_unmatched)
    for model, totals in join.models.items():
        labels = label_text({"model": model})
        out.add("join_predictions_waiting", labels, totals.waiting)
        out.add("join_predictions_expired_total", labels, totals.expired)
        out.add("join_predictions_defaulted_total", labels, totals.defaulted)
        out.add("join_corrections_total", labels, totals.corrections)


def _write_alerts(out: Exposition, snapshot: Snapshot) -> None:
    out.add("backlog", b"", int(snapshot.backlog))
    for alert in snapshot.firing:
        labels, said = alert.labels(), alert.annotations
        out.add("alert", label_text(labels), 1)
        out.add(
            "alert_info",
            label_text(labels | {"diagnosis": said.diagnosis, "message": said.message}),
            1,
        )
        out.add("alert_start_timestamp_seconds", label_text(labels), alert.started_at / SECOND)
        out.add("alert_incident", label_text(labels | {"incident": alert.incident}), 1)
    for incident in snapshot.open_incidents:
        out.add("incident", label_text(incident.labels()), 1)
        out.add("incident_info", label_text(incident.labels() | {"message": incident.message}), 1)
