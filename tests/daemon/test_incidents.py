import time
from contextlib import ExitStack

import pytest
import yaml

from prmonitor._cli.main import main
from prmonitor._generate.rules import rule_file
from tests.support.core import make_config
from tests.support.programs import ROOT, wait_for
from tests.support.prometheus import alertmanager, prometheus, webhook

START = int(time.time()) - 7200
CONFIG = {"events": {"examples": True, "attributes": ["language", "user"]}}


def steps(first, last, *faults):
    """Every 10 s, 40 events of each class. A fault's first class mostly goes to its second."""
    instead = dict(faults)
    return [
        {"timestamp": START + 10 * step, "label": label, "prediction": prediction, "count": count}
        | {"id": f"<{label}/{step}>", "language": "en", "user": f"{label}{step}"}
        for step in range(first, last)
        for label, other in zip("abcdef", "bcdefa", strict=True)
        for prediction, count in (
            [(label, 15), (instead[label], 25)] if label in instead else [(label, 39), (other, 1)]
        )
    ]


def incidents(monitor, count):
    def found():
        seen = monitor.get("/api/v1/alerts")["incidents"]
        return len(seen) == count and all(len(each["alerts"]) == 2 for each in seen) and seen

    return sorted(monitor.wait_for(found), key=lambda each: each["message"])


def test_accepting_ends_one_whole_incident_for_good(daemon, monkeypatch, capsys):
    monitor = daemon(CONFIG | {"http": {"token": "secret"}}, state=True)
    monitor.headers = {"Authorization": "Bearer secret"}
    monitor.start().post(steps(0, 60) + steps(60, 90, "ac", "df"))
    first, second = incidents(monitor, 2)
    assert first["examples"][0]["id"].startswith("<a/")
    command = ["accept", first["id"], "--url", monitor.url]
    assert main(command) == 1
    assert "status 401" in capsys.readouterr().err
    monkeypatch.setenv("PRMONITOR_TOKEN", "secret")
    assert main(command) == main(command) == 0
    assert capsys.readouterr().out == f"{monitor.address}: accepted 2 alerts\n" * 2
    assert monitor.request("/api/v1/incidents/unknown/accept", b"")[0] == 404

    monitor.kill()
    monitor.start().post(steps(90, 200, "ac", "df"))
    monitor.scrape_at(200 * 240)
    assert [each["id"] for each in incidents(monitor, 1)] == [second["id"]]
    [ended] = monitor.get("/api/v1/alerts")["resolved_incidents"]
    assert (ended["id"], ended["examples"]) == (first["id"], first["examples"])
    assert {alert["outcome"] for alert in ended["alerts"]} == {"accepted"}

    examples = monitor.get("/api/v1/examples?model=default&class=c")["examples"]
    assert examples[0]["id"].endswith("/199>")
    assert {(each["label"], each["prediction"]) for each in examples} == {
        (*"ac",),
        (*"bc",),
        (*"cd",),
    }
    [warning] = monitor.wait_for(lambda: monitor.get("/api/v1/rejects")["warnings"])
    assert warning["message"].startswith("the attribute user has over 256 values")


@pytest.mark.parametrize("direct", [True, False], ids=["direct", "rules"])
def test_each_incident_is_one_notification_with_links(daemon, tmp_path, direct):
    config = {"alerts": {"notify": "incidents"}, "http": {"external_url": "https://m.example/"}}
    (tmp_path / "rules.yml").write_text(rule_file(make_config(config)))
    routing = yaml.safe_load((ROOT / "deploy/alertmanager.yml").read_text())
    routing["route"] |= {"group_wait": "0s", "group_interval": "1s"}
    with webhook() as (url, received), ExitStack() as servers:
        routing["receivers"][0]["webhook_configs"] = [{"url": url}]
        address = servers.enter_context(alertmanager(tmp_path / "alertmanager", routing))
        if direct:
            config["alertmanager"] = {"urls": [f"http://{address}"]}
        replicas = [daemon(config).start() for _ in range(2 - direct)]
        if not direct:
            files = [each.address for each in replicas], tmp_path / "rules.yml"
            server = servers.enter_context(prometheus(tmp_path / "prometheus", *files, address))
            wait_for(lambda: server.api("alertmanagers")["activeAlertmanagers"])
        for first, last, faults, told in (
            (0, 60, (), 0),
            (60, 90, ("ac", "df"), 2),
            (90, 150, (), 4),
        ):
            for replica in replicas:
                replica.post(steps(first, last, *faults))
            wait_for(lambda told=told: len(received) >= told, 60, received.copy)

    ended = {i["id"] for i in replicas[0].get("/api/v1/alerts")["resolved_incidents"]}
    assert [each["status"] for each in received] == ["firing"] * 2 + ["resolved"] * 2
    alerts = [alert for each in received[:2] for alert in each["alerts"]]
    assert sorted(alert["labels"]["incident"] for alert in alerts) == sorted(ended)
    for alert in alerts:
        labels, words = alert["labels"], alert["annotations"]
        assert (labels["alertname"], labels["severity"]) == ("PrmonitorIncident", "warning")
        assert " is being taken for " in words["description"]
        assert words["incident_url"] == f"https://m.example/#incident={labels['incident']}"
        assert words["runbook_url"] == "https://m.example/runbook#prmonitorincident"
    assert '<h3 id="prmonitorincident">' in replicas[0].request("/runbook")[1]
