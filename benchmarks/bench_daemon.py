"""The whole daemon on real Apache Kafka: three windows, both rules, state, a scrape every 5 s."""

import json
import math
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from pathlib import Path

import numpy as np
from kafka.record import MemoryRecordsBuilder

from benchmarks.harness import show
from benchmarks.streams import messages
from tests.support.broker import Broker, produce
from tests.support.daemon import Daemon
from tests.support.programs import CACHE

EVENTS, ROUNDS = 3_000_000, 5
CONSUMERS = Path(__file__).with_name("consumers.py")


class Bench:
    def __init__(self, broker):
        self.broker = broker
        self.startup = 0
        self.startup = min(self.read(broker.topic(), 0)[0] for _ in range(3))

    def fill(self, events, partitions=4, **shape):
        topic, producer = self.broker.topic(partitions), self.broker.producer()
        for first in range(0, events, 500_000):
            for at, message in enumerate(
                messages(min(events - first, 500_000), first=first, **shape)
            ):
                produce(producer, topic, message, partition=at % partitions)
        assert producer.flush(300) == 0
        return topic

    def daemon(self, topic=None):
        source = {"kafka": {"brokers": [self.broker.address], "topics": [topic]}} if topic else {}
        folder = self.broker.folder / uuid.uuid4().hex
        return Daemon(folder, {**source, "alerts": {"floor": 0.7}}, state=True)

    def read(self, topic, events, scrape_every=5):
        """CPU seconds beyond start-up, peak megabytes, and the stopped daemon."""
        daemon = self.daemon(topic).start(ready=False)
        try:
            scraped = time.monotonic()
            while daemon.request("/-/ready")[0] != 200:
                time.sleep(0.1)
                if time.monotonic() > scraped + scrape_every:
                    daemon.request("/metrics")
                    scraped = time.monotonic()
            cpu, memory = usage(daemon)
            assert events_in(daemon) == events
        finally:
            daemon.stop()
        return cpu - self.startup, memory, daemon

    def peer(self, name, topic, events, python=sys.executable):
        command = [python, CONSUMERS, name, self.broker.address, topic, str(events)]
        return float(subprocess.run(command, check=True, capture_output=True).stdout) / events


def usage(daemon):
    process = Path(f"/proc/{daemon.process.pid}")
    ticks = sum(map(int, (process / "stat").read_text().split()[13:15]))
    peak = re.search(r"VmHWM:\s*(\d+)", (process / "status").read_text())[1]
    return ticks / os.sysconf("SC_CLK_TCK"), int(peak) * 1024 / 1e6


def events_in(daemon):
    text = daemon.request("/metrics")[1]
    return sum(map(int, re.findall(r"^prmonitor_events_total\{.*\} (\d+)", text, re.MULTILINE)))


def main():
    with tempfile.TemporaryDirectory() as folder:
        broker = Broker(folder).start()
        try:
            bench = Bench(broker)
            cost = throughput(bench)
            against_quix(bench, cost)
            latency(bench, 0.5 / cost)
            growth(bench)
        finally:
            broker.stop()


def throughput(bench):
    shapes = {"10 classes": {}, "1,000 classes": {"classes": 1000}}
    shapes["100 models of 20 classes"] = {"classes": 20, "models": 100}
    topics = {name: bench.fill(EVENTS, **shape) for name, shape in shapes.items()}
    runs, unscraped, bare = {name: [] for name in shapes}, {name: [] for name in shapes}, []
    for _ in range(ROUNDS):
        bare.append(bench.peer("bare", topics["10 classes"], EVENTS))
        for name, topic in topics.items():
            runs[name].append(bench.read(topic, EVENTS))
            unscraped[name].append(bench.read(topic, EVENTS, math.inf)[0])
    cost = {name: min(run[0] for run in found) / EVENTS for name, found in runs.items()}
    show("a bare loop that consumes and decodes", 1 / min(bare), "per s")
    for name in shapes:
        show(name, 1 / cost[name], "per s")
        show("  CPU against the bare loop", cost[name] / min(bare), "times", at_most=2)
        if shapes[name]:
            ratio = min(unscraped[name]) / min(unscraped["10 classes"])
            show("  CPU against 10 classes, scrapes aside", ratio, "times", at_most=1.5)
    daemon = runs["1,000 classes"][0][2]
    began = time.monotonic()
    daemon.start()
    show("restart to ready, 1,000 classes", time.monotonic() - began, "s", at_most=3)
    time.sleep(5)
    before = usage(daemon)[0]
    time.sleep(30)
    show("idle", 100 * (usage(daemon)[0] - before) / 30, "% core", at_most=1)
    daemon.stop()
    return cost["10 classes"]


