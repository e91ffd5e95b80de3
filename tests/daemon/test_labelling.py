"""The daemon's queue: what it keeps, what it hands out, and the way back."""

import shlex
from dataclasses import replace

import numpy as np
import pytest

from prmonitor._daemon.engine import NotDurable
from prmonitor._events.batch import PREDICTION
from prmonitor._events.columns import Encoded
from prmonitor._events.time import DAY
from prmonitor._pipeline.queue import LabelQueue, Waits
from tests.commands.test_queue import predictions, rows_of
from tests.support.core import T0, decode, make_config
from tests.support.engine import Driven
from tests.support.files import as_csv, command, save

CONFIG = {"join": {"wait": "1h"}, "events": {"examples": True, "fields": {"score": "score"}}}
WEEK = Waits(7 * DAY)


def made(names, second=0):
    return [{"id": name, "prediction": "a", "timestamp": T0 + second} for name in names]


def taken(core, n=100):
    return {item["id"] for item in core.engine.hand_out(n, None)}


def joined(events):
    batch = decode(events, make_config(CONFIG))[0]
    return replace(batch, kind=np.full(len(batch), PREDICTION))


def test_no_id_comes_twice_even_after_a_crash_or_from_another_version(tmp_path):
    core = Driven(CONFIG, tmp_path, sources=())
    first = taken(core.send(made("abcdefgh")), 3)
    core.crash()
    with Driven(CONFIG, tmp_path, sources=()) as core:
        second = taken(core, 3)
    with Driven(CONFIG, tmp_path, sources=()) as core:
        third = taken(core.send([each | {"version": "2"} for each in made("abcdefgh")]))
        assert (sorted([*first, *second, *third]), taken(core)) == (list("abcdefgh"), set())


def test_it_leaves_out_what_is_labelled_deleted_or_near_the_end_of_its_wait():
    with Driven(CONFIG, sources=()) as core:
        core.send(made(["over"]) + made(["nearly over"], 700) + made(["kept"], 2000))
        core.send([{"id": "label first", "label": "a", "timestamp": T0 + 4000}])
        core.send(made(["label first", "label later", "deleted", "new"], 4000))
        later = [{"id": "label later", "label": "b"}, {"id": "deleted", "deleted": True}]
        assert taken(core.send([e | {"timestamp": T0 + 4000} for e in later])) == {"kept", "new"}


def test_nothing_is_handed_out_during_a_backlog():
    with Driven(CONFIG) as core, pytest.raises(NotDurable, match="backlog"):
        taken(core.send(made("a")))


def test_ids_leave_the_disk_when_erased_or_when_examples_go_off(tmp_path):
    names = [f"<{at}>" for at in range(4)]

    def on_disk():
        return {n for n in names for path in tmp_path.iterdir() if n.encode() in path.read_bytes()}

    with Driven(CONFIG, tmp_path, sources=()) as core:
        [out] = taken(core.send(made(names)), 1)
        gone = {out, min({*names} - {out})}
        core.send([{"id": id_, "deleted": True, "timestamp": T0} for id_ in gone])
    assert on_disk() == {*names} - gone
    core = Driven(CONFIG, tmp_path, sources=())
    assert len(taken(core, 1)) == 1
    core.crash()
    Driven({"join": CONFIG["join"]}, tmp_path, sources=()).save().crash()
    assert not on_disk()


def test_the_sample_is_bounded_and_independent_of_batching():
    events, _ = predictions(5000)
    batch = joined([each | {"timestamp": T0 + 300 * at} for at, each in enumerate(events)])
    whole, parts, unbounded = LabelQueue(), LabelQueue(), LabelQueue()
    whole.add(batch, WEEK, room=400)
    for start in range(0, len(batch), 37):
        parts.add(batch.take(slice(start, start + 37)), WEEK, room=400)
        assert len(parts.waiting) <= 800
    unbounded.add(batch, WEEK, room=10**6)
    assert whole == parts
    assert whole.choose(50, None, WEEK) == unbounded.choose(50, None, WEEK)


def test_a_forgotten_model_leaves_nothing():
    queue = LabelQueue()
    queue.add(joined([each | {"model": each["id"][0]} for each in made(["x1", "x2", "y1"])]), WEEK)
    queue.hand_out(["x1"])
    queue.forget("x")
    assert ([*queue.waiting], queue.handed_out, len(queue.strata)) == (["y1"], {}, 1)


def test_what_the_judge_disputes_is_drawn_more_often():
    batch, queue = joined(made(map(str, range(2000)))), LabelQueue()
    judge = Encoded(["b", *"a" * 9], np.arange(2000) % 10)
    queue.add(replace(batch, extra={**batch.extra, "judge": judge}), WEEK)
    assert 40 < sum(int(item["id"]) % 10 == 0 for item in queue.choose(200, None, WEEK)) < 80


def test_a_sheet_goes_back_to_a_daemon_that_maps_its_events(daemon, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PRMONITOR_TOKEN", "secret")
    fields = {"id": "ticket", "prediction": "out.said", "label": "review.gold"}
    events = {"examples": True, "root": "body", "fields": fields, "aliases": {"B": "b"}}
    config = {"join": {"idle_after": "1s"}, "events": events, "http": {"token": "secret"}}
    monitor = daemon(config, state=True).start()
    assert monitor.request("/api/v1/queue")[0] == 401
    monitor.headers = {"Authorization": "Bearer secret"}
    old = {"out": {"said": "b"}, "timestamp": 10**9}
    monitor.post([{"body": {"ticket": f"00{at}", **old}} for at in range(6)])
    for query in ("n=0", "n=x", "limit=3", "format=xml"):
        assert monitor.request(f"/api/v1/queue?{query}")[0] == 400
    assert monitor.request("/api/v1/queue?model=other")[0] == 404
    assert monitor.request("/api/v1/queue", headers={"Sec-Fetch-Site": "cross-site"})[0] == 403
    asked = command("queue", "--url", monitor.url, "-n", 4)
    rows = rows_of(asked.out) + rows_of(monitor.request("/api/v1/queue?format=csv")[1])
    assert sorted(row["id"] for row in rows) == [f"'00{at}" for at in range(6)]
    back = shlex.split(asked.err.splitlines()[-1])[1:]
    save(tmp_path, as_csv(rows), "queue.csv")
    assert "no row has a label" in command(*back).error
    for row, label in zip(rows, "bBa", strict=False):
        row["label"] = label
    save(tmp_path, as_csv(rows, delimiter=";"), "queue.csv")
    assert all("took 3 labels" in command(*back).out for _ in range(2))
    seen = monitor.scrape()
    assert (seen.total("events_total"), seen.total("true_positives_total")) == (3, 2)


def test_a_daemon_that_keeps_no_ids_says_what_to_set(daemon):
    said = command("queue", "--url", daemon({}).start().url).error
    assert "examples: true" in said and "join" in said
