import json
import re
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import precision_recall_fscore_support

import prmonitor
from prmonitor._cli.main import main
from prmonitor._offline.request import BacktestRequest, ReportRequest, flag_of
from tests.support import files

NAMES = np.array(["apple", "lemon", "grape"])
COLUMNS = {"label": "y", "prediction": "guess"}
KINDS = {
    "pandas": lambda frame: frame,
    "categories": lambda frame: frame.astype({"y": "category"}).set_index("timestamp"),
    "polars": pl.from_pandas,
    "lazy": lambda frame: pl.from_pandas(frame).lazy().cast({"y": pl.Categorical}),
    "arrow": lambda frame: pa.concat_tables(map(pa.table, (frame[:9], frame[9:]))),
    "dict": lambda frame: {name: frame[name].tolist() for name in frame},
}


def fruit(size=6000):
    """One a minute. In the last third, most lemons are called apples."""
    rng = np.random.default_rng(1)
    truth = rng.integers(3, size=size)
    guess = np.where(rng.random(size) < 0.9, truth, rng.integers(3, size=size))
    guess[(np.arange(size) > size * 2 / 3) & (truth == 1) & (rng.random(size) < 0.7)] = 0
    times = pd.date_range("2026-01-05", periods=size, freq="min", tz="Asia/Tokyo")
    shop, score = rng.choice(["north", "south"], size), rng.random(size).round(2)
    columns = {"timestamp": times, "y": NAMES[truth], "guess": NAMES[guess]}
    return pd.DataFrame(columns | {"shop": shop, "p": score})


@pytest.fixture(params=["with pyarrow", "without"])
def either_way(request, monkeypatch):
    def hide():
        if request.param == "without":
            monkeypatch.setitem(sys.modules, "prmonitor._sources.files.parquet", None)

    return hide


@pytest.fixture
def command(tmp_path, capsys):
    def run(name, frame, *flags):
        frame.to_csv(path := tmp_path / "events.csv", index=False)
        main([name, str(path), "--label=y", "--prediction=guess", "--format=json", *flags])
        return json.loads(capsys.readouterr().out)

    return run


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_table_gives_the_commands_json(kind, command, either_way):
    frame = fruit(600)
    expected = command("report", frame, "--group-by=shop", "--score=p")
    table = KINDS[kind](frame)
    either_way()
    assert prmonitor.evaluate(table, **COLUMNS, group_by="shop", score="p").to_dict() == expected


def test_a_backtest_gives_the_commands_alerts_from_a_table_or_a_path(command, tmp_path):
    expected = command("backtest", frame := fruit(), "--attribute=shop")
    assert "lemon" in {alert["class"] for alert in expected["alerts"]}
    for table in (frame, [pl.from_pandas(frame[:50]), frame[50:]], tmp_path / "events.csv"):
        result = prmonitor.backtest(table, **COLUMNS, attributes=["shop"])
        assert result.to_dict() == expected
    assert sum(row["actual"] for row in result.to_rows()) == len(frame)
    assert "lemon" in repr(result)


def test_the_table_of_classes_is_scikit_learns():
    frame = fruit()
    table = prmonitor.evaluate(frame, **COLUMNS).to_pandas().set_index("class")
    assert table.index[0] == "lemon"
    expected = precision_recall_fscore_support(frame.y, frame.guess, labels=table.index)
    np.testing.assert_allclose(table[["precision", "recall", "f1", "actual"]].T, expected)
    assert (table.recall_low < table.recall).all() and (table.recall < table.recall_high).all()
    split = prmonitor.evaluate(frame, **COLUMNS, group_by=["shop"], score="p").to_rows()
    assert "log_loss" in split[0] and list not in map(type, split[0].values())
    assert len({(row["shop"], row["class"]) for row in split}) == len(split) == 6


@pytest.mark.parametrize("kind", [ReportRequest, BacktestRequest])
def test_every_flag_is_an_option(kind):
    name = kind.__name__.removesuffix("Request").lower()
    flags = set(re.findall(r"^  (?:-\w.*?)?--([a-z-]+)", files.command(name, "--help").out, re.M))
    options = {flag_of(option).removeprefix("--") for option in kind.options()}
    assert flags - options - {"url", "ca-file"} == {"format", "help"}


def accuracy(table=None, **options):
    [model] = prmonitor.evaluate(table, **options).to_dict()["models"]
    return model.get("exact_match", model["accuracy"])


def test_values_of_any_type_are_read(either_way):
    vectors = list(np.array([[0.1, 0.9], [0.8, 0.2]], np.float32))
    tables = [
        pd.DataFrame({"label": [1, "1", 2.0, None], "prediction": [1.0, 1, "2", pd.NA]}),
        pd.DataFrame({"label": pd.array([1, None], "Int64"), "prediction": [1, np.nan]}),
        pd.DataFrame({"label": [True, False], "prediction": np.float32([0.7, 0.69])}),
        pd.DataFrame({0: ["b", "a"], 1: vectors}),
        pl.DataFrame({"label": [["a", "b"], []], "prediction": [["b", "a"], []]}),
    ]
    named = {"label": 0, "prediction": 1, "argmax": "prediction", "class_names": ["a", "b"]}
    options = [{}, {}, {"threshold": 0.7}, named, {"multilabel": True}]
    either_way()
    assert [accuracy(table, **own) for table, own in zip(tables, options, strict=True)] == [1] * 5


