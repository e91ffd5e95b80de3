"""The dashboard's panels for late or few labels: their state, estimates, and scores."""

from prmonitor._generate.panels import BAR, SHARE, Json, lines, table
from prmonitor._generate.promql import selector
from prmonitor._generate.queries import JOB, LINES, MODEL, WINDOW, View, one_replica
from prmonitor._views.exposition import PREFIX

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
