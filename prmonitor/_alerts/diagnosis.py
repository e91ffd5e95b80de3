"""Why a class fell: its counts since the onset, set against those from before."""

from typing import NamedTuple

import numpy as np

from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.steps import Span, Stream
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._stats.metrics import ACTUAL, HITS, PREDICTED

UNDER, OVER, SWAPPED = "under-predicted", "over-predicted", "swapped"
MIX, UNCLEAR = "class mix shifted", "unclear"
LABELLING, NEW_CLASS, HEAVY = "labelling changed", "new class", "heavy events"
_ENOUGH_BEFORE = 30

Partners = list[tuple[str, float]]  # other classes and their shares of the errors, largest first


class Diagnosis(NamedTuple):
    cause: str
    missed_as: Partners
    mistaken_from: Partners


def diagnose(
    index: SeriesIndex, stream: Stream, span: Span, before: Ints | None, expected: float
) -> Diagnosis:
    """With too little from `before`, the class is held to `expected` on both metrics."""
    metric, series = stream
    columns = index.columns[index.key(series)[0]]
    place = int((columns == series).argmax())
    now = span.counts[:, columns].astype(np.float64)
    predicted, actual, hits = now[:, place]
    misses, mistakes = actual - hits, predicted - hits
    cells = span.cells
    missed_as = _partners(index, cells.predicted, cells.events, cells.actual == series, misses)
    mistaken = _partners(index, cells.actual, cells.events, cells.predicted == series, mistakes)

    usual = None if before is None else _usual(index, series, before)
    if usual is None:
        rate = min(max(1 - expected, 0.01), 0.99)
        more_misses = _excess(misses, actual, rate, np.inf, actual)
        more_mistakes = _excess(mistakes, predicted, rate, np.inf, predicted)
        mix_shifted = False
    else:
        was_predicted, was_actual, was_hits = usual[:, place]
        others, were_others = now[ACTUAL].sum() - actual, usual[ACTUAL].sum() - was_actual
        miss_rate = _rate(was_actual - was_hits, was_actual)
        mistake_rate = _rate(was_predicted - was_hits, were_others)
        more_misses = _excess(misses, actual, miss_rate, was_actual, actual)
        more_mistakes = _excess(mistakes, others, mistake_rate, were_others, predicted)
        mix_shifted = _shares_moved(now, usual) and _recalls_intact(now, usual)

    cause = UNCLEAR
    if more_misses and more_mistakes:
        if missed_as and mistaken and missed_as[0][0] == mistaken[0][0]:
            explained = (
                missed_as[0][1] * misses / more_misses,
                mistaken[0][1] * mistakes / more_mistakes,
            )
            cause = SWAPPED if min(explained) >= 0.6 else UNCLEAR
    elif more_misses:
        cause = UNDER
    elif mix_shifted and metric == PREDICTED:
        cause = MIX
    elif more_mistakes:
        cause = OVER
    return Diagnosis(cause, missed_as, mistaken)


def _usual(index: SeriesIndex, series: int, before: Ints) -> Floats | None:
    """The segment's own earlier counts or, for a new version, those of all versions."""
    segment = index.key(series)[0]
    if before[ACTUAL, series] >= _ENOUGH_BEFORE:
        return before[:, index.columns[segment]].astype(np.float64)
    places = {name: place for place, name in enumerate(index.ids[segment])}
    pooled = np.zeros((3, len(places) + 1))  # the last column is for classes that it lacks
    for other in index.versions[segment.groups]:
        targets = [places.get(name, -1) for name in index.ids[other]]
        pooled[:, targets] += before[:, index.columns[other]]
    return pooled[:, :-1] if pooled[ACTUAL, places[index.names[series]]] >= _ENOUGH_BEFORE else None


def _rate(errors: float, trials: float) -> float:
    return min((errors + 0.5) / (trials + 1), 1)  # a forgotten class takes its trials with it


def _excess(errors: float, trials: float, rate: float, known_from: float, volume: float) -> float:
    """The errors beyond that rate, or 0 unless they are both beyond chance and worth naming."""
    excess = errors - trials * rate
    variance = trials * rate * (1 - rate) * (1 + trials / max(known_from, 1))
    return excess if excess > max(3 * np.sqrt(variance), 0.05 * volume) else 0.0


def _shares_moved(now: Floats, usual: Floats) -> bool:
    known = (now[ACTUAL] + usual[ACTUAL]) > 0
    now, usual = now[:, known], usual[:, known]
    events, earlier = now[ACTUAL].sum(), usual[ACTUAL].sum()
    expected = (usual[ACTUAL] + 0.5) * events / earlier
    change = np.abs(np.sqrt(now[ACTUAL] + 0.375) - np.sqrt(expected + 0.375))  # so 2·change is z
    needed = 3 + np.log10(len(expected))
    sure = 2 * change > needed * np.sqrt(1 + events / earlier)
    return bool((sure & (np.abs(now[ACTUAL] - expected) > 0.2 * expected)).any())


def _recalls_intact(now: Floats, usual: Floats) -> bool:
    rates = (usual[ACTUAL] - usual[HITS] + 0.5) / (usual[ACTUAL] + 1)
    excess = (now[ACTUAL] - now[HITS] - now[ACTUAL] * rates).sum()
    variances = now[ACTUAL] * rates * (1 - rates) * (1 + now[ACTUAL] / (usual[ACTUAL] + 1))
    return bool(excess <= max(3 * np.sqrt(variances.sum()), 0.03 * now[ACTUAL].sum()))


def _partners(index: SeriesIndex, ids: Ints, sizes: Ints, chosen: Bools, errors: float) -> Partners:
    rows = np.flatnonzero(chosen)
    named = zip((index.names[s] for s in ids[rows]), sizes[rows].tolist(), strict=True)
    largest = sorted(named, key=lambda pair: (-pair[1], pair[0]))[:3]
    return [(name, events / max(errors, 1)) for name, events in largest]
