"""An empty prediction is a miss. A missing key, or a label on its own, is not."""

import pandas as pd
import pytest

import prmonitor
from tests.decode import reading
from tests.support.core import T0, Core
from tests.support.files import as_jsonl, configured, report, save

NONE = "[]"
MIXED = "id,prediction,label\n1,,a\n1,a,\n2,b,\n2,,b\n3,,\n3,a,\n3,,a\n"


@pytest.fixture(params=["quick", "general"])
def read(request):
    extra = {"where": "`true`"} if request.param == "general" else {}
    return lambda events, *items, **more: reading.read(events | extra, *items, **more)


@pytest.mark.parametrize("settings", [{}, {"multilabel": True}, {"threshold": 0.5}])
def test_an_empty_prediction_is_a_miss_and_a_missing_key_is_a_reject(read, settings):
    empty = [{"prediction": p, "label": "a"} for p in (None, "", " ", float("nan"), "NA")]
    result = read(settings | {"missing": "NA"}, *empty, {"label": "a"}, {"prediction": None})
    assert result.pairs == [(NONE, "a")] * 5
    assert result.reasons == [(5, "no_prediction"), (6, "no_prediction")]


def test_each_event_of_a_message_is_judged_alone(read):
    array = [{"label": "a"}, 7, {"prediction": None, "label": "b"}, {"label": "c"}]
    lists = {"prediction": ["a", None], "label": ["d", "e"]}, {"label": ["f", "g"]}
    assert read({}, array, *lists).pairs == [(NONE, "b"), ("a", "d"), (NONE, "e")]


@pytest.mark.parametrize(
    ("path", "empty", "lacking"),
    [
        ("out.top", {"top": None}, {"best": "a"}),
        ("out.top", None, "a"),
        ("out[0].top", [], [{"best": "a"}]),
        ("from_json(out).top", '{"top": null}', '{"best": "a"}'),
        ("out.top || out.other", {"top": ""}, {}),
    ],
)
def test_a_null_anywhere_on_the_path_is_no_answer(read, path, empty, lacking):
    bodies = ({"out": out, "label": "a"} for out in (empty, lacking))
    result = read({"fields": {"prediction": path}}, *bodies)
    assert (result.pairs, result.reasons) == ([(NONE, "a")], [(1, "no_prediction")])


def test_projections_stay_in_step():
    fields = {"prediction": "items[*].p", "label": "@ | items[?!skip].y"}
    items = [{"p": None, "y": "a"}, {"p": "b", "y": "b"}, {"p": "c"}]
    result = reading.read({"fields": fields}, {"items": items}, {"items": [{"y": "a"}]})
    assert result.pairs == [(NONE, "a"), ("b", "b")]
    assert result.reasons == [(0, "no_label"), (1, "no_prediction")]


def test_the_setting_chooses_either_for_both(read):
    bodies = {"prediction": None, "label": "a"}, {"label": "a"}
    assert read({"no_prediction": "miss"}, *bodies).pairs == [(NONE, "a")] * 2
    assert read({"no_prediction": "reject"}, *bodies).pairs == []


def test_in_a_join_only_a_prediction_s_own_message_is_a_miss(read):
    bodies = [
        {"prediction": None},
        {"prediction": ""},
        {"prediction": None, "label": "a"},
        {"label": "a"},
        {"prediction": None, "deleted": True},
        *({"prediction": empty, "label": empty} for empty in (None, "")),
        {"label": None},
        {},
    ]
    result = read({}, *(body | {"id": 1} for body in bodies), join=True)
    assert result.pairs == [(NONE, None), (NONE, None), (None, "a"), (None, "a"), (None, None)]
    assert result.reasons == [(at, "no_prediction") for at in range(5, 9)]


def test_a_joined_miss_lowers_recall_and_no_precision():
    core = Core({"join": {}, "windows": ["1h"]})
    core.send([{"id": n, "prediction": p, "timestamp": T0} for n, p in enumerate(["a", None])])
    core.send([{"id": n, "label": "a", "timestamp": T0} for n in range(2)])
    [row] = core.report("1h")[0]["classes"]
    assert (row["class"], row["precision"], row["recall"]) == ("a", 1, 0.5)


def test_files_and_python_agree(tmp_path):
    table = save(tmp_path, "id,label,prediction\n1,a,a\n2,a,\n3,b,b\n4,,b\n")
    frame = pd.read_csv(table)
    lines = save(tmp_path, frame.to_json(orient="records", lines=True), "events.jsonl")
    for result in report(table), report(lines):
        assert (result.counts, result.rejects[0][1]) == (
            {"a": (1, 1, 2), "b": (1, 1, 1)},
            "no_label",
        )
        assert "counts as a miss, and the input has 1." in result.json["notes"][0]
    assert prmonitor.evaluate(frame).to_rows()[0]["recall"] == 0.5
    assert prmonitor.report(frame.label, frame.prediction).classes["a"].recall == 0.5


@pytest.mark.parametrize("more", ["", "4,a,a\n" * 50])
def test_halves_in_one_file_are_never_misses(tmp_path, more):
    path = save(tmp_path, MIXED + more)
    assert "in rows of their own" in report(path).error
    joined = report(path, *configured(tmp_path, {"join": {"wait": "3650d"}}))
    for result in joined, report("--predictions", path, "--labels", path):
        assert result.json["models"][0]["accuracy"] == 1


@pytest.mark.parametrize("text", ['p\n\na\n""\n', 'p\n""\n"a"\n""\n\n\n'])
def test_a_gap_in_a_column_of_predictions_is_a_miss(tmp_path, text):
    sides = "--predictions", save(tmp_path, text), "--labels", save(tmp_path, "y\na\na\na\n", "y")
    assert report(*sides).counts == {"a": (1, 1, 3)}


def test_a_model_that_never_answers_is_scored_with_a_warning(tmp_path):
    result = report(save(tmp_path, as_jsonl([{"label": "a", "prediction": None}])))
    assert result.counts == {"a": (0, 0, 1)}
    assert "every prediction is empty" in result.err
