"""A judge's verdicts are never labels. People's labels correct them."""

import numpy as np
import pytest

from tests.support.core import T0, Core
from tests.support.files import as_csv, command, report, save

JUDGED = {"events": {"fields": {"judge": "judge"}}, "windows": ["24h"]}
CLASSES = np.array(["a", "b", "c"])


def answers(size, seed, missed=0.0, start=0):
    """The model takes that share of `a` for `b`, and the judge repeats half of its mistakes."""
    random = np.random.default_rng(seed)
    truth = random.integers(3, size=size)
    said = np.where(random.random(size) < 0.9, truth, random.integers(3, size=size))
    said = np.where((truth == 0) & (random.random(size) < missed), 1, said)
    judge = np.where(random.random(size) < 0.9, truth, random.integers(3, size=size))
    judge = np.where((said != truth) & (random.random(size) < 0.5), said, judge)
    events = [
        {"id": f"r{at}", "timestamp": T0 + 5 * at, "prediction": own, "judge": verdict}
        for at, (own, verdict) in enumerate(zip(CLASSES[said], CLASSES[judge], strict=True), start)
    ]
    return events, CLASSES[truth]


def with_labels(events, truth, number):
    every = len(events) // number
    return [e if at % every else e | {"label": truth[at]} for at, e in enumerate(events)]


def recall_of_a(events, truth):
    return np.mean([e["prediction"] == "a" for e, t in zip(events, truth, strict=True) if t == "a"])


def test_with_no_labels_the_figures_are_the_judges_view_and_have_no_interval():
    events, _ = answers(3000, 0, missed=0.4)
    core = Core(JUDGED).send(events)
    row, scrape = core.classes()["a"], core.scrape()
    figure = row["figures"]["recall"]
    assert (figure["kind"], figure["interval"]) == ("judged", None)
    assert figure["value"] == pytest.approx(recall_of_a(events, [e["judge"] for e in events]))
    assert (row["actual"], row["recall"]) == (0, None)
    assert scrape.total("window_verdicts") == 3000
    assert scrape.total("judged_figure") > 0 == scrape.total("estimated_recall")


def test_labels_correct_a_judge_that_shares_the_models_mistakes():
    covered, errors = 0, []
    for seed in range(20):
        events, truth = answers(6000, seed, missed=0.4)
        figure = Core(JUDGED).send(with_labels(events, truth, 600)).classes()["a"]["figures"]
        true, (low, high) = recall_of_a(events, truth), figure["recall"]["interval"]
        assert figure["recall"]["kind"] == "estimated"
        assert recall_of_a(events, [e["judge"] for e in events]) > true + 0.08
        covered += low <= true <= high
        errors.append(figure["recall"]["value"] - true)
    assert covered >= 17 and abs(np.mean(errors)) < 0.015


def test_the_agreement_with_people_is_counted():
    events, truth = answers(1000, 0)
    events = with_labels(events, truth, 200)
    [model] = Core(JUDGED).send(events).report()
    agreed = np.mean([e["judge"] == e["label"] for e in events if "label" in e])
    assert (model["judge"]["verdicts"], model["judge"]["labelled"]) == (1000, 200)
    assert model["judge"]["agreement"] == pytest.approx(agreed)


@pytest.mark.parametrize("order", ["plj", "pjl", "jlp", "ljp"])
def test_a_verdict_may_come_apart_and_never_replaces_a_label(order):
    events, truth = answers(600, 1, missed=0.4)
    events = with_labels(events, truth, 100)
    config = JUDGED | {"join": {"wait": "1d"}}
    apart = Core(config)
    for field in ({"p": "prediction", "l": "label", "j": "judge"}[each] for each in order):
        apart.send([{k: e[k] for k in ("id", "timestamp", field)} for e in events if field in e])
    together = Core(config).send(events)
    assert not apart.rejects
    assert apart.report()[0]["judge"] == pytest.approx(together.report()[0]["judge"])
    for name, row in apart.classes().items():
        assert row["actual"] == sum(e.get("label") == name for e in events)
        expected = together.classes()[name]["figures"]["recall"]["value"]
        assert row["figures"]["recall"]["value"] == pytest.approx(expected)


def test_a_verdict_adds_no_class():
    core = Core(JUDGED).send([{"prediction": "a", "judge": j} for j in ("a", "a", "nonsense")])
    assert list(core.classes()) == ["a"]
    assert core.report()[0]["judge"]["unlisted"] == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_rise_in_disagreement_raises_estimate_and_a_steady_judge_does_not(seed):
    core = Core(JUDGED).send(answers(30_000, seed)[0])
    assert not core.alerts()
    core.send(answers(5000, seed + 100, missed=0.6, start=30_000)[0])
    assert "in the judge's view" in core.firing()["estimate", "a", "recall"].annotations.message


def test_a_gate_does_not_pass_on_the_judges_word(tmp_path):
    path = save(tmp_path, as_csv(answers(1000, 0)[0]))
    assert "judge" in command("report", path, "--judge", "judge", "--floor", 0.5).error


def test_free_text_is_noticed_with_no_label_at_all(tmp_path):
    wordings = "{}", "**{}**", "It is {}."
    events = [
        {"id": at, "prediction": wordings[at % 3].format(name), "judge": name}
        for at, name in enumerate(["billing", "refund"] * 30)
    ]
    path = save(tmp_path, as_csv(events))
    assert "--match-classes" in report(path, "--judge", "judge").err
    written = command("init", path).out
    assert "match_classes: true" in written and "classes: [billing, refund]" in written
