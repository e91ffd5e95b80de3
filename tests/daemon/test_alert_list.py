import pytest

from prmonitor._daemon.alert_list import AlertList
from tests.support.core import NOW, T0, Core
from tests.support.engine import Driven
from tests.support.examples import five_fruits, pairs


def test_an_alert_that_the_rest_of_its_step_refutes_is_withdrawn():
    core, shown = Core({"alerts": {"floor": 0.7}}), AlertList([], [])

    def publish():
        return shown.update(list(core.firing().values()), core.monitor.take_ended())

    core.send(five_fruits(timestamp=T0))
    assert (publish(), publish(), len(shown.firing)) == (True, False, 1)
    core.send(pairs("apple", "apple", model="fruit", timestamp=T0, count=900))
    assert publish()
    assert (shown.firing, [alert.outcome for alert in shown.resolved]) == ({}, ["withdrawn"])


@pytest.mark.parametrize("down_for", [10, 3600])
def test_an_alert_once_shown_outlives_a_crash_before_the_next_checkpoint(tmp_path, down_for):
    """Rows with no time would be dated anew if read again, and so judged in another step."""
    rows = [*pairs("a a a a a", "a b a a a"), *pairs("b", "a", count=500)]

    def read(rig, until):
        rig.deliver("t", rows[rig.state.cursors.get("t", 0) : until], False, cursor=until)

    config = {"alerts": {"floor": 0.7}, "state": {"checkpoint_every": "1m"}}
    rig = Driven("t", config, tmp_path, at=NOW - NOW % 10_000)
    read(rig, 5)
    rig.engine.save(rig.now)
    read(rig, 6)
    rig.wait(2)
    shown = rig.engine.publisher.published.firing
    rig.state.store.close()

    rig = Driven("t", config, tmp_path, at=rig.now.wall + down_for * 1000)
    read(rig, 6)
    rig.state.store.close()
    assert {alert.class_name for alert in shown} == {"a", "b"}
    assert rig.engine.publisher.published.firing == shown
