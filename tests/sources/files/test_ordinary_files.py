"""Files as people save them: each is read rightly, or refused with the flags that read it."""

import json
import re
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax
from sklearn.metrics import log_loss, roc_auc_score

import prmonitor
from prmonitor._views.input_warnings import CONFIG, signs
from tests.decode.reading import decoder, messages, read
from tests.support.core import NOW, Core
from tests.support.files import as_jsonl, backtest, report, save


@pytest.fixture
def file(tmp_path):
    return lambda text, name="events": save(tmp_path, text.replace(" / ", "\n") + "\n", name)


def model(result):
    assert result.rejects == []
    return result.json["models"][0]


def figures(entry, name):
    return {row["class"]: row[name] for row in entry["classes"]}


def test_two_marks_have_two_readings(file):
    rows = [{"label": [0, 1], "prediction": [1, 0]}, {"label": [1, 0], "prediction": [0, 1]}]
    path = file(as_jsonl(rows))
    assert "two readings" in report(path, "--multilabel").error
    assert model(report(path, "--multilabel", "--class-names", "a,b"))["macro_f1"] == 0
    indexes = file(as_jsonl([*rows, {"label": [2], "prediction": [2]}]))
    assert model(report(indexes, "--multilabel"))["macro_f1"] == 1
    for marks in np.eye(2), np.eye(2, dtype=int):
        with pytest.raises(prmonitor.InputError, match=r"two readings.*`class_names`"):
            prmonitor.evaluate(predictions=marks, labels=marks[::-1], multilabel=True)


def test_spaces_separate_numbers_and_never_silently_words(file):
    path = file("label,prediction / 16 0,0 16 / 7 1 2,7 1 / 5,5")
    assert model(report(path, "--multilabel"))["micro"]["f1"] == pytest.approx(10 / 11)
    path = file("label,prediction / haze primary,primary haze / clear primary,clear")
    assert "--separator ' '" in report(path, "--multilabel").error
    assert model(report(path, "--multilabel", "--separator", " "))["micro"]["f1"] == 6 / 7
    path = file("label,prediction / New York;York,York;New York / New York,New York")
    assert report(path, "--multilabel").counts == {"New York": (2, 2, 2), "York": (1, 1, 1)}


def test_label_studio_s_choices(file):
    path = file('label,prediction / "{""choices"": [""cat"", ""dog""]}",cat / dog,dog')
    assert report(path, "--multilabel").counts == {"cat": (1, 1, 1), "dog": (1, 1, 2)}


def test_empty_tags_are_the_same_through_pandas(file):
    path = file("label,prediction / a;b,a / ,b / a, / ,")
    direct = report(path, "--multilabel").json["models"]
    assert direct[0]["events"] == 4
    for frame in pd.read_csv(path), pd.read_csv(path).to_dict("list"):
        assert prmonitor.evaluate(frame, multilabel=True).to_dict()["models"] == direct


@pytest.mark.parametrize(
    ("predictions", "labels"),
    [
        ("id,prediction / a.png,x / b.png,y", "filename,label / b.png,y / a.png,x"),
        ("image,pred,p / a,x,0.5 / b,y,0.6", "size,file,label / 1,b,y / 2,a,x"),
        (",prediction / 7,x / 3,y", ",label / 3,y / 7,x"),
        ('{"key": 7, "pred": "x"} / {"key": 3, "pred": "y"}', ",label / 3,y / 7,x"),
    ],
)
def test_keys_in_another_order_are_not_paired_by_position(file, predictions, labels):
    sides = "--predictions", file(predictions, "p"), "--labels", file(labels, "y")
    offered = re.search("with (--id .*), or", report(*sides).error)[1]
    assert model(report(*sides, *shlex.split(offered)))["accuracy"] == 1
    assert model(report(*sides, "--id", ""))["accuracy"] == 0


@pytest.mark.parametrize("predictions", [",pred / 7,x / 3,y", "p,pred / 0.5,x / 0.6,y"])
def test_rows_in_one_order_are(file, predictions):
    labels = file("key,label / 7,x / 3,y", "y")
    assert model(report("--predictions", file(predictions), "--labels", labels))["accuracy"] == 1


