import json

import pytest

from prmonitor._cli.main import main
from tests.support.programs import ROOT


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("rules.yml", "rules"),
        ("dashboard.json", "dashboard"),
        ("helm/prmonitor/files/rules.yml", "rules --job JOB"),
        ("helm/prmonitor/files/dashboard.json", "dashboard"),
    ],
)
def test_committed_output_is_current(capsys, path, words):
    assert main(["generate", *words.split()]) == 0
    current = capsys.readouterr().out == (ROOT / "deploy" / path).read_text()
    assert current, f"deploy/{path} is stale: run deploy/generate.sh"


def test_the_dashboard_opens_on_the_configs_middle_window(capsys, tmp_path):
    (tmp_path / "c.yaml").write_text("windows: [1m, 10m, 500 events]")
    assert main(["generate", "dashboard", "-c", str(tmp_path / "c.yaml")]) == 0
    variables = {v["name"]: v for v in json.loads(capsys.readouterr().out)["templating"]["list"]}
    assert variables["window"]["current"]["value"] == "10m"


@pytest.mark.parametrize("kind", ["rules", "dashboard"])
def test_a_bad_config_writes_nothing(capsys, tmp_path, kind):
    (tmp_path / "c.yaml").write_text("alert: {}")
    assert main(["generate", kind, "-c", str(tmp_path / "c.yaml")]) == 2
    output = capsys.readouterr()
    assert output.out == "" and "did you mean alerts" in output.err
