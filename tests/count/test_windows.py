import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.core import NOW, T0, Core
from tests.support.examples import pairs
from tests.support.oracle import assert_equals_scikit_learn

CLASSES = st.sampled_from("abcd")
EVENTS = st.lists(
    st.fixed_dictionaries(
        {
            "label": CLASSES,
            "prediction": CLASSES,
            "timestamp": st.integers(0, 200_000).map(lambda ms: T0 + ms / 1000),
            "model": st.sampled_from(["m", "n"]),
            "version": st.sampled_from(["1", "2"]),
            "count": st.integers(1, 40),
        }
    ),
    min_size=1,
    max_size=60,
)


def send_in_batches(core, events, data):
    while events:
        size = data.draw(st.integers(1, len(events)))
        core.send(events[:size])
        events = events[size:]


@given(EVENTS, st.data())
def test_a_time_window_holds_exactly_its_events_in_any_order_and_batching(events, data):
    core = Core({"windows": ["7s", "1m", "1h"]})
    send_in_batches(core, data.draw(st.permutations(events)), data)
    for name, length in (("7s", 7000), ("1m", 60_000), ("1h", 3_600_000)):

        def bucket(event, length=length):
            return round(event["timestamp"] * 1000) * 60 // length

        for entry in core.report(name):
            own = [e for e in events if e["model"] == entry["model"]]
            head = max(map(bucket, own))
            inside = [e for e in own if e["version"] == entry["version"] and bucket(e) > head - 60]
            assert_equals_scikit_learn(entry, inside)


@given(EVENTS, st.sampled_from([1, 7, 60, 250]), st.data())
def test_a_last_n_window_holds_the_newest_sixty_buckets(events, size, data):
    events = [event | {"model": "m", "version": "1"} for event in events]
    core = Core({"windows": [f"{size} events"]})
    send_in_batches(core, events, data)
    single = [event | {"count": 1} for event in events for _ in range(event["count"])]
    head = (len(single) - 1) * 60 // size
    [entry] = core.report(now=NOW * 2)
    assert_equals_scikit_learn(
        entry, [e for i, e in enumerate(single) if i * 60 // size > head - 60]
    )
    assert entry["events"] <= size


def test_events_with_one_timestamp_both_count():
    assert Core().send(pairs("a a", "a a", timestamp=T0)).report()[0]["events"] == 2


def test_an_old_event_counts_only_in_the_windows_that_reach_it():
    core = Core({"windows": ["1m", "1h"]})
    core.send([*pairs("a", "a", timestamp=T0 + 5000), *pairs("a", "b", timestamp=T0 + 4000)])
    core.send(pairs("a", "b", timestamp=T0))
    seen = core.scrape()
    assert [seen.value("recall", class_="a", window=name) for name in ("1m", "1h")] == [1, 0.5]
    assert (seen.value("events_total"), seen.value("events_late_total")) == (3, 1)


def test_one_wrong_clock_cannot_empty_the_windows():
    now = NOW // 1000
    core = Core().send(
        pairs("a", "a", timestamp=now + 86_400) + pairs("a", "a", timestamp=now) * 10
    )
    assert (core.report()[0]["events"], core.reasons) == (10, ["future"])


def test_a_silent_model_drains_without_losing_a_count():
    core = Core().send(pairs("a a", "a b", timestamp=T0))
    later = core.scrape(NOW + 600_000)
    assert later.value("recall", class_="a", window="5m") is None
    assert later.value("window_actual", class_="a", window="5m") == 0
    assert later.value("recall", class_="a", window="1h") == 0.5
    assert core.scrape(NOW).value("recall", class_="a", window="5m") == 0.5


def test_a_stopped_version_loses_its_ratios_and_then_its_other_series():
    core = Core({"windows": ["1m"], "limits": {"forget_after": "1h"}})
    core.send(pairs("a", "a", version="1", timestamp=T0))
    core.send(pairs("a", "a", version="2", timestamp=T0 + 120))
    assert not core.scrape().select("recall", version="1")
    assert core.scrape().value("events_total", version="1") == 1
    core.send([pairs("a", "a", version="2", timestamp=T0 + 300 * n)[0] for n in range(1, 20)])
    assert 'version="1"' not in core.scrape().text
    core.send(pairs("b", "c", version="3", timestamp=T0 + 6000))  # takes over the freed slot
    assert core.scrape().by_class("actual_total", version="3") == {"b": 1, "c": 0}


def test_the_event_counter_outlives_a_forgotten_class():
    core = Core({"windows": ["1m"], "limits": {"forget_after": "10m"}})
    core.send(pairs("old", "old", timestamp=T0))
    core.send([pairs("a", "a", timestamp=T0 + 60 * n)[0] for n in range(1, 30)])
    assert core.scrape().by_class("actual_total") == {"a": 29}
    assert core.scrape().value("events_total") == 30


@pytest.mark.parametrize("size", [1, 100])
def test_groups_split_the_counts_and_become_labels(size):
    core = Core({"events": {"group_by": ["country"]}})
    events = pairs("a a", "a b", country="de") + pairs("a", "a", country="fr") + pairs("a", "b")
    for at in range(0, len(events), size):
        core.send(events[at : at + size])
    recalls = core.scrape().select("recall", window="1h", class_="a")
    assert {s.labels.get("country"): s.value for s in recalls} == {"de": 0.5, "fr": 1, None: 0}
