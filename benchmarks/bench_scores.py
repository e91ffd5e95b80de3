"""The memory that scores take once every bucket of every window is full."""

import resource

import numpy as np

from benchmarks.harness import cpu_seconds, show
from benchmarks.labels import events, predict
from prmonitor._events.time import DAY, HOUR, MINUTE
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._settings import parse_config
from prmonitor._views.metrics import exposition

CLASSES, EVENTS = 1000, 50_000  # a bucket


def main():
    pipeline = Pipeline(parse_config("events: {fields: {score: score}}"))
    random = np.random.default_rng(0)
    times = (np.linspace(DAY - span, DAY, 60, endpoint=False) for span in (DAY, HOUR, 5 * MINUTE))
    for time in np.sort(np.concatenate([*times])):
        label, score = random.integers(CLASSES, size=EVENTS), random.beta(4, 0.6, EVENTS)
        prediction = predict(random, label, 1 - score, CLASSES)
        pipeline.process(events(np.full(EVENTS, time), label, prediction, extra={"score": score}))

    def scrape():
        return b"".join(exposition(pipeline.snapshot(), 0).parts())

    show("1,000 classes with scores: a scrape", cpu_seconds({"": scrape}, 1)[""], "s")
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    show("1,000 classes with scores: peak memory", peak, "MB", at_most=400)
