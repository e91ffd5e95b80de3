"""Bytes to counts in one process, with three windows and both rules."""

import json
import tempfile
import threading
import time
from itertools import pairwise
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from river import metrics, utils

from benchmarks.harness import cpu_seconds, show
from benchmarks.streams import batches, messages
from prmonitor._daemon.engine import tune_interpreter
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._settings import parse_config
from prmonitor._sources.kafka import BATCH
from prmonitor._state.store import DaemonState, Store
from prmonitor._views.metrics import exposition

CONFIG = parse_config("alerts: {floor: 0.7}")
EVENTS, PEER_EVENTS = 1_000_000, 100_000
NOW = 2 * 10**12


def count(parts, config=CONFIG, rules=True):
    pipeline, decoder = Pipeline(config, rules=rules), Decoder(config, config.events)
    for part in parts:
        pipeline.process(decoder.decode(Messages(part), NOW).batch, NOW)
    pipeline.flush()
    return pipeline


def whole_checkpoint(pipeline):
    """Wall seconds to write everything, which is more than any later checkpoint does."""
    with tempfile.TemporaryDirectory() as folder:
        store, began = Store(Path(folder)), time.monotonic()
        store.save(pipeline.checkpoint(), DaemonState())
        return time.monotonic() - began


def with_river(stream):
    """Its windows are short, so that they are full and rolling for most of the run."""
    windows = [utils.Rolling(metrics.ConfusionMatrix, size) for size in (1000, 3000, 10_000)]
    for message in stream:
        event = json.loads(message)
        for window in windows:
            window.update(event["label"], event["prediction"])


def with_counter(stream):
    counter = Counter("events", "", ["model", "label", "prediction"], registry=None)
    for message in stream:
        event = json.loads(message)
        counter.labels(event["model"], event["label"], event["prediction"]).inc()


def scrape(pipeline):
    return b"".join(exposition(pipeline.snapshot(), NOW).parts())


class Replay:
    """The same series, already built, for prometheus-client to render."""

    def __init__(self, text):
        self.families = list(text_string_to_metric_families(text))

    def collect(self):
        return self.families


def main():
    tune_interpreter()
    for classes in (10, 1000):
        against_peers(classes)
    extras()


def against_peers(classes):
    stream = messages(EVENTS, classes)
    few, parts = stream[:PEER_EVENTS], batches(stream, BATCH)
    jobs = {
        "own": lambda: count(parts),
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
    parts, spoilt = batches(stream, BATCH), batches(spoilt, BATCH)
    jobs = {
        "all": lambda: count(parts),
        "no rules": lambda: count(parts, rules=False),
        "malformed": lambda: count(spoilt),
    }
    cpu, pipeline = cpu_seconds(jobs, 5), count(parts)
    show("1000 classes: detection adds", 100 * (cpu["all"] / cpu["no rules"] - 1), "%", at_most=15)
    show("  speed with 1% malformed", cpu["all"] / cpu["malformed"], "times", at_least=0.5)
    share = 1000 * whole_checkpoint(pipeline) / CONFIG.state.checkpoint_every
    show("  a whole checkpoint, of the time between two", 100 * share, "%", at_most=10)
    scraping(pipeline)
    show(
        "  longest pause in counting, scraped without a break",
        1000 * longest_pause(stream),
        "ms",
        at_most=100,
    )
    slow = [b'{"timestamp":%d,"label":1,"prediction":1}' % (10**9 + 10 * n) for n in range(5000)]
    jobs = {
        "drop": lambda: count([slow], parse_config("")),
        "drop and floor": lambda: count([slow]),
    }
    for rules, seconds in cpu_seconds(jobs).items():
        show(f"steps of one event each, {rules}", len(slow) / seconds, "per s")


def longest_pause(stream):
    """Wall seconds between small batches, while another thread renders snapshots of the counts."""
    pipeline, decoder = count(batches(stream, BATCH)), Decoder(CONFIG, CONFIG.events)
    snapshots, turns = [pipeline.snapshot()], []

    def keep_scraping():
        while latest := snapshots[:1]:
            b"".join(exposition(latest[0], NOW).parts())

    scraper = threading.Thread(target=keep_scraping)
    scraper.start()
    for part in batches(stream, 1000):
        pipeline.process(decoder.decode(Messages(part), NOW).batch, NOW)
        snapshots[0] = pipeline.snapshot()
        turns.append(time.monotonic())
    snapshots.clear()
    scraper.join()
    return max(later - earlier for earlier, later in pairwise(turns))


def scraping(pipeline):
    registry = CollectorRegistry()
    registry.register(replay := Replay(scrape(pipeline).decode()))
    cpu = cpu_seconds({"own": lambda: scrape(pipeline), "peer": lambda: generate_latest(registry)})
    series = sum(len(family.samples) for family in replay.families)
    show(f"  a scrape of {series:,} series", 1000 * cpu["own"], "ms")
    show("  against generate_latest", cpu["own"] / cpu["peer"], "times", at_most=0.333)
