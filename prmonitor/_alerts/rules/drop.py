"""The drop rule: this class is worse than it was. Seeds the detector, and dates each fall."""

import zlib
from collections.abc import Mapping
from functools import cache

import numpy as np
from msgspec.structs import replace

from prmonitor._alerts import detector
from prmonitor._alerts.alert import Finding
from prmonitor._alerts.detector import (
    ACCEPTED,
    BORN,
    GIVEN_ERRORS,
    GIVEN_TRIALS,
    PENDING_SINCE,
    SEEDED,
    SETTLES_AT,
)
from prmonitor._alerts.diagnosis import diagnose
from prmonitor._alerts.rule import FIRING, Step, Stream
from prmonitor._alerts.sentence import describe
from prmonitor._config.alerts import Drop
from prmonitor._config.units import WindowSpec
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Bools, Floats, Ints
from prmonitor._events.segment import Segment
from prmonitor._events.time import DAY
from prmonitor._measures.confusion import ACTUAL, HITS, widen
from prmonitor._measures.metrics import ratio

# One model's counts from a reference file: by groups and class, (predicted, actual, hits).
Reference = Mapping[tuple[tuple[str, str], ...], Mapping[str, tuple[int, int, int]]]


class DropRule:
    name = "drop"
    rows = detector.ROWS

    def __init__(self, settings: Drop, step: int, recent: WindowSpec, reference: Reference) -> None:
        self._settings = settings
        self._step = step
        self._recent = recent
        self._reference = reference
        # Marks the streams seeded with this reference, so that another one seeds them again.
        self._stamp = 1 + zlib.crc32(repr(reference).encode())
        self._accepts = Layout(()), np.zeros((len(settings.accept), 0))

    def judge(self, state: Floats, step: Step) -> Bools | None:
        excused = self._accept(state, step) if self._settings.accept else None
        unseeded = (state[SEEDED, 0] != self._stamp) & step.layout.owned
        if np.count_nonzero(unseeded):
            self._seed(state, step, unseeded)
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

    def explain(self, state: Floats, step: Step, stream: Stream, last: Finding | None) -> Finding:
        metric, slot = stream
        if last and state[detector.CALM][stream] > 0:
            return last  # healthy labels would only dilute what was said
        counters = widen(step.counts().counters, len(step.layout))[:, slot]
        if last:
            since, expected, earlier = last.since, last.expected, last.counters_before
        else:
            trials, errors = detector.baseline(state[:, :, slot])
            expected = float(1 - errors[metric] / max(trials[metric], 1))
            since = _onset(step, stream, state[PENDING_SINCE][stream], expected)
            earlier = tuple((counters - step.since(since).counts[:, slot]).tolist())
        diagnosis = diagnose(step.layout, stream, step.since(since), step.before(since), expected)
        claim = "fell from {expected} to {now} since {since}"
        finding = describe(step, stream, counters - earlier, since, expected, diagnosis, claim)
        return replace(finding, counters_before=earlier)

    def gauges(self, state: Floats, layout: Layout, clock: int) -> dict[str, Floats]:
        trials, errors = detector.baseline(state)
        healthy = detector.worst_healthy_rate(state, clock, self._settings.tolerance)
        threshold = (1 - detector.firing_rate(healthy)).clip(min=0)
        return {"baseline": 1 - ratio(errors, trials), "drop_threshold": threshold}

    def _accept(self, state: Floats, step: Step) -> Bools:
        """Starts afresh the streams for which an `accept` entry has come due."""
        if self._accepts[0] is not step.layout:
            rows = [
                [entry.since * (not entry.classes or n in entry.classes) for n in step.layout.names]
                for entry in self._settings.accept
            ]
            self._accepts = step.layout, np.array(rows, np.float64)
        times = self._accepts[1]
        latest = np.broadcast_to((times * (times <= step.end)).max(axis=0), step.live.shape)
        due: Bools = (latest > state[ACCEPTED]) & (state[SEEDED] != 0)
        state[:SEEDED, due] = 0
        self._begin(state, due, step)
        state[ACCEPTED] = np.maximum(state[ACCEPTED], latest) * step.layout.owned
        return due

    def _begin(self, state: Floats, streams: Bools, step: Step) -> None:
        state[PENDING_SINCE][streams] = step.end - self._step
        state[BORN][streams] = step.end
        state[SETTLES_AT][streams] = step.end + DAY

    def _seed(self, state: Floats, step: Step, slots: Bools) -> None:
        """A new stream takes another version's baseline if there is one, else the reference's."""
        layout, new = step.layout, state[SEEDED] == 0
        self._begin(state, new, step)
        trials, errors = detector.baseline(state)
        recent, lifetime = (
            step.counts().total(self._recent),
            widen(step.counts().counters, len(layout)),
        )
        firing = {layout.owner(s)[0].version for s in state[FIRING].any(axis=0).nonzero()[0]}

        @cache
        def donors(segment: Segment) -> list[Segment]:
            def rank(other: Segment) -> tuple[bool, int, int]:
                busy = (-int(c[ACTUAL, layout.columns[other]].sum()) for c in (recent, lifetime))
                return other.version in firing, next(busy), next(busy)

            return sorted((s for s in layout.versions[segment.groups] if s != segment), key=rank)

        for slot in slots.nonzero()[0].tolist():
            segment, name = layout.owner(slot)
            twins = (layout.slots[other].get(name) for other in donors(segment))
            twin = next((t for t in twins if t is not None and trials[:, t].any()), None)
            given = self._reference.get(segment.groups, {}).get(name)
            if new[0, slot] and twin is not None:
                seed = [trials[:, twin], errors[:, twin], state[SETTLES_AT, :, twin]]
            elif given and not state[ACCEPTED, 0, slot]:
                seed = [np.array(given[:HITS]), np.array(given[:HITS]) - given[HITS], np.zeros(2)]
            else:
                continue
            state[[GIVEN_TRIALS, GIVEN_ERRORS, SETTLES_AT], :, slot] = seed
        state[SEEDED, :, slots] = self._stamp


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
