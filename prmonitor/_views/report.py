"""The report: every segment's figures in one window, worst first, as JSON-ready values."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import cast

import msgspec
import numpy as np

from prmonitor._aggregate.accumulators.confusion import ConfusedPair, largest
from prmonitor._aggregate.inference import Estimated
from prmonitor._alerts.explain import how_often, labels, listed, where_errors_go
from prmonitor._alerts.rules.floor import Floor
from prmonitor._config.units import WindowSpec
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Floats, Ints
from prmonitor._events.time import rfc3339
from prmonitor._pipeline.snapshot import ModelSnapshot, Snapshot, WindowFigures
from prmonitor._stats.figures import EXACT, KINDS, UNKNOWN, Figure, Figures
from prmonitor._stats.metrics import ACTUAL, HITS, METRICS, PREDICTED, Worst
from prmonitor._views.schema import (
    RATIOS,
    Cell,
    ClassEstimate,
    ClassRow,
    Headline,
    Interval,
    Json,
    JudgeReport,
    OverallShown,
    SegmentReport,
    WorstMetric,
    segment_of,
)
from prmonitor._views.scores import add_scores

_OTHER_RATIOS = ("min_metric", "specificity", "negative_predictive_value")


def models_report(
    snapshot: Snapshot, spec: WindowSpec, now: int | None = None, confusions: int | None = None
) -> list[SegmentReport]:
    """One entry for each model, version and group. Given `now`, silent models drain."""
    most = snapshot.config.metrics.confusions if confusions is None else confusions
    found = (
        e for m in snapshot.models.values() for e in model_report(snapshot, m, spec, now, most)
    )
    return sorted(found, key=lambda entry: entry["rank"])


def report_parts(
    snapshot: Snapshot, spec: WindowSpec, now: int | None, wanted: str | None, most: int, head: Json
) -> Iterator[bytes]:
    """The report of one model or of all as JSON text, after the keys in `head`."""
    models = [model for name, model in snapshot.models.items() if wanted in (None, name)]
    found = (each for model in models for each in model_report(snapshot, model, spec, now, most))
    # As text at once, since as objects they are bulky.
    texts = [(entry["rank"], msgspec.json.encode(entry)) for entry in found]
    head = {"accepted": sum(model.pairs.events for model in models), "window": spec.name, **head}
    yield msgspec.json.encode(head)[:-1] + b',"models":['
    for place, (_, text) in enumerate(sorted(texts, key=lambda pair: pair[0])):
        yield b"," + text if place else text
    yield b"]}"


def model_report(
    snapshot: Snapshot, model: ModelSnapshot, spec: WindowSpec, now: int | None, confusions: int
) -> Iterator[SegmentReport]:
    """A segment that has had no label is listed only while it has predictions in the window."""
    found = entries(
        model.figures(spec, now), model.index.ids, confusions, snapshot.floor(model.name)
    )
    return (each for each in found if each["summary"] or segment_of(each) in model.newest)


def entries(
    figures: WindowFigures,
    segments: Iterable[Segment],
    confusions: int,
    floor: Floor | None,
    drawn: str | None = None,
) -> Iterator[SegmentReport]:
    """The class `drawn` gets its curves, or else the worst ones do."""
    confused = largest(figures.cells, figures.model.index, confusions)
    for segment in segments:
        decided = figures.decided(segment)
        entry, rows = _entry(segment, decided), class_rows(decided, figures.thresholds(segment))
        entry["confusions"] = cell_rows(confused.get(segment, ()))
        entry["summary"] = _summary(figures, segment, decided)
        # A class of the reference alone is listed if there is anything to say of it.
        own, said = len(figures.model.index.ids[segment]), ~np.isnan(decided.high[ACTUAL])
        entry["classes"] = [rows[at] for at in decided.order if at < own or said[at]]
        if unweighted := figures.unweighted(segment):
            for row, shown in zip(rows, _rows(_shown(unweighted)), strict=False):
                cast(Json, row)["unweighted"] = shown
        if figures.span and decided.plain.events:
            entry["span"] = {"from": rfc3339(figures.span[0]), "to": rfc3339(figures.span[1])}
        if estimated := figures.inference.estimate(segment):
            _add_estimate(entry, rows, estimated)
        if agreement := figures.inference.agreement(segment):
            entry["judge"] = cast(JudgeReport, agreement._asdict())
        if segment in figures.model.newest:
            add_scores(entry, figures, segment, decided, floor, drawn)
        yield entry


def leading(decided: Figures) -> Headline | None:
    if not (first := decided.headline):
        return None
    headline: Headline = {
        "class": first.name,
        "metric": first.metric,
        "value": first.value,
        "estimated": first.kind != "exact",
    }
    if first.value is None:
        headline["at_most"] = first.high
    return headline


def cell_rows(pairs: Iterable[ConfusedPair]) -> list[Cell]:
    return [{"actual": actual, "predicted": guess, "count": n} for actual, guess, n in pairs]


def worst_metric(worst: Worst | None, names: list[str]) -> WorstMetric | None:
    if not worst:
        return None
    return {"class": names[worst.place], "metric": worst.metric, "value": worst.value}


def class_rows(decided: Figures, thresholds: dict[str, Floats]) -> list[ClassRow]:
    metrics, width = decided.plain, len(decided.names)
    predicted, actual, hits = metrics.counts.tolist()
    shown, intervals = _shown(decided), metrics.intervals()
    for name in ("f1", "drift_ratio"):
        plain = np.array([getattr(metrics, name), *intervals[name]])
        shown[name] = _rows(_columns(*decided.combined(name, plain)))
    columns: dict[str, Sequence[object]] = {
        "class": decided.names,
        "true_positives": hits,
        "predicted": predicted,
        "actual": actual,
        **{name: _numbers(getattr(metrics, name)) for name in (*RATIOS, *_OTHER_RATIOS)},
        "intervals": _rows({name: _intervals(*ends) for name, ends in intervals.items()}),
        "figures": _rows(shown),
    }
    for name, own in thresholds.items():
        values = np.full((*own.shape[:-1], width), np.nan)
        values[..., : own.shape[-1]] = own
        if values.ndim == 1:
            columns[name] = _numbers(values)
        else:
            columns[name] = _rows(dict(zip(METRICS, map(_numbers, values), strict=True)))
    return cast(list[ClassRow], _rows(columns))


def _shown(decided: Figures) -> dict[str, Sequence[object]]:
    """By metric, each class's `Shown`."""
    ranks = decided.ranking.argsort().reshape(decided.kind.shape)
    numbers = np.array([decided.value, decided.low, decided.high])
    return {
        metric: _rows(
            {
                **_columns(decided.kind[at], numbers[:, at]),
                "reason": decided.reason[at].tolist(),
                "rank": ranks[at].tolist(),
                "biased": decided.biased[at].tolist(),
            }
        )
        for at, metric in enumerate(METRICS)
    }


