"""Which threshold would restore a positive class's precision or recall."""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from prmonitor._alerts.alert import Finding
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._count.curves import Curves
from prmonitor._measures.confusion import METRICS, PREDICTED
from prmonitor._measures.curves import Curve
from prmonitor._measures.metrics import ClassMetrics
from prmonitor._measures.predictions import Predictions
from prmonitor._measures.scores import ClassScores
from prmonitor._measures.tally import Tally, total


def advised(finding: Finding, steps: Steps, stream: Stream, tallies: Collection[Tally]) -> Finding:
    """With advice at the end of its message, if the class has a threshold to move."""
    if not any(ClassScores in tally for tally in tallies):
        return finding
    (segment, name), curves = (
        steps.layout.owner(stream[1]),
        Curves(tallies, steps.layout, steps.limits),
    )
    if curves.positive(segment) != name or _is_selective(steps, stream[1], tallies):
        return finding
    curve, own = curves.of(segment)[name], steps.layout.columns[segment]
    counted, place = ClassMetrics(steps.sum(tallies)[:, own]), own == stream[1]
    if not curve.could_decide(counted.recall[place][0], counted.specificity[place][0]):
        return finding
    words = advice(curve, name, stream[0], finding.expected)["message"]
    return replace(finding, message=f"{finding.message} {words}")


def _is_selective(steps: Steps, slot: int, tallies: Collection[Tally]) -> bool:
    """Whether the class's predictions get labels far more often than the rest."""
    made, labelled = total(Predictions, tallies, steps.limits), steps.sum(tallies)[PREDICTED]
    if not made or slot >= len(made.by_slot):
        return False
    others = made.by_slot.sum() - made.by_slot[slot], labelled.sum() - labelled[slot]
    return bool(labelled[slot] * others[0] > 2 * made.by_slot[slot] * others[1])


def advice(curve: Curve, name: str, metric: int, target: float) -> dict[str, Any]:
    found, goal = curve.restoring(metric, target), f"{METRICS[metric]} of {name} to {target:.2f}"
    message = f"No threshold would bring {goal}."
    if found:
        other = f"{METRICS[1 - metric]} would then be {found[2 - metric]:.2f}"
        message = f"A threshold of {found.threshold} would bring {goal}; {other}."
    figures = found._asdict() if found else dict.fromkeys(("threshold", *METRICS))
    return {"metric": METRICS[metric], "target": target, **figures, "message": message}
