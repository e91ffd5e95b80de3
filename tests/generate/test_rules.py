"""The generated rules, under `promtool test rules`. Times are in minutes."""

import json
import re

import pytest
import yaml

from prmonitor._alerts.alert import alert_name
from prmonitor._alerts.watchdog import summaries
from prmonitor._daemon.daemon import FAMILIES
from prmonitor._generate.rules import rule_file
from prmonitor._notifiers import NOTIFIERS
from prmonitor._sources.kafka.source import KafkaSource
from prmonitor._sources.sql.source import SqlSource
from prmonitor._views.metrics import families
from tests.support.core import make_config
from tests.support.programs import ROOT
from tests.support.prometheus import run

HOSTILE = 'a"b\\c\n{{ . }} <script> é\ufffd😀 .*|$x'
CONFIG = {"join": {"wait": "1h"}, "alerts": {"floor": 0.7}}
LENGTH = 200
DEPLOYMENT = {"job": "ml", "namespace": "prod"}
FRUIT = {"model": "fruit"}
APPLE = FRUIT | {"class": "apple"}
TOPIC = {"topic": "predictions"}
URL = {"url": "http://alertmanager:9093"}


def between(start, end, inside, outside=None):
    return lambda minute: inside if start <= minute < end else outside


def rising(start=0, end=LENGTH, by=100):
    return lambda minute: by * (min(max(minute, start), end) - start)


def series(name, values, **labels):
    """`values` is a number, or a function of the minute that gives None where there is none."""
    return {(name, tuple(sorted(labels.items()))): values}


def alert(rule, values, labels=APPLE, message="It fell.", diagnosis="swapped"):
    labels = labels | {"rule": rule, "metric": "recall"}
    words = {"message": message, "diagnosis": diagnosis}
    return series("alert", values, **labels) | series("alert_info", values, **labels, **words)


HEALTHY = {
    **series("build_info", 1, version="0.3.0"),
    **series("backlog", 0),
    **series("events_rejected_total", rising(by=1), reason="malformed"),
    **series("limit_exceeded_total", 0, limit="classes"),
    **series("kafka_up", 1),
    **series("kafka_partitions", 3, **TOPIC),
    **series("kafka_consumer_lag", lambda minute: minute % 7 * 50_000, **TOPIC, partition="0"),
    **series("kafka_skipped_offsets_total", 0, **TOPIC),
    **series("state_healthy", 1),
    **series("config_last_reload_successful", 1),
    **series("alertmanager_up", 1, **URL),
    **series("notification_up", 1, destination="Slack #1"),
}


def replica(number, changes=None, down=(), deployment=DEPLOYMENT):
    """What Prometheus stores of a replica whose scrapes fail in the minutes `down`."""
    target = deployment | {"instance": f"10.0.0.{number}:10867", "pod": f"pod-{number}"}
    stored = [("up", {}, [int(minute not in down) for minute in range(LENGTH)])]
    for (name, labels), value in (HEALTHY | (changes or {})).items():
        at = value if callable(value) else lambda _, value=value: value
        values = [None if minute in down else at(minute) for minute in range(LENGTH)]
        stored.append((f"prmonitor_{name}", dict(labels), values))
    return [
        {"series": written(name, target | labels), "values": notation(values)}
        for name, labels, values in stored
    ]


def pair(changes=None, down=()):
    return replica(1, changes, down) + replica(2, changes, down)


def written(name, labels):
    pairs = (f"{key}={json.dumps(value, ensure_ascii=False)}" for key, value in labels.items())
    return f"{name}{{{','.join(pairs)}}}".replace("\ufffd", r"\ufffd")


def notation(values):
    """Prometheus marks a series stale at the first scrape that lacks it."""
    return " ".join(
        str(value) if value is not None else "_" if before is None else "stale"
        for before, value in zip([None, *values], values, strict=False)
    )


def rules_of(text):
    groups = yaml.safe_load(text)["groups"]
    return {rule["alert"]: rule for group in groups for rule in group["rules"]}


@pytest.fixture
def expect(tmp_path):
    def check(stored, timeline, config=CONFIG, job=None):
        """`timeline` gives, by minute, every alert that fires: name, labels and annotations."""
        text = rule_file(make_config(config), job)
        rules, counts, details = rules_of(text), [], []
        for minute, alerts in timeline.items():
            count = {"expr": 'count(ALERTS{alertstate="firing"}) or vector(0)'}
            samples = [{"labels": "{}", "value": len(alerts)}]
            counts.append(count | {"eval_time": f"{minute}m", "exp_samples": samples})
            for name in {name for name, *_ in alerts}:
                expected = [
                    {
                        "exp_labels": rules[name].get("labels", {}) | labels,
                        "exp_annotations": rules[name]["annotations"] | words,
                    }
                    for other, labels, words in alerts
                    if other == name
                ]
                details.append(
                    {"eval_time": f"{minute}m", "alertname": name, "exp_alerts": expected}
                )
        test = {"input_series": stored, "promql_expr_test": counts, "alert_rule_test": details}
        suite = {"rule_files": ["rules.yml"], "tests": [test | {"interval": "1m"}]}
        (tmp_path / "rules.yml").write_text(text)
        (tmp_path / "test.yml").write_text(yaml.safe_dump(suite))
        run("promtool", "test", "rules", tmp_path / "test.yml")

    return check


