"""The history: exact over any period, whatever the order of events, and through restarts."""

import json
import random
import sqlite3
from collections import Counter

import pytest

from prmonitor._errors import InputError
from prmonitor._views.history import history_json, period_json
from prmonitor._views.report import models_report
from tests.support.core import NOW, T0
from tests.support.engine import Driven

HOUR, DAY = 3600, 86_400
QUIET = {"alerts": {"drop": False, "prediction_rate": False}}


def events(number, days, seed=0, models="mn"):
    draw = random.Random(seed)
    times = sorted(T0 + draw.randrange(days * DAY) for _ in range(number))
    return [
        {"model": draw.choice(models), "id": f"r{at}", "timestamp": time}
        | {"prediction": draw.choice("aabc"), "label": draw.choice("aabc")}
        for at, time in enumerate(times)
    ]


def period(daemon, start=None, end=None, model=None, every=None):
    start, end = (None if at is None else (T0 + at) * 1000 for at in (start, end))
    return daemon.engine.period(start, end, model, every and every * 1000)


def report(daemon, *between, model=None):
    snapshot = period(daemon, *between, model=model).snapshot()
    return models_report(snapshot, snapshot.config.windows[0])


def matrices(entries):
    cells = Counter()
    for entry in entries:
        for row in entry["classes"]:
            cells[entry["model"], row["class"], row["class"]] += row["true_positives"]
        for cell in entry["confusions"]:
            cells[entry["model"], cell["actual"], cell["predicted"]] += cell["count"]
        assert entry["events"] == sum(n for key, n in cells.items() if key[0] == entry["model"])
    return +cells


def oracle(sent, start, end):
    inside = (each for each in sent if start <= each["timestamp"] - T0 < end)
    return Counter((each["model"], each["label"], each["prediction"]) for each in inside)


def test_any_period_is_exact_with_backfill_and_restarts(tmp_path):
    sent = events(1500, 200)
    backfill, live = sent[::3], [each for at, each in enumerate(sent) if at % 3]
    for part in (live[:400], live[400:], backfill[100:], backfill[:100]):
        with Driven(QUIET, tmp_path) as daemon:
            daemon.send(part[:50]).save().send(part[50:])
    draw = random.Random(1)
    with Driven(QUIET, tmp_path) as daemon:
        for _ in range(20):
            start, end = sorted(draw.sample(range(200), 2))
            assert matrices(report(daemon, start * DAY, end * DAY)) == oracle(
                sent, start * DAY, end * DAY
            )
        start, end = 190 * DAY + 5 * HOUR, 197 * DAY + 7 * HOUR
        assert matrices(report(daemon, start, end)) == oracle(sent, start, end)
        daemon.send([sent[-1] | {"model": "m", "timestamp": T0 + 200 * DAY}]).save()
        assert len(list(period(daemon, model="m").slices["m"])) < 25


def test_it_says_how_it_rounded(tmp_path):
    with Driven(QUIET) as daemon:
        daemon.send(events(300, 30)).save()
        recent, old = (period(daemon, day * DAY + 4000, day * DAY + 8000) for day in (28, 3))
        recent, old = (period_json(each, each.snapshot()) for each in (recent, old))
    assert (recent["from"], recent["to"]) == ("2026-01-29T01:00:00Z", "2026-01-29T03:00:00Z")
    assert (old["from"], old["to"]) == ("2026-01-04T00:00:00Z", "2026-01-05T00:00:00Z")
    assert "hours" in recent["rounding"] and "UTC days" in old["rounding"]


def test_what_is_older_than_keep_is_gone_from_the_file(tmp_path):
    sent = events(600, 100, models="m")
    with Driven(QUIET | {"history": {"keep": "20d"}}, tmp_path) as daemon:
        daemon.send(sent[:300]).save().send(sent[300:]).save()
        assert matrices(report(daemon)) == oracle(sent, 80 * DAY, 100 * DAY)
    with Driven(QUIET, tmp_path) as daemon:
        assert matrices(report(daemon)) == oracle(sent, 80 * DAY, 100 * DAY)


def test_late_labels_and_corrections_change_the_day_of_their_prediction(tmp_path):
    config = QUIET | {"join": {"wait": "60d"}}
    sent = events(400, 30, models="m")
    with Driven(config, tmp_path) as daemon:
        daemon.send([each | {"label": None} for each in sent]).save()
        for day, chosen, label in ((31, sent, "b"), (32, sent[::2], "c")):
            at = T0 + day * DAY
            daemon.send([{"id": each["id"], "label": label, "timestamp": at} for each in chosen])
            for each in chosen:
                each["label"] = label
            assert matrices(report(daemon, DAY, 9 * DAY)) == oracle(sent, DAY, 9 * DAY)
            daemon.save()
    with Driven(config, tmp_path) as daemon:
        daemon.send([{"id": "new", "model": "m", "prediction": "a", "timestamp": T0 + 33 * DAY}])
        assert matrices(report(daemon.save(), 0, 30 * DAY)) == oracle(sent, 0, 30 * DAY)


def test_a_crash_files_nothing_twice(tmp_path):
    sent = events(300, 5)
    daemon = Driven(QUIET, tmp_path)
    daemon.send(sent[:100]).save().send(sent[100:]).crash()
    with Driven(QUIET, tmp_path) as daemon:
        assert matrices(report(daemon.save())) == oracle(sent, 0, 5 * DAY)


