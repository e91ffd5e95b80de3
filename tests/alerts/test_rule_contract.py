"""What every rule promises, the toy one too."""

import json
from functools import cache

import numpy as np
import pytest

from prmonitor._aggregate.accumulators import ACCUMULATORS
from prmonitor._alerts.alert import alert_name
from prmonitor._alerts.rules import RULES
from prmonitor._events.fields import FIELDS
from prmonitor._state.codec import encode
from tests.support.core import T0, Core
from tests.support.engine import Driven
from tests.support.programs import ROOT
from tests.support.toys import LATENCY, Latency, Slow

EVENTS, FALLS_AT, APART = 3600, 2700, 150  # seconds
OFF = dict.fromkeys(("drop", "weighted", "segment", "estimate", "prediction_rate"), False)
# For each rule: its settings, and what changes in the traffic to make it fire.
CASES = {
    "floor": ({"floor": {"value": 0.7, "window": "24h"}}, "class"),
    "drop": ({"drop": {}, "mix": False}, "class"),
    "mix": ({"drop": {}}, "mix"),
    "segment": ({"segment": {}}, "language"),
    "estimate": ({"estimate": {}}, "scores"),
    "weighted": ({"drop": {"tolerance": 0.15}, "weighted": {}}, "heavy"),
    "prediction_rate": ({"prediction_rate": {}}, "rare"),
    "slow": ({"slow": {"seconds": 10}}, "latency"),
}


@pytest.fixture(params=[*RULES, Slow], ids=lambda rule: rule.name)
def rule(request):
    for known, toy in (RULES, Slow), (ACCUMULATORS, Latency), (FIELDS, LATENCY):
        known.append(toy)
    yield request.param
    for known in RULES, ACCUMULATORS, FIELDS:
        known.pop()


def config_of(rule, **more):
    events = {"fields": {"score": "score", "latency": "took"}, "attributes": ["language"]}
    events["fields"] |= {"weight": "amount"} if rule.name == "weighted" else {}
    alerts = OFF | CASES[rule.name][0] | {"step": "1h", "retire_version_after": "1d"} | more
    return {"events": events, "unlabelled": "keep", "alerts": alerts}


@cache
def traffic(change):
    random, events = np.random.default_rng(1), []
    for number in range(EVENTS):
        now = change if number >= FALLS_AT else None
        label = random.choice(3, p=[0.02, 0.49, 0.49] if now == "mix" else None)
        language, doubt = random.choice(["en", "pt"]), random.uniform(0, 0.2)
        doubt = 0.7 if now == "scores" or random.random() < 0.06 else doubt / 2
        broken = (now == "class" and label == 0) or (now == "language" and language == "pt")
        heavy = number % 4 == 0 and label == 0
        guess = (label + 1) % 3 if random.random() < doubt + 0.5 * broken else label
        guess = 1 if (now == "heavy" and heavy) or (now == "rare" and guess == 0) else guess
        event = {"timestamp": T0 + APART * number, "prediction": "abc"[guess], "score": 1 - doubt}
        event |= {"language": language, "took": int(now == "latency"), "amount": 1 + 999 * heavy}
        unlabelled = now == "scores" or change == "rare"
        events.append(event if unlabelled else event | {"label": "abc"[label]})
    return events


def said(core):
    return sorted(
        json.dumps(alert.to_json() | {"value": 0, "interval": 0, "expected": 0})
        for alert in core.alerts()
    )


def test_it_is_quiet_and_then_fires_under_its_own_name(rule):
    events = traffic(CASES[rule.name][1])
    core = Core(config_of(rule)).send(events[:FALLS_AT])
    assert not core.firing()
    firing = core.send(events[FALLS_AT:]).firing().values()
    assert {(alert.rule, alert.severity) for alert in firing} == {(rule.name, rule.severity)}
    assert all(core.scrape().select(name) for name in rule.families)


def test_its_alerts_depend_on_neither_batches_nor_restarts(rule, tmp_path):
    events = traffic(CASES[rule.name][1])
    for start in range(0, EVENTS, 900):
        with Driven(config_of(rule), tmp_path) as core:
            for at in range(start, start + 900, 90):
                core.send(events[at : at + 90])
    with Driven(config_of(rule), tmp_path) as core:
        assert said(core) == said(Core(config_of(rule)).send(events)) != []


def test_a_scan_changes_nothing(rule, monkeypatch):
    scan, sizes = rule.scan, []

    def checked(self, state, steps):
        before = encode(state)
        sizes.append(scan(self, state, steps))
        assert encode(state) == before and 1 <= sizes[-1] <= len(steps.ends)
        return sizes[-1]

    monkeypatch.setattr(rule, "scan", checked)
    Core(config_of(rule)).send(traffic(CASES[rule.name][1]))
    assert sizes


def test_trying_the_open_step_leaves_no_trace(rule):
    core = Core(config_of(rule)).send(traffic(CASES[rule.name][1]))

    def stored():
        return encode(core.pipeline.checkpoint().models, id)

    core.scrape()
    before = stored()
    assert core.firing() and stored() == before


def test_its_alerts_end_when_it_is_turned_off(rule):
    core = Core(config_of(rule)).send(traffic(CASES[rule.name][1]))
    firing = core.firing()
    assert not core.reload(config_of(rule, **{rule.name: False})).firing()
    ended = [alert.outcome for alert in core.ended()][-len(firing) :]
    assert ended == ["reconfigured"] * len(firing) != []


@pytest.mark.parametrize("own", RULES, ids=lambda rule: rule.name)
def test_the_runbook_has_an_entry_for_it(own):
    assert f"### {alert_name(own.name)}" in (ROOT / "docs/runbook.md").read_text()
