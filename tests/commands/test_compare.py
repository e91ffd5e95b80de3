import csv
import json

import numpy as np
import pytest

from prmonitor._cli.main import main
from prmonitor._views.comparison import compared_in
from tests.support.core import T0, Core
from tests.support.files import configured


def events(version, size, wrong=0.1, start=0, seed=0, ids=None):
    """`wrong` is the error rate of class a. With one seed, the same events are the hard ones."""
    random = np.random.default_rng(seed)
    labels, luck = random.choice(list("abc"), size).tolist(), random.random(size)
    return [
        {"id": f"{ids or version}-{at}", "timestamp": T0 + start + at * 1000 // size}
        | {"version": version, "label": label}
        | {"prediction": other if luck[at] < (wrong if label == "a" else 0.1) else label}
        for at, label in enumerate(labels)
        for other in ["bca"["abc".index(label)]]
    ]


@pytest.fixture
def compare(tmp_path, capsys):
    def run(rows, *flags, without=()):
        with (tmp_path / "events.csv").open("w") as file:
            names = [name for name in rows[0] if name not in without]
            writer = csv.DictWriter(file, names, extrasaction="ignore")
            writer.writeheader()
            writer.writerows(rows)
        status = main(["report", file.name, "--compare", "1", "2", *flags])
        return status, *capsys.readouterr()

    return run


def judged(compare, rows, *flags, **form):
    status, out, _ = compare(rows, "--format", "json", *flags, **form)
    assert status == (json.loads(out)["verdict"] == "worse")
    return json.loads(out)


def test_a_worse_class_is_named_and_fails_the_command(compare):
    status, out, err = compare(events("1", 3000) + events("2", 900, 0.35, seed=1))
    assert status == 1
    assert [line[-1] for line in out.splitlines() if line.startswith("worse ")] == ["a", "b"]
    assert (
        "version 2 is worse than version 1 on a (recall), b (precision), by more than 0.05" in err
    )


def test_an_undecided_verdict_says_roughly_how_many_labels_would_settle_it(compare):
    first = judged(compare, events("1", 900) + events("2", 900))
    assert first["verdict"] == "undecided"
    assert 2000 < first["labels_needed"] < 20_000
    assert judged(compare, events("1", 9000) + events("2", 9000, seed=1))["verdict"] == "no_worse"


def test_only_the_shared_period_counts_unless_there_are_no_times(compare):
    rows = events("1", 9000, start=-2000) + events("1", 900, 0.4, seed=2, ids="later")
    rows += events("2", 900, 0.4, seed=1)
    assert judged(compare, rows)["verdict"] == "undecided"
    assert judged(compare, rows, without=("timestamp", "id"))["verdict"] == "worse"


@pytest.mark.parametrize("start", [2000, 990])
def test_versions_that_ran_one_after_the_other_keep_their_own_periods(compare, start):
    answer = judged(compare, events("1", 3000) + events("2", 900, 0.6, start, seed=1))
    assert (answer["verdict"], answer["baseline"]["labels"]) == ("worse", 3000)
    assert "time may also explain" in answer["message"]


def in_daemon(rows, config=None):
    core = Core(config).send(rows)
    model = core.snapshot().models["default"]
    return model, compared_in(model, core.config.longest_window, model.versions, 0.05)


def test_the_older_version_comes_first_whatever_its_name():
    model, answer = in_daemon(events("stable", 3000) + events("canary", 900, 0.6, 9000, seed=1))
    assert model.versions == ["stable", "canary"]
    assert (answer["verdict"], answer["sequential"]) == ("worse", True)


@pytest.mark.parametrize(
    ("window", "fits"), [("20m", False), ("2000 events", False), ("24h", True)]
)
def test_no_more_labels_are_promised_than_the_window_holds(window, fits):
    rows = sorted(events("1", 900) + events("2", 900), key=lambda row: row["timestamp"])
    _, answer = in_daemon(rows, {"windows": [window]})
    assert (answer["labels_needed"] is not None) is fits
    assert (f"the window of {window} will not hold" in answer["message"]) is not fits


def reviewed(version, found, audit):
    """Of 1,000 frauds in 100,000 payments. One in `audit` of those not flagged has a label."""
    cells = [("fraud", "fraud", found), ("fraud", "ok", (1000 - found) // audit if audit else 0)]
    cells.append(("ok", "ok", 99_000 // audit if audit else 0))
    cells.append(("", "ok", 100_000 - sum(count for _, _, count in cells)))
    return [
        {"version": version, "label": label, "prediction": prediction, "count": count}
        for label, prediction, count in cells
        if count
    ]


def test_selective_labels_hide_no_fall_and_pass_no_gate(compare, tmp_path):
    keep = configured(tmp_path, {"unlabelled": "keep"})
    flags = *map(str, keep), "--margin", "0.2"
    assert (
        judged(compare, reviewed("1", 900, 10) + reviewed("2", 400, 10), *flags)["verdict"]
        == "worse"
    )
    status, _, err = compare(reviewed("1", 900, 0) + reviewed("2", 400, 0), *flags)
    assert status == 2 and "cannot be known" in err


def test_pairing_by_id_decides_with_fewer_labels(compare):
    rows = events("1", 900, ids="same") + events("2", 900, 0.2, ids="same")
    paired = judged(compare, rows)
    assert (paired["paired"], paired["verdict"]) == (True, "worse")
    assert judged(compare, rows, without=["id"])["verdict"] == "undecided"


def audited(misses=200, weight=100):
    """Version 2 keeps every event that it flags, and one in `weight` of the rest."""
    return [
        {"version": version, "label": label, "prediction": prediction, "count": count, "w": w}
        for version, label, prediction, count, w in [
            ("1", "fraud", "fraud", 800, 1),
            ("1", "fraud", "ok", 200, 1),
            ("1", "ok", "ok", 5000, 1),
            ("2", "fraud", "fraud", 8000, 1),
            ("2", "fraud", "ok", misses, weight),
            ("2", "ok", "ok", 5000, weight),
        ]
    ]


def fraud(answer):
    [row] = (row for row in answer["classes"] if row["class"] == "fraud")
    return row["verdict"], round(row["candidate"]["recall"], 3), row["candidate"]["actual"]


def test_weights_set_the_rates_and_the_events_behind_them_set_the_certainty(compare):
    assert fraud(judged(compare, audited(), "--weight", "w")) == ("worse", 0.286, 8200)
    assert fraud(judged(compare, audited(2, 2000), "--weight", "w")) == ("undecided", 0.667, 8002)


def test_the_daemon_weighs_too(daemon):
    monitor = daemon("events: {fields: {weight: w}}").start()
    monitor.post([row | {"timestamp": T0} for row in audited()])
    answer = json.loads(monitor.request("/api/v1/compare?baseline=1&candidate=2")[1])
    assert fraud(answer) == ("worse", 0.286, 8200)


@pytest.mark.parametrize("weight", [0.001, 1000])
def test_pairs_say_as_much_at_any_common_weight(compare, weight):
    rows = events("1", 900, ids="same") + events("2", 900, 0.2, ids="same")
    weighted = judged(compare, [row | {"w": weight} for row in rows], "--weight", "w")
    verdicts = [
        [(row["verdict"], row["labels_needed"]) for row in answer["classes"]]
        for answer in (weighted, judged(compare, rows))
    ]
    assert weighted["paired"] and verdicts[0] == verdicts[1]


def test_events_that_the_versions_weigh_differently_are_not_paired(compare):
    rows = events("1", 900, ids="same") + events("2", 900, 0.2, ids="same")
    rows = [row | {"w": 5 if row["prediction"] == "b" else 1} for row in rows]
    assert not judged(compare, rows, "--weight", "w")["paired"]


def test_an_unknown_version_is_refused_with_those_that_there_are(compare):
    status, _, err = compare(events("1", 30) + events("3", 30))
    assert (status, "the version '2'; there are 1, 3" in err) == (2, True)


def test_the_daemon_gives_the_verdict_as_labels_come(daemon):
    def ask(query=""):
        return monitor.request(f"/api/v1/compare?model=default&baseline=1&candidate=2{query}")

    monitor, canary = daemon().start(), events("2", 900, 0.35, seed=1)
    assert ask()[0] == 404
    monitor.post(events("1", 3000, 0.5, start=-9000) + events("1", 3000))
    assert json.loads(ask()[1])["verdict"] == "undecided"
    monitor.post(canary)
    answer = json.loads(ask()[1])
    assert answer["verdict"] == "worse"
    assert (answer["baseline"]["labels"], answer["candidate"]["labels"]) == (3000, 900)
    assert json.loads(ask("&margin=0.5")[1])["verdict"] == "no_worse"
    assert ask("&margin=nan")[0] == 400
