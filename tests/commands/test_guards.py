"""Files that would give a wrong figure in silence."""

import json
from collections import Counter

import pytest

import prmonitor
from prmonitor._views.input_warnings import CONFIG, KINDS, signs
from tests.decode.reading import decoder, messages
from tests.support.core import Core
from tests.support.files import as_jsonl, backtest, command, configured, report, save

ONE_HOT = as_jsonl([{"label": [0, 1, 0], "prediction": [0, 0, 1]}] * 5)


def lines(text):
    return text.replace(" / ", "\n") + "\n"


def accuracy(result):
    return result.json["models"][0]["accuracy"]


@pytest.fixture
def file(tmp_path):
    return lambda text, name="events": save(tmp_path, lines(text), name)


@pytest.fixture
def sides(file):
    return lambda p, y: ("--predictions", file(p, "p"), "--labels", file(y, "y"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("y_true,y_pred / 1,0.91 / 0,0.12 / 1,0.4", ["'0.91'", "--threshold"]),
        ("y_true,y_pred / 1,1 / 0,0 / 0,0 / 1,0.4", ["'0.4'", "--threshold"]),
        ("y_true;y_pred / a;0,91 / b;12%", ["--threshold"]),
        (" / ".join(["y_true,y_pred", *(f"{n % 2},{n * 5}" for n in range(20))]), ["--threshold"]),
        ("label,prediction,pred_label / 1,0.91,1 / 0,0.12,0", ["--prediction pred_label"]),
        (ONE_HOT, ["[0, 1, 0]", "--argmax label --argmax prediction"]),
        ("label,prediction / yes,1 / no,0", ["'yes'", "aliases"]),
        ("label,prediction / 3,tensor(3) / 1,tensor(1)", ["'tensor(3)'", "'3'", "aliases"]),
        ("label,prediction / cat,__label__cat / dog,13.9:281:dog", ["aliases"]),
        ('{"y_true": {"0": "a"}, "y_pred": {"0": "a"}}', ['orient="records"']),
        (
            '{"label": "POS", "prediction": [{"label": "POS", "score": 0.99}]}',
            ["'score': 0.99", "prediction[0].label"],
        ),
        (
            '{"label": "a", "prediction": [{"label": "a"}, {"label": "b"}]}',
            ["prediction[0].label"],
        ),
        ("wahr geraten / a a", ["one column"]),
        ("0 / 1 / 1", ["--predictions", "--no-header"]),
    ],
)
def test_what_cannot_mean_what_it_seems_stops_with_a_way_forward(file, text, words):
    error = report(file(text)).error
    assert [word for word in words if word not in error] == []


