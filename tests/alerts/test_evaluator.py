from tests.support.core import NOW, T0, Core
from tests.support.examples import pairs

FLOOR = {"windows": ["1m"], "alerts": {"floor": 0.7, "drop": False}}


def test_a_short_pause_raises_an_alert_but_only_a_long_one_resolves_it():
    core = Core(FLOOR).send(pairs("a", "b", timestamp=T0, count=100))

    def firing(seconds):
        core.pipeline.tick(NOW + seconds * 1000)
        return len(core.snapshot().firing)

    assert [firing(1), firing(2)] == [0, 2]
    core.send(pairs("a b", "a b", timestamp=T0 + 10, count=1000), NOW + 10_000)
    assert [firing(12), firing(21), firing(22)] == [2, 2, 0]
    assert {alert.outcome for alert in core.ended()} == {"recovered"}


def test_steps_that_hold_only_corrections_retire_nothing():
    core = Core({**FLOOR, "windows": ["24h"], "join": {"place_at": "label"}})
    core.send(pairs("a", "b", id=1, timestamp=T0, count=100))
    core.send([{"id": 1, "label": "a", "timestamp": T0 + 600 * n} for n in range(1, 12)])
    assert ("floor", "a", "recall") in core.firing()


def test_a_longer_step_gives_no_two_blocks_of_history_one_start():
    core = Core().send(pairs("a", "a", timestamp=T0))
    core.reload({"alerts": {"step": "1m"}})
    core.send([pairs("a", "a", timestamp=T0 + time)[0] for time in (20, 70)])
    history = core.snapshot().models["default"].estimator.mature
    assert history[0].start < history[1].start == (T0 + 10) * 1000


def test_a_reload_declares_a_models_new_classes():
    core = Core().send(pairs("a", "a"))
    core.reload({"models": {"default": {"classes": ["z"]}}})
    assert list(core.classes()) == ["a", "z"]
