"""The Helm chart is rendered and validated here, and installed on no cluster."""

import subprocess
from importlib.metadata import version

import pytest
import yaml

from prmonitor._config.schema import Config
from prmonitor._generate.rules import rule_file
from tests.deploy.checking import passes_check
from tests.support.programs import ROOT, program
from tests.support.prometheus import run

CHART = ROOT / "deploy/helm/prmonitor"
IMAGE = {"image": {"repository": "registry.example.com/prmonitor"}}
ON = {"enabled": True}
EVERYTHING = {
    "replicaCount": 2,
    "config": (
        "kafka: {brokers: [kafka:9092]}\n"
        "classes: [007, no, 1.10, '{{ . }}']\n"
        "http:\n"
        "  token: ${TOKEN}\n"
        "  ingest: false\n"
        "  tls: {cert_file: /tls/tls.crt, key_file: /tls/tls.key}\n"
    ),
    "envFromSecrets": ["credentials"],
    "extraVolumes": [{"name": "tls", "secret": {"secretName": "tls"}}],
    "extraVolumeMounts": [{"name": "tls", "mountPath": "/tls"}],
    "imagePullSecrets": [{"name": "pull"}],
    "serviceAccountName": "monitor",
    "podAnnotations": {"team": "ml"},
    "nodeSelector": {"disk": "ssd"},
    "tolerations": [{"key": "spot", "operator": "Exists"}],
    "persistence": {"storageClass": "fast"},
    "serviceMonitor": ON
    | {"endpoint": {"authorization": {"credentials": {"name": "credentials", "key": "TOKEN"}}}},
    "prometheusRule": ON | {"labels": {"release": "monitoring"}},
    "dashboard": ON,
}


@pytest.fixture
def helm(tmp_path):
    def call(values, *words):
        (tmp_path / "values.yaml").write_text(yaml.safe_dump(IMAGE | values))
        command = [program("helm"), *words, CHART, "-n", "ml", "-f", tmp_path / "values.yaml"]
        return subprocess.run(command, capture_output=True, text=True)

    return call


@pytest.fixture
def render(helm):
    def objects(values, release="fruit"):
        done = helm(values, "template", release)
        assert done.returncode == 0, done.stderr
        return {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(done.stdout)}

    return objects


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["defaults", "everything"])
def test_the_chart_its_manifests_and_its_config_are_valid(
    helm, render, tmp_path, monkeypatch, values
):
    linted = helm(values, "lint", "--strict")
    assert linted.returncode == 0, linted.stdout
    objects = render(values)
    # kubernetes-validate has no schema for the Prometheus Operator's kinds.
    built_in = [o for o in objects.values() if "coreos" not in o["apiVersion"]]
    (tmp_path / "all.yaml").write_text(yaml.safe_dump_all(built_in))
    report = run("kubernetes-validate", "--strict", tmp_path / "all.yaml")
    assert report.count("passed") == len(built_in)
    monkeypatch.setenv("TOKEN", "secret")
    config = objects["ConfigMap", "fruit-prmonitor"]["data"]["prmonitor.yaml"]
    (tmp_path / "prmonitor.yaml").write_text(config)
    assert passes_check(tmp_path / "prmonitor.yaml", tmp_path)


def test_the_config_arrives_as_written_and_a_change_restarts_the_pods(render):
    objects = render(EVERYTHING)
    assert objects["ConfigMap", "fruit-prmonitor"]["data"]["prmonitor.yaml"] == EVERYTHING["config"]
    pods = [o["StatefulSet", "fruit-prmonitor"]["spec"]["template"] for o in (objects, render({}))]
    assert len({pod["metadata"]["annotations"]["checksum/config"] for pod in pods}) == 2
    schemes = [pod["spec"]["containers"][0]["livenessProbe"]["httpGet"]["scheme"] for pod in pods]
    assert schemes == ["HTTPS", "HTTP"]


