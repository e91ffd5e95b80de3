"""Sets of classes, from their spellings to the counts."""

import random

import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score, multilabel_confusion_matrix
from sklearn.preprocessing import MultiLabelBinarizer

from prmonitor._events.batch import concatenate
from prmonitor._events.class_sets import SET_CLASSES, SET_LABEL, SET_SCORES, expanded, members
from prmonitor._events.columns import values_of
from prmonitor._events.encoded_sets import EncodedSets, spelled
from tests.decode.reading import read
from tests.support.core import T0, Core
from tests.support.engine import Driven
from tests.support.files import as_jsonl, backtest, command, report, save

TAGS = list("abcde")
SETS = {"multilabel": True}


def pairs(seed, size):
    choose = random.Random(seed)
    sides = [choose.choices(TAGS, k=choose.randrange(4)) for _ in range(2 * size)]
    return [([], []), *zip(sides[: size - 1], sides[size:], strict=False)]


def assert_as_scikit_learn(entry, labelled):
    marks = MultiLabelBinarizer(classes=TAGS).fit_transform
    predicted, actual = (marks(side) for side in zip(*labelled, strict=True))
    rows = {row["class"]: row for row in entry["classes"]}
    matrices = multilabel_confusion_matrix(actual, predicted)
    for tag, [[_, fp], [fn, tp]] in zip(TAGS, matrices, strict=True):
        row = rows.pop(tag)
        assert (row["true_positives"], row["predicted"], row["actual"]) == (tp, tp + fp, tp + fn)
    assert (rows, entry["confusions"], entry["accuracy"]) == ({}, [], None)
    assert entry["events"] == len(labelled)
    assert entry["exact_match"] == pytest.approx(accuracy_score(actual, predicted))
    assert entry["micro"]["f1"] == pytest.approx(f1_score(actual, predicted, average="micro"))


@pytest.mark.parametrize("at_once", [1, 7, 300])
def test_windows_count_as_scikit_learn_does(at_once):
    core, sets = Core({"events": SETS, "windows": ["1m", "1h", "60 events"]}), pairs(0, 300)
    events = [{"prediction": p, "label": y, "timestamp": T0 + n} for n, (p, y) in enumerate(sets)]
    for start in range(0, 300, at_once):
        core.send(events[start : start + at_once])
    for window, held in ("1m", 60), ("1h", 300), ("60 events", 60):
        assert_as_scikit_learn(core.report(window)[0], sets[-held:])
    seen = core.scrape(now=0)
    assert seen.value("exact_match", window="1h") == core.report("1h")[0]["exact_match"]
    assert seen.total("accuracy") == 0


def test_encoded_sets_are_cut_and_joined_like_spelled_ones():
    sets = pairs(4, 90)
    events = [{"prediction": p, "label": y} for p, y in sets]
    texts = [{key: ";".join(tags) or "[]" for key, tags in event.items()} for event in events]
    quick, slow = (read(SETS, *each, {"prediction": ["a"]}).batch for each in (events, texts))
    assert isinstance(quick.classes, EncodedSets) and isinstance(slow.classes, list)
    parts = [quick.take(slice(30)), slow.take(slice(30, 60)), quick.take(slice(60, None))]
    whole = concatenate(parts)
    assert [whole.classes[code] for code in whole.actual] == [spelled(y) for _, y in sets]
    assert list(whole.classes) == [whole.classes[at] for at in range(len(whole.classes))]
    assert_as_scikit_learn(Core({"events": SETS}).add(whole).report()[0], sets)


def test_corrections_and_retractions_go_through_the_join_and_a_restart(tmp_path):
    config = {"events": SETS, "join": {"wait": "1h"}, "windows": ["1h", "6000 events"]}
    first, second = pairs(1, 200), pairs(2, 200)
    with Driven(config, tmp_path) as core:
        core.send([{"id": n, "prediction": p, "timestamp": T0} for n, (p, _) in enumerate(first)])
        core.send([{"id": n, "label": y, "timestamp": T0 + 1} for n, (_, y) in enumerate(first)])
    with Driven(config, tmp_path) as core:
        core.send([{"id": n, "label": second[n][1], "timestamp": T0 + 2} for n in range(100)])
        core.send([{"id": n, "deleted": True, "timestamp": T0 + 3} for n in range(190, 200)])
    final = [(p, second[n][1] if n < 100 else y) for n, (p, y) in enumerate(first[:190])]
    for window in "1h", "6000 events":
        assert_as_scikit_learn(core.report(window)[0], final)


@pytest.mark.parametrize(
    ("value", "settings", "classes"),
    [
        *((v, {}, ["a", "b"]) for v in (["b", "a", "b"], "b; a", "a|b", "{a,b}", '["a","b"]')),
        *((v, {}, ["a", "b"]) for v in ("['a', 'b']", "['a' 'b']", "('a', np.str_('b'))")),
        *((v, {}, []) for v in ([], "[]", "set()", [None], [0, 0, 0])),
        *((v, {}, ["1", "2"]) for v in ([2, 1], [0, 1, 1], "[0 1 1]", "1,2", "[0. 1. 1.]")),
        ("['it\\'s', \"a, b\"]", {}, ["a, b", "it's"]),
        ([0, 1], {}, ["0", "1"]),
        ([1, -1, -1], {"ignore_labels": "-1"}, ["1"]),
        ([0, 0, 1], {"ignore_labels": "0"}, ["2"]),
        ([3, 7, None], {}, ["3", "7"]),
        ([0, 1], {"class_names": ["a", "b"]}, ["b"]),
        ([2, 0], {"class_names": ["a", "b", "c"]}, ["a", "c"]),
        ([0.5, 0.1, 1], {"class_names": ["a", "b", "c"], "threshold": 0.5}, ["a", "c"]),
        ({"a": 0.2, "b": 0.9}, {"threshold": 0.5}, ["b"]),
        ({"a": True, "b": False}, {}, ["a"]),
        (["A", "a", "x", "pad"], {"aliases": {"A": "a", "x": None}, "ignore_labels": "pad"}, ["a"]),
    ],
)
def test_how_a_set_may_be_written(value, settings, classes):
    [name] = read(SETS | settings, {"prediction": value, "label": "a"}).predictions
    assert members(name) == classes


