"""One class's precision and recall over the buckets of a window."""

import numpy as np

from prmonitor._count.window import BUCKETS, Window
from prmonitor._measures.confusion import HITS, METRICS
from prmonitor._measures.metrics import ratio, wilson
from prmonitor._views.report import Json

_FEWEST_POINTS = 10
_LABELS_A_POINT = 30  # with fewer, a line shows little but chance


def class_history(window: Window, slot: int) -> Json | None:
    """Places are times or, `by_events`, positions. A rare class's buckets are pooled."""
    held = {
        index: tally.counts[:, slot]
        for index, tally in sorted(window.buckets.items())
        if slot < tally.counts.shape[1] and tally.counts[:, slot].any()
    }
    if not held:
        return None
    oldest = window.bucket(window.start)
    end = max(window.buckets) + 1 if window.spec.by_events else oldest + BUCKETS
    first = max(oldest, min(*window.buckets, end - _FEWEST_POINTS))
    counts = np.array([*held.values()]).T
    needed = -(-_LABELS_A_POINT * len(held) // int(counts[:HITS].sum(axis=1).max()))
    pooled = max(1, min(needed, (end - first) // _FEWEST_POINTS))
    # Pools are aligned to the epoch, so that points stay put as the window slides.
    pools, starts = np.unique(np.array([*held]) // pooled, return_index=True)
    counts = np.add.reduceat(counts, starts, axis=1)
    trials, hits = counts[:HITS], counts[HITS]
    # The value is not rounded, since the page would round it a second time.
    values = np.stack([ratio(hits, trials), *np.round(wilson(hits, trials), 4)], axis=-1).tolist()
    return {
        "window": window.spec.name,
        "by_events": window.spec.by_events,
        "start": window.start_of(first),
        "end": window.start_of(end),
        "points": [
            {
                "start": window.start_of(max(pool * pooled, first)),
                "end": window.start_of(min((pool + 1) * pooled, end)),
                "support": trials[:, at].tolist(),
                # The value, and the ends of its interval.
                **{
                    m: values[row][at] if trials[row, at] else None for row, m in enumerate(METRICS)
                },
            }
            for at, pool in enumerate(pools.tolist())
        ],
    }
