import pytest

from tests.support.core import NOW, T0, Core
from tests.support.engine import Driven
from tests.support.examples import five_fruits, pairs


def test_an_alert_that_the_rest_of_its_step_refutes_is_withdrawn():
    core = Core({"alerts": {"floor": 0.7}})

    def publish():
        core.pipeline.evaluate_open()
        return [transition.what for transition in core.pipeline.publish_alerts()]

    core.send(five_fruits(timestamp=T0))
    assert (publish(), publish(), len(core.firing())) == (["firing"], [], 1)
    core.send(pairs("apple", "apple", model="fruit", timestamp=T0, count=900))
    assert publish() == ["resolved"]
    assert (core.firing(), [alert.outcome for alert in core.ended()]) == ({}, ["withdrawn"])


@pytest.mark.parametrize("down_for", [10, 3600])
def test_an_alert_once_shown_outlives_a_crash_before_the_next_checkpoint(tmp_path, down_for):
    """Rows with no time would be dated anew if read again, and so judged in another step."""
    rows = [*pairs("a a a a a", "a b a a a"), *pairs("b", "a", count=500)]

    def read(rig, until):
        rig.deliver("t", rows[rig.engine.cursors.get("t", 0) : until], False, cursor=until)

    config = {"alerts": {"floor": 0.7}, "state": {"checkpoint_every": "1m"}}
    rig = Driven(config, tmp_path, "t", at=NOW - NOW % 10_000)
    read(rig, 5)
    read(rig.save(), 6)
    rig.wait(2)
    shown = rig.engine.snapshot.firing
    rig.crash()

    rig = Driven(config, tmp_path, "t", at=rig.now + down_for * 1000)
    read(rig, 6)
    rig.crash()
    assert {alert.class_name for alert in shown} == {"a", "b"}
    assert rig.engine.snapshot.firing == shown
