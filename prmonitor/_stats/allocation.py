"""How to share labels among strata: in proportion to their size and their standard deviation.

That is Neyman's allocation (Cochran, Sampling Techniques, 1977), for the summed variance of every
class's precision and recall.
"""

import numpy as np

from prmonitor._events.columns import Floats, Ints
from prmonitor._stats.histogram import WIDEST, lowest_score

# Scores of about 0.7, 0.9, 0.97 and 0.998, and their mirror images. Each is an edge of the
# estimators' strata, so that labels are a random sample within every one of those.
_EDGES = lowest_score(np.array([-10, -8, -6, -3, 3, 6, 8, 10]) << WIDEST)
UNSCORED = len(_EDGES) + 1
# By band: the rate of errors, or of hits where that is lower, until labels show it.
_DOUBT = np.array([0.002, 0.01, 0.06, 0.2, 0.4, 0.2, 0.06, 0.01, 0.002, 0.1])
UNJUDGED, AGREED, DISPUTED = range(3)
_ODDS = np.array([1, 1 / 6, 6])  # by what the judge said, the factor on the odds of an error
_PRIOR_LABELS = 30
_EVEN = 0.2  # of the labels go evenly to all predictions, in case the scores mislead


def bands(scores: Floats) -> Ints:
    """Scores that are missing, or are no probabilities, have a band of their own."""
    return np.where(abs(scores - 0.5) <= 0.501, _EDGES.searchsorted(scores, "right"), UNSCORED)


def shares(segment: Ints, series: Ints, band: Ints, verdict: Ints, counts: Floats) -> Floats:
    """Each stratum's part of all labels. `counts` has its predictions, labels and errors."""
    size, labels, errors = counts.clip(min=0)
    odds = np.minimum(_DOUBT[band] / (1 - _DOUBT[band]) * _ODDS[verdict], 1)
    variance = odds / (1 + odds) ** 2
    # A stratum leans on those of other classes that have the same band and verdict.
    squares = (errors * (labels - errors) / labels.clip(min=1)).clip(min=0)
    alike = (segment * len(_DOUBT) + band) * len(_ODDS) + verdict
    for own, seen in ((_summed(squares, alike), _summed(labels, alike)), (squares, labels)):
        variance = (own + _PRIOR_LABELS * variance) / (seen + _PRIOR_LABELS)
    # An error costs its class's precision, and the recall of another, taken by its size. That is a
    # guess, which at its full weight would leave a rare class's own predictions with few labels.
    of_class, of_segment = (_summed(size, each).clip(min=1) for each in (series, segment))
    others = (_summed(size / of_class**2, segment) - 1 / of_class).clip(min=0)
    cost = np.sqrt(1 / of_class**2 + others / (of_segment - of_class).clip(min=1)) / of_class
    best = size * np.sqrt(variance * cost)
    result: Floats = (1 - _EVEN) * best / (best.sum() or 1) + _EVEN * size / (size.sum() or 1)
    return result


def _summed(values: Floats, groups: Ints) -> Floats:
    """For each value, the sum of its group."""
    return np.bincount(groups, values)[groups].astype(np.float64)
