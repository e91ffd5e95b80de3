import dataclasses
import json

import numpy as np
import pytest

from benchmarks import labels
from prmonitor._events.time import DAY
from prmonitor._offline.references import references_of
from prmonitor._offline.replay import EVERYTHING, backtest, totals
from prmonitor._settings import parse_config
from prmonitor._views.report import models_report
from tests.support.core import T0, Core
from tests.support.engine import Driven

SCORED = "events: {fields: {score: s}}\n"


def reviewed(audit, size=20_000):
    """All flagged payments are labelled, and one in `audit` of the rest. True recall is 2/3."""
    events = []
    for at in range(size):
        fraud, flagged = at % 101 < 6, at % 101 < 4 or at % 101 == 50
        event = {"id": at, "timestamp": T0 + at / 10, "prediction": "fraud" if flagged else "fine"}
        if flagged or (audit and at % audit == 0):
            event["label"] = "fraud" if fraud else "fine"
        events.append(event)
    return events


def test_selective_review_needs_no_scores_and_overrules_the_plain_figure():
    core = Core("join: {}\nalerts: {floor: 0.9}").send(reviewed(10))
    [model], row = core.report(), core.classes()["fraud"]
    low, high = row["estimated"]["recall_interval"]
    assert row["recall"] > 0.95 and low < 2 / 3 < high < 0.8
    assert row["estimated"]["precision"] == row["precision"]
    assert model["worst"]["metric"] == "precision" and model["headline"]["metric"] == "recall"
    assert "an estimated 0.67" in model["summary"] and "alone show 0.95" in model["summary"]
    assert "an estimated" in core.firing()["floor", "fraud", "recall"].annotations.message
    series = core.scrape(0).value("estimated_recall", class_="fraud", window="1h")
    assert series == row["estimated"]["recall"]


def test_with_no_audit_recall_is_unknown_and_the_floor_judges_as_ever():
    core = Core("join: {}\nalerts: {floor: {classes: {fraud: 0.75}}}").send(reviewed(0))
    [model], own = core.report(), core.classes()["fraud"]["estimated"]
    assert own["recall"] is None and 2000 < own["audits_needed"] < 5000
    assert "Recall cannot be known" in model["estimated"]["note"]
    assert not core.firing()
    json.dumps(model, allow_nan=False)


@pytest.mark.parametrize(
    "config", ["join: {}", "unlabelled: keep", "join: {place_at: label}\nwindows: [500 events]"]
)
def test_with_every_label_it_is_the_exact_figure(config):
    core = Core(config).send(reviewed(1, 3000))
    for row in core.classes().values():
        for name in ("precision", "recall", "f1", "drift_ratio"):
            assert row["estimated"][f"{name}_interval"] == [pytest.approx(row[name])] * 2
    assert not core.report()[0]["headline"]["estimated"]


def test_complaints_are_not_taken_for_an_audit():
    events = reviewed(1)
    for event in events:
        if event["label"] == "fine" == event["prediction"]:
            del event["label"]
    assert Core("join: {}").send(events).classes()["fraud"]["estimated"]["recall"] is None


def test_labels_that_come_because_of_what_they_say_raise_no_floor():
    settings = "windows: [30d]\nalerts: {floor: 0.5, step: 1h}"
    events, config = labels.load(labels.chargebacks, 1, settings, days=40)
    replayed = backtest(events, config)
    [model] = models_report(replayed.snapshot, config.middle_window)
    [own] = (row["estimated"] for row in model["classes"] if row["class"] == "1")
    assert not replayed.alerts
    assert own["recall"] == pytest.approx(0.8, abs=0.08)


def drifting(seed, days=20, falls=12, lag=6 * DAY):
    """A calibrated model of three classes, which from a day on is given harder cases."""
    random = np.random.default_rng(seed)
    time = np.sort(random.uniform(0, days * DAY, days * 1000))
    score = random.beta(np.where(time < falls * DAY, 12, 3), 1)
    prediction = random.integers(3, size=len(time))
    label = labels.predict(random, prediction, 1 - score, 3)
    if lag is None:
        return labels.events(time, label, prediction, extra={"score": score})
    batch = labels.halves(time, label, prediction, np.full(len(time), lag))
    scores = np.append(score, np.full(len(batch) - len(time), np.nan))
    batch = dataclasses.replace(batch, extra={"score": scores})
    return batch.take(batch.time.argsort(kind="stable"))


