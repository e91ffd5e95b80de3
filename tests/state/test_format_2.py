"""Never regenerate the fixture: it stands for what users have on disk.

A kill left it with scores, attributes, examples, an incident, a post in the journal, and labels
that wait to come of age.
"""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.core import T0
from tests.support.daemon import Scrape

FIXTURE = Path(__file__).with_name("format-2")
STILL = f"import time; time.time_ns = lambda: {T0 + 21_700} * 10**9; import prmonitor.__main__"


def test_a_file_of_format_2_opens_whole(daemon):
    monitor = daemon((FIXTURE / "config.yaml").read_text(), state=True)
    monitor.state_dir.mkdir()
    database = gzip.decompress((FIXTURE / "prmonitor.db.gz").read_bytes())
    (monitor.state_dir / "prmonitor.db").write_bytes(database)
    seen = monitor.start(python=("-c", STILL)).scrape()
    for name, labels, value, *_ in Scrape((FIXTURE / "metrics.txt").read_text()).samples:
        if "message" not in labels and "estimated" not in name:  # which are worked out anew
            assert seen.value(name.removeprefix("prmonitor_"), **labels) == pytest.approx(value)
    [incident] = monitor.get("/api/v1/alerts")["incidents"]
    [stored] = json.loads((FIXTURE / "incidents.json").read_text())
    assert incident.items() >= stored.items()
    monitor.post([{"id": 5399, "label": "a", "timestamp": T0 + 21_600}])
    assert monitor.scrape().total("events_total") == seen.total("events_total") + 1
