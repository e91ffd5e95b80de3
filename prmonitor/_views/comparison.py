"""The verdict on a candidate version against a baseline, valid however often it is asked for."""

import math
from collections.abc import Mapping

import numpy as np

from prmonitor._alerts.causes import trials_and_errors
from prmonitor._alerts.where import angle
from prmonitor._config.units import WindowSpec
from prmonitor._count.counts import CountsView
from prmonitor._events.arrays import Bools, Floats, Ints
from prmonitor._measures.confusion import ACTUAL, METRICS, PREDICTED, widen
from prmonitor._views.report import Json

MARGIN = 0.05
_CHANCE = 0.05  # of ever being wrongly sure
_USUAL_CHANGE = 0.15  # as an angle: the size that is found soonest
_GROWTHS = np.geomspace(1, 10_000, 200)[:, None, None]

ByClass = Mapping[str, Ints]  # predicted, actual and hits


def comparison(
    sides: Mapping[str, ByClass], margin: float, discordant: Mapping[str, int] | None = None
) -> Json:
    """`sides` has the baseline and then the candidate, by version.

    If they predicted the same events, `discordant` has those that just one got right, by class.
    """
    (baseline, old), (candidate, new) = sides.items()
    names = sorted(n for n in {*old, *new} if np.any(old.get(n, 0)) or np.any(new.get(n, 0)))
    tables = [
        np.array([side.get(name, (0, 0, 0)) for name in names], np.int64).reshape(-1, 3).T
        for side in (old, new)
    ]
    # Trials and errors, by metric and class.
    before, after = (np.stack([trials_and_errors(t, m) for m in (0, 1)], axis=1) for t in tables)
    scale = np.ones_like(before[0])
    if discordant is not None:
        apart = sum(n[1] * (1 - n[1] / n[0].clip(min=1)) for n in (before, after))
        unlike = np.array([discordant.get(name, 0) for name in names])
        scale[ACTUAL] = (unlike + 2) / (np.asarray(apart)[ACTUAL] + 2)
    # A precision that one side lacks says nothing that the recalls do not.
    judged = (before[0] > 0) | (after[0] > 0)
    judged[PREDICTED] = (before[0, PREDICTED] > 0) & (after[0, PREDICTED] > 0)
    worse, fine = _decided(before[:, None] * _GROWTHS, after[:, None] * _GROWTHS, scale, margin)
    worse, fine = (worse & judged).any(axis=1), (fine | ~judged).all(axis=1)

    def verdict(worse: Bools, fine: Bools, labels: int) -> Json:
        """Each has an entry for each growth of the counts, at today's rates."""
        more = (_GROWTHS.ravel()[worse | fine] - 1) * labels
        return {
            "verdict": "worse" if worse[0] else "no_worse" if fine[0] else "undecided",
            "labels_needed": math.ceil(float(f"{more[0]:.2g}")) if len(more) else None,
        }

    classes = [
        {"class": name}
        | verdict(worse[:, at], fine[:, at], int(tables[1][ACTUAL, at]))
        | {"baseline": _side(tables[0][:, at]), "candidate": _side(tables[1][:, at])}
        for at, name in enumerate(names)
    ]
    classes.sort(key=lambda row: ("worse", "undecided", "no_worse").index(row["verdict"]))
    labels = [int(table[ACTUAL].sum()) for table in tables]
    result = verdict(worse.any(axis=1), fine.all(axis=1) & all(labels), labels[1]) | {
        "baseline": {"version": baseline, "labels": labels[0]},
        "candidate": {"version": candidate, "labels": labels[1]},
        "margin": margin,
        "paired": discordant is not None,
        "classes": classes,
    }
    return {"message": _sentence(result)} | result


def shared_period(counts: CountsView, spec: WindowSpec, *versions: str) -> dict[str, ByClass]:
    """Each version's counts in the window, from when both had begun until either stopped."""
    layout = counts.layout
    buckets = [
        widen(t.counts, len(layout)) for _, t in sorted(counts.windows[spec].buckets.items())
    ]
    owned = [np.array([bool(o and o[0].version == v) for o in layout.owners]) for v in versions]
    seen = [[at for at, held in enumerate(buckets) if held[:, own].any()] or [-1] for own in owned]
    shared = buckets[max(0, *map(min, seen)) : min(map(max, seen)) + 1]
    total = sum(shared, np.zeros((3, len(layout)), np.int64))
    sides: dict[str, dict[str, Ints]] = {version: {} for version in versions}
    for side, own in zip(sides.values(), owned, strict=True):
        for slot in np.flatnonzero(own).tolist():
            side[layout.names[slot]] = side.get(layout.names[slot], 0) + total[:, slot]
    return dict(sides)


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


def _side(counts: Ints) -> Json:
    *trials, hits = counts.tolist()
    ratios = {name: hits / n if n else None for name, n in zip(METRICS, trials, strict=True)}
    return ratios | {
        "predicted": trials[PREDICTED],
        "actual": trials[ACTUAL],
        "true_positives": hits,
    }


def _sentence(result: Json) -> str:
    old, new = (f"version {result[side]['version']}" for side in ("baseline", "candidate"))
    named = [row["class"] for row in result["classes"] if row["verdict"] == result["verdict"]]
    some = ", ".join(named[:5]) + f" and {len(named) - 5} more" * (len(named) > 5)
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
