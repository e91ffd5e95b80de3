import re
import subprocess

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Gauge, generate_latest

from prmonitor._daemon.daemon import FAMILIES
from prmonitor._exports import Family
from prmonitor._views.exposition import Exposition, class_labels, label_text
from tests.support.core import Core
from tests.support.daemon import Scrape
from tests.support.examples import five_fruits, pairs
from tests.support.programs import ROOT, program

HOSTILE = ['say "hi"', "two\nlines", "back\\slash\\n", "<script>", "{{ . }}", "りんご", "a\rb\0"]


@given(
    st.text(),
    st.dictionaries(st.text(), st.floats(allow_infinity=False, allow_nan=False), min_size=1),
)
def test_the_text_means_what_prometheus_clients_does(model, values):
    registry = CollectorRegistry()
    gauge = Gauge("prmonitor_x", "Help.", ["model", "class"], registry=registry)
    for name, value in values.items():
        gauge.labels(model, name).set(value)
    out = Exposition({"x": Family("gauge", "Help.")})
    out.add_each(
        "x", label_text({"model": model}), class_labels([*values]), np.array([*values.values()])
    )
    assert (
        Scrape(b"".join(out.parts()).decode()).samples
        == Scrape(generate_latest(registry).decode()).samples
    )


def test_hostile_names_stay_text():
    core = Core().send(pairs(HOSTILE, HOSTILE[::-1], model=HOSTILE[0]) + pairs(["\ud800"], ["a"]))
    assert core.scrape().by_class("actual_total", model=HOSTILE[0]) == dict.fromkeys(HOSTILE, 1)
    assert len(core.rejects) == 1


def test_promtool_finds_nothing_to_say(daemon):
    promtool = program("promtool")
    config = {"join": {}, "alerts": {"floor": 0.7}, "metrics": {"intervals": True}}
    monitor = daemon(config, state=True).start()
    monitor.post(five_fruits(version="1") + pairs(HOSTILE, HOSTILE[::-1]))
    seen = monitor.scrape_when(lambda seen: seen.select("alert"))
    bounds = seen.select("recall_bound", class_="apple", window="1h")
    assert [(s.labels["bound"], round(s.value, 2)) for s in bounds] == [
        ("lower", 0.43),
        ("upper", 0.57),
    ]
    done = subprocess.run(
        [promtool, "check", "metrics"], input=seen.text.encode(), capture_output=True
    )
    assert (done.returncode, done.stdout + done.stderr) == (0, b"")


def test_every_metric_is_documented():
    documented = set(re.findall(r"`(\w+)`", (ROOT / "docs/metrics.md").read_text()))
    assert FAMILIES.keys() - documented == set()


def test_only_the_busiest_segments_get_estimated_series():
    events = [pairs("a", "a", version=size, count=size)[0] for size in (1, 3, 2)]
    seen = Core({"join": {}, "metrics": {"estimates": 2}}).send(events).scrape()
    assert {sample.labels["version"] for sample in seen.select("estimated_recall")} == {"2", "3"}
