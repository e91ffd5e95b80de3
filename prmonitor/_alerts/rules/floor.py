"""The floor rule: this class is surely below what was promised."""

import math
from typing import Annotated, Self

import numpy as np
from msgspec import Meta, field

from prmonitor._aggregate.accumulators.confusion import cells_of
from prmonitor._aggregate.accumulators.weights import Weights, weights_of
from prmonitor._aggregate.estimates import Estimator
from prmonitor._aggregate.inference import Inference
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.alert import Alert, Annotations, Outcome
from prmonitor._alerts.diagnosis import UNCLEAR, diagnose
from prmonitor._alerts.explain import advised, describe, digits_apart, labels
from prmonitor._alerts.mix_adjusted import is_sorted, mix_adjusted_test
from prmonitor._alerts.rule import Rule, RuleState, Subject, stream_of
from prmonitor._alerts.state import per_stream
from prmonitor._alerts.steps import Span, Steps, Stream
from prmonitor._config.schema import Alerts, Config, Setting
from prmonitor._config.units import Duration, Section, Share, WindowSpec
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._events.time import DAY
from prmonitor._exports import gauges
from prmonitor._stats.arcsine import divergence
from prmonitor._stats.figures import ESTIMATED, UNKNOWN, estimated_bound
from prmonitor._stats.metrics import HITS, METRICS, ClassMetrics, Numbers, shared_z, widen, wilson

_ENOUGH_TO_RESOLVE = 10


class Floor(Section, frozen=True):
    short = "value"

    value: Share = 0.0
    classes: dict[str, Share] = {}
    window: WindowSpec | None = None
    confidence: Annotated[float, Meta(ge=0, lt=1)] = 0.999
    for_: Duration = field(default=Duration(0), name="for")

    def __post_init__(self) -> None:
        if not self.value and not self.classes:
            raise ValueError("a floor needs a `value` above 0, or `classes`")

    def check(self, config: Config) -> None:
        config.check_window(self.window)

    def of(self, name: str) -> float:
        return self.classes.get(name, self.value)


FLOOR: Setting[Floor | None] = Setting("floor", Floor | None, None)


class FloorState(RuleState):
    below_since: Floats = per_stream()
    streak: Floats = per_stream()  # of right answers
    fired_under: Floats = per_stream()  # the floor at the time
    # Where the labelled events mislead, the figure to believe as of the last refresh:
    believed: Floats = per_stream()  # its kind
    estimate: Floats = per_stream()  # or if it is unknown, the most that it can be
    low: Floats = per_stream()
    high: Floats = per_stream()
    surely_below: Floats = per_stream()  # at the floor's own confidence


