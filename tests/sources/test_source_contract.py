"""What every source must do, shown through the real daemon. One is a toy from outside."""

import json
import subprocess
import sys
import threading
import time
from typing import NamedTuple

import pytest

from prmonitor._exports import Family
from prmonitor._sources import SOURCES
from prmonitor._state import codec
from tests.support.core import make_config
from tests.support.examples import pairs
from tests.support.programs import ROOT, free_port, wait_for
from tests.support.toy_source import WITH_TOY, Toy

HIT = {"label": "a", "prediction": "a"}


class Rig(NamedTuple):
    config: dict
    send: object


@pytest.fixture
def toy(tmp_path, monkeypatch):
    path = tmp_path / "toy.jsonl"
    path.touch()
    monkeypatch.setattr("prmonitor._settings.SOURCES", [*SOURCES, Toy])

    def send(events):
        stamp = {"timestamp": time.time()}  # or a line that is read again would be a new event
        with path.open("a") as file:
            file.write("".join(json.dumps(event | stamp) + "\n" for event in events))

    return Rig({"toy": str(path)}, send)


def topic_rig(kafka, client):
    topic = kafka.topic(2)
    source = {"brokers": [kafka.address], "topics": [topic], "client": client}
    return Rig({"kafka": source}, lambda events: kafka.send(topic, events))


def table_rig(database):
    database.run("CREATE TABLE t (n int, label text, prediction text, count int)")
    rows = "INSERT INTO t VALUES (1, :label, :prediction, :count)"
    empty = dict.fromkeys(("label", "prediction", "count"))
    source = {"name": "t", "url": database.url, "table": "t", "cursor": "n", "every": "100ms"}
    return Rig({"sql": [source]}, lambda events: database.run(rows, [empty | e for e in events]))


@pytest.fixture(params=["toy", "confluent", "kafka-python", "sqlite"])
def rig(request):
    if request.param == "sqlite":
        return table_rig(request.getfixturevalue("sqlite"))
    if request.param == "toy":
        return request.getfixturevalue("toy")
    return topic_rig(request.getfixturevalue("kafka"), request.param)


def test_each_event_counts_once_through_a_stop_and_a_kill(rig, daemon):
    rig.send([*pairs("a a", "a b"), {"prediction": "a"}])
    monitor = daemon(rig.config | {"alerts": {"floor": 0.7}}, state=True).start(python=WITH_TOY)
    assert monitor.scrape().value("events_total") == 2  # ready means that the backlog is read
    assert monitor.stop() == 0
    rig.send([HIT] * 3)
    assert monitor.start(python=WITH_TOY).scrape().value("events_total") == 5
    rig.send([HIT | {"label": "b", "count": 500}])
    alerts = monitor.wait_for(monitor.alerts)
    monitor.kill()
    seen = monitor.start(python=WITH_TOY).scrape()
    assert (seen.value("events_total"), seen.total("events_rejected_total")) == (505, 1)
    assert [a["class"] for a in monitor.alerts()] == [a["class"] for a in alerts]


class Collecting:
    def __init__(self):
        self.deliveries, self.stop = [], threading.Event()
        self.deliver, self.wait = self.deliveries.append, self.stop.wait


def test_its_cursor_is_plain_its_metrics_are_declared_and_it_stops_when_told(rig):
    rig.send([HIT])
    [source] = [s for kind in (*SOURCES, Toy) for s in kind.configured(make_config(rig.config))]
    sink = Collecting()
    thread = threading.Thread(target=source.run, args=(None, sink), daemon=True)
    thread.start()
    wait_for(lambda: sink.deliveries and not sink.deliveries[-1].backlog)
    status = source.status()
    sink.stop.set()
    thread.join(30)
    assert (thread.is_alive(), status.up) == (False, True)
    assert {point.family for point in status.points} == source.families.keys()
    assert all(isinstance(family, Family) for family in source.families.values())
    [delivery] = [delivery for delivery in sink.deliveries if len(delivery.batch)]
    assert delivery.where(delivery.batch.origin[0])
    assert codec.decode(codec.encode(delivery.cursor)) == delivery.cursor


def test_check_shows_its_sample(rig, tmp_path):
    rig.send([HIT, {"prediction": "a"}])
    (tmp_path / "c.yaml").write_text(json.dumps(rig.config))
    command = [sys.executable, *WITH_TOY, "check", "-c", tmp_path / "c.yaml"]
    shown = subprocess.check_output(command, cwd=ROOT, text=True)
    assert "prediction 'a', label 'a', model default" in shown
    assert "2 messages: 1 event, 1 rejected (1 no_label), 0 skipped." in shown


def test_listing_the_sources_loads_none_of_their_libraries():
    libraries = {"confluent_kafka", "kafka", "sqlalchemy", "pyarrow", "aiohttp"}
    program = f"import sys, prmonitor._sources; assert not {libraries} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, check=True)


def test_several_sources_run_at_once(toy, kafka, daemon):
    topic = topic_rig(kafka, "confluent")
    monitor = daemon(topic.config | toy.config, state=True)
    for run in (1, 2):
        toy.send([HIT])
        topic.send([HIT] * 10)
        seen = monitor.start(python=WITH_TOY).scrape()
        assert (seen.value("events_total"), seen.value("toy_lines")) == (11 * run, run)
        assert monitor.stop() == 0


@pytest.mark.parametrize("kind", ["kafka", "sql"])
def test_a_source_that_cannot_be_reached_says_why(kind):
    address = f"127.0.0.1:{free_port()}"
    table = {"name": "t", "url": f"postgresql://u:hunter2@{address}/d", "table": "t", "cursor": "n"}
    settings = {"kafka": {"brokers": [address], "topics": ["t"]}, "sql": [table]}[kind]
    [source] = [s for each in SOURCES for s in each.configured(make_config({kind: settings}))]
    assert source.status().down is None
    sink = Collecting()
    threading.Thread(target=source.run, args=(None, sink), daemon=True).start()
    cause = wait_for(lambda: source.status().down)
    sink.stop.set()
    assert "hunter2" not in cause
