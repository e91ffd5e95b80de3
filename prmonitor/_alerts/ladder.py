"""Holds late labels back until their predictions reach fixed ages, so that like meets like.

Where right answers are labelled sooner than wrong ones, or later, young predictions look different
from old ones while nothing changes. Predictions of one age, with the labels that they had by then,
look the same from week to week.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from prmonitor._config.schema import Join, Limits
from prmonitor._events.columns import Ints
from prmonitor._events.time import DAY, HOUR, MINUTE, NEVER
from prmonitor._measures.confusion import HITS, PREDICTED
from prmonitor._measures.predictions import Predictions
from prmonitor._measures.tally import Tally

PROMPT = 0  # the age of labels that are judged as they come
_DAYS = [1, 2, 4, *(days * 2**n for n in range(9) for days in (8, 12))]
_AGES = [HOUR, 4 * HOUR, 12 * HOUR, *(days * DAY for days in _DAYS)]
_STRETCHES = [5 * MINUTE, 20 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, 12 * HOUR]
TICK = _STRETCHES[0]


@dataclass
class Rung:
    age: int
    labels: int = 0  # that came at this age, and at no younger one
    errors: int = 0
    waiting: dict[int, Tally] = field(default_factory=dict)  # by the end of their stretch

    @property
    def stretch(self) -> int:
        """Each divides the next."""
        return max(length for length in _STRETCHES if length <= max(self.age / 12, TICK))

    def hold(self, time: int, tally: Tally, limits: Limits) -> None:
        end = (time // self.stretch + 1) * self.stretch
        self.waiting[end] = self.waiting[end].plus(tally, limits) if end in self.waiting else tally


@dataclass
class Ladder:
    """The first rung is for prompt labels, and holds nothing."""

    rungs: list[Rung]
    defaulting: bool
    prompt: int = 0  # the longest delay that is prompt: about the first label's, once there is one
    clock: int = NEVER  # the newest label's time
    began: int = NEVER  # the first label's prediction's
    coverage: tuple[float, float] = (0, 0)  # recent labels, and the predictions that they stand for
    mature: bool = False  # whether slower labels would have been seen by now
    # These two change only at a tick.
    judged: list[int] = field(default_factory=lambda: [PROMPT])  # ages
    fair_from: int | None = PROMPT

    @classmethod
    def of(cls, join: Join) -> "Ladder":
        last = int(join.wait) + TICK  # default labels come just after the wait
        ages = [PROMPT, *(age for age in _AGES if age < 0.75 * last), last]
        return cls([Rung(age) for age in ages], join.default_label is not None)

    def place(self, made: Ints, delay: Ints, clocks: Ints, late_after: int) -> Ints:
        """Each label's rung: the youngest that it came within, and that has not passed it by."""
        if self.began == NEVER:
            self.prompt = self.prompt or max(int(delay[0] * 1.25), 10 * MINUTE)
            self.began = int(made[0])
            self.fair_from = self._fair_from()
        places = np.full(len(made), len(self.rungs) - 1)
        ticks = clocks // TICK * TICK
        for place, rung in reversed(list(enumerate(self.rungs))[1:-1]):
            ends = (made // rung.stretch + 1) * rung.stretch
            places[(delay <= rung.age) & (ends + rung.age > ticks)] = place
        prompt = (delay <= self.prompt) & (made + delay >= clocks - late_after)
        places[prompt & (delay < self.rungs[-1].age - TICK)] = 0
        return places

    def add(self, place: int, made: int, tally: Tally, limits: Limits) -> None:
        rung, labels = self.rungs[place], int(tally.counts[PREDICTED].sum())
        rung.labels, rung.errors = (
            rung.labels + labels,
            rung.errors + labels - int(tally.counts[HITS].sum()),
        )
        self.rungs[max(place, 1)].hold(made, tally, limits)
        self.coverage = (
            self.coverage[0] + labels,
            self.coverage[1] + float(tally[Predictions].by_slot.sum()),
        )

    def release(self, tick: int, limits: Limits) -> Iterator[tuple[Rung, int, Tally]]:
        """The stretches that are of age by then, with their ends. Each moves up a rung."""
        for rung, above in zip(self.rungs, [*self.rungs[1:], None], strict=True):
            for end in sorted(end for end in rung.waiting if end + rung.age <= tick):
                tally = rung.waiting.pop(end)
                if above:
                    above.hold(end - 1, tally, limits)
                yield rung, end, tally

    def _ages(self) -> list[int]:
        """Those at which enough labels come to make them differ from the age before."""
        ages, labels, errors = [], 0, 0
        for rung in self.rungs:
            labels, errors = labels + rung.labels, errors + rung.errors
            if rung.labels > 0.02 * labels or rung.errors > max(0.02 * errors, 2):
                ages.append(rung.age)
        return ages

    def _fair_from(self) -> int | None:
        """The youngest age from which labels look no worse than all do; None if it is too soon."""
        if self.defaulting:  # where hardly any label is a default, the last age is never judged
            last = self.rungs[-1]
            waited = self.clock - self.began > last.age + last.stretch
            return self.judged[-1] if waited else last.age
        if not self.mature and (self.prompt > 10 * MINUTE or self.judged[1:]):
            return None
        labels = np.cumsum([rung.labels for rung in self.rungs], dtype=np.float64)
        errors = np.cumsum([rung.errors for rung in self.rungs])
        usual = labels * errors[-1] / max(labels[-1], 1)
        worse = np.flatnonzero(errors > usual + 0.02 * labels + 3 * np.sqrt(usual))
        return self.rungs[worse[-1] + 1].age if len(worse) else PROMPT

    def stirs(self) -> bool:
        """Whether a tick could judge anything, or change how prompt labels are judged."""
        return (
            self.judged != [PROMPT]
            or self.fair_from != PROMPT
            or any(r.labels for r in self.rungs[1:])
        )

    def tick(self, tick: int) -> None:
        """It is mature once nearly all predictions get labels, or a long time brings no slower."""
        labels, predictions = self.coverage
        if labels >= 50:
            self.mature |= labels >= 0.9 * predictions
            self.coverage = 0, 0
        self.judged = sorted({*self.judged, *self._ages()})
        oldest = max(self.prompt, *self.judged)
        self.mature |= tick - self.began >= min(self.rungs[-1].age, 32 * oldest)
        self.fair_from = self._fair_from()