class FloorRule(Rule[FloorState]):
    name = "floor"
    summary = "A class is below its floor."
    setting = FLOOR
    families = gauges(floor="The floor that the class is held to.")
    state = FloorState
    uses_estimates = True
    severity = "critical"

    def __init__(self, settings: Floor, config: Config, reference: Reference) -> None:
        self._settings, self._reference = settings, reference
        self._window = settings.window or config.middle_window
        self._weighted = config.extras.weights
        self._cached = SeriesIndex(()), np.zeros(0)

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        return cls(own, config, reference) if (own := FLOOR.of(settings)) else None

    def refresh(self, state: FloorState, estimator: Estimator, past: Blocks) -> None:
        """Where the labelled events do not mislead, it goes by those, which are never stale."""
        index, pairs, confidence = estimator.index, estimator.pairs, self._settings.confidence
        floors, fired = self._floors(index), state.believed * state.firing > 0
        state.believed[:] = 0
        if pairs.events in (0, estimator.predictions.events):
            return
        window = pairs.windows[self._window.key]
        inference, counts = Inference(estimator, window, None), widen(window.counts, len(index))
        weights = weights_of(window.buckets.values(), len(index))
        z = max(shared_z(2 * len(index), confidence), 0) if confidence else 0
        for segment, columns in index.columns.items():
            if inference.is_settled(segment):
                continue
            own = None if weights is None else weights[..., columns]
            figures = inference.figures(segment, ClassMetrics(counts[:, columns], None, own))
            value = np.where(figures.kind >= UNKNOWN, figures.high, figures.value)
            bound = estimated_bound(figures.estimate, z) if figures.estimate else figures.bound
            arrays = state.estimate, state.low, state.high, state.surely_below
            for array, values in zip(
                arrays, (value, figures.low, figures.high, bound), strict=True
            ):
                array[:, columns] = np.nan_to_num(values[:, : len(columns)], nan=1)
            # It goes on while it is under the floor, lest an interval that widens end an alert.
            lasting = fired[:, columns] & (state.estimate[:, columns] < floors[columns])
            believed = figures.biased[:, : len(columns)] | lasting
            state.believed[:, columns] = believed * figures.kind[:, : len(columns)]

    def scan(self, state: FloorState, steps: Steps) -> int:
        """Follows the window through the steps. In doubt, a stream counts as live and alone."""
        if self._weighted or np.count_nonzero(state.below_since * (state.firing == 0)):
            return 1
        doubted = (state.firing + state.believed).sum(axis=0) > 0
        series, counts = steps.window_counts(self._window, doubted)
        hits, trials = counts[:, HITS:], counts[:, :HITS]
        under, below = self._verdict(state, steps, series, hits, trials, streams=1)
        streak = state.streak.copy()
        steps.arrived.add(streak, steps.arrived.trials)
        ends = _is_enough(trials, streak[:, series]) & ~under
        turns = np.where(state.firing[:, series], ends, below & steps.watched[series])
        return int(turns.nonzero()[0].min(initial=len(turns) - 1)) + 1

    def commit(self, state: FloorState, steps: Steps) -> None:
        floors, seen = self._floors(steps.index), steps.arrived
        hits, trials = self._metrics(steps).evidence
        live = max(int(np.count_nonzero(steps.live)), 1)
        under, below = self._verdict(state, steps, slice(None), hits, trials, live)
        below &= steps.live
        state.below_since = np.where(state.below_since, state.below_since, steps.end) * below
        # The streak lets a class too rare to fill the window resolve all the same.
        seen.put(state.streak, seen.since(seen.trials, seen.get(state.streak), seen.errors > 0))
        if np.count_nonzero(state.firing):
            state.firing *= steps.live & (floors > 0) & (under | ~_is_enough(trials, state.streak))
        if not np.count_nonzero(below):
            return
        due = below & (state.below_since <= steps.end - self._settings.for_) & (state.firing == 0)
        for metric, series in np.argwhere(due).tolist():
            stream, floor = (metric, series), float(floors[series])
            plainly = np.broadcast_to(hits, trials.shape)[stream] < floor * trials[stream] - 1e-9
            if not plainly or not (
                self._by_youth(steps, stream, floor) or self._by_order(state, steps, stream, floor)
            ):
                state.firing[stream], state.fired_under[stream] = 1, floor

    def explain(
        self, state: FloorState, steps: Steps, subject: Subject, last: Annotations | None
    ) -> Annotations:
        stream, floor = stream_of(subject, steps.index), self._settings.of(subject[1])
        since = last.since if last else int(state.below_since[stream])
        if state.believed[stream] or self._weighted:
            said = self._inferred(state, steps, stream, since, floor)
            return last if last and said.value >= floor else said
        window = steps.window(self._window)
        buckets = window.buckets.values()
        span = Span(widen(window.counts, len(steps.index)), cells_of(buckets))
        counts = span.counts[:, stream[1]]
        if last and counts[HITS] >= floor * counts[stream[0]]:
            return last
        before = None if self._window.by_events else steps.before(min(since, window.start)).counts
        diagnosis = diagnose(steps.index, stream, span, before, floor)
        if diagnosis.cause == UNCLEAR:  # nothing changed: the class was always this low
            diagnosis = diagnose(steps.index, stream, span, None, floor)
        claim = "is {now} over the last {window}, below its floor of {expected}"
        said = describe(
            steps, stream, counts, since, floor, diagnosis, claim, window=self._window.name
        )
        return advised(said, steps, stream, buckets)

    def outcome(self, state: FloorState, steps: Steps, alert: Alert) -> Outcome:
        stream = stream_of(alert.subject, steps.index)
        was = state.fired_under[stream] or alert.annotations.expected
        counts = self._metrics(steps).counts[:, stream[1]]
        if self._settings.of(alert.class_name) < was and counts[HITS] < was * max(
            counts[stream[0]], 1
        ):
            return "reconfigured"
        return super().outcome(state, steps, alert)

    def gauges(self, state: FloorState, index: SeriesIndex) -> dict[str, Floats]:
        floors = self._floors(index)
        return {"floor": np.where(floors > 0, floors, np.nan)}

    def _metrics(self, steps: Steps) -> ClassMetrics:
        window, width = steps.window(self._window, only=[Weights]), len(steps.index)
        weights = weights_of(window.buckets.values(), width) if self._weighted else None
        return ClassMetrics(widen(window.counts, width), None, weights)

    def _verdict(
        self,
        state: FloorState,
        steps: Steps,
        series: Ints | slice,
        hits: Numbers,
        trials: Numbers,
        streams: int,
    ) -> tuple[Bools, Bools]:
        """Which of these series' streams are under their floor, and which surely so.

        Sure is by Chernoff's bound, with the chance of a false alarm shared among so many streams.
        """
        floors, confidence = self._floors(steps.index)[series], self._settings.confidence
        under = hits < floors * trials - 1e-9
        below = under.copy()
        if confidence and np.count_nonzero(under):
            k, n, floor = (each[under] for each in np.broadcast_arrays(hits, trials, floors))
            needed = math.log(streams / (1 - confidence)) * steps.design_effect.learned
            below[under] = n * divergence(k / np.maximum(n, 1e-9), floor) > needed
        if np.count_nonzero(state.believed):
            believed = state.believed[:, series]
            under = np.where(believed, state.estimate[:, series] < floors, under)
            below = np.where(believed, state.surely_below[:, series] < floors, below) & under
        return under, below

    def _inferred(
        self, state: FloorState, steps: Steps, stream: Stream, since: int, floor: float
    ) -> Annotations:
        """Of a figure that the plain counts do not give, and so cannot explain."""
        metrics, (segment, name) = self._metrics(steps), steps.index.key(stream[1])
        value, support = float(metrics.both[stream]), int(metrics.counts[stream])
        low, high = (float(end[stream]) for end in wilson(*metrics.evidence))
        kind, remark = "a weighted", f"This rests on {labels(support)}."
        if state.believed[stream]:
            kind = "an estimated" if state.believed[stream] == ESTIMATED else "at most"
            remark = "It is of all predictions, labelled or not."
            if support:
                remark += f" The labelled events alone show {value:.2f}."
            value, low, high = (float(a[stream]) for a in (state.estimate, state.low, state.high))
        digits = digits_apart(value, floor)
        message = (
            f"{segment}: {METRICS[stream[0]]} of {name} is {kind} {value:.{digits}f} "
            f"({low:.{digits}f} to {high:.{digits}f}) over the last {self._window.name}, "
            f"below its floor of {floor:.{digits}f}. {remark}"
        )
        return Annotations(
            steps.end, since, floor, value, (low, high), support, None, UNCLEAR, message
        )

    def _by_youth(self, steps: Steps, stream: Stream, floor: float) -> bool:
        """Whether the window's labels may look worse than the rest, and older ones are fine."""
        if steps.labels.unbiased or not self._settings.confidence:
            return False
        trials = hits = 0
        for block in reversed(steps.labels.mature.folded().blocks if steps.labels.mature else ()):
            if trials < 100:
                counts = steps.sum([block.aggregate])[:, stream[1]]
                trials, hits = trials + counts[stream[0]], hits + counts[HITS]
        return hits >= floor * trials

    def _by_order(self, state: FloorState, steps: Steps, stream: Stream, floor: float) -> bool:
        """Whether a sorted batch is passing, with no more errors than usual for its classes."""
        (metric, series), blocks, below_since = stream, steps.blocks, int(state.below_since[stream])
        if len(blocks) < 2 or not self._settings.confidence or steps.end - below_since > DAY:
            return False
        if not is_sorted(steps, stream):
            return False
        start = steps.window(self._window, only=[]).start
        if steps.whole or blocks[0].start < steps.end - DAY:  # so whole batches have been seen
            usual = steps.totals if steps.whole else steps.before(min(start, below_since)).counts
            if usual[HITS, series] < floor * usual[metric, series]:
                return False
        since, effect = max(start, blocks[-min(len(blocks), 9)].start), steps.design_effect.learned
        return mix_adjusted_test(steps, stream, since, 0, self._reference, effect).lacking > 0

    def _floors(self, index: SeriesIndex) -> Floats:
        cached = self._cached
        if cached[0] is not index:
            cached = self._cached = index, np.array([self._settings.of(n) for n in index.names])
        return cached[1]


def _is_enough(trials: Numbers, streak: Floats) -> Bools:
    """Whether a window says enough to resolve an alert."""
    enough: Bools = (np.maximum(trials, streak) >= _ENOUGH_TO_RESOLVE) & (trials > 0)
    return enough
