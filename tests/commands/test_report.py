import gzip
import io
import json
import random
import subprocess
import sys

import pytest

from prmonitor._cli.main import main
from tests.support.examples import WORKED, five_fruits, pairs
from tests.support.files import as_csv, as_jsonl, command, configured, report, save
from tests.support.programs import shared_data

both_forms = pytest.mark.parametrize("form", [as_csv, as_jsonl])


def scores(result):
    [model] = result.json["models"]
    return {row["class"]: row for row in model["classes"]}


def assert_as_expected(result, name):
    expected = json.loads(shared_data(f"{name}.expected.json").read_text())
    [model] = result.json["models"]
    assert (model["model"], model["events"]) == (expected["model"], expected["events"])
    assert model["accuracy"] == pytest.approx(expected["accuracy"], abs=1e-12)
    assert scores(result).keys() == expected["classes"].keys()
    for name, row in scores(result).items():
        ours = {
            key: row["actual" if key == "support" else key] for key in expected["classes"][name]
        }
        assert ours == pytest.approx(expected["classes"][name], abs=1e-12)


@both_forms
@pytest.mark.parametrize("name", WORKED)
def test_worked_examples(tmp_path, form, name):
    events, accuracy, figures = WORKED[name]
    result = report(save(tmp_path, form(events), "events"))
    assert (result.json["accepted"], result.json["rejected"]) == (len(events), 0)
    assert result.json["models"][0]["accuracy"] == accuracy
    for class_name, metric, value in figures:
        assert scores(result)[class_name][metric] == value


@pytest.mark.parametrize("name", ["news20", "census_employment", "nannyml_cards"])
def test_public_data_matches_scikit_learn(name):
    assert_as_expected(report(shared_data(f"{name}.jsonl.gz")), name)


@both_forms
@pytest.mark.parametrize(
    ("truths", "predictions", "counts"),
    [
        ("a a b c", "a a a a", {"a": (2, 4, 2), "b": (0, 0, 1), "c": (0, 0, 1)}),
        ("a b", "b a", {"a": (0, 1, 1), "b": (0, 1, 1)}),
        ("a a b b", "a a b z", {"a": (2, 2, 2), "b": (1, 1, 2), "z": (0, 1, 0)}),
        (["7", "007", "x"], [7, "7", "x"], {"7": (1, 2, 1), "007": (0, 0, 1), "x": (1, 1, 1)}),
        ([1.0, 0.0, True], [1, 0, "true"], {"1": (1, 1, 1), "0": (1, 1, 1), "true": (1, 1, 1)}),
    ],
)
def test_awkward_classes(tmp_path, form, truths, predictions, counts):
    assert report(save(tmp_path, form(pairs(truths, predictions)), "events")).counts == counts


@both_forms
def test_null_and_nan_are_no_label(tmp_path, form):
    result = report(save(tmp_path, form(pairs(["a", "b", None, float("nan")], "a a a b")), "e"))
    assert result.counts == {"a": (1, 2, 1), "b": (0, 0, 1)}
    assert [reason for _, reason in result.rejects] == ["no_label", "no_label"]


def test_declared_classes_are_listed_and_pass_the_floor(tmp_path):
    config = configured(tmp_path, {"classes": ["a", "b"]})
    result = report(save(tmp_path, "label,prediction\na,a\n"), *config, "--floor", 1)
    assert (result.status, result.counts) == (0, {"a": (1, 1, 1), "b": (0, 0, 0)})
    assert scores(result)["b"]["recall"] is None


def test_accepted_counts_events_and_rejected_counts_rows(tmp_path):
    result = report(save(tmp_path, "label,prediction,count\na,a,90\na,b,10\n,a,50\n"))
    assert (result.json["accepted"], result.json["rejected"]) == (100, 1)


@pytest.mark.parametrize(("floor", "status"), [(0.5, 0), (0.51, 1), (1.1, 2), ("nan", 2)])
def test_the_floor_is_a_gate(tmp_path, floor, status):
    result = report(save(tmp_path, as_csv(five_fruits())), "--floor", floor)
    assert result.status == status
    assert ("fruit: recall of apple is 0.5, below the floor" in result.err) == (status == 1)


def test_rejects_are_named_by_file_and_line_up_to_a_bound(tmp_path):
    path = save(tmp_path, "label,prediction\na,a\n" + ",a\n" * 500)
    result = report(path)
    assert (result.json["rejected"], len(result.json["rejects"])) == (500, 100)
    assert result.err.splitlines()[0] == f"prmonitor: {path}:3: rejected: no label"
    assert result.err.splitlines()[10:] == ["prmonitor: 490 more rows rejected"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "the file is empty"),
        (" \n\n", "the file is empty"),
        ("label,prediction\n", "it holds no events"),
        ("[]", "it holds no events"),
        ("label,prediction\n,a\n", "no usable row; line 2: no label"),
        ('{"answer": 1, "label": 2}\n', "with --prediction COLUMN: there are 'answer', 'label'"),
        (gzip.compress(b"label,prediction\n" + b"a,a\n" * 99)[:-12], "damaged or cut short"),
        (b"\x28\xb5\x2f\xfd....", "only gzip is unpacked"),
        (random.Random(0).randbytes(5000), "set --encoding"),
    ],
    ids=range(9),
)
def test_a_file_with_nothing_to_count_is_an_error_even_beside_a_good_one(
    tmp_path, content, message
):
    good, bad = save(tmp_path, "label,prediction\na,a\n"), save(tmp_path, content, "bad")
    error = report(good, bad).error
    assert error.startswith(f"prmonitor: {bad}: ")
    assert message in error


