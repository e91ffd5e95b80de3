"""What a label is worth beside a simulated judge, and how often the intervals then cover.

The estimator was tuned on nannyml_cards, census_employment and simulated scores. None of those is
reported here. A label's worth is a ratio of mean squared errors, over each class's precision and
recall.
"""

import dataclasses

import numpy as np

from benchmarks.bench_estimates import DATA, read
from benchmarks.harness import show
from prmonitor._events.batch import NO_CLASS
from prmonitor._events.columns import Encoded
from prmonitor._offline.replay import EVERYTHING, totals
from prmonitor._settings import parse_config

LABELS, RUNS, WRONG = 1000, 40, 0.15
BANDS = [0.003, 0.02, 0.1, 0.3]
CONFIGS = {
    False: parse_config("events: {fields: {score: score}}\nunlabelled: keep"),
    True: parse_config("events: {fields: {score: score, judge: judge}}"),
}


def main():
    if not DATA.exists():
        print("  this needs the public data sets")
        return
    news = read(DATA / "news20.jsonl.gz")
    kept = np.random.default_rng(0).random(len(news)) < 0.88**news.actual
    sets = {
        "news20": (news, LABELS),
        "news20, long tail": (news.take(kept), LABELS // 2),
        "census_later": (read(DATA / "census_later.csv.gz").take(slice(20_000)), LABELS),
        "bike": (read(DATA / "streams/bike_healthy.csv.gz"), LABELS),
    }
    for name, (events, labels) in sets.items():
        measure(name, events, labels)


def measure(name, events, labels, runs=RUNS):
    random = np.random.default_rng(26)
    truth = figures(events, np.ones(len(events), bool))[0]

    def errors(judge, draw):
        """By run: the plain figure, the figure to believe, and its ends, less the truth."""
        found = []
        for _ in range(runs):
            verdicts = judge(events, random) if judge else None
            found.append(figures(events, draw(events, verdicts, labels, random), verdicts) - truth)
        return np.swapaxes(found, 0, 1)

    plain, scored = np.nanmean(errors(None, at_random)[:2] ** 2, axis=(1, 2, 3))
    for judge, kind in ((independent, "15% wrong"), (sharing, "shared mistakes")):
        view = figures(events, np.zeros(len(events), bool), judge(events, random))[1]
        show(f"{name}, {kind}: error of the judge's view", np.nanmean((view - truth) ** 2) ** 0.5)
        for draw, how, target in ((at_random, "random", 1.5), (queued, "queued", 2)):
            _, error, low, high = errors(judge, draw)
            what, squared = f"{name}, {kind}, {how}", np.nanmean(error**2)
            target = target if judge is independent else None
            show(f"{what}: error", squared**0.5)
            show(f"{what}: mean bias", np.nanmean(error))
            show(f"{what}: worth in plain labels", plain / squared, at_least=target)
            show(f"{what}: and in scored ones", scored / squared, at_least=target)
            covered = (low <= 1e-9) & (high >= -1e-9)
            show(f"{what}: covered", covered[~np.isnan(error)].mean(), at_least=0.93)


def figures(events, labelled, verdicts=None):
    """Plain, to believe, low and high; by metric and class."""
    extra = dict(events.extra)
    if verdicts is not None:
        extra["judge"] = Encoded(list(events.classes), verdicts)
    actual = np.where(labelled, events.actual, NO_CLASS)
    batch = dataclasses.replace(events, actual=actual, extra=extra)
    [model] = totals([batch], CONFIGS[verdicts is not None]).snapshot.models.values()
    [segment] = model.index.ids
    decided = model.figures(EVERYTHING).decided(segment)
    found = np.full((4, 2, len(events.classes)), np.nan)
    places = [events.classes.index(name) for name in decided.names]
    found[..., places] = decided.plain.both, decided.value, decided.low, decided.high
    return found


def independent(events, random, wrong=WRONG):
    size, classes = len(events), len(events.classes)
    other = (events.actual + random.integers(1, classes, size)) % classes
    return np.where(random.random(size) < wrong, other, events.actual)


def sharing(events, random):
    """It repeats 40% to 90% of the model's mistakes, by class, and makes 5% of its own."""
    share = np.linspace(0.4, 0.9, len(events.classes))[events.predicted]
    copied = (events.predicted != events.actual) & (random.random(len(events)) < share)
    return np.where(copied, events.predicted, independent(events, random, 0.05))


def at_random(events, verdicts, labels, random):
    return random.permutation(len(events)) < labels


def queued(events, verdicts, labels, random, rounds=5):
    """By class, verdict and band: as N·√(e(1 - e)) over the class's size, and a fifth evenly."""
    band = np.searchsorted(BANDS, 1 - events.extra["score"])
    pool = band * 2 + (verdicts != events.predicted)
    stratum = (events.predicted * len(events.classes) + verdicts) * 10 + pool
    wrong, sizes = events.predicted != events.actual, np.bincount(events.predicted)
    labelled = np.zeros(len(events), bool)
    for _ in range(rounds):
        rate = 0.5
        for level, prior in ((pool, 1), (stratum, 5)):
            errors, seen = (np.bincount(level, n)[level] for n in (wrong & labelled, labelled))
            rate = (errors + prior * rate) / (seen + prior)
        need = np.sqrt(rate * (1 - rate)) / sizes[events.predicted]
        chance = (0.8 * need / need.sum() + 0.2 / len(events)) * ~labelled
        labelled[random.choice(len(events), labels // rounds, False, chance / chance.sum())] = True
    return labelled
