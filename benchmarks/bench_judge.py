"""What a label is worth beside a simulated judge, and how often the intervals then cover.

The method is that of bench_queue.py, against random labels with no judge. The estimator was tuned
on nannyml_cards, census_employment and simulated scores, so those are left out here.
"""

import dataclasses
from collections import defaultdict

import numpy as np

from benchmarks.bench_estimates import DATA, read
from benchmarks.bench_queue import at_random, compare, figures, queued, runs
from benchmarks.harness import show
from prmonitor._events.columns import Encoded
from prmonitor._events.fields import JUDGE


def main():
    if not DATA.exists():
        print("  this needs the public data sets")
        return
    news = read(DATA / "news20.jsonl.gz")
    measure("news20", news)
    measure("news20, long tail", news, rarest=0.01)
    measure("census_later", read(DATA / "census_later.csv.gz"))
    measure("flights", read(DATA / "streams/flights_healthy.csv.gz"))


def measure(name, source, rarest=1):
    even, views, found = [], defaultdict(list), defaultdict(list)
    for random, events, truth in runs(source, rarest):
        even.append(figures(events, at_random(events, random)) - truth)
        for judge in (independent, sharing):
            verdicts = Encoded(list(events.classes), judge(events, random))
            judged = dataclasses.replace(events, extra={**events.extra, JUDGE: verdicts})
            views[judge].append(figures(judged, slice(0))[1] - truth)
            for draw in (at_random, queued):
                found[judge, draw].append(figures(judged, draw(judged, random)) - truth)
    for judge, kind in ((independent, "15% wrong"), (sharing, "sharing")):
        show(f"{name}, {kind}: error of its view", np.nanmean(np.square(views[judge])) ** 0.5)
        for draw, how, target in ((at_random, "random", 1.5), (queued, "queued", 2)):
            own = target if judge is independent else None
            compare(f"{name}, {kind}, {how}", even, found[judge, draw], own)


def independent(events, random, wrong=0.15):
    size, classes = len(events), len(events.classes)
    other = (events.actual + random.integers(1, classes, size)) % classes
    return np.where(random.random(size) < wrong, other, events.actual)


def sharing(events, random):
    """It repeats 40% to 90% of the model's mistakes, by class, and makes 5% of its own."""
    share = np.linspace(0.4, 0.9, len(events.classes))[events.predicted]
    copied = (events.predicted != events.actual) & (random.random(len(events)) < share)
    return np.where(copied, events.predicted, independent(events, random, 0.05))