def firing(name, labels, description=None, **words):
    words |= {"description": description} if description else {}
    return f"Prmonitor{name}", DEPLOYMENT | labels, words


def relayed(rule, labels=APPLE, message="It fell.", diagnosis="swapped"):
    labels = labels | {"rule": rule, "metric": "recall"}
    return firing(alert_name(rule).removeprefix("Prmonitor"), labels, message, diagnosis=diagnosis)


STEP = between(80, LENGTH, 400, 0)
# Each fault lasts from minute 30 to 120, and is firing by minute 100.
FAULTS = [
    *((alert(rule, between(30, 120, 1)), relayed(rule)) for rule in ("floor", "mix", "no_data")),
    (
        series("kafka_partitions", between(30, 120, 0, 3), **TOPIC),
        firing(
            "TopicMissing", TOPIC, "prmonitor has seen no partition of predictions for 15 minutes."
        ),
    ),
    (
        series("kafka_consumer_lag", rising(30, 120, by=500), **TOPIC, partition="0"),
        firing(
            "LagGrowing", TOPIC, "The lag on predictions grows by 5000 messages every 10 minutes."
        ),
    ),
    (series("backlog", between(30, 120, 1, 0)), firing("StuckInBacklog", {})),
    (
        series("limit_exceeded_total", STEP, limit="classes"),
        firing(
            "LimitReached",
            {"limit": "classes"},
            "Within the last hour, limits.classes left no room for something new.",
        ),
    ),
    (
        series("kafka_skipped_offsets_total", STEP, **TOPIC),
        GAP := firing(
            "OffsetsSkipped",
            TOPIC,
            "Within the last hour, prmonitor found a gap in predictions. Its counts lack those "
            "messages.",
        ),
    ),
    (
        series("events_rejected_total", STEP, reason="internal"),
        firing("EventsSetAside", {"reason": "internal"}),
    ),
    (
        series("input_warnings", between(30, 120, 1, 0), kind="one_hot"),
        firing(
            "InputMisread",
            {"kind": "one_hot"},
            "The input has shown the sign one_hot for 15 minutes. /api/v1/rejects says what to "
            "change.",
        ),
    ),
    (series("state_healthy", between(30, 120, 0, 1)), firing("StateWritesFailing", {})),
    (series("config_last_reload_successful", between(30, 120, 0, 1)), firing("ReloadFailed", {})),
    (
        series("alertmanager_up", between(30, 120, 0, 1), **URL),
        firing(
            "AlertmanagerDeliveryFailing",
            URL,
            "Deliveries to http://alertmanager:9093 have failed for 10 minutes.",
        ),
    ),
    (
        series("notification_up", between(30, 120, 0, 1), destination="Slack #1"),
        firing(
            "NotificationsFailing",
            {"destination": "Slack #1"},
            "Messages to Slack #1 have failed for 10 minutes.",
        ),
    ),
]
DOWN = ("PrmonitorDown", {}, {})


@pytest.mark.parametrize(("fault", "expected"), FAULTS, ids=[alert[0] for _, alert in FAULTS])
def test_two_replicas_give_one_alert_that_outlasts_a_scrape_gap_and_resolves(
    expect, fault, expected
):
    around_the_gap = {minute: [expected] for minute in range(100, 108)}
    expect(pair(fault, down=(101, 102)), {29: [], **around_the_gap, 150: []})


