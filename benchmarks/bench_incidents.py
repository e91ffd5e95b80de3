"""Incidents, where they lie, the segment rule, and the verdict on a canary. All are seeded."""

import numpy as np

from benchmarks import faults, labels
from benchmarks.harness import show
from prmonitor._aggregate.accumulators.attributes import Attributes
from prmonitor._aggregate.aggregate import Rows
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._alerts.causes import likeliest, odds_by_value
from prmonitor._alerts.incidents import incidents
from prmonitor._config.schema import Limits
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Encoded
from prmonitor._events.time import DAY, HOUR
from prmonitor._offline.replay import backtest
from prmonitor._stats.metrics import ACTUAL
from prmonitor._views.comparison import MARGIN, VersionCounts, comparison
from tests.support.core import Core

FIRST_SEED = 2000  # the code was tuned on lower ones
KINDS = [faults.taken_for, faults.missed, faults.swap, faults.fallback, faults.everything]
KINDS += [faults.language, faults.canary]
UNRELATED = [(faults.taken_for, faults.swap), (faults.missed, faults.swap)]
UNRELATED += [(faults.language, faults.taken_for), (faults.canary, faults.missed)]
SIZES = (3, 5, 12, 30, 80, 200)

INDEX = SeriesIndex((Segment("m"), name) for name in "ab")


def main():
    where()
    canaries()
    grouping()
    segment()


def seeded(trials):
    return (np.random.default_rng(FIRST_SEED + seed) for seed in range(trials))


def grouping(trials=10):
    """A trial that raises no alert counts as wrong. The longer step only saves time."""

    def rate(causes, **form):
        right = 0
        for random in seeded(trials):
            tickets = faults.Tickets(random, days=6, classes=20)
            for cause in causes:
                cause(tickets, random.uniform(3, 4))
            alerts = backtest(*tickets.load("alerts: {step: 1m}", **form)).alerts
            right += len(incidents(alerts)) == len(causes)
        return 100 * right / trials

    for kind in KINDS:
        show(f"one incident for {kind.__name__}", rate([kind]), "%", at_least=95)
    show("one for language, as a group", rate([faults.language], grouped=True), "%", at_least=95)
    for both in UNRELATED:
        show(f"two for {both[0].__name__} and {both[1].__name__}", rate(both), "%", at_least=90)


def segment(trials=10):
    delays, alarms = [], 0
    for random in seeded(trials):
        tickets = faults.Tickets(random, days=16)
        faults.language(tickets, onset := random.uniform(14, 15))
        for alert in backtest(*tickets.load("alerts: {drop: false}")).alerts:
            late = (alert.started_at - labels.START - onset * DAY) / HOUR
            delays += [late] * (late > 0 and alert.class_name == "language=pt")
            alarms += late <= 0 or alert.class_name != "language=pt"
    delays += [np.inf] * (trials - len(delays))
    show("segment names the broken language after, median", np.median(delays), "h")
    show("and at worst", max(delays), "h", at_most=8)
    show("within 8 hours", 100 * np.mean(np.array(delays) <= 8), "%")
    show(f"its other alerts in {16 * trials} days", alarms, at_most=16 * trials // 30)


def where(trials=1000):
    for events in (100, 300):
        named = [located(random, events) for random in seeded(trials)]
        least = 95 if events == 300 else None
        show(f"the right value, from {events} events", share(named, "0"), "%", at_least=least)
        show("a wrong one", share([each in ("0", None) for each in named], False), "%", at_most=2)
    named = [located(random, 300, everywhere=True) for random in seeded(trials)]
    show("any value, where the fall is everywhere", 100 - share(named, None), "%", at_most=2)
    show("of which, the one that was always hard", share(named, "hard"), "%", at_most=0)


def share(named, value):
    return 100 * named.count(value) / len(named)


def located(random, events, everywhere=False):
    """One value, with 8% to 40% of a class's events, goes from 10% to 70% wrong."""
    broken, part = int(random.integers(1, len(SIZES))), random.uniform(0.08, 0.4)

    def period(size, fallen):
        codes = [random.integers(1, values, size) for values in SIZES]
        codes[0] *= random.random(size) > 0.1
        codes[broken] *= random.random(size) > part
        wrong = np.where(codes[0] == 0, 0.5, 0.1)
        if fallen:
            wrong = wrong + 0.6 * part if everywhere else np.where(codes[broken], wrong, 0.7)
        missed, zeros = random.random(size) < wrong, np.zeros(size, np.int64)
        first = {0: "hard", broken: "0"}
        extra = {
            f"attribute/{at}": Encoded(
                [first.get(at, "unused"), *map(str, range(1, SIZES[at]))], column
            )
            for at, column in enumerate(codes)
        }
        rows = Rows(
            missed.astype(np.int64), zeros, ~missed, zeros + 1, zeros, extra, INDEX, Limits()
        )
        return Attributes.of(rows), np.array([size, missed.sum()], float)

    periods, totals = zip(period(events, True), period(3000, False), strict=True)
    found = likeliest(odds_by_value(periods, totals, ACTUAL, [np.array([True, False])] * 2, 1, ()))
    return found and found[1]


def canaries(trials=200):
    equal = [polled(random, 0.1, 3000) for random in seeded(trials)]
    worse = [polled(random, 0.35, 300) for random in seeded(trials)]
    show("equal versions ever called worse, in 60 polls", 100 * np.mean(equal), "%", at_most=5)
    show("10% to 35% wrong, called worse in 300 labels", 100 * np.mean(worse), "%", at_least=90)


def polled(random, wrong, labels_a_class, polls=60):
    """Twelve classes, and as many labels for the baseline as for the candidate.

    Equal versions get no margin, which is the hardest case.
    """
    matrices, size = np.zeros((2, 12, 12), np.int64), labels_a_class // polls
    rates = np.full((2, 12, 1), 0.1)
    rates[1, 0] = wrong
    chances = np.where(np.eye(12), 1 - rates, rates / 11)
    core = Core().send([{"prediction": "a", "label": "a"}])  # whose labels are complete
    figures = core.snapshot().models["default"].figures(core.config.middle_window)
    for _ in range(polls):
        matrices += random.multinomial(size, chances)
        sides = {
            version: VersionCounts("abcdefghijkl", np.array([m.sum(0), m.sum(1), m.diagonal()]))
            for version, m in zip("12", matrices, strict=True)
        }
        if comparison(sides, 0 if wrong == 0.1 else MARGIN, figures)["verdict"] == "worse":
            return True
    return False
