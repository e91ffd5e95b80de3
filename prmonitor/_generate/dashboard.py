"""The Grafana dashboard: which class broke, since when and why, and then the monitor's health."""

import json

from prmonitor._config.schema import Config
from prmonitor._generate.panels import (
    BAR,
    CLASS,
    COUNT,
    JOB,
    LINES,
    MODEL,
    SHARE,
    SOURCE,
    WINDOW,
    Json,
    View,
    lay_out,
    lines,
    one_replica,
    stat,
    steps,
    table,
    variable_name,
)
from prmonitor._generate.promql import group_labels, selector
from prmonitor._views.exposition import PREFIX


def dashboard_file(config: Config) -> str:
    view = View(
        ["version", *group_labels(config)], "micro recall" if config.multilabel else "accuracy"
    )
    rows = [
        (4, [_incidents(config.http.external_url)]),
        (4, _headlines(view)),
        (6, [_alerts(view)]),
        (12, [_every_class(view), _worst_classes(view)]),
        (9, [_drift(view), _confusions(view)]),
        (9, estimate_panels(view)),
        (8, judge_panels(view)),
        (8, score_panels(view)),
        (7, _versions(view)),
        (7, label_panels(view)),
        (7, [_prediction_shares(view)]),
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


def _variables(config: Config, view: View) -> list[Json]:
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
        return selector("", f'__name__=~"{PREFIX}({names})"', JOB, *matchers)

    # Listing a thousand classes would swell each query, and a plain `.` stops at a line break.
    several = {"multi": True, "includeAll": True, "allValue": "(?s).*"}
    several |= {"current": {"text": "All", "value": "$__all"}}
    window = config.middle_window.name
    events = "events_total|predictions_total"
    return [
        {"type": "datasource", "name": "datasource", "label": "Data source", "query": "prometheus"},
        values("job", "job", f"{PREFIX}build_info"),
        values("model", "model", counted(events)),
        *(values(variable_name(s), s, counted(events, MODEL)) | several for s in view.segment),
        values("window", "window", counted("window_actual|prediction_share", MODEL))
        | {"current": {"text": window, "value": window}},
        values("class", "class", counted("actual_total|predictions_total", MODEL)) | several,
    ]


def _annotation(view: View) -> Json:
    firing = f"max {view.by('rule', 'class', 'metric')} ({view.everywhere('alert', CLASS)})"
    return {
        "name": "Alerts",
        "datasource": SOURCE,
        "enable": True,
        "iconColor": "red",
        "expr": f"topk({LINES}, {firing})",
        "titleFormat": "{{rule}}: {{metric}} of {{class}}",
        "tagKeys": ",".join(view.segment),
    }


def _incidents(page: str | None) -> Json:
    info = selector(f"{PREFIX}incident_info", JOB, MODEL)
    link = {"title": "Examples", "url": f"{(page or '').rstrip('/')}/#incident=${{__value.raw}}"}
    return table(
        "Open incidents",
        "One row for each cause. If it is the new normal: prmonitor accept INCIDENT --url URL.",
        ["incident", "severity", "message"],
        [("open", f"max by (incident, severity, message) (topk by (incident) (1, {info}))")],
        {
            "incident": {"custom.width": 110, "links": [link] if page else []},
            "severity": {"custom.width": 110},
            "message": {"custom.inspect": True, "custom.wrapText": True},
            "open": {"custom.width": 70},
        },
        empty="None",
    )


def _headlines(view: View) -> list[Json]:
    firing = f"max {view.by('rule', 'class', 'metric')} ({view.everywhere('alert')})"
    return [
        stat(
            "Worst metric",
            "The most surely bad precision or recall of the chosen classes. "
            "If it is unknown, the most that it can be.",
            (view.legend("class", "metric") + " {{kind}}", view.worst()),
            SHARE,
            named=True,
        ),
        stat(
            view.hit_rate.capitalize(),
            "Of the labelled events, unweighted. It can stay high while one class is broken.",
            (view.hit_rate, view.accuracy("by (model)")),
            SHARE,
        ),
        stat(
            "Alerts firing",
            "The alerts of this model, on any replica.",
            ("alerts", f"count({firing}) or 0 * count({PREFIX}build_info{{{JOB}}})"),
            COUNT | steps("green", 1, "red"),
        ),
        stat(
            "Labelled events",
            "How many events the window holds.",
            ("events", f"sum({view.series('window_actual', WINDOW)})"),
            COUNT,
        ),
    ]


def _alerts(view: View) -> Json:
    identity = "rule", "class", "metric"
    started = (
        f"{view.everywhere('alert_info', CLASS)} * ignoring (diagnosis, message) group_left () "
        f"{view.everywhere('alert_start_timestamp_seconds', CLASS)}"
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


def _every_class(view: View) -> Json:
    support = view.per_metric("sum", "window_predicted", "window_actual")
    kinds = f"on {view.by('class', 'metric').removeprefix('by ')} group_left (kind)"
    return table(
        "Precision and recall, worst first",
        "Ranked by what each is surely under, so a value that rests on few labels does not lead.",
        ["class", "metric", "kind", *view.segment],
        [
            ("surely under", view.bounds()),
            ("value", view.figures()),
            ("out of", f"({support} > 0) * {kinds} {view.bounds()} ^ 0"),
        ],
        {"surely under": SHARE, "value": BAR, "out of": COUNT},
        empty="-",
    )


def _worst_classes(view: View) -> Json:
    # Chosen once, at the end of the range. A choice at each step would draw every class in pieces.
    by_class = view.by("class")
    worst = f"bottomk({LINES}, min {by_class} ({view.bounds(at=' @ end()')}))"
    lower = f"min {view.by('class', 'kind')} (bottomk {by_class} (1, {view.figures()}))"
    return lines(
        "Worst classes",
        f"The lower of precision and recall, for the {LINES} classes that end the range worst. "
        "Dashed lines are their floors.",
        [
            (view.legend("class") + " {{kind}}", f"{lower} and ignoring (kind) {worst}"),
            ("floor of {{class}}", f"min by (class) ({view.per_class('floor')} and {worst})"),
        ],
        SHARE,
        {
            "custom.lineStyle": {"fill": "dash", "dash": [10, 10]},
            "custom.hideFrom": {"legend": True, "tooltip": False, "viz": False},
            "color": {"mode": "fixed", "fixedColor": "red"},
        },
    )


def _drift(view: View) -> Json:
    furthest = f"topk({LINES}, abs(ln({view.per_class('drift_ratio', WINDOW, at=' @ end()')})))"
    ratio = f"clamp_min({view.per_class('drift_ratio', WINDOW)}, 0.01)"
    axis = {
        "scaleDistribution": {"type": "log", "log": 2},
        "axisSoftMin": 0.5,
        "axisSoftMax": 2,
        "thresholdsStyle": {"mode": "line"},
    }
    return lines(
        "Drift ratio (w_a/w_t)",
        f"How often a class is predicted, over how often it occurs, for the {LINES} furthest from "
        "1, among labelled events. Below 1 the model is shy of the class. 0 is drawn at 0.01.",
        [(view.legend("class"), f"{ratio} and {furthest}")],
        {"decimals": 2, "custom": axis} | steps("transparent", 1, "text"),
    )


def _prediction_shares(view: View) -> Json:
    now, end = (view.per_class("prediction_share", WINDOW, at=at) for at in ("", " @ end()"))
    start = view.per_class("prediction_share", WINDOW, at=" @ start()")
    return lines(
        "Share of the predictions",
        f"For the {LINES} classes whose share fell most. The rule prediction_rate watches it.",
        [(view.legend("class"), f"{now} and bottomk({LINES}, {end} / ({start} > 0) or {end} ^ 0)")],
        SHARE | {"noValue": _NO_JOIN},
    )


def _confusions(view: View) -> Json:
    cells = " or ".join(
        view.series("window_confusions", WINDOW, f'{side}=~"$class"')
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


def _versions(view: View) -> list[Json]:
    by = "by (version)"
    worst = f"min by (version, kind) ({view.worst(by)})"
    events = f"sum {by} ({view.series('window_actual', WINDOW)}) > 0"

    def beside(query: str) -> str:
        """With the same `kind`, so that the two share a row."""
        return f"({query}) * on (version) group_left (kind) {worst} ^ 0 or on (version) ({query})"

    return [
        table(
            "Versions side by side",
            f"The {view.hit_rate} is of labelled events. prmonitor's page has the verdict.",
            ["version", "kind"],
            [
                ("worst metric", worst),
                (view.hit_rate, beside(view.accuracy(by))),
                ("events", beside(events)),
            ],
            {"worst metric": BAR, view.hit_rate: BAR, "events": COUNT},
        ),
        lines(
            f"Worst metric and {view.hit_rate}",
            f"For each version. The gap between the two is what {view.hit_rate} hides.",
            [
                ("worst metric {{version}} {{kind}}", worst),
                (view.hit_rate + " {{version}}", view.accuracy(by)),
            ],
            SHARE,
            {"custom.lineStyle": {"fill": "dot", "dash": [0, 10]}, "custom.lineWidth": 2},
        ),
    ]


def _health(view: View) -> list[Json]:
    def own(name: str) -> str:
        return selector(PREFIX + name, JOB)

    def each(expr: str) -> str:
        return f"sum by (instance) ({expr})"

    scored = f"rate({view.everywhere('events_total')}[$__rate_interval])"
    rejected = f"rate({own('events_rejected_total')}[$__rate_interval])"
    faults = {
        "down": f"1 - up{{{JOB}}}",
        "in a backlog": own("backlog"),
        "cut off from a source": f"1 - ({own('kafka_up')} or {own('sql_up')})",
        "unable to notify": f"1 - ({own('notification_up')} or {own('alertmanager_up')}) "
        f"or 0 * {own('backlog')}",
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
            [("{{instance}}", each(selector("process_resident_memory_bytes", JOB)))],
            {"unit": "bytes", "min": 0},
        ),
    ]


_NO_SCORES = "Needs scores in the events"
_NO_JOIN = "Needs join in the config"


def estimate_panels(view: View) -> list[Json]:
    def both(name: str, *matchers: str) -> str:
        return view.per_metric("min", name.format("precision"), name.format("recall"), *matchers)

    def worst(name: str) -> str:
        return f"min by (version) ({view.series(name, WINDOW)})"

    columns = [
        ("estimated", both("estimated_{}")),
        ("at least", both("estimated_{}_bound", 'bound="lower"')),
        ("at most", both("estimated_{}_bound", 'bound="upper"')),
        ("labelled only", f"{both('{}')} and {both('estimated_{}')}"),
    ]
    return [
        table(
            "Estimates, beside the exact figures",
            "Inferred for all predictions, labelled or not, with 95% intervals.",
            ["class", "metric", *view.segment],
            columns,
            {name: SHARE for name, _ in columns},
            empty="-",
        ),
        lines(
            "Worst metric, exact and estimated",
            "The dashed estimate takes in predictions with no label yet, so it may fall first.",
            [
                ("labelled only {{version}}", worst("worst_metric")),
                ("estimated {{version}}", worst("estimated_worst_metric")),
            ],
            SHARE,
            {"custom.lineStyle": {"fill": "dash", "dash": [10, 10]}},
        ),
    ]


def judge_panels(view: View) -> list[Json]:
    judged = view.series("judged_figure", WINDOW, CLASS)
    return [
        table(
            "The judge's view",
            "While no person's label can correct the judge. It may be far from the truth.",
            ["class", "metric", *view.segment],
            [("judged", f"min {view.by('class', 'metric')} ({judged})")],
            {"judged": BAR},
            empty="-",
        ),
        lines(
            "The judge agrees",
            "If it agrees less with the model, either may have changed. People's labels say which.",
            [
                (f"{name} {view.legend()}", f"min {view.by()} ({view.series(series, WINDOW)})")
                for name, series in (
                    ("with the model", "judge_model_agreement"),
                    ("with people", "judge_agreement"),
                )
            ],
            SHARE | {"noValue": "Needs fields.judge in the config"},
        ),
    ]


def score_panels(view: View) -> list[Json]:
    names = "calibration_error", "log_loss", "roc_auc", "average_precision"
    columns = [(name.replace("_", " "), view.per_class(name, WINDOW)) for name in names]
    furthest = f"topk({LINES}, {view.per_class(names[0], WINDOW, at=' @ end()')})"
    return [
        table(
            "Scores",
            "Of labelled events. prmonitor's page draws their distribution and the thresholds.",
            ["class", *view.segment],
            columns,
            {name: {"decimals": 3} for name, _ in columns},
            descending=True,
            empty="-",
        ),
        lines(
            "Calibration error",
            f"The mean gap between a score and how often it comes true, for the {LINES} widest.",
            [(view.legend("class"), f"{columns[0][1]} and {furthest}")],
            {"decimals": 3, "min": 0, "noValue": _NO_SCORES},
        ),
    ]


def label_panels(view: View) -> list[Json]:
    waiting = (
        selector(f"{PREFIX}join_predictions_waiting", JOB, MODEL),
        selector(f"{PREFIX}join_labels_waiting", JOB),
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
            [("ceiling", f"clamp_max({view.per_class('recall_ceiling', WINDOW)}, 1)")],
            {"ceiling": BAR},
            empty=_NO_JOIN,
        ),
        lines(
            "Waiting for the other half",
            "This model's predictions without a label, and all labels without a prediction.",
            [
                (name, f"sum({one_replica(series)})")
                for name, series in zip(("predictions", "labels"), waiting, strict=True)
            ],
            {"unit": "short", "min": 0, "noValue": _NO_JOIN},
        ),
        lines(
            "Label delay",
            "How long recent labels took, and how far the windows trail the newest prediction.",
            [
                (name, f"max({one_replica(selector(PREFIX + series, JOB, MODEL))})")
                for name, series in (
                    ("labels", "label_lag_seconds"),
                    ("windows", "window_lag_seconds"),
                )
            ],
            {"unit": "s", "min": 0, "noValue": _NO_JOIN},
        ),
    ]
