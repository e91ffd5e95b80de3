"""Few, late or selective labels: one figure to believe, and the same in every view."""

import re

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from pytest import approx

from prmonitor._offline.references import references_of
from prmonitor._offline.replay import totals
from prmonitor._views.live import detail, overview
from prmonitor._views.terminal import report_lines
from tests.support.core import NOW, T0, Core, decode, make_config
from tests.support.examples import pairs
from tests.support.files import as_csv, command, configured, report, save
from tests.support.regimes import DAY, REGIMES, Payments, labelled, written

READING = {"accepted": 0, "rejected": 0, "unpaired": None, "columns": {}, "notes": []}
FLAGS = "--prediction", "prediction", "--threshold", "0.5", "--class-names", "fine,fraud"


def drawn(regime, weighted=False, size=6000, seed=0, **shape):
    random = np.random.default_rng(seed)
    payments = Payments.drawn(random, size, **shape)
    return payments, *labelled(payments, regime, random, weighted)


def reference(weighted=False, **shape):
    _, config, rows = drawn("all", weighted, 3000, 99, **shape)
    config = make_config(config)
    return {"r": references_of(totals([decode(rows, config)[0]], config).snapshot)}


def reported(folder, config, rows, *flags):
    return report(written(folder / "events.csv", rows), *configured(folder, config), *flags)


def of(name, model):
    [row] = (row for row in model["classes"] if row["class"] == name)
    return row


@settings(max_examples=12, derandomize=True, deadline=None, phases=[Phase.generate])
@given(st.sampled_from(REGIMES), st.booleans(), st.integers(0, 99), st.floats(-2, 2))
def test_every_view_leads_with_the_same_figure(tmp_path_factory, regime, weighted, seed, skill):
    shape = {"regions": ("eu", "us"), "share": 0.2, "days": 6}
    _, config, rows = drawn(regime, weighted, 800, seed, skill=(0.8, skill), **shape)
    config["alerts"]["drop"] = {"reference": "r"} if regime == "none" else False
    core = Core(config, reference(weighted, **shape) if regime == "none" else None).send(rows)
    snapshot, [window], models = core.snapshot(), core.config.windows, core.report(now=NOW)
    first, groups = models[0]["headline"], models[0]["groups"]
    name, metric, value = first["class"], first["metric"], first["value"]
    figure = models[0]["classes"][0]["figures"][metric]
    assert (models[0]["classes"][0]["class"], figure["value"], figure["rank"]) == (name, value, 0)
    assert re.match(
        rf"The worst is (weighted )?{metric} of {name}, \D*{value:.2f}", models[0]["summary"]
    )

    lines = overview(snapshot, window, NOW)["models"]
    assert [(e["groups"], e["headline"]) for e in lines] == [
        (e["groups"], e["headline"]) for e in models
    ]
    page = detail(snapshot, window, NOW, lines[0]["key"], name)
    assert (page["headline"], page["classes"][0]["figures"][metric]) == (first, figure)

    text = [line.plain for line in report_lines(models, READING, 200)]
    row = next(line for line in text if "█" in line or "·" in line).split()
    assert groups["region"] in text[0] and row[0] == name
    assert row[2 if metric == "precision" else 4] == f"{'~' * first['estimated']}{value:.3f}"

    scrape, bounds = core.scrape(), {}
    for region in ("eu", "us"):
        for each in ("precision", "recall"):
            found = scrape.by_class("figure_upper_bound", region=region, metric=each)
            bounds |= {(region, key, each): bound for key, bound in found.items()}
    assert min(bounds, key=bounds.get) == (groups["region"], name, metric)
    gauge = ("estimated_figure", {"metric": metric}) if first["estimated"] else (metric, {})
    assert scrape.value(gauge[0], class_=name, **gauge[1], **groups) == value

    if regime != "none":
        config["alerts"].pop("drop")
        gate = reported(tmp_path_factory.mktemp("gate"), config, rows, "--floor", 1)
        own = gate.json["models"][0]["headline"]
        assert f"{own['metric']} of {own['class']} is" in gate.err.splitlines()[0]
        if "join" not in config:  # or else the end of the file ends more waits
            assert own == first | {"value": approx(value)}


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("regime", ["audit", "chargebacks"])
def test_recall_is_estimated_with_and_without_weights(tmp_path, regime, weighted):
    payments, config, rows = drawn(regime, weighted, skill=-1, share=0.1, days=7)
    for [model] in (
        Core(config).send(rows).report(),
        reported(tmp_path, config, rows).json["models"],
    ):
        row = of("fraud", model)
        recall, truth = row["figures"]["recall"], payments.truth(weighted)["fraud", "recall"]
        assert (recall["kind"], recall["biased"]) == ("estimated", True)
        assert recall["value"] == approx(truth, abs=0.05) and row["recall"] > truth + 0.1
        assert row["figures"]["precision"]["kind"] == "exact"
        assert ("unweighted" in row) is weighted
        if weighted:
            counted = payments.truth()["fraud", "recall"]
            assert row["unweighted"]["recall"]["value"] == approx(counted, abs=0.05)


