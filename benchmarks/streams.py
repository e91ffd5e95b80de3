"""Seeded messages of about 130 bytes, 10,000 to a second of event time, a tenth of them wrong."""

import numpy as np

START = np.datetime64("2026-01-05T09:00:00", "ms")


def messages(events, classes=10, models=1, first=0, seed=0):
    random = np.random.default_rng([seed, first])
    label, other = random.integers(classes, size=(2, events))
    prediction = np.where(random.random(events) < 0.9, label, other)
    numbers = np.arange(first, first + events)
    columns = numbers, (START + numbers // 10).astype(str), random.integers(models, size=events)
    return [
        f'{{"id":"r-{n:08}","timestamp":"{time}Z","model":"m{model:02}","version":"3",'
        f'"prediction":"class-{guess:03}","label":"class-{truth:03}"}}'.encode()
        for n, time, model, guess, truth in zip(
            *(column.tolist() for column in (*columns, prediction, label)), strict=True
        )
    ]


def batches(stream, size):
    return [stream[at : at + size] for at in range(0, len(stream), size)]
