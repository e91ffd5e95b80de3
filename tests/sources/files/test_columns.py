import pytest

from tests.support.files import as_csv, as_jsonl, configured, report, save

COUNTS = {"a": (0, 0, 1), "b": (0, 1, 0)}  # of one event: an a, called b


@pytest.fixture(params=[as_csv, as_jsonl])
def file(request, tmp_path):
    return lambda *events: save(tmp_path, request.param(events), "events")


@pytest.mark.parametrize(
    "names",
    [("y_true", "y_pred"), ("ACTUAL", "Predicted"), ("Ground Truth", "predictedLabel")],
)
def test_usual_headers_work_in_any_case(file, names):
    assert report(file(dict(zip(names, "ab", strict=True)))).counts == COUNTS


def test_flags_choose_columns_with_any_name(file):
    path = file({"正解 (1)": "a", "model": "b", "label": "x", "count": "words"})
    result = report(path, "--label", "正解 (1)", "--prediction", "MODEL", "--count", "")
    assert (result.counts, result.json["models"][0]["model"]) == (COUNTS, "default")


def test_a_column_called_label_can_be_the_prediction(file):
    path = file({"label": "b", "target": "a"})
    assert (
        "'label', 'target' could each be the label; choose one with --label" in report(path).error
    )
    assert report(path, "--prediction", "label").counts == COUNTS


def test_our_own_names_win(file):
    assert report(file({"label": "a", "prediction": "b", "target": "x"})).counts == COUNTS


@pytest.mark.parametrize("flag", ["--label", "--model", "--group-by"])
def test_a_missing_column_lists_those_that_exist(file, flag):
    error = report(file({"label": "a", "prediction": "b", "note": "c"}), flag, "absent").error
    assert "'label', 'prediction', 'note'" in error


def test_unknown_headers_are_listed_from_under_a_title(tmp_path):
    error = report(save(tmp_path, "Results;;\n;wahr;geraten\n0;date;pear\n")).error
    assert (
        "no label column; name it with --label COLUMN. The columns are 'wahr', 'geraten'." in error
    )


def test_twin_columns_are_refused(tmp_path):
    assert "rename" in report(save(tmp_path, "label,label,prediction\na,b,a\n")).error


@pytest.mark.parametrize(("column", "label"), [("Sales area", "Sales_area"), ("job", "group_job")])
def test_group_by(file, column, label):
    path = file(*({"label": "a", "prediction": name, column: name} for name in "ab"))
    models = report(path, "--group-by", column).json["models"]
    assert [(m["groups"], m["accuracy"]) for m in models] == [({label: "b"}, 0), ({label: "a"}, 1)]


@pytest.mark.parametrize(
    ("events", "row"),
    [
        ({"fields": {"label": "t", "prediction": '"p (1)"'}}, {"t": "a", "p (1)": "b"}),
        ({"fields": {"label": "feedback.truth"}}, {"feedback.truth": "a", "prediction": "b"}),
        ({"fields": {"label": "fixed || t"}}, {"fixed": None, "t": "a", "prediction": "b"}),
        ({"fields": {"label": "'a'"}}, {"prediction": "b"}),
        ({"aliases": {"x": "a"}}, {"label": "x", "prediction": "b"}),
        ({"threshold": 0.5, "class_names": ["a", "b"]}, {"label": 0, "prediction": 0.7}),
        (
            {"fields": {"prediction": "[p, q]"}, "argmax": "prediction", "class_names": ["a", "b"]},
            {"label": "a", "p": 9e-05, "q": 0.8},
        ),
    ],
)
def test_the_config_maps_files_as_it_does_messages(tmp_path, file, events, row):
    assert report(file(row), *configured(tmp_path, {"events": events})).counts == COUNTS


def test_the_config_filters_rows(tmp_path, file):
    path = file(*({"label": "a", "prediction": p, "score": s} for p, s in [("a", 0.2), ("b", 1)]))
    config = configured(tmp_path, {"events": {"where": "score > `0.5`"}})
    assert report(path, *config).counts == COUNTS


def test_a_file_named_after_a_topic_is_mapped_as_that_topic(tmp_path):
    topics = [
        {"name": "answers", "fields": {"prediction": "out.value"}},
        {"name": "truths", "fields": {"label": "value"}},
    ]
    answers = save(tmp_path, as_jsonl([{"id": 1, "out": {"value": "b"}}]), "answers.jsonl")
    truths = save(tmp_path, "id,value\n1,a\n", "truths.csv")
    config = configured(tmp_path, {"kafka": {"topics": topics}})
    assert report(answers, truths, *config).counts == COUNTS