@pytest.mark.parametrize("named", [False, True])
def test_logits_are_scored_as_their_softmax(file, named):
    random = np.random.default_rng(0)
    labels = random.integers(2, size=300)
    logits = random.normal(size=(300, 2)) + np.eye(2)[labels] + random.normal(size=(300, 1))
    vectors = [dict(enumerate(row)) if named else row for row in logits.tolist()]
    rows = [{"label": y, "prediction": v} for y, v in zip(labels.tolist(), vectors, strict=True)]
    path, truth = file(as_jsonl(rows)), softmax(logits, axis=1)[:, 1]
    result = report(path, "--argmax", "prediction")
    assert "read as logits" in result.json["notes"][0]
    for name, oracle in ("roc_auc", roc_auc_score), ("log_loss", log_loss):
        expected = pytest.approx(oracle(labels, truth), abs=1e-4)
        assert figures(model(result), name) == {"0": expected, "1": expected}
    raw = model(report(path, "--argmax", "prediction", "--softmax", "never"))
    assert figures(raw, "roc_auc")["1"] == pytest.approx(roc_auc_score(labels, logits[:, 1]), 1e-3)


def test_a_stream_s_vectors_are_judged_one_by_one():
    events = [{"label": 0, "prediction": p} for p in ([3, 3], [-2, -2], [70, 30], [0.9, 0.8])]
    auto = read({"argmax": "prediction"}, *events).batch.extra["score"]
    always = read({"argmax": "prediction", "softmax": "always"}, *events).batch.extra["score"]
    assert (auto.tolist(), always[3]) == ([0.5, 0.5, 0.7, 0.9], pytest.approx(0.525, abs=1e-3))
    pair = {"label": 0, "prediction": [5, 4]}
    assert read({"argmax": "prediction", "threshold": 0.5}, pair).predictions == ["0"]


def test_the_daemon_is_told_of_logits_that_pass_for_probabilities():
    reader, core = decoder({"argmax": "prediction"}), Core()
    for scores, kinds in ([3, 1], []), ([-1, 2], []), ([0.2, 0.3], ["scores"]):
        core.add(reader.decode(messages({"label": 0, "prediction": scores}), NOW).batch)
        assert [sign.kind for sign in signs(core.snapshot(), reader.seen, CONFIG)] == kinds


def test_the_score_of_the_first_class_is_pointed_out(file):
    flags = file("label,p / a,0.9 / a,0.8 / b,0.2 / b,0.1"), "--score=p", "--threshold=0.5"
    assert "reverse --class-names" in report(*flags, "--class-names=a,b").err
    mended = report(*flags, "--class-names=b,a")
    assert (model(mended)["accuracy"], mended.err) == (1, "")


@pytest.mark.parametrize(
    "time", ["46027.375", '"46027,375"', "202601050900", "20260105090000", "1.767603600000e+09"]
)
def test_times_that_are_numbers(file, time):
    labels = file(f"id,timestamp,label / 1,{time},a", "y")
    result = backtest(file("id,timestamp,prediction / 1,2026-01-05T08:00:00Z,a"), labels).json
    assert (result["last_event_at"], result["unpaired"]["labels"]) == ("2026-01-05T09:00:00Z", 0)
    assert bool(result["notes"]) == ("46027" in time)


def test_two_files_pair_however_far_apart_their_times(file):
    labels = file("id,timestamp,label / 1,5,a", "y")
    assert model(report(file("id,time,prediction / 1,2026-01-05,a"), labels))["accuracy"] == 1


@pytest.mark.parametrize(
    ("delimiter", "cells", "total"),
    [
        (",", ["0", '"1,250"', '"1,250.5"'], 2500.5),
        (",", ['"1,250"', "3"], 1253),
        (",", ['"$1,250.00"', "1'000", "1 000 000"], 1_002_250),
        (";", ["1,250", "0,5"], 1.75),
        (";", ["1.250", "1.250,5 €"], 2500.5),
        (";", ["50%", "１２,５ %", "1,5E-01"], 0.775),
    ],
)
def test_weights_as_people_write_them(file, delimiter, cells, total):
    rows = [("label", "prediction", "w"), *(("a", "a", cell) for cell in cells)]
    path = file(" / ".join(map(delimiter.join, rows)))
    entry = model(report(path, "--weight=w"))
    assert (entry["events"], entry["weight"]) == (len(cells), pytest.approx(total))
    frame = pd.read_csv(path, sep=delimiter)
    assert prmonitor.evaluate(frame, weight="w").to_dict()["models"] == [entry]


def test_a_weight_of_zero_moves_no_ratio_and_an_unclear_one_stops(file):
    assert model(report(file("label,pred,w / a,a,2 / a,b,0"), "--weight=w"))["accuracy"] == 1
    assert "may separate thousands" in report(file("label;pred;w / a;a;1,250"), "--weight=w").error


def test_a_threshold_reads_percentages(file):
    path = file("label;prediction / 1;57% / 0;56,9%")
    assert model(report(path, "--threshold=0.57"))["accuracy"] == 1