def test_weighted_recall_is_unknown_until_any_miss_can_have_come(tmp_path):
    _, config, rows = drawn("chargebacks", True, 2000, days=2)
    [model] = Core(config).send(rows).report()
    assert (of("fraud", model)["recall"], model["headline"]["metric"]) == (1, "precision")
    assert "recall of fraud is unknown" in reported(tmp_path, config, rows, "--floor", 0.5).error


@pytest.mark.parametrize("on_every_row", [False, True])
def test_sampling_weights_are_not_made_up_for_twice(on_every_row):
    more = {"w": 10} if on_every_row else {}
    events = pairs("a b", "a a", count=100, w=1) + pairs("a", "b", count=10, w=10)
    events += [*pairs("b", "b", count=490, w=10), {"prediction": "b", "count": 4500, **more}]
    core = Core("unlabelled: keep\nevents: {fields: {weight: w}}").send(events)
    assert core.classes()["a"]["figures"]["recall"]["value"] == 0.5


@pytest.mark.parametrize("weighted", [False, True])
def test_thresholds_allow_for_which_events_were_labelled(weighted):
    payments, config, rows = drawn("audit", weighted, 20_000)
    config["alerts"]["floor"] = {"classes": {"fraud": 0.88}}
    row = Core(config).send(rows).classes()["fraud"]
    for each in row["thresholds"]:
        truth = (
            payments.truth(weighted, each["threshold"]) if 0.02 < each["threshold"] < 0.9 else {}
        )
        for metric in ("precision", "recall") if truth else ():
            assert each[metric] == approx(truth["fraud", metric], abs=0.07)
        flagged = (payments.score >= each["threshold"]).sum()
        assert each["flagged_per_day"] == approx(flagged / 12, rel=0.03, abs=1)
    [advice] = (each for each in row["advice"] if each["metric"] == "recall")
    assert payments.truth(weighted, advice["threshold"])["fraud", "recall"] == approx(
        0.88, abs=0.06
    )


def test_the_region_that_misses_most_leads_though_its_labels_look_best():
    _, config, rows = drawn("audit", skill=(1.5, -1), regions=("eu", "us"), size=12_000)
    core = Core(config).send(rows)
    first = overview(core.snapshot(), core.config.windows[0], NOW)["models"][0]
    assert first["groups"] == {"region": "us"}
    assert first["headline"]["value"] == approx(0.26, abs=0.08)


def test_a_class_with_no_labels_is_unknown_and_raises_no_floor(tmp_path):
    _, config, rows = drawn("flagged")
    config["alerts"]["floor"] = 0.3
    core = Core(config).send(rows)
    [model] = core.report()
    assert (model["headline"]["class"], model["headline"]["metric"]) == ("fraud", "precision")
    assert {each["kind"] for each in of("fine", model)["figures"].values()} == {"unknown"}
    assert "predictions of fine are not audited" in model["summary"]
    assert "thresholds" not in of("fraud", model) and not core.firing()
    error = reported(tmp_path, config, rows, "--floor", 0.3).error
    assert "recall of fraud is unknown" in error and "picked at random" in error


def test_an_unknown_figure_that_cannot_reach_the_floor_fails_it(tmp_path):
    events = pairs("a b", "a a", count=100) + pairs("a", "b", count=300)
    events += [{"prediction": "b", "count": 9000}]
    result = report(
        save(tmp_path, as_csv(events)),
        *configured(tmp_path, {"unlabelled": "keep"}),
        "--floor",
        0.4,
    )
    assert result.status == 1 and "recall of a is unknown but at most 0.25" in result.err
    assert result.json["models"][0]["headline"]["at_most"] == 0.25


def test_a_class_that_has_left_the_window_has_no_figure():
    core, random = (
        Core("join: {}\nevents: {fields: {score: s}}\nwindows: [24h, 30d]"),
        np.random.default_rng(0),
    )
    events = []
    for at in range(3000):
        names = ["other", "old" if at < 1800 else "new"]
        label, wrong = random.integers(2), random.random() < 0.1
        event = {
            "id": at,
            "timestamp": T0 + at * DAY // 300,
            "prediction": names[label ^ wrong],
            "s": 0.9,
        }
        events.append(event | ({"label": names[label]} if random.random() < 0.5 else {}))
    [model] = core.send(events).report("24h")
    assert model["headline"]["value"] > 0.7
    assert of("old", model)["figures"]["recall"]["value"] is None


