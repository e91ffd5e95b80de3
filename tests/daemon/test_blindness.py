"""The rules `no_data` and `input`, on a clock that the test moves."""

import pytest

from prmonitor._alerts.rhythm import Rhythm
from prmonitor._events.time import DAY, HOUR, MINUTE
from tests.support.engine import Driven

MONDAY = 20_458 * DAY
EVENT = {"model": "m", "prediction": "a", "label": "a"}
RHYTHMS = {
    "nightly": lambda time: time % DAY == 2 * HOUR,
    "office hours": lambda time: time // DAY % 7 not in (2, 3) and 9 <= time % DAY // HOUR < 17,
    "weekdays": lambda time: time // DAY % 7 not in (2, 3),
    "always": lambda time: True,
}


def firing(core):
    return {
        (a.rule, a.segment.model or a.class_name, a.metric) for a in core.engine.snapshot.firing
    }


def heard(name, first_day, until):
    rhythm = Rhythm()
    for time in range(MONDAY + first_day * DAY, MONDAY + until, 10 * MINUTE):
        assert not rhythm.first or not rhythm.is_overdue(time)
        if RHYTHMS[name](time):
            rhythm.hear(time)
    return rhythm


@pytest.mark.parametrize("name", RHYTHMS)
@pytest.mark.parametrize("first_day", [0, 4])
def test_a_models_own_pauses_page_nobody_and_a_stop_does(name, first_day):
    rhythm = heard(name, first_day, until=22 * DAY + 12 * HOUR)  # a Tuesday noon
    assert rhythm.is_overdue(rhythm.last + (3 * DAY if name == "nightly" else 70 * MINUTE))


def test_one_outage_does_not_become_the_rhythm():
    rhythm = heard("always", 0, until=15 * DAY)
    rhythm.hear(rhythm.last + DAY)
    assert rhythm.is_overdue(rhythm.last + HOUR)


def test_silence_fires_outlasts_a_restart_and_ends_with_an_event(tmp_path):
    with Driven({}, tmp_path, sources=(), at=MONDAY + DAY) as core:
        core.post([EVENT])
        for hours, expected in ((1, set()), (24, set()), (2, {("no_data", "m", "events")})):
            core.wait(hours * 3600)
            assert firing(core) == expected
    with Driven({}, tmp_path, sources=(), at=MONDAY + 52 * HOUR) as core:
        core.wait(1)
        assert firing(core) == expected
        core.post([EVENT])
        core.wait(2)
        assert [alert.outcome for alert in core.engine.snapshot.resolved] == ["recovered"]


def test_labels_that_stop_are_named_and_that_can_be_accepted():
    core = Driven({"join": {}, "alerts": {"no_data": {"after": "1m"}}}, sources=())
    core.post([EVENT | {"id": "first"}])
    for number in range(4):
        core.post([{"id": number, "model": "m", "prediction": "a"}])
        core.wait(30)
    assert firing(core) == {("no_data", "m", "labels")}
    core.engine.command("accept", core.engine.snapshot.firing[0].incident)
    core.wait(5)
    assert not firing(core)


def test_a_source_that_is_down_from_the_start_is_an_alert_and_holds_back_no_other():
    core = Driven({"alerts": {"floor": 0.9}}, sources=["orders"], down={"orders": "it is locked"})
    core.post([EVENT | {"prediction": "b", "count": 100}])
    for _ in range(3):
        core.wait(61)
    assert {("no_data", "orders", "source"), ("floor", "m", "recall")} <= firing(core)
    core.down["orders"] = None
    core.deliver("orders", [], backlog=False)
    core.wait(2)
    assert ("no_data", "orders", "source") not in firing(core)


def test_a_rise_in_rejects_fires_and_a_usual_share_does_not():
    core = Driven(sources=())
    for bad, expected in (
        (10, set()),
        (12, set()),
        (70, {("input", "HTTP", "rejects")}),
        (9, set()),
    ):
        core.post([EVENT] * (100 - bad) + [{"label": "a"}] * bad)
        core.wait(1)
        core.wait(10)
        assert firing(core) == expected
    [alert] = core.engine.snapshot.resolved
    assert (
        "70 of the last 100 messages from HTTP were rejected, against 11%"
        in alert.annotations.message
    )


def test_false_turns_them_off():
    core = Driven({"alerts": {"no_data": False, "input": False}}, sources=(), down={"t": "gone"})
    core.post([EVENT] + [{}] * 100)
    for _ in range(3):
        core.wait(3 * 86_400)
    assert not firing(core)


def test_an_outage_stands_for_the_models_that_it_silenced_and_for_no_other():
    core = Driven({"alerts": {"no_data": {"after": "5m"}}}, sources=(), down={"t": "gone"})
    for model in "mn":
        core.post([EVENT | {"model": model}])
        core.wait(1)
        core.wait(200)
    core.wait(600)
    assert firing(core) == {("no_data", "t", "source"), ("no_data", "n", "events")}
