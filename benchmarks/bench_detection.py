"""How soon and how quietly the rules alert, beside tuned peers. Seeded; about 40 minutes."""

import copy

import numpy as np

from benchmarks import labels, peers, simulation
from benchmarks.harness import show
from prmonitor._events.time import DAY, HOUR
from prmonitor._offline.replay import backtest

RANKS = (1, 5, 17)
# 1.25 times the delays of a rule that takes labels to be independent; 1.5 times for the last.
TARGETS = {0.8: (1092, 1327, 1032), 0.6: (108, 95, 81), 0.2: (54, 25, 21)}
SEEDS = range(100, 112)  # the rules were tuned on seeds under 100


def main():
    healthy_labels()
    broken_labels()
    delays()
    quietness()
    others()


def pages(traffic, seed, settings="", **shape):
    alerts = backtest(*labels.load(traffic, seed, settings, **shape)).alerts
    return [alert for alert in alerts if alert.severity != "info"]


def days_until_page(traffic, seed, day, name="2", **shape):
    start = labels.START + day * DAY
    found = pages(traffic, seed, broken=True, **shape)
    times = (a.started_at for a in found if (a.class_name, a.metric) == (name, "recall"))
    return min(((time - start) / DAY for time in times if time > start), default=np.inf)


def healthy_labels(traffics=labels.HEALTHY | labels.UNSEEN, seeds=SEEDS):
    for name, traffic in traffics.items():
        months = 4 if traffic is labels.chargebacks else 1
        rate = np.mean([len(pages(traffic, seed)) for seed in seeds]) / months
        show(name, rate, "per 30 d", at_most=1)


def broken_labels(seeds=SEEDS):
    for what, traffic, shape, summary, target in (
        ("sorted", labels.sorted_batches, {"days": 13}, max, 1),
        ("sorted", labels.sorted_batches, {"days": 13, "by": "prediction"}, max, 1),
        ("visits", labels.visits, {"days": 15}, np.median, 1),
        ("rarer", labels.rarer, {"days": 6}, max, None),
        ("chargebacks", labels.chargebacks, {"days": 105, "name": "1"}, max, 25),
    ):
        days = [days_until_page(traffic, seed, labels.FALLS[what], **shape) for seed in seeds]
        title = f"broken {what} {shape.get('by', '')}: {summary.__name__} until the page"
        show(title, summary(days), "days", at_most=target)


def delays(runs=100):
    warm = simulation.warmed_up(runs, seed=SEEDS[0])
    for recall, targets in TARGETS.items():
        for rank, target in zip(RANKS, targets, strict=True):
            delay = np.median(simulation.delays(warm, rank, recall))
            show(f"prmonitor: rank {rank} falls to {recall}", delay, "events", at_most=target)
    for rank in RANKS:
        stuck = [run for run in copy.deepcopy(warm) if run.events_until(rank, 0.6) < np.inf]
        resolved = sum(run.events_until(rank, 0.6, days=0.5) < np.inf for run in stuck)
        show(f"rank {rank} resolved in 12 h stuck at 0.6", resolved, f"of {runs}", at_most=0)
        delay = np.median([run.events_until(rank, 0.9) for run in stuck])
        show(f"rank {rank} resolves after recovery", delay, "events", at_most=300)
    nights = np.median([simulation.nights_until_alert(seed) for seed in range(runs)])
    show("40 labels a night, 0.9 to 0.5", nights, "nights", at_most=4)
    worst = max(points_of_decay(run) for run in warm[:15])
    show("decay of a point a day, caught after (worst of 45)", worst, "points", at_most=10)


def points_of_decay(run):
    start = run.traffic.step * simulation.STEP
    for hour in range(30 * 24):
        run.traffic.recall[np.array(RANKS) - 1] = 0.9 - 0.01 * hour / 24
        run.feed(*run.traffic.events(HOUR // simulation.STEP))
        if all(max(run.turns(rank), default=0) > start for rank in RANKS):
            return hour / 24
    return np.inf


def quietness():
    for classes, runs in ((2, 12), (20, 12), (1000, 4)):
        rate = simulation.false_alarms(runs, classes, 30, SEEDS[0]) / runs
        show(f"false alarms, {classes} classes, {runs} cold starts", rate, "per 30 d", at_most=1)


def smooth(runs=100):
    print("  with no daily sine and no bursts:")
    warm = simulation.warmed_up(runs, seed=SEEDS[0], rough=False)
    for recall in TARGETS:
        show(
            f"prmonitor: rank 5 falls to {recall}",
            np.median(simulation.delays(warm, 5, recall)),
            "events",
        )


def others():
    for peer in (peers.PageHinkley, peers.Adwin, peers.Threshold):
        _compare(peer, RANKS, list(TARGETS), rough=True)
    smooth()
    for peer in (peers.PageHinkley, peers.Adwin):
        _compare(peer, [5], list(TARGETS), rough=False)


def _compare(peer, ranks, recalls, rough):
    setting, alarms = peers.tuned(peer, rough)
    show(f"{peer.__name__} at {setting:g}: false alarms", alarms, "in 120 d")
    for (recall, rank), delay in peers.median_delays(peer, setting, ranks, recalls, rough).items():
        show(f"{peer.__name__}: rank {rank} falls to {recall}", delay, "events")
