"""Compares error rates as angles, whose variance depends on the trials alone (Anscombe, 1948).

Counts are trials and errors, along the first axis.
"""

import numpy as np

from prmonitor._events.columns import Floats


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


def spread_rise(now: Floats, before: Floats, *apart: int) -> tuple[float, Floats]:
    """How much the error rate has surely risen in the classes at large, or 0; and in each.

    A swap or a few faults are no spread, so the worst two are left out, and any that stand out.
    """
    rate, trials = (before[1] + 0.5) / (before[0] + 1), now[0] * (before[0] > 0)
    variance = trials * rate * (1 - rate) * (1 + trials / (before[0] + 1))
    excess = (now[1] - trials * rate) * (trials > 0)
    rest = trials > 0
    rest[[*excess.argsort(kind="stable")[-2:], *apart]] = False
    usual = max(excess[rest].sum(), 0) / max(trials[rest].sum(), 1)
    rest &= (excess - 2 * usual * trials < 2.5 * np.sqrt(variance)) | (excess < 4)
    sure = rest.sum() > 1 and excess[rest].sum() > 2.5 * np.sqrt(variance[rest].sum())
    return excess[rest].sum() / trials[rest].sum() if sure else 0, excess / trials.clip(min=1)


def divergence(rate: Floats, other: Floats) -> Floats:
    """Kullback-Leibler, between two coins."""
    p, q = rate.clip(1e-15, 1 - 1e-15), other.clip(1e-15, 1 - 1e-15)
    nats: Floats = p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
    return nats