@pytest.mark.parametrize(
    ("text", "flags", "expected"),
    [
        ("y_true,y_pred / 1,0.91 / 0,0.12 / 1,0.4", "--threshold .5", 2 / 3),
        ("y_true;y_pred / 1;0,91 / 0;0,12 / 1;0,4", "--threshold .5", 2 / 3),
        (
            " / ".join(["label,pred", *(f"{n % 2},{n}" for n in [0, 1] * 9 + [*range(12)])]),
            "",
            2 / 3,
        ),
        ("y_true,margin / 1,0.2 / 0,-3 / 1,-0.1", "--score margin --threshold 0", 2 / 3),
        (ONE_HOT, "--argmax label --argmax prediction", 0),
        ("cat,dog / cat,cat / dog,dog", "--no-header", 2 / 3),
        ("cat,dog / cat,cat / dog,dog", "--no-header --label cat --prediction dog", 2 / 3),
        ("7,a,b / 8,a,a", "--no-header --label 3 --prediction 2", 1 / 2),
        ('{"label": "a", "prediction": [{"label": "a"}]}', "--prediction prediction[0].label", 1),
        ("label,prediction / 1.000000000000000000e+00,1 / 0.000000000000000000e+00,0", "", 1),
        ("# label prediction / 1.000000e+00 1.000000e+00", "", 1),
        ('"truth" "pred" / "1" "a" "a" / "2" "a b" "a"', "", 1 / 2),
        ('"truth","pred" / "1","a","a"', "", 1),
        ("label,prediction / a,a / b,b / Total,400", "", 1),
        ("label,prediction / a,a / sum,mean", "", 1 / 2),
        ("label,prediction / Total,Total / 4,4 / 4,4 / Total,4", "", 3 / 4),
        *((f"{names} / a,a", "", 1) for names in ("truth,.pred_class", "pred,obs", "predict,true")),
        ("target,prediction_label / a,a", "", 1),
        ("y_true,y_pred,obs / a,a,1", "", 1),
        ("label,prediction / a,c / b,c", "", 0),
        ("label,prediction / a,b / b,a", "", 0),
        ("label,prediction / 1.5,2.5 / 2.5,2.5", "", 1 / 2),
        ("label,prediction / a,c / b,d", "--classes a,b,c,d", 0),
        ("label,prediction / 1,1.5 / 2,2", "--classes 1,1.5,2", 1 / 2),
        ("label,prediction / -100,a / a,a", "--ignore-label=-100", 1),
    ],
)
def test_what_is_clear_or_explained_is_scored(file, text, flags, expected):
    assert accuracy(report(file(text), *flags.split())) == expected


def test_one_misread_model_stops_a_file_of_several(file):
    rows = ["good,a,a", "good,b,b", "bad,a,0", "bad,b,1"] * 10
    assert "model bad: no prediction" in report(file(" / ".join(["model,label,pred", *rows]))).error


def test_backtest_check_and_python_stop_too(tmp_path, file):
    path = file("timestamp,label,prediction / 2026-01-05,1,0.91 / 2026-01-06,0,0.12")
    assert "--threshold" in backtest(path).error
    checked = command("check", *configured(tmp_path, {}), path)
    assert (checked.status, "`threshold`" in checked.err) == (2, True)
    same = command("check", *configured(tmp_path, {"events": {"fields": {"prediction": "label"}}}))
    assert (same.status, "one column" in same.err) == (2, True)
    for predictions, words in ([0.9, 0.1], "look like scores"), (["a", "b"], "no prediction is"):
        with pytest.raises(prmonitor.InputError, match=words):
            prmonitor.report([1, 0], predictions)
    assert prmonitor.report([1, 0], ["a", "b"], classes=[0, 1, "a", "b"]).accuracy == 0


def test_the_daemon_gets_the_same_signs_as_warnings():
    core = Core().send([{"label": 1, "prediction": 0.91}])
    reader = decoder()
    reader.decode(messages(*map(json.loads, ONE_HOT.splitlines())))
    found = dict(warnings_by_kind(core.snapshot(), reader.seen))
    assert list(found) == ["one_hot", "scores_as_classes"] == [k for k in KINDS if k in found]
    assert "`argmax: [label, prediction]`" in found["one_hot"]
    assert warnings_by_kind(Core().send([{"label": 1, "prediction": 1}]).snapshot()) == []


def warnings_by_kind(snapshot, seen=None):
    return [sign[:2] for sign in signs(snapshot, seen or Counter(), CONFIG)]


def test_one_models_sign_does_not_hide_anothers():
    events = [{"model": "s", "label": n % 2, "prediction": 0.01 + n / 50} for n in range(30)]
    events += [{"model": "t", "label": "ab"[n % 2], "prediction": n % 2} for n in range(30)]
    found = warnings_by_kind(Core().send(events).snapshot())
    assert [(kind, text[:7]) for kind, text in found] == [
        ("scores_as_classes", "model s"),
        ("no_shared_class", "model t"),
    ]


