"""A small, seeded form of each traffic in the detection benchmark."""

import pytest

from benchmarks import labels
from benchmarks.bench_detection import days_until_page, pages
from prmonitor._offline.replay import backtest

SMALL = {
    "20,000 sorted by prediction, errors to the next": {"days": 2, "size": 6000},
    "10,000 visits a day": {"days": 2},
    "weekends": {"days": 7},
    "chargebacks": {"days": 33, "a_day": 600, "fraud": 0.025},
    "complaints": {"days": 4},
    "an audit that steps from 1% to 5%": {"days": 4, "a_day": 5000, "fraud": 0.05},
    "routing, errors labelled first": {"days": 2},
}
SEED = 200
LONG_VISITS = "long visits, of 30 events a minute apart"


@pytest.mark.parametrize("name", [name for name in labels.HEALTHY if name != LONG_VISITS])
def test_a_healthy_model_pages_nobody_even_with_a_floor(name):
    shape = SMALL.get(name, {"days": 5})
    assert pages(labels.HEALTHY[name], SEED, "alerts: {floor: 0.5}", **shape) == []


def test_long_visits_page_nobody_once_their_dispersion_is_learned():
    found = pages(labels.HEALTHY[LONG_VISITS], SEED, "alerts: {floor: 0.5}", days=12)
    assert [alert for alert in found if alert.started_at > labels.START + 2 * labels.DAY] == []


def test_a_baseline_that_fills_within_a_sorted_batch_learns_that_batchs_errors_too():
    shape = {"days": 10, "size": 20_000, "gap": 100, "by": "prediction", "to_next": True}
    assert pages(labels.sorted_batches, SEED, wrong=0.15, **shape) == []


@pytest.mark.parametrize(("by", "day"), [("label", 10), ("prediction", 10), ("prediction", 3)])
def test_a_fall_in_a_sorted_batch_is_named_in_that_batch_and_is_one_alert(by, day):
    found = pages(labels.sorted_batches, SEED, days=day + 4, broken=True, by=by, falls=day)
    [alert] = [a for a in found if (a.class_name, a.metric) == ("2", "recall")]
    assert (alert.started_at - labels.START) // labels.DAY == day
    assert alert.resolved_at is None


def test_a_fall_among_visits_is_named_within_two_days():
    assert days_until_page(labels.visits, SEED, labels.FALLS["visits"], days=12) < 2


def test_a_class_that_breaks_as_it_becomes_rarer_still_pages():
    assert days_until_page(labels.rarer, SEED, labels.FALLS["rarer"], days=4) < 1


@pytest.mark.parametrize("severity", ["info", "warning"])
def test_a_fall_that_the_class_mix_explains_is_the_rule_mix(severity):
    settings = f"alerts: {{mix: {{severity: {severity}}}}}"
    [alert] = backtest(*labels.load(labels.rarer, SEED, settings, days=4)).alerts
    assert (alert.identity[1:], alert.severity) == (("mix", "2", "precision"), severity)
    assert "The class mix shifted" in alert.annotations.message


def test_the_floor_fires_on_the_class_mix_too():
    found = pages(labels.rarer, SEED, "alerts: {floor: {value: 0.8, window: 24h}}", days=4)
    assert ("floor", "2", "precision") in {alert.identity[1:] for alert in found}


def test_less_review_of_one_predicted_class_pages_nobody():
    assert pages(labels.audit, SEED, days=6, rates=(0.02, 0.5), a_day=5000, fraud=0.1) == []


def test_late_misses_are_named_with_the_predictions_that_they_are_about():
    shape = {"days": 50, "a_day": 200, "fraud": 0.15, "falls": 25}
    found = pages(labels.chargebacks, SEED, broken=True, **shape)
    [alert] = [a for a in found if (a.class_name, a.metric) == ("1", "recall")]
    assert 25 < (alert.started_at - labels.START) / labels.DAY < 50
    assert "This is about predictions up to 2026-0" in alert.annotations.message
