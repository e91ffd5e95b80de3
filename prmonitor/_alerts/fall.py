"""Dates and describes a fall from a baseline."""

import math

import numpy as np
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.weights import Weights
from prmonitor._aggregate.reference import Reference
from prmonitor._alerts import baseline
from prmonitor._alerts.alert import Annotations
from prmonitor._alerts.baseline import BaselineState
from prmonitor._alerts.diagnosis import LABELLING, MIX, NEW_CLASS, UNCLEAR, diagnose
from prmonitor._alerts.explain import advised, describe, which_predictions
from prmonitor._alerts.steps import Steps, Stream
from prmonitor._stats.metrics import ACTUAL, HITS, trials_and_errors, widen

_SURE = 3  # standard errors: the onset was chosen to make the stream look bad


def onset(state: BaselineState, steps: Steps, stream: Stream) -> int:
    """The likeliest start of the fall, no earlier than the stream was last known healthy."""
    metric, series = stream
    usual = 1 - usual_value(state, stream)
    if state.firing[stream]:
        usual = state.level_errors[stream] / max(state.level_trials[stream], 1)
    elif baseline.is_new(state)[stream]:
        usual = state.pooled_rate
    usual = min(max(usual, 1e-3), 1 - 1e-3)
    best, start = -1.0, steps.blocks[-1].start
    trials = errors = 0
    for block in reversed(steps.blocks):
        counts = block.aggregate.counts
        if series < counts.shape[1] and counts[metric, series]:
            trials += int(counts[metric, series])
            errors += int(counts[metric, series] - counts[HITS, series])
            rate = min(max(errors / trials, usual), 1 - 1e-9)
            fit = errors * math.log(rate / usual) + (trials - errors) * math.log(
                (1 - rate) / (1 - usual)
            )
            if fit > best:
                best, start = fit, block.start
        if block.start <= state.pending_since[stream]:
            break
    return start


def describe_fall(
    state: BaselineState,
    steps: Steps,
    stream: Stream,
    last: Annotations | None,
    reference: Reference,
    *,
    by_mix: bool,
) -> Annotations:
    metric, series = stream
    totals = steps.totals[:, series]
    if last:
        start, expected, earlier = (
            int(state.fell_at[stream]),
            last.expected,
            last.counters_before,
        )
        counts = totals - earlier
        # Healthy labels would only dilute what was said.
        if (
            state.recovery[stream] > 0
            or counts[metric] <= last.support
            or counts[HITS] >= expected * counts[metric]
        ):
            return last
    else:
        # While another horizon had the alert, the block in which the fall began may have merged.
        starts = [b.start for b in steps.blocks if b.start <= state.fell_at[stream]]
        start, expected = max(starts, default=steps.blocks[0].start), usual_value(state, stream)
        earlier = tuple((totals - steps.since(start).counts[:, series]).tolist())
    diagnosis = diagnose(
        steps.index, stream, steps.since(start), steps.before(start).counts, expected
    )
    if state.new_class[stream]:
        diagnosis = diagnosis._replace(cause=NEW_CLASS)
    elif by_mix:
        diagnosis = diagnosis._replace(cause=LABELLING if metric == ACTUAL else MIX)
    elif diagnosis.cause == MIX:  # it is not all of the cause, or this would be that rule
        diagnosis = diagnosis._replace(cause=UNCLEAR)
    # A block of the past may begin before the class or the version did.
    since = last.since if last else max(start, int(state.born[stream]) - steps.length)
    claim = "fell from {expected}{source} to {now} since {since}"
    source = _source(state, steps, stream, reference, expected, since)
    if state.new_class[stream]:
        claim = "is {now} since {since}. That class is new, and the others had {expected}"
    elif further := state.fell_from[stream]:
        claim = f"fell further, from {further:.2f} to {{now}} since {{since}}. Its baseline is "
        claim += "{expected}{source}"
    said = describe(steps, stream, totals - earlier, since, expected, diagnosis, claim, **source)
    aggregates = [block.aggregate for block in steps.blocks if block.start >= start]
    message = said.message + which_predictions(steps)
    if any(Weights in aggregate.parts for aggregate in aggregates):
        message += " These figures count the sampled events, and leave their weights aside."
        return replace(said, counters_before=earlier, message=message)
    said = replace(said, counters_before=earlier, message=message)
    return advised(said, steps, stream, aggregates)


def usual_value(state: BaselineState, stream: Stream) -> float:
    trials, errors, _ = baseline.in_force(state, stream)
    return float(1 - errors / np.maximum(trials, 1))


def _source(
    state: BaselineState,
    steps: Steps,
    stream: Stream,
    reference: Reference,
    expected: float,
    since: int,
) -> dict[str, str]:
    """Whose the baseline is, if that is not plain."""
    segment, name = steps.index.key(stream[1])
    if (origin := int(baseline.in_force(state, stream)[2])) and (
        version := state.versions[origin - 1]
    ):
        other = steps.index.ids.get(segment._replace(version=version), {}).get(name)
        worse = other is not None and _is_worse(steps, stream, other, since)
        remark = f", and is worse than version {version} over the same period" if worse else ""
        return {"source": f" (the baseline of version {version})", "remark": remark}
    given = reference.get(segment.groups, {}).get(name)
    if (
        given
        and given[stream[0]]
        and abs((stated := given[HITS] / given[stream[0]]) - expected) > 0.005
    ):
        return {"source": f" (as learned; the reference has {stated:.2f})"}
    return {"source": ""}


def _is_worse(steps: Steps, stream: Stream, other: int, since: int) -> bool:
    """By Mantel and Haenszel's test, block by block, since a rollout moves traffic as it goes."""
    metric, series = stream
    excess = variance = 0.0
    for block in (block for block in steps.blocks if block.start >= since):
        counts = widen(block.aggregate.counts, len(steps.index))[:, [series, other]]
        trials, errors = trials_and_errors(counts, metric)
        if trials.min() > 0:
            rate = errors.sum() / trials.sum()
            excess += errors[0] - trials[0] * rate
            variance += trials.prod() * rate * (1 - rate) / (trials.sum() - 1)
    return bool(excess > _SURE * math.sqrt(max(variance, 0) * steps.design_effect.learned))
