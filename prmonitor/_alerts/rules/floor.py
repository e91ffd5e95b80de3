"""The floor rule: this class is surely below what was promised."""

import math
from typing import Self

import numpy as np

from prmonitor._alerts.alert import Alert, Finding, Outcome
from prmonitor._alerts.diagnosis import UNCLEAR, diagnose
from prmonitor._alerts.order import is_sorted
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rule import Rule, RuleState, stream_of
from prmonitor._alerts.second_view import second_view
from prmonitor._alerts.sentence import describe
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.alerts import Alerts, Floor
from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Bools, Floats, Ints
from prmonitor._events.time import DAY
from prmonitor._measures.confusion import HITS, widen

_ENOUGH_TO_RESOLVE = 10


class FloorState(RuleState):
    below_since: Floats
    streak: Floats  # of right answers
    fired_under: Floats  # the floor at the time


class FloorRule(Rule):
    name = "floor"
    summary = "A class is below its floor."
    families = {"floor": "The floor that the class is held to."}
    state = FloorState
    severity = "critical"

    def __init__(self, settings: Floor, default_window: WindowSpec, reference: Reference) -> None:
        self._settings, self._reference = settings, reference
        self._window = settings.window or default_window
        self._cached = Layout(()), np.zeros(0)

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        return cls(settings.floor, config.middle_window, reference) if settings.floor else None

    def look_ahead(self, state: FloorState, steps: Steps) -> int:
        """All of them, if no stream would be below with every error and only the lasting hits."""
        if state.firing.any() or state.below_since.any():
            return 1
        counts, seen = steps.counts(), steps.arrived
        window = counts.windows[self._window].copy()
        now = counts.total(self._window)
        window.slide(
            counts.position + int(seen.trials.sum()) if window.spec.by_events else steps.end
        )
        hits, errors = widen(window.total, len(steps.layout))[HITS], (now[:HITS] - now[HITS]) * 1.0
        seen.add(errors, seen.errors)
        return 1 if self._surely_under(hits, hits + errors, steps, 1).any() else len(steps.ends)

    def judge(self, state: FloorState, steps: Steps) -> None:
        floors, seen = self._floors(steps.layout), steps.arrived
        counts = steps.counts().total(self._window)
        trials, hits = counts[:HITS], counts[HITS]
        under = (hits / np.maximum(trials, 1) < floors) & (trials > 0) & steps.live
        below = under
        if np.count_nonzero(under):
            below = under & self._surely_under(hits, trials, steps, int(steps.live.sum()))
        state.below_since = np.where(state.below_since, state.below_since, steps.end) * below
        # The streak lets a class too rare to fill the window resolve all the same.
        seen.put(state.streak, seen.since(seen.trials, seen.get(state.streak), seen.errors > 0))
        if np.count_nonzero(state.firing):
            enough = (np.maximum(trials, state.streak) >= _ENOUGH_TO_RESOLVE) & (trials > 0)
            state.firing *= ~((enough & ~under) | (floors == 0))
        due = below & (state.below_since <= steps.end - self._settings.for_) & (state.firing == 0)
        for metric, slot in np.argwhere(due).tolist() if np.count_nonzero(due) else ():
            stream, floor = (metric, slot), float(floors[slot])
            if not (
                self._by_youth(steps, stream, floor) or self._by_order(state, steps, stream, floor)
            ):
                state.firing[stream], state.fired_under[stream] = 1, floor

    def explain(
        self, state: FloorState, steps: Steps, stream: Stream, last: Finding | None
    ) -> Finding:
        span, floor = steps.window(self._window), float(self._floors(steps.layout)[stream[1]])
        counts = span.counts[:, stream[1]]
        if last and counts[HITS] >= floor * counts[stream[0]]:
            return last
        since = last.since if last else int(state.below_since[stream])
        window = steps.counts().windows[self._window]
        before = None if self._window.by_events else steps.before(min(since, window.start)).counts
        diagnosis = diagnose(steps.layout, stream, span, before, floor)
        if diagnosis.finding == UNCLEAR:  # nothing changed: the class was always this low
            diagnosis = diagnose(steps.layout, stream, span, None, floor)
        claim = "is {now} over the last {window}, below its floor of {expected}"
        return describe(
            steps, stream, counts, since, floor, diagnosis, claim, window=self._window.name
        )

    def outcome(self, state: FloorState, steps: Steps, alert: Alert) -> Outcome:
        stream = stream_of(alert, steps.layout)
        counts, was = steps.counts().total(self._window)[:, stream[1]], state.fired_under[stream]
        lowered = self._settings.of(alert.class_name) < (was := was or alert.finding.expected)
        if lowered and counts[HITS] < was * max(counts[stream[0]], 1):
            return "reconfigured"
        return super().outcome(state, steps, alert)

    def gauges(self, state: FloorState, layout: Layout) -> dict[str, Floats]:
        floors = self._floors(layout)
        return {"floor": np.where(floors > 0, floors, np.nan)}

    def _surely_under(self, hits: Ints, trials: Ints | Floats, steps: Steps, streams: int) -> Bools:
        """Chernoff's bound, with the chance of a false alarm shared among the streams."""
        rate, floors = hits / np.maximum(trials, 1), self._floors(steps.layout)
        under: Bools = (rate < floors) & (trials > 0)
        if not self._settings.confidence:
            return under
        needed = (
            math.log(streams / (1 - self._settings.confidence)) * steps.memory.dispersion.learned
        )
        return under & (trials * _divergence(rate, floors) > needed)

    def _by_youth(self, steps: Steps, stream: Stream, floor: float) -> bool:
        """Whether the window's labels may look worse than the rest, and older ones are fine."""
        if steps.labels.representative or not self._settings.confidence:
            return False
        trials = hits = 0
        for block in reversed(steps.labels.settled()):
            if trials < 100:
                counts = steps.sum([block.tally])[:, stream[1]]
                trials, hits = trials + counts[stream[0]], hits + counts[HITS]
        return hits >= floor * trials

    def _by_order(self, state: FloorState, steps: Steps, stream: Stream, floor: float) -> bool:
        """Whether a sorted batch is passing, with no more errors than usual for its classes."""
        (metric, slot), history, below_since = stream, steps.history, int(state.below_since[stream])
        if len(history) < 2 or not self._settings.confidence or steps.end - below_since > DAY:
            return False
        if not is_sorted(steps, stream):
            return False
        start = steps.counts().windows[self._window].start
        if steps.whole or history[0].start < steps.end - DAY:  # so whole batches have been seen
            usual = steps.totals if steps.whole else steps.before(min(start, below_since)).counts
            if usual[HITS, slot] < floor * usual[metric, slot]:
                return False
        since = max(start, history[-min(len(history), 9)].start)
        dispersion = steps.memory.dispersion.learned
        return second_view(steps, stream, since, 0, self._reference, dispersion).lacking > 0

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
