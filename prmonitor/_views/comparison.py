"""The verdict on a candidate version against a baseline, valid however often it is asked for."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from prmonitor._aggregate.accumulators.weights import weights_of
from prmonitor._config.units import WindowSpec
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._pipeline.snapshot import ModelSnapshot, WindowFigures
from prmonitor._stats.arcsine import angle
from prmonitor._stats.figures import ESTIMATED, EXACT, JUDGED, KINDS, UNKNOWN
from prmonitor._stats.metrics import (
    ACTUAL,
    HITS,
    METRICS,
    PREDICTED,
    Z95,
    ClassMetrics,
    Metric,
    ratio,
    widen,
)
from prmonitor._views.schema import Shown

MARGIN = 0.05
_CHANCE = 0.05  # of ever being wrongly sure
_USUAL_CHANGE = 0.15  # as an angle: the size that is found soonest
_GROWTHS = np.geomspace(1, 10_000, 200)[:, None, None]


Verdict = Literal["worse", "undecided", "no_worse"]
_VERDICTS: tuple[Verdict, ...] = ("worse", "undecided", "no_worse")
_ClassName = TypedDict("_ClassName", {"class": str})


class _Decision(TypedDict):
    verdict: Verdict
    labels_needed: int | None


class _Side(TypedDict):
    """As in a report, the ratios are weighted and the counts are of events."""

    precision: float | None
    recall: float | None
    predicted: int
    actual: int
    true_positives: int
    figures: dict[str, Shown]  # that are compared


class _ClassComparison(_ClassName, _Decision):
    metrics: list[Metric]  # that have the class's verdict
    baseline: _Side
    candidate: _Side


class _Version(TypedDict):
    version: str
    labels: int


class Comparison(_Decision):
    message: str
    baseline: _Version
    candidate: _Version
    margin: float
    paired: bool
    sequential: bool  # whether each version is taken over its own period
    unknown: bool  # whether a figure that it needs cannot be known
    classes: list[_ClassComparison]


class VersionCounts(NamedTuple):
    """One version's labels, in columns. Those that have the same name are one class."""

    names: Sequence[str]
    counts: Ints  # predicted, actual and hits
    weights: Floats | None = None  # `Weights.sums`

    def seen(self) -> list[str]:
        return [self.names[at] for at in np.flatnonzero(self.counts.any(axis=0)).tolist()]

    def by_class(self, classes: Sequence[str]) -> ClassMetrics:
        places = {name: at for at, name in enumerate(classes)}
        into = np.array([places.get(name, len(classes)) for name in self.names], np.int64)
        counts = np.zeros((3, len(classes) + 1), np.int64)
        np.add.at(counts.T, into, self.counts.T)
        if self.weights is None:
            return ClassMetrics(counts[:, :-1])
        weights = np.zeros((3, *counts.shape))
        np.add.at(weights.T, into, self.weights.T)
        return ClassMetrics(counts[:, :-1], weights=weights[..., :-1])


def comparison(
    sides: Mapping[str, VersionCounts],
    margin: float,
    figures: WindowFigures,
    discordant: Mapping[str, float] | None = None,
    *,
    sequential: bool = False,
    room: float = math.inf,
) -> Comparison:
    """`sides` has the baseline and then the candidate, by version, and `figures` is their window.

    If they predicted the same events, `discordant` has those that just one got right, by class,
    each at the square of its weight. The window has `room` for so many times the new labels.
    """
    baseline, candidate = sides
    names = sorted({name for side in sides.values() for name in side.seen()})
    old, new = (side.by_class(names) for side in sides.values())
    # Trials and errors, by metric and class.
    (before, old_kinds), (after, new_kinds) = (
        _evidence(figures, version, names, side)
        for version, side in zip(sides, (old, new), strict=True)
    )
    kinds = np.maximum(old_kinds, new_kinds)
    scale = np.ones_like(before[0])
    if discordant is not None:
        scale[ACTUAL] = _left_by_pairing(old, new, [discordant.get(name, 0) for name in names])
        scale[kinds != EXACT] = 1
    # A precision that one side lacks says nothing that the recalls do not.
    judged = (before[0] > 0) | (after[0] > 0)
    judged[PREDICTED] = (before[0, PREDICTED] > 0) & (after[0, PREDICTED] > 0)
    judged |= kinds == UNKNOWN
    grown = before[:, None] * (np.ones_like(_GROWTHS) if sequential else _GROWTHS)
    is_worse, is_fine = _decided(grown, after[:, None] * _GROWTHS, scale, margin)
    is_worse, is_fine = is_worse & judged, is_fine | ~judged
    worse, fine = is_worse.any(axis=1), is_fine.all(axis=1)
    blamed = np.where(worse[0], is_worse[0], ~is_fine[0] | fine[0])

    def verdict(worse: Bools, fine: Bools, labels: int) -> _Decision:
        """Each has an entry for each growth of the counts, at today's rates."""
        growths = _GROWTHS.ravel()
        more = (growths[(worse | fine) & (growths <= room)] - 1) * labels
        return {
            "verdict": "worse" if worse[0] else "no_worse" if fine[0] else "undecided",
            "labels_needed": math.ceil(float(f"{more[0]:.2g}")) if len(more) else None,
        }

    classes: list[_ClassComparison] = [
        {
            "class": name,
            **verdict(worse[:, at], fine[:, at], int(new.counts[ACTUAL, at])),
            "metrics": [metric for metric, so in zip(METRICS, blamed[:, at], strict=True) if so],
            "baseline": _shown(old, before, old_kinds, at),
            "candidate": _shown(new, after, new_kinds, at),
        }
        for at, name in enumerate(names)
    ]
    result: Comparison = {
        "message": "",
        **verdict(worse.any(axis=1), fine.all(axis=1) & all((old.events, new.events)), new.events),
        "baseline": {"version": baseline, "labels": old.events},
        "candidate": {"version": candidate, "labels": new.events},
        "margin": margin,
        "paired": discordant is not None,
        "sequential": sequential,
        "unknown": bool((kinds == UNKNOWN).any()),
        "classes": sorted(classes, key=lambda row: _VERDICTS.index(row["verdict"])),
    }
    result["message"] = _sentence(result, figures.window.spec.name if room < math.inf else None)
    return result


