"""The floor rule: this class is surely below what was promised."""

import math
from typing import Self

import numpy as np

from prmonitor._alerts.advice import advised
from prmonitor._alerts.alert import Alert, Finding, Outcome
from prmonitor._alerts.briefing import Briefing
from prmonitor._alerts.diagnosis import UNCLEAR, diagnose
from prmonitor._alerts.order import is_sorted
from prmonitor._alerts.reference import Reference
from prmonitor._alerts.rule import Rule, RuleState, stream_of
from prmonitor._alerts.second_view import second_view
from prmonitor._alerts.sentence import describe, digits_apart, labels
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.schema import Alerts, Config, Floor
from prmonitor._count.slots import Layout
from prmonitor._events.columns import Bools, Floats
from prmonitor._events.time import DAY
from prmonitor._measures.confusion import HITS, METRICS, widen
from prmonitor._measures.metrics import ClassMetrics, Numbers, shared_z, wilson
from prmonitor._measures.weights import weights_of

_ENOUGH_TO_RESOLVE = 10


class FloorState(RuleState):
    below_since: Floats
    streak: Floats  # of right answers
    fired_under: Floats  # the floor at the time
    # Where an estimate overrules the labelled events, as of the last briefing:
    believed: Floats
    estimate: Floats
    low: Floats
    high: Floats
    surely_below: Floats  # at the floor's own confidence


