"""How far a model's predictions are labelled, and what estimates of the rest can draw on."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.verdicts import NO_VERDICTS, Verdicts
from prmonitor._aggregate.aggregate import Aggregate, Rows, moved_sums
from prmonitor._aggregate.lookback import Blocks
from prmonitor._aggregate.reference import Reference
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._aggregate.windows import Counts
from prmonitor._config.schema import Config
from prmonitor._events.batch import CORRECTION, DEFAULTED
from prmonitor._events.columns import Ints
from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND
from prmonitor._stats.judge import NONE
from prmonitor._stats.metrics import NO_COUNTS, PREDICTED, add

DELAY_BOUNDS = [SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR]
DELAY_BOUNDS += [days * DAY for days in (1, 2, 3, 7, 14, 30, 90)]
_KEPT = 0.99  # of a label's weight in the recent delay, at each later one


class Labelling(Struct, frozen=True):
    """How many of a model's predictions have had a first label, and how soon."""

    counts: Ints = NO_COUNTS[:2]  # by predicted series: those with a real label, and the default
    delays: Ints = np.zeros(len(DELAY_BOUNDS) + 1, np.int64)  # a histogram
    delay_sum: float = 0  # seconds
    recent_delay: float | None = None  # milliseconds, over about the last hundred labels
    verdicts: Verdicts | None = None  # on all predictions so far

    def plus(self, pairs: Rows) -> "Labelling":
        assert pairs.kind is not None
        first, default = pairs.kind & CORRECTION == 0, pairs.kind & DEFAULTED > 0
        counts = np.zeros((2, len(pairs.index) + 1), np.int64)
        np.add.at(counts, (default.astype(np.int64), pairs.predicted), pairs.count * first)
        counts = add(self.counts, counts[:, :-1])
        real = first & ~default & (pairs.events > 0)
        if pairs.delay is None or not real.any():
            return replace(self, counts=counts)
        delay, events, delays = pairs.delay[real], pairs.count[real], self.delays.copy()
        np.add.at(delays, np.searchsorted(DELAY_BOUNDS, delay), events)
        # What each later label leaves of the weight, with the earlier ones as a first entry.
        kept = _KEPT ** np.append(self.delays.sum(), events)[::-1].cumsum()[::-1]
        weights = np.diff(kept, append=1)
        recent = float(weights @ np.append(self.recent_delay or 0, delay) / weights.sum())
        delay_sum = self.delay_sum + float(events @ (delay / SECOND))
        return Labelling(counts, delays, delay_sum, recent, self.verdicts)

    @property
    def has_verdicts(self) -> bool:
        return bool(self.verdicts and (self.verdicts.strata[0] != NONE).any())

    def with_verdicts(self, predictions: Rows) -> "Labelling":
        if not (new := Verdicts.of(predictions)):
            return self
        return replace(self, verdicts=(self.verdicts or NO_VERDICTS).plus(new, predictions.limits))

    def moved(self, to: Ints, aliases: Mapping[str, str]) -> "Labelling":
        verdicts = self.verdicts and self.verdicts.moved(to).renamed(aliases)
        return replace(self, counts=moved_sums(self.counts, to), verdicts=verdicts)


@dataclass(frozen=True)
class Estimator:
    """A model's predictions, their labels, and what is known from before."""

    config: Config
    index: SeriesIndex
    predictions: Counts
    pairs: Counts
    labelling: Labelling
    reference: Reference
    unbiased: bool  # whether young labels are like the rest
    mature: Blocks  # the pairs whose predictions are old enough for their labels to be

    @property
    def only_corrections(self) -> bool:
        """Whether it looks as if only wrong predictions get a label."""
        _, labels, hits = self.pairs.counters.sum(axis=1).tolist()
        few = self.pairs.events < self.predictions.events / 2
        return bool(labels and (not hits or (few and hits < 0.1 * labels)))

    @property
    def totals(self) -> tuple[int, int]:
        """The predictions so far, and those of them that have had a real label."""
        return int(self.predictions.counters[PREDICTED].sum()), int(self.labelling.counts[0].sum())

    def delay_since(self, totals: tuple[int, int]) -> float | None:
        """Of recent labels, if since those `totals` they have come for most predictions."""
        predictions, labelled = np.subtract(self.totals, totals).tolist()
        return (self.labelling.recent_delay or 0) if labelled > predictions / 2 else None

    def mature_pairs(self, before: int | None = None) -> list[Aggregate]:
        """Those whose labels are an unbiased sample, up to a time."""
        if self.mature:
            later = [*(block.start for block in self.mature[1:]), self.pairs.watermark]
            ends = zip(self.mature, later, strict=True)
            return [block.aggregate for block, end in ends if before is None or end < before]
        longest = self.pairs.windows[self.config.longest_window.key]
        if not self.unbiased:
            waiting = self.waiting_from(longest.spec.key)
            return [each for at, each in longest.buckets.items() if at < waiting]
        held = longest.buckets.items()
        return [each for at, each in held if before is None or longest.start_of(at + 1) <= before]

    def waiting_from(self, key: str) -> int:
        """The first bucket of that window in which a prediction lacks its label."""
        made, pairs = self.predictions.windows[key], self.pairs.windows[key].buckets
        for at, each in sorted(made.buckets.items()):
            labelled = pairs[at].counts[PREDICTED].sum() if at in pairs else 0
            if labelled < each.counts[PREDICTED].sum():
                return at
        return max(made.buckets, default=made.first) + 1
