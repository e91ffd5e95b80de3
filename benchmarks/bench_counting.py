"""Bytes to counts in one process, with three windows and both rules."""

import json
import tempfile
import time
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from river import metrics, utils

from benchmarks.harness import cpu_seconds, show
from benchmarks.streams import batches, messages
from prmonitor._config.load import parse_config
from prmonitor._daemon.engine import tune_collector
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._models import without_rules
from prmonitor._monitor import Monitor
from prmonitor._sources.client import BATCH
from prmonitor._state.store import Store
from prmonitor._views.exposition import Exposition
from prmonitor._views.families import FAMILIES
from prmonitor._views.metrics import write_snapshot

CONFIG = parse_config("alerts: {floor: 0.7}")
EVENTS, PEER_EVENTS = 1_000_000, 100_000
NOW = 2 * 10**12


def count(stream, config=CONFIG, store=None):
    monitor, decoder, saved = Monitor(config), Decoder(config, config.events), time.process_time()
    for part in batches(stream, BATCH):
        monitor.add(decoder.decode(Messages(part), NOW).batch, NOW)
        if store and time.process_time() > saved + 0.25:  # 20 times as often as the default
            store.checkpoint(monitor, {})
            saved = time.process_time()
    return monitor


def with_checkpoints(stream):
    with tempfile.TemporaryDirectory() as folder:
        count(stream, store=Store(Path(folder)))


def with_river(stream):
    windows = [utils.Rolling(metrics.ConfusionMatrix, size) for size in (1000, 10_000, 50_000)]
    for message in stream:
        event = json.loads(message)
        for window in windows:
            window.update(event["label"], event["prediction"])


def with_counter(stream):
    counter = Counter("events", "", ["model", "label", "prediction"], registry=None)
    for message in stream:
        event = json.loads(message)
        counter.labels(event["model"], event["label"], event["prediction"]).inc()


def scrape(monitor):
    out = Exposition(FAMILIES)
    write_snapshot(out, monitor.snapshot(), NOW)
    return out.render()


class Replay:
    """The same series, already built, for prometheus-client to render."""

    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))

    def collect(self):
        return self.families


def main():
    tune_collector()
    for classes in (10, 1000):
        against_peers(classes)
    extras()


def against_peers(classes):
    stream = messages(EVENTS, classes)
    few = stream[:PEER_EVENTS]
    jobs = {
        "own": lambda: count(stream),
        "river": lambda: with_river(few),
        "counter": lambda: with_counter(few),
    }
    cpu = cpu_seconds(jobs, 5)
    own = cpu["own"] * PEER_EVENTS / EVENTS
    show(f"{classes} classes: bytes to counts", EVENTS / cpu["own"], "per s")
    show("  against json.loads and three river matrices", cpu["river"] / own, "times", at_least=15)
    show("  against json.loads and a labelled Counter", cpu["counter"] / own, "times", at_least=3)


def extras():
    stream = messages(EVENTS, 1000)
    spoilt = [message[:60] if at % 100 == 0 else message for at, message in enumerate(stream)]
    cpu = cpu_seconds(
        {
            "all": lambda: count(stream),
            "no rules": lambda: count(stream, without_rules(CONFIG)),
            "checkpoints": lambda: with_checkpoints(stream),
            "malformed": lambda: count(spoilt),
        },
        5,
    )
    show("1000 classes: detection adds", 100 * (cpu["all"] / cpu["no rules"] - 1), "%", at_most=15)
    show(
        "  four checkpoints a second add",
        100 * (cpu["checkpoints"] / cpu["all"] - 1),
        "%",
        at_most=10,
    )
    show("  speed with 1% malformed", cpu["all"] / cpu["malformed"], "times", at_least=0.5)
    monitor, registry = count(stream), CollectorRegistry()
    registry.register(replay := Replay(scrape(monitor).decode()))
    cpu = cpu_seconds(
        {"own": lambda: scrape(monitor), "peer": lambda: generate_latest(registry)}, 5
    )
    series = sum(len(family.samples) for family in replay.families)
    show(f"  a scrape of {series:,} series", 1000 * cpu["own"], "ms")
    show("  against generate_latest", cpu["own"] / cpu["peer"], "times", at_most=0.333)
    slow = [
        b'{"timestamp":%d,"label":"a","prediction":"a"}' % (10**9 + 10 * n) for n in range(5000)
    ]
    show(
        "steps of one event each", 5000 / cpu_seconds({"own": lambda: count(slow)})["own"], "per s"
    )
