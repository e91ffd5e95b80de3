"""Random events, batches, limits, reloads and kills change nothing that a plain oracle counts."""

import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from tests.support.core import NOW, T0, Core
from tests.support.engine import Driven
from tests.support.oracle import assert_equals_scikit_learn

WAIT, WINDOW = 7200, 6000  # seconds
JOINS = st.fixed_dictionaries(
    {"wait": st.just(f"{WAIT}s"), "place_at": st.sampled_from(["prediction", "label"])},
    optional={"default_label": st.just("a")},
)
CONFIGS = st.fixed_dictionaries(
    {
        "windows": st.just([f"{WINDOW}s", "300 events"]),
        "alerts": st.fixed_dictionaries({}, optional={"floor": st.just(0.7)}),
        "limits": st.fixed_dictionaries({}, optional={"groups": st.just(2), "models": st.just(1)}),
    },
    optional={"join": JOINS, "dedupe": st.just({"within": f"{WAIT}s"})},
)


def messages_of(chance, joined):
    """In order of time, with repeats. One class breaks for a while, and labels may be too late."""
    messages, time, pace = [], T0, chance.choice([1, 15, 60])
    for id_ in range(900):
        time += chance.randrange(2 * pace)
        label = chance.choice("abc")
        wrong = chance.random() < (0.9 if label == "b" and 400 < id_ < 700 else 0.05)
        event = {
            "id": id_,
            "timestamp": time,
            "model": chance.choices("mn", [20, 1])[0],
            "version": chance.choices("123", [20, 2, 1])[0],
            "prediction": chance.choice("abcd") if wrong else label,
            "count": chance.choice([1, 1, 2]),
        }
        if joined:
            delay = chance.choices([-3, 0, 30, 1500, 5000, WAIT + 99], [1, 6, 3, 3, 2, 1])[0]
            messages.append({"id": id_, "timestamp": time + delay, "label": label})
        messages += [event if joined else event | {"label": label}] * chance.choice([1] * 9 + [2])
    return sorted(messages, key=lambda message: message["timestamp"])


def oracle(messages, config):
    """The scored events."""
    limits, join, versions, admitted = config["limits"], config.get("join"), {}, {}
    for place, event in enumerate(m for m in messages if "prediction" in m):
        if event["model"] in versions or len(versions) < limits.get("models", 99):
            known = versions.setdefault(event["model"], set())
            if event["version"] in known or len(known) < limits.get("groups", 99):
                known.add(event["version"])
                admitted[event["id"] if join or "dedupe" in config else place] = event
    if not join:
        return list(admitted.values())
    labels, scored = {m["id"]: m for m in messages if "label" in m}, []
    newest = max(label["timestamp"] for label in labels.values())
    for event in admitted.values():
        label, over = labels[event["id"]], event["timestamp"] + WAIT
        if label["timestamp"] > over:
            label = {"label": join.get("default_label"), "timestamp": over}
        if label["label"] and label["timestamp"] <= newest:
            time = (label if join["place_at"] == "label" else event)["timestamp"]
            scored.append(event | {"label": label["label"], "timestamp": time})
    return scored


def batch_of(messages, config):
    times = [message["timestamp"] * 1000 for message in messages]
    records = Messages([json.dumps(message).encode() for message in messages], lambda: times)
    return Decoder(config, config.events).decode(records, NOW).batch


def troubled(config, messages, chance, folder):
    """A core that has come through it all."""
    core = Driven(config, folder, sources=())
    while messages:
        size = chance.choice([1, 7, 60, 400])
        batch, messages = batch_of(messages[:size], core.config), messages[size:]
        core.add(batch)
        if chance.random() < 0.3:
            core.engine.configure(core.config, {})
        if chance.random() < 0.4:
            core.save()
        if chance.random() < 0.3:
            core.crash()
            core = Driven(config, folder, sources=())
    core.crash()
    return core


def alerts(core):
    return sorted(json.dumps(alert.to_json()) for alert in core.alerts())


# A seed cannot be shrunk.
@settings(max_examples=settings().max_examples // 8, phases=[Phase.generate])
@given(CONFIGS, st.integers(0, 2**32))
def test_counts_equal_the_oracles_and_alerts_those_of_one_batch(config, seed):
    chance = random.Random(seed)
    messages = messages_of(chance, "join" in config)
    whole = Core(config)
    whole.add(batch_of(messages, whole.config))
    with tempfile.TemporaryDirectory() as folder:
        core = troubled(config, messages, chance, Path(folder))

    assert alerts(core) == alerts(whole)
    assert core.report("300 events") == whole.report("300 events")
    scored, counted = oracle(messages, config), Counter()
    for sample in core.scrape().select("actual_total"):
        counted[tuple(sample.labels[key] for key in ("model", "version", "class"))] = sample.value
    keys = ((e["model"], e["version"], e["label"]) for e in scored for _ in range(e["count"]))
    assert counted == Counter(keys)
    for entry in core.report(f"{WINDOW}s"):
        own = [(e["timestamp"] * 60 // WINDOW, e) for e in scored if e["model"] == entry["model"]]
        first = max(bucket for bucket, _ in own) - 59
        inside = [e for bucket, e in own if bucket >= first and e["version"] == entry["version"]]
        assert_equals_scikit_learn(entry, inside)
