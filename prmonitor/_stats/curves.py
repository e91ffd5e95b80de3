"""What one class's histogram says of its scores: how they rank, and how true they are."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from prmonitor._events.columns import Floats
from prmonitor._stats.histogram import EVENTS, LOSS, POSITIVES, SCORES, Bins, lowest_score
from prmonitor._stats.metrics import ACTUAL, PREDICTED

# Whose scores they are: every event's, or only those of the class's own predictions.
Among = Literal["events", "predictions"]
FIGURES = ("roc_auc", "average_precision", "calibration_error", "log_loss")  # of a `Curve`


class Threshold(NamedTuple):
    threshold: float
    precision: float
    recall: float


@dataclass(frozen=True)
class Curve:
    bins: Bins  # of one line, and not empty
    among: Among
    probabilities: bool

    @cached_property
    def tradeoff(self) -> Floats:
        """Precision and recall, were the class predicted from each bin up."""
        above = self.bins.sums[: POSITIVES + 1, ::-1].cumsum(axis=1)[:, ::-1]
        positives = above[POSITIVES, 0] or np.nan
        return np.array([above[POSITIVES] / above[EVENTS], above[POSITIVES] / positives]).clip(0, 1)

    @property
    def separation(self) -> float | None:
        """The chance that a positive outscores a negative."""
        events, positives = self.bins.sums[: POSITIVES + 1]
        negatives = events - positives
        if min(positives.sum(), negatives.sum()) <= 1e-12 * events.sum():
            return None
        beaten = positives @ (negatives.cumsum() - negatives / 2)
        return min(float(beaten / positives.sum() / negatives.sum()), 1)

    @property
    def tied(self) -> float:
        """The share of pairs of a positive and a negative that lie in one bin."""
        events, positives = self.bins.sums[: POSITIVES + 1]
        pairs = positives.sum() * (events - positives).sum()
        return float(positives @ (events - positives) / pairs) if pairs > 0 else 0

    def could_decide(self, recall: float | None, specificity: float | None) -> bool:
        """Under any threshold, every hit outscores every true negative."""
        least = (recall or 0) * (specificity or 0)  # which may be NaN
        return not (self.roc_auc is not None and self.roc_auc < least - 0.1)

    @property
    def roc_auc(self) -> float | None:
        return self.separation if self.among == "events" else None

    @property
    def average_precision(self) -> float | None:
        positives = self.bins.sums[POSITIVES]
        if self.among != "events" or positives.sum() <= 0:
            return None
        return float(self.tradeoff[PREDICTED] @ positives / positives.sum())

    @cached_property
    def tenths(self) -> Floats:
        """The sums, for each tenth of probability that has any."""
        sums = self.bins.sums
        tenth = (10 * sums[SCORES] / sums[EVENTS] + 1e-6).astype(np.int64).clip(0, 9)
        tenths = np.array([np.bincount(tenth, row) for row in sums])
        return tenths.compress(tenths[EVENTS] > 0, axis=1)

    @property
    def calibration_error(self) -> float | None:
        if not self.probabilities:
            return None
        gaps = np.abs(self.tenths[SCORES] - self.tenths[POSITIVES])
        return float(gaps.sum() / self.tenths[EVENTS].sum())

    @property
    def log_loss(self) -> float | None:
        sums = self.bins.sums
        return float(sums[LOSS].sum() / sums[EVENTS].sum()) if self.probabilities else None

    def threshold(self, at: int) -> Threshold:
        """In as few digits as still divide that bin from the one below."""
        below, start = self.bins.bin[[max(at - 1, 0), at]]
        width = 1 << self.bins.level
        low, edge, high = lowest_score(np.array([below + width, start, start + width])).tolist()
        low, high = min(low, edge) - (high - edge) / 16, edge + (high - edge) / 16
        rounded = (
            float(f"{each:.{n}g}") for n in range(1, 17) for each in (edge, (low + edge) / 2)
        )
        value = next((each for each in rounded if low <= each <= high), edge)
        return Threshold(value, *self.tradeoff[:, at].tolist())

    def restoring(self, metric: int, target: float) -> Threshold | None:
        """The threshold that brings the metric to the target, and keeps the other highest."""
        meets = (self.tradeoff[metric] >= target) & (self.tradeoff[ACTUAL] > 0)
        if metric == ACTUAL:
            meets[0] = False  # to predict the class for every event is no advice
        if not meets.any():
            return None
        best = np.lexsort((self.tradeoff[metric], np.where(meets, self.tradeoff[1 - metric], -1)))
        return self.threshold(int(best[-1]))