WIDE = "p_cat,p_dog,p_emu,truth / .7,.2,.1,cat / .1,.8,.1,dog / .5,.1,.4,emu / ,,,dog"


@pytest.mark.parametrize("form", ["csv", "commas", "jsonl", "parquet"])
def test_a_column_of_scores_for_each_class(file, form):
    frame = pd.read_csv(path := file(WIDE))
    if form == "commas":
        frame.to_csv(path, sep=";", decimal=",")
    elif form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif form == "parquet":
        frame.to_parquet(path)
    assert "--class-columns 'p_*'." in report(path).error
    result = report(path, "--class-columns", "p_*")
    assert result.counts == {"cat": (1, 2, 1), "dog": (1, 1, 2), "emu": (0, 0, 1)}
    assert set(figures(model(result), "roc_auc").values()) == {1}
    assert result.json["columns"]["prediction"] == "p_*"
    assert report(path, "--class-columns=p_*", "--reference", path).counts == result.counts
    assert prmonitor.evaluate(frame, class_columns="p_*").to_dict()["models"] == [model(result)]


def test_a_class_column_that_holds_no_number_costs_one_row(file):
    [reject] = report(file(f"{WIDE} / n/a,.1,.2,cat"), "--class-columns=p_*").json["rejects"]
    assert "a score that is not a number" in reject["detail"]


def test_a_column_of_marks_for_each_class_and_side(file):
    path = file("A_true,A_pred,B_pred,B_true / 1,1,1,0 / 0,0,TRUE,TRUE / 1,0,0,0")
    offered = "--class-columns '*_pred' --class-columns '*_true', with --multilabel"
    assert offered in report(path).error
    for first, second in ("*_pred", "*_true"), ("*_true", "*_pred"):
        flags = "--class-columns", first, "--class-columns", second, "--multilabel"
        assert report(path, *flags).counts == {"A": (1, 1, 2), "B": (1, 2, 1)}


@pytest.mark.parametrize(
    ("labels", "flags"),
    [
        ("id,b,a / 2,1,0 / 1,0,1", []),
        ("id,b,a / 2,1,0 / 1,0,1", ["--multilabel", "--threshold=0.5"]),
        ("id,kind / 2,b / 1,a", []),
        ("id,kind / 2,b / 1,a", ["--threshold=0.5", "--positive-class=a", "--class-names=b,a"]),
        ("id,b,a / 2,1,0 / 1,0,1", ["--threshold=0.5", "--positive-class=a", "--class-names=b,a"]),
        ("b,a / 0,1 / 1,0", []),
    ],
)
def test_class_columns_in_two_files(file, labels, flags):
    sides = "--predictions", file("id,a,b / 1,.9,.1 / 2,.3,.7"), "--labels", file(labels, "y")
    assert report(*sides, "--class-columns=*", *flags).counts == dict.fromkeys("ab", (1, 1, 1))


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--class-columns=q_*", "does not match two columns"),
        ("--class-columns=p_", "one * each"),
        ("--class-columns=p_* --prediction=truth", "either"),
        ("--class-columns=p_* --threshold=0.5", "must be two"),
    ],
)
def test_class_columns_that_do_not_fit(file, flags, problem):
    assert problem in report(file(WIDE), *flags.split()).error


@pytest.mark.parametrize(
    ("text", "classes"),
    [
        ("label,prediction / True,1 / False,0 / True,0", ["false", "true"]),
        ("label,prediction / 1,TRUE / 0,FALSE / 1,FALSE", ["0", "1"]),
        ("label,prediction / 2.000e+00,2 / 1.0E+01,10 / 2.0e+00,10", ["10", "2"]),
        ("label,prediction / 2,2.00 / 10,10.00 / 2,10.00", ["10", "2"]),
    ],
)
def test_one_class_in_two_spellings(file, text, classes):
    result = report(file(text))
    assert (sorted(result.counts), model(result)["accuracy"], result.err) == (classes, 2 / 3, "")


def test_booleans_meet_numbers_across_files_and_in_python(file):
    labels = file("id,label / 1,True / 2,False", "y")
    scores = file(as_jsonl([{"id": 1, "pred": [0.1, 0.9]}, {"id": 2, "pred": [0.8, 0.2]}]))
    entry = model(report(labels, scores, "--argmax=prediction"))
    assert figures(entry, "roc_auc") == {"true": 1, "false": 1}
    assert prmonitor.report([1, 0], np.array([0.9, 0.1]) >= 0.5).accuracy == 1
    tokens = [json.dumps({"label": y, "pred": p}) for y, p in [("true", "1"), ("2", "2")]]
    assert model(report(file(" / ".join(tokens))))["accuracy"] == 1 / 2
