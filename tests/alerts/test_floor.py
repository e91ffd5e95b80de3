import gzip

import pytest

from tests.support.core import T0, Core
from tests.support.examples import five_fruits, pairs
from tests.support.programs import shared_data
from tests.support.traffic import BROKEN, HEALTHY, traffic

A_RECALL = ("floor", "a", "recall")


def floored(**floor):
    return Core({"windows": ["5m"], "alerts": {"drop": False, "floor": {"value": 0.7, **floor}}})


def test_the_five_fruits_fire_for_apple_recall_alone():
    firing = floored().send(five_fruits()).firing()
    assert list(firing) == [("floor", "apple", "recall")]
    assert firing["floor", "apple", "recall"].annotations.message == (
        "fruit: recall of apple is 0.50 (0.43 to 0.57, 180 labels) over the last 5m, below its "
        "floor of 0.70. It is predicted 0.56 times as often as it occurs; most misses go to grape "
        "and orange. It is under-predicted."
    )


def test_a_collapse_alerts_only_with_enough_events():
    core = floored().send(pairs("a a b c", "a a a a"))
    assert not core.firing()
    core.send(pairs("a a b c", "a a a a") * 20)
    assert {("floor", "b", "recall"), ("floor", "c", "recall")} <= core.firing().keys()


def test_confidence_zero_is_a_plain_threshold():
    assert A_RECALL in floored(confidence=0).send(pairs("a a", "a b")).firing()


def test_a_class_or_a_model_may_have_its_own_floor():
    core = floored(classes={"apple": 0.4, "grape": 0.95}).send(five_fruits())
    assert list(core.firing()) == [("floor", "grape", "precision")]
    config = {"alerts": {"floor": {"value": 0.7}}, "models": {"lax": {"alerts": {"floor": False}}}}
    core = Core(config).send(five_fruits(model="lax") + five_fruits(model="strict"))
    assert [alert.segment.model for alert in core.firing().values()] == ["strict"]


def test_for_delays_firing():
    core = floored(**{"for": "5m"}).send(traffic(0, 300, BROKEN))
    assert not core.firing()
    assert A_RECALL in core.send(traffic(300, 200, BROKEN)).firing()


def test_neither_an_empty_window_nor_one_lucky_label_resolves():
    core = floored().send(traffic(0, 300, BROKEN))
    assert A_RECALL in core.send(pairs("b", "b", timestamp=T0 + 1000)).firing()
    assert A_RECALL in core.send(pairs("a", "a", timestamp=T0 + 1100)).firing()
    assert not core.send(traffic(1200, 100, HEALTHY)).firing()


def test_a_class_too_rare_to_fill_the_window_still_resolves():
    core = floored().send(traffic(0, 300, BROKEN))
    core.send([pairs("a", "a", timestamp=T0 + 1000 * n)[0] for n in range(1, 12)])
    assert A_RECALL not in core.firing()


@pytest.mark.parametrize(("confidence", "alerts"), [(0.999, False), (0, True)])
def test_a_healthy_model_trips_only_a_plain_threshold(confidence, alerts):
    core = floored(value=0.8, confidence=confidence)
    core.send(gzip.decompress(shared_data("news20.jsonl.gz").read_bytes()).splitlines())
    assert bool(core.firing() or core.ended()) is alerts


def test_lowering_a_floor_ends_its_alert_as_reconfigured():
    core = floored().send(traffic(0, 300, BROKEN))
    core.pipeline.configure(floored(value=0.2).config, {})
    assert not core.firing()
    assert {alert.outcome for alert in core.ended()} == {"reconfigured"}
