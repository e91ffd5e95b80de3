import json

import numpy as np
import pytest
from sklearn import metrics

from prmonitor._config.schema import Limits
from prmonitor._stats.histogram import Histogram
from tests.support.core import T0, Core
from tests.support.engine import Driven

POSITIVE = {"fields": {"score": "s"}, "positive_class": "fraud"}
NAMES = np.array(["fine", "fraud"])


def payments(size=6000, seed=0):
    random = np.random.default_rng(seed)
    fraud = random.random(size) < 0.1
    return fraud, random.normal(np.where(fraud, 1, -3), 1.5)


def sigmoid(logit):
    return 1 / (1 + np.exp(-logit))


def rows(**columns):
    lists = [np.asarray(column).tolist() for column in columns.values()]
    return [dict(zip(columns, row, strict=True), timestamp=T0) for row in zip(*lists, strict=True)]


def binary(fraud, flagged, **more):
    return rows(label=NAMES[fraud * 1], prediction=NAMES[flagged * 1], **more)


@pytest.mark.parametrize(
    "scale",
    [
        sigmoid,
        lambda x: sigmoid(x).round(2),
        lambda x: x,
        lambda x: 600 + 30 * x,
        lambda x: 1e9 * x,
    ],
)
def test_any_scale_of_score_ranks_as_in_scikit_learn(scale):
    fraud, logit = payments()
    score = scale(logit)
    core = Core({"events": POSITIVE}).send(binary(fraud, logit > 0, s=score))
    for name, truth, own in (("fraud", fraud, score), ("fine", ~fraud, -score)):
        row = core.classes()[name]
        assert row["roc_auc"] == pytest.approx(metrics.roc_auc_score(truth, own), abs=0.001)
        precision = metrics.average_precision_score(truth, own)
        assert row["average_precision"] == pytest.approx(precision, abs=0.01)
        if score.max() <= 1:
            assert row["log_loss"] == pytest.approx(metrics.log_loss(fraud, score))
        else:
            assert row["log_loss"] is row["calibration_error"] is None
    assert core.scrape(0).value("roc_auc", class_="fraud", window="1h") > 0.9


def test_the_winners_probability_gives_both_of_two_classes():
    fraud, logit = payments()
    core = Core({"events": {"fields": {"score": "s"}}})
    row = core.send(binary(fraud, logit > 0, s=sigmoid(abs(logit)))).classes()["fraud"]
    assert row["roc_auc"] == pytest.approx(metrics.roc_auc_score(fraud, logit), abs=0.001)
    assert row["log_loss"] == pytest.approx(metrics.log_loss(fraud, sigmoid(logit)))


def test_vectors_give_every_class_and_a_top_score_says_what_it_lacks():
    random = np.random.default_rng(1)
    scores, names = random.dirichlet([1] * 4, 3000), np.array([*"abcd"])
    label = (scores.cumsum(axis=1) < random.random((3000, 1))).sum(axis=1)
    core = Core({"events": {"argmax": ["prediction"], "class_names": [*"abcd"]}})
    found = core.send(rows(label=names[label], prediction=scores)).classes()
    for at, name in enumerate("abcd"):
        expected = metrics.roc_auc_score(label == at, scores[:, at])
        assert found[name]["roc_auc"] == pytest.approx(expected, abs=0.001)
        assert found[name]["calibration_error"] < 0.03
    top = rows(label=names[label], prediction=names[scores.argmax(axis=1)], s=scores.max(axis=1))
    [model] = Core({"events": {"fields": {"score": "s"}}}).send(top).report()
    assert "Only the predicted class's score" in model["scores"]["note"]
    assert all(row["roc_auc"] is None and row["confidence_auc"] > 0.5 for row in model["classes"])


def test_a_bad_score_costs_only_itself_and_rounding_is_clipped():
    scores = [1.0000001, -1e-9, "NaN", "high", None, 0.25]
    events = [
        {"label": label, "prediction": "fraud", "s": score, "timestamp": T0}
        for label, score in zip(["fraud", *["fine"] * 5], scores, strict=True)
    ]
    [model] = Core({"events": POSITIVE}).send(events).report()
    assert (model["events"], model["scores"]["unreadable"]) == (6, 2)
    assert model["classes"][0]["calibration_error"] == pytest.approx(0.25 / 3)
    json.dumps(model, allow_nan=False)


def test_a_correction_takes_its_score_back():
    core = Core({"events": POSITIVE, "join": {}})
    fraud, logit = payments(500)
    ids = np.arange(500)
    core.send(binary(~fraud, logit > 0, s=sigmoid(logit), id=ids))
    core.send([row | {"timestamp": T0 + 1} for row in rows(label=NAMES[fraud * 1], id=ids)])
    expected = metrics.roc_auc_score(fraud, logit)
    assert core.classes()["fraud"]["roc_auc"] == pytest.approx(expected, abs=0.001)


