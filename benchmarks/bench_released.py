"""This tree's speed beside the last release's. The two take turns, and the best round counts."""

import math
import tempfile

from benchmarks import workloads
from benchmarks.bench_daemon import Bench, events_in, usage
from benchmarks.harness import child_cpu, released, show
from tests.support.broker import Broker
from tests.support.programs import ROOT

ROUNDS, EVENTS = 3, 1_500_000
MAIN = "import sys; sys.path.insert(0, {!r}); import prmonitor.__main__"


def main():
    counting()
    daemon()


def compare(what, seconds, at_least=0.95):
    rounds = [(seconds(released()), seconds(ROOT)) for _ in range(ROUNDS)]
    old, new = map(min, zip(*rounds, strict=True))
    show(what, old / new, "times", at_least=at_least)


def counting(names=workloads.WORKLOADS):
    for name in names:
        compare(
            f"bytes to counts, {name}",
            lambda tree, name=name: float(child_cpu(tree, workloads.__file__, name)[1]),
            0.75 if "attributes" in name or "scores" in name else 0.95,
        )


def daemon():
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(folder).start()
        try:
            bench = Bench(broker)
            topic = bench.fill(EVENTS, classes=1000)
            compare("the daemon on Kafka, 1,000 classes", lambda tree: read(bench, topic, tree))
        finally:
            broker.stop()


def read(bench, topic, tree):
    running = bench.daemon(topic)
    try:
        running.start(python=("-c", MAIN.format(str(tree))))
        cpu, _ = usage(running)
        return cpu if events_in(running) == EVENTS else math.nan
    finally:
        running.stop()
