"""A window's buckets as the page draws them: for a class, an attribute's value or a whole model."""

from collections.abc import Collection, Iterable, Mapping

import numpy as np

from prmonitor._aggregate.accumulators.attributes import Attributes, Split
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._aggregate.windows import BUCKETS, Window
from prmonitor._alerts.alert import Alert
from prmonitor._events.columns import Ints
from prmonitor._stats.metrics import ACTUAL, HITS, METRICS, PREDICTED, ratio, wilson
from prmonitor._views.schema import Json

WHOLE = "model"  # among the subjects, where a value is written as in its alerts: language=pt
_FEWEST_POINTS = 10
_LABELS_A_POINT = 30  # with fewer, a line shows little but chance


def class_history(window: Window, series: int) -> Json | None:
    wide_enough = ((at, a) for at, a in window.buckets.items() if series < a.counts.shape[1])
    return _history(window, {at: each.counts[:, series] for at, each in wide_enough})


def subject_histories(
    window: Window, drawn: Collection[str], allowed: Collection[str] | None
) -> dict[str, Json | None]:
    """For the whole model and each value that is `allowed`: its history if it is `drawn`.

    All classes, versions and groups are added up, so that a recall here is an accuracy.
    """
    whole = {at: each.counts.sum(axis=1) for at, each in window.buckets.items()}
    held: dict[str, dict[int, Ints]] = {WHOLE: whole if WHOLE in drawn else {}}
    for at, bucket in window.buckets.items():
        for attribute, split in own.splits.items() if (own := bucket.get(Attributes)) else ():
            for checksum, value in split.names.items() if split else ():
                subject = f"{attribute}={value}"
                if split and (allowed is None or subject in allowed):
                    counts = held.setdefault(subject, {})
                    if subject in drawn:
                        counts[at] = _counts_of(split, checksum)
    return {subject: _history(window, counts) for subject, counts in held.items()}


def blamed_values(alerts: Iterable[Alert], model: str) -> set[str]:
    places = (alert.annotations.cause.where for alert in alerts if alert.segment.model == model)
    return {"=".join(where) for where in places if where}


def version_starts(window: Window, index: SeriesIndex) -> list[Json]:
    """Of the versions that began after the window's first bucket."""
    versions = np.array([key[0].version if key else "" for key in index.keys], object)
    starts: dict[str, int] = {}
    for at, bucket in sorted(window.buckets.items()):
        for version in set(versions[np.flatnonzero(bucket.counts.any(axis=0))]):
            starts.setdefault(version, at)
    return [
        {"version": version, "at": window.start_of(at)}
        for version, at in sorted(starts.items())
        if version and at > min(starts.values())
    ]


def _counts_of(split: Split, checksum: int) -> Ints:
    counts = np.zeros(3, np.int64)
    for metric in (PREDICTED, ACTUAL):
        checksums, _, trials, errors = split.cells(metric)
        own = checksums == checksum
        counts[metric], counts[HITS] = trials[own].sum(), (trials - errors)[own].sum()
    return counts


def _history(window: Window, by_bucket: Mapping[int, Ints]) -> Json | None:
    """Places are times or, `by_events`, positions. Buckets with few labels are pooled."""
    held = {at: counts for at, counts in sorted(by_bucket.items()) if counts.any()}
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
