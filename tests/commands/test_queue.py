"""The queue from files, and its sheet's way back to `report`."""

import csv
import io
import shlex
from collections import Counter

import numpy as np
import pytest

import prmonitor
from tests.support.files import as_csv, as_jsonl, command, configured, report, save

AWKWARD = [
    *("007", "12345678901234567890", "1e5", "1.50", "3-4", "MAR1", "TRUE", "null", "'quoted"),
    *("=1+1", "+1", "-1", "@x", "a;=1+1", "a;'b", 'a,"b"', "2026-01-05T09:00Z", "née"),
]


def predictions(size, seed=0):
    """Unsure ones are often wrong, and `c` is rare. Each comes with its truth."""
    random = np.random.default_rng(seed)
    said = random.choice(3, size, p=[0.65, 0.3, 0.05])
    score = random.choice([0.6, 0.95, 0.999], size, p=[0.1, 0.2, 0.7])
    truth = np.where(random.random(size) < score, said, (said + 1) % 3)
    events = [
        {"id": f"r{at}", "prediction": "abc"[own], "score": sure}
        for at, (own, sure) in enumerate(zip(said, score.tolist(), strict=True))
    ]
    return events, {f"r{at}": "abc"[own] for at, own in enumerate(truth)}


def rows_of(text):
    return list(csv.DictReader(io.StringIO(text.removeprefix("\ufeff"))))


def ids(*words):
    return [item["id"] for item in command("queue", "--format", "json", *words).json["items"]]


def test_it_favours_rare_classes_unsure_scores_and_what_has_few_labels(tmp_path):
    events, truth = predictions(4000)
    by_id, path = {e["id"]: e for e in events}, save(tmp_path, as_csv(events))
    chosen = [by_id[id_] for id_ in ids(path, "-n", 300, "--score", "score")]
    assert len({each["id"] for each in chosen}) == 300
    assert sum(each["prediction"] == "c" for each in chosen) > 2.5 * 0.05 * 300
    assert sum(each["score"] == 0.6 for each in chosen) > 2.5 * 0.1 * 300
    assert sum(each["score"] == 0.999 for each in chosen) > 0.2 * 0.7 * 300
    assert sum(by_id[id_]["prediction"] == "c" for id_ in ids(path, "-n", 300)) > 2.5 * 0.05 * 300
    done = [e | {"label": truth[e["id"]] if e["prediction"] != "a" else ""} for e in events[:2000]]
    path = save(tmp_path, as_csv(done + [e | {"label": ""} for e in events[2000:]]))
    assert {by_id[id_]["prediction"] for id_ in ids(path, "-n", 30)} == {"a"}


def test_the_order_of_the_rows_does_not_matter_and_python_agrees(tmp_path):
    events, _ = predictions(500)
    forward, backward = (save(tmp_path, as_csv(events[::s]), f"{s}.csv") for s in (1, -1))
    expected = [item["id"] for item in prmonitor.queue(forward, 40, score="score")]
    assert ids(backward, "-n", 40, "--score", "score") == expected


def test_the_printed_command_reports_on_a_partly_filled_sheet(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    events, truth = predictions(4000)
    named = [
        {"ticket": e["id"], "said": e["prediction"], "p": e["score"], "gold": "", "bot": "m"}
        for e in events
    ]
    named[0]["gold"] = truth["r0"]
    save(tmp_path, as_csv(named), "my log.csv")
    flags = "--id ticket --prediction said --label gold --score p --model-column bot"
    first = command("queue", "my log.csv", "-n", 600, *flags.split())
    rows = rows_of(first.out)
    assert {row["label"] for row in rows} == {""}
    for row in rows[:500]:
        row["label"] = truth[row["id"]]
    save(tmp_path, as_csv(rows, delimiter=";"), "queue.csv")
    found = command(*shlex.split(first.err.splitlines()[-1])[1:], "--format", "json").json
    [model] = found["models"]
    assert (found["rejected"], model["model"], model["events"]) == (0, "m", 501)
    for row in model["classes"]:
        right = [truth[e["id"]] == row["class"] for e in events if e["prediction"] == row["class"]]
        low, high = row["figures"]["precision"]["interval"]
        assert row["precision"] < low <= np.mean(right) <= high or row["class"] == "c"
    second = ids("my log.csv", "queue.csv", "-n", 4000, *flags.split())
    assert set(second) == truth.keys() - {"r0", *(row["id"] for row in rows)}


@pytest.mark.parametrize("delimiter", ",;\t")
def test_ids_are_text_to_a_spreadsheet_and_come_back_whole(tmp_path, delimiter):
    events = [{"key": {"id": id_}, "said": "=cmd()"} for id_ in (*AWKWARD, "17", "r-17")]
    config = configured(tmp_path, {"events": {"fields": {"id": "key.id", "prediction": "said"}}})
    path = save(tmp_path, as_jsonl(events), "events.jsonl")
    sheet = command("queue", path, *config).out
    assert sheet.startswith("\ufeffid,label,")
    rows = rows_of(sheet)
    bare = {row["id"] for row in rows if not row["id"].startswith("'")}
    assert bare == {"17", "r-17", "a;'=1+1", "a;''b", 'a,"b"', "née"}
    assert {row["model_said"] for row in rows} == {"'=cmd()"}
    filled = as_csv([row | {"label": "=cmd()"} for row in rows], delimiter=delimiter)
    filled = filled.replace("id", "ID", 1).replace("model_said", "Model Said", 1)
    found = report(path, save(tmp_path, filled, "queue.csv"), *config)
    assert found.counts == {"=cmd()": (len(events),) * 3}


def test_versions_that_share_their_ids_are_sampled_evenly(tmp_path):
    events, _ = predictions(3000)
    both = [each | {"version": version} for version in "12" for each in events]
    chosen = ids(save(tmp_path, as_csv(both)), "-n", 500, "--score", "score")
    seen = Counter(each["score"] for each in events if each["id"] in set(chosen))
    assert seen.total() == 500 and 0.06 < seen[0.6] / 500 < 0.14


def test_one_model_can_be_asked_for(tmp_path):
    events = [{"id": f"{m}{at}", "model": m, "prediction": "a"} for m in "xy" for at in range(3)]
    path = save(tmp_path, as_csv(events))
    assert sorted(ids(path, "--model", "y")) == ["y0", "y1", "y2"]
    assert "found 3 predictions to label, of 100" in command("queue", path, "--model", "y").err
    assert "no model 'z', only 'x', 'y'" in command("queue", path, "--model", "z").error


@pytest.mark.parametrize(
    ("text", "flags", "said"),
    [
        ("prediction\na\n", [], "--id"),
        ("prediction,label\na,a\nb,\n", [], "--id"),
        ("id,label\n1,a\n", [], "--prediction"),
        ("id,prediction\n1,a\n", ["-n", 0], "at least 1"),
        ("id,prediction\n1,a\n", ["--url", "http://127.0.0.1:1"], "either FILE or --url"),
    ],
)
def test_what_is_missing_is_named(tmp_path, text, flags, said):
    assert said in command("queue", save(tmp_path, text), *flags).error
