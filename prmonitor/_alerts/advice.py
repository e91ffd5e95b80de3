"""Which threshold would restore a positive class's precision or recall."""

from typing import Any

from prmonitor._measures.confusion import METRICS
from prmonitor._measures.curves import Curve


def advice(curve: Curve, name: str, metric: int, target: float) -> dict[str, Any]:
    found, goal = curve.restoring(metric, target), f"{METRICS[metric]} of {name} to {target:.2f}"
    message = f"No threshold would bring {goal}."
    if found:
        other = f"{METRICS[1 - metric]} would then be {found[2 - metric]:.2f}"
        message = f"A threshold of {found.threshold} would bring {goal}; {other}."
    figures = found._asdict() if found else dict.fromkeys(("threshold", *METRICS))
    return {"metric": METRICS[metric], "target": target, **figures, "message": message}
