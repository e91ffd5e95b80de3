import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from prmonitor._errors import InputError
from prmonitor._state.log import Posted, encode_entry
from prmonitor._state.store import Store
from tests.support.core import NOW, T0, Core, decode, make_config
from tests.support.engine import Driven
from tests.support.examples import pairs
from tests.support.traffic import BROKEN, HEALTHY, traffic


def test_restarts_change_no_metric_and_no_alert(tmp_path):
    config = {"windows": ["2m", "1h", "500 events"], "alerts": {"floor": 0.7}}
    events = traffic(0, 1200, HEALTHY, version="1") + traffic(1200, 400, BROKEN, version="2")
    for at in range(0, len(events), 217):
        with Driven(config, tmp_path) as core:
            core.send(events[at : at + 100]).save()
            core.send(events[at + 100 : at + 217])
    with Driven(config, tmp_path) as core:
        whole = Core(config).send(events)
        assert core.firing() == whole.firing() != {}
        assert core.scrape().text == whole.scrape().text


def test_a_changed_config_keeps_what_applies_and_says_what_does_not(tmp_path, caplog):
    join = {"join": {"wait": "1h"}}
    with Driven({"windows": ["5m", "1h"], **join}, tmp_path) as core:
        core.send(pairs("a", "b", id=1, timestamp=T0))
    changed = {"windows": ["60m", "2h"], "events": {"group_by": ["city"]}, "classes": ["z"], **join}
    with Driven(changed, tmp_path) as core:
        seen = core.send([{"id": 1, "label": "b", "timestamp": T0 + 1}]).scrape()
    assert seen.by_class("window_actual", window="60m") == {"a": 0, "b": 1, "z": 0}
    assert seen.by_class("window_actual", window="2h") == {"a": 0, "b": 1, "z": 0}
    for note in "window 2h is new", "window 5m is kept unseen", "group_by differs":
        assert note in caplog.text
    with Driven(changed, tmp_path) as core:
        assert core.scrape().text == seen.text


@pytest.mark.parametrize(("before", "after"), [({}, {"join": {}}), ({"join": {}}, {})])
def test_the_journal_survives_the_join_being_switched(tmp_path, before, after):
    with closing(Store(tmp_path)) as store:
        batch = decode([*pairs("a", "a"), {"id": 1, "prediction": "a"}], make_config(before)).batch
        store.append([encode_entry(Posted(batch, {}, NOW))])
    with Driven(after, tmp_path) as core:
        assert core.scrape().value("events_total") == 1


def test_a_second_process_is_refused(tmp_path):
    with Driven(None, tmp_path), pytest.raises(InputError, match="in use by another prmonitor"):
        Store(tmp_path)


def set_format(path):
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")


def flip_a_count(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"counters") + 30] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize(
    ("harm", "message"),
    [
        (set_format, "format 99, from a newer prmonitor"),
        (flip_a_count, "is damaged .a checksum"),
        (lambda path: path.write_bytes(b"not a database" * 100), "is damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "is damaged"),
        (lambda path: path.write_bytes(b""), "is damaged"),
    ],
)
def test_a_newer_or_damaged_file_is_refused_and_left_as_it_was(tmp_path, harm, message):
    with Driven(None, tmp_path) as core:
        core.send(traffic(0, 100, HEALTHY))
    harm(core.store.path)
    before = core.store.path.read_bytes()
    with pytest.raises(InputError, match=message):
        Driven(None, tmp_path)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_file_of_format_1_opens_whole(tmp_path):
    """Never regenerate this file: it stands for what users have on disk."""
    fixture = Path(__file__).with_name("format-1")
    shutil.copy(fixture / "prmonitor.db", tmp_path)
    with Driven((fixture / "config.yaml").read_text(), tmp_path) as core:
        [shown] = (
            a for a in core.engine.snapshot.firing if a.identity[1:] == ("drop", "a", "recall")
        )
        alerts = core.firing()
        stored = (fixture / "metrics.txt").read_text().splitlines()
        seen = core.scrape()
        for name, labels, value, *_ in type(seen)("\n".join(stored)).samples:
            assert seen.value(name.removeprefix("prmonitor_"), **labels) == pytest.approx(value)
        assert alerts["drop", "a", "recall"].started_at == shown.started_at
        assert core.engine.cursors["kafka"]["offsets"] == [
            ["predictions", 0, "q1Sh-9_ISia_zwGINzRvyQ", 1234]
        ]
        assert core.engine.health.rejected["malformed"] == 3
        core.send([{"id": "waiting", "label": "c", "timestamp": T0 + 900}])
        assert core.scrape().total("events_total") == seen.total("events_total") + 1


def test_alerts_that_ended_in_a_backlog_survive_a_restart(tmp_path):
    with Driven(None, tmp_path) as core:
        core.send(
            traffic(0, 900, HEALTHY) + traffic(900, 200, BROKEN) + traffic(1100, 600, HEALTHY)
        )
    with Driven(None, tmp_path) as core:
        assert {alert.outcome for _, alert in core.pipeline.publish_alerts()} == {"recovered"}
    with Driven(None, tmp_path) as core:
        assert core.pipeline.publish_alerts() == [] != core.ended()


def test_ids_that_wait_from_one_second_or_an_extreme_one_all_find_a_place(tmp_path):
    for run in range(3):
        with Driven({"join": {}}, tmp_path) as core:
            times = [T0, T0, 0, "0001-01-01T00:00:00Z"]
            core.send(
                {"id": f"{run}{n}", "prediction": "a", "timestamp": t} for n, t in enumerate(times)
            )
    with Driven({"join": {}}, tmp_path) as core:
        core.send({"id": f"{run}{n}", "label": "a"} for run in range(3) for n in range(4))
        assert core.scrape().value("events_total") == 12


def test_a_limit_that_predictions_reached_stays_counted_after_a_restart(tmp_path):
    config = {"join": {}, "limits": {"models": 1}}
    with Driven(config, tmp_path) as core:
        core.send({"id": name, "model": name, "prediction": "a"} for name in "mn")
    with Driven(config, tmp_path) as core:
        assert core.scrape().value("limit_exceeded_total", limit="models") == 1


def test_a_baseline_of_all_labels_is_not_held_against_those_that_are_no_default(tmp_path):
    """As after an upgrade: the default class's right answers now come only when the wait ends."""

    def payments(first, last):
        kinds = [("ok", "ok", 90), ("ok", "fraud", 2), ("fraud", "fraud", 8), ("fraud", "ok", 1)]
        return [
            {
                "id": f"{at}{p}{y}",
                "timestamp": T0 + 600 * at,
                "prediction": p,
                "label": y,
                "count": n,
            }
            for at in range(first, last)
            for p, y, n in kinds
        ]

    def baselines(core):
        seen = core.scrape()
        return {name: seen.by_class("baseline", metric=name) for name in ("precision", "recall")}

    with Driven(None, tmp_path) as core:
        before = baselines(core.send(payments(0, 100)))
    with Driven({"join": {"wait": "7d", "default_label": "ok"}}, tmp_path) as core:
        assert baselines(core) == {name: {"fraud": by["fraud"]} for name, by in before.items()}
        core.send([event for event in payments(100, 200) if event["label"] == "fraud"])
        assert baselines(core)["precision"]["ok"] == 0
        assert core.firing() == {}
