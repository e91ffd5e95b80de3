"""Simulated traffic, with prompt and independent labels, and a model that is fed from it.

Classes have frequency 1/rank, and events come as a Poisson stream of 2 a second. Healthy recall
cycles 0.90, 0.95, 0.80, 0.85 by rank; errors go to the other classes by frequency. "Rough" traffic
adds a daily sine of ±0.03, and 24 bursts a day: one event 50 times, wrong half the time.
"""

import copy

import numpy as np

from prmonitor._config.schema import Config
from prmonitor._events.batch import Batch, Segment
from prmonitor._events.time import DAY
from prmonitor._pipeline.pipeline import Pipeline

STEP = 10_000
STEPS_A_DAY = DAY // STEP


def frequencies(classes):
    weights = 1 / np.arange(1, classes + 1)
    return weights / weights.sum()


def healthy_recalls(classes):
    return np.resize([0.9, 0.95, 0.8, 0.85], classes)


class Traffic:
    def __init__(self, classes=20, seed=0, rough=True):
        self.classes, self.rough = classes, rough
        self.random = np.random.default_rng(seed)
        self.phase = self.random.uniform(0, 2 * np.pi)
        self.recall = healthy_recalls(classes)
        self.step = 0
        self._cumulative = frequencies(classes).cumsum()

    def events(self, steps):
        """The next steps' events, in order: step, label, prediction and count."""
        step = self.step + np.repeat(np.arange(steps), self.random.poisson(20, steps))
        label = self._draw(len(step))
        angle = 2 * np.pi * step / STEPS_A_DAY + self.phase
        recall = self.recall[label] + 0.03 * self.rough * np.sin(angle)
        burst = self.random.random(len(step)) < self.rough * 24 / (20 * STEPS_A_DAY)
        wrong = self.random.random(len(step)) >= np.where(burst, 0.5, recall)
        prediction = label.copy()
        while (redo := wrong & (prediction == label)).any():
            prediction[redo] = self._draw(int(redo.sum()))
        self.step += steps
        return step, label, prediction, np.where(burst, 50, 1)

    def _draw(self, size):
        return self._cumulative.searchsorted(self.random.random(size)).clip(max=self.classes - 1)


def forked(pipeline):
    """A copy that goes its own way. It lacks the ids of a join."""
    return Pipeline(pipeline.config, saved=copy.deepcopy(pipeline.checkpoint()))


class Run:
    """One model with default settings, and the traffic that it is fed."""

    def __init__(self, classes=20, seed=0, rough=True):
        self.traffic, self.pipeline = Traffic(classes, seed, rough), Pipeline(Config())

    def __deepcopy__(self, memo):
        twin = copy.copy(self)
        twin.traffic, twin.pipeline = copy.deepcopy(self.traffic), forked(self.pipeline)
        return twin

    def feed(self, step, label, prediction, count):
        time, zeros = step * STEP, np.zeros_like(step)
        names = [str(rank) for rank in range(1, self.traffic.classes + 1)]
        self.pipeline.process(
            Batch([Segment("m")], names, zeros, prediction, label, count, time, zeros == 0, zeros)
        )

    def go_on(self, days):
        for _ in range(round(days * 10)):
            self.feed(*self.traffic.events(STEPS_A_DAY // 10))
        return self

    def alerts(self):
        self.pipeline.publish_alerts()
        snapshot = self.pipeline.snapshot()
        return [*snapshot.resolved, *snapshot.firing]

    def turns(self, rank):
        """The times at which that class's recall alerts started and ended."""
        own = (a for a in self.alerts() if a.identity[1:] == ("drop", str(rank), "recall"))
        return [time for a in own for time in (a.started_at, a.resolved_at) if time]

    def events_until(self, rank, recall, days=4):
        """Sets that class's recall. Returns the count of its events until its alert flips."""
        self.traffic.recall[rank - 1] = recall
        start, seen, steps = self.traffic.step * STEP, 0, 50
        while self.traffic.step * STEP < start + days * DAY:
            step, label, _, count = events = self.traffic.events(steps := min(2 * steps, 1000))
            self.feed(*events)
            own = count * (label == rank - 1)
            if turns := [time for time in self.turns(rank) if time > start]:
                return seen + own[step * STEP < turns[0]].sum()
            seen += own.sum()
        return np.inf


def false_alarms(runs, classes, days, seed=0):
    """Pages from a cold start, summed over the runs."""
    alerts = (Run(classes, [seed, run]).go_on(days).alerts() for run in range(runs))
    return sum(alert.severity != "info" for own in alerts for alert in own)


def warmed_up(runs, days=2, seed=0, rough=True):
    return [Run(20, [seed, run], rough).go_on(days) for run in range(runs)]


def delays(warm, rank, recall):
    return [run.events_until(rank, recall) for run in copy.deepcopy(warm)]


def nights_until_alert(seed):
    """Twenty classes with 40 labels a night; after 30 nights one falls from 0.9 to 0.5."""
    run, label = Run(seed=seed), np.arange(20).repeat(40)
    random = run.traffic.random
    for night in range(-29, 30):
        wrong = random.random(800) < np.where((label == 0) & (night > 0), 0.5, 0.1)
        prediction = (label + wrong * random.integers(1, 20, 800)) % 20
        run.feed(np.full(800, (night + 30) * STEPS_A_DAY), label, prediction, np.ones(800, int))
        run.pipeline.evaluate_open()
        if night > 0 and run.turns(1):
            return night
    return np.inf
