"""Never regenerate these fixtures: they stand for what users have on disk.

A kill left each with scores, attributes, examples, an incident, a post in the journal, and labels
that wait to come of age. Format 3 also has a judge, a queue, a history and a window filled from it.
"""

import gzip
import json
from pathlib import Path

import pytest

from tests.support.core import T0
from tests.support.daemon import Scrape


def opened(daemon, fixture, now):
    """With the clock held still. It exports what the release did."""
    monitor = daemon((fixture / "config.yaml").read_text(), state=True)
    monitor.state_dir.mkdir()
    database = gzip.decompress((fixture / "prmonitor.db.gz").read_bytes())
    (monitor.state_dir / "prmonitor.db").write_bytes(database)
    still = f"import time; time.time_ns = lambda: {now} * 10**9; import prmonitor.__main__"
    seen = monitor.start(python=("-c", still)).scrape()
    for name, labels, value, *_ in Scrape((fixture / "metrics.txt").read_text()).samples:
        if "message" not in labels and "estimated" not in name:  # which are worked out anew
            assert seen.value(name.removeprefix("prmonitor_"), **labels) == pytest.approx(value)
    return monitor


def assert_pairs(monitor, label):
    before = monitor.scrape().total("events_total")
    monitor.post([label])
    assert monitor.scrape().total("events_total") == before + 1


def test_a_file_of_format_2_opens_whole(daemon):
    fixture = Path(__file__).with_name("format-2")
    monitor = opened(daemon, fixture, T0 + 21_700)
    [incident] = monitor.get("/api/v1/alerts")["incidents"]
    [stored] = json.loads((fixture / "incidents.json").read_text())
    assert incident.items() >= stored.items()
    assert_pairs(monitor, {"id": 5399, "label": "a", "timestamp": T0 + 21_600})


def test_a_file_of_format_3_opens_whole(daemon):
    fixture, end = Path(__file__).with_name("format-3"), T0 + 20 * 86_400
    monitor = opened(daemon, fixture, end + 100)
    stored = json.loads((fixture / "answers.json").read_text())
    for key, path in (("incidents", "alerts"), ("points", "history?class=a&every=1d")):
        for now, then in zip(monitor.get(f"/api/v1/{path}")[key], stored[key], strict=True):
            assert now.items() >= then.items()
    waiting = {item["id"] for item in monitor.get("/api/v1/queue")["items"]}
    assert waiting and waiting.isdisjoint(stored["handed_out"])
    assert_pairs(monitor, {"id": stored["handed_out"][0], "label": "a", "timestamp": end})
