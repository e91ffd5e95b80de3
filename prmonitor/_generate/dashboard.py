"""The Grafana dashboard: which class broke, since when and why, and then the monitor's health."""

import json
from typing import NamedTuple

from prmonitor._config.schema import Config
from prmonitor._generate.panels import (
    BAR,
    COUNT,
    SHARE,
    SOURCE,
    Json,
    lay_out,
    lines,
    stat,
    steps,
    table,
)
from prmonitor._generate.promql import group_labels, selector
from prmonitor._views.exposition import PREFIX

_JOB, _MODEL = 'job="$job"', 'model="$model"'
_WINDOW, _CLASS = 'window="$window"', 'class=~"$class"'
_LINES = 8  # however many classes there are
_NO_JOIN = "Needs join in the config"


class _View(NamedTuple):
    """Queries about the chosen model."""

    segment: list[str]  # the labels that split its counts

    def everywhere(self, name: str, *matchers: str) -> str:
        chosen = (f'{label}=~"${_variable_name(label)}"' for label in self.segment)
        return selector(PREFIX + name, _JOB, _MODEL, *chosen, *matchers)

    def series(self, name: str, *matchers: str, at: str = "") -> str:
        return _one_replica(self.everywhere(name, *matchers), at)

    def by(self, *more: str) -> str:
        return f"by ({', '.join([*self.segment, *more])})"

    def per_class(self, name: str, *matchers: str, at: str = "") -> str:
        return f"min {self.by('class')} ({self.series(name, *matchers, _CLASS, at=at)})"

    def per_metric(self, combine: str, precision: str, recall: str) -> str:
        tagged = (
            f'label_replace({self.series(name, _WINDOW, _CLASS)}, "metric", "{metric}", "", "")'
            for metric, name in (("precision", precision), ("recall", recall))
        )
        return f"{combine} {self.by('class', 'metric')} ({' or '.join(tagged)})"

    def accuracy(self, by: str) -> str:
        right, events = (self.series(f"window_{n}", _WINDOW) for n in ("true_positives", "actual"))
        return f"sum {by} ({right}) / (sum {by} ({events}) > 0)"

    def legend(self, *first: str) -> str:
        return " ".join(f"{{{{{label}}}}}" for label in [*first, *self.segment])


def dashboard_file(config: Config) -> str:
    view = _View(["version", *group_labels(config)])
    rows = [
        (4, _headlines(view)),
        (6, [_alerts(view)]),
        (12, [_every_class(view), _worst_classes(view)]),
        (9, [_drift(view), _confusions(view)]),
        (7, _versions(view)),
        (7, _labels(view)),
        (7, _health(view)),
    ]
    dashboard = {
        "uid": "prmonitor",
        "title": "prmonitor",
        "description": "Written by `prmonitor generate dashboard`.",
        "schemaVersion": 39,
        "time": {"from": "now-6h", "to": "now"},
        "refresh": "1m",
        "graphTooltip": 1,
        "templating": {"list": _variables(config, view)},
        "annotations": {"list": [_annotation(view)]},
        "panels": list(lay_out(rows)),
    }
    return json.dumps(dashboard, indent=2) + "\n"


def _one_replica(series: str, at: str = "") -> str:
    """Replicas are full copies, so a sum would double. Reads one that is caught up, if any is."""
    backlog, kafka = (selector(PREFIX + name, _JOB) + at for name in ("backlog", "kafka_up"))
    return f"{series}{at} and on (instance) bottomk(1, {backlog} - {kafka} or {backlog})"


def _variable_name(label: str) -> str:
    """A `group_by` field may be called `datasource`."""
    return label if label == "version" else f"group_{label}"


