"""Drives the core over whole files: their totals, or the alerts that they would have raised."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from prmonitor._alerts.alert import Alert
from prmonitor._config.schema import Alerts, Config, Limits
from prmonitor._config.units import WindowSpec
from prmonitor._core.models import References
from prmonitor._core.monitor import Monitor, Snapshot
from prmonitor._events.batch import Batch
from prmonitor._events.columns import Ints
from prmonitor._events.time import DAY

EVERYTHING = WindowSpec(f"{10**15 - 1} events")
_ROWS_AT_ONCE = 50_000


class Totals(NamedTuple):
    snapshot: Snapshot  # its one window is EVERYTHING
    accepted: int
    refused: int  # rows for which a limit left no room


class Backtest(NamedTuple):
    alerts: list[Alert]
    accepted: int
    refused: int
    snapshot: Snapshot


def totals(
    batches: Iterable[Batch], config: Config, references: References | None = None
) -> Totals:
    """Waits end only with the input, so the order of the files does not matter."""
    limits = replace(config.limits, confusion_cells=max(config.limits.confusion_cells, 500_000))
    limits = replace(limits, score_cells=max(limits.score_cells, 2**19))
    monitor = Monitor(_in_one_window(config, limits), references, in_order=False, judged=False)
    accepted = refused = 0
    timed = False
    for batch in batches:
        events, rejects = monitor.add(batch)
        accepted, refused = accepted + events, refused + len(rejects)
        timed = timed or bool(batch.timed.any())
        monitor.flush()
    monitor.finish(everything=not timed)
    return Totals(monitor.snapshot(), accepted, refused)


def backtest(
    events: Batch,
    config: Config,
    references: References | None = None,
    on_progress: Callable[[int], object] = int,
) -> Backtest:
    """Takes the events in order of time, which they must all have. Progress is in rows."""
    monitor = Monitor(config, references)
    accepted = refused = done = 0
    order, now = events.time.argsort(kind="stable"), 0
    for start in range(0, len(order), _ROWS_AT_ONCE):
        batch = events.take(order[start : start + _ROWS_AT_ONCE])
        now = int(batch.time[-1])
        counted, rejects = monitor.add(batch, now)
        accepted, refused = accepted + counted, refused + len(rejects)
        monitor.flush()
        on_progress(done := done + len(batch))
    monitor.finish(now)
    monitor.preview()
    alerts = sorted(
        monitor.take_ended() + monitor.firing(), key=lambda a: (a.started_at, a.identity)
    )
    return Backtest(alerts, accepted, refused, monitor.snapshot())


def unpaired(snapshot: Snapshot) -> dict[str, int] | None:
    """With a join, how many predictions found no label, and labels no prediction."""
    if not snapshot.join:
        return None
    return {
        "predictions": sum(m.waiting + m.expired for m in snapshot.join.models.values()),
        "labels": snapshot.join.labels_waiting + snapshot.join.labels_unmatched,
    }


def _in_one_window(config: Config, limits: Limits) -> Config:
    def settings(alerts: Alerts) -> Alerts:
        floor = alerts.floor and replace(alerts.floor, window=None)
        return replace(alerts, floor=floor, ceiling=None)

    models = {name: replace(m, alerts=settings(m.alerts)) for name, m in config.models.items()}
    return replace(
        config, windows=(EVERYTHING,), limits=limits, alerts=settings(config.alerts), models=models
    )


def outlying(times: Ints) -> Ints:
    """The rows far from the rest: by a day, and by ten times the span of the middle 80%."""
    if not len(times):
        return times
    low, high = np.quantile(times, [0.1, 0.9], method="nearest")
    margin = max(10 * (high - low), DAY)
    return np.flatnonzero((times < low - margin) | (times > high + margin))
