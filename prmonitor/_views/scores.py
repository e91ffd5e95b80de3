"""What the scores say, as parts of the report."""

from collections.abc import Iterator, Mapping
from typing import cast

import numpy as np

from prmonitor._aggregate.tradeoffs import Tradeoff
from prmonitor._alerts.explain import advice
from prmonitor._alerts.rules.floor import Floor
from prmonitor._events.batch import Segment
from prmonitor._pipeline.snapshot import WindowFigures
from prmonitor._stats.curves import FIGURES, Curve, Threshold
from prmonitor._stats.figures import Figures
from prmonitor._stats.histogram import EVENTS, POSITIVES, SCORES, lowest_score
from prmonitor._stats.metrics import ACTUAL, HITS, METRICS
from prmonitor._views.schema import ClassRow, Json, SegmentReport

_BARS, _THRESHOLDS, _DRAWN_CLASSES = 20, 40, 50
_TOP_ONLY = (
    "Only the predicted class's score is known, so there is no ROC AUC or average precision, "
    "and calibration is that of each class's own predictions."
)
_NAME_THE_CLASS = (
    "If the score is always that of one class, these figures are wrong: name it with "
    "--positive-class, or `positive_class`."
)
_MANY_TIES = 0.02
_RANKS_ONLY = "The scores are not probabilities, so there is no calibration error or log loss."
_UNEVEN = "The labelled events are no even sample, which skews these figures."


def add_scores(
    entry: SegmentReport,
    figures: WindowFigures,
    segment: Segment,
    decided: Figures,
    floor: Floor | None,
    drawn: str | None,
) -> None:
    """To a segment's entry. A positive class gets curves, and so does `drawn` or else the worst."""
    curves, tradeoffs = figures.curves, figures.tradeoffs
    if not (curves and tradeoffs):
        return
    own, positive = curves.of(segment), curves.positive(segment)
    rows = (row for row in entry["classes"] if row["class"] == positive and positive in own)
    decides = all(own[r["class"]].could_decide(r["recall"], r["specificity"]) for r in rows)
    unreadable = curves.unreadable(segment)
    if own or unreadable:
        notes = [*_notes(own, len(entry["classes"]), None if decides else positive, unreadable)]
        if decided.biased.any():
            notes.append(_UNEVEN)
        entry["scores"] = _overall(own, positive, unreadable) | {"note": " ".join(notes) or None}
    for place, row in enumerate(entry["classes"]):
        if not (curve := own.get(name := row["class"])):
            continue
        wanted = name == positive or (place < _DRAWN_CLASSES if drawn is None else name == drawn)
        cast(Json, row).update(_of_class(curve, drawn=wanted))
        if not wanted or curve.average_precision is None:
            continue
        if not (tradeoff := tradeoffs.of(segment, decided.names.index(name), curve, decided)):
            continue
        row["thresholds"] = _thresholds(tradeoff)
        if name == positive and decides:
            given = figures.model.reference.get(segment.groups, {}).get(name)
            targets = _missed_targets(row, floor.of(name) if floor else 0, given)
            row["advice"] = [_advice(tradeoff, name, *target) for target in targets]


def _advice(tradeoff: Tradeoff, name: str, metric: int, target: float) -> Json:
    found, message = advice(tradeoff.curve, name, metric, target)
    message += " That is an estimate for all predictions." if tradeoff.estimated else ""
    figures = found._asdict() if found else dict.fromkeys(Threshold._fields)
    return {"metric": METRICS[metric], "target": target, **figures, "message": message}


def _missed_targets(
    row: ClassRow, floor: float, given: tuple[int, int, int] | None
) -> Iterator[tuple[int, float]]:
    """The floor if a metric is under it, or else the baseline if it is surely under that."""
    for index, metric in enumerate(METRICS):
        usual = given[HITS] / given[index] if given and given[index] else 0
        usual = row.get("baseline", {}).get(metric) or usual
        value, ends = row["figures"][metric]["value"], row["figures"][metric]["interval"]
        if value is not None and value < floor:
            yield index, floor
        elif ends and ends[1] < usual:
            yield index, usual


def _notes(
    curves: Mapping[str, Curve], classes: int, disowned: str | None, unreadable: int
) -> Iterator[str]:
    first = next(iter(curves.values()), None)
    if first and first.among == "predictions":
        yield _TOP_ONLY
        if classes == 2:
            yield _NAME_THE_CLASS
    elif (tied := max(curve.tied for curve in curves.values()) if first else 0) > _MANY_TIES:
        yield (
            "Scores that are equal, or too close to tell apart, count as ties. ROC AUC could "
            f"differ by up to {tied / 2:.3f} if they are not equal."
        )
    if first and not first.probabilities:
        yield _RANKS_ONLY
    if disowned:
        yield (
            f"The scores rank {disowned} far worse than its predictions do, so they may be "
            "another class's, or the predicted class's; if so, change or unset the positive class."
        )
    if unreadable:
        yield f"{unreadable:,} of the scores could not be read; their events still count."


def _overall(curves: Mapping[str, Curve], positive: str | None, unreadable: int) -> Json:
    first = next(iter(curves.values()), None)
    return {
        "among": first and first.among,
        "probabilities": first and first.probabilities,
        "positive_class": positive,
        "unreadable": unreadable,
    }


def _of_class(curve: Curve, drawn: bool) -> Json:
    figures: Json = {name: getattr(curve, name) for name in FIGURES}
    if curve.among == "predictions":
        figures["confidence_auc"] = curve.separation
    if drawn and curve.probabilities:
        events, positives, scores = curve.tenths[: SCORES + 1].tolist()
        figures["reliability"] = [
            {"score": score / n, "observed": positive / n, "events": n}
            for n, positive, score in zip(events, positives, scores, strict=True)
        ]
    if drawn:
        figures["distribution"] = _distribution(curve)
    return figures


def _distribution(curve: Curve) -> Json:
    bins = curve.bins
    if curve.probabilities:
        scores, span = bins.sums[SCORES] / bins.sums[EVENTS], (0.0, 1.0)
    else:
        scores = lowest_score(bins.bin).clip(-1e100, 1e100)
        span = scores[0], scores[-1] + 1e-9 * max(abs(scores[-1]), 1)
    edges = np.linspace(*span, _BARS + 1)
    bar = (edges.searchsorted(scores + 1e-9, "right") - 1).clip(0, _BARS - 1)
    events, positives = (np.bincount(bar, row, _BARS) for row in bins.sums[: POSITIVES + 1])
    return {
        "edges": edges.round(12).tolist(),
        "positives": positives.tolist(),
        "negatives": (events - positives).clip(min=0).tolist(),
    }


def _thresholds(tradeoff: Tradeoff) -> list[Json]:
    """Spread along the curve of precision against recall."""
    curve, estimated, flagged, days = tradeoff
    length = np.abs(np.diff(curve.tradeoff, prepend=curve.tradeoff[:, :1])).sum(axis=0).cumsum()
    places = np.unique(length.searchsorted(np.linspace(0, length[-1], _THRESHOLDS)))
    places = places[curve.tradeoff[ACTUAL, places] > 0]
    counts = [None if np.isnan(each) else round(each) for each in flagged[places].tolist()]
    return [
        {
            **curve.threshold(at)._asdict(),
            "flagged": count,
            "flagged_per_day": count / days if days and count is not None else None,
            "estimated": estimated,
        }
        for at, count in zip(places.tolist(), counts, strict=True)
    ]
