"""An alert in plain words, with advice on a threshold where there is one to move."""

from collections.abc import Collection
from typing import NamedTuple

from msgspec.structs import replace

from prmonitor._aggregate.accumulators.coverage import predictions_behind
from prmonitor._aggregate.accumulators.scores import ClassScores, Curves
from prmonitor._aggregate.aggregate import Aggregate
from prmonitor._alerts.alert import Annotations
from prmonitor._alerts.diagnosis import (
    LABELLING,
    MIX,
    NEW_CLASS,
    OVER,
    SWAPPED,
    UNDER,
    Diagnosis,
    Partners,
)
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._config.units import Duration
from prmonitor._events.columns import Ints
from prmonitor._events.time import HOUR, rfc3339
from prmonitor._stats.curves import Curve, Threshold
from prmonitor._stats.metrics import ACTUAL, METRICS, PREDICTED, ClassMetrics, wilson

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
) -> Annotations:
    """`claim` is the rule's wording, with `{now}`, `{expected}`, `{since}` and `words` in it."""
    metric, series = stream
    segment, name = steps.index.key(series)
    predicted, actual, hits = counts.tolist()
    support = int(counts[metric])
    value, effective = hits / support, counts / steps.design_effect.learned
    low, high = (float(end[metric]) for end in wilson(effective[2:], effective[:2]))
    digits = digits_apart(value, expected)
    claim = claim.format(
        now=f"{value:.{digits}f} ({low:.{digits}f} to {high:.{digits}f}, {labels(support)})",
        expected=f"{expected:.{digits}f}",
        since=moment(since),
        **words,
    )
    errors = where_errors_go(metric, diagnosis.missed_as, diagnosis.mistaken_from)
    if (diagnosis.cause == UNDER and predicted >= actual) or (
        diagnosis.cause == OVER and predicted <= actual
    ):
        verdict = _AGAINST_THE_RATIO[diagnosis.cause]
    else:
        verdict = _verdict(diagnosis)
    message = (
        f"{segment}: {METRICS[metric]} of {name} {claim}{remark}. "
        f"{how_often(predicted, actual)}{errors}. {verdict}"
    )
    drift_ratio = predicted / actual if actual else None
    return Annotations(
        steps.end,
        since,
        expected,
        value,
        (low, high),
        support,
        drift_ratio,
        diagnosis.cause,
        message,
    )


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


def listed(names: list[str]) -> str:
    """As in "a, b and c"."""
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))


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
            return f"; most {errors} {verb} {listed([name for name, _ in partners[:size]])}"
    return (
        f"; its {errors} are spread over many classes, led by {partners[0][0]}" if partners else ""
    )


def _verdict(diagnosis: Diagnosis) -> str:
    if diagnosis.cause == SWAPPED:
        return f"It is being swapped with {diagnosis.missed_as[0][0]}."
    return {
        UNDER: "It is under-predicted.",
        OVER: "It is over-predicted.",
        LABELLING: "The share of predictions that get a label changed, which explains it.",
        NEW_CLASS: "The model may never have been taught it.",
        MIX: "The class mix shifted while recalls held, so the model itself may be unchanged.",
    }.get(diagnosis.cause, "The cause is unclear.")


def advised(
    said: Annotations, steps: Steps, stream: Stream, aggregates: Collection[Aggregate]
) -> Annotations:
    """With advice at the end of its message, if the class has a threshold to move."""
    if not any(ClassScores in aggregate.parts for aggregate in aggregates):
        return said
    segment, name = steps.index.key(stream[1])
    curves = Curves(aggregates, steps.index, steps.limits)
    if curves.positive(segment) != name or _is_selective(steps, stream[1], aggregates):
        return said
    curve, own = curves.of(segment)[name], steps.index.columns[segment]
    counted, place = ClassMetrics(steps.sum(aggregates)[:, own]), own == stream[1]
    if not curve.could_decide(counted.recall[place][0], counted.specificity[place][0]):
        return said
    words = advice(curve, name, stream[0], said.expected).message
    return replace(said, message=f"{said.message} {words}")


def _is_selective(steps: Steps, series: int, aggregates: Collection[Aggregate]) -> bool:
    """Whether the class's predictions get labels far more often than the rest."""
    made = predictions_behind(aggregates, len(steps.index))
    labelled = steps.sum(aggregates)[PREDICTED]
    others = made.sum() - made[series], labelled.sum() - labelled[series]
    return bool(labelled[series] * others[0] > 2 * made[series] * others[1])


class Advice(NamedTuple):
    found: Threshold | None
    message: str


def advice(curve: Curve, name: str, metric: int, target: float) -> Advice:
    """The threshold that would bring a positive class's precision or recall to a target."""
    found, goal = curve.restoring(metric, target), f"{METRICS[metric]} of {name} to {target:.2f}"
    if not found:
        return Advice(None, f"No threshold would bring {goal}.")
    other = f"{METRICS[1 - metric]} would then be {found[2 - metric]:.2f}"
    return Advice(found, f"A threshold of {found.threshold} would bring {goal}; {other}.")
