"""A field, an accumulator, a rule and a notifier from outside the package, with the toy source."""

import asyncio
import runpy
from pathlib import Path

import numpy as np

from prmonitor._aggregate.accumulators import ACCUMULATORS
from prmonitor._aggregate.aggregate import Accumulator, total
from prmonitor._alerts.alert import Annotations
from prmonitor._alerts.rule import Rule, RuleState
from prmonitor._alerts.rules import RULES
from prmonitor._alerts.state import per_stream
from prmonitor._config.schema import Setting
from prmonitor._config.units import Section
from prmonitor._events.columns import Floats
from prmonitor._events.fields import FIELDS, Field
from prmonitor._exports import Point, counters, gauges
from prmonitor._notifiers import NOTIFIERS

WITH_TOYS = ("-m", __name__)
LATENCY = Field("latency", "number")


class Latency(Accumulator, frozen=True):
    name = "latency"
    families = gauges(latency_seconds="The time that the window's events took.")

    seconds: float

    @classmethod
    def of(cls, rows):
        column = rows.numbers("latency")
        return None if column is None else cls(float(np.nansum(column * rows.count)))

    def plus(self, other, limits):
        return Latency(self.seconds + other.seconds)

    @classmethod
    def export(cls, window, index, config):
        if whole := total(cls, window, config.limits):
            yield Point("latency_seconds", {"model": index.key(0)[0].model}, whole.seconds)


class Slowness(Section, frozen=True):
    seconds: float = 1


class SlowState(RuleState):
    steps_seen: Floats = per_stream()


class Slow(Rule):
    """Fires while the middle window holds so many seconds of latency."""

    name, severity, summary, state = "slow", "info", "It is slow.", SlowState
    setting = Setting("slow", Slowness | None, None)
    families = gauges(steps_seen="Steps that the toy rule has seen.")

    def __init__(self, settings, config):
        self._limit, self._window = settings.seconds, config.middle_window

    @classmethod
    def configured(cls, settings, config, reference):
        return cls(own, config) if (own := cls.setting.of(settings)) else None

    def commit(self, state, steps):
        state.steps_seen += steps.live
        state.firing[1] = steps.live[1] * (self._seconds(steps) >= self._limit)

    def explain(self, state, steps, subject, last):
        seconds = self._seconds(steps)
        return Annotations(steps.end, steps.end, 0, seconds, (0, 0), 1, None, "", f"{seconds:g} s")

    def gauges(self, state, index):
        return {"steps_seen": state.steps_seen[0]}

    def _seconds(self, steps):
        whole = total(Latency, steps.window(self._window).buckets.values(), steps.limits)
        return whole.seconds if whole else 0


class Pager:
    """Writes what is firing to a file."""

    setting = Setting("pager", str, "")
    families = counters(pages_total="Times that the toy notifier has written.")

    def __init__(self, path):
        self._path, self._pages = Path(path), 0

    @classmethod
    def configured(cls, config):
        return [cls(path)] if (path := cls.setting.of(config)) else []

    async def run(self, context):
        while True:
            if not self._pages and (firing := context.snapshot().firing):
                self._pages += 1
                self._path.write_text(firing[0].annotations.message)
            await asyncio.sleep(0.05)

    def points(self):
        return [Point("pages_total", {}, self._pages)]


if __name__ == "__main__":
    FIELDS.append(LATENCY)
    ACCUMULATORS.append(Latency)
    RULES.append(Slow)
    NOTIFIERS.append(Pager)
    runpy.run_module("tests.support.toy_source", run_name="__main__")