@pytest.mark.parametrize(
    ("value", "settings", "problem"),
    [
        ([0.2, 0.9], {}, "set `threshold`"),
        ([0, 1, 1], {"class_names": ["a", "b"]}, "3 values for 2 class names"),
        ([{"label": "a", "score": 1}], {}, "prediction[*].label"),
        (["a\x1fb"], {}, "U+001F"),
        *((v, {}, "marks other than 0 and 1") for v in ([1, -1, -1], [-1, 1], [1, 0, -1])),
        *((v, {}, "need `class_names`") for v in ([0, 0], [1, 1])),
        ([1, 0, None], {"class_names": ["a", "b", "c"]}, "not a number"),
        ([1, 0, -100], {"class_names": ["a", "b", "c"], "ignore_labels": "-100"}, "other than"),
        *((v, {"threshold": 0.5}, "not a number") for v in ([0.9, None], "[0.9, nan, 0.1]")),
    ],
)
def test_what_is_no_set_is_rejected(value, settings, problem):
    assert problem in read(SETS | settings, {"prediction": value, "label": "a"}).rejects[0].detail


def test_every_classs_score_is_kept_once_for_each_event():
    settings = SETS | {"threshold": 0.5, "class_names": ["a", "b", "c"]}
    event = {"prediction": [[0.9, 0.6, 0.1], [0.1, 0.2, 0.3]], "label": [["a", "c"], []]}
    rows = expanded(read(settings, event).batch)
    columns = (values_of(rows.extra[name]) for name in (SET_SCORES, SET_CLASSES, SET_LABEL))
    assert [(s, n, members(y)) for s, n, y in zip(*columns, strict=True) if y] == [
        ((0.9, 0.6, 0.1), ("a", "b", "c"), ["a", "c"]),
        ((0.1, 0.2, 0.3), ("a", "b", "c"), []),
    ]


def test_weights_apply_to_whole_events(tmp_path):
    path = save(tmp_path, "label,prediction,w\na,a,3\na;b,b,1\n")
    [model] = report(path, "--multilabel", "--weight", "w").json["models"]
    assert (model["events"], model["weight"], model["exact_match"]) == (2, 4, 0.75)
    assert [row["specificity"] for row in model["classes"]] == [None, 1]


def test_an_empty_cell_among_separated_names_is_the_empty_set(tmp_path):
    path = save(tmp_path, "label,prediction\na;b,b;a\n,\na,\nnull,a\n")
    result = report(path, "--multilabel")
    assert (result.counts, result.rejects) == ({"a": (1, 1, 2), "b": (1, 1, 1)}, [(5, "no_label")])
    assert result.json["columns"]["lists"] == "sets"
    table = command("report", path, "--multilabel").out
    assert "3 events, exact match 0.667, micro F1 0.800" in table


def test_a_tag_that_breaks_raises_its_own_alert(tmp_path):
    chance, events = np.random.default_rng(0), []
    for n in range(6000):
        label = [tag for tag in TAGS if chance.random() < 0.3]
        found = [t for t in label if chance.random() < (0.4 if t == "c" and n > 4000 else 0.9)]
        found += [tag for tag in TAGS if chance.random() < 0.02]
        events.append({"label": label, "prediction": found, "timestamp": T0 + n})
    alerts = backtest(save(tmp_path, as_jsonl(events)), "--multilabel").json["alerts"]
    assert ("drop", "c", "recall") in [(a["rule"], a["class"], a["metric"]) for a in alerts]
    assert {alert["class"] for alert in alerts} == {"c"}


def test_no_prediction_counts_as_a_miss(tmp_path):
    path = save(tmp_path, "label,prediction\na,a\na,\na,\nb,b\nb,a\n")
    result = report(path, "--floor", "0.9")
    assert (result.status, result.counts) == (1, {"a": (1, 2, 3), "b": (1, 1, 2)})
    [model] = result.json["models"]
    assert (model["accuracy"], len(model["confusions"])) == (2 / 5, 1)


def test_in_a_join_a_message_with_only_an_id_is_a_miss(tmp_path):
    predictions = save(tmp_path, "id,prediction\n1,a\n2,\n", "predictions")
    labels = save(tmp_path, "id,label\n1,a\n2,a\n3,\n", "labels")
    result = report("--predictions", predictions, "--labels", labels)
    assert (result.counts, result.json["rejected"]) == ({"a": (1, 1, 2)}, 1)


def test_posted_sets_outlive_a_kill(daemon):
    sets = pairs(3, 50)
    running = daemon({"events": SETS, "windows": ["1h"]}, state=True).start()
    running.post([{"prediction": p, "label": y} for p, y in sets])
    running.kill()
    [entry] = running.start().get("/api/v1/report")["models"]
    assert_as_scikit_learn(entry, sets)


def test_the_event_counter_counts_events_and_not_their_classes():
    events = [{"label": ["a", "b", "c"], "prediction": ["a"]}, {"label": [], "prediction": ["b"]}]
    assert Core({"events": {"multilabel": True}}).send(events).scrape().value("events_total") == 2
