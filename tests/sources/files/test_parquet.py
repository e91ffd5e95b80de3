import gzip
import sys
from datetime import datetime
from decimal import Decimal

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.support.files import backtest, configured, report, save


@pytest.fixture
def parquet(tmp_path):
    def write(**columns):
        pq.write_table(pa.table(columns), tmp_path / "events.parquet", row_group_size=2)
        return tmp_path / "events.parquet"

    return write


@pytest.mark.parametrize(
    "labels",
    [
        [1, 0, None],
        [1.0, 0.0, float("nan")],
        [b"1", b"0", None],
        [Decimal("1.00"), Decimal("0.00"), None],
        pa.array(["1", "0", None]).dictionary_encode(),
    ],
)
def test_columns_of_any_type_agree(parquet, labels):
    result = report(parquet(Y_True=labels, Y_Pred=[1, 1, 1]))
    assert (result.counts, result.rejects) == ({"1": (1, 2, 1), "0": (0, 0, 1)}, [(3, "no_label")])


def test_text_is_taken_as_written_unless_called_missing(parquet):
    path = parquet(label=["1.0", "null", "NA"], prediction=["1.0", "null", "NA"])
    assert report(path, "--missing", "NA").counts.keys() == {"1.0", "null"}


@pytest.mark.parametrize(
    "kind", [pa.timestamp("ns"), pa.timestamp("ms", "Asia/Tokyo"), pa.date32()]
)
def test_times_of_any_type_agree(parquet, kind):
    times = pa.array([datetime(2026, 1, 5)], pa.timestamp("us")).cast(kind)
    path = parquet(timestamp=times, label=["a"], prediction=["a"])
    assert backtest(path).json["first_event_at"] == "2026-01-05T00:00:00Z"


def test_the_config_reaches_into_structs_and_lists(tmp_path, parquet):
    path = parquet(feedback=[{"truth": "b"}], prediction=[[0.1, 0.9]])
    events = {"fields": {"label": "feedback.truth"}, "argmax": "prediction", "class_names": [*"ab"]}
    assert report(path, *configured(tmp_path, {"events": events})).counts == {"b": (1, 1, 1)}


def test_gzipped_and_cut_short(tmp_path, parquet):
    whole = parquet(label=["a"], prediction=["a"]).read_bytes()
    assert report(save(tmp_path, gzip.compress(whole))).counts == {"a": (1, 1, 1)}
    assert "cannot be read as Parquet" in report(save(tmp_path, whole[:-20])).error


@pytest.mark.parametrize(
    ("extra", "library", "start"),
    [("parquet", "pyarrow", b"PAR1"), ("excel", "python_calamine", b"PK\3\4")],
)
def test_a_missing_extra_names_its_install_command(tmp_path, monkeypatch, extra, library, start):
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"prmonitor._sources.files.{extra}", raising=False)
    assert f'pip install ".[{extra}]"' in report(save(tmp_path, start)).error