def overlap_enough(shared: Sequence[int], labels: Sequence[int]) -> bool:
    """Whether two versions ran side by side, given the labels of each in the period they share."""
    return all(shared) and any(
        2 * part >= whole for part, whole in zip(shared, labels, strict=True)
    )


def compared_in(
    model: ModelSnapshot, spec: WindowSpec, versions: Sequence[str], margin: float
) -> Comparison:
    """From when both had begun until either stopped; or if that is little, the whole window."""
    index, figures = model.index, model.figures(spec)
    places, aggregates = sorted(figures.window.buckets), figures.window.buckets
    counts = np.array([widen(aggregates[at].counts, len(index)) for at in places], np.int64)
    counts = counts.reshape(-1, 3, len(index))
    owned = [np.array([bool(o and o[0].version == v) for o in index.keys]) for v in versions]
    labels = np.array([counts[:, :HITS, own].sum(axis=2).max(axis=1, initial=0) for own in owned])
    seen = [np.flatnonzero(own).tolist() or [-1] for own in labels]
    shared = slice(max(0, *map(min, seen)), min(map(max, seen)) + 1)
    sequential = not overlap_enough(labels[:, shared].sum(axis=1), labels.sum(axis=1))
    taken = slice(None) if sequential else shared
    total = counts[taken].sum(axis=0)
    weights = weights_of((aggregates[at] for at in places[taken]), len(index))
    sides = {
        version: VersionCounts(index.names, total * own, None if weights is None else weights * own)
        for version, own in zip(versions, owned, strict=True)
    }
    # At its pace so far, the candidate fills the window and no more.
    lasted = 1
    if labels[1].any():
        first, last = (aggregates[places[seen[1][end]]] for end in (0, -1))
        lasted = max(
            labels[:, seen[1][0] :].sum() if spec.by_events else last.last - first.first, 1
        )
    sequential = sequential and bool(labels.any(axis=1).all())
    return comparison(
        sides, margin, figures, sequential=sequential, room=max(spec.length / lasted, 1)
    )


def _evidence(
    figures: WindowFigures, version: str, names: list[str], counted: ClassMetrics
) -> tuple[Floats, Ints]:
    """A version's trials and errors, and their kinds.

    Where its labels mislead, they are those that would say as much as its figures to believe.
    """
    hits, trials = counted.evidence
    pooled, kinds = np.zeros((3, *trials.shape)), np.full(trials.shape, EXACT)
    places = {name: at for at, name in enumerate(names)}
    for segment in (each for each in figures.model.index.ids if each.version == version):
        decided = figures.decided(segment)
        if (decided.kind == JUDGED).any():  # which is no evidence of the truth
            continue
        own = [at for at, name in enumerate(decided.names) if name in places]
        into, value = [places[decided.names[at]] for at in own], decided.value
        size = decided.estimate.counts[:HITS] if decided.estimate else decided.plain.sums[:HITS]
        sd = (decided.high - decided.low) / (2 * Z95)
        sums = np.array([size, size * value, (size * sd) ** 2], np.float64)
        pooled[:, :, into] += np.nan_to_num(sums[..., own])
        kinds[:, into] = np.maximum(kinds[:, into], (decided.kind * decided.biased)[:, own])
    value, variance = ratio(pooled[1], pooled[0]), ratio(pooled[2], pooled[0] ** 2)
    # At 0 or 1, Wilson's interval is about z² wide over the number of trials.
    worth = np.fmax(
        ratio(value * (1 - value), variance), Z95 / 2 * variance.clip(min=1e-24) ** -0.5
    )
    inferred = np.nan_to_num([worth, worth * (1 - value)]) * (kinds == ESTIMATED)
    return np.where(kinds == EXACT, [trials, trials - hits], inferred), kinds


