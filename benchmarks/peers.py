"""Other drift detectors, one for each class, fed that class's errors one event at a time."""

import copy
from collections import deque

import numpy as np
from river import drift

from benchmarks.simulation import STEPS_A_DAY, Traffic


class PageHinkley:
    settings = (15, 18, 21, 24, 27, 30, 45, 60, 75, 90, 100, 110, 120, 130, 140, 160, 200)

    def __init__(self, threshold):
        # With its default forgetting, it needs twice the threshold to be as quiet.
        self._detector = drift.PageHinkley(delta=0.05, threshold=threshold, alpha=1, mode="up")

    def alarms(self, errors):
        detector = self._detector
        for index, error in enumerate(errors):
            detector.update(error)
            if detector.drift_detected:
                yield index


class Adwin:
    settings = tuple(10.0**-n for n in (1, 2, 3, 4, 6, 8, 12, 16, 20, 25, 30, 40, 50, 65, 80, 100))

    def __init__(self, delta):
        self._detector = drift.ADWIN(delta=delta)

    def alarms(self, errors):
        detector = self._detector
        for start in range(0, len(errors), 32):  # it looks for a change once in 32 events
            before, changed = detector.estimation, None
            for index, error in enumerate(errors[start : start + 32], start):
                detector.update(error)
                changed = index if detector.drift_detected else changed
            if changed is not None and detector.estimation > before:
                yield changed


class Threshold:
    """Recall over the class's last 500 labels falls below a fixed value."""

    settings = (0.75, 0.7, 0.675, 0.65, 0.625, 0.6, 0.55, 0.5)

    def __init__(self, floor):
        self._most, self._last, self._sum, self._below = (
            500 * (1 - floor),
            deque([0] * 500),
            0,
            False,
        )

    def alarms(self, errors):
        for index, error in enumerate(errors):
            self._last.append(error)
            self._sum += error - self._last.popleft()
            if self._sum > self._most and not self._below:
                yield index
            # It re-arms only well above the value, so that one dip is one alarm.
            self._below = self._sum > self._most - 20 * self._below


def errors_by_class(traffic, days):
    _, label, prediction, count = traffic.events(int(days * STEPS_A_DAY))
    wrong = (label != prediction).astype(int)
    return [
        np.repeat(wrong[label == c], count[label == c]).tolist() for c in range(traffic.classes)
    ]


def tuned(peer, rough, allowed=5):
    """Its most sensitive setting with about 4 false alarms in four runs of 30 days, and those."""
    for setting in peer.settings:
        alarms = 0
        for day in range(120):
            if day % 30 == 0:
                traffic = Traffic(seed=day, rough=rough)
                detectors = [peer(setting) for _ in range(20)]
            for detector, errors in zip(detectors, errors_by_class(traffic, 1), strict=True):
                alarms += len(list(detector.alarms(errors)))
            if alarms > min(allowed, 2 + day / 10):
                break
        else:
            break
    return setting, alarms


def median_delays(peer, setting, ranks, recalls, rough, runs=100):
    """By recall and rank. Infinite where most runs had no alarm within four days."""
    delays = {(recall, rank): [] for recall in recalls for rank in ranks}
    for run in range(runs):
        healthy = Traffic(seed=1000 + run, rough=rough)
        past = errors_by_class(healthy, 2)
        for rank in ranks:
            warm = peer(setting)
            list(warm.alarms(past[rank - 1]))
            for recall in recalls:
                traffic = copy.deepcopy(healthy)
                traffic.recall[rank - 1] = recall
                delays[recall, rank].append(_delay(copy.deepcopy(warm), traffic, rank))
    return {case: float(np.median(values)) for case, values in delays.items()}


def _delay(detector, traffic, rank):
    seen = 0
    for _ in range(4 * 12):
        errors = errors_by_class(traffic, 1 / 12)[rank - 1]
        for index in detector.alarms(errors):
            return seen + index + 1
        seen += len(errors)
    return np.inf
