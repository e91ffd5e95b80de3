"""An alert in plain words."""

from prmonitor._alerts.alert import Finding
from prmonitor._alerts.diagnosis import LABELLING, MIX, OVER, SWAPPED, UNDER, Diagnosis, Partners
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.units import Duration
from prmonitor._events.columns import Ints
from prmonitor._events.time import HOUR, rfc3339
from prmonitor._measures.confusion import ACTUAL, METRICS
from prmonitor._measures.metrics import wilson

# For a class that was so far the other way that it still is.
_AGAINST_THE_RATIO = {
    UNDER: "What has grown is its misses.",
    OVER: "What has grown is its false positives.",
}


def describe(
    steps: Steps,
    stream: Stream,
    counts: Ints,
    since: int,
    expected: float,
    diagnosis: Diagnosis,
    claim: str,
    remark: str = "",
    **words: str,
) -> Finding:
    """`claim` is the rule's wording, with `{now}`, `{expected}`, `{since}` and `words` in it."""
    metric, slot = stream
    segment, name = steps.layout.owner(slot)
    predicted, actual, hits = counts.tolist()
    support = int(counts[metric])
    value, worth = hits / support, counts / steps.memory.dispersion.learned
    low, high = (float(end[metric]) for end in wilson(worth[2:], worth[:2]))
    digits = digits_apart(value, expected)
    claim = claim.format(
        now=f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}, {labels(support)})",
        expected=f"{expected:.{digits}f}",
        since=moment(since),
        **words,
    )
    errors = where_errors_go(metric, diagnosis.missed_as, diagnosis.mistaken_from)
    if (diagnosis.finding == UNDER and predicted >= actual) or (
        diagnosis.finding == OVER and predicted <= actual
    ):
        verdict = _AGAINST_THE_RATIO[diagnosis.finding]
    else:
        verdict = _verdict(diagnosis)
    message = (
        f"{segment}: {METRICS[metric]} of {name} {claim}{remark}. "
        f"{how_often(predicted, actual)}{errors}. {verdict}"
    )
    drift_ratio = predicted / actual if actual else None
    numbers = expected, value, (low, high), support, drift_ratio
    return Finding(steps.end, since, *numbers, diagnosis.finding, message)


def digits_apart(one: float, other: float) -> int:
    """As many as it takes to print the two differently."""
    fewest = 2 if abs(one - other) >= 0.02 else 3
    return next((n for n in range(fewest, 12) if f"{one:.{n}f}" != f"{other:.{n}f}"), fewest)


def moment(time: int) -> str:
    return rfc3339(time)[:16].replace("T", " ") + " UTC"


def which_predictions(steps: Steps) -> str:
    within = steps.labels.within
    if within is None or within < HOUR:
        return ""
    span = Duration(-(-within // HOUR) * HOUR)
    return f" This is about predictions up to {moment(steps.end)} that were labelled within {span}."


def labels(count: int) -> str:
    return f"{count:,} label{'s' if count != 1 else ''}"


def how_often(predicted: float, actual: float) -> str:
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
        LABELLING: "The share of predictions that get a label changed, which explains it.",
        MIX: "The class mix shifted while recalls held, so the model itself may be unchanged.",
    }.get(diagnosis.finding, "The cause is unclear.")
