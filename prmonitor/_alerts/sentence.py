"""An alert in plain words."""

from prmonitor._alerts.alert import Finding
from prmonitor._alerts.diagnosis import MIX, OVER, SWAPPED, UNDER, Diagnosis, Partners
from prmonitor._alerts.rule import Step, Stream
from prmonitor._events.arrays import Ints
from prmonitor._events.time import rfc3339
from prmonitor._measures.confusion import ACTUAL, METRICS
from prmonitor._measures.metrics import wilson


def describe(
    step: Step,
    stream: Stream,
    counts: Ints,
    since: int,
    expected: float,
    diagnosis: Diagnosis,
    claim: str,
) -> Finding:
    """`claim` is the rule's own wording, with `{now}`, `{expected}` and `{since}` in it."""
    metric, slot = stream
    segment, name = step.layout.owner(slot)
    predicted, actual, hits = counts.tolist()
    support = int(counts[metric])
    value = hits / support
    low, high = (float(end[metric]) for end in wilson(counts[2:], counts[:2]))
    digits = 2 if abs(value - expected) >= 0.02 else 3
    claim = claim.format(
        now=f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}, {labels(support)})",
        expected=f"{expected:.{digits}f}",
        since=rfc3339(since)[:16].replace("T", " ") + " UTC",
    )
    errors = where_errors_go(metric, diagnosis.missed_as, diagnosis.mistaken_from)
    message = (
        f"{segment}: {METRICS[metric]} of {name} {claim}. "
        f"{how_often(predicted, actual)}{errors}. {_verdict(diagnosis)}"
    )
    drift_ratio = predicted / actual if actual else None
    return Finding(
        step.end,
        since,
        expected,
        value,
        (low, high),
        support,
        drift_ratio,
        diagnosis.finding,
        message,
    )


def labels(count: int) -> str:
    return f"{count:,} label{'s' if count != 1 else ''}"


def how_often(predicted: int, actual: int) -> str:
    if not predicted:
        return "It is never predicted"
    if not actual:
        return "It is predicted, but never occurs"
    return f"It is predicted {predicted / actual:.2f} times as often as it occurs"


def where_errors_go(metric: int, missed_as: Partners, mistaken_from: Partners) -> str:
    """A clause that follows `how_often`."""
    errors, verb = ("misses", "go to") if metric == ACTUAL else ("false positives", "come from")
    partners = missed_as if metric == ACTUAL else mistaken_from
    for size in range(1, len(partners) + 1):
        if sum(share for _, share in partners[:size]) > 0.5:
            *first, last = (name for name, _ in partners[:size])
            return f"; most {errors} {verb} {', '.join(first)}{' and ' if first else ''}{last}"
    return (
        f"; its {errors} are spread over many classes, led by {partners[0][0]}" if partners else ""
    )


def _verdict(diagnosis: Diagnosis) -> str:
    if diagnosis.finding == SWAPPED:
        return f"It is being swapped with {diagnosis.missed_as[0][0]}."
    return {
        UNDER: "It is under-predicted.",
        OVER: "It is over-predicted.",
        MIX: "The class mix shifted while recalls held, so the model itself may be unchanged.",
    }.get(diagnosis.finding, "The cause is unclear.")
