"""The drop rule: this class is worse than it was. Seeds the detector, and dates each fall."""

from typing import Self

import numpy as np
from msgspec.structs import replace

from prmonitor._alerts import detector
from prmonitor._alerts.alert import Finding
from prmonitor._alerts.detector import DropState
from prmonitor._alerts.diagnosis import diagnose
from prmonitor._alerts.reference import Reference, fingerprint
from prmonitor._alerts.rule import Step, Stream
from prmonitor._alerts.sentence import describe
from prmonitor._config.alerts import Alerts, Drop
from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Bools, Floats, Ints
from prmonitor._events.segment import Segment
from prmonitor._events.time import DAY
from prmonitor._measures.confusion import ACTUAL, HITS, widen
from prmonitor._measures.metrics import ratio


class DropRule:
    name = "drop"
    summary = "A class is worse than it was."
    families = {
        "baseline": "The healthy value that the drop rule compares with.",
        "drop_threshold": "The drop rule fires if the metric stays below this; 0 while it cannot.",
    }
    state = DropState
    severity = "warning"

    @classmethod
    def configured(cls, settings: Alerts, config: Config, reference: Reference) -> Self | None:
        drop = settings.drop
        return cls(drop, settings.step, config.middle_window, reference) if drop else None

    def __init__(self, settings: Drop, step: int, recent: WindowSpec, reference: Reference) -> None:
        self._settings = settings
        self._step = step
        self._recent = recent
        self._reference = reference
        self._fingerprint = fingerprint(reference)
        self._accepts = Layout(()), np.zeros((len(settings.accept), 0))

    def judge(self, state: DropState, step: Step) -> Bools | None:
        excused = self._accept(state, step) if self._settings.accept else None
        new = (state.seeded[0] == 0) & step.layout.owned
        if np.count_nonzero(new) or state.reference != self._fingerprint:
            self._seed(state, step, new)
        detector.update(
            state,
            step.trials,
            step.errors,
            step.live,
            streams=step.streams,
            now=step.end,
            gap=step.gap,
            step=self._step,
            settings=self._settings,
        )
        return excused

    def explain(
        self, state: DropState, step: Step, stream: Stream, last: Finding | None
    ) -> Finding:
        slot = stream[1]
        if last and state.calm[stream] > 0:
            return last  # healthy labels would only dilute what was said
        counters = widen(step.counts().counters, len(step.layout))[:, slot]
        if last:
            since, expected, earlier = last.since, last.expected, last.counters_before
        else:
            trials, errors = detector.baseline(state)
            expected = float(1 - errors[stream] / max(trials[stream], 1))
            since = _onset(step, stream, state.pending_since[stream], expected)
            earlier = tuple((counters - step.since(since).counts[:, slot]).tolist())
        diagnosis = diagnose(step.layout, stream, step.since(since), step.before(since), expected)
        claim = "fell from {expected} to {now} since {since}"
        finding = describe(step, stream, counters - earlier, since, expected, diagnosis, claim)
        return replace(finding, counters_before=earlier)

    def gauges(self, state: DropState, layout: Layout, clock: int) -> dict[str, Floats]:
        trials, errors = detector.baseline(state)
        healthy = detector.worst_healthy_rate(state, clock, self._settings.tolerance)
        threshold = (1 - detector.firing_rate(healthy)).clip(min=0)
        return {"baseline": 1 - ratio(errors, trials), "drop_threshold": threshold}

    def _accept(self, state: DropState, step: Step) -> Bools:
        """Starts afresh the streams for which an `accept` entry has come due."""
        if self._accepts[0] is not step.layout:
            rows = [
                [entry.since * (not entry.classes or n in entry.classes) for n in step.layout.names]
                for entry in self._settings.accept
            ]
            self._accepts = step.layout, np.array(rows, np.float64)
        times = self._accepts[1]
        latest = np.broadcast_to((times * (times <= step.end)).max(axis=0), step.live.shape)
        due: Bools = (latest > state.accepted) & (state.seeded != 0)
        for name, array in state.arrays().items():
            if name not in ("seeded", "accepted"):
                array[..., due] = 0
        self._begin(state, due, step)
        state.accepted = np.maximum(state.accepted, latest) * step.layout.owned
        return due

    def _begin(self, state: DropState, streams: Bools, step: Step) -> None:
        state.pending_since[streams] = step.end - self._step
        state.born[streams] = step.end
        state.settles_at[streams] = step.end + DAY

    def _seed(self, state: DropState, step: Step, new: Bools) -> None:
        """A new stream takes another version's baseline if there is one, else the reference's."""
        self._begin(state, state.seeded == 0, step)
        wanting = (step.layout.owned if state.reference != self._fingerprint else new).copy()
        wanting[self._inherit(state, step, new)] = False
        for slot in np.flatnonzero(wanting & (state.accepted[0] == 0)).tolist():
            segment, name = step.layout.owner(slot)
            if given := self._reference.get(segment.groups, {}).get(name):
                state.given_trials[:, slot] = given[:HITS]
                state.given_errors[:, slot] = state.given_trials[:, slot] - given[HITS]
                state.settles_at[:, slot] = 0
        state.seeded[:, new], state.reference = 1, self._fingerprint

    def _inherit(self, state: DropState, step: Step, new: Bools) -> list[int]:
        """Returns the slots that found their class in another version."""
        layout, (trials, errors) = step.layout, detector.baseline(state)
        heirs, twins = [], []
        for segment in dict.fromkeys(
            layout.owner(slot)[0] for slot in np.flatnonzero(new).tolist()
        ):
            donors = [layout.slots[other] for other in self._donors(state, step, segment)]
            for name, slot in layout.slots[segment].items():
                known = (d[name] for d in donors if name in d and trials[:, d[name]].any())
                if new[slot] and (twin := next(known, None)) is not None:
                    heirs.append(slot)
                    twins.append(twin)
        state.given_trials[:, heirs], state.given_errors[:, heirs] = (
            trials[:, twins],
            errors[:, twins],
        )
        state.settles_at[:, heirs] = state.settles_at[:, twins]
        return heirs

    def _donors(self, state: DropState, step: Step, segment: Segment) -> list[Segment]:
        """The other versions: those that are not firing first, and then the busiest."""
        layout, counts = step.layout, step.counts()
        recent, lifetime = counts.total(self._recent), widen(counts.counters, len(layout))
        firing = {layout.owner(s)[0].version for s in state.firing.nonzero()[1].tolist()}

        def rank(other: Segment) -> tuple[bool, int, int]:
            busy = (-int(c[ACTUAL, layout.columns[other]].sum()) for c in (recent, lifetime))
            return other.version in firing, next(busy), next(busy)

        return sorted((s for s in layout.versions[segment.groups] if s != segment), key=rank)


def _onset(step: Step, stream: Stream, last_healthy: float, expected: float) -> int:
    """The likeliest start of the fall, no earlier than the stream was last known healthy."""
    metric, slot = stream
    usual = min(max(1 - expected, 1e-3), 1 - 1e-3)
    best, onset = -1.0, step.history[-1].start
    trials = errors = 0
    for block in reversed(step.history):
        counts: Ints = block.tally.counts
        if slot < counts.shape[1] and counts[metric, slot]:
            trials += int(counts[metric, slot])
            errors += int(counts[metric, slot] - counts[HITS, slot])
            rate = min(max(errors / trials, usual), 1 - 1e-9)
            fit = errors * np.log(rate / usual) + (trials - errors) * np.log(
                (1 - rate) / (1 - usual)
            )
            if fit > best:
                best, onset = fit, block.start
        if block.start <= last_healthy:
            break
    return onset