@pytest.mark.parametrize(
    ("scale", "status", "said"),
    [
        (0.4, 1, "recall of fraud is an estimated 0.00"),
        (100, 2, "the scores are on another scale than the reference's"),
    ],
)
def test_a_gate_with_no_labels_does_not_pass_a_broken_model(tmp_path, scale, status, said):
    past = written(tmp_path / "past.csv", drawn("all", size=2000)[2])
    rows = [
        row | {"prediction": row["prediction"] * scale}
        for row in drawn("none", size=2000, seed=1)[2]
    ]
    result = report(
        written(tmp_path / "now.csv", rows), *FLAGS, "--reference", past, "--floor", 0.3
    )
    assert result.status == status and said in result.err


def test_the_worst_is_the_most_surely_bad():
    events = pairs("a", "a", count=530) + pairs("a", "b", count=435) + pairs("b", "b", count=9000)
    core = Core().send([*events, *pairs("stray", "b")])
    [model] = core.report()
    assert (model["headline"]["class"], model["classes"][0]["class"]) == ("a", "a")
    assert core.scrape().value("worst_metric", window="1h") == 0
    core.send(pairs("a", "b", count=29, model="small"))
    lines = overview(core.snapshot(), core.config.middle_window, NOW)["models"]
    assert lines[0]["model"] == core.report()[0]["model"] == "small"


def test_one_stray_label_of_an_audit_does_not_lead():
    events = pairs("a b", "a a", count=500) + pairs("b", "b", count=900) + pairs("stray", "b")
    events += [{"prediction": "b", "count": 90_000}]
    assert Core("unlabelled: keep").send(events).report()[0]["headline"]["class"] == "a"


def test_nearly_complete_labels_give_one_table(tmp_path):
    _, config, rows = drawn("all", size=2000)
    rows = [row | {"label": ""} if row["id"] % 50 == 0 else row for row in rows]
    out = command("report", written(tmp_path / "e.csv", rows), *configured(tmp_path, config)).out
    assert "~" not in out and "estimate" not in out and "The worst is recall of fraud" in out


@pytest.mark.parametrize(("even", "kind"), [(True, "estimated"), (False, "unknown")])
def test_a_tags_recall_is_unknown_unless_the_labels_are_an_even_sample(even, kind):
    events = pairs([["x"], ["x"], []], [["x"], [], []], count=100)
    events += [{"prediction": [], "count": 2000}] + [{"prediction": ["x"], "count": 1000}] * even
    core = Core("unlabelled: keep\nevents: {multilabel: true}").send(events)
    assert core.classes()["x"]["figures"]["recall"]["kind"] == kind


def test_the_interval_narrows_as_a_models_labels_show_it_steady():
    def width(swing):
        events, weeks = [], 12
        for day in range(7 * weeks):
            wrong = round(200 + swing * (-1) ** (day // 7))
            events += pairs("a b", "a b", count=1000 - wrong, s=0.8, timestamp=T0 + day * DAY)
            events += pairs("a b", "b a", count=wrong, s=0.8, timestamp=T0 + day * DAY)
        now = {"count": 5000, "s": 0.8, "timestamp": T0 + (7 * weeks + 9) * DAY}
        events += [now | {"prediction": name} for name in "ab"]
        config = "unlabelled: keep\nwindows: [7d]\nevents: {fields: {score: s}}\nalerts: {step: 1h}"
        low, high = Core(config).send(events).classes()["a"]["estimated"]["precision_interval"]
        return high - low

    assert width(0) < 0.12 and width(80) > 0.18


def test_older_labels_stand_until_the_scores_are_surely_worse():
    _, config, rows = drawn("late", size=8000)
    row = Core(config | {"windows": ["24h", "4d"]}).send(rows).classes("24h")["fine"]
    assert row["estimated"]["labelled"] == 0
    assert row["figures"]["precision"]["value"] == row["precision"]


def test_the_recent_delay_weighs_the_first_label_like_the_rest():
    events = []
    for at in range(30):
        events.append({"id": at, "timestamp": T0 + at, "prediction": "a"})
        events.append({"id": at, "timestamp": T0 + at + (1550 if at else 60), "label": "a"})
    core = Core("join: {}").send(sorted(events, key=lambda event: event["timestamp"]))
    assert core.scrape().value("label_lag_seconds") == approx(1500, rel=0.01)


@pytest.mark.parametrize(("gap", "window"), [(1, "5m"), (30, "1h"), (600, "24h")])
def test_views_open_on_the_shortest_window_with_enough_labels(gap, window):
    core = Core().send([pairs("ab"[at % 2], "a", timestamp=T0 + at * gap)[0] for at in range(200)])
    shown = core.snapshot(), core.config.middle_window, NOW
    assert detail(*shown, overview(*shown)["models"][0]["key"], "")["opens_on"] == window