def _variables(config: Config, view: _View) -> list[Json]:
    def values(name: str, label: str, series: str) -> Json:
        return {
            "type": "query",
            "name": name,
            "label": label.capitalize(),
            "datasource": SOURCE,
            "query": f"label_values({series}, {label})",
            "refresh": 2,
            "sort": 1,
        }

    def counted(names: str, *matchers: str) -> str:
        return selector("", f'__name__=~"{PREFIX}({names})"', _JOB, *matchers)

    # Listing a thousand classes would swell each query, and a plain `.` stops at a line break.
    several = {"multi": True, "includeAll": True, "allValue": "(?s).*"}
    several |= {"current": {"text": "All", "value": "$__all"}}
    window = config.middle_window.name
    events = "events_total|predictions_total"
    return [
        {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"},
        values("job", "job", f"{PREFIX}build_info"),
        values("model", "model", counted(events)),
        *(values(_variable_name(s), s, counted(events, _MODEL)) | several for s in view.segment),
        values("window", "window", counted("window_actual|prediction_share", _MODEL))
        | {"current": {"text": window, "value": window}},
        values("class", "class", counted("actual_total|predictions_total", _MODEL)) | several,
    ]


def _annotation(view: _View) -> Json:
    firing = f"max {view.by('rule', 'class', 'metric')} ({view.everywhere('alert', _CLASS)})"
    return {
        "name": "Alerts",
        "datasource": SOURCE,
        "enable": True,
        "iconColor": "red",
        "expr": f"topk({_LINES}, {firing})",
        "titleFormat": "{{rule}}: {{metric}} of {{class}}",
        "tagKeys": ",".join(view.segment),
    }


def _headlines(view: _View) -> list[Json]:
    firing = f"max {view.by('rule', 'class', 'metric')} ({view.everywhere('alert')})"
    return [
        stat(
            "Worst metric",
            "The lowest precision or recall of the chosen classes.",
            (
                view.legend("class", "metric"),
                f"bottomk(1, {view.per_metric('min', 'precision', 'recall')})",
            ),
            SHARE,
            named=True,
        ),
        stat(
            "Accuracy",
            "Over all classes. It can stay high while one of them is broken.",
            ("accuracy", view.accuracy("by (model)")),
            SHARE,
        ),
        stat(
            "Alerts firing",
            "Floor and drop alerts of this model, on any replica.",
            ("alerts", f"count({firing}) or 0 * count({PREFIX}build_info{{{_JOB}}})"),
            COUNT | steps("green", 1, "red"),
        ),
        stat(
            "Labelled events",
            "How many events the window holds.",
            ("events", f"sum({view.series('window_actual', _WINDOW)})"),
            COUNT,
        ),
    ]


def _alerts(view: _View) -> Json:
    identity = "rule", "class", "metric"
    started = (
        f"{view.everywhere('alert_info', _CLASS)} * ignoring (diagnosis, message) group_left () "
        f"{view.everywhere('alert_start_timestamp_seconds', _CLASS)}"
    )
    first = f"bottomk {view.by(*identity)} (1, {started})"
    narrow = [*identity, *view.segment]
    return table(
        "Firing alerts",
        "What broke, since when and why.",
        [*narrow, "message"],
        [("started", f"1000 * min {view.by(*identity, 'message')} ({first})")],
        {name: {"custom.width": 110} for name in narrow}
        | {
            "started": {"unit": "dateTimeFromNow", "custom.width": 140},
            "message": {"custom.inspect": True, "custom.wrapText": True},
        },
        empty="None",
    )


def _every_class(view: _View) -> Json:
    support = view.per_metric("sum", "window_predicted", "window_actual")
    return table(
        "Precision and recall, worst first",
        "A value that rests on few labels is low or high by chance.",
        ["class", "metric", *view.segment],
        [("value", view.per_metric("min", "precision", "recall")), ("labels", f"{support} > 0")],
        {"value": BAR, "labels": COUNT},
    )


def _worst_classes(view: _View) -> Json:
    # Chosen once, at the end of the range. A choice at each step would draw every class in pieces.
    worst = f"bottomk({_LINES}, {view.per_class('min_metric', _WINDOW, at=' @ end()')})"
    return lines(
        "Worst classes",
        f"The lower of precision and recall, for the {_LINES} classes that end the range lowest. "
        "Dashed lines are their floors.",
        [
            (view.legend("class"), f"{view.per_class('min_metric', _WINDOW)} and {worst}"),
            ("floor of {{class}}", f"min by (class) ({view.per_class('floor')} and {worst})"),
        ],
        SHARE,
        {
            "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
            "custom.hideFrom": {"legend": True, "tooltip": False, "viz": False},
            "color": {"mode": "fixed", "fixedColor": "red"},
        },
    )


def _drift(view: _View) -> Json:
    furthest = f"topk({_LINES}, abs(ln({view.per_class('drift_ratio', _WINDOW, at=' @ end()')})))"
    ratio = f"clamp_min({view.per_class('drift_ratio', _WINDOW)}, 0.01)"
    axis = {
        "scaleDistribution": {"type": "log", "log": 2},
        "axisSoftMin": 0.5,
        "axisSoftMax": 2,
        "thresholdsStyle": {"mode": "line"},
    }
    return lines(
        "Drift ratio (w_a/w_t)",
        f"How often a class is predicted, over how often it occurs, for the {_LINES} furthest from "
        "1. Below 1 the model is shy of the class. A ratio of 0 is drawn at 0.01.",
        [(view.legend("class"), f"{ratio} and {furthest}")],
        {"decimals": 2, "custom": axis} | steps("transparent", 1, "text"),
    )


def _confusions(view: _View) -> Json:
    cells = " or ".join(
        view.series("window_confusions", _WINDOW, f'{side}=~"$class"')
        for side in ("actual", "predicted")
    )
    return table(
        "Top confusions",
        "The commonest mistakes in the window that involve the chosen classes.",
        ["actual", "predicted", *view.segment],
        [("events", f"topk(50, sum {view.by('actual', 'predicted')} ({cells}))")],
        {"events": COUNT},
        descending=True,
    )


def _versions(view: _View) -> list[Json]:
    by = "by (version)"
    worst = f"min {by} ({view.series('worst_metric', _WINDOW)})"
    events = f"sum {by} ({view.series('window_actual', _WINDOW)}) > 0"
    return [
        table(
            "Versions side by side",
            "Each version that has events in the window.",
            ["version"],
            [("worst metric", worst), ("accuracy", view.accuracy(by)), ("events", events)],
            {"worst metric": BAR, "accuracy": BAR, "events": COUNT},
        ),
        lines(
            "Worst metric and accuracy",
            "For each version. The gap between the two is what accuracy hides.",
            [("worst metric {{version}}", worst), ("accuracy {{version}}", view.accuracy(by))],
            SHARE,
            {"custom.lineStyle": {"fill": "dot", "dash": [0, 10]}, "custom.lineWidth": 2},
        ),
    ]


def _labels(view: _View) -> list[Json]:
    waiting = (
        selector(f"{PREFIX}join_predictions_waiting", _JOB, _MODEL),
        selector(f"{PREFIX}join_labels_waiting", _JOB),
    )
    return [
        table(
            "Label coverage",
            "The share of each class's predictions with a label. Uneven coverage biases recall.",
            ["class", *view.segment],
            [("coverage", view.per_class("label_coverage"))],
            {"coverage": BAR},
            empty=_NO_JOIN,
        ),
        table(
            "Recall ceiling",
            "The most that recall can be if the class mix is unchanged. It needs no new labels.",
            ["class", *view.segment],
            [("ceiling", f"clamp_max({view.per_class('recall_ceiling', _WINDOW)}, 1)")],
            {"ceiling": BAR},
            empty=_NO_JOIN,
        ),
        lines(
            "Waiting for the other half",
            "This model's predictions without a label, and all labels without a prediction.",
            [
                (name, f"sum({_one_replica(series)})")
                for name, series in zip(("predictions", "labels"), waiting, strict=True)
            ],
            {"unit": "short", "min": 0, "noValue": _NO_JOIN},
        ),
    ]


def _health(view: _View) -> list[Json]:
    def own(name: str) -> str:
        return selector(PREFIX + name, _JOB)

    def each(expr: str) -> str:
        return f"sum by (instance) ({expr})"

    scored = f"rate({view.everywhere('events_total')}[$__rate_interval])"
    rejected = f"rate({own('events_rejected_total')}[$__rate_interval])"
    faults = {
        "down": f"1 - up{{{_JOB}}}",
        "in a backlog": own("backlog"),
        "cut off from Kafka": f"1 - {own('kafka_up')}",
        "unable to save": f"1 - {own('state_healthy')}",
        "on an old config": f"1 - {own('config_last_reload_successful')}",
    }
    return [
        lines(
            "Events a second",
            "This model's scored events, and the rejects of all models.",
            [
                ("scored", f"max({each(scored)})"),
                ("rejected: {{reason}}", f"max by (reason) ({rejected}) > 0"),
            ],
            {"unit": "short", "min": 0},
        ),
        lines(
            "Consumer lag",
            "Messages that each replica has yet to read.",
            [("{{instance}}", each(own("kafka_consumer_lag")))],
            {"unit": "short", "min": 0, "noValue": "Not reading Kafka"},
        ),
        lines(
            "Replicas in trouble",
            "All of these are 0 while prmonitor is well.",
            [(name, f"sum({expr})") for name, expr in faults.items()],
            {"decimals": 0, "min": 0, "custom": {"axisSoftMax": 1}},
        ),
        lines(
            "Memory",
            "Resident memory of each replica.",
            [("{{instance}}", each(selector("process_resident_memory_bytes", _JOB)))],
            {"unit": "bytes", "min": 0},
        ),
    ]
