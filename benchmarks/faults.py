"""Seeded support tickets with attributes, and the kinds of fault that befall them.

A fault takes the tickets and changes some predictions.
"""

from dataclasses import dataclass, replace

import numpy as np

from benchmarks.labels import events, predict
from prmonitor._events.batch import Segment
from prmonitor._events.columns import Encoded
from prmonitor._events.time import DAY
from prmonitor._settings import parse_config

SHARES = {
    "language": {"en": 0.5, "de": 0.16, "fr": 0.12, "es": 0.1, "pt": 0.06, "ja": 0.06},
    "channel": {"web": 0.5, "mail": 0.3, "chat": 0.2},
    "region": {"eu": 0.4, "us": 0.3, "asia": 0.2, "latam": 0.1},
    "app_version": {"5.0": 0.1, "5.1": 0.15, "5.2": 0.2, "5.3": 0.25, "5.4": 0.3},
}


@dataclass
class Tickets:
    """The language `ja` is always hard."""

    random: np.random.Generator
    days: float = 21
    classes: int = 60
    a_day: int = 4000

    def __post_init__(self):
        random, size = self.random, int(self.days * self.a_day)
        self.time = np.sort(random.uniform(0, self.days * DAY, size))
        shares = 1 / np.arange(5, 5 + self.classes)
        self.label = random.choice(self.classes, size, p=shares / shares.sum())
        self.attributes = {
            name: Encoded(list(values), random.choice(len(values), size, p=list(values.values())))
            for name, values in SHARES.items()
        }
        wrong = random.uniform(0.1, 0.26, self.classes)[self.label] + 0.3 * self.of("ja")
        self.prediction = predict(random, self.label, wrong, self.classes)
        self.version = np.zeros(size, np.int64)

    def of(self, language):
        values, codes = self.attributes["language"]
        return codes == values.index(language)

    def spoil(self, day, rows, chance, instead=None):
        rows = rows & (self.time >= day * DAY) & (self.random.random(len(self.time)) < chance)
        wrong = predict(self.random, self.label, 1, self.classes) if instead is None else instead
        self.prediction = np.where(rows, wrong, self.prediction)

    def load(self, settings="", grouped=False, attributes=True):
        """The batch and its config."""
        size, columns = len(self.time), dict(self.attributes)
        batch = events(self.time, self.label, self.prediction)
        segments, segment = [Segment("m", version) for version in "12"], self.version
        if grouped:
            values, codes = columns.pop("language")
            segments = [s._replace(groups=(("language", v),)) for v in values for s in segments]
            segment = 2 * codes + segment
        extra = {f"attribute/{name}": column for name, column in columns.items() if attributes}
        extra["example_id"] = Encoded([f"t-{row}" for row in range(size)], np.arange(size))
        listed = ", ".join(columns if attributes else ())
        config = parse_config(f"events: {{attributes: [{listed}], examples: true}}\n{settings}")
        return replace(batch, segments=segments, segment=segment, extra=extra), config


def taken_for(tickets, day, one=0, other=7):
    tickets.spoil(day, tickets.label == one, 0.5, other)


def missed(tickets, day, one=1):
    tickets.spoil(day, tickets.label == one, 0.5)


def swap(tickets, day, one=2, other=5):
    taken_for(tickets, day, one, other)
    taken_for(tickets, day, other, one)


def fallback(tickets, day, sink=9):
    tickets.spoil(day, True, 0.15, sink)


def everything(tickets, day):
    tickets.spoil(day, True, 0.25)


def language(tickets, day):
    tickets.spoil(day, tickets.of("pt"), 0.63)


def canary(tickets, day):
    chosen = (tickets.time >= day * DAY) & (tickets.random.random(len(tickets.time)) < 0.1)
    tickets.version = chosen.astype(np.int64)
    tickets.spoil(day, chosen & np.isin(tickets.label, (3, 4)), 0.6)
