"""A file's events in one window, from which a backtest's page draws its charts."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from prmonitor._config.schema import Config
from prmonitor._config.units import Duration, WindowSpec
from prmonitor._core.models import without_rules
from prmonitor._core.monitor import Monitor, Snapshot
from prmonitor._count.window import BUCKETS
from prmonitor._events.batch import Batch
from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND
from prmonitor._offline.replay import outlying

_ROUND_WIDTHS = [
    *(n * unit for unit in (SECOND, MINUTE) for n in (1, 2, 5, 10, 15, 20, 30)),
    *(n * HOUR for n in (1, 2, 3, 4, 6, 8, 12)),
    *(n * DAY for n in range(1, 61)),
]
_ROWS_AT_ONCE = 5_000


def count_over_span(events: Batch, config: Config) -> Snapshot:
    """Counts the events into one window that just holds them, leaving out outlying times."""
    usual = np.delete(np.arange(len(events)), outlying(events.time))
    order = usual[events.time[usual].argsort(kind="stable")]
    span = int(np.ptp(events.time[usual])) if len(usual) else 0
    width = next((w for w in _ROUND_WIDTHS if span <= w * (BUCKETS - 1)), _ROUND_WIDTHS[-1])
    spec = WindowSpec(str(Duration(width * BUCKETS)))
    monitor = Monitor(replace(without_rules(config), windows=(spec,)))
    for start in range(0, len(order), _ROWS_AT_ONCE):
        monitor.add(events.take(order[start : start + _ROWS_AT_ONCE]))
        monitor.flush()
    monitor.finish()
    return dataclasses.replace(monitor.snapshot(), config=config)  # whose floors are drawn