@pytest.mark.parametrize(
    ("rows", "words"),
    [("0,a / 1,b", "no prediction is among the labels"), ("0,0 / 1,1", "have none of them")],
)
def test_a_reference_is_guarded_too(file, rows, words):
    reference = file(f"label,prediction / {rows}", "reference")
    error = report(file("prediction / a / b"), "--reference", reference).error
    assert "the reference" in error and words in error


def test_predictions_alone_are_told_to_bring_a_reference(tmp_path, file):
    config = configured(tmp_path, {"unlabelled": "keep"})
    assert "--reference" in report(file("prediction / a / b"), *config).error


@pytest.mark.parametrize(
    ("scores", "flags", "words"),
    [
        ((0.9, 0.1, 0.2), [], "name it with --positive-class"),
        ((0.6, 0.9, 0.8), ["--positive-class", "a"], "rank a far worse than its predictions"),
        ((1e-6, 2e-6, 3e-6), ["--positive-class", "b", "--threshold", "0"], None),
        ((-1e-6, -2e-6, -3e-6), ["--positive-class", "a", "--threshold", "0"], "count as ties"),
    ],
)
def test_scores_that_may_mislead_are_remarked_on(file, scores, flags, words):
    rows = (f"{name},{name},{score}" for name, score in zip("abb", scores, strict=True))
    [model] = report(file(" / ".join(["label,pred,s", *rows])), "--score=s", *flags).json["models"]
    note = model["scores"]["note"]
    assert words in note if words else note is None


def test_a_report_says_what_it_took(file):
    path = file("count,y_true,Predicted / 120,a,a / 3,a,b / 7,b,b")
    assert report(path).json["columns"] == {
        "label": "y_true",
        "prediction": "Predicted",
        "count": "count",
    }
    table = command("report", path).out
    assert "Columns: label = y_true; prediction = Predicted; count = count." in table
    assert "'count' weights the rows" in table
    assert report(path, "--count", "count").json["notes"] == []
    tags = report(file('{"label": ["cat", "dog"], "prediction": ["dog", "cat"]}')).json
    assert (tags["columns"]["lists"], "--multilabel" in tags["notes"][0]) == ("batches", True)


@pytest.mark.parametrize(
    ("text", "flags", "advice"),
    [
        ("cat,dog / cat,cat / dog,dog", "--label cat --prediction dog", "--no-header"),
        ("label,prediction / \"['cat', 'dog']\",\"['cat', 'dog']\"", "", "--multilabel"),
        ("label,prediction / a,a / -100,a", "", "--missing=-100"),
        ("label,prediction / ,a / ,b", "--multilabel", "every label is the empty set"),
        ("label,prediction / 0.91,1 / 0.12,0 / 0.4,1 / 1,1", "", "swapped"),
        ("label,pred / Fraud,0.9 / ok,0.1", "--threshold .5 --positive-class fraud", "'fraud'"),
        ("label,pred,s / a,a,0.9", "--score s --positive-class A", "positive class 'A'"),
    ],
)
def test_what_is_doubtful_gets_a_warning(file, text, flags, advice):
    [warning] = report(file(text), *flags.split()).json["warnings"]
    assert advice in warning


@pytest.mark.parametrize("label", ["-100", "-100.0", '"-100"', "[-100]"])
def test_missing_works_in_json(file, label):
    path = file(f'{{"label": {label}, "prediction": 3}} / {{"label": 3, "prediction": 3}}')
    assert report(path, "--missing=-100").rejects == [(1, "no_label")]


def test_a_gate_says_how_much_it_did_not_judge(file):
    path = file("label,prediction / a,a / a, / a, / b,b")
    result = report(path, "--floor", "0.9", "--no-prediction", "reject")
    assert result.status == 0
    assert "passed the floor of 0.9, but 2 of 4 (50%) had no prediction" in result.err


