import pytest

from tests.support.core import NOW, T0, Core
from tests.support.engine import Driven
from tests.support.traffic import BROKEN, HEALTHY, mixed, traffic

DAY = 86_400


def guess(id_, name, at=0, **fields):
    return {"id": id_, "prediction": name, "timestamp": T0 + at, **fields}


def truth(id_, name, at=0, **fields):
    return {"id": id_, "label": name, "timestamp": T0 + at, **fields}


def joining(**join):
    return Core({"join": {"wait": "1h", **join}})


def test_a_correction_leaves_nothing_under_the_old_label():
    core = joining()
    for event in truth(1, "b"), guess(1, "a"), guess(1, "a"), truth(1, "a"):
        core.send([event])
    seen = core.scrape()
    assert seen.by_class("window_actual", window="1h") == {"a": 1, "b": 0}
    assert seen.value("window_true_positives", window="1h", class_="a") == 1
    assert not seen.select("window_confusions")
    assert seen.by_class("actual_total") == {"a": 0, "b": 1}
    assert (seen.value("join_corrections_total"), seen.value("events_duplicate_total")) == (1, 1)


def test_the_latest_label_wins_whenever_it_arrives():
    core = joining().send([guess(1, "a"), truth(1, "a", 20), truth(1, "b", 10)])
    assert core.classes()["a"]["recall"] == 1


def test_a_delete_retracts_the_pair():
    core = joining().send([guess(1, "a"), truth(1, "a")])
    core.send([{"id": 1, "deleted": True, "timestamp": T0 + 5}])
    assert (core.report()[0]["events"], core.scrape().value("events_total")) == (0, 1)


def test_one_label_scores_champion_and_challenger():
    events = [guess(1, "a", version="1"), truth(1, "a"), guess(1, "b", version="2")]
    core = joining().send([*events, guess(1, "a", model="other")])
    accuracies = {(m["model"], m["version"]): m["accuracy"] for m in core.report()}
    assert accuracies == {("default", "1"): 1, ("default", "2"): 0, ("other", None): 1}


def test_a_half_needs_an_id():
    core = joining().send([{"prediction": "a"}, {"id": 1}, {"prediction": "a", "label": "a"}])
    assert (core.reasons, core.report()[0]["events"]) == (["no_id", "no_prediction"], 1)


@pytest.mark.parametrize(("place_at", "time"), [("prediction", T0), ("label", T0 + 900)])
def test_a_pair_is_placed_where_the_config_says(place_at, time):
    seen = joining(place_at=place_at).send([guess(1, "a"), truth(1, "a", 900)]).scrape()
    assert seen.value("last_event_timestamp_seconds") == time
    assert seen.value("label_delay_seconds_sum") == 900
    assert [seen.value("label_delay_seconds_bucket", le=le) for le in ("600.0", "3600.0")] == [0, 1]


def test_a_predictions_wait_ends_when_labels_have_passed_it():
    core = joining().send([truth("stray", "a")] + [guess(n, "a", n * 3000) for n in range(10)])
    seen = core.scrape()
    assert (seen.value("join_predictions_waiting"), seen.value("join_labels_waiting")) == (10, 1)
    seen = core.send([truth(n, "a", n * 3000 + 60) for n in range(1, 10)], NOW + 1).scrape()
    assert seen.value("events_total") == 9
    assert (seen.value("join_predictions_waiting"), seen.value("join_labels_waiting")) == (0, 0)
    assert seen.value("join_predictions_expired_total") == 1
    assert seen.value("join_labels_unmatched_total") == 1


def test_stray_labels_are_let_go_though_predictions_always_trail_labels():
    core = joining()
    for at in range(0, 36_000, 600):
        core.send([truth(f"stray {at}", "a", at + 60), guess(at, "a", at)])
    assert core.scrape().value("join_labels_waiting") <= 12  # what comes in two waits


@pytest.mark.parametrize(("later", "waiting"), [(30_000, 2), (120_000, 1)])
def test_labels_that_stop_do_not_hold_predictions_for_ever(later, waiting):
    core = joining().send([guess(1, "a"), truth(0, "a")])
    core.send([guess(2, "a", 7200)], now=NOW + later)
    assert core.scrape().value("join_predictions_waiting") == waiting


