"""What one poll of the live page costs the daemon, beside polling the whole report."""

import zlib

import msgspec
import numpy as np

from benchmarks.harness import cpu_seconds, show
from prmonitor._config.schema import Config
from prmonitor._core.models import without_rules
from prmonitor._core.monitor import Monitor
from prmonitor._events.batch import Batch
from prmonitor._events.segment import Segment
from prmonitor._events.time import HOUR
from prmonitor._views.live import detail, overview
from prmonitor._views.report import models_report

EVENTS = 500_000


def measure(models: int, classes: int) -> None:
    random, rows = np.random.default_rng(0), np.arange(EVENTS)
    actual, guess = random.integers(classes, size=(2, EVENTS))
    monitor = Monitor(without_rules(Config()))
    monitor.add(
        Batch(
            [Segment(f"model {number}") for number in range(models)],
            [f"class {number}" for number in range(classes)],
            segment=rows % models,
            predicted=np.where(random.random(EVENTS) < 0.9, actual, guess),
            actual=actual,
            count=np.ones_like(rows),
            time=rows * HOUR // EVENTS,
            timed=rows >= 0,
            origin=rows,
        )
    )
    snapshot, spec = monitor.snapshot(), monitor.config.middle_window

    def sent(*answers: object) -> int:
        return sum(len(zlib.compress(msgspec.json.encode(answer))) for answer in answers)

    def poll() -> int:
        lines = overview(snapshot, spec, 0)
        return sent(lines, detail(snapshot, spec, 0, lines["models"][0]["key"], "class 0"))

    took = cpu_seconds({"poll": poll, "report": lambda: sent(models_report(snapshot, spec, 0))})
    case = f"{models:,} x {classes:,} classes"
    show(f"{case}: CPU for one poll", took["poll"] * 1000, "ms")
    show(f"{case}: that over the whole report's", took["poll"] / took["report"], "x")
    show(f"{case}: compressed size of a poll", poll() / 1000, "kB")


def main() -> None:
    for models, classes in ((1, 5), (100, 20), (1, 1000), (20, 1000)):
        measure(models, classes)
