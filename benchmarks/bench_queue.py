"""What a queued label is worth in random ones, and whether the intervals still cover.

Worth is the squared error of every class's precision and recall from random labels, over that from
as many queued ones. Each run draws its own predictions and ids from the data set. The allocation
was tuned on the streams bike, elec and occupancy and on a simulated 1% of fraud, so those are left
out here.
"""

import dataclasses

import numpy as np

from benchmarks.bench_estimates import DATA, read
from benchmarks.harness import show
from prmonitor._events.batch import NO_CLASS, PAIR, PREDICTION
from prmonitor._events.columns import Encoded
from prmonitor._events.fields import EXAMPLE_ID, JUDGE
from prmonitor._offline.replay import EVERYTHING, totals
from prmonitor._offline.request import FOR_EVER
from prmonitor._pipeline.queue import LabelQueue, Waits
from prmonitor._settings import parse_config
from tests.support.core import decode
from tests.support.regimes import Payments

SCORED = parse_config("events: {fields: {score: score}}\nunlabelled: keep")
JUDGED = parse_config("events: {fields: {score: score, judge: judge}}")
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
    even, asked = [], []
    for random, events, truth in runs(source, rarest, size):
        even.append(figures(events, at_random(events, random)) - truth)
        asked.append(figures(events, queued(events, random)) - truth)
    compare(name, even, asked, target)


def runs(source, rarest=1, size=SIZE):
    """`rarest` is how much the last class is thinned. Those between fall off geometrically."""
    chance = np.geomspace(1, rarest, len(source.classes))[source.actual]
    for seed in range(max(20, 240 // len(source.classes))):
        random = np.random.default_rng(seed)
        events = source.take(random.choice(len(source), size, p=chance / chance.sum()))
        yield random, events, figures(events, slice(None))[0]


def compare(name, even, ours, target):
    """Each has `figures`, less the truth, for every run."""
    plain, estimated, _, _ = np.swapaxes(even, 0, 1)
    _, error, low, high = np.swapaxes(ours, 0, 1)

    def worth(other):
        """Over the figures that both give. Random labels leave some of a rare class's unknown."""
        both = ~np.isnan(other + error)
        return (other[both] ** 2).sum() / (error[both] ** 2).sum()

    known = ~np.isnan(error)
    show(f"{name}: worth, over plain figures", worth(plain), "labels", at_least=target)
    show(f"{name}: worth, over estimates", worth(estimated), "labels")
    show(f"{name}: covered", ((low <= 1e-9) & (high >= -1e-9))[known].mean(), at_least=0.93)
    show(f"{name}: mean signed error", error[known].mean())
    if not known.all():
        show(f"{name}: unknown", 1 - known.mean())


def at_random(events, random):
    return random.choice(len(events), LABELS, replace=False)


def queued(events, random):
    """The rows that the queue asks for, in rounds that each learn from the last one's labels."""
    salt = random.integers(2**32)
    ids = Encoded([f"{row} {salt}" for row in range(len(events))], np.arange(len(events)))
    events = dataclasses.replace(events, extra={**events.extra, EXAMPLE_ID: ids})
    queue, waits, rows = LabelQueue(), Waits(FOR_EVER), []

    def add(batch, kind):
        queue.add(dataclasses.replace(batch, kind=np.full(len(batch), kind)), waits, 10**6)

    add(dataclasses.replace(events, actual=np.full(len(events), NO_CLASS)), PREDICTION)
    for _ in range(ROUNDS):
        asked = [int(each["id"].split()[0]) for each in queue.choose(LABELS // ROUNDS, None, waits)]
        add(events.take(np.array(asked)), PAIR)
        rows += asked
    return rows


def figures(events, labelled):
    """Plain, to believe, low and high; by metric and class."""
    actual = np.full(len(events), NO_CLASS)
    actual[labelled] = events.actual[labelled]
    config = JUDGED if JUDGE in events.extra else SCORED
    [model] = totals([dataclasses.replace(events, actual=actual)], config).snapshot.models.values()
    [segment] = model.index.ids
    decided = model.figures(EVERYTHING).decided(segment)
    found = np.full((4, 2, len(events.classes)), np.nan)
    places = [events.classes.index(name) for name in decided.names]
    found[..., places] = decided.plain.both, decided.value, decided.low, decided.high
    return found
