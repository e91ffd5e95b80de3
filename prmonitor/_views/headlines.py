"""The worst metric and accuracy of many segments."""

from collections.abc import Iterator, Sequence

import numpy as np

from prmonitor._measures.confusion import ACTUAL, HITS, METRICS
from prmonitor._measures.metrics import ClassMetrics, Worst, shared_z, wilson
from prmonitor._views.report import Json


def headlines(segments: Sequence[ClassMetrics]) -> Iterator[tuple[Worst | None, Json]]:
    """Plain counts are taken side by side, which halves the cost of polling 100 models."""
    plain = _side_by_side([each for each in segments if _is_plain(each)])
    return (next(plain) if _is_plain(each) else _alone(each) for each in segments)


def _is_plain(scores: ClassMetrics) -> bool:
    return scores.weights is None and not scores.matches and scores.events > 0


def _alone(scores: ClassMetrics) -> tuple[Worst | None, Json]:
    names = "events", "accuracy", "worst_upper_bound", *["exact_match"] * bool(scores.matches)
    return scores.worst, {name: getattr(scores, name) for name in names}


def _side_by_side(segments: list[ClassMetrics]) -> Iterator[tuple[Worst, Json]]:
    widths = [each.counts.shape[1] for each in segments]
    starts = np.cumsum(widths) - widths
    whole = ClassMetrics(np.concatenate([each.counts for each in segments], axis=1))
    trials, owner = whole.counts[:HITS], np.repeat(np.arange(len(widths)), widths)
    worst = whole.order[owner[whole.order].argsort(kind="stable")][starts]
    values, sums = whole.min_metric[worst], np.add.reduceat(whole.counts, starts, axis=1)
    streams = np.add.reduceat(np.count_nonzero(trials, axis=0), starts)
    z = np.repeat([shared_z(number) for number in streams.tolist()], widths)
    bounds = np.fmin.reduceat(np.fmin(*wilson(whole.counts[HITS], trials, z)[1]), starts)
    columns = (
        worst - starts,
        whole.recall[worst] == values,
        values,
        sums[ACTUAL],
        sums[HITS],
        bounds,
    )
    for place, is_recall, value, events, hits, bound in zip(
        *(c.tolist() for c in columns), strict=True
    ):
        figures = {"events": events, "accuracy": hits / events, "worst_upper_bound": bound}
        yield Worst(place, METRICS[is_recall], value), figures
