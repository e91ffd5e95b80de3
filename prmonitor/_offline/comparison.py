"""Two versions in whole files: on the events that both predicted, or over a period."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from prmonitor._aggregate.accumulators.weights import Weights, weights_of
from prmonitor._aggregate.aggregate import Aggregate, Rows
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Config
from prmonitor._errors import InputError
from prmonitor._events.batch import PAIR, Batch, concatenate
from prmonitor._events.class_sets import expanded, without_empty_predictions
from prmonitor._events.columns import Bools, Floats, values_of
from prmonitor._offline.replay import EVERYTHING, Replayed
from prmonitor._views.comparison import Comparison, VersionCounts, comparison, overlap_enough


def compare_versions(counted: Replayed, versions: Sequence[str], margin: float) -> Comparison:
    config, events = counted.snapshot.config, concatenate(counted.joined)
    events = events if events.kind is None else events.take(events.kind & PAIR > 0)
    sides = [events.take(rows) for rows in _rows_of(events, versions)]
    figures = counted.snapshot.models[events.segments[sides[1].segment[0]].model].figures(
        EVERYTHING
    )
    paired, sequential = None if config.multilabel else _paired(sides), False
    if paired:
        sides = paired[0]
    elif counted.timed:
        first, last = max(side.time.min() for side in sides), min(side.time.max() for side in sides)
        shared = [side.take((side.time >= first) & (side.time <= last)) for side in sides]
        sequential = not overlap_enough(
            *([int(s.count.sum()) for s in own] for own in (shared, sides))
        )
        sides = sides if sequential else shared
    counts = {v: _counted(side, config) for v, side in zip(versions, sides, strict=True)}
    return comparison(counts, margin, figures, paired[1] if paired else None, sequential=sequential)


def _rows_of(events: Batch, versions: Sequence[str]) -> list[Bools]:
    present = [events.segments[code] for code in np.unique(events.segment).tolist()]
    if versions[0] == versions[1]:
        raise InputError("--compare needs two different versions")
    if missing := [v for v in versions if all(segment.version != v for segment in present)]:
        known = ", ".join(sorted({segment.version for segment in present} - {""})[:20])
        hint = f"there are {known}" if known else "name their column with --model-version"
        raise InputError(f"--compare: no labelled event has the version {missing[0]!r}; {hint}")
    models = {segment.model for segment in present if segment.version == versions[1]}
    if len(models) > 1:
        raise InputError(
            f"--compare: {len(models)} models have that version; keep one with `events.where`"
        )
    return [
        np.array([s.model in models and s.version == v for s in events.segments])[events.segment]
        for v in versions
    ]


def _paired(sides: list[Batch]) -> tuple[list[Batch], dict[str, float]] | None:
    """The events that both predicted, if they are most of one side's, and the discordant ones."""
    if "example_id" not in sides[0].extra:
        return None
    old, new = map(_row_by_id, sides)
    rows = np.array([(old[id_], new[id_]) for id_ in old if id_ in new], np.int64).reshape(-1, 2)
    rows = rows[sides[0].actual[rows[:, 0]] == sides[1].actual[rows[:, 1]]]
    if 2 * len(rows) <= min(side.count.sum() for side in sides):
        return None
    one, other = sides[0].take(rows[:, 0]), sides[1].take(rows[:, 1])
    weights = _weights(one)
    if (weights != _weights(other)).any():  # each version was sampled in its own way
        return None
    unlike = (one.predicted == one.actual) != (other.predicted == other.actual)
    squares = np.bincount(one.actual[unlike], weights[unlike] ** 2, len(one.classes))
    return [one, other], dict(zip(one.classes, squares.tolist(), strict=True))


def _weights(side: Batch) -> Floats:
    given = np.asarray(side.extra.get("weight", np.ones(len(side))), float)
    return np.where(np.isnan(given), 1.0, given)


def _row_by_id(side: Batch) -> dict[str, int]:
    """Only ids that stand for one event, as it was last corrected."""
    ids, events = values_of(side.extra["example_id"]), Counter[str]()
    for id_, count in zip(ids, side.count.tolist(), strict=True):
        events[id_] += count
    return {id_: row for row, id_ in enumerate(ids) if id_ and events[id_] == 1 == side.count[row]}


def _counted(side: Batch, config: Config) -> VersionCounts:
    if not len(side):
        return VersionCounts((), np.zeros((3, 0), np.int64))
    side = expanded(side) if config.multilabel else without_empty_predictions(side)
    index = SeriesIndex((side.segments[0], name) for name in side.classes)
    hit = side.predicted == side.actual
    rows = Rows(
        side.predicted,
        side.actual,
        hit,
        side.count,
        side.time,
        side.extra,
        index,
        config.limits,
        [Weights],
    )
    whole = Aggregate.of(rows)
    return VersionCounts(side.classes, whole.counts, weights_of([whole], len(index)))
