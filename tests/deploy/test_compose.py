"""The Compose stack is validated here, and not run."""

import json
import shutil

import pytest
import yaml

from prmonitor._generate.rules import rule_file
from prmonitor._settings import load_config
from prmonitor._sources.kafka import KAFKA
from tests.deploy.checking import passes_check
from tests.support.programs import ROOT
from tests.support.prometheus import run


@pytest.fixture(scope="module")
def services():
    path = ROOT / "deploy/compose/compose.yaml"
    text = run("docker-compose", "-f", path, "config", "--format=json")
    return json.loads(text)["services"]


@pytest.fixture
def mounted(services, tmp_path):
    """A path inside a container, in a copy of all that is mounted."""
    for service in services.values():
        for volume in service.get("volumes", ()):
            target = tmp_path / volume["target"].lstrip("/")
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(volume["source"], target)
    return lambda path: tmp_path / path.lstrip("/")


def read(path):
    return yaml.safe_load(path.read_text())


def test_ports_open_on_loopback_only(services):
    ports = [port for service in services.values() for port in service.get("ports", ())]
    assert [port["host_ip"] for port in ports] == ["127.0.0.1"] * 4


def test_prmonitor_reads_the_broker_that_the_producer_writes_to(services, mounted, tmp_path):
    path = mounted(services["prmonitor"]["command"][1].removeprefix("--config="))
    assert passes_check(path, tmp_path)
    config = load_config(path)
    [broker] = KAFKA.of(config).brokers
    assert services["producer"]["command"] == ["demo", "--produce-to", broker, "--late-labels"]
    assert services["kafka"]["environment"]["KAFKA_ADVERTISED_LISTENERS"] == f"PLAINTEXT://{broker}"
    assert mounted("/etc/prometheus/rules.yml").read_text() == rule_file(config)


def test_prometheus_loads_the_rules_and_knows_its_neighbours(services, mounted):
    path = mounted("/etc/prometheus/prometheus.yml")
    assert "rules found" in run("promtool", "check", "config", path)
    config = read(path)
    for section in (*config["scrape_configs"], *config["alerting"]["alertmanagers"]):
        host, port = section["static_configs"][0]["targets"][0].split(":")
        assert services[host]["ports"][0]["target"] == int(port)


def test_alertmanager_accepts_its_config(mounted):
    assert "SUCCESS" in run("amtool", "check-config", mounted("/etc/alertmanager/alertmanager.yml"))


def test_grafana_is_pointed_at_prometheus_and_the_dashboard(services, mounted):
    provisioning = mounted("/etc/grafana/provisioning")
    [source] = read(provisioning / "datasources/prometheus.yml")["datasources"]
    assert source["url"] == f"http://prometheus:{services['prometheus']['ports'][0]['target']}"
    [provider] = read(provisioning / "dashboards/prmonitor.yml")["providers"]
    home = mounted(services["grafana"]["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert home.parent == mounted(provider["options"]["path"])
    assert json.loads(home.read_text())["uid"] == "prmonitor"
