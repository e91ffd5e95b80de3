"""The Spark job: how far it cuts the daemon's input, and what it costs. It needs Linux."""

import json
import os
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks.harness import show
from prmonitor._config.schema import Config
from prmonitor._spark import tables
from tests.spark.harness import Job, descendants, halves, local_spark, traffic
from tests.support.broker import Broker
from tests.support.core import Core

CHUNK = 500_000


def main() -> None:
    for classes in (10, 100, 1000):
        for rate in (100_000, 10_000_000):
            cells = _cells(rate, classes)
            what = f"{rate:,} events/s, {classes:,} classes: {cells // 5:,} messages/s, a cut of"
            show(what, 5 * rate / cells, "times")
    warnings.filterwarnings("ignore", "PySpark does not yet")
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(folder).start()
        try:
            with local_spark(folder, **{"spark.log.level": "ERROR"}) as spark:
                events = list(traffic(500_000, seconds=5, classes=10, right=0.9))
                _cost("plain", spark, broker, [events * 4], {})
                streams = halves(events[:200_000], delay=5)
                _cost("join", spark, broker, streams, {"join": {"wait": "1h"}})
        finally:
            broker.stop()


def _cells(rate: int, classes: int) -> int:
    """Of one 5 s micro-batch that straddles two grains. A tenth is wrong, spread over all cells."""
    draw, names = np.random.default_rng(1), pa.array([f"c{n}" for n in range(classes)])
    parts = []
    for _ in range(5 * rate // CHUNK):
        actual, guess = draw.integers(classes, size=(2, CHUNK))
        pairs = {
            "segment": pa.repeat("{}", CHUNK),
            "predicted": names.take(np.where(draw.random(CHUNK) < 0.9, actual, guess)),
            "actual": names.take(actual),
            "count": np.ones(CHUNK, np.int64),
            "time": draw.integers(2500, 7500, CHUNK),
        }
        parts += tables.aggregate(Config(), [pa.record_batch(pairs)])
    return len(pa.Table.from_batches(parts).group_by(tables.CELL).aggregate([]))


def _cost(name, spark, broker, streams, config) -> None:
    """The streams go through the job twice, with new ids. The first time warms it up."""
    topics = [broker.topic(2) for _ in streams]
    job = Job(broker.folder / name, broker, topics, **config)
    streams = [[json.dumps(message).encode() for message in stream] for stream in streams]
    for prefix in (b'"id": "a', b'"id": "b'):
        bodies = [[body.replace(b'"id": "', prefix) for body in stream] for stream in streams]
        for topic, stream in zip(topics, bodies, strict=True):
            broker.send(topic, stream)
        written, start = job.size(), _cpu(broker)
        job.drain(spark)
        spent = _cpu(broker) - start
    raw = [body for stream in bodies for body in stream]
    core, start = Core(config), time.process_time()
    for at in range(0, len(raw), 10_000):
        core.send(raw[at : at + 10_000])
    core.pipeline.flush()
    peer = time.process_time() - start
    show(f"{name}: messages per CPU second, all of Spark", len(raw) / spent)
    show(f"{name}: CPU against the daemon's core without Kafka", spent / peer, "times")
    show(f"{name}: {len(raw):,} messages in, out", job.size() - written, "messages")
    if config:
        size = sum(path.stat().st_size for path in job.checkpoint.rglob("*"))
        show(f"{name}: checkpoint per message held", size / (2 * len(raw)), "bytes")


def _cpu(broker) -> float:
    """Of this process, Spark's JVM and its Python workers."""
    ticks = 0
    for pid in set(descendants(os.getpid())) - {broker._process.pid}:
        ticks += sum(
            map(int, Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:15])
        )
    return time.process_time() + ticks / os.sysconf("SC_CLK_TCK")
