"""What one poll of the live page costs the daemon, beside the last release. They take turns."""

import gzip
import json
import tempfile
import urllib.request
from contextlib import ExitStack
from urllib.parse import urlencode

import numpy as np

from benchmarks.bench_daemon import usage
from benchmarks.bench_ratios import MAIN
from benchmarks.harness import released, show
from tests.support.daemon import Daemon
from tests.support.programs import ROOT

EVENTS, POSTS, ROUNDS, POLLS = 120_000, 60, 3, 30
# Models, classes, and the config. Under that floor each precision and recall has an alert.
CASES = [(1, 5, {}), (100, 20, {}), (1, 1000, {}), (20, 1000, {})]
CASES.append((1, 50, {"alerts": {"floor": 0.99}}))


def fill(daemon, models, classes):
    random, rows = np.random.default_rng(0), np.arange(EVENTS)
    actual, guess = random.integers(classes, size=(2, EVENTS))
    predicted = np.where(random.random(EVENTS) < 0.9, actual, guess)
    for minute, part in enumerate(np.array_split(rows, POSTS)):
        events = zip((part % models).tolist(), actual[part], predicted[part], strict=True)
        time = 1_700_000_000 + 60 * minute
        daemon.post(
            [
                {"model": f"m{m}", "label": f"c{a}", "prediction": f"c{p}", "timestamp": time}
                for m, a, p in events
            ]
        )


def fetch(daemon, path):
    request = urllib.request.Request(daemon.url + path, headers={"Accept-Encoding": "gzip"})
    with urllib.request.urlopen(request) as response:
        return response.read()


def measure(models, classes, config):
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        polls = {}
        for name, tree in (("old", released()), ("new", ROOT)):
            daemon = Daemon(f"{folder}/{name}", config, state=True)
            stack.callback(daemon.start(python=("-c", MAIN.format(str(tree)))).kill)
            fill(daemon, models, classes)
            key = json.loads(gzip.decompress(fetch(daemon, "/page/models")))["models"][0]["key"]
            detail = f"/page/model?{urlencode({'key': key, 'class': 'c0'})}"
            polls[daemon] = "/page/models", "/api/v1/alerts", "/api/v1/rejects", detail
        rounds = [[cost(*each) for each in polls.items()] for _ in range(ROUNDS)]
    (old, _), (new, size) = map(min, zip(*rounds, strict=True))
    case = f"{models:,} x {classes:,} classes{', all alerting' * bool(config)}"
    show(f"{case}: CPU for one poll", new * 1000, "ms")
    show(f"{case}: that over the last release's", new / old, "x", at_most=1.5)
    show(f"{case}: size of a poll", size / 1000, "kB")


def cost(daemon, paths):
    before, _ = usage(daemon)
    size = sum(len(fetch(daemon, path)) for path in paths * POLLS)
    return (usage(daemon)[0] - before) / POLLS, size / POLLS


def main():
    for case in CASES:
        measure(*case)
