import json
import re
import subprocess
import sys

import pytest

from prmonitor._cli.main import main
from tests.support.programs import ROOT

FLAGS = ["--score", "score", "--threshold", "0.5", "--class-names", "fine,fraud"]


def test_the_manuals_example_prints_what_it_says_and_fails_a_floor(tmp_path, monkeypatch, capsys):
    manual = (ROOT / "docs/scores.md").read_text()
    script, console, thresholds = re.findall(r"```\w+\n(.*?)```", manual, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    subprocess.run([sys.executable, "-c", script], check=True)
    (tmp_path / "fraud.yaml").write_text("unlabelled: keep")
    assert main(["report", "payments.csv", "-c", "fraud.yaml", *FLAGS, "--floor", "0.75"]) == 1
    printed = capsys.readouterr()
    assert console.split("...\n")[1] in printed.out and thresholds in printed.out
    assert "recall of fraud is an estimated 0.69" in printed.err


@pytest.mark.parametrize("command", ["report", "backtest"])
def test_predictions_alone_are_input_given_a_reference(tmp_path, capsys, command):
    past, now = tmp_path / "past.csv", tmp_path / "now.csv"
    past.write_text(
        "model,score,label\n" + "m,0.9,fraud\nm,0.6,fraud\nm,0.6,fine\nm,0.1,fine\n" * 200
    )
    now.write_text("time,score\n" + "2026-01-05T00:00:00Z,0.6\n2026-01-05T00:00:00Z,0.1\n" * 50)
    assert main([command, str(now), *FLAGS, "--reference", str(past), "--format", "json"]) == 0
    [model] = json.loads(capsys.readouterr().out)["models"]
    assert model["headline"] == {
        "class": "fraud",
        "metric": "precision",
        "value": pytest.approx(0.5, abs=0.01),
        "estimated": True,
    }


def test_scores_that_come_as_the_prediction_turn_the_rule_on(tmp_path, capsys):
    past, now = tmp_path / "past.csv", tmp_path / "now.csv"
    past.write_text("p,label\n" + "0.9,1\n0.9,1\n0.9,1\n0.6,1\n0.6,0\n0.1,0\n" * 500)
    rows = (f"{1767600000 + 10 * at},{0.6 if at % 2 else 0.1}\n" for at in range(6000))
    now.write_text("time,p\n" + "".join(rows))
    flags = ["--prediction=p", "--threshold=0.5", "--reference", str(past), "--format=json"]
    assert main(["backtest", str(now), *flags]) == 0
    assert {alert["rule"] for alert in json.loads(capsys.readouterr().out)["alerts"]} == {
        "estimate"
    }
