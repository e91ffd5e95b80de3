"""How soon and how quietly the drop rule alerts, beside tuned peers. Seeded; about 15 minutes."""

import copy

import numpy as np

from benchmarks import peers
from benchmarks.harness import show
from benchmarks.simulation import (
    RECALL,
    STEPS_A_DAY,
    events_until,
    false_alarms,
    nights_until_alert,
    warmed_up,
)

RANKS = (1, 5, 17)
TARGETS = {0.8: (1100, 1100, 1100), 0.6: (110, 90, 85), 0.2: (45, 22, 17)}


def main():
    delays()
    quietness()
    others()


def delays():
    warm = warmed_up(100)
    for recall, targets in TARGETS.items():
        for rank, target in zip(RANKS, targets, strict=True):
            delay = np.median(events_until(*copy.deepcopy(warm), rank, recall))
            show(f"prmonitor: rank {rank} falls to {recall}", delay, "events", at_most=target)
    for rank in RANKS:
        stuck = copy.deepcopy(warm)
        events_until(*stuck, rank, 0.6, share=1)
        resolved = np.isfinite(events_until(*stuck, rank, 0.6, firing=False, days=0.5)).sum()
        show(f"rank {rank} resolved in 12 h stuck at 0.6", resolved, "of 100", at_most=0)
        delay = np.median(events_until(*stuck, rank, 0.9, firing=False))
        show(f"rank {rank} resolves after recovery", delay, "events", at_most=300)
    nights = np.median(nights_until_alert(100))
    show("40 labels a night, 0.9 to 0.5", nights, "nights", at_most=4)
    traffic, detectors = warmed_up(15, seed=1)
    columns, caught = np.array(RANKS) - 1, np.full((15, len(RANKS)), np.inf)
    for hour in range(30 * 24):
        traffic.recall[columns] = 0.9 - 0.01 * hour / 24
        for trials, errors in traffic.counts(STEPS_A_DAY // 24):
            detectors.judge(trials, errors)
            caught[detectors.firing[RECALL][:, columns] & np.isinf(caught)] = hour / 24
        if np.isfinite(caught).all():
            break
    show("decay of a point a day, caught after (worst of 45)", caught.max(), "points", at_most=10)


def quietness():
    for classes, runs in ((2, 12), (20, 12), (1000, 4)):
        rate = false_alarms(runs, classes, 30) / runs
        show(f"false alarms, {classes} classes, {runs} cold starts", rate, "per 30 d", at_most=1)


def others():
    for peer in (peers.PageHinkley, peers.Adwin, peers.Threshold):
        _compare(peer, RANKS, list(TARGETS), rough=True)
    print("  with no daily sine and no bursts:")
    warm = warmed_up(100, rough=False)
    for recall in TARGETS:
        delay = np.median(events_until(*copy.deepcopy(warm), 5, recall))
        show(f"prmonitor: rank 5 falls to {recall}", delay, "events")
    for peer in (peers.PageHinkley, peers.Adwin):
        _compare(peer, [5], list(TARGETS), rough=False)


def _compare(peer, ranks, recalls, rough):
    setting, alarms = peers.tuned(peer, rough)
    show(f"{peer.__name__} at {setting:g}: false alarms", alarms, "in 120 d")
    for (recall, rank), delay in peers.median_delays(peer, setting, ranks, recalls, rough).items():
        show(f"{peer.__name__}: rank {rank} falls to {recall}", delay, "events")
