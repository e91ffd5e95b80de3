"""The floor rule: this class is surely below what was promised."""

import math
from typing import Self

import numpy as np

from prmonitor._alerts.alert import Finding
from prmonitor._alerts.diagnosis import UNCLEAR, diagnose
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rule import RuleState, Step, Stream
from prmonitor._alerts.sentence import describe
from prmonitor._config.alerts import Alerts, Floor
from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Floats
from prmonitor._measures.confusion import HITS

_ENOUGH_TO_RESOLVE = 10


class FloorState(RuleState):
    below_since: Floats
    streak: Floats  # of right answers


class FloorRule:
    name = "floor"
    summary = "A class is below its floor."
    families = {"floor": "The floor that the class is held to."}
    state = FloorState
    severity = "critical"

    @classmethod
    def configured(cls, settings: Alerts, config: Config, _: Reference) -> Self | None:
        return cls(settings.floor, config.middle_window) if settings.floor else None

    def __init__(self, settings: Floor, default_window: WindowSpec) -> None:
        self._settings = settings
        self._window = settings.window or default_window
        self._cached = Layout(()), np.zeros(0)

    def judge(self, state: FloorState, step: Step) -> None:
        floors = self._floors(step.layout)
        counts = step.counts().total(self._window)
        trials = counts[:HITS]
        rate = counts[HITS] / np.maximum(trials, 1)
        under = (rate < floors) & (trials > 0) & step.live
        below = under
        if self._settings.confidence and np.count_nonzero(under):
            # Chernoff's bound, with the chance of a false alarm shared among the streams.
            needed = math.log(step.streams / (1 - self._settings.confidence))
            below = under & (trials * _divergence(rate, floors) > needed)
        state.below_since = np.where(state.below_since, state.below_since, step.end) * below
        # The streak lets a class too rare to fill the window resolve all the same.
        state.streak = (state.streak + step.trials) * (step.errors == 0)
        enough = (np.maximum(trials, state.streak) >= _ENOUGH_TO_RESOLVE) & (trials > 0)
        recovered = (enough & ~under) | (floors == 0)
        fires = below & (state.below_since <= step.end - self._settings.for_)
        state.firing[:] = ((state.firing > 0) & ~recovered) | fires

    def explain(
        self, state: FloorState, step: Step, stream: Stream, last: Finding | None
    ) -> Finding:
        span, floor = step.window(self._window), float(self._floors(step.layout)[stream[1]])
        counts = span.counts[:, stream[1]]
        if last and counts[HITS] >= floor * counts[stream[0]]:
            return last
        since = last.since if last else int(state.below_since[stream])
        window = step.counts().windows[self._window]
        before = None if self._window.by_events else step.before(min(since, window.start))
        diagnosis = diagnose(step.layout, stream, span, before, floor)
        if diagnosis.finding == UNCLEAR:  # nothing changed: the class was always this low
            diagnosis = diagnose(step.layout, stream, span, None, floor)
        claim = f"is {{now}} over the last {self._window.name}, below its floor of {{expected}}"
        return describe(step, stream, counts, since, floor, diagnosis, claim)

    def gauges(self, state: FloorState, layout: Layout, clock: int) -> dict[str, Floats]:
        floors = self._floors(layout)
        return {"floor": np.where(floors > 0, floors, np.nan)}

    def _floors(self, layout: Layout) -> Floats:
        cached = self._cached
        if cached[0] is not layout:
            cached = self._cached = layout, np.array([self._settings.of(n) for n in layout.names])
        return cached[1]


def _divergence(rate: Floats, floor: Floats) -> Floats:
    """Kullback-Leibler, between two coins."""
    p, q = rate.clip(1e-15, 1 - 1e-15), floor.clip(1e-15, 1 - 1e-15)
    divergence: Floats = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    return divergence