def reference():
    return {"r": references_of(totals([drifting(9, 5, lag=None)], parse_config(SCORED)).snapshot)}


@pytest.mark.parametrize("given", ["", "alerts: {drop: {reference: r}}"])
def test_the_rule_fires_days_before_the_labels_and_not_without_cause(given):
    config = parse_config(f"{SCORED}join: {{wait: 10d}}\n{given}")
    alerts = backtest(drifting(0, 14), config, reference()).alerts
    assert {alert.rule for alert in alerts} == {"estimate"}
    assert 0 < alerts[0].started_at - labels.START - 12 * DAY < DAY
    assert np.mean([alert.annotations.value for alert in alerts]) == pytest.approx(0.75, abs=0.05)
    assert not backtest(drifting(1, 14, falls=99), config, reference()).alerts


def test_the_rule_counts_events_without_their_weights():
    events = drifting(0, 6, 4)
    weights = np.random.default_rng(0).lognormal(3, 1, len(events))
    weighted = dataclasses.replace(events, extra={**events.extra, "weight": weights})
    config = "events: {fields: {score: s, weight: w}}\njoin: {}\nalerts: {drop: {reference: r}}"
    found = [
        backtest(each, parse_config(config), reference()).alerts for each in (events, weighted)
    ]
    said = [[alert.annotations.message for alert in each] for each in found]
    assert said[0] and said[0] == said[1]


def test_prompt_labels_leave_a_fall_to_the_drop_rule():
    config = parse_config(f"{SCORED}join: {{}}\nalerts: {{drop: {{reference: r}}}}")
    alerts = backtest(drifting(0, 6, 3, lag=1000), config, reference()).alerts
    assert {alert.rule for alert in alerts} == {"drop"}


def test_alerts_do_not_depend_on_batches_or_restarts(tmp_path):
    config, events = f"{SCORED}join: {{wait: 10d}}", drifting(2, 9, 6, 2 * DAY)
    for rows in np.array_split(np.arange(len(events)), 11):
        with Driven(config, tmp_path) as core:
            core.add(events.take(rows))
    cores = Core(config).add(events), core
    said = [[(a.started_at, a.annotations.message) for a in each.alerts()] for each in cores]
    assert said[0] and sorted(said[0]) == sorted(said[1])


def test_predictions_alone_are_estimated_from_a_reference():
    events = drifting(3, 5, 0, lag=None)
    alone = dataclasses.replace(events, actual=0 * events.actual - 1)
    config = parse_config(f"{SCORED}unlabelled: keep\nalerts: {{drop: {{reference: r}}}}")
    [model] = models_report(totals([alone], config, reference()).snapshot, EVERYTHING)
    assert model["events"] == 0 and model["estimated"]["rests_on"] == ["scores", "reference"]
    truth = (events.actual == events.predicted).mean()
    assert model["estimated"]["accuracy"] == pytest.approx(truth, abs=0.04)


def test_an_alert_advises_a_threshold():
    core = Core("events: {threshold: 0.9, positive_class: fraud}\nalerts: {floor: 0.8}")
    kinds = [("fraud", 0.95), ("fraud", 0.6), ("not fraud", 0.2), ("not fraud", 0.1)] * 200
    core.send([{"label": label, "prediction": s, "timestamp": T0} for label, s in kinds])
    message = core.firing()["floor", "fraud", "recall"].annotations.message
    assert message.endswith("would bring recall of fraud to 0.80; precision would then be 1.00.")


def test_the_floor_judges_weighted_figures_by_their_real_evidence():
    def firing(misses):
        core = Core("events: {fields: {weight: w}}\nalerts: {floor: {classes: {a: 0.8}}}")
        hit = {"label": "a", "prediction": "a", "timestamp": T0}
        return core.send(
            [hit] * 100 * misses + [hit | {"prediction": "b", "w": 100}] * misses
        ).firing()

    assert not firing(1)
    assert firing(40)["floor", "a", "recall"].annotations.value == 0.5
