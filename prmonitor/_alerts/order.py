"""Tells a fall that lasts from one that is only the order of a batch."""

from collections import Counter

import numpy as np

from prmonitor._alerts.steps import Steps, Stream
from prmonitor._events.time import DAY
from prmonitor._measures.confusion import HITS, widen

LONGEST_BATCH = 8 * DAY  # from one to the next


def is_sorted(steps: Steps, stream: Stream) -> bool:
    """Whether the other side has lately been all one class, for far longer than chance allows."""
    side, columns = 1 - stream[0], steps.layout.columns[steps.layout.owner(stream[1])[0]]
    totals = steps.totals[:, columns]
    classes, events = np.count_nonzero(totals.any(axis=0)), totals[side].sum()
    sides = (
        widen(block.tally.counts, len(steps.layout))[side] for block in reversed(steps.history)
    )
    blocks = (counts for counts in (each[columns] for each in sides) if counts.any())
    # The newest blocks may hold the change from one class to the next.
    runs: Counter[int] = Counter()
    for age, counts in enumerate(blocks):
        top = int(counts.argmax())
        if counts[top] == counts.sum() and (age < 3 or top == next(reversed(runs), None)):
            runs[top] += int(counts[top])
        elif age >= 2:
            break
    return any(
        ((totals[side, top] - n + 1) / (events - n + classes)) ** n < 1e-3
        for top, n in runs.items()
    )


def lasts(steps: Steps, stream: Stream, since: int, healthy: float) -> bool:
    """Whether each third of the events since then has too many errors, and yet some hits.

    In a sorted batch, a stream's hits all come together.
    """
    metric, slot = stream
    if steps.end - since > LONGEST_BATCH:
        return True
    blocks = [
        b.tally.counts for b in steps.history if b.start >= since and slot < b.tally.counts.shape[1]
    ]
    trials, hits = (np.array([counts[row, slot] for counts in blocks]) for row in (metric, HITS))
    third = np.minimum((trials.cumsum() - trials / 2) * 3 // max(trials.sum(), 1), 2).astype(int)
    trials, hits = np.bincount(third, trials, 3), np.bincount(third, hits, 3)
    return bool(((hits >= 3) & (trials - hits > healthy * trials)).all())