@pytest.mark.parametrize("lines", [2, 1000])
def test_a_histogram_is_bounded_and_the_same_however_it_was_batched(lines):
    random, most = np.random.default_rng(2), Limits().score_cells
    columns = random.integers(lines, size=10**5), random.beta(8, 2, 10**5)
    columns += random.random(10**5) < 0.8, np.ones(10**5)
    parts = Histogram.joined([])
    for part in np.array_split(np.arange(10**5), 70):
        parts = parts.plus(Histogram.of(*(column[part] for column in columns), most), most)
        assert parts.size < 1.5 * most
    whole = Histogram.of(*columns, most).bins(most)
    for one, other in zip(whole, parts.bins(most), strict=True):
        np.testing.assert_allclose(one, other)


def test_scores_and_weights_survive_storage(tmp_path):
    fraud, logit = payments(300)
    config = {"events": POSITIVE | {"fields": {"score": "s", "weight": "w"}}}
    with Driven(config, tmp_path) as core:
        before = core.send(binary(fraud, logit > 0, s=logit, w=1 + fraud * 2)).report()
    with Driven(config, tmp_path) as core:
        assert core.report() == before


@pytest.mark.parametrize(("metric", "cut"), [("recall", 1.0), ("precision", -2.5)])
def test_the_advised_threshold_does_what_it_says(metric, cut):
    fraud, logit = payments()
    core = Core({"events": POSITIVE, "alerts": {"floor": 0.8}})
    core.send(binary(fraud, logit > cut, s=sigmoid(logit)))
    [advice] = core.classes()["fraud"]["advice"]
    flagged = sigmoid(logit) >= advice["threshold"]
    assert advice["metric"] == metric and 0.8 <= advice[metric] < 0.82
    assert advice["precision"] == pytest.approx(metrics.precision_score(fraud, flagged), abs=0.003)
    assert advice["recall"] == pytest.approx(metrics.recall_score(fraud, flagged), abs=0.003)


def test_advice_says_when_no_threshold_would_do():
    fraud, logit = payments()
    core = Core({"events": POSITIVE, "alerts": {"floor": 0.8}})
    noise = np.random.default_rng(5).permutation(logit).round()
    core.send(binary(fraud, noise > -4, s=sigmoid(noise.clip(max=0))))
    advice, of_recall = core.classes()["fraud"]["advice"]
    assert "recall" in of_recall["message"]
    assert advice["message"] == "No threshold would bring precision of fraud to 0.80."


def test_weighted_figures_equal_scikit_learns_and_counts_stay_counts():
    fraud, logit = payments()
    flagged, weight = logit > 0, np.random.default_rng(3).uniform(0.1, 30, len(fraud))
    events = binary(fraud, flagged, s=sigmoid(logit), w=weight)
    for event in events[:1000]:
        del event["w"]
    weight[:1000] = 1
    core = Core({"events": POSITIVE | {"fields": {"score": "s", "weight": "w"}}})
    [model], row = core.send(events[:500]).send(events[500:]).report(), core.classes()["fraud"]
    given = {"y_true": fraud, "y_pred": flagged, "sample_weight": weight}
    *expected, _ = metrics.precision_recall_fscore_support(**given)
    assert [row["precision"], row["recall"], row["f1"]] == pytest.approx([e[1] for e in expected])
    assert row["negative_predictive_value"] == pytest.approx(expected[0][0])
    assert row["specificity"] == pytest.approx(expected[1][0])
    assert model["accuracy"] == pytest.approx(metrics.accuracy_score(**given))
    *averages, _ = metrics.precision_recall_fscore_support(**given, average="weighted")
    assert [*model["weighted_average"].values()] == pytest.approx(averages)
    area = metrics.roc_auc_score(fraud, logit, sample_weight=weight)
    assert row["roc_auc"] == pytest.approx(area, abs=0.001)
    assert (row["actual"], model["events"]) == (fraud.sum(), len(fraud))


def test_heavy_weights_are_no_more_evidence():
    fraud, logit = payments(400)
    found = [
        Core({"events": {"fields": {"weight": "w"}}})
        .send(binary(fraud, logit > 0, w=[weight] * 400))
        .classes()["fraud"]["intervals"]
        for weight in (None, 1000)
    ]
    np.testing.assert_allclose(*([*each.values()] for each in found))


def test_the_largest_scores_and_weights_leave_every_figure_finite():
    core = Core({"events": POSITIVE | {"fields": {"score": "s", "weight": "w"}}})
    fraud = np.array([True, True, False, True])
    core.send(binary(fraud, ~fraud[::-1], s=[1e308, -1e308, 0, 0], w=[1e30, 1e-30, 1, 1e300]))
    assert core.reasons == ["bad_field"]
    assert json.dumps(core.report(), allow_nan=False)