def _left_by_pairing(old: ClassMetrics, new: ClassMetrics, discordant: Sequence[float]) -> Floats:
    """The variance of each change in recall, as a share of what it would be with no pairs."""
    apart, unseen = np.zeros((2, len(discordant)))
    for side in (old, new):
        hits, trials = (each[ACTUAL] for each in side.evidence)
        weight = np.nan_to_num(ratio(side.sums[ACTUAL], trials), nan=1)
        apart += weight**2 * hits * (1 - np.nan_to_num(ratio(hits, trials)))
        unseen += weight**2
    return ratio(discordant + unseen, apart + unseen)


def _decided(before: Floats, after: Floats, scale: Floats, margin: float) -> tuple[Bools, Bools]:
    """By Robbins's normal mixture, whose interval holds at every look at once.

    Any one stream can make the verdict `worse`, so they share that chance. `no_worse` needs all.
    """
    (old, variance), (new, other) = angle(before), angle(after)
    variance, known = (variance + other) * scale, (before[0] > 0) & (after[0] > 0)
    gain = 1 + _USUAL_CHANGE**2 / variance

    def reach(chance: float) -> Floats:
        result: Floats = np.sqrt(variance * gain / (gain - 1) * np.log(gain / chance**2))
        return result

    allowed = np.arcsin(np.sqrt((np.sin(old) ** 2 + margin).clip(max=1)))
    worse = (new - old > reach(_CHANCE / max(scale.size, 1))) & (new > allowed)
    return worse & known, (new + reach(_CHANCE) < allowed) & known


def _shown(side: ClassMetrics, evidence: Floats, kinds: Ints, at: int) -> _Side:
    predicted, actual, hits = side.counts[:, at].tolist()
    plain, believed = (
        [None if math.isnan(value) else value for value in values[:, at].tolist()]
        for values in (side.both, np.where(kinds == EXACT, side.both, 1 - ratio(*evidence[::-1])))
    )
    return {
        "precision": plain[PREDICTED],
        "recall": plain[ACTUAL],
        "predicted": predicted,
        "actual": actual,
        "true_positives": hits,
        "figures": {
            metric: {"kind": KINDS[kind], "value": value, "interval": None}
            for metric, kind, value in zip(METRICS, kinds[:, at], believed, strict=True)
        },
    }


def _sentence(result: Comparison, window: str | None) -> str:
    """`window` is that which limits how many labels there can be, if any does."""
    sides, margin = (result["baseline"], result["candidate"]), f"{result['margin']:g}"
    old, new = (f"version {each['version']}" for each in sides)
    if silent := [each["version"] for each in sides if not each["labels"]]:
        during = f" in the last {window}" if window else ""
        return f"Undecided: version {silent[-1]} has no labels{during}."
    rows = [row for row in result["classes"] if row["verdict"] == result["verdict"]]
    named = [f"{row['class']} ({' and '.join(row['metrics'])})" for row in rows]
    some = ", ".join(named[:5]) + (f" and {len(named) - 5} more" if named[5:] else "")
    if result["verdict"] == "worse":
        sentence = f"Worse: {new} is worse than {old} on {some}, by more than {margin}."
    elif result["verdict"] == "no_worse":
        sentence = (
            f"No worse: on every class, {new} is within {margin} of {old} in precision and recall, "
            "or better."
        )
    else:
        lack = "there are too few labels to say how many more it will take"
        if result["unknown"]:
            lack = "the labels are no even sample, so some figures cannot be known"
        elif result["labels_needed"] is not None:
            lack = f"{new} needs roughly {result['labels_needed']:,} more labels"
        elif window:
            lack = f"at this pace, the window of {window} will not hold enough labels"
        sentence = f"Undecided on {some}, at a margin of {margin}: {lack}."
    if result["sequential"]:
        sentence += " They ran one after the other, so time may also explain any difference."
    return sentence