def test_every_rule_is_tested_and_has_a_section_in_the_runbook():
    rules = rules_of(rule_file(make_config(CONFIG)))
    assert set(rules) == {name for _, (name, *_) in FAULTS} | {
        DOWN[0],
        "PrmonitorReplicaDown",
        *map(alert_name, summaries()),
    }
    sections = re.findall(r"^### (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert sorted(sections) == sorted([*rules, "PrmonitorIncident"])
    for name, rule in rules.items():
        assert rule["labels"]["severity"] in ("info", "warning", "critical")
        assert rule["annotations"]["description"] and "{{" not in rule["annotations"]["summary"]
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


def test_rules_read_only_metrics_that_are_exported():
    names = set(re.findall(r"prmonitor_(\w+)", rule_file(make_config(CONFIG))))
    assert (
        names
        - {
            *FAMILIES,
            *families(),
            *(name for notifier in NOTIFIERS for name in notifier.families),
            *KafkaSource.families,
            *SqlSource.families,
        }
        == set()
    )


def test_each_model_is_notified_in_its_own_way_and_at_its_own_severity(expect):
    own = {"fruit": {"notify": "incidents"}, HOSTILE: {"mix": {"severity": "critical"}}}
    config = {"models": {name: {"alerts": alerts} for name, alerts in own.items()}}
    lasting, odd, plain = between(10, 20, 1), APPLE | {"model": HOSTILE}, APPLE | {"model": "m"}
    incident = FRUIT | {"incident": "k3f9a2", "severity": "warning"}
    changes = alert("drop", lasting) | alert("mix", lasting, odd) | alert("mix", lasting, plain)
    changes |= series("incident", lasting, **incident)
    changes |= series("incident_info", lasting, **incident, message="Why.")
    changes |= series("incident", lasting, **FRUIT, incident="quiet", severity="info")
    expected = [
        firing("Incident", incident, "Why."),
        relayed("mix", odd | {"severity": "critical"}),
        relayed("mix", plain | {"severity": "info"}),
    ]
    expect(pair(changes, down=(15, 16)), {12: expected, 16: expected, 20: []}, config)


def test_a_healthy_monitor_is_quiet_through_a_gap_and_a_burst_of_rejects(expect):
    burst = series("events_rejected_total", between(50, LENGTH, 9000, 0), reason="malformed")
    expect(pair(burst, down=(101, 102)), {minute: [] for minute in range(0, LENGTH, 2)})


def test_down_fires_once_no_replica_answers(expect):
    expect(pair(down=range(30, 60)), {34: [], 35: [DOWN], 59: [DOWN], 60: []})


def test_one_silent_replica_is_a_warning(expect):
    expected = firing(
        "ReplicaDown",
        {"instance": "10.0.0.2:10867"},
        "Scrapes of 10.0.0.2:10867 have failed for 15 minutes.",
    )
    stored = replica(1, down=(51, 52)) + replica(2, down=range(30, 60))
    stored.append({"series": 'up{job="another",instance="x"}', "values": "0x100"})
    expect(stored, {44: [], 45: [expected], 52: [expected], 60: []})


def test_a_new_sentence_is_the_same_alert(expect):
    changes = alert("drop", between(10, 20, 1)) | alert(
        "drop", between(20, 30, 1), message="It fell further.", diagnosis="unclear"
    )
    changes |= series("alert", between(10, 30, 1), **APPLE, rule="drop", metric="recall")
    later = relayed("drop", message="It fell further.", diagnosis="unclear")
    expect(pair(changes), {10: [relayed("drop")], 19: [relayed("drop")], 20: [later], 30: []})


def test_a_gap_does_not_revive_an_alert_that_has_just_resolved(expect):
    stored = pair(alert("floor", between(10, 20, 1)), down=(21, 22))
    expect(stored, {19: [relayed("floor")], 20: [], 21: [], 22: [], 23: []})


def test_a_gap_in_the_only_replica_that_fires_resolves_nothing(expect):
    stored = replica(1, alert("floor", between(10, 30, 1)), down=(21, 22)) + replica(2)
    expect(stored, {21: [relayed("floor")], 22: [relayed("floor")], 30: []})


def test_alerts_are_held_through_an_outage_and_the_backlog_after_it(expect):
    changes = alert("floor", between(10, 20, 1)) | series("backlog", between(60, 70, 1, 0))
    unheard = "fruit apple: this fired when prmonitor last reported."
    held = [relayed("floor", message=unheard, diagnosis="unclear")]
    expect(pair(changes, down=range(20, 60)), {59: [*held, DOWN], 69: held, 70: []})


def test_a_further_fall_is_another_alert(expect):
    further = APPLE | {"further_fall": "1"}
    changes = alert("drop", between(10, 20, 1)) | alert("drop", between(20, 30, 1), further)
    expect(pair(changes), {19: [relayed("drop")], 20: [relayed("drop", further)]})


def test_versions_and_groups_alert_apart_and_names_stay_text(expect):
    config = {"kafka": {"topics": [{"name": "t", "group_by": ["user.country"]}]}}
    changes, expected = {}, []
    for number, more in enumerate([{}, {"version": HOSTILE}, {"user_country": HOSTILE}]):
        labels = {"model": HOSTILE, "class": HOSTILE, **more}
        changes |= alert("floor", 1, labels, f"{number} {HOSTILE}")
        expected.append(relayed("floor", labels, f"{number} {HOSTILE}"))
    expect(pair(changes), {1: expected}, config)


def test_a_gap_found_before_the_first_scrape_alerts_once_though_the_pod_moves(expect):
    skipped = series("kafka_skipped_offsets_total", 400, **TOPIC)
    stored = replica(1, skipped, down=range(100, LENGTH)) + replica(2, skipped, down=range(100))
    expect([s for s in stored if not s["series"].startswith("up")], {1: [GAP], 61: [], 110: []})


def test_a_job_narrows_every_rule_to_one_deployment(expect):
    other = {"job": "other", "namespace": "prod"}
    faults = {key: value for fault, _ in FAULTS for key, value in fault.items()}
    stored = replica(1, down=range(110, LENGTH)) + replica(2, faults, deployment=other)
    expect(stored, {100: [], 115: [("PrmonitorDown", {"job": "ml"}, {})]}, job="ml")