def test_a_path_that_cannot_be_read_is_an_error(tmp_path):
    assert "No such file" in report(tmp_path / "absent.csv").error
    assert "Is a directory" in report(tmp_path).error
    assert "only once" in report("-", "-").error


def test_a_gzipped_pipe_pairs_with_a_file(tmp_path):
    labels = save(tmp_path, "id,label\n1,a\n")
    done = subprocess.run(
        [sys.executable, "-m", "prmonitor", "report", "-", labels],
        input=gzip.compress(b'{"id": 1, "prediction": "a"}'),
        capture_output=True,
    )
    assert (done.returncode, done.stderr) == (0, b"")
    assert done.stdout.startswith(b"default: 1 event, accuracy 1.000")


@pytest.mark.parametrize("terminal", [True, False])
def test_progress_shows_only_on_a_terminal(tmp_path, monkeypatch, terminal):
    screen = io.StringIO()
    screen.isatty = lambda: terminal
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", screen)
    monkeypatch.setattr("prmonitor._views.terminal._PATIENCE", 0)
    monkeypatch.setattr("threading.Timer.cancel", lambda timer: None)
    assert main(["report", str(save(tmp_path, "label,prediction\na,a\n"))]) == 0
    assert ("100%" in screen.getvalue()) == terminal == bool(screen.getvalue())


def test_html_is_utf8_whatever_the_locale(tmp_path):
    result = command("report", save(tmp_path, as_csv(five_fruits())), "--format", "html")
    assert result.out.lower().startswith("<!doctype html>")
    assert '"class":"apple"' in result.out


@pytest.mark.parametrize(
    ("rows", "warning"),
    [
        ("a,c\nb,c\n", "no prediction is among the labels"),
        ("a,a\nNA,a\n", "'NA' is counted as a class; if it means no value, give --missing 'NA'"),
        ("a,a\nA,a\n", "'a' and 'A' look alike"),
        ("1,1\n1.00,1\n", "'1' and '1.00' look alike"),
    ],
)
def test_likely_misreadings_get_a_warning(tmp_path, rows, warning):
    result = report(save(tmp_path, "label,prediction\n" + rows))
    [given] = result.json["warnings"]
    assert warning in given
    assert given in result.err


def test_a_reached_limit_gets_a_warning(tmp_path):
    config = configured(tmp_path, {"limits": {"classes": 2}})
    assert "limits.classes" in report(save(tmp_path, as_csv(five_fruits())), *config).err


class TestPairing:
    PREDICTIONS = as_jsonl({"id": at, "prediction": name} for at, name in enumerate("aabb"))
    LABELS = "Request ID,Actual\n2.0,a\n1.0,a\n0.0,a\n8.0,a\n9.0,b\n"

    @pytest.mark.parametrize("order", [1, -1])
    @pytest.mark.parametrize("config", [{}, {"join": {"wait": "1h"}}])
    def test_halves_pair_by_id(self, tmp_path, order, config):
        paths = [save(tmp_path, self.PREDICTIONS, "p.jsonl"), save(tmp_path, self.LABELS)][::order]
        result = report(*paths, *configured(tmp_path, config))
        assert result.counts == {"a": (2, 2, 3), "b": (0, 1, 0)}
        assert result.json["unpaired"] == {"predictions": 1, "labels": 2}
        assert "1 prediction and 2 labels stayed unpaired" in command("report", *paths).out

    def test_one_label_scores_every_model_however_late(self, tmp_path):
        predictions = "key,timestamp,model,prediction\n1,2024-01-01,old,a\n1,2024-01-01,new,b\n"
        labels = save(tmp_path, "id,timestamp,label\n1,2026-01-01,a\n", "labels.csv")
        models = report(save(tmp_path, predictions), labels, "--id", "key").json["models"]
        assert [(each["model"], each["accuracy"]) for each in models] == [("new", 0), ("old", 1)]

    def test_a_default_label_goes_to_the_rest(self, tmp_path):
        paths = save(tmp_path, self.PREDICTIONS, "p.jsonl"), save(tmp_path, self.LABELS)
        result = report(*paths, *configured(tmp_path, {"join": {"default_label": "b"}}))
        assert result.counts["b"] == (1, 2, 1)

    @pytest.mark.parametrize(
        ("labels", "message"),
        [
            ("id,label\nx,a\n", "no prediction shares an id with a label, among 4 predictions"),
            ("key,label\n1,a\n", "no id column; name it with --id COLUMN"),
        ],
    )
    def test_halves_that_cannot_pair_are_an_error(self, tmp_path, labels, message):
        paths = save(tmp_path, self.PREDICTIONS, "p.jsonl"), save(tmp_path, labels)
        assert message in report(*paths).error

    def test_public_data_split_shuffled_and_repeated(self, tmp_path):
        with gzip.open(shared_data("news20.jsonl.gz")) as file:
            events = list(map(json.loads, file))
        labels = [{"id": event["id"], "label": event.pop("label")} for event in events]
        labels = random.Random(0).sample(labels, len(labels)) + labels[::20]
        result = report(save(tmp_path, as_jsonl(events), "p.jsonl"), save(tmp_path, as_csv(labels)))
        assert_as_expected(result, "news20")
        assert result.json["unpaired"] == {"predictions": 0, "labels": 0}
