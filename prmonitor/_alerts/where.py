"""Which value of an attribute a fall lies in, if any.

Counts are trials and errors, along the first axis. Rates are compared as angles, whose variance
depends on the trials alone.
"""

import math
from collections.abc import Collection, Mapping

import numpy as np

from prmonitor._events.columns import Bools, Floats
from prmonitor._measures.attributes import NO_SPLIT, Attributes
from prmonitor._measures.confusion import ACTUAL

Where = tuple[str, str]  # an attribute and its value
CONVINCING = math.log(20)


def angle(counts: Floats) -> tuple[Floats, Floats]:
    """Anscombe's arcsine of the error rate, and its variance."""
    rate = (counts[1] + 0.375) / (counts[0] + 0.75)
    return np.arcsin(np.sqrt(rate.clip(0, 1))), 1 / (4 * counts[0] + 2)


def rise(now: Floats, before: Floats) -> tuple[Floats, Floats]:
    (later, variance), (earlier, other) = angle(now), angle(before)
    return later - earlier, variance + other


def evidence(now: Floats, before: Floats, all_now: Floats, all_before: Floats) -> Floats:
    """For parts of a whole, the log odds of "it rose here alone" against "everywhere alike".

    Each side rises from its own past, so a part that was always hard gains nothing.
    """
    here, variance = rise(now, before)
    rest, other = rise(all_now - now, all_before - before)
    odds = (here - rest) ** 2 / (variance + other) - rest.clip(min=0) ** 2 / other
    return np.where(here > np.maximum(rest, 0), odds / 2, -np.inf)


def with_prior(before: Floats, all_before: Floats, harder: Floats | float = 0) -> Floats:
    """Imagined trials for a part with little past: at the whole's rate, `harder` by an angle."""
    rate = np.sin((angle(all_before)[0] + harder).clip(0, np.pi / 2)) ** 2
    trials = np.minimum(np.where(before[0] > 2, 10, 100), all_before[0])
    return np.array([trials, trials * rate])


def likeliest(odds: Mapping[Where, float], above: float = CONVINCING) -> Where | None:
    return max((w for w in odds if odds[w] > above), key=odds.__getitem__, default=None)


def odds_by_value(
    periods: tuple[Attributes, Attributes],
    totals: tuple[Floats, Floats],
    metric: int,
    slots: tuple[Bools, Bools],
    dispersion: float,
    new: Collection[Where],
) -> dict[Where, float]:
    """The log odds that the fall lies in each value, weighted by its share of the traffic.

    Each pair is of the time since the onset, and of the time before it. The traffic that a `new`
    value has gained was the others', and so has their past: an onset is often dated after the
    value came, and its first errors must not pass for its normal.
    """
    found: dict[Where, float] = {}
    all_now, all_before = (total[:, None] for total in totals)
    for name, split in sorted(periods[0].splits.items()):
        past = periods[1].splits.get(name, NO_SPLIT)
        if not split or not past or not split.names or not past.names or not all_before[0]:
            continue
        names = split.names | past.names
        values = np.array(sorted(names))
        places = [(name, names[value]) for value in values.tolist()]
        now = split.by_value(values, metric, slots[0])
        before = past.by_value(values, metric, slots[1])
        overall = past.by_value(values, ACTUAL, np.ones_like(slots[1]))
        harder = rise(overall, overall.sum(axis=1, keepdims=True))[0] * (overall[0] > 2)
        share = now[0] / max(all_now[0, 0], 1)
        gained = (share - before[0] / all_before[0]).clip(min=0) * [w in new for w in places]
        prior = with_prior(before, all_before, harder) + gained * (all_before - before)
        odds = evidence(now, before + prior, all_now, all_before + prior) / dispersion
        odds += np.log(share.clip(min=1e-12) / len(periods[0].splits))
        found |= zip(places, odds.tolist(), strict=True)
    return found
