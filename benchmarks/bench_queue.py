"""What a queued label is worth in random ones, and whether the intervals still cover.

Worth is the squared error of every class's precision and recall from random labels, over that from
as many queued ones. Each run draws its own predictions and ids from the data set. The allocation
was tuned on the streams bike, elec and occupancy and on a simulated 1% of fraud.
"""

import dataclasses

import numpy as np

from benchmarks.bench_estimates import DATA, METRICS, read
from benchmarks.harness import show
from prmonitor._events.batch import NO_CLASS, PAIR, PREDICTION
from prmonitor._events.columns import Encoded
from prmonitor._events.fields import EXAMPLE_ID
from prmonitor._offline.replay import EVERYTHING, totals
from prmonitor._offline.request import FOR_EVER
from prmonitor._pipeline.queue import LabelQueue
from prmonitor._settings import parse_config
from prmonitor._views.report import models_report
from tests.support.core import decode
from tests.support.regimes import Payments

CONFIG = parse_config("events: {fields: {score: score}}\nunlabelled: keep")
SIZE, LABELS, ROUNDS = 20_000, 1400, 2


def main():
    measure("0.3% fraud, simulated", fraud(), target=5, size=50_000)
    if not DATA.exists():
        print("  the rest needs the public data sets")
        return
    news, cards = read(DATA / "news20.jsonl.gz"), read(DATA / "nannyml_cards.jsonl.gz")
    census = read(DATA / "census_employment.jsonl.gz")
    for name, events in (("news20", news), ("cards", cards), ("census", census)):
        measure(f"{name}, balanced", events, target=1.5)
    measure("news20, a long tail", news, target=2.5, rarest=0.01)
    measure("cards, a long tail", cards, target=2.5, rarest=0.01)
    measure("census, 0.3% in one class", census, target=5, rarest=0.003, size=50_000)
    unscored = dataclasses.replace(news, extra={})
    measure("news20, a long tail, no scores", unscored, rarest=0.01)


def fraud(size=200_000):
    drawn = Payments.drawn(np.random.default_rng(0), size, share=0.003, skill=1.5)
    config = parse_config("events: {threshold: 0.8}")
    pairs = zip(drawn.score.tolist(), drawn.fraud.tolist(), strict=True)
    return decode([{"prediction": p, "label": int(y)} for p, y in pairs], config)[0]


def measure(name, source, target=None, rarest=1, size=SIZE):
    """`rarest` is how much the last class is thinned. Those between fall off geometrically."""
    even, queued = [], []
    for seed in range(max(20, 160 // len(source.classes))):
        random = np.random.default_rng(seed)
        chance = np.geomspace(1, rarest, len(source.classes))[source.actual]
        events = source.take(random.choice(len(source), size, p=chance / chance.sum()))
        truth = figures(events, slice(None))[1]
        even.append(figures(events, random.choice(size, LABELS, replace=False)) - truth)
        queued.append(figures(events, chosen(events, seed)) - truth)
    plain, estimated, _, _ = np.swapaxes(even, 0, 1)
    _, ours, low, high = np.swapaxes(queued, 0, 1)

    def worth(other):
        """Over the figures that both give. Random labels leave some of a rare class's unknown."""
        both = ~np.isnan(other + ours)
        return (other[both] ** 2).sum() / (ours[both] ** 2).sum()

    known = ~np.isnan(ours)
    show(f"{name}: worth, over plain figures", worth(plain), "labels", at_least=target)
    show(f"{name}: worth, over estimates", worth(estimated), "labels")
    show(f"{name}: covered", ((low <= 1e-9) & (high >= -1e-9))[known].mean(), at_least=0.93)
    show(f"{name}: mean signed error", ours[known].mean())
    if not known.all():
        show(f"{name}: unknown", 1 - known.mean())


def chosen(events, seed):
    """The rows that the queue asks for, in rounds that each learn from the last one's labels."""
    ids = Encoded([f"{row} {seed}" for row in range(len(events))], np.arange(len(events)))
    events = dataclasses.replace(events, extra={**events.extra, EXAMPLE_ID: ids})
    queue, rows = LabelQueue(), []

    def add(batch, kind):
        queue.add(dataclasses.replace(batch, kind=np.full(len(batch), kind)), FOR_EVER, 10**6)

    add(dataclasses.replace(events, actual=np.full(len(events), NO_CLASS)), PREDICTION)
    for _ in range(ROUNDS):
        asked = [int(item["id"].split()[0]) for item in queue.choose(LABELS // ROUNDS)]
        add(events.take(np.array(asked)), PAIR)
        rows += asked
    return rows


def figures(events, labelled):
    """By plain, believed, low and high; then by class and metric."""
    actual = np.full(len(events), NO_CLASS)
    actual[labelled] = events.actual[labelled]
    counted = totals([dataclasses.replace(events, actual=actual)], CONFIG)
    [model] = models_report(counted.snapshot, EVERYTHING)
    found = np.full((len(events.classes), len(METRICS), 4), np.nan)
    for row in model["classes"]:
        found[events.classes.index(row["class"])] = [
            (row[m], row["figures"][m]["value"], *(row["figures"][m]["interval"] or (None, None)))
            for m in METRICS
        ]
    return np.moveaxis(found, 2, 0)
