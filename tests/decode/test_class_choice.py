import numpy as np
import pytest

from prmonitor._decode.build import build_batch
from prmonitor._decode.messages import RawFields
from prmonitor._events.columns import Encoded
from tests.decode.reading import Read, read
from tests.support.core import make_config

NAMES = ["apple", "lemon", "grape"]
ARGMAX = {"argmax": "prediction", "class_names": NAMES}
BINARY = {"threshold": 0.7, "class_names": ["ok", "fraud"]}


def predict(events, value):
    return read(events, {"id": "r", "prediction": value}, join=True)


@pytest.mark.parametrize(
    ("events", "value", "classes"),
    [
        (ARGMAX, [0.1, 0.7, 0.2], ["lemon"]),
        (ARGMAX, [-3, -2, -1], ["grape"]),
        (ARGMAX, [0.4, 0.4, 0.2], ["apple"]),
        (ARGMAX, [[0, 0, 1], [1, 0, 0]], ["grape", "apple"]),
        (ARGMAX, [[2], [0]], ["grape", "apple"]),
        (ARGMAX, {"lemon": 0.2, "grape": 0.8}, ["grape"]),
        (ARGMAX, [{"lemon": 1}, {"apple": 1}], ["lemon", "apple"]),
        (ARGMAX, "lemon", ["lemon"]),
        (ARGMAX, "[0.1, 0.7, 0.2]", ["lemon"]),
        ({"argmax": "prediction"}, [0.1, 0.9], ["1"]),
        ({"argmax": "prediction", "class_names": [1, 2, 3]}, [0.1, 0.7, 0.2], ["2"]),
        ({"class_names": NAMES}, [2, 0], ["grape", "apple"]),
        ({"class_names": [1, 2, 3]}, 1, ["1"]),
        (BINARY, 0.7, ["fraud"]),
        (BINARY, 0.69, ["ok"]),
        (BINARY, 1, ["fraud"]),
        (BINARY, " 0.9", ["fraud"]),
        (BINARY, [0.8, 0.2], ["fraud", "ok"]),
        (BINARY, [[0.4, 0.6], [0.8]], ["ok", "fraud"]),
        (BINARY, {"ok": 0.4, "fraud": 0.6}, ["ok"]),
        (BINARY | {"argmax": "prediction"}, [0.2, 0.8], ["fraud"]),
        ({"threshold": 0}, -0.1, ["0"]),
    ],
)
def test_scores_become_classes(events, value, classes):
    result = predict(events, value)
    assert (result.predictions, result.rejects) == (classes, [])


@pytest.mark.parametrize(
    ("events", "value", "problem"),
    [
        (ARGMAX, [0.1, 0.9], "has 2 scores for 3 class names"),
        (ARGMAX, [0.1, None, 0.2], "not a number"),
        (ARGMAX, [0.1, float("nan"), 0.2], "not a number"),
        (ARGMAX, "[0.1 ... 0.2]", "is not a JSON list"),
        (ARGMAX, 0.3, "is a single score; set `threshold`"),
        (ARGMAX, {"class": 2, "score": 0.9}, "keys that are not in class_names"),
        (ARGMAX, [[[0.1, 0.9]]], "neither a class nor a score"),
        (BINARY, "high", "is not a score"),
        (BINARY, [[0.1, 0.2, 0.7]], "one or two scores"),
        (BINARY, {"ok": 0.1}, "no score for 'fraud'"),
        ({}, {"apple": 0.9}, "must be text"),
    ],
)
def test_scores_that_name_no_class_are_rejected(events, value, problem):
    result = predict(events, value)
    assert not result.predictions
    [reject] = result.rejects
    assert problem in reject.detail


def test_no_scores_are_no_answer():
    assert predict(ARGMAX, []).predictions == predict(BINARY, None).predictions == ["[]"]


def test_argmax_agrees_with_numpy():
    scores = np.random.default_rng(0).integers(0, 4, (200, 3)) / 4
    expected = [NAMES[index] for index in scores.argmax(axis=1)]
    assert predict(ARGMAX, scores.tolist()).predictions == expected


def test_a_one_hot_label_marks_exactly_one_class():
    labels = [[0, 1, 0], [False, False, True], [0, 0, 0], [1, 1, 0], [[1, 0, 0]]]
    bodies = [{"prediction": "apple", "label": label} for label in labels]
    result = read({"argmax": "label", "class_names": NAMES}, *bodies)
    assert result.labels == ["lemon", "grape", "apple"]
    assert result.reasons == [(2, "no_label"), (3, "bad_field")]


def test_binary_labels_match_the_thresholds_classes_however_they_are_spelled():
    bodies = [{"prediction": 0.9, "label": label} for label in (1, True, "fraud", 0.0, False)]
    assert read(BINARY, *bodies).labels == ["fraud", "fraud", "fraud", "ok", "ok"]
    assert read({"threshold": 0.5}, bodies[1]).pairs == [("1", "1")]


def test_aliases_rename_both_sides_once_and_may_mean_no_class():
    aliases = {"Apple": "apple", "lemon": "citrus", "citrus": "other", "007": "bond", "?": None}
    pairs = [("Apple", "apple"), (1, "citrus"), ("007", 7), ("apple", "?")]
    bodies = [{"prediction": prediction, "label": label} for prediction, label in pairs]
    result = read({"aliases": aliases, "class_names": NAMES}, *bodies)
    assert result.pairs == [("apple", "apple"), ("citrus", "other"), ("bond", "7")]
    assert result.reasons == [(3, "no_label")]
    assert len(set(result.batch.classes)) == len(result.batch.classes)


@pytest.mark.parametrize(
    "scores",
    [
        [0.9, 0.1, float("nan"), 0.9],
        ["0.9", "0.1", "", "9e-1"],
        Encoded([0.1, float("nan"), 0.9], np.array([2, 0, 1, 2])),
        Encoded([[[0.1, 0.9]], [[0.9, 0.1]], None], np.array([0, 1, 2, 0])),
    ],
)
def test_a_files_columns_are_scored_as_messages_are(scores):
    config = make_config({"events": BINARY | {"aliases": {"Y": "fraud"}}})
    table = RawFields({"prediction": scores, "label": ["Y", "0", "1", "1"]}, np.arange(4))
    result = Read(build_batch(table, config, config.events))
    assert result.pairs == [("fraud", "fraud"), ("ok", "ok"), ("[]", "fraud"), ("fraud", "fraud")]


@pytest.mark.parametrize(
    ("fields", "ids", "reasons"),
    [
        ({}, ["r"], []),
        ({"id": ["own"]}, ["own"], []),
        ({"label": ["apple"]}, ["r"], []),
        ({"label": ["apple", "lemon"]}, [], ["unequal_lengths"]),
        ({"label": ["apple", "lemon"], "prediction": [[]]}, [], ["unequal_lengths"]),
        ({"id": ["one", "two"]}, [], ["unequal_lengths"]),
    ],
)
def test_a_tensor_of_one_row_is_a_batch_of_one(fields, ids, reasons):
    result = read(ARGMAX, {"id": "r", "prediction": [[0.1, 0.7, 0.2]]} | fields, join=True)
    assert (result.ids, result.predictions) == (ids, ["lemon"] * len(ids))
    assert [reject.reason for reject in result.rejects] == reasons
