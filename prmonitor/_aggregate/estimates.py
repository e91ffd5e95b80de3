"""How far a model's predictions are labelled, and the estimates that make up for the rest."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from prmonitor._aggregate.accumulators.scores import Confidence
from prmonitor._aggregate.accumulators.weights import Weights
from prmonitor._aggregate.aggregate import Aggregate, Rows
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import Reference, Stratifier
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._aggregate.windows import Counts, Window
from prmonitor._config.schema import Config
from prmonitor._config.units import WindowSpec
from prmonitor._events.batch import CORRECTION, DEFAULTED, Segment
from prmonitor._events.columns import Ints
from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND
from prmonitor._stats.estimate import Estimate, estimate
from prmonitor._stats.metrics import NO_COUNTS, add

DELAY_BOUNDS = [SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR]
DELAY_BOUNDS += [days * DAY for days in (1, 2, 3, 7, 14, 30, 90)]
_RECENT = 0.01  # the weight of each label in the recent delay


class Labelling(Struct, frozen=True):
    """How many of a model's predictions have had a first label, and how soon."""

    counts: Ints = NO_COUNTS[:2]  # by predicted series: those with a real label, and the default
    delays: Ints = np.zeros(len(DELAY_BOUNDS) + 1, np.int64)  # a histogram
    delay_sum: float = 0  # seconds
    recent_delay: float | None = None  # milliseconds, over about the last hundred labels

    def plus(self, pairs: Rows) -> "Labelling":
        assert pairs.kind is not None
        first, default = pairs.kind & CORRECTION == 0, pairs.kind & DEFAULTED > 0
        counts = np.zeros((2, len(pairs.index) + 1), np.int64)
        np.add.at(counts, (default.astype(np.int64), pairs.predicted), pairs.count * first)
        counts = add(self.counts, counts[:, :-1])
        real = first & ~default & (pairs.events > 0)
        if pairs.delay is None or not real.any():
            return Labelling(counts, self.delays, self.delay_sum, self.recent_delay)
        delay, events, delays = pairs.delay[real], pairs.count[real], self.delays.copy()
        np.add.at(delays, np.searchsorted(DELAY_BOUNDS, delay), events)
        before = delay[0] if self.recent_delay is None else self.recent_delay
        weights = _RECENT * (1 - _RECENT) ** np.arange(len(delay))[::-1]
        recent = float(before + weights @ (delay - before))
        return Labelling(counts, delays, self.delay_sum + float(events @ (delay / SECOND)), recent)


class Estimated(NamedTuple):
    estimate: Estimate
    learned_from: str  # "reference" or "earlier labels", if it uses anything from before

    @property
    def rests_on(self) -> list[str]:
        sources = {
            "labels": self.estimate.in_hand.any(),
            "scores": self.estimate.uses_scores,
            self.learned_from: self.estimate.uses_earlier,
        }
        return [source for source, used in sources.items() if used]


@dataclass(frozen=True)
class Estimator:
    """Lays a model's predictions, their labels, and what is known from before over a window."""

    config: Config
    index: SeriesIndex
    predictions: Counts
    pairs: Counts
    labelling: Labelling
    reference: Reference
    unbiased: bool  # whether young labels are like the rest
    mature: Blocks  # the pairs whose predictions are old enough for their labels to be

    def over(self, spec: WindowSpec, now: int | None) -> Callable[[Segment], Estimated | None]:
        """The function gives None for a segment with no predictions in the window."""
        window = self.predictions.window(spec, now)
        made, pairs = list(window.buckets.values()), self.pairs.windows[spec.key].buckets
        # Weights already stand for what was not sampled.
        if self.config.multilabel or any(Weights in a.parts for a in (*made, *pairs.values())):
            return lambda segment: None
        if self._is_aligned(window):
            in_hand = [each for bucket, each in pairs.items() if bucket >= window.first]
            wanted = not self.unbiased or any(Confidence in each.parts for each in made)
            before = self.mature_pairs(window.start) if wanted and not spec.by_events else []
        elif self.pairs.events == self.predictions.events:  # every label is in
            made = in_hand = list(self.pairs.window(spec, now).buckets.values())
            before = []
        else:
            in_hand, before = [], list(pairs.values()) if self.unbiased else self.mature_pairs()
        predictions, labelled, earlier = (
            Stratifier(each, self.index, self.config.limits) for each in (made, in_hand, before)
        )

        def of(segment: Segment) -> Estimated | None:
            own = predictions.of([segment])
            if not own.counts.any():
                return None
            known, source = earlier.of([segment]), "earlier labels"
            given = self.reference.strata(segment)
            if given.counts.any() and (len(given.strata) or not len(known.strata)):
                known, source = given, "reference"
            found = estimate(own, labelled.of([segment]), known, unbiased=self.unbiased)
            return Estimated(found, source)

        return of

    def mature_pairs(self, before: int | None = None) -> list[Aggregate]:
        """Those whose labels are an unbiased sample, up to a time."""
        if self.mature:
            later = [*(block.start for block in self.mature[1:]), self.pairs.watermark]
            ends = zip(self.mature, later, strict=True)
            return [block.aggregate for block, end in ends if before is None or end < before]
        if not self.unbiased:
            return []
        longest = self.pairs.windows[self.config.longest_window.key]
        held = longest.buckets.items()
        return [each for at, each in held if before is None or longest.start_of(at + 1) <= before]

    def _is_aligned(self, window: Window) -> bool:
        """Whether a pair shares a bucket with its prediction, or both windows still hold all."""
        if window.spec.by_events:
            return window.start <= 0
        return not self.config.join or self.config.join.place_at == "prediction"
