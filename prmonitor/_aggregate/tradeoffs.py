"""What each threshold would do to all of a class's predictions, whichever of them got labels."""

from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from prmonitor._aggregate.accumulators.scores import Curves, confidence_bins
from prmonitor._aggregate.inference import Inference
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats
from prmonitor._events.time import DAY
from prmonitor._stats.curves import Curve
from prmonitor._stats.figures import EXACT, UNKNOWN, Figures
from prmonitor._stats.histogram import EVENTS, POSITIVES, SCORES, WIDEST, Bins, merged
from prmonitor._stats.metrics import PREDICTED


class Tradeoff(NamedTuple):
    curve: Curve
    estimated: bool
    flagged: Floats  # the predictions from each of its bins up; NaN if that is not known
    days: float | None  # that they were made in


class Tradeoffs:
    def __init__(self, inference: Inference, curves: Curves) -> None:
        self._inference, self._curves = inference, curves

    def of(
        self, segment: Segment, place: int, labelled: Curve, figures: Figures
    ) -> Tradeoff | None:
        """Of the class at that place. None where its labels mislead, and nothing can mend that."""
        if (figures.kind[:, place] == UNKNOWN).any():
            return None
        curve, estimate = labelled, figures.estimate
        exact = bool((figures.kind[:, place] == EXACT).all())
        if not exact and estimate and len(estimate.strata):

            def error_rates(line: int, bins: Bins) -> Floats:
                strata = estimate.strata.searchsorted(bins.bin >> WIDEST << WIDEST)
                rates: Floats = estimate.error_rates[line, strata]
                return rates

            if bins := self._of_two(self._weighted, segment, place, error_rates):
                curve = Curve(bins, "events", labelled.probabilities)
        if curve is labelled and figures.biased[:, place].any():
            return None
        counted = self._of_two(self._counted, segment, place, lambda line, bins: 0 * bins.sums[0])
        scale = 1.0
        if not counted:
            counted, labels = labelled.bins, figures.plain.counts[PREDICTED].sum()
            scale = self._inference.predictions(segment).sum() / max(labels, 1)
            scale = np.nan if self._inference.has_weights else scale
        above = np.append(counted.sums[EVENTS, ::-1].cumsum()[::-1], 0) * scale
        return Tradeoff(
            curve, not exact, above[counted.bin.searchsorted(curve.bins.bin)], self._days
        )

    def _of_two(
        self, bins: Bins, segment: Segment, place: int, error_rates: Callable[[int, Bins], Floats]
    ) -> Bins | None:
        """All predictions by one class's score, which their own give if there are two classes."""
        ids = self._inference.model.index.ids[segment]
        lines = [bins.take(bins.line == series) for series in ids.values()]
        if len(lines) != 2 or not any(len(each.bin) for each in lines):
            return None
        # Whose score each line holds: the positive class's, or else its own as the winner's.
        if (positive := self._curves.positive(segment)) in ids:
            owners = [list(ids).index(positive)] * 2
        elif not all(each.are_probabilities for each in lines):
            return None
        elif all((each.bin >= 0).all() for each in lines):
            owners = [0, 1]
        else:
            means = [each.sums[SCORES].sum() / (each.sums[EVENTS].sum() or 1) for each in lines]
            owners = [int(np.argmax(means))] * 2
        parts = []
        for line, (own, owner) in enumerate(zip(lines, owners, strict=True)):
            wrong, sums = error_rates(line, own), own.sums.copy()
            sums[POSITIVES] = sums[EVENTS] * (1 - wrong if line == owner else wrong)
            part = own._replace(sums=sums)
            parts.append(part if owner == place else part.mirrored())
        return merged(parts)

    @cached_property
    def _days(self) -> float | None:
        dated = [time for a in self._inference.buckets[0] for time in (a.first, a.last) if time]
        return (max(dated) - min(dated)) / DAY or None if dated else None

    @cached_property
    def _weighted(self) -> Bins:
        return self._bins(weighted=True) if self._inference.has_weights else self._counted

    @cached_property
    def _counted(self) -> Bins:
        return self._bins(weighted=False)

    def _bins(self, *, weighted: bool) -> Bins:
        made, limits = self._inference.buckets[0], self._inference.model.config.limits
        return confidence_bins(made, limits, weighted=weighted).readable()