class TestTwoFiles:
    KAGGLE = "id,Survived / 1,0 / 2,1 / 3,1", "id,Survived / 3,1 / 1,0 / 2,0"
    FLAGS = "--label", "Survived", "--prediction", "Survived"

    def test_a_column_is_never_compared_with_itself(self, file):
        paths = [file(text, str(at)) for at, text in enumerate(self.KAGGLE)]
        assert "--predictions FILE --labels FILE" in report(*paths, *self.FLAGS).error

    def test_nor_is_a_file(self, file):
        path = file("id,y,guess / 1,a,a / 2,b,a")
        both = "--predictions", path, "--labels", path, "--label", "y", "--prediction"
        assert "one column" in report(*both, "y").error
        assert accuracy(report(*both, "guess")) == 1 / 2

    def test_repeated_ids_are_counted(self, sides):
        [note] = report(*sides("id,y / 1,a / 1,b / 2,a", "id,y / 1,a / 2,a")).json["notes"]
        assert note.startswith("1 row repeated an earlier id")

    @pytest.mark.parametrize("key", ["id", "PassengerId"])
    @pytest.mark.parametrize("flags", [FLAGS, ()])
    def test_they_pair_by_id(self, sides, key, flags):
        result = report(*sides(*(text.replace("id", key) for text in self.KAGGLE)), *flags)
        assert (accuracy(result), result.json["columns"]["id"]) == (2 / 3, key)

    def test_they_pair_by_position(self, sides):
        flags = sides("0 / 1 / 1 / 2", "0 / 1 / 2 / 2")
        assert accuracy(report(*flags, "--no-header")) == 3 / 4
        assert "--no-header" in report(*flags).json["warnings"][0]
        assert "has 3 rows and" in report(*sides("0 / 1 / 1", "0 / 1"), "--no-header").error

    def test_a_gap_keeps_its_place(self, sides):
        flags = sides(
            "metal / gold /  / tin / lead /  / ",
            '{"label": "gold"} / {"label": "iron"} / {} / {"label": "lead"}',
        )
        assert (accuracy(report(*flags)), report(*flags).json["rejected"]) == (2 / 3, 1)

    def test_a_shared_column_that_may_be_an_id_is_not_passed_over(self, sides):
        flags = sides("image,label / a,1 / b,0", "image,label / b,0 / a,1")
        assert "both files have 'image'" in report(*flags).error
        assert [accuracy(report(*flags, "--id", key)) for key in ("image", "")] == [1, 0]

    def test_a_preset_reads_only_the_file_that_it_suits(self, sides):
        log = {"model_name": "m", "id": "r", "outputs": [{"shape": [1, 2], "data": [0.2, 0.8]}]}
        for labels in "id,label / r,1", '{"id": "r", "label": 1}':
            assert (
                accuracy(report(*sides(json.dumps(log), labels), "--preset", "open-inference")) == 1
            )


@pytest.mark.parametrize(
    ("rows", "flag", "names"),
    [
        ("1,0.1 / 2,0.9", "--threshold=0.5", "1,2"),
        ("-1,0.1 / 1,0.9", "--threshold=0.5", "-1,1"),
        (
            '1,"[0.8, 0.1, 0.1]" / 2,[0. 1. 0.] / 3,[1.e-05 0 9.e-01]',
            "--argmax=prediction",
            "1,2,3",
        ),
    ],
)
def test_classes_numbered_in_two_ways_are_warned_of(file, rows, flag, names):
    events = file(f"label,prediction / {rows}")
    [warning] = report(events, flag).json["warnings"]
    assert "numbered differently" in warning and "--class-names" in warning
    longer = file(" / ".join(["label,prediction", *[rows] * 10]), "longer")
    assert "numbered differently" in report(longer, flag).error
    mended = report(events, flag, f"--class-names={names}")
    assert (accuracy(mended), mended.json["warnings"]) == (1, [])


def test_a_point_beside_decimal_commas_is_not_guessed_at(file):
    result = report(file("label;prediction;w / a;a;1,5 / b;a;1.200"), "--weight=w")
    assert result.status == 2 and "1.200 may separate thousands" in result.err
