"""Turns vectors of logits into probabilities.

A logit means something only beside the others of its event, so one class's logits cannot be ranked
across events as they stand.
"""

from collections import Counter, defaultdict
from typing import Any

import numpy as np

from prmonitor._events.columns import Bools, Floats

_ROUNDING = 1e-3  # how far outside 0 to 1 a probability may stray


def out_of_range(matrix: Floats) -> Bools:
    """Marks the cells that cannot be probabilities."""
    return (matrix < -_ROUNDING) | (matrix > 1 + _ROUNDING)


def as_probabilities(
    values: list[Any], seen: Counter[str], *, always: bool, from_file: bool
) -> list[Any]:
    """Applies softmax to each tuple or dict of scores that has one outside 0 to 1.

    Percentages, which add up to 100, are only divided. In a file, a vector that happens to lie
    inside that range goes the way of most others. A stream's must each be judged alone, so that
    results do not depend on batching.
    """
    by_width: dict[int, dict[int, tuple[float, ...]]] = defaultdict(dict)
    for at, value in enumerate(values):
        vector = tuple(value.values()) if type(value) is dict else value
        is_vector = type(vector) is tuple and len(vector) > 1
        if is_vector and all(type(n) in (int, float) and abs(n) < 1e300 for n in vector):
            by_width[len(vector)][at] = vector
    values = values.copy()
    for vectors in by_width.values():
        matrix = np.array(list(vectors.values()), np.float64)
        outside = out_of_range(matrix).any(axis=1)
        percent = (matrix >= 0).all(axis=1) & (np.abs(matrix.sum(axis=1) - 100) <= 2) & (not always)
        logits = outside & ~percent
        if always or (from_file and logits.mean() > 0.5):
            logits[:] = True
        seen.update(logits=int(logits.sum()), probabilities=int((~logits).sum()))
        powers = np.exp(matrix - matrix.max(axis=1, keepdims=True))
        scaled = np.where(logits[:, None], powers / powers.sum(axis=1, keepdims=True), matrix / 100)
        for at, row, changed in zip(vectors, scaled.tolist(), logits | percent, strict=True):
            if changed:
                is_dict = type(values[at]) is dict
                values[at] = dict(zip(values[at], row, strict=True)) if is_dict else tuple(row)
    return values
