"""An estimate as part of the report: its figures, what it rests on, and when it is the headline."""

import math
from typing import Any

import numpy as np

from prmonitor._alerts.sentence import labels
from prmonitor._core.estimates import Estimated
from prmonitor._measures.confusion import HITS, METRICS, PREDICTED
from prmonitor._measures.estimate import Estimate

Json = dict[str, Any]


def add_estimate(entry: Json, estimated: Estimated) -> None:
    """To a segment's entry, which must list each of its classes."""
    estimate, rows = estimated.estimate, {row["class"]: row for row in entry["classes"]}
    listed = [rows.get(name, {}) for name in estimate.names]
    plain = np.array([[row.get(metric) for row in listed] for metric in METRICS], float)
    believed, ends = estimate.overrules(plain).T.tolist(), estimate.intervals
    audits = estimate.audits_needed
    for at, row in enumerate(listed):
        row["estimated"] = own = {
            "predictions": round(estimate.counts[PREDICTED, at]),
            "labelled": round(estimate.in_hand[PREDICTED, at]),
            "believed": [name for name, so in zip(METRICS, believed[at], strict=True) if so],
            "audits_needed": None if math.isnan(audits[at]) else int(audits[at]),
        }
        for name, values in estimate.figures.items():
            known = not math.isnan(values[at])
            own[name] = float(values[at]) if known else None
            own[f"{name}_interval"] = [float(end[at]) for end in ends[name]] if known else None
        if own["believed"] or own["recall"] is None:
            row.pop("advice", None)  # it was worked out from labels that mislead
    worst, sources = estimate.worst, estimated.rests_on
    predictions, _, hits = estimate.counts.sum(axis=1).tolist()
    entry["estimated"] = {
        "predictions": round(predictions),
        "labelled": round(estimate.in_hand[PREDICTED].sum()),
        "accuracy": None if np.isnan(estimate.both[1]).all() else hits / predictions,
        "worst": worst
        and {"class": estimate.names[worst.place], "metric": worst.metric, "value": worst.value},
        "rests_on": sources,
        "note": _note(estimate, sources),
    }
    _headline(entry)


def judged(row: Json, metric: str) -> tuple[float | None, bool]:
    """The figure to believe, and whether it is the estimate."""
    if metric in row.get("estimated", {}).get("believed", ()):
        return row["estimated"][metric], True
    return row[metric], False


def estimate_words(row: Json, metric: str) -> str:
    low, high = row["estimated"][f"{metric}_interval"]
    plain = "" if row[metric] is None else f"; the labelled events alone show {row[metric]:.2f}"
    return f"an estimated {row['estimated'][metric]:.2f} ({low:.2f} to {high:.2f}{plain})"


def _headline(entry: Json) -> None:
    figures = [
        (*judged(row, metric), row, metric) for row in entry["classes"] for metric in METRICS
    ]
    known = [figure for figure in figures if figure[0] is not None]
    worst = entry["worst"]
    if not any(estimated for _, estimated, _, _ in figures):
        return
    value, estimated, row, metric = min(known, key=lambda figure: figure[0] or 0)
    entry["headline"] = {
        "class": row["class"],
        "metric": metric,
        "value": value,
        "estimated": estimated,
    }
    if estimated:
        words = estimate_words(row, metric)
    elif value == worst["value"]:
        return
    else:
        words = "{:.2f} ({:.2f} to {:.2f})".format(row[metric], *row["intervals"][metric])
    entry["summary"] = f"The worst is {metric} of {row['class']}, at {words}."


def _note(estimate: Estimate, sources: list[str]) -> str:
    labelled, unlabelled = round(estimate.in_hand[PREDICTED].sum()), estimate.unlabelled.sum()
    if not unlabelled:
        return "Every prediction has its label, so the estimate is exact."
    if not sources:
        return "No prediction has a label yet, and there is no reference to estimate from."
    words = {"labels": labels(labelled), "scores": "the scores", "reference": "the reference"}
    *first, last = (words.get(source, source) for source in sources)
    note = (
        f"The estimate for {round(labelled + unlabelled):,} predictions rests on "
        f"{', '.join(first)}{' and ' * bool(first)}{last}."
    )
    if not labelled:
        note += " With none of them labelled, it cannot see a model that is wrong and sure."
    elif not estimate.uses_earlier:
        alike = "class and score" if estimate.uses_scores else "class"
        note += f" It takes the labels for a random sample of each predicted {alike}."
    if np.isnan(estimate.both[1]).all() and estimate.blind.any():
        unseen = estimate.names[int((estimate.unlabelled * estimate.blind).argmax())]
        note += f" Recall cannot be known, since predictions of {unseen} are not audited."
        if not np.isnan(needed := estimate.audits_needed).all():
            at = int(np.where(np.isnan(needed), -1, estimate.counts[HITS]).argmax())
            note += (
                f" Labels for {needed[at]:,.0f} of them, picked at random, would give the recall "
                f"of {estimate.names[at]} to within 0.05."
            )
    return note
