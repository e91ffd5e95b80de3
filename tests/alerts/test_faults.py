"""Faults that must page with no settings, and what becomes of their alerts."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec import structs

from benchmarks import bench_faults, labels
from benchmarks.bench_faults import Traffic, alerts
from prmonitor._alerts.alert import Cause
from prmonitor._alerts.incidents import incidents, merged
from prmonitor._errors import InputError
from prmonitor._events.batch import concatenate
from prmonitor._events.time import DAY, HOUR
from prmonitor._views.rules import rule_statuses
from tests.support.core import T0, Core

QUICK = [f for f in bench_faults.FAULTS if f is not bench_faults.five_points]


def recalls(found, name="0"):
    return [alert for alert in found if alert.identity[1:] == ("drop", name, "recall")]


def sparse(days, **shape):
    return Traffic(1, days=days, a_day=500, **shape)


@pytest.mark.parametrize("fault", QUICK, ids=lambda fault: fault.__name__)
def test_it_is_named(fault):
    assert fault(1) < 4


def test_a_further_fall_is_a_new_alert_and_incident_under_other_labels():
    first, second = recalls(
        alerts(sparse(12).take_for(4, 0.4, 0, 4).take_for(9, 0.85, 0, 4).events())
    )
    assert (first.outcome, first.resolved_at) == ("worsened", second.started_at)
    assert second.labels() == first.labels() | {"further_fall": "1"}
    assert first.incident != second.incident and second.resolved_at is None
    assert "fell further, from 0.5" in second.annotations.message
    assert second.annotations.expected == pytest.approx(0.92, abs=0.03)


def test_a_small_fall_settles_and_is_the_baseline_for_the_next():
    first, second = recalls(
        alerts(sparse(24).take_for(8, 0.2, 0, 4).take_for(22, 0.6, 0, 4).events())
    )
    assert first.outcome == "settled" and 7 * DAY <= first.resolved_at - first.started_at < 8 * DAY
    assert first.annotations.expected == pytest.approx(0.92, abs=0.03)
    assert second.annotations.expected == pytest.approx(0.8 * 0.92, abs=0.05)


def test_a_settled_baseline_follows_its_class_back_up():
    traffic = sparse(40)
    lowered = (traffic.time < 18 * DAY) | (traffic.time > 35 * DAY)
    traffic.prediction[traffic.some(8, 0.2, (traffic.label == 0) & lowered)] = 4
    assert [alert.outcome for alert in recalls(alerts(traffic.events()))] == ["settled", None]


def test_a_large_fall_never_settles():
    [alert] = recalls(alerts(sparse(20).take_for(4, 0.5, 0, 4).events()))
    assert alert.resolved_at is None


def test_a_number_fixes_the_tolerance():
    traffic = Traffic(1, days=5, a_day=20_000, classes=2, wrong=0.005).take_for(4, 0.025, 0, 1)
    batch, step = traffic.events(), "step: 5m"
    assert recalls(alerts(batch, f"alerts: {{{step}, drop: {{tolerance: auto}}}}"))
    assert not alerts(batch, f"alerts: {{{step}, drop: {{tolerance: 0.03}}}}")
    with pytest.raises(InputError, match="`auto`, or a number from 0 to 1"):
        Core("alerts: {drop: {tolerance: 3}}")


def test_a_floor_that_was_always_breached_absorbs_nothing():
    batch = sparse(9).take_for(0, 0.3, 0, 4).take_for(7, 0.5, 1, 4).events()
    old, new = incidents(alerts(batch, "alerts: {floor: {classes: {0: 0.9}, window: 24h}}"))
    assert {alert.rule for alert in old.alerts} == {"floor"}
    assert new.lead.subject[1:] == ("1", "recall")


def test_a_new_class_leads_its_incident_and_a_rare_one_is_not_new():
    traffic = sparse(6)
    new = traffic.some(4, 0.1)
    traffic.label[new], traffic.prediction[new] = 5, 1
    [incident] = incidents(alerts(traffic.events()))
    assert "5 is a new class" in incident.message
    traffic = Traffic(1, days=40, a_day=100)
    rare = traffic.some(2, 0.02)
    traffic.label[rare] = 5
    assert not recalls(alerts(traffic.events()), "5")


def test_a_fall_that_counts_show_is_not_also_a_weighted_one():
    traffic = sparse(8).take_for(6, 0.6, 0, 4)
    weights = {"weight": traffic.random.lognormal(0, 0.5, len(traffic.time))}
    found = alerts(traffic.events(extra=weights), "events: {fields: {weight: w}}")
    assert {alert.rule for alert in found} == {"drop"}


@pytest.mark.parametrize(("delay", "rules"), [(HOUR, {"drop"}), (np.inf, {"prediction_rate"})])
def test_the_prediction_rate_is_quiet_where_prompt_labels_can_judge(delay, rules):
    traffic = sparse(7).take_for(5, 0.9, 0, 4)
    batch = labels.halves(traffic.time, traffic.label, traffic.prediction, np.full(3500, delay))
    assert {alert.rule for alert in alerts(batch, "join: {}")} == rules


def test_a_prediction_rate_recovers():
    traffic = sparse(9)
    traffic.prediction[traffic.some(5, 0.9, (traffic.label == 0) & (traffic.time < 6 * DAY))] = 4
    batch = labels.halves(traffic.time, traffic.label, traffic.prediction, np.full(4500, np.inf))
    [alert] = alerts(batch, "join: {}")
    assert (alert.outcome, alert.class_name) == ("recovered", "0")
    assert "its recall is at most about 0." in alert.annotations.message


def test_a_prediction_with_no_label_is_right_where_that_is_assumed():
    core = Core({"join": {"wait": "1m", "assume_correct": True}, "windows": ["1h"]})
    events = [{"id": n, "timestamp": T0, "prediction": "ab"[n % 2]} for n in range(10)]
    core.send([*events, {"id": 0, "timestamp": T0 + 5, "label": "b"}])
    core.pipeline.finish(everything=True)
    assert core.report()[0]["accuracy"] == 0.9


def test_corrections_of_a_tables_rows_count_with_no_join():
    core = Core({"sql": [{"name": "t", "url": "sqlite://", "table": "t", "cursor": "at"}]})
    traffic = sparse(5).take_for(4, 0.6, 0, 4)
    first = labels.halves(traffic.time, traffic.label, traffic.prediction, np.full(2500, np.inf))
    first = replace(first, actual=first.predicted, revises=np.ones(2500, bool))
    wrong = traffic.label != traffic.prediction
    both = concatenate([first, replace(first, actual=traffic.label).take(wrong)])
    core.add(both.take(np.append(traffic.time, traffic.time[wrong] + 2 * HOUR).argsort()))
    assert ("drop", "0", "recall") in core.firing()


@pytest.mark.parametrize("right", [0, 0.003])
def test_labels_that_are_only_corrections_give_no_accuracy_and_name_the_key(right):
    traffic = sparse(6)
    labelled = (traffic.label != traffic.prediction) | traffic.some(0, right)
    delay = np.where(labelled, 60_000, np.inf)
    core = Core({"join": {}}).add(
        labels.halves(traffic.time, traffic.label, traffic.prediction, delay)
    )
    [entry] = core.report("7d")
    assert "join.assume_correct" in entry["summary"]
    assert entry["overall"]["kind"] == "unknown"


def test_each_rule_says_whether_it_is_watching():
    def states(days):
        core = Core({"alerts": {"floor": 0.5}}).add(sparse(days).events())
        return {each["rule"]: each for each in rule_statuses(core.snapshot().models["m"])}

    young, grown = states(0.6), states(2)
    assert (young["drop"]["state"], young["drop"]["until"][:10]) == ("learning", "2026-01-06")
    assert [grown[rule]["state"] for rule in ("drop", "floor", "estimate")] == [
        "watching",
        "watching",
        "off",
    ]


def test_incidents_merge_only_if_they_began_together_and_the_old_id_still_accepts():
    core = Core().add(sparse(5).take_for(4, 0.6, 0, 4).events())
    alert = core.firing()["drop", "0", "recall"]

    def placed(id_, days):
        since, cause = alert.annotations.since + days * DAY, Cause(where=("language", "pt"))
        said = structs.replace(alert.annotations, since=since, cause=cause)
        start = alert.started_at + days * DAY
        return structs.replace(
            alert, class_name=id_, incident=id_, started_at=start, annotations=said
        )

    together, later = incidents(merged([placed("a", 0), placed("b", 0), placed("c", 9)], []))
    assert (together.id, together.merged_ids, later.id) == ("a", ["b"], "c")
    stored = core.pipeline.checkpoint().alerts
    stored.published = (structs.replace(alert, merged_from=("b",)),)
    core.pipeline.accept("b", 0)
    assert {each.outcome for each in core.alerts()} == {"accepted"}


@pytest.mark.parametrize("seen_before", [0, 0.02])
@pytest.mark.parametrize("broken", ["a", "abc"])
def test_a_class_that_is_always_taken_for_one_that_is_never_right_is_named(broken, seen_before):
    draw, sent = np.random.default_rng(0), []
    for minute in range(3 * 1440 + 360):
        label = "abc"[draw.integers(3)]
        guess = label if draw.random() < 0.93 else "abc"[draw.integers(3)]
        if draw.random() < seen_before or (minute >= 3 * 1440 and label in broken):
            guess = "error"
        sent.append({"label": label, "prediction": guess, "timestamp": T0 + 60 * minute})
    assert {name for _, name, metric in Core().send(sent).firing() if metric == "recall"} == {
        *broken
    }
