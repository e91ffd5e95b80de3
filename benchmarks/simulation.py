"""Simulated traffic, many runs side by side, and the drop rule's detector fed from it.

Classes have frequency 1/rank, and events come as a Poisson stream of 2 a second. Healthy recall
cycles 0.90, 0.95, 0.80, 0.85 by rank; errors go to the other classes by frequency. "Rough" traffic
adds a daily sine of ±0.03, and 24 bursts a day: one event 50 times, wrong half the time.
"""

import numpy as np

from prmonitor._alerts import detector
from prmonitor._config.alerts import Drop
from prmonitor._events.time import DAY

STEP = 10_000
STEPS_A_DAY = DAY // STEP
RECALL = 1


def frequencies(classes):
    weights = 1 / np.arange(1, classes + 1)
    return weights / weights.sum()


def healthy_recalls(classes):
    return np.resize([0.9, 0.95, 0.8, 0.85], classes)


class Traffic:
    def __init__(self, runs, classes=20, seed=0, rough=True):
        self.runs, self.classes, self.rough = runs, classes, rough
        self.random = np.random.default_rng(seed)
        self.phase = self.random.uniform(0, 2 * np.pi, runs)
        self.recall = healthy_recalls(classes)
        self.step = 0
        self._cumulative = frequencies(classes).cumsum()

    def events(self, steps):
        """The next steps' events, in order of step: step, run, label, prediction and count."""
        sizes = self.random.poisson(20, steps * self.runs)
        cell = np.repeat(np.arange(len(sizes)), sizes)
        step, run = np.divmod(cell, self.runs)
        label = self._draw(len(cell))
        angle = 2 * np.pi * (self.step + step) / STEPS_A_DAY + self.phase[run]
        recall = self.recall[label] + 0.03 * self.rough * np.sin(angle)
        burst = self.random.random(len(cell)) < self.rough * 24 / (20 * STEPS_A_DAY)
        wrong = self.random.random(len(cell)) >= np.where(burst, 0.5, recall)
        prediction = label.copy()
        while (redo := wrong & (prediction == label)).any():
            prediction[redo] = self._draw(int(redo.sum()))
        self.step += steps
        return step, run, label, prediction, np.where(burst, 50, 1)

    def counts(self, steps):
        """Yields each step's trials and errors, by metric, run and class."""
        block = max(200_000 // (self.runs * max(self.classes, 20)), 1)
        for done in range(0, steps, block):
            size = min(block, steps - done)
            step, run, label, prediction, count = self.events(size)
            base, cells = (step * self.runs + run) * self.classes, size * self.runs * self.classes
            predicted, actual, hits = (
                np.bincount(base + name, weight, cells).reshape(size, -1)
                for name, weight in (
                    (prediction, count),
                    (label, count),
                    (label, count * (label == prediction)),
                )
            )
            trials = np.stack([predicted, actual], axis=1)
            yield from zip(trials, trials - hits[:, None], strict=True)

    def _draw(self, size):
        return self._cumulative.searchsorted(self.random.random(size)).clip(max=self.classes - 1)


class Detectors:
    """One detector for each run, with default settings."""

    def __init__(self, runs, classes):
        self.runs, self.now = runs, 0
        self.state = detector.DropState().fit(runs * classes)
        self.live = np.zeros((2, runs * classes), bool)

    @property
    def firing(self):
        return self.state.firing.reshape(2, self.runs, -1) > 0

    def judge(self, trials, errors, gap=STEP):
        self.now += gap
        present = trials > 0
        new = np.broadcast_to(present.any(axis=0) & ~self.live.any(axis=0), present.shape)
        if new.any():
            self.state.born[new] = self.now
            self.state.settles_at[new] = self.now + DAY
        self.live |= present
        streams = np.count_nonzero(self.live) // self.runs
        timing = {"now": self.now, "gap": gap, "step": STEP}
        detector.update(
            self.state, trials, errors, self.live, streams=streams, **timing, settings=Drop()
        )


def false_alarms(runs, classes, days, seed=0):
    """From a cold start, summed over the runs."""
    detectors, alarms = Detectors(runs, classes), 0
    for trials, errors in Traffic(runs, classes, seed).counts(days * STEPS_A_DAY):
        before = detectors.state.firing.copy()
        detectors.judge(trials, errors)
        alarms += np.count_nonzero(detectors.state.firing > before)
    return alarms


def warmed_up(runs, days=2, seed=0, rough=True):
    traffic, detectors = Traffic(runs, seed=seed, rough=rough), Detectors(runs, 20)
    for trials, errors in traffic.counts(int(days * STEPS_A_DAY)):
        detectors.judge(trials, errors)
    return traffic, detectors


def events_until(traffic, detectors, rank, recall, firing=True, share=0.51, days=4):
    """Sets that class's recall. Returns each run's count of its events until the alert flips."""
    traffic.recall[rank - 1] = recall
    seen, delays = np.zeros(traffic.runs), np.full(traffic.runs, np.inf)
    for trials, errors in traffic.counts(int(days * STEPS_A_DAY)):
        detectors.judge(trials, errors)
        seen += trials[RECALL].reshape(traffic.runs, -1)[:, rank - 1]
        flipped = detectors.firing[RECALL, :, rank - 1] == firing
        delays[flipped] = np.minimum(delays, seen)[flipped]
        if (delays <= seen.min()).mean() >= share:
            break
    return delays


def nights_until_alert(runs, seed=0):
    """Twenty classes with 40 labels a night; after 30 nights one falls from 0.9 to 0.5."""
    random, detectors = np.random.default_rng(seed), Detectors(runs, 20)
    nights = np.full(runs, np.inf)
    for night in range(-29, 30):
        rates = np.where((np.arange(20) == 0) & (night > 0), 0.5, 0.1)
        misses = random.binomial(40, rates, (runs, 20))
        mistakes = random.multinomial(misses, (1 - np.eye(20)) / 19).sum(axis=1)
        trials = np.array([40.0 - misses + mistakes, np.full_like(misses, 40)]).reshape(2, -1)
        detectors.judge(trials, np.array([mistakes, misses], float).reshape(2, -1), DAY)
        if night > 0:
            nights[detectors.firing[RECALL, :, 0] & np.isinf(nights)] = night
    return nights
