"""Never regenerate the fixtures: a release wrote them, and they stand for what users have."""

import json
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from prmonitor._aggregate.estimates import DELAY_BOUNDS
from prmonitor._events.time import DAY, MINUTE
from prmonitor._state.codec import decode
from prmonitor._state.migrations import from_1
from tests.support.core import T0
from tests.support.daemon import Scrape

KILLED = Path(__file__).with_name("format-1-killed")
# The wall clock stands still, so that the windows do not drain.
STILL = (
    "-c",
    f"import time; time.time_ns = lambda: {T0 + 2600} * 10**9; import prmonitor.__main__",
)
DIES_MIGRATING = """
import os, signal, sys
from prmonitor._cli.main import main
from prmonitor._state import migrations

def die(database, *_):
    database.execute("PRAGMA cache_size = 1")  # so that the changes reach the file
    database.execute("UPDATE parts SET value = zeroblob(9999)")
    os.kill(os.getpid(), signal.SIGKILL)

migrations._CHAIN.insert(1, die)
sys.exit(main())
"""


@pytest.fixture
def upgraded(daemon, tmp_path):
    shutil.copytree(KILLED, tmp_path / "state")
    config = (KILLED / "config.yaml").read_text()
    config = config.replace("reference.csv", json.dumps(str(KILLED / "reference.csv")))
    return daemon(config, state=tmp_path / "state")


def assert_whole(monitor):
    seen = monitor.scrape()
    for name, labels, value, *_ in Scrape((KILLED / "metrics.txt").read_text()).samples:
        # That window had begun to drain, and sentences are rewritten as the journal is counted.
        if labels.get("window") != "10m" and "message" not in labels:
            assert seen.value(name.removeprefix("prmonitor_"), **labels) == pytest.approx(value), (
                name
            )
    assert seen.total("events_rejected_total") == 2
    alerts, stored = monitor.get("/api/v1/alerts"), json.loads((KILLED / "alerts.json").read_text())
    for kind in ("alerts", "resolved"):
        for alert, before in zip(alerts[kind], stored[kind], strict=True):
            same = ("rule", "version", "class", "metric", "started_at", "since", "expected")
            for key in before if kind == "resolved" else same:
                assert alert[key] == before[key]
    waiting = ["kafka-1", "posted"]
    monitor.post([{"id": id_, "label": "a", "timestamp": T0 + 2529} for id_ in waiting])
    monitor.post([{"id": "early", "prediction": "b", "timestamp": T0 + 2529}])
    assert monitor.scrape().total("events_total") == seen.total("events_total") + 3


def test_format_1_as_a_kill_left_it_opens_whole(upgraded):
    assert upgraded.start(python=STILL).stop() == 0
    with closing(sqlite3.connect(upgraded.state_dir / "prmonitor.db")) as database:
        [(record,)] = database.execute("SELECT value FROM parts WHERE owner = 'daemon'")
    offsets = decode(record)["cursors"]["kafka"]["offsets"]
    assert [(number, offset) for _, number, _, offset in offsets] == [(0, 7501), (1, 4)]
    assert_whole(upgraded.start(python=STILL))


def test_a_kill_in_the_middle_of_a_migration_loses_nothing(upgraded):
    upgraded.start(ready=None, python=("-c", DIES_MIGRATING))
    assert upgraded.process.wait(60) == -signal.SIGKILL
    assert (upgraded.state_dir / "prmonitor.db-journal").exists()
    assert_whole(upgraded.start(python=STILL))


@pytest.mark.parametrize(("days", "minutes"), [(None, 10), (2, 2880)])
def test_labels_as_late_as_those_behind_a_stored_baseline_stay_prompt(days, minutes):
    delays = [50] + [0] * 13
    delays[DELAY_BOUNDS.index(days * DAY) if days else 1] = 50
    ladder = from_1._ladder(delays)
    assert (ladder["prompt"] // MINUTE, ladder["mature"]) == (minutes, True)
