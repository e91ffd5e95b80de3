import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import precision_recall_fscore_support

import prmonitor
from tests.support.examples import five_fruits
from tests.support.files import as_csv, command, report, save


def test_it_gives_the_report_of_the_command(tmp_path):
    events = five_fruits(model="default")
    ours = prmonitor.report([e["label"] for e in events], [e["prediction"] for e in events])
    path = save(tmp_path, as_csv(events))
    assert ours.to_dict() == {**report(path).json, "columns": {}}
    printed = command("report", path).out.splitlines()
    assert str(ours).splitlines() == [line for line in printed if not line.startswith("Columns:")]
    assert ours.worst == prmonitor.ClassReport(
        "apple", 90, 100, 180, 0.9, 0.5, 180 / 280, 100 / 180
    )
    assert (ours.events, ours.accuracy) == (900, 771 / 900)


@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5), st.integers(1, 9)), min_size=1))
def test_it_agrees_with_scikit_learn(rows):
    truths, predictions, counts = np.array(rows).T
    ours = prmonitor.report(
        truths, predictions, counts=counts, classes={*truths, *predictions}
    ).classes
    theirs = precision_recall_fscore_support(
        truths, predictions, sample_weight=counts, zero_division=np.nan
    )
    table = [(c.precision, c.recall, c.f1, c.actual) for _, c in sorted(ours.items())]
    np.testing.assert_allclose(np.array(table, float).T, theirs, atol=1e-12)


@pytest.mark.parametrize(
    "truths",
    [
        [1, "0", None],
        [np.int8(1), np.str_("0"), np.float32("nan")],
        np.array([[1.0], [0.0], [np.nan]]),
        pd.Series([1, 0, None], index=[9, 8, 7], dtype="Int64"),
        pd.Series(["1", "0", None], dtype="category"),
        pd.DataFrame({"y": [1, 0, None]}),
        pa.array([1, 0, None]),
    ],
)
def test_any_kind_of_array_will_do(truths):
    ours = prmonitor.report(truths, iter([1, 1, 1]), classes=range(3))
    assert {name: each.recall for name, each in ours.classes.items()} == {"0": 0, "1": 1, "2": None}
    assert ours.to_dict()["rejects"] == [{"index": 2, "reason": "no_label", "detail": "no label"}]


@pytest.mark.parametrize(
    ("truths", "predictions", "message"),
    [
        ([1, 2], [1], "truths has 2, predictions has 1"),
        ([], [], "no usable pair"),
        ([None], [1], "at index 0: no label"),
        (None, [1], "truths must be a list"),
        ("ab", "ab", "truths must be a list"),
        ([1], np.ones((1, 3)), "argmax"),
        ([1], [[0.2, 0.8]], "argmax"),
    ],
)
def test_a_mistake_is_named(truths, predictions, message):
    with pytest.raises(prmonitor.InputError, match=message):
        prmonitor.report(truths, predictions)


def test_importing_the_package_loads_no_library():
    program = "import sys, prmonitor; assert not {'numpy', 'rich', 'pyarrow'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", program], check=True)
