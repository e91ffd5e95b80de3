"""The join with its state file, from bytes to counts, with random UUIDs as ids."""

import random
import resource
import sqlite3
import tempfile
import time
import uuid
from pathlib import Path

from benchmarks.harness import show
from benchmarks.streams import batches
from prmonitor._daemon.engine import MOST_UNSAVED_IDS, tune_interpreter
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._settings import parse_config
from prmonitor._sources.kafka import BATCH
from prmonitor._state.store import DaemonState, Store

T0, NOW, MILLION = 1_767_225_600, 2 * 10**12, 10**6


def id_of(number):
    return uuid.UUID(int=number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128)


def message(field, number, delay=0):
    time = T0 + delay + number // 1000
    half = f'"{field}":"class-{number % 20}"'
    return f'{{"id":"{id_of(number)}","timestamp":{time},"model":"fruit",{half}}}'.encode()


class Joining:
    def __init__(self, folder, wait):
        config = parse_config(f"join: {{wait: {wait}}}")
        self.store, self.decoder = Store(folder), Decoder(config, config.events)
        self.pipeline = Pipeline(config, store=self.store.ids)

    def feed(self, stream):
        """CPU seconds, with checkpoints and expiry as in a daemon under full load."""
        cpu = 0
        for make in batches(stream, BATCH):
            part = [message(*spec) for spec in make]
            began = time.process_time()
            self.pipeline.process(self.decoder.decode(Messages(part)).batch, NOW)
            if len(self.store.ids.changes) >= MOST_UNSAVED_IDS or make[-1] is stream[-1]:
                self.store.save(self.pipeline.checkpoint(), DaemonState())
            cpu += time.process_time() - began
        return cpu

    def predict(self, first, last):
        for start in range(first, last, 200_000):
            self.feed([("prediction", number) for number in range(start, start + 200_000)])

    def speed(self, waiting):
        """Half new predictions, and half labels for random ones among those that wait."""
        chosen = random.Random(0).sample(range(waiting), 200_000)
        stream = [
            spec
            for at, number in enumerate(chosen)
            for spec in (
                ("prediction", waiting + at),
                ("label", number, (waiting - number) // 1000),
            )
        ]
        return len(stream) / self.feed(stream)


def bare_inserts(path):
    database = sqlite3.connect(path)
    database.execute("CREATE TABLE t (id TEXT PRIMARY KEY, time, class) WITHOUT ROWID")
    database.execute("PRAGMA cache_size = -48000")
    for first in range(0, MILLION + 400_000, 100_000):
        rows = [(str(id_of(n)), T0, "class-1") for n in range(first, first + 100_000)]
        began = time.process_time()
        with database:
            database.executemany("INSERT INTO t VALUES (?, ?, ?)", rows)
    return len(rows) / (time.process_time() - began)


def main():
    tune_interpreter()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        joining = Joining(folder / "waiting", "7d")
        joining.predict(0, MILLION)
        at_one = joining.speed(MILLION)
        show("1M waiting: messages", at_one, "per s")
        joining.predict(MILLION + 200_000, 10 * MILLION)
        size = joining.store.path.stat().st_size
        show("10M waiting: disk", size / (10 * MILLION), "B each", at_most=100)
        show("  speed against 1M", joining.speed(10 * MILLION) / at_one, "times", at_least=0.5)
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6
        show("  peak memory", peak, "MB", at_most=400)
        joining.store.close()
        ratio = at_one / bare_inserts(folder / "bare.db")
        show("1M waiting: against bare batched SQLite inserts", ratio, "times", at_least=0.333)

        expiring, sizes = Joining(folder / "expiring", "200s"), []
        for first in range(0, 2 * MILLION, 200_000):
            numbers = range(first, first + 200_000)
            expiring.feed([("label" if n % 10 == 0 else "prediction", n) for n in numbers])
            sizes.append(expiring.store.path.stat().st_size)
        show(
            "file size after ten waits, against after three",
            sizes[-1] / sizes[2],
            "times",
            at_most=1.1,
        )
