from prmonitor._daemon.alert_list import AlertList
from tests.support.core import T0, Core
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
