"""What is kept by default, through a change of config, and what must not be kept."""

import json
import random
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

import pytest

from prmonitor._errors import InputError
from prmonitor._state.store import Store, open_database
from prmonitor._views.incidents import alerts_json, recent_examples
from tests.support.core import T0, Core
from tests.support.daemon import Daemon
from tests.support.engine import Driven
from tests.support.examples import pairs
from tests.support.traffic import BROKEN, HEALTHY, mixed, traffic

EXAMPLES = {"join": {"wait": "1h"}, "events": {"examples": True}}


class Plain(Daemon):
    def command(self):
        return ["run", "-c", str(self.config_file), "--listen", self.address]


@contextmanager
def running(folder, config=None):
    monitor = Plain(folder, config)
    try:
        yield monitor.start()
    finally:
        monitor.kill()


def on_disk(folder):
    return b"".join(path.read_bytes() for path in folder.iterdir())


def with_ids(events, prefix="id"):
    return [event | {"id": f"<{prefix}{number}>"} for number, event in enumerate(events)]


def test_state_is_kept_by_default_for_its_owner_alone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with running(tmp_path, "state: false") as monitor:
        monitor.post(pairs("a", "a"))
    assert not (folder := tmp_path / "prmonitor-data").exists()
    with running(tmp_path) as monitor:
        monitor.post(pairs("a", "a"))
        second = subprocess.run(
            [sys.executable, "-m", "prmonitor", "run"], capture_output=True, text=True, timeout=60
        )
    [line] = second.stderr.splitlines()
    assert (second.returncode, "in use" in line, "--state-dir" in line) == (2, True, True)
    assert [path.stat().st_mode & 0o777 for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    with running(tmp_path) as monitor:
        assert monitor.scrape().value("events_total") == 1


@pytest.mark.parametrize(("others", "mode"), [([], 0o700), (["notes.txt"], 0o755)])
def test_an_older_directory_is_closed_unless_it_is_shared(tmp_path, others, mode):
    Store(tmp_path).close()
    for name in ("prmonitor.db", *others):
        (tmp_path / name).touch()
        (tmp_path / name).chmod(0o644)
    tmp_path.chmod(0o755)
    Store(tmp_path).close()
    modes = [(tmp_path / name).stat().st_mode & 0o777 for name in (".", "prmonitor.db", *others)]
    assert modes == [mode, 0o600, *[0o644] * len(others)]


def test_a_directory_that_cannot_be_made_names_the_flag(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=r"cannot keep state in .*--state-dir"):
        Store(tmp_path / "file" / "state")


def test_a_window_that_left_is_whole_when_it_returns_and_goes_once_it_has_aged_out(tmp_path):
    config, fewer = {"windows": ["5m", "1h", "500 events"]}, {"windows": ["5m"]}
    parts = [traffic(start, 60, HEALTHY) for start in (0, 60, 120)]
    for own, events in zip((config, fewer, config), parts, strict=True):
        with Driven(own, tmp_path) as core:
            seen = core.send(events).scrape()
        assert {s.labels["window"] for s in seen.select("window_actual")} == {*own["windows"]}
    assert seen.text == Core(config).send(mixed(*parts)).scrape().text
    with Driven(fewer, tmp_path) as core:
        core.send(traffic(4000, 200, HEALTHY))
        assert len(core.pipeline.checkpoint().models["default"].pairs.windows) == 1


@pytest.mark.parametrize("between", [{}, {"dedupe": {"within": "1m"}}])
def test_a_start_without_the_join_deletes_nothing_of_it(tmp_path, between):
    config = {"join": {"wait": "7d"}}
    events = with_ids(traffic(0, 5 * 86_400, HEALTHY, per_second=0.01))
    made = [{k: v for k, v in event.items() if k != "label"} for event in events]
    labels = [
        {"id": e["id"], "label": e["label"], "timestamp": e["timestamp"] + 86_400 * (n % 3)}
        for n, e in enumerate(events)
    ]
    everything, other = mixed(made, labels), pairs("a", "a", model="other", id="x")
    with Driven(config, tmp_path) as core:
        core.send(everything[:6000])
    with Driven(between, tmp_path) as core:
        core.send([other[0] | {"timestamp": T0 + 9 * 86_400}] * bool(between))
    with Driven(config, tmp_path) as core:
        seen = core.send(everything[6000:]).scrape()
    whole = Core(config).send(everything).scrape()
    assert whole.select("baseline")
    for name in ("events_total", "baseline", "estimated_precision", "window_actual"):
        assert seen.select(name, model="default") == whole.select(name, model="default") != []


def test_posts_that_a_kill_left_in_the_log_wait_for_the_join_to_return(tmp_path):
    core = Driven({"join": {}}, tmp_path).save()
    core.send(
        [{"id": 1, "prediction": "a"}, {"id": 2, "label": "a"}, *pairs("b", "b", id=3)]
    ).crash()
    for _ in range(2):
        with Driven(None, tmp_path) as core:
            assert core.scrape().value("events_total") == 1
    Driven({"join": {}}, tmp_path).crash()
    with Driven({"join": {}}, tmp_path) as core:
        core.send([{"id": 1, "label": "a"}, {"id": 2, "prediction": "a"}])
        assert core.scrape().by_class("actual_total") == {"a": 2, "b": 1}


def test_sets_and_single_classes_are_kept_apart(tmp_path, caplog):
    sets = {"events": {"multilabel": True}}
    for turn in (1, 2):
        with Driven(None, tmp_path) as core:
            [model] = core.send(pairs("a", "a", timestamp=T0)).report()
        assert (model["events"], model["accuracy"]) == (turn, 1)
        with Driven(sets, tmp_path) as core:
            [model] = core.send([{"prediction": ["a"], "label": ["a", "b"]}]).report()
        assert (model["events"], model["exact_match"]) == (turn, 0)
    assert "multilabel is on" in caplog.text
    assert "multilabel is off" in caplog.text


@pytest.mark.parametrize("checked_whole", [True, False])
def test_a_changed_byte_is_refused_or_changes_nothing(tmp_path, monkeypatch, checked_whole):
    if not checked_whole:
        monkeypatch.setattr("prmonitor._state.store._CHECKED_WHOLE_BELOW", 0)
    config, ids = {"join": {}, "windows": ["1h"]}, range(20)
    with Driven(config, tmp_path) as core:
        core.send({"id": n, "prediction": "ab"[n % 2], "timestamp": T0} for n in ids)
    path, sound = core.store.path, core.store.path.read_bytes()

    def outcome(data):
        folder = Path(tempfile.mkdtemp(dir=tmp_path))
        (folder / path.name).write_bytes(data)
        core = Driven(config, folder)
        try:
            return core.send({"id": n, "label": "a", "timestamp": T0} for n in ids).scrape().text
        finally:
            core.crash()

    expected, refused = outcome(sound), 0
    if checked_whole:
        places = random.Random(1).sample([at for at, byte in enumerate(sound) if byte], 200)
    else:  # every byte of one id's record
        [(stored,)] = open_database(path).execute("SELECT entry FROM ledger LIMIT 1")
        places = range(sound.index(stored), sound.index(stored) + len(stored))
    for at in places:
        try:
            assert outcome(sound[:at] + bytes([sound[at] ^ 1]) + sound[at + 1 :]) == expected, at
        except (InputError, sqlite3.DatabaseError):
            refused += 1
    assert refused > len(places) * 0.8


def incident(core):
    core.send(with_ids(traffic(0, 900, HEALTHY) + traffic(900, 200, BROKEN)))
    assert core.firing()
    return alerts_json(core.snapshot())["incidents"][0]


def served(core):
    return json.dumps([alerts_json(core.snapshot()), recent_examples(core.snapshot(), None, None)])


def test_turning_examples_off_removes_them_everywhere_and_nothing_else(tmp_path):
    core = Driven(EXAMPLES, tmp_path)
    assert incident(core)["examples"]
    core.save().send(
        [{"id": "<id-logged>", "prediction": "a", "label": "b", "timestamp": T0 + 1100}]
    )
    before = core.scrape()
    core.crash()
    with Driven({"join": {"wait": "1h"}}, tmp_path) as core:
        assert core.firing()
        assert "<id" not in served(core)
        assert core.scrape().select("window_actual") == before.select("window_actual")
        core.send([{"id": "<id3000>", "label": "z", "timestamp": T0 + 1100}])
        assert core.scrape().value("window_actual", window="1h", class_="z") == 1
    assert b"<id" not in on_disk(tmp_path)


@pytest.mark.parametrize("wait", ["1h", "1s"])
def test_a_deleted_label_takes_its_id_out_of_the_alerts_and_the_file(tmp_path, wait):
    with Driven(EXAMPLES | {"join": {"wait": wait}}, tmp_path) as core:
        *_, stays, gone = (each["id"] for each in incident(core)["examples"])
        core.save().send([{"id": gone, "deleted": True, "timestamp": T0 + 1110}]).save()
        assert (stays in served(core), gone in served(core)) == (True, False)
    assert (stays.encode() in on_disk(tmp_path), gone.encode() in on_disk(tmp_path)) == (
        True,
        False,
    )