def test_a_class_that_has_been_evicted_keeps_its_past_and_its_name():
    def pair(name, day):
        return {"model": "m", "prediction": name, "label": name, "timestamp": T0 + day * DAY}

    with Driven(QUIET) as daemon:
        daemon.send([pair("old", 0), *(pair("a", day) for day in range(30)), pair("new", 30)])
        assert "old" not in daemon.classes()
        assert matrices(report(daemon, 0, DAY)) == {("m", "old", "old"): 1, ("m", "a", "a"): 1}


def test_a_period_has_the_estimates_that_a_window_gives():
    draw, config = random.Random(0), QUIET | {"unlabelled": "keep"}
    sent = events(3000, 1, models="m")
    for each in sent:
        each["label"] = each["label"] if draw.random() < (each["prediction"] == "b") + 0.1 else None
    with Driven(config | {"windows": ["2d"]}) as daemon:
        [live], [past] = daemon.send(sent).save().report(), report(daemon)
    assert any(row["figures"]["recall"]["kind"] == "estimated" for row in live["classes"])
    assert [row["figures"] for row in past["classes"]] == [
        row["figures"] for row in live["classes"]
    ]


def test_points_add_up_to_the_period_and_name_their_versions():
    sent = [
        each | {"version": "2" if each["timestamp"] > T0 + 20 * DAY else "1"}
        for each in events(900, 40, models="m")
    ]
    with Driven(QUIET) as daemon:
        daemon.send(sent).save()
        weekly = period(daemon, model="m", every=7 * DAY)
        points, whole = (history_json(weekly, "m", name, None)["points"] for name in ("b", None))
    for week, point in enumerate(points):
        cells = oracle(sent, week * 7 * DAY, (week + 1) * 7 * DAY)
        actual = sum(n for key, n in cells.items() if key[1] == "b")
        assert (point["true_positives"], point["actual"]) == (cells["m", "b", "b"], actual)
        assert point["recall"] == point["true_positives"] / actual
    assert [point["versions"] for point in points] == [["1"]] * 2 + [["1", "2"]] + [["2"]] * 3
    assert sum(point["actual"] for point in whole) == len(sent)
    json.dumps(points, allow_nan=False)


def falling(days, broken):
    draw = random.Random(0)
    for time in range(0, days * DAY, 60):
        label = draw.choice("abc")
        wrong = draw.random() < (0.7 if label == "b" and time // DAY in broken else 0.05)
        yield {"label": label, "prediction": "c" if wrong else label, "timestamp": T0 + time}


def test_a_period_has_its_incidents_when_the_alert_store_has_let_them_go(tmp_path, monkeypatch):
    monkeypatch.setattr("prmonitor._daemon.recovery._MOST_RESOLVED", 1)
    with Driven({}, tmp_path, sources=()) as daemon:
        daemon.send(list(falling(8, broken=(2, 5)))).snapshot()
    with Driven({}, tmp_path, sources=()) as daemon:
        [early], [late], none = (
            period(daemon, day * DAY, (day + 1) * DAY).snapshot().incidents for day in (2, 5, 0)
        )
    assert early.id != late.id and early.lead.class_name == "b" and not none


def test_a_new_window_fills_from_the_history(tmp_path):
    sent = events(900, 40)
    with Driven(QUIET, tmp_path) as daemon:
        daemon.send(sent)
    with Driven(QUIET | {"windows": ["1h", "60d"]}, tmp_path) as daemon:
        assert matrices(daemon.report("60d")) == oracle(sent, 0, 40 * DAY)


def test_a_filled_window_takes_corrections_of_what_it_was_filled_with(tmp_path):
    config = QUIET | {"join": {}, "windows": ["1h"]}
    sent = [
        {"id": at, "timestamp": T0 + 600 * at, "prediction": "a", "label": "a"} for at in range(20)
    ]
    with Driven(config, tmp_path) as daemon:
        daemon.send(sent)
    for corrected in (3, 10):  # the second comes after another restart
        with Driven(config | {"windows": ["1h", "6h"]}, tmp_path) as daemon:
            daemon.send([{"id": corrected, "timestamp": T0 + 12_000, "label": "b"}])
            actual = daemon.scrape().by_class("window_actual", window="6h")
    assert actual == {"a": 18, "b": 2}


def test_a_history_that_is_turned_on_is_seeded_from_the_windows_once(tmp_path):
    sent, windows = events(300, 3), {"windows": ["1h", "5d"]}
    with Driven(QUIET | windows | {"history": False}, tmp_path) as daemon:
        daemon.send(sent)
    for _ in range(2):
        with Driven(QUIET | windows, tmp_path) as daemon:
            assert matrices(report(daemon, DAY, 2 * DAY)) == oracle(sent, DAY, 2 * DAY)


def test_a_damaged_row_is_refused(tmp_path):
    with Driven(QUIET, tmp_path, at=NOW) as daemon:
        daemon.send(events(50, 3))
    with sqlite3.connect(tmp_path / "prmonitor.db") as database:
        database.execute("UPDATE history SET start = start + 1 WHERE rowid = 1")
    with pytest.raises(InputError, match="damaged"):
        Driven(QUIET, tmp_path)
