import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prmonitor._aggregate.reference import Reference
from prmonitor._events.time import rfc3339
from tests.support.core import T0, Core
from tests.support.examples import pairs
from tests.support.traffic import BROKEN, HEALTHY, mixed, traffic

A_RECALL = ("drop", "a", "recall")
LEARNING = traffic(0, 1200, HEALTHY)


def outcomes(core):
    return {(a.class_name, a.metric): a.outcome for a in core.ended()}


def test_a_fall_fires_with_its_sentence_and_resolves_on_recovery():
    core = Core().send(LEARNING)
    assert not core.firing()
    alert = core.send(traffic(1200, 300, BROKEN)).firing()[A_RECALL]
    assert 1200 < alert.started_at / 1000 - T0 <= 1300
    assert abs(alert.annotations.since / 1000 - T0 - 1200) <= 20
    assert (alert.annotations.expected, alert.annotations.value) == pytest.approx(
        (0.95, 0.4), abs=0.08
    )
    assert alert.annotations.diagnosis == "under-predicted"
    assert alert.annotations.message.startswith("default: recall of a fell from 0.9")
    assert "most misses go to b." in alert.annotations.message
    assert not core.send(traffic(1500, 600, HEALTHY)).firing()
    assert outcomes(core)["a", "recall"] == "recovered"


def test_a_burst_of_retries_is_ignored():
    burst = pairs("a", "b", timestamp=T0 + 1200) * 50
    core = Core().send(LEARNING + burst)
    assert not core.firing()
    assert not core.send(traffic(1200, 300, HEALTHY)).firing()
    assert not outcomes(core)


@pytest.mark.parametrize("floor", [0.7, False])
@settings(max_examples=6)
@given(st.lists(st.integers(1, 1500), min_size=1, max_size=5))
def test_batch_size_and_previews_change_no_alert(floor, sizes):
    events = LEARNING + traffic(1200, 200, BROKEN) + traffic(1400, 500, HEALTHY)
    events += traffic(1900, 200, HEALTHY | {"c": 0.3, "new": 0.9})
    config = {"windows": ["2m"], "alerts": {"floor": floor}}
    whole, live = Core(config).send(events), Core(config)
    at = 0
    while at < len(events):
        size = sizes[at % len(sizes)] + 20
        live.send(events[at : at + size]).firing()
        at += size
    assert live.firing() == whole.firing() != {}
    assert live.ended() == whole.ended() != []


def test_a_bad_rollout_alerts_at_once_and_ends_when_rolled_back():
    core = Core().send(traffic(0, 1200, HEALTHY, version="1"))
    core.send(
        mixed(traffic(1200, 120, HEALTHY, version="1"), traffic(1200, 120, BROKEN, version="2"))
    )
    alert = core.firing()[A_RECALL]
    assert (alert.segment.version, alert.annotations.diagnosis) == ("2", "under-predicted")
    assert core.send(traffic(1320, 3000, HEALTHY, 1, version="1")).firing()
    assert not core.send(traffic(4320, 1000, HEALTHY, 1, version="1")).firing()
    assert outcomes(core)["a", "recall"] == "retired"


def test_a_better_version_raises_its_own_baseline():
    core = Core().send(traffic(0, 1200, HEALTHY | {"a": 0.7}, version="1"))
    core.send(traffic(1200, 1200, HEALTHY, version="2")).firing()
    baseline = core.scrape().value("baseline", class_="a", metric="recall", version="2")
    assert baseline == pytest.approx(0.95, abs=0.02)


def test_silence_of_the_whole_model_holds_its_alerts():
    core = Core().send(LEARNING + traffic(1200, 200, BROKEN))
    started = core.firing()[A_RECALL].started_at
    core.send(
        pairs("c", "c", timestamp=T0 + 30 * 86_400) + pairs("c", "c", timestamp=T0 + 31 * 86_400)
    )
    assert core.firing()[A_RECALL].started_at == started


def test_a_reference_catches_a_model_that_is_bad_from_the_start():
    reference = Reference({(): dict.fromkeys("abc", (1000, 1000, 950))})
    references = {"eval.csv": {"default": reference}}
    seeded = Core({"alerts": {"drop": {"reference": "eval.csv"}}}, references)
    assert seeded.send(traffic(0, 120, BROKEN)).firing()[A_RECALL].annotations.expected == 0.95
    assert not Core().send(traffic(0, 120, BROKEN)).firing()


@pytest.mark.parametrize(
    "alerts",
    [
        {"drop": {"accept": [{"since": rfc3339((T0 + 1300) * 1000), "classes": ["a"]}]}},
        {"ignore": ["a"]},
        {"drop": False},
    ],
)
def test_the_config_can_end_an_alert_for_good(alerts):
    core = Core().send(LEARNING + traffic(1200, 200, BROKEN))
    assert A_RECALL in core.firing()
    core.reload({"alerts": alerts})
    assert A_RECALL not in core.firing()
    assert A_RECALL not in core.send(traffic(1400, 1200, BROKEN)).firing()
    assert outcomes(core)["a", "recall"] == "reconfigured"


def test_an_accepted_normal_is_watched_in_its_turn():
    accept = [{"since": rfc3339((T0 + 1200) * 1000)}]
    core = Core({"alerts": {"drop": {"accept": accept}}})
    assert not core.send(LEARNING + traffic(1200, 1200, HEALTHY | {"a": 0.7})).firing()
    alert = core.send(traffic(2400, 200, HEALTHY | {"a": 0.1})).firing()[A_RECALL]
    assert alert.annotations.expected == pytest.approx(0.7, abs=0.04)


def test_the_threshold_shows_how_much_has_been_learned():
    def threshold(events):
        core = Core().send(events)
        core.firing()
        return core.scrape().value("drop_threshold", class_="a", metric="recall")

    assert threshold(LEARNING[:3]) < 0.05
    assert 0.3 < threshold(LEARNING[:90]) < threshold(LEARNING) < 0.9


@pytest.mark.parametrize("seconds", [0.01, 25])
@pytest.mark.parametrize("trickle", [False, True])
def test_a_nightly_batch_is_judged_that_night(seconds, trickle):
    core = Core()
    for night, recalls in enumerate([HEALTHY] * 3 + [HEALTHY | {"a": 0.2}]):
        assert not core.firing()
        if trickle:
            core.send(traffic(night * 86_400 + 100, 80_000, HEALTHY, 1 / 800))
        core.send(traffic((night + 1) * 86_400 - 5, seconds, recalls, 5000 / seconds))
    assert A_RECALL in core.firing()


def test_an_alert_holds_until_the_class_is_nearer_its_baseline_than_its_fallen_level():
    levels = [(0, 1200, 0.74), (1200, 1200, 0.5), (2400, 600, 0.6)]
    core = Core().send(e for at, span, a in levels for e in traffic(at, span, HEALTHY | {"a": a}))
    assert A_RECALL in core.firing() and ("a", "recall") not in outcomes(core)
    assert A_RECALL not in core.send(traffic(3000, 900, HEALTHY | {"a": 0.74})).firing()


def test_a_fall_that_ended_last_week_pages_nobody():
    core = Core().send(traffic(7 * 86_400, 1200, HEALTHY)).send(traffic(0, 1200, BROKEN))
    assert not core.send(traffic(7 * 86_400 + 1200, 60, HEALTHY)).firing() and not outcomes(core)
    assert core.scrape().value("events_total") == 7380
