"""Why the counts are exact, shown without Spark."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from prmonitor._events.time import DAY, MINUTE
from prmonitor._spark.command import check
from tests.spark.harness import TOTALS, series
from tests.support.core import T0, Core, make_config

pa = pytest.importorskip("pyarrow")
tables = pytest.importorskip("prmonitor._spark.tables")
messages = tables.messages


def cell(time, predicted="a", count=1):
    what = {"segment": '{"model":"m"}', "predicted": predicted, "actual": "a"}
    return what | {"grain": time, "time": time, "count": count}


@given(st.lists(st.integers(1000, 10**6), min_size=1, max_size=4), st.integers(-(10**6), 10**13))
def test_a_grain_is_the_longest_stretch_that_crosses_no_buckets_edge(lengths, start):
    times = np.arange(start, start + 20_000)
    edges = np.any([np.diff(times * 60 // length) for length in lengths], axis=0)
    assert ((np.diff(tables.grains(times, lengths)) != 0) == edges).all()


def test_a_grain_ends_with_each_models_step():
    config = make_config({"windows": ["1h"], "models": {"m": {"alerts": {"step": "15s"}}}})
    pairs = [cell(second * 1000) for second in range(30)]
    chunk = pa.RecordBatch.from_pylist(pairs).drop_columns("grain")
    [counts] = tables.aggregate(config, [chunk])
    cells = sorted((row["grain"], row["time"], row["count"]) for row in counts.to_pylist())
    assert cells == [(0, 9000, 10), (10_000, 14_000, 5), (15_000, 19_000, 5), (20_000, 29_000, 10)]


@given(st.permutations(range(6)), st.integers(0, 6))
def test_the_first_under_a_key_does_not_depend_on_the_shuffle(order, cut):
    place = {"recorded": 5, "topic": "t", "partition": 0, "item": 0}
    rows = [{"id": "ab"[n % 2], "actual": str(n) if n else None, "offset": n} for n in order]
    chunk = pa.RecordBatch.from_pylist([row | place for row in rows])
    kept = tables.firsts(["id"], "actual", [chunk[:cut], chunk[cut:]])
    assert sorted(row["actual"] for part in kept for row in part.to_pylist()) == ["1", "2"]


def test_ids_differ_by_cell_micro_batch_and_checkpoint_but_not_by_order():
    cells, config = [cell(0), cell(0, "b"), cell(5000, count=10**9 + 1)], make_config()
    assert set(messages(cells, "job", 1, config)) == set(messages(cells[::-1], "job", 1, config))
    runs = [("job", 1), ("job", 2), ("other", 1)]
    events = [json.loads(message) for run in runs for message in messages(cells, *run, config)]
    assert len({event["id"] for event in events}) == len(events) == 12
    assert [event["count"] for event in events[:4]] == [1, 1, 10**9, 1]


def test_a_micro_batch_that_spans_days_is_still_known_when_it_comes_again():
    cells = [cell(T0 * 1000 + time) for time in range(0, 3 * DAY, 90 * MINUTE)]
    core = Core({"dedupe": {"within": "1d"}})
    for message in [*messages(cells, "job", 0, core.config)] * 2:
        core.send([message])
    assert core.scrape().total("events_total") == len(cells)


@pytest.mark.parametrize("choice", ["auto", "miss", "reject"])
def test_an_empty_prediction_counts_as_it_does_in_a_daemon(choice):
    settings = {"kafka": {"topics": ["t"]}, "events": {"no_prediction": choice}}
    given = [{"prediction": "a"}, {"prediction": None}, {"prediction": ""}, {}]
    events = [each | {"label": "a", "timestamp": T0} for each in given]
    record = {"key": None, "topic": "t", "recorded": T0 * 1000, "now": T0 * 1000}
    chunk = pa.RecordBatch.from_pylist([record | {"value": json.dumps(e).encode()} for e in events])
    config = make_config(settings)
    check(config, "counts")
    [counts] = tables.aggregate(config, tables.decode(config, lambda *_: None, [chunk]))
    behind = Core().send(list(messages(counts.to_pylist(), "job", 0, config))).scrape()
    assert series(behind, TOTALS) == series(Core(settings).send(events).scrape(), TOTALS)
    assert behind.by_class("actual_total") == {"a": {"auto": 3, "miss": 4, "reject": 1}[choice]}
