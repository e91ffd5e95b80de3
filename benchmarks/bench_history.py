"""What the history costs in disk, in memory, in a report's time and in counting."""

import tempfile
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import cpu_seconds, show
from prmonitor._events.time import DAY, HOUR
from prmonitor._views.report import models_report
from tests.support.core import NOW, T0, decode
from tests.support.engine import Driven

CLASSES, START = 20, T0 * 1000
QUIET = {"alerts": {"drop": False}}
MODELS = 2  # for the year. Each has rows of its own, so the size is scaled up to 100.


def main():
    with tempfile.TemporaryDirectory() as kept, tempfile.TemporaryDirectory() as bare:
        daemon, memory = a_year(Path(kept), QUIET)
        size, without = stored(daemon), a_year(Path(bare), QUIET | {"history": False})
        size -= stored(without[0])
        show("a year of 100 models of 20 classes", size / MODELS * 100 / 1e6, "MB", at_most=200)
        show("memory after that year, against no history", memory / without[1], "times")
        end = START + 365 * DAY
        seconds = cpu_seconds(
            {days: partial(report, daemon, end - days * DAY, end) for days in (1, 365)}, 20
        )
        show("a year's report", seconds[365] * 1000, "ms")
        show("a year's report, against a day's", seconds[365] / seconds[1], "times", at_most=2)
    for models in (1, 100):
        lines = [traffic(models, 5000, START + 500 * at, 500) for at in range(100)]
        seconds = cpu_seconds({on: partial(count, lines, on) for on in (True, False)}, 7)
        cost = seconds[True] / seconds[False]
        show(f"bytes to counts, against no history, {models} models", cost, "times", at_most=1.05)


def traffic(models, size, start, span):
    """A tenth are wrong, and may be taken for any class."""
    random = np.random.default_rng(start)
    label, other = random.integers(CLASSES, size=(2, size))
    guess = np.where(random.random(size) < 0.1, other, label)
    times = np.sort(random.integers(start, start + span, size))
    line = b'{"model": "m%d", "prediction": "class %d", "label": "class %d", "timestamp": %d}'
    rows = np.transpose([random.integers(models, size=size), guess, label, times]).tolist()
    return [line % tuple(row) for row in rows]


def a_year(folder, config):
    """The daemon, and the memory that it then holds."""
    daemon = Driven(config, folder)
    for day in range(365):
        daemon.send(traffic(MODELS, 5000 * MODELS, START + day * DAY, DAY)).save()
    daemon.crash()
    tracemalloc.start()
    daemon = Driven(config, folder)
    daemon.send(traffic(MODELS, 1000, START + 365 * DAY, HOUR)).save()
    memory, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return daemon, memory


def stored(daemon):
    return sum(file.stat().st_size for file in daemon.store.path.parent.glob("*.db"))


def report(daemon, start, end):
    snapshot = daemon.engine.period(start, end, "m0", None).snapshot()
    assert models_report(snapshot, snapshot.config.windows[0])


def count(batches, history):
    with Driven({"history": history}) as daemon:
        for at, lines in enumerate(batches):
            daemon.pipeline.process(decode(lines, daemon.config).batch, NOW + 500 * at)
            if at % 10 == 9:
                daemon.save()
