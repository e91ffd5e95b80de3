"""Kafka, two replicas, Prometheus, Alertmanager and a webhook, with the files in deploy/."""

import time

import pytest
import yaml

from tests.support.examples import from_matrix
from tests.support.programs import ROOT, wait_for
from tests.support.prometheus import alertmanager, prometheus, webhook

pytestmark = pytest.mark.slow

BROKEN = {"fruit": "apple", "odd": 'a"b\\c\n{{ . }} <script> é😀'}
CAUGHT_UP = "count(prmonitor_backlog == 0) == 2"
EXPECTED = {
    (alertname, model, name, "recall")
    for alertname in ("PrmonitorFloor", "PrmonitorDrop")
    for model, name in BROKEN.items()
}


def steps(start, first, last, hits):
    """Every 10 s, each model gets `hits` of 40 right in one class, and 5,000 of another."""
    return [
        event | {"count": count, "timestamp": start + 10 * step}
        for step in range(first, last)
        for model, name in BROKEN.items()
        for event, count in zip(
            from_matrix([name, "other"], [[1, 1], [0, 1]], model=model),
            (hits, 40 - hits, 5000),
            strict=True,
        )
    ]


def told(notifications, status):
    """The alerts that the webhook has been sent with that status, by identity."""
    alerts = (a for n in list(notifications) for a in n["alerts"] if a["status"] == status)
    return {
        tuple(a["labels"].get(k) for k in ("alertname", "model", "class", "metric")): a
        for a in alerts
    }


def test_the_right_class_fires_outlasts_a_restart_and_resolves(kafka, daemon, tmp_path):
    topic, start = kafka.topic(), int(time.time()) - 3600
    kafka.send(topic, steps(start, 0, 60, hits=39))
    config = {
        "kafka": {"brokers": [kafka.address], "topics": [topic], "start": "earliest"},
        "alerts": {"floor": {"value": 0.7, "window": "5m"}},
    }
    replicas = [daemon(config).start(ready=None) for _ in range(2)]
    routing = yaml.safe_load((ROOT / "deploy/alertmanager.yml").read_text())
    routing["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    with webhook() as (url, notifications):
        routing["receivers"][0]["webhook_configs"] = [{"url": url}]
        targets, rules = [replica.address for replica in replicas], ROOT / "deploy/rules.yml"
        with (
            alertmanager(tmp_path / "alertmanager", routing) as address,
            prometheus(tmp_path / "prometheus", targets, rules, address) as server,
        ):

            def evaluated_with(condition):
                """The alerts of an evaluation that began after the condition came to hold."""
                wait_for(lambda: server.query(condition))
                now = time.time()
                wait_for(lambda: server.query(f"timestamp(ALERTS) > {now}"))
                return server.query('ALERTS{alertstate="firing"}')

            wait_for(lambda: server.query(CAUGHT_UP))
            wait_for(lambda: server.api("alertmanagers")["activeAlertmanagers"])
            assert notifications == []

            kafka.send(topic, steps(start, 60, 100, hits=10))
            wait_for(
                lambda: told(notifications, "firing").keys() >= EXPECTED, 60, notifications.copy
            )
            for (_, model, name, _), alert in told(notifications, "firing").items():
                assert alert["annotations"]["description"].startswith(f"{model}: recall of {name} ")
                assert alert["annotations"]["diagnosis"] == "under-predicted"

            for replica in replicas:
                replica.kill()
            assert len(evaluated_with("sum(up) == 0")) == len(EXPECTED)
            for replica in replicas:
                replica.start(ready=None)
            assert len(evaluated_with(CAUGHT_UP)) == len(EXPECTED)
            assert not told(notifications, "resolved")

            kafka.send(topic, steps(start, 100, 160, hits=39))
            wait_for(
                lambda: told(notifications, "resolved").keys() == EXPECTED, 60, notifications.copy
            )

    assert told(notifications, "firing").keys() == EXPECTED
    assert len({a["fingerprint"] for n in notifications for a in n["alerts"]}) == len(EXPECTED)
    groups = {n["groupKey"]: n["groupLabels"] for n in notifications}
    assert sorted(labels["model"] for labels in groups.values()) == sorted(BROKEN)
