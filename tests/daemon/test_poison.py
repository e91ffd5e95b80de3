"""An event that breaks our code is set aside, and costs no other."""

import json

import pytest

from prmonitor._daemon import recovery
from tests.support.core import NOW
from tests.support.engine import Driven
from tests.support.faults import STAGES, faulty, injection

RARELY = {"state": {"checkpoint_every": "1h"}}


def events(first, count, poisoned=()):
    return [
        {"id": n, "label": "poison" if n in poisoned else "ab"[n % 2], "prediction": "a"}
        for n in range(first, first + count)
    ]


def settled(monitor, rejected):
    seen = monitor.scrape_when(
        lambda seen: seen.value("events_rejected_total", reason="internal") == rejected
    )
    return seen.by_class("actual_total")


def dead_letter(monitor):
    return list(map(json.loads, (monitor.state_dir / "set-aside.jsonl").read_text().splitlines()))


@pytest.mark.parametrize("stage", STAGES)
def test_a_fault_in_any_stage_costs_only_the_event_that_set_it_off(daemon, stage):
    config = {"join": {}, "state": {"checkpoint_every": "200ms"}}
    monitor = daemon(config, state=True).start(python=faulty(stage))
    monitor.post(events(0, 10))
    answer = monitor.post(events(10, 20, {17}))
    monitor.post(events(30, 10))
    assert settled(monitor, 1) == {"a": 20, "b": 19}
    if stage in ("decode", "journal", "join", "count"):
        assert (answer["accepted"], answer["errors"][0]["message"]) == (19, 8)
    [entry] = dead_letter(monitor)
    assert (entry["source"], "injected" in entry["detail"]) == ("HTTP message 8", True)
    event = json.loads(entry["detail"].partition("set aside: ")[2])
    assert (str(event["id"]), event["label"]) == ("17", "poison")
    monitor.kill()
    assert settled(monitor.start(python=faulty(stage)), 1) == {"a": 20, "b": 19}


def test_a_poisoned_journal_is_sifted_at_the_start(daemon):
    monitor = daemon(RARELY, state=True).start()
    monitor.post(events(0, 10))
    monitor.post(events(10, 10, {11, 18}))
    monitor.kill()
    assert settled(monitor.start(python=faulty("count")), 2) == {"a": 9, "b": 9}
    assert [entry["source"] for entry in dead_letter(monitor)] == ["a post in the journal"] * 2


@pytest.mark.parametrize(("stage", "state"), [("decode", True), ("count", False)])
def test_from_kafka_and_with_no_state_directory_too(kafka, daemon, stage, state):
    topic = kafka.topic()
    kafka.send(topic, events(0, 100))
    config = {"kafka": {"brokers": [kafka.address], "topics": [topic]}, **RARELY}
    monitor = daemon(config, state=state).start(python=faulty(stage))
    monitor.post(events(0, 2))
    kafka.send(topic, events(100, 100, {150}))
    monitor.scrape_at(201)
    assert settled(monitor, 1) == {"a": 100, "b": 101}
    [last] = monitor.get("/api/v1/rejects")["last"]
    assert (last["source"].endswith("offset 150"), "poison" in last["detail"]) == (True, True)


def test_a_storm_of_faults_ends_and_every_event_is_counted_or_set_aside(monkeypatch):
    monkeypatch.setattr(*injection("count"))
    monkeypatch.setattr(recovery, "_MOST_TRIES", 20)
    core = Driven().send(events(0, 10)).send(events(0, 1000, range(1, 1000, 2)))
    assert {reject.origin for reject in core.rejects} >= set(range(1, 1000, 2))
    assert core.scrape().total("events_total") == 1010 - len(core.rejects) > 10


def test_an_alert_goes_with_the_event_that_its_own_checkpoint_sets_aside(tmp_path, monkeypatch):
    monkeypatch.setattr(*injection("checkpoint"))
    rig = Driven({"alerts": {"floor": 0.7}, **RARELY}, tmp_path, "t")
    rig.deliver("t", [{"label": "a", "prediction": "a"}], False)
    rig.save()
    rig.deliver("t", [{"label": "poison", "prediction": "a", "count": 500}], False)
    rig.wait(2)
    rig.crash()
    assert (rig.engine.health.rejected["internal"], rig.engine.snapshot.firing) == (1, ())


def test_a_command_is_run_again_in_its_place_after_a_crash(tmp_path, monkeypatch):
    calls = []

    def note(pipeline, arguments, at):
        calls.append((arguments, at, len(pipeline.snapshot().models)))

    monkeypatch.setitem(recovery.COMMANDS, "note", note)
    rig = Driven({}, tmp_path)
    rig.engine.command("note", {"id": "x"})
    rig.crash()
    Driven({}, tmp_path).crash()
    assert calls == [({"id": "x"}, NOW, 0)] * 2