def against_quix(bench, cost):
    python = CACHE / "quix/bin/python"
    subprocess.run([sys.executable, "-m", "venv", python.parents[1]], check=True)
    subprocess.run(
        [python, "-m", "pip", "install", "-q", "quixstreams==3.28.1"],
        check=True,
        capture_output=True,
    )
    topic, producer = bench.broker.topic(4), bench.broker.producer()
    for message in messages(100_000):
        produce(producer, topic, message, key=json.loads(message)["label"])
    producer.flush(60)
    show(
        "Quix Streams, CPU against prmonitor",
        bench.peer("quix", topic, 100_000, python) / cost,
        "times",
        at_least=25,
    )


def latency(bench, rate, seconds=20, size=2000):
    """From just before a batch is sent until a scrape has counted it.

    A Python producer would take a whole core at this rate, so one ready-made request is repeated.
    """
    topic = bench.broker.topic()
    daemon, request, sent = bench.daemon(topic).start(), produce_request(topic, messages(size)), []
    total = int(seconds * rate / size)

    def feed():
        began = time.monotonic()
        with socket.create_connection(("127.0.0.1", bench.broker.port)) as connection:
            for number in range(total):
                time.sleep(max(began + number * size / rate - time.monotonic(), 0))
                sent.append(time.monotonic())
                connection.sendall(request)
                connection.recv(4096)

    feeder, delays = threading.Thread(target=feed), []
    feeder.start()
    while len(delays) < total:
        counted = events_in(daemon) // size
        delays += [time.monotonic() - at for at in sent[len(delays) : counted]]
        time.sleep(0.05)
    feeder.join()
    daemon.stop()
    reached = size * (len(sent) - 1) / (sent[-1] - sent[0])
    what = f"event to /metrics, p99, at {reached:,.0f} a second (half load: {rate:,.0f})"
    show(what, np.quantile(delays, 0.99), "s", at_most=1)


def produce_request(topic, values):
    """Version 3 of Kafka's Produce, for partition 0."""
    builder = MemoryRecordsBuilder(magic=2, compression_type=0, batch_size=2**20)
    for value in values:
        builder.append(timestamp=None, key=None, value=value)
    builder.close()
    records, name = bytes(builder.buffer()), topic.encode()
    body = struct.pack(">hhih" + "hhi" + "ih", 0, 3, 0, -1, -1, 1, 30_000, 1, len(name)) + name
    body += struct.pack(">iii", 1, 0, len(records)) + records
    return len(body).to_bytes(4) + body


def growth(bench):
    def measure(events, **shape):
        topic = bench.fill(events, **shape)
        cpu, memory = np.transpose([bench.read(topic, events)[:2] for _ in range(3)])
        return np.array([cpu.min(), memory.max()])

    small, large = measure(10**6, classes=1000), measure(10**7, classes=1000)
    show("1,000 classes, peak memory after 1M events", small[1], "MB", at_most=250)
    show("1,000 classes, peak memory after 10M events", large[1], "MB", at_most=250)
    for what, ratios in {
        "events (1M to 10M)": large / small,
        "classes (1,000 to 10,000)": measure(10**6, classes=10_000) / small,
        "models (100 to 1,000)": measure(10**6, models=1000) / measure(10**6, models=100),
    }.items():
        show(f"ten times the {what}: CPU", ratios[0], "times", at_most=10)
        show("  memory", ratios[1], "times", at_most=10)
    topic = bench.broker.topic()
    bench.broker.send(
        topic, (b'{"label":"l%d","prediction":"p%d"}' % (n, n) for n in range(500_000))
    )
    show(
        "a million distinct class names, peak memory",
        bench.read(topic, 500_000)[1],
        "MB",
        at_most=250,
    )