def _columns(kinds: Ints, numbers: Floats) -> dict[str, Sequence[object]]:
    return {
        "kind": [KINDS[kind] for kind in kinds.tolist()],
        "value": _numbers(numbers[0]),
        "interval": _intervals(numbers[1], numbers[2]),
    }


def _entry(segment: Segment, decided: Figures) -> SegmentReport:
    metrics = decided.plain
    entry: SegmentReport = {
        "model": segment.model,
        "version": segment.version or None,
        "groups": dict(segment.groups),
        "events": metrics.events,
        "accuracy": metrics.accuracy,
        "macro_f1": metrics.macro_f1,
        "weighted_average": metrics.weighted_average,
        "worst": worst_metric(metrics.worst, decided.names),
        "worst_upper_bound": metrics.worst_upper_bound,
        "headline": leading(decided),
        "rank": list(decided.rank),
        "overall": cast(OverallShown, decided.overall._asdict()),
        "summary": None,
        "span": None,
        "classes": [],
        "confusions": [],
    }
    if metrics.weights is not None:
        entry["weight"] = metrics.weight
    if metrics.matches:
        entry["exact_match"], entry["micro"] = metrics.exact_match, metrics.micro
    return entry


def _summary(figures: WindowFigures, segment: Segment, decided: Figures) -> str | None:
    """The headline, and the first figure that is unknown."""
    first, sentences = decided.headline, []
    if first and first.kind == "exact":
        sentences.append(_of_exact(figures, segment, decided))
    elif first:
        at = "which is" if first.value is None else "at"
        sentences.append(f"The worst is {_subject(decided, first)}, {at} {first}.")
    if (decided.kind == UNKNOWN).any() and not (first and first.kind == "unknown"):
        unknown = next(each for each in decided.ranked() if each.kind == "unknown")
        others = int((decided.kind == UNKNOWN).sum()) - 1
        more = f", and {others:,} more of the figures," if others else ""
        subject = f"{unknown.metric.capitalize()} of {unknown.name}{more}"
        sentences.append(f"{subject} cannot be known, since {unknown.reason}.")
    return " ".join(sentences) or None


def _subject(decided: Figures, figure: Figure) -> str:
    weighted = "" if decided.plain.weights is None else "weighted "
    return f"{weighted}{figure.metric} of {figure.name}"


