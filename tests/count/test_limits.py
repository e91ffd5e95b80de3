import pytest

from prmonitor._aggregate.accumulators.confusion import Confusions
from tests.support.core import NOW, T0, Core, decode
from tests.support.examples import pairs


@pytest.mark.parametrize("size", [1, 100])
@pytest.mark.parametrize("limit", ["classes", "series"])
def test_classes_past_the_limit_overflow_and_known_ones_stay_right(limit, size):
    core, events = Core({"limits": {limit: 2}}), pairs("b a a x y z", "b a x a z z")
    for at in range(0, len(events), size):
        core.send(events[at : at + size])
    counts = {
        n: (c["true_positives"], c["predicted"], c["actual"]) for n, c in core.classes().items()
    }
    assert counts == {"a": (1, 2, 2), "b": (1, 1, 1), "__overflow__": (1, 3, 3)}
    assert core.scrape().value("limit_exceeded_total", limit=limit) > 0


@pytest.mark.parametrize(("limit", "field"), [("models", "model"), ("groups", "version")])
def test_models_and_groups_past_the_limit_are_refused(limit, field):
    core = Core({"limits": {limit: 2}})
    core.send([pairs("a", "a", **{field: name})[0] for name in "zyxz"])
    assert {entry[field]: entry["events"] for entry in core.report()} == {"z": 2, "y": 1}
    assert core.reasons == ["limit"]


def test_a_long_silent_model_makes_room_for_a_new_one():
    core = Core({"limits": {"models": 1}}).send(pairs("a", "a", model="old"))
    core.send(pairs("a", "a", model="new"), now=NOW + 8 * 86_400_000)
    assert [entry["model"] for entry in core.report()] == ["new"]
    assert core.pipeline._series.size == 1


def test_the_largest_confusions_survive_the_bound_and_counts_stay_exact():
    core = Core({"limits": {"confusion_cells": 10}})
    for n in range(200):
        core.send(pairs([f"c{n}", "a"], [f"d{n}", "b"], timestamp=T0))
    assert core.report()[0]["confusions"][0] == {"actual": "a", "predicted": "b", "count": 200}
    assert core.report()[0]["events"] == 400
    [bucket] = (
        core.snapshot().models["default"].pairs.window(core.config.windows[0]).buckets.values()
    )
    assert bucket.get(Confusions).size <= 20


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        ({"pad": "x" * 2000}, "too_large"),
        ({"pad": [[[[[[1]]]]]]}, "too_deep"),
        ({"label": "x" * 21}, "name_too_long"),
        ({"count": 1001}, "bad_count"),
    ],
)
def test_input_past_a_limit_is_refused_by_name(event, reason):
    limits = {"message_bytes": 1000, "nesting": 5, "name_length": 20, "count": 1000}
    good = {"label": "a", "prediction": "a", "pad": "[[[[[[[["}
    batch, [reject] = decode([good, good | event], Core({"limits": limits}).config)
    assert (len(batch), reject.reason) == (1, reason)
    assert "limits." in reject.detail


def test_a_refused_event_moves_no_clock_and_takes_no_place():
    core = Core({"limits": {"groups": 1}, "windows": ["1h", "60 events"], "join": {}})
    refused = pairs("a", "a", version="2", timestamp=T0 + 86_400, count=1000)
    core.send(pairs("a", "a", timestamp=T0) + refused + pairs("a", "a", timestamp=T0))
    assert [core.report(name)[0]["events"] for name in ("1h", "60 events")] == [2, 2]


def test_a_refused_event_is_not_remembered_as_a_repeat():
    core = Core({"limits": {"models": 1}, "dedupe": {}}).send(pairs("a", "a", model="old"))
    core.send(pairs("a", "a", id=1)).send(pairs("a", "a", id=1), now=NOW + 8 * 86_400_000)
    assert (core.reasons, core.scrape().value("events_total", model="default")) == (["limit"], 1)


def test_correcting_an_overflowed_pair_after_there_is_room_leaves_no_negative_count():
    core = Core({"limits": {"classes": 1}, "join": {}, "alerts": {"floor": 0.9}})
    core.send(pairs("a", "a", timestamp=T0) + pairs("x", "x", id=1, timestamp=T0))
    core.pipeline._series.limits = Core().config.limits
    core.send([{"id": 1, "label": "a", "timestamp": T0 + 1}]).firing()
    counts = {
        n: (c["true_positives"], c["predicted"], c["actual"]) for n, c in core.classes().items()
    }
    assert (counts["a"], counts["x"]) == ((1, 1, 2), (0, 0, 0))


@pytest.mark.parametrize("config", [{"alerts": {"drop": False}}, {"join": {}}])
def test_idle_groups_make_room_with_or_without_rules(config):
    core = Core({"limits": {"groups": 4, "forget_after": "10m"}, "windows": ["1m"], **config})
    for hour in range(10):
        times = range(hour * 3600 + 7, hour * 3600 + 3607, 60)
        core.send([pairs("a", "a", version=hour, timestamp=T0 + time)[0] for time in times])
    assert core.reasons == []
    assert [entry["version"] for entry in core.report()] == ["9"]


def test_a_long_id_is_not_copied_for_a_huge_list():
    event = {"id": "x" * 1000, "prediction": [1] * 60_000}
    assert Core({"join": {}}).send([event]).reasons == ["too_large"]


@pytest.mark.parametrize("config", [{}, {"join": {}}, {"windows": ["1h", "99 events"]}])
@pytest.mark.parametrize(("days", "reasons"), [(6, ["limit"]), (8, [])])
def test_a_full_table_of_groups_makes_room_by_the_time_of_the_new_event(config, days, reasons):
    core = Core({"limits": {"groups": 2}, "alerts": {"floor": 0.9}, **config})
    old = [pairs("a", "b", version=n, timestamp=T0, count=99)[0] for n in (1, 2)]
    core.send(old + pairs("a", "a", version=3, timestamp=T0 + days * 86_400))
    assert core.reasons == reasons
    assert {entry["version"] for entry in core.report()} == ({"1", "2"} if reasons else {"3"})
    assert {alert.outcome for alert in core.ended()} <= {"retired"}


def test_the_alerts_of_a_dropped_model_are_kept():
    core = Core({"limits": {"models": 1}, "windows": ["1m"], "alerts": {"floor": 0.7}})
    wrong = pairs("a", "b", model="old", timestamp=T0, count=99)
    right = pairs("a b", "a b", model="old", timestamp=T0 + 600, count=99)
    core.send(wrong + right + pairs("a", "a", model="new", timestamp=T0 + 8 * 86_400))
    assert [entry["model"] for entry in core.report()] == ["new"]
    assert [alert.segment.model for alert in core.ended()] == ["old", "old"]


def test_declared_classes_have_counters_before_the_first_event():
    seen = Core({"models": {"fruit": {"classes": ["a", "b"]}}}).scrape()
    assert seen.by_class("actual_total", model="fruit") == {"a": 0, "b": 0}
    assert Core({"classes": ["a"]}).scrape().by_class("predicted_total") == {"a": 0}
