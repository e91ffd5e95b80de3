"""Drives the pipeline over batches: for their totals, or for the alerts that they raise."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from prmonitor._aggregate.reference import References
from prmonitor._aggregate.windows import BUCKETS
from prmonitor._alerts.alert import Alert
from prmonitor._alerts.incidents import by_start
from prmonitor._config.schema import Config
from prmonitor._config.units import Duration, WindowSpec
from prmonitor._events.batch import Batch
from prmonitor._events.columns import Ints
from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND
from prmonitor._join.join import Join
from prmonitor._join.store import JoinStore
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._pipeline.snapshot import Snapshot

EVERYTHING = WindowSpec(f"{10**15 - 1} events")
_ROWS_AT_ONCE = 50_000
_IDS_IN_MEMORY = 1_000_000  # in a backtest, which holds all its events there anyway
_ROUND_WIDTHS = [
    *(n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 5, 10, 15, 20, 30)),
    *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)),
    *(n * DAY for n in range(1, 61)),
]


class Replayed(NamedTuple):
    snapshot: Snapshot
    accepted: int  # events
    refused: int  # rows for which a limit left no room
    joined: list[Batch]  # what the join made of them, where that was kept
    timed: bool  # whether any event had a time of its own

    @property
    def alerts(self) -> list[Alert]:
        return sorted((*self.snapshot.firing, *self.snapshot.resolved), key=by_start)


def totals(
    batches: Iterable[Batch],
    config: Config,
    references: References | None = None,
    *,
    keep: bool = False,
    join: type[Join] | None = None,
) -> Replayed:
    """In the one window EVERYTHING. Waits end only with the input, so its order does not matter."""
    limits = replace(
        config.limits,
        confusion_cells=max(config.limits.confusion_cells, 500_000),
        score_cells=max(config.limits.score_cells, 2**19),
    )
    # A window of time tells the predictions whose wait has ended from those that still wait.
    span = min(max(2 * config.longest_wait, SECOND), 3650 * DAY) if config.join else 0
    recent = [WindowSpec(str(Duration(span)))] if span else []
    config = replace(config, windows=(EVERYTHING, *recent), limits=limits)
    pipeline = Pipeline(config, references, rules=False, in_order=False, join=join)
    return _replay(pipeline, batches, keep)


def backtest(
    events: Batch,
    config: Config,
    references: References | None = None,
    on_progress: Callable[[int], object] = int,
) -> Replayed:
    """Takes the events in order of time, which they must all have. Progress is in rows."""

    def batches() -> Iterable[Batch]:
        order = events.time.argsort(kind="stable")
        for start in range(0, len(order), _ROWS_AT_ONCE):
            on_progress(start)
            yield events.take(order[start : start + _ROWS_AT_ONCE])

    pipeline = Pipeline(config, references, JoinStore.temporary(_IDS_IN_MEMORY))
    return _replay(pipeline, batches(), keep=True)


def over_span(joined: Sequence[Batch], config: Config, times: Ints) -> Snapshot:
    """Counts a backtest's rows into one window that just holds those times, less the outlying."""
    usual = np.delete(times, outlying(times))
    first, last = int(usual.min()), int(usual.max())
    width = next((w for w in _ROUND_WIDTHS if last - first <= w * (BUCKETS - 1)), _ROUND_WIDTHS[-1])
    config = replace(config, windows=(WindowSpec(str(Duration(width * BUCKETS))),))
    inside = (rows.take((rows.time >= first) & (rows.time <= last)) for rows in joined)
    return _replay(Pipeline(config, rules=False, join=Join), inside, keep=False).snapshot


def outlying(times: Ints) -> Ints:
    """The rows far from the rest: by a day, and by ten times the span of the middle 80%."""
    if not len(times):
        return times
    low, high = np.quantile(times, [0.1, 0.9], method="nearest")
    margin = max(10 * (high - low), DAY)
    return np.flatnonzero((times < low - margin) | (times > high + margin))


def _replay(pipeline: Pipeline, batches: Iterable[Batch], keep: bool) -> Replayed:
    accepted, refused, joined, timed = 0, 0, [], False
    for batch in batches:
        processed = pipeline.process(batch)
        accepted, refused = accepted + processed.events, refused + len(processed.rejects)
        joined += processed.joined if keep else []
        timed = timed or bool(batch.timed.any())
    joined += pipeline.finish(everything=not timed)
    return Replayed(pipeline.snapshot(), accepted, refused, joined, timed)
