"""Tells a fall that lasts from one that is only the order of a batch."""

import numpy as np

from prmonitor._alerts.steps import Steps, Stream
from prmonitor._events.time import DAY
from prmonitor._measures.confusion import HITS

_LONGEST_BATCH = 8 * DAY  # from one to the next


def is_sorted(steps: Steps, stream: Stream) -> bool:
    """Whether the other side has lately been all one class, for far longer than chance allows."""
    side, columns = 1 - stream[0], steps.layout.columns[steps.layout.owner(stream[1])[0]]
    blocks = [steps.sum([block.tally])[side, columns] for block in steps.history[-12:]]
    blocks = [counts for counts in blocks if counts.any()]
    totals = steps.totals[side, columns]
    for end in range(len(blocks), max(len(blocks) - 3, 0), -1):
        top, run = int(blocks[end - 1].argmax()), 0
        for counts in reversed(blocks[:end]):
            if counts[top] < counts.sum():
                break
            run += int(counts[top])
        # Against the more modest of its usual share and, early on, an equal one.
        share = (totals[top] - run + 1) / (
            totals.sum() - run + np.count_nonzero(steps.totals[:HITS, columns].any(axis=0))
        )
        if share**run < 1e-3:
            return True
    return False


def lasts(steps: Steps, stream: Stream, since: int, healthy: float) -> bool:
    """Whether each third of the events since then has too many errors, and yet some hits.

    In a sorted batch, a stream's hits all come together.
    """
    metric, slot = stream
    if steps.end - since > _LONGEST_BATCH:
        return True
    blocks = [
        b.tally.counts for b in steps.history if b.start >= since and slot < b.tally.counts.shape[1]
    ]
    trials, hits = (np.array([counts[row, slot] for counts in blocks]) for row in (metric, HITS))
    third = np.minimum((trials.cumsum() - trials / 2) * 3 // max(trials.sum(), 1), 2).astype(int)
    trials, hits = np.bincount(third, trials, 3), np.bincount(third, hits, 3)
    return bool(((hits >= 3) & (trials - hits > healthy * trials)).all())
