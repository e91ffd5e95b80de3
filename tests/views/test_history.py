import pytest

from prmonitor._offline.replay import backtest, over_span
from prmonitor._views.charts import class_history
from tests.support.core import T0, Core, decode, make_config


def event(second, label="a", prediction="a", count=1):
    return {"timestamp": T0 + second, "label": label, "prediction": prediction, "count": count}


def history(snapshot, name="a"):
    model = snapshot.models["default"]
    [window], [ids] = model.pairs.windows.values(), model.index.ids.values()
    return class_history(window, ids[name])


def counted(events, window="1h", **config):
    return Core({"windows": [window], **config}).send(events).snapshot()


def recalls(seen):
    return [point["recall"] and point["recall"][0] for point in seen["points"]]


def test_each_bucket_has_its_own_scores_and_intervals():
    events = [event(0, count=180), event(1800, count=90), event(1800, "a", "b", 90)]
    first, second = history(counted(events))["points"]
    assert (first["start"], first["end"]) == (T0 * 1000, (T0 + 60) * 1000)
    assert (first["recall"][0], second["precision"][0], second["support"]) == (1, 1, [90, 180])
    assert second["recall"] == pytest.approx([0.5, 0.4277, 0.5723])


def test_an_undefined_score_is_null_and_a_class_without_events_has_no_history():
    snapshot = counted([event(0, "a", "b")], classes=["a", "b", "c"])
    [point] = history(snapshot)["points"]
    assert (point["precision"], point["recall"][0]) == (None, 0)
    assert history(snapshot, "c") is None


def test_a_rare_class_is_pooled_and_loses_no_event():
    seen = history(counted([event(60 * minute) for minute in range(60)]))
    assert [point["support"] for point in seen["points"]] == [[6, 6]] * 10


def test_the_axis_skips_the_time_before_the_first_event():
    seen = history(counted([event(0), event(1200)]))
    assert (seen["start"], seen["end"]) == (T0 * 1000, (T0 + 1260) * 1000)


@pytest.mark.parametrize("length", [7, 600])
def test_a_window_of_events_is_placed_by_position(length):
    seen = history(counted([event(0, count=1200)], f"{length} events"))
    assert (seen["by_events"], seen["start"], seen["end"]) == (True, 1200 - length, 1200)
    assert sum(point["support"][1] for point in seen["points"]) == length


def count_over_span(batch, config):
    return over_span(backtest(batch, config).joined, config, batch.time)


@pytest.mark.parametrize("span", [0, 59, 60, 3599, 86_400, 300 * 86_400])
def test_the_whole_span_holds_every_event(span):
    batch, _ = decode([event(17 + span * tenth / 10) for tenth in range(11)])
    seen = history(count_over_span(batch, make_config()))
    assert sum(point["support"][1] for point in seen["points"]) == 11


def test_one_wrong_clock_does_not_flatten_the_whole_span():
    batch, _ = decode([event(300 * 86_400), *(event(second) for second in range(100))])
    seen = history(count_over_span(batch, make_config()))
    assert seen["end"] - seen["start"] == 100_000


def test_the_whole_span_pairs_predictions_with_their_labels():
    config = make_config({"join": {"wait": "1m", "default_label": "a"}})
    events = [
        {"id": "1", "timestamp": T0, "prediction": "a"},
        {"id": "1", "timestamp": T0 + 5, "label": "a"},
        {"id": "2", "timestamp": T0 + 600, "prediction": "b"},
        {"id": "3", "timestamp": T0 + 1200, "prediction": "b"},
    ]
    assert recalls(history(count_over_span(decode(events, config)[0], config))) == [1, 0]
