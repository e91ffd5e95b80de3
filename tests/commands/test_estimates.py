import json

import numpy as np
import pytest

from prmonitor._cli.main import main
from tests.support.files import configured, save

FLAGS = ["--score", "score", "--threshold", "0.5", "--class-names", "fine,fraud"]


def test_a_floor_goes_by_the_estimate(tmp_path, capsys):
    random = np.random.default_rng(1)
    fraud = random.random(200_000) < 0.02
    score = 1 / (1 + np.exp(-random.normal(np.where(fraud, 0.8, -4), 1.5)))
    reviewed = (score >= 0.5) | (random.random(len(score)) < 0.05)
    labels = np.where(reviewed, np.where(fraud, "fraud", "fine"), "")
    rows = "".join(f"{own:.4f},{label}\n" for own, label in zip(score, labels, strict=True))
    path, config = (
        save(tmp_path, f"score,label\n{rows}"),
        configured(tmp_path, {"unlabelled": "keep"}),
    )
    assert main(list(map(str, ["report", path, *config, *FLAGS, "--floor", 0.75]))) == 1
    assert "recall of fraud is an estimated 0.69" in capsys.readouterr().err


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