def test_pandas_own_types_and_dicts_of_scores_are_read_as_they_print(either_way):
    frame = fruit(300)
    days = frame.timestamp.dt.tz_localize(None).dt.to_period("D")
    frame = frame.assign(
        timestamp=days, band=pd.cut(frame.p, [-1, 0.5, 1]), y=frame.y.map(str.encode)
    )
    either_way()
    result = prmonitor.backtest(frame, **COLUMNS, group_by="band")
    assert result.to_dict()["first_event_at"] == "2026-01-05T00:00:00Z"
    assert {row["band"] for row in result.to_rows()} == {"(-1.0, 0.5]", "(0.5, 1.0]"}
    scores = {"label": ["a", "b"], "prediction": [{"a": 0.9, "b": 0.1}, {"b": 0.7}]}
    assert prmonitor.evaluate(pd.DataFrame(scores), argmax="prediction").to_dict()["accepted"] == 2


def test_an_option_may_be_a_path_into_a_struct():
    table = pl.DataFrame({"y": [1, 0, 1], "out": [{"top": 1}, {"top": 0}, {"top": 0}]})
    assert accuracy(table, label="y", prediction="out.top") == 2 / 3


def test_a_table_will_do_for_any_file_and_a_dict_for_the_config():
    predictions = pd.DataFrame({"id": [1, 2, 3], "out": [0, 1, 1]})
    assert accuracy(predictions=predictions, labels={"id": [3, 1, 2], "y": [1, 0, 0]}) == 2 / 3
    assert accuracy(predictions=np.array([0, 1, 1, 2]), labels=pd.Series([0, 1, 2, 2])) == 3 / 4
    assert accuracy(predictions=np.eye(2) * 0.9, labels=[0, 1], argmax="prediction") == 1
    aliases = {"events": {"aliases": {"é": "a"}}}
    assert accuracy({"label": ["a"], "prediction": ["é"]}, config=aliases) == 1
    frame = fruit()
    broken = frame[4001:]
    assert not prmonitor.backtest(broken, **COLUMNS).to_dict()["alerts"]
    assert prmonitor.backtest(broken, **COLUMNS, reference=frame[:4000]).to_dict()["alerts"]


def test_a_floor_is_judged_and_rejected_rows_are_told(caplog):
    table = {"label": ["a", None, "b", "b"], "prediction": ["a", "a", "b", "a"]}
    assert prmonitor.evaluate(table, floor=0.5).passed
    assert "table:1: rejected: no label" in caplog.text
    assert not prmonitor.evaluate(table, floor=0.6).passed


@pytest.mark.parametrize(
    ("table", "options", "problem"),
    [
        ({"label": [1, 0], "prediction": [0.9, 0.2]}, {}, "give `threshold` 0.5"),
        ({"a": [1], "b": [1]}, {}, "`label`"),
        ({"label": [1], "prediction": [1, 1]}, {}, "differ in length"),
        ({"label": [], "prediction": []}, {}, "no events"),
        ({"label": [1]}, {"prediction": [1]}, "prediction must be a column's name"),
        ({"label": [1]}, {"floor": 80}, "`floor`: '80' is not a number from 0 to 1"),
        ({"label": [1]}, {"argmax": True}, "argmax must be one of"),
        ([{"label": 1, "prediction": 1}], {}, "make a DataFrame"),
        ({"label": 1, "prediction": 1}, {}, "make a DataFrame"),
        (np.eye(2), {}, "must be a DataFrame"),
    ],
)
def test_a_mistake_is_named_in_pythons_words(table, options, problem):
    with pytest.raises(prmonitor.InputError, match=problem):
        prmonitor.evaluate(table, **options)


def test_a_class_may_hold_a_comma():
    rows = prmonitor.evaluate({"label": ["a"], "prediction": ["a"]}, classes=["b,c"]).to_rows()
    assert {row["class"] for row in rows} == {"a", "b,c"}


def test_an_unknown_option_is_a_type_error():
    with pytest.raises(TypeError, match="did you mean 'threshold'"):
        prmonitor.evaluate(fruit(9), treshold=0.5)


def test_the_functions_load_no_library_until_called():
    program = "import sys; from prmonitor import *; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", program], check=True)


def test_two_versions_are_compared_as_by_the_command(command):
    frame = fruit().assign(version=[1] * 4000 + [2] * 2000).drop(columns="timestamp")
    result = prmonitor.evaluate(frame, **COLUMNS, compare=(1, 2))
    assert result.to_dict() == command("report", frame, "--compare", "1", "2")
    assert not result.passed and "worse" in repr(result) and "worse" in result.to_html()
    assert {row["version"] for row in result.to_rows()} == {"1", "2"}
    assert prmonitor.evaluate(frame, **COLUMNS, compare=(2, 1)).passed
