"""Late labels, beside reloads, limits and default labels."""

import pytest

from tests.support.core import T0, Core

HOUR, DAY = 3600, 86_400


def labelled_late(start, stop, delay, wrong=lambda time: False, every=120, **fields):
    """A pair of each class every so often, in order of time. The very first label is prompt."""
    events = []
    for time in range(start, stop, every):
        for label, other in ("ab", "ba"):
            id_, predicted = f"{time}{label}{fields}", other if wrong(time) else label
            events += [
                {"id": id_, "timestamp": T0 + time, "prediction": predicted, **fields},
                {"id": id_, "timestamp": T0 + time + delay * (time > 0), "label": label},
            ]
    return in_order(events)


def in_order(events):
    return sorted(events, key=lambda event: event["timestamp"])


@pytest.mark.parametrize(("alerts", "left"), [({"drop": False}, set()), ({"ignore": ["a"]}, {"b"})])
def test_a_reload_ends_the_alerts_of_older_ages_at_once(alerts, left):
    join = {"join": {"wait": "1d"}}
    core = Core(join | {"alerts": {"step": "1h"}})
    core.send(labelled_late(0, 20 * HOUR, 3000, lambda t: t > 12 * HOUR and t % 480 > 0))
    before = core.firing()
    assert len(before) == 4
    core.reload(join | {"alerts": {"step": "1h"} | alerts})
    assert {name for _, name, _ in core.firing()} == left
    ended = core.ended()
    assert len(ended) == 4 - 2 * len(left)
    assert all(a.outcome == "reconfigured" and a.resolved_at >= a.started_at for a in ended)


def test_the_floor_fires_where_a_default_label_is_never_needed():
    join = {"wait": "2h", "default_label": "a"}
    core = Core({"join": join, "alerts": {"floor": 0.8, "drop": False, "step": "10m"}})
    core.send(labelled_late(0, 6 * HOUR, 5, lambda time: time > 4 * HOUR))
    assert ("floor", "b", "recall") in core.firing()


@pytest.mark.parametrize(
    ("limit", "newcomer"), [("models", {"model": "new"}), ("groups", {"version": "new"})]
)
def test_a_limit_forgets_no_model_or_version_whose_labels_are_merely_late(limit, newcomer):
    limits = {limit: 1, "forget_after": "1d"}
    core = Core({"join": {}, "limits": limits, "windows": ["1h"], "alerts": {"step": "1h"}})
    events = labelled_late(HOUR, 5 * DAY, 3 * DAY, every=6 * HOUR)
    core.send([event for event in events if event["timestamp"] < T0 + 5 * DAY])
    core.send([{"id": "x", "timestamp": T0 + 5 * DAY, "prediction": "a", **newcomer}])
    assert core.reasons == ["limit"]
    assert core.scrape().total("events_total") == 16


def test_huge_counts_do_not_overflow_the_ladder():
    core = Core({"join": {}, "alerts": {"floor": 0.8, "step": "1h"}})
    core.send(labelled_late(0, 2 * HOUR, 5, lambda time: time % 240 > 0, count=10**9))
    assert ("floor", "a", "recall") in core.firing()


def test_a_fall_that_another_age_named_first_can_be_described_long_after():
    def steps(first, last, predicted, label):
        pair = {"prediction": predicted, "label": label, "count": 20}
        return [{"timestamp": T0 + 10 * step, **pair} for step in range(first, last)]

    core = Core().send(in_order(steps(0, 66, "a", "a") + steps(0, 66, "b", "b")))
    core.send(in_order(steps(66, 76, "a", "b") + steps(66, 400, "a", "a")))
    core.pipeline.checkpoint().alerts.firing.clear()
    finding = core.send(steps(400, 402, "a", "a")).firing()["drop", "b", "recall"].annotations
    assert finding.support - round(finding.value * finding.support) == 200


def test_a_model_whose_events_trail_another_models_is_no_backfill():
    core = Core({"join": {}, "alerts": {"step": "1h"}})
    core.send([{"id": "x", "timestamp": T0 + 3 * DAY, "prediction": "a", "model": "live"}])
    core.send(labelled_late(0, 20 * HOUR, 5, lambda t: t > 12 * HOUR and t % 480 > 0))
    assert ("drop", "a", "recall") in core.firing()
