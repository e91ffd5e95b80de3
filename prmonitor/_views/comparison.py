"""The verdict on a candidate version against a baseline, valid however often it is asked for."""

import math
from collections.abc import Mapping, Sequence
from typing import Literal, NamedTuple, TypedDict

import numpy as np

from prmonitor._aggregate.accumulators.weights import weights_of
from prmonitor._config.units import WindowSpec
from prmonitor._events.columns import Bools, Floats, Ints
from prmonitor._pipeline.snapshot import ModelSnapshot
from prmonitor._stats.arcsine import angle
from prmonitor._stats.metrics import ACTUAL, METRICS, PREDICTED, ClassMetrics, ratio, widen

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


class _ClassComparison(_ClassName, _Decision):
    baseline: dict[str, float | None]
    candidate: dict[str, float | None]


class _Version(TypedDict):
    version: str
    labels: int


class Comparison(_Decision):
    message: str
    baseline: _Version
    candidate: _Version
    margin: float
    paired: bool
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
    sides: Mapping[str, VersionCounts], margin: float, discordant: Mapping[str, float] | None = None
) -> Comparison:
    """`sides` has the baseline and then the candidate, by version.

    If they predicted the same events, `discordant` has those that just one got right, by class,
    each at the square of its weight.
    """
    baseline, candidate = sides
    names = sorted({name for side in sides.values() for name in side.seen()})
    old, new = (side.by_class(names) for side in sides.values())
    # Trials and errors, by metric and class.
    before, after = (np.array([n, n - hits], float) for hits, n in (old.evidence, new.evidence))
    scale = np.ones_like(before[0])
    if discordant is not None:
        scale[ACTUAL] = _left_by_pairing(old, new, [discordant.get(name, 0) for name in names])
    # A precision that one side lacks says nothing that the recalls do not.
    judged = (before[0] > 0) | (after[0] > 0)
    judged[PREDICTED] = (before[0, PREDICTED] > 0) & (after[0, PREDICTED] > 0)
    worse, fine = _decided(before[:, None] * _GROWTHS, after[:, None] * _GROWTHS, scale, margin)
    worse, fine = (worse & judged).any(axis=1), (fine | ~judged).all(axis=1)

    def verdict(worse: Bools, fine: Bools, labels: int) -> _Decision:
        """Each has an entry for each growth of the counts, at today's rates."""
        more = (_GROWTHS.ravel()[worse | fine] - 1) * labels
        return {
            "verdict": "worse" if worse[0] else "no_worse" if fine[0] else "undecided",
            "labels_needed": math.ceil(float(f"{more[0]:.2g}")) if len(more) else None,
        }

    classes: list[_ClassComparison] = [
        {
            "class": name,
            **verdict(worse[:, at], fine[:, at], int(new.counts[ACTUAL, at])),
            "baseline": _shown(old, at),
            "candidate": _shown(new, at),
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
        "classes": sorted(classes, key=lambda row: _VERDICTS.index(row["verdict"])),
    }
    result["message"] = _sentence(result)
    return result


def shared_period(
    model: ModelSnapshot, spec: WindowSpec, *versions: str
) -> dict[str, VersionCounts]:
    """Each version's counts in the window, from when both had begun until either stopped."""
    index = model.index
    aggregates = [aggregate for _, aggregate in sorted(model.pairs.window(spec).buckets.items())]
    buckets = [widen(aggregate.counts, len(index)) for aggregate in aggregates]
    owned = [np.array([bool(o and o[0].version == v) for o in index.keys]) for v in versions]
    seen = [[at for at, held in enumerate(buckets) if held[:, own].any()] or [-1] for own in owned]
    shared = slice(max(0, *map(min, seen)), min(map(max, seen)) + 1)
    total = sum(buckets[shared], np.zeros((3, len(index)), np.int64))
    weights = weights_of(aggregates[shared], len(index))
    return {
        version: VersionCounts(index.names, total * own, None if weights is None else weights * own)
        for version, own in zip(versions, owned, strict=True)
    }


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


def _shown(side: ClassMetrics, at: int) -> dict[str, float | None]:
    """As in a report, the ratios are weighted and the counts are of events."""
    *trials, hits = side.counts[:, at].tolist()
    values = zip(METRICS, side.both[:, at].tolist(), strict=True)
    ratios = {name: None if math.isnan(value) else value for name, value in values}
    return ratios | {
        "predicted": trials[PREDICTED],
        "actual": trials[ACTUAL],
        "true_positives": hits,
    }


def _sentence(result: Comparison) -> str:
    old, new = (f"version {each['version']}" for each in (result["baseline"], result["candidate"]))
    named = [row["class"] for row in result["classes"] if row["verdict"] == result["verdict"]]
    some = ", ".join(named[:5]) + (f" and {len(named) - 5} more" if named[5:] else "")
    if not result["baseline"]["labels"] or not result["candidate"]["labels"]:
        return f"Undecided: {new} and {old} have no period in which both have labels."
    if result["verdict"] == "worse":
        return f"Worse: {new} is worse than {old} on {some}."
    if result["verdict"] == "no_worse":
        return (
            f"No worse: on every class, {new} is within {result['margin']:g} of {old}, or better."
        )
    if result["labels_needed"] is None:
        return f"Undecided on {some}: there are too few labels to say how many more it will take."
    return f"Undecided on {some}: {new} needs roughly {result['labels_needed']:,} more labels."
