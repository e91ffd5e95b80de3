"""`report` over a period, and `delete`, as a user runs them."""

import json
import time

import pytest

from prmonitor._cli.main import main
from prmonitor._events.time import rfc3339
from tests.support.daemon import Daemon

DAY = 86_400


def day(ago):
    return rfc3339((int(time.time()) // DAY - ago) * DAY * 1000)


def test_a_daemons_history_is_read_and_a_model_and_an_id_are_deleted(tmp_path, capsys):
    daemon = Daemon(tmp_path, {"events": {"examples": True}}, state=True)
    daemon.start()
    try:
        pair = {"prediction": "a", "label": "b"}
        daemon.post(
            [
                pair | {"model": model, "id": f"{model}-{ago}", "timestamp": day(ago)}
                for ago in range(90, -1, -1)
                for model in ("a/b", "other")
            ]
        )
        url, between = ["--url", daemon.url], ["--from", day(60), "--to", day(30)]
        assert main(["report", *url, "--model", "a/b", *between, "--format", "json"]) == 0
        assert [each["events"] for each in json.loads(capsys.readouterr().out)["models"]] == [30]
        assert main(["report", *url]) == 0
        assert "182 events read" in capsys.readouterr().out
        assert main(["report", *url, "--format", "html"]) == 0
        assert capsys.readouterr().out.startswith("<!doctype html>")
        points = daemon.get("/api/v1/history?model=other&class=b&every=7d")["points"]
        assert [point["actual"] for point in points] == [7] * 13
        for query in ("report?form=2026-01-01", "report?from=soon", "history?model=other&every=x"):
            assert daemon.request(f"/api/v1/{query}")[0] == 400

        assert main(["delete", *url, "--id", "other-0"]) == 0
        assert "other-0" not in str(daemon.get("/api/v1/examples"))
        assert [main(["delete", *url, "--model", "a/b"]) for _ in range(2)] == [0, 1]
        assert "no such model" in capsys.readouterr().err
        assert 'model="a/b"' not in daemon.request("/metrics")[1]
        assert main(["report", *url, "--model", "a/b"]) == 2
    finally:
        daemon.stop()


@pytest.fixture
def files(tmp_path):
    (tmp_path / "p.csv").write_text("id,prediction,timestamp\n1,a,2026-01-01\n2,b,2026-01-05\n")
    (tmp_path / "l.csv").write_text("id,label,timestamp\n1,a,2026-01-09\n2,a,2026-01-09\n")
    return [str(tmp_path / name) for name in ("p.csv", "l.csv")]


def test_a_period_of_files_keeps_the_labels_that_came_after_it(files, capsys):
    assert main(["report", *files, "--to", "2026-01-03", "--format", "json"]) == 0
    [entry] = json.loads(capsys.readouterr().out)["models"]
    assert (entry["events"], entry["accuracy"]) == (1, 1)


def test_an_empty_period_says_when_the_events_are(files, capsys):
    assert main(["report", *files, "--from", "2027-01-01"]) == 2
    assert "they run from 2026-01-01" in capsys.readouterr().err