@pytest.mark.parametrize("labels_first", [False, True])
def test_a_backfill_beside_live_traffic_pairs_up_keeps_its_dates_and_pages_nobody(labels_first):
    core, today = Core({"join": {"wait": "1h"}, "windows": ["1h", "2h", "60d"]}), 30 * DAY
    past = traffic(0, 600, HEALTHY) + traffic(600, 600, BROKEN)
    halves = [
        [guess(n, e["prediction"], n / 3) for n, e in enumerate(past)],
        [truth(n, e["label"], n / 3 + 1800) for n, e in reversed(list(enumerate(past)))],
    ]
    for turn, half in enumerate([*halves[:: -1 if labels_first else 1], []]):
        core.send(traffic(today + 900 * turn, 900, HEALTHY), NOW + 900_000 * turn)
        core.send(half, NOW + 900_000 * turn + 1)
    assert [core.report(window)[0]["events"] for window in ("2h", "60d")] == [8100, 8100 + 3600]
    assert core.report("60d")[0]["span"]["from"] == "2026-01-01T00:00:00Z"
    assert not core.firing() and not core.ended()


def test_labels_in_any_order_within_one_post_all_find_their_predictions():
    core = joining().send([guess(n, "a", n * 3000) for n in range(10)])
    core.send([truth(n, "a", n * 3000 + 60) for n in reversed(range(10))], NOW + 600_000)
    assert core.scrape().value("events_total") == 10


def test_a_label_past_the_wait_is_not_paired_and_the_default_is_given():
    core = joining(default_label="legit")
    core.send([guess(1, "fraud"), guess(2, "legit"), guess(3, "fraud"), truth(3, "fraud", 60)])
    seen = core.send([truth(1, "fraud", 5000), guess(4, "legit", 5000)], NOW + 1).scrape()
    assert seen.by_class("precision", window="1h") == {"fraud": 0.5, "legit": 1}
    assert seen.value("join_predictions_defaulted_total") == 2
    assert seen.by_class("label_coverage") == {"fraud": 0.5, "legit": 0}
    assert seen.by_class("predictions_defaulted_total") == {"fraud": 1, "legit": 1}


def test_dedupe_alone_drops_repeats_of_an_id_within_one_model_and_version():
    event = {"id": "x", "prediction": "a", "label": "a", "count": 5}
    core = Driven({"dedupe": {}}).send([event, event, event | {"version": "2"}]).save()
    seen = core.send([event, event | {"id": None}, event | {"id": None}]).scrape()
    assert (seen.total("events_total"), seen.value("events_duplicate_total")) == (20, 2)


def test_with_labels_two_days_behind_the_windows_fill_and_both_rules_fire():
    scored = traffic(0, 3600, HEALTHY, 1) + traffic(3600, 3600, BROKEN, 1)
    guesses = [guess(n, e["prediction"], n) for n, e in enumerate(scored)]
    truths = [truth(n, e["label"], n + 2 * DAY) for n, e in enumerate(scored)]
    live = [guess(f"new{n}", "a", 2 * DAY + n) for n in range(7200)]
    core = Core({"join": {"wait": "7d"}, "alerts": {"floor": {"value": 0.7}}})
    core.send(guesses)
    seen = core.send(mixed(truths, live)).scrape()
    assert [seen.total("window_actual", window=w) for w in ("5m", "1h", "24h")] == [300, 3600, 7200]
    assert {("floor", "a", "recall"), ("drop", "a", "recall")} <= core.firing().keys()
    assert [seen.value(f"{name}_lag_seconds") for name in ("label", "window")] == [2 * DAY] * 2


def test_a_version_that_stops_predicting_a_class_shows_before_any_label():
    core = joining().send(
        [guess(n, "ab"[n % 2], version="1", label="ab"[n % 2]) for n in range(1000)]
    )
    seen = core.send([guess(f"v2-{n}", "b", version="2") for n in range(500)]).scrape()
    new = {"version": "2", "window": "1h"}
    assert seen.by_class("prediction_share", **new) == {"a": 0, "b": 1}
    assert seen.by_class("recall_ceiling", **new) == {"a": 0, "b": 2}
    assert seen.value("recall_ceiling_upper_bound", class_="a", **new) < 0.1
    assert seen.value("recall_ceiling_upper_bound", class_="a", version="1", window="1h") > 1
