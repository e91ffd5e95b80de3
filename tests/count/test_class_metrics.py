import numpy as np
import pytest
from scipy.stats import binomtest

from prmonitor._stats.metrics import ClassMetrics
from tests.support.core import Core
from tests.support.examples import five_fruits, pairs


def ratios(entry):
    return [entry[name] for name in ("precision", "recall", "f1", "drift_ratio")]


def test_a_collapsed_class_has_zero_recall_and_no_precision():
    core = Core().send(pairs("a a b c", "a a a a"))
    assert ratios(core.classes()["b"]) == ratios(core.classes()["c"]) == [None, 0, 0, 0]
    assert core.scrape().by_class("precision", window="1h") == {"a": 0.5}
    assert core.scrape().by_class("min_metric", window="1h") == {"a": 0.5, "b": 0, "c": 0}


def test_swapped_classes_have_a_drift_ratio_of_one():
    classes = Core().send(pairs("a b", "b a")).classes()
    assert ratios(classes["a"]) == ratios(classes["b"]) == [0, 0, 0, 1]


def test_declared_classes_are_listed_undefined_and_never_alert():
    core = Core({"classes": ["a", "b", "c"], "alerts": {"floor": {"value": 0.9, "confidence": 0}}})
    classes = core.send(pairs("a a a", "a a a")).classes()
    assert ratios(classes["b"]) == ratios(classes["c"]) == [None] * 4
    assert core.scrape().by_class("window_actual", window="1h") == {"a": 3, "b": 0, "c": 0}
    assert (core.report()[0]["worst"]["value"], core.report()[0]["macro_f1"]) == (1, 1)
    assert not core.firing()


def test_an_undeclared_class_still_counts():
    classes = Core({"classes": ["a", "b"]}).send(pairs("a a b b", "a a b z")).classes()
    assert classes["b"]["recall"] == 0.5
    assert ratios(classes["z"]) == [0, None, 0, None]


def test_classes_are_text():
    classes = Core().send(pairs(["7", "007", "x"], [7, "7", "x"])).classes()
    assert (len(classes), classes["007"]["recall"], classes["7"]["precision"]) == (3, 0, 0.5)
    mixed = Core().send(pairs([1, 1.0, "1", True], [1, 1, 1, 1])).classes()
    assert {name: entry["actual"] for name, entry in mixed.items()} == {"1": 3, "true": 1}


def test_null_and_nan_are_no_label():
    core = Core().send(pairs(["a", "b", None, float("nan")], "a a a b"))
    assert (core.report()[0]["events"], len(core.classes())) == (2, 2)
    assert core.reasons == ["no_label"] * 2


def test_lists_are_that_many_events():
    events = [{"label": list("abb"), "prediction": list("aba")}, {"label": ["a"], "prediction": []}]
    core = Core().send(events)
    assert (core.report()[0]["events"], core.reasons) == (3, ["unequal_lengths"])


def test_the_report_leads_with_the_worst_class_and_says_why():
    [fruit] = Core().send(five_fruits()).report()
    assert fruit["worst"] == {"class": "apple", "metric": "recall", "value": 0.5}
    assert 0.5 < fruit["worst_upper_bound"] < 0.62
    assert fruit["summary"] == (
        "The worst is recall of apple, at 0.50 (0.43 to 0.57, 180 labels). It is predicted 0.56 "
        "times as often as it occurs; most misses go to grape and orange."
    )


@pytest.mark.parametrize(("hits", "actual"), [(0, 5), (5, 5), (90, 180), (1, 10**9)])
def test_intervals_are_wilsons(hits, actual):
    low, high = ClassMetrics(np.array([[hits], [actual], [hits]])).intervals()["recall"]
    expected = binomtest(hits, actual).proportion_ci(method="wilson")
    assert (low[0], high[0]) == pytest.approx((expected.low, expected.high), abs=1e-12)


@pytest.mark.parametrize("events", [30, 1000])
def test_f1_and_drift_intervals_cover_the_truth(events):
    hit, miss, mistake = 0.35, 0.1, 0.05
    draws = np.random.default_rng(0).multinomial(2 * events, [hit, miss, mistake, 0.5], 4000).T
    intervals = ClassMetrics(
        np.array([draws[0] + draws[2], draws[0] + draws[1], draws[0]])
    ).intervals()
    truths = {"f1": 2 * hit / (2 * hit + miss + mistake), "drift_ratio": 0.4 / 0.45}
    for name, truth in truths.items():
        low, high = intervals[name]
        assert 0.935 < ((low <= truth) & (truth <= high)).mean() < 0.985