class FloorRule(Rule):
    name = "floor"
    summary = "A class is below its floor."
    families = {"floor": "The floor that the class is held to."}
    state = FloorState
    briefed = True
    severity = "critical"

    def __init__(self, settings: Floor, config: Config, reference: Reference) -> None:
        self._settings, self._reference = settings, reference
        self._window = settings.window or config.middle_window
        self._weighted = config.extras.weights
        self._cached = Layout(()), np.zeros(0)

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        return cls(settings.floor, config, reference) if settings.floor else None

    def brief(self, state: FloorState, briefing: Briefing, layout: Layout) -> None:
        floors, fired = self._floors(layout), state.believed * state.firing > 0
        state.believed[:] = 0
        for segment, (estimate, plain) in briefing.estimates(self._window).items():
            slots = layout.slots.get(segment, {})
            places = [at for at, name in enumerate(estimate.names) if name in slots]
            columns = [slots[estimate.names[at]] for at in places]
            # It goes on while it is under the floor, lest an interval that widens end an alert.
            lasting = fired[:, columns] & (estimate.both[:, places] < floors[columns])
            believed = (estimate.overrules(plain) & ~np.isnan(plain))[:, places] | lasting
            if believed.any():
                confidence = self._settings.confidence
                z = shared_z(2 * len(layout), confidence) if confidence else 0
                # It is no surer than the same counts would be, were they all labelled.
                by_count = wilson(estimate.counts[HITS:], estimate.counts[:HITS], max(z, 0))[1]
                highest = np.fmax(estimate.ends(max(z, 0))[1], by_count)
                figures = estimate.both, *estimate.ends(), highest
                arrays = state.estimate, state.low, state.high, state.surely_below
                for array, values in zip(arrays, figures, strict=True):
                    array[:, columns] = np.nan_to_num(values[:, places])
                state.believed[:, columns] = believed

    def look_ahead(self, state: FloorState, steps: Steps) -> int:
        """All of them, if no stream would be below with every error and only the lasting hits."""
        doubted = state.believed * (state.surely_below < self._floors(steps.layout))
        if state.firing.any() or state.below_since.any() or doubted.any() or self._weighted:
            return 1
        counts, seen = steps.counts(), steps.arrived
        window = counts.windows[self._window].copy()
        now = counts.total(self._window)
        window.slide(
            counts.position + int(seen.trials.sum()) if window.spec.by_events else steps.end
        )
        hits, errors = widen(window.total, len(steps.layout))[HITS], (now[:HITS] - now[HITS]) * 1.0
        seen.add(errors, seen.errors)
        under = self._surely_under(hits, hits + errors, steps, 1) & (state.believed == 0)
        return 1 if under.any() else len(steps.ends)

    def judge(self, state: FloorState, steps: Steps) -> None:
        floors, seen = self._floors(steps.layout), steps.arrived
        hits, trials = self._metrics(steps).evidence
        below = under = plainly = (hits < floors * trials - 1e-9) & steps.live
        if np.count_nonzero(under):
            below = under & self._surely_under(hits, trials, steps, int(steps.live.sum()))
        if np.count_nonzero(state.believed):
            under = np.where(state.believed, state.estimate < floors, under) & steps.live
            below = np.where(state.believed, state.surely_below < floors, below) & under
        state.below_since = np.where(state.below_since, state.below_since, steps.end) * below
        # The streak lets a class too rare to fill the window resolve all the same.
        seen.put(state.streak, seen.since(seen.trials, seen.get(state.streak), seen.errors > 0))
        if np.count_nonzero(state.firing):
            enough = (np.maximum(trials, state.streak) >= _ENOUGH_TO_RESOLVE) & (trials > 0)
            state.firing *= ~((enough & ~under) | (floors == 0))
        due = below & (state.below_since <= steps.end - self._settings.for_) & (state.firing == 0)
        for metric, slot in np.argwhere(due).tolist() if np.count_nonzero(due) else ():
            stream, floor = (metric, slot), float(floors[slot])
            if not plainly[stream] or not (
                self._by_youth(steps, stream, floor) or self._by_order(state, steps, stream, floor)
            ):
                state.firing[stream], state.fired_under[stream] = 1, floor

    def explain(
        self, state: FloorState, steps: Steps, stream: Stream, last: Finding | None
    ) -> Finding:
        span, floor = steps.window(self._window), float(self._floors(steps.layout)[stream[1]])
        counts = span.counts[:, stream[1]]
        since = last.since if last else int(state.below_since[stream])
        if state.believed[stream] or self._weighted:
            finding = self._inferred(state, steps, stream, since, floor)
            return last if last and finding.value >= floor else finding
        if last and counts[HITS] >= floor * counts[stream[0]]:
            return last
        window = steps.counts().windows[self._window]
        before = None if self._window.by_events else steps.before(min(since, window.start)).counts
        diagnosis = diagnose(steps.layout, stream, span, before, floor)
        if diagnosis.finding == UNCLEAR:  # nothing changed: the class was always this low
            diagnosis = diagnose(steps.layout, stream, span, None, floor)
        claim = "is {now} over the last {window}, below its floor of {expected}"
        finding = describe(
            steps, stream, counts, since, floor, diagnosis, claim, window=self._window.name
        )
        return advised(finding, steps, stream, window.buckets.values())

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

    def _metrics(self, steps: Steps) -> ClassMetrics:
        counts = steps.counts()
        tallies = counts.windows[self._window].buckets.values() if self._weighted else ()
        return ClassMetrics(
            counts.total(self._window), None, weights_of(tallies, len(steps.layout))
        )

    def _inferred(
        self, state: FloorState, steps: Steps, stream: Stream, since: int, floor: float
    ) -> Finding:
        """Of a figure that the plain counts do not give, and so cannot explain."""
        metrics, (segment, name) = self._metrics(steps), steps.layout.owner(stream[1])
        value, support = float(metrics.both[stream]), int(metrics.counts[stream])
        low, high = (float(end[stream]) for end in wilson(*metrics.evidence))
        kind, remark = "a weighted", f"This rests on {labels(support)}."
        if state.believed[stream]:
            kind, remark = "an estimated", "It is of all predictions, labelled or not."
            remark += f" The labelled events alone show {value:.2f}." * bool(support)
            value, low, high = (float(a[stream]) for a in (state.estimate, state.low, state.high))
        digits = digits_apart(value, floor)
        message = (
            f"{segment}: {METRICS[stream[0]]} of {name} is {kind} {value:.{digits}f} "
            f"({low:.{digits}f} to {high:.{digits}f}) over the last {self._window.name}, "
            f"below its floor of {floor:.{digits}f}. {remark}"
        )
        return Finding(steps.end, since, floor, value, (low, high), support, None, UNCLEAR, message)

    def _surely_under(self, hits: Numbers, trials: Numbers, steps: Steps, streams: int) -> Bools:
        """Chernoff's bound, with the chance of a false alarm shared among the streams."""
        rate, floors = hits / np.maximum(trials, 1e-9), self._floors(steps.layout)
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
