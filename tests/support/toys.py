"""A field, a measure and a rule from outside the package, run with the toy source."""

import runpy
from typing import NamedTuple

import numpy as np

from prmonitor._alerts.alert import Finding
from prmonitor._alerts.rule import Rule, RuleState
from prmonitor._alerts.rules import RULES
from prmonitor._events.fields import FIELDS, Field
from prmonitor._measures.tally import MEASURES, total

WITH_TOYS = ("-m", __name__)


class Latency(NamedTuple):
    seconds: float
    name = "latency"

    @classmethod
    def of(cls, rows, slots):
        column = rows.extra.get("latency")
        return None if column is None else cls(float(np.nansum(column * rows.events)))

    def plus(self, other, limits):
        return Latency(self.seconds + other.seconds)

    def without(self, slots):
        return self

    def stored(self):
        return self._asdict()

    @classmethod
    def restored(cls, stored):
        return cls(**stored)


class SlowState(RuleState):
    steps_judged: np.ndarray


class Slow(Rule):
    """Fires once the middle window holds 10 s of latency."""

    name, severity, summary, state = "slow", "info", "It is slow.", SlowState
    families = {"steps_judged": "Steps that the toy rule has seen."}

    def __init__(self, config):
        self._config = config

    @classmethod
    def configured(cls, settings, config, reference):
        return cls(config)

    def judge(self, state, step):
        state.steps_judged += 1
        state.firing[1] = self._seconds(step) >= 10

    def explain(self, state, step, stream, last):
        seconds = self._seconds(step)
        return Finding(step.end, step.end, 10, seconds, (0, 0), 1, None, "", f"{seconds:g} s")

    def gauges(self, state, layout):
        return {"steps_judged": state.steps_judged[0]}

    def _seconds(self, step):
        buckets = step.counts().windows[self._config.middle_window].buckets.values()
        return total(Latency, buckets, self._config.limits).seconds


if __name__ == "__main__":
    FIELDS.append(Field("latency", "number"))
    MEASURES.append(Latency)
    RULES.append(Slow)
    runpy.run_module("tests.support.toy_source", run_name="__main__")
