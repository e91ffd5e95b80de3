"""Faults that a quiet rule easily misses, with the default alerts. It takes about five minutes.

Unless a fault says otherwise, there are five equal classes and 2,000 events a day, 8% wrong,
and it begins on day 12 of 20. Each function returns the days until it was named, or infinity.
"""

from dataclasses import replace

import numpy as np

from benchmarks import labels
from benchmarks.harness import show
from prmonitor._events.batch import NO_CLASS, concatenate
from prmonitor._events.encoded_sets import EMPTY_SET
from prmonitor._events.time import DAY, HOUR
from prmonitor._offline.replay import backtest
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._settings import parse_config

SEEDS = range(100, 110)  # the rules were tuned on seeds under 100


class Traffic:
    def __init__(self, seed, days=20, a_day=2000, classes=5, wrong=0.08):
        self.random = random = np.random.default_rng(seed)
        self.time = np.sort(random.uniform(0, days * DAY, int(days * a_day)))
        self.label = random.integers(classes, size=len(self.time))
        self.prediction = labels.predict(random, self.label, wrong, classes)

    def some(self, day, share, rows=True):
        return rows & (self.time >= day * DAY) & (self.random.random(len(self.time)) < share)

    def take_for(self, day, share, one, other):
        self.prediction[self.some(day, share, self.label == one)] = other
        return self

    def events(self, **columns):
        return labels.events(self.time, self.label, self.prediction, **columns)


def alerts(batch, settings=""):
    return backtest(batch, parse_config(settings)).alerts


def days_until(found, day, name, rule="drop", metric="recall"):
    wanted = (a for a in found if a.identity[1:] == (rule, str(name), metric))
    days = ((alert.started_at - labels.START) / DAY - day for alert in wanted)
    return min((each for each in days if each > 0), default=np.inf)


def apart(found, day):
    """The alerts in incidents that began after that day."""
    old = {alert.incident for alert in found if alert.started_at < labels.START + day * DAY}
    return [alert for alert in found if alert.incident not in old]


def deepening(seed):
    traffic = Traffic(seed, days=28).take_for(8, 0.4, 0, 4).take_for(24, 5 / 6, 0, 4)
    return days_until(apart(alerts(traffic.events()), 24), 24, 0)


def second_fault(seed):
    traffic = Traffic(seed).take_for(8, 0.5, 0, 4).take_for(15, 0.5, 1, 4)
    return days_until(apart(alerts(traffic.events()), 15), 15, 1)


def corrected(seed):
    traffic = Traffic(seed, days=15).take_for(12, 0.57, 0, 4)
    time, label, guess = traffic.time, traffic.label, traffic.prediction
    first = labels.halves(time, guess, guess, np.full(len(time), 1000))
    later = labels.halves(time, label, guess, np.where(label != guess, 2 * HOUR, np.inf))
    batch = concatenate([first, later.take(later.predicted == NO_CLASS)])
    return days_until(alerts(batch, "join: {}"), 12, 0)


def corrections_only(seed):
    traffic = Traffic(seed, days=16).take_for(12, 0.57, 0, 4)
    delay = np.where(traffic.label != traffic.prediction, 2 * HOUR, np.inf)
    batch = labels.halves(traffic.time, traffic.label, traffic.prediction, delay)
    return days_until(alerts(batch, "join: {wait: 1d, assume_correct: true}"), 12, 0)


def new_class(seed):
    traffic = Traffic(seed, days=15)
    new = traffic.some(12, 0.1)
    traffic.label[new], traffic.prediction[new] = 5, 1
    found = alerts(traffic.events())
    return np.inf if any(alert.rule == "mix" for alert in found) else days_until(found, 12, 5)


def no_answer(seed):
    traffic = Traffic(seed, days=15)
    traffic.prediction[traffic.some(12, 0.15)] = 5
    batch = replace(traffic.events(), classes=[*"01234", EMPTY_SET])
    found = alerts(batch)
    return min(days_until(found, 12, name) for name in range(5))


def nearly_perfect(seed, wrong=0.005, then=0.03):
    traffic = Traffic(seed, days=14, a_day=30_000, classes=2, wrong=wrong)
    return days_until(
        alerts(traffic.take_for(12, (then - wrong) / (1 - wrong), 0, 1).events()), 12, 0
    )


def five_points(seed):
    return nearly_perfect(seed, 0.1, 0.15)


def money(seed):
    traffic = Traffic(seed, wrong=0.1)
    weight = traffic.random.lognormal(0, 1.5, len(traffic.time))
    heavy = (weight > np.quantile(weight, 0.95)) & (traffic.label == 0)
    traffic.prediction[traffic.some(12, 8 / 9, heavy)] = 1
    found = alerts(traffic.events(extra={"weight": weight}), "events: {fields: {weight: w}}")
    return days_until(found, 12, 0, "weighted")


def few_flags(seed):
    random = np.random.default_rng(seed)
    time = np.sort(random.uniform(0, 30 * DAY, 30 * 3000))
    label, late = (random.random(len(time)) < 0.003).astype(np.int64), time >= 21 * DAY
    rates = np.where(late, 0.21, 0.73), np.where(late, -1, 0.0012)
    flagged = (random.random(len(time)) < np.where(label, *rates)).astype(np.int64)
    missed = np.where(label, random.uniform(20 * DAY, 60 * DAY, len(time)), np.inf)
    delay = np.where(flagged, random.uniform(0, 4 * HOUR, len(time)), missed)
    found = alerts(labels.halves(time, label, flagged, delay), "join: {wait: 60d}")
    return days_until(found, 21, 1, "prediction_rate", "share")


def catch_up(seed):
    """It returns 0 if the alert is kept."""
    pipeline = Pipeline(parse_config(""))
    pipeline.process(Traffic(seed, days=12.25).take_for(12, 0.6, 0, 4).events())
    other = Traffic(seed + 1000, days=0.5, a_day=20_000)
    other.time += 11.5 * DAY - HOUR
    live = Traffic(seed + 2000, days=0.02, a_day=10_000).take_for(0, 0.6, 0, 4)
    live.time += 12.25 * DAY
    # Each post of the other server's falls in a step of its own.
    places = np.concatenate([np.linspace(0, 1, len(each.time)) for each in (other, live)])
    pipeline.process(concatenate([other.events(), live.events()]).take(places.argsort()))
    pipeline.finish()
    snapshot = pipeline.snapshot()
    return 0 if days_until(snapshot.firing, 12, 0) < 0.25 and not snapshot.resolved else np.inf


# With the most days that the median may take, where there is a target.
FAULTS = {
    **dict.fromkeys((deepening, second_fault, corrected, corrections_only, new_class, no_answer)),
    **dict.fromkeys((nearly_perfect, five_points, catch_up)),
    money: 2,
    few_flags: 4,
}


def main(faults=FAULTS, seeds=SEEDS):
    for fault in faults:
        days, name = [fault(seed) for seed in seeds], fault.__name__.replace("_", " ")
        show(f"{name}: named", np.isfinite(days).sum(), f"of {len(days)}", at_least=0.9 * len(days))
        show("  median", np.median(days), "days", at_most=FAULTS[fault])