def _of_exact(figures: WindowFigures, segment: Segment, decided: Figures) -> str:
    side, place = divmod(int(decided.ranking[0]), len(decided.names))
    first, index, cells = decided.at(side, place), figures.model.index, figures.cells
    if first.value == 1:
        return "No class has an error." if (decided.kind == EXACT).all() else "No error is known."
    counts = decided.plain.counts[:, place].tolist()
    value, low, high = (_short(each or 0) for each in (first.value, first.low, first.high))
    out_of = labels(counts[side]) if side == ACTUAL else f"{counts[side]:,} predicted"
    sentence = f"The worst is {_subject(decided, first)}, at {value} ({low} to {high}, {out_of})."
    if (decided.kind[:, place] != EXACT).any():
        return sentence
    own = cells.actual if side == ACTUAL else cells.predicted
    errors = largest(cells.take(own == index.columns[segment][place]), index, 3).get(segment, [])
    wrong = counts[side] - counts[HITS]
    partners = [(c.predicted if side == ACTUAL else c.actual, c.events / wrong) for c in errors]
    often = (decided.plain.drift_ratio[place], 1) if counts[ACTUAL] else (counts[PREDICTED], 0)
    return f"{sentence} {how_often(*often)}{where_errors_go(side, partners, partners)}."


def _add_estimate(entry: SegmentReport, rows: list[ClassRow], estimated: Estimated) -> None:
    estimate = estimated.estimate
    columns: dict[str, Sequence[object]] = {
        "predictions": list(map(round, estimate.predictions.tolist())),
        "labelled": list(map(round, estimate.labelled[PREDICTED].tolist())),
        "audits_needed": [None if n is None else int(n) for n in _numbers(estimate.audits_needed)],
    }
    for name, values in estimate.figures.items():
        columns |= {
            name: _numbers(values),
            f"{name}_interval": _intervals(*estimate.intervals[name]),
        }
    for row, own in zip(rows, cast(list[ClassEstimate], _rows(columns)), strict=False):
        row["estimated"] = own
    entry["estimated"] = {
        "predictions": round(estimate.predictions.sum()),
        "labelled": round(estimate.labelled[PREDICTED].sum()),
        "accuracy": None if np.isnan(estimate.both[ACTUAL]).all() else estimate.accuracy,
        "worst": worst_metric(estimate.worst, estimate.names),
        "rests_on": estimated.rests_on,
        "note": _note(estimated),
    }


def _note(estimated: Estimated) -> str:
    estimate, sources = estimated.estimate, estimated.rests_on
    labelled, predictions = (
        round(estimate.labelled[PREDICTED].sum()),
        round(estimate.predictions.sum()),
    )
    if labelled >= predictions:
        return "Every prediction has its label, so the estimate is exact."
    if estimated.is_judges_view:
        return (
            "These figures are the judge's view. With no label from a person, they have no "
            "interval, and may be far from the truth."
        )
    scale = " The scores are on another scale than the reference's, so it is not used."
    if not sources:
        lack = (
            "." + scale
            if estimated.other_scale
            else ", and there is no reference to estimate from."
        )
        return f"No prediction has a label yet{lack}"
    words = {name: f"the {name}" for name in ("judge", "scores", "reference")}
    words["labels"] = labels(labelled)
    grounds = listed([words.get(source, source) for source in sources])
    note = f"The estimate for {predictions:,} predictions rests on {grounds}."
    if not labelled:
        note += " With none of them labelled, it cannot see a model that is wrong and sure."
    elif not (estimate.uses_earlier or estimate.unknown.all()):
        by = {"class": True, "verdict": estimated.judge, "score": estimate.uses_scores}
        alike = listed([name for name, used in by.items() if used])
        note += f" It takes the labels for a random sample of each predicted {alike}."
    if estimated.other_scale:
        note += scale
    elif np.isnan(estimate.both[ACTUAL]).all() and estimate.unidentified.any():
        note += f" Recall cannot be known, since {estimated.lack}."
        if not np.isnan(needed := estimate.audits_needed).all():
            at = int(np.where(np.isnan(needed), -1, estimate.counts[HITS]).argmax())
            note += (
                f" Labels for {needed[at]:,.0f} of them, picked at random, would give the recall "
                f"of {estimate.names[at]} to within 0.05."
            )
    return note


def _short(value: float) -> str:
    """As the page writes it: a class with errors never looks perfect, nor one with hits dead."""
    if 0 < value < 0.005 or 0.995 <= value < 1:
        return f"{min(max(value, 0.001), 0.999):.3f}"
    return f"{value:.2f}"


def _rows(columns: Mapping[str, Sequence[object]]) -> list[Json]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _intervals(low: Floats, high: Floats) -> list[Interval]:
    ends = zip(low.tolist(), high.tolist(), strict=True)
    return [None if math.isnan(one) else [one, other] for one, other in ends]


def _numbers(values: Floats) -> list[float | None]:
    return [None if math.isnan(value) else value for value in values.tolist()]