def test_replicas_in_a_backlog_are_scraped_and_serve_nobody_else(render):
    objects = render(EVERYTHING)
    monitor = objects["ServiceMonitor", "fruit-prmonitor"]["spec"]
    wanted = monitor["selector"]["matchLabels"].items()
    services = [o for (kind, _), o in objects.items() if kind == "Service"]
    assert {
        (
            wanted <= s["metadata"]["labels"].items(),
            s["spec"].get("publishNotReadyAddresses", False),
        )
        for s in services
    } == {(True, True), (False, False)}
    [endpoint] = monitor["endpoints"]
    assert (endpoint["port"], endpoint["scheme"]) == ("http", "https")
    assert endpoint["honorLabels"] is True  # or a group named service becomes exported_service
    assert endpoint["authorization"]["credentials"]["key"] == "TOKEN"


def test_the_rules_watch_this_releases_job_alone(render, tmp_path):
    objects = render(EVERYTHING)
    relabelling = objects["ServiceMonitor", "fruit-prmonitor"]["spec"]["endpoints"][0][
        "relabelings"
    ]
    assert (relabelling[0]["targetLabel"], relabelling[0]["replacement"]) == (
        "job",
        "ml/fruit-prmonitor",
    )
    rules = objects["PrometheusRule", "fruit-prmonitor"]["spec"]
    assert rules == yaml.safe_load(rule_file(Config(), "ml/fruit-prmonitor"))
    (tmp_path / "rules.yml").write_text(yaml.safe_dump(rules))
    run("promtool", "check", "rules", tmp_path / "rules.yml")


def test_generated_files_pass_through_unchanged(render):
    shipped = render({"dashboard": ON})["ConfigMap", "fruit-prmonitor-dashboard"]
    assert shipped["data"]["prmonitor.json"] == (ROOT / "deploy/dashboard.json").read_text()
    rules = rule_file(Config(), "mine")
    objects = render({"prometheusRule": ON | {"rules": rules}, "dashboard": ON | {"json": "{}"}})
    assert objects["PrometheusRule", "fruit-prmonitor"]["spec"] == yaml.safe_load(rules)
    assert objects["ConfigMap", "fruit-prmonitor-dashboard"]["data"] == {"prmonitor.json": "{}"}


@pytest.mark.parametrize(
    ("config", "refused"),
    [
        ("", True),
        ("kafka: false", True),
        ("http: {ingest: false}", True),
        ("kafka: {}\nhttp: {token: t}", True),
        ("kafka: {}\nhttp: {basic_auth: {username: u, password: p}}", True),
        ("kafka: {}\nhttp: {allow_unauthenticated_writes: 'Yes', ingest: '${INGEST}'}", True),
        ("kafka: {}", False),  # posting is closed without credentials
        ("kafka: true\nhttp: {allow_unauthenticated_writes: 'false'}", False),
        ("kafka: {}\nhttp: {token: t, ingest: off}", False),
    ],
)
def test_http_ingest_is_refused_with_more_than_one_replica(helm, config, refused):
    assert helm({"config": config}, "template").returncode == 0
    done = helm({"config": config, "replicaCount": 2}, "template")
    assert (bool(done.returncode), "HTTP ingest reaches one" in done.stderr) == (refused, refused)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"image": {"repository": ""}}, "no image is published"),
        ({"image": {"repository": "r", "tag": 1.10}}, "put it in quotes"),
        ({"image": {"repository": "r", "tag": 2.0}}, "put it in quotes"),
        ({"config": {"kafka": {}}}, "must be the file's text"),
        ({"config": "kafka: ["}, "not a YAML mapping"),
        ({"config": "http: {token: t}", "serviceMonitor": ON}, "needs authorization"),
        ({"prometheusRule": ON}, "enable that"),
    ],
)
def test_values_that_cannot_work_are_refused_with_the_cause(helm, values, message):
    done = helm(values, "template")
    assert done.returncode and message in done.stderr


@pytest.mark.parametrize("tag", [20261229, "1.10", "007"])
def test_a_tag_arrives_as_written(render, tag):
    pods = render({"image": {"repository": "r", "tag": tag}})["StatefulSet", "fruit-prmonitor"]
    assert pods["spec"]["template"]["spec"]["containers"][0]["image"] == f"r:{tag}"


def test_the_longest_release_name_fits(render):
    assert max(len(name) for _, name in render(EVERYTHING, "r" * 53)) <= 63


def test_the_chart_names_this_version():
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == version("prmonitor")
