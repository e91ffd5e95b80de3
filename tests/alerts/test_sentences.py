import random
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prmonitor._aggregate.reference import Reference
from prmonitor._alerts.explain import digits_apart
from tests.support.core import T0, Core
from tests.support.traffic import BROKEN, HEALTHY, mixed, traffic

RECALLS = st.fixed_dictionaries(
    {
        name: st.tuples(st.sampled_from([0.99, 0.9, 0.5, 0.1]), st.sampled_from("abz"))
        for name in "abc"
    }
)
NUMBERS = re.compile(r"([\d.]+) \(([\d.]+) to ([\d.]+), ([\d,]+) labels?\)")


@settings(max_examples=settings().max_examples // 5)
@given(RECALLS, RECALLS, st.integers(0, 99))
def test_every_sentence_is_true_of_its_own_numbers(before, after, seed):
    canary_at = 900 + random.Random(seed).randrange(300)
    old, new = traffic(0, 1500, before, version="1"), traffic(canary_at, 600, after, version="2")
    core = Core({"windows": ["5m"], "alerts": {"floor": 0.6}}).send(mixed(old, new))
    for alert in [*core.firing().values(), *core.ended()]:
        found, text = alert.annotations, alert.annotations.message
        value, low, high, support = NUMBERS.search(text).groups()
        expected = re.search(r"(?:fell from|floor of) (\d\.\d+)", text)[1]
        assert float(low) <= float(value) <= float(high) and float(value) < float(expected)
        assert abs(float(value) - found.value) <= 0.0051
        assert int(support.replace(",", "")) == found.support
        assert "It is under-predicted" not in text or found.drift_ratio < 1
        assert "It is over-predicted" not in text or (found.drift_ratio or 2) > 1
        if alert.segment.version == "2":
            assert found.since > (T0 + canary_at - 10) * 1000


@given(st.floats(0, 1), st.floats(1e-9, 0.1))
def test_two_values_that_differ_never_print_alike(value, gap):
    digits = digits_apart(value, value + gap)
    assert f"{value:.{digits}f}" != f"{value + gap:.{digits}f}"


@pytest.mark.parametrize(("meanwhile", "worse"), [(HEALTHY, True), (BROKEN, False), (None, False)])
def test_a_new_version_is_called_worse_only_beside_one_that_is_better(meanwhile, worse):
    old = traffic(1200, 200, meanwhile, version="1") if meanwhile else []
    rollout = mixed(old, traffic(1200, 200, BROKEN, version="2"))
    core = Core().send(traffic(0, 1200, HEALTHY, version="1") + rollout)
    [message] = (
        alert.annotations.message
        for alert in core.snapshot().firing
        if (alert.segment.version, alert.class_name, alert.metric) == ("2", "a", "recall")
    )
    assert " (the baseline of version 1) to " in message
    assert (", and is worse than version 1 over the same period. " in message) == worse


def test_a_learned_baseline_is_told_apart_from_the_reference():
    references = {"r": {"default": Reference({(): dict.fromkeys("abc", (1000, 1000, 800))})}}
    core = Core({"alerts": {"drop": {"reference": "r"}}}, references)
    alert = core.send(traffic(0, 1200, HEALTHY) + traffic(1200, 200, BROKEN)).firing()[
        "drop", "a", "recall"
    ]
    assert "(as learned; the reference has 0.80) to 0." in alert.annotations.message
