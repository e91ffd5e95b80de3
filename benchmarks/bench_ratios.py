"""What each feature costs, in this tree and in the last release. It takes under ten minutes."""

import asyncio
import json
import tempfile
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks import labels, workloads
from benchmarks.bench_daemon import Bench, events_in, usage
from benchmarks.bench_posts import post_all
from benchmarks.harness import child_cpu, released, show
from benchmarks.streams import messages
from tests.support.broker import Broker
from tests.support.core import T0
from tests.support.daemon import Daemon
from tests.support.programs import ROOT

MAIN = "import sys; sys.path.insert(0, {!r}); import prmonitor.__main__"


def main():
    counting()
    with tempfile.TemporaryDirectory() as name:
        backtests(Path(name))
        over_http(Path(name))
        on_kafka(name)


def compare(what, figure, unit="times", **target):
    """`figure` is a function of the tree."""
    old = figure(released())
    show(f"{what} (released: {old:.3g})", figure(ROOT), unit, **target)


def faster(what, seconds, at_least=0.95):
    show(
        f"{what}: against the release",
        seconds(released()) / seconds(ROOT),
        "times",
        at_least=at_least,
    )


@cache
def cost(name, tree):
    return float(child_cpu(tree, workloads.__file__, name)[1])


def counting():
    for name in workloads.WORKLOADS:
        faster(f"bytes to counts, {name}", partial(cost, name), 10 if "sparse" in name else 0.95)
    for name, target in (("100 models", 0.7), ("multi-label", 0.3)):
        compare(
            f"speed of {name} against one",
            lambda tree, name=name: cost("one model", tree) / cost(name, tree),
            at_least=target,
        )


@cache
def backtest(*arguments_and_tree):
    """The whole command, start-up included."""
    *arguments, tree = arguments_and_tree
    return child_cpu(tree, "-m", "prmonitor", "backtest", "--format", "json", *arguments)[0]


def backtests(folder):
    random, month = np.random.default_rng(0), 30 * 86_400
    time, label = np.sort(random.integers(month, size=100_000)), random.integers(40, size=100_000)
    wrong = np.where((label == 7) & (time > month * 2 / 3), 0.6, 0.1)
    columns = T0 + time, label, labels.predict(random, label, wrong, 40)
    path, header = folder / "events.csv", "timestamp,label,prediction"
    np.savetxt(path, np.transpose(columns), "%d", ",", header=header, comments="")
    faster("a backtest of 100,000 events in a month", partial(backtest, path))
    (floor := folder / "floor.yaml").write_text("alerts: {floor: 0.5}")
    compare(
        "  CPU with a floor against none",
        lambda tree: backtest(path, "-c", floor, tree) / backtest(path, tree),
        at_most=1.5,
    )
    batch = labels.chargebacks(random, days=90, a_day=2000)[1]
    rows = zip(batch.id, batch.time // 1000, batch.predicted, batch.actual, strict=True)
    lines = (",".join(map(str, row)).replace("-1", "") for row in rows)
    (path := folder / "payments.csv").write_text(
        "\n".join(["id,timestamp,prediction,label", *lines])
    )
    (config := folder / "join.yaml").write_text("join: {wait: 60d, default_label: '0'}")
    faster("a backtest with a wait of 60 days", partial(backtest, path, "-c", config), 4)


def started(folder, tree, config):
    daemon = Daemon(tempfile.mkdtemp(dir=folder), config, state=True)
    return daemon.start(python=("-c", MAIN.format(str(tree))))


def cpu_of(daemon, work):
    before = usage(daemon)[0]
    work()
    return usage(daemon)[0] - before


def posts(folder, tree, models):
    daemon = started(folder, tree, {})
    try:
        asyncio.run(post_all(daemon.address, [b"\n".join(messages(10 * models, 10, models))], 1))
        bodies = messages(1500, 10, models, first=10 * models)
        return cpu_of(daemon, lambda: asyncio.run(post_all(daemon.address, bodies, 1)))
    finally:
        daemon.kill()


def reports(folder, tree, models):
    daemon = started(folder, tree, {"join": {}})
    try:
        asyncio.run(post_all(daemon.address, [b"\n".join(messages(50 * models, 5, models))], 1))
        return cpu_of(
            daemon, lambda: [json.loads(daemon.request("/api/v1/report")[1]) for _ in range(10)]
        )
    finally:
        daemon.kill()


def over_http(folder):
    compare(
        "CPU of a post with 1,000 models against one",
        lambda tree: posts(folder, tree, 1000) / posts(folder, tree, 1),
        at_most=1.5,
    )
    growth = reports(folder, ROOT, 200) / reports(folder, ROOT, 50)
    show("CPU of /api/v1/report with a join, 200 models against 50", growth, "times", at_most=5)


def on_kafka(folder, events=1_500_000):
    def spent(tree):
        daemon = bench.daemon(topic)
        try:
            daemon.start(python=("-c", MAIN.format(str(tree))))
            cpu = usage(daemon)[0] - bench.startup
            assert events_in(daemon) == events
            return cpu / events
        finally:
            daemon.stop()

    broker = Broker(folder).start()
    try:
        bench = Bench(broker)
        topic = bench.fill(events, classes=20, models=100)
        bare = min(bench.peer("bare", topic, events) for _ in range(2))
        what = "CPU on Kafka with 100 models against a bare loop"
        compare(what, lambda tree: min(spent(tree), spent(tree)) / bare, at_most=1.6)
    finally:
        broker.stop()
