"""Each stream's trials and errors, in just those steps in which it had any.

A stream is one class's precision or recall. Arrays over streams have the shape (2, series).
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from prmonitor._events.columns import Bools, Floats, Ints, distinct
from prmonitor._stats.metrics import HITS, NO_COUNTS, Numbers


class Outcomes:
    """An entry for each stream and step, in order of stream and then of step."""

    def __init__(self, stream: Ints, step: Ints, trials: Floats, errors: Floats) -> None:
        self.stream = stream  # an index into an array over streams, flattened
        self.step, self.trials, self.errors = step, trials, errors
        edges = np.ones(len(stream) + 1, bool)
        np.not_equal(stream[1:], stream[:-1], out=edges[1:-1])
        self.first, self.last = edges[:-1], edges[1:]
        self.streams = stream[self.first]
        # A live daemon evaluates one step at a time, and then no scan has anything to do.
        self._single = len(self.streams) == len(stream)

    @classmethod
    def of_counts(cls, counts: Ints, step: int = 0) -> "Outcomes":
        trials = counts[:HITS].astype(np.float64)
        errors = trials - counts[HITS]
        stream = np.logical_or(trials, errors).ravel().nonzero()[0]  # a correction adds no trial
        return cls(stream, np.full(len(stream), step), trials.take(stream), errors.take(stream))

    @classmethod
    def of_rows(
        cls, series: Ints, hit: Bools, count: Numbers, step: Ints, width: int
    ) -> "Outcomes":
        """`series` has each row's predicted and actual id, or -1."""
        metric, row = (series >= 0).nonzero()
        stream, trials = series[metric, row] + metric * width, count[row]
        return cls._summed(stream, step[row], trials, trials * ~hit[row], width)

    @classmethod
    def added(cls, parts: Sequence["Outcomes"], width: int) -> "Outcomes":
        if len(parts) <= 1:
            return parts[0] if parts else cls.of_counts(NO_COUNTS)
        columns = ((each.stream, each.step, each.trials, each.errors) for each in parts)
        stream, step, trials, errors = map(np.concatenate, zip(*columns, strict=True))
        return cls._summed(stream, step, trials, errors, width)

    @classmethod
    def _summed(
        cls, stream: Ints, step: Ints, trials: Numbers, errors: Numbers, width: int
    ) -> "Outcomes":
        steps = int(step.max(initial=0)) + 1
        keys, entry = distinct(stream * steps + step, 2 * width * steps)
        sums = (np.bincount(entry, each, len(keys)).astype(np.float64) for each in (trials, errors))
        return cls(keys // steps, keys % steps, *sums)

    def take(self, kept: Bools | Ints) -> "Outcomes":
        return Outcomes(self.stream[kept], self.step[kept], self.trials[kept], self.errors[kept])

    def possible(self) -> "Outcomes":
        """After corrections, which may leave a stream with nothing or, past a limit, with less."""
        errors = np.minimum(np.maximum(self.errors, 0), self.trials)
        return Outcomes(self.stream, self.step, self.trials, errors).take(self.trials > 1e-9)

    def get(self, array: Floats) -> Floats:
        """Each entry's stream's value in that array over streams."""
        return array.take(self.stream)

    def put(self, array: Floats, values: Floats | Ints) -> None:
        """Each stream takes the value of its last entry."""
        array.put(self.streams, values if self._single else values[self.last])

    def add(self, array: Floats, values: Floats) -> None:
        np.add.at(array.reshape(-1), self.stream, values)

    def previous(self, values: Floats, initial: Floats | float) -> Floats | float:
        """The value at the same stream's entry before."""
        if self._single:
            return initial
        return np.where(self.first, initial, np.append(0, values[:-1]))

    def running(self, combine: np.ufunc, values: Floats) -> Floats:
        """`combine.accumulate` along the last axis, starting afresh for each stream."""
        if self._single:
            return values
        values = values.copy()
        for shift, same in self._shifts:
            later = values[..., shift:]
            combine(later, values[..., :-shift], out=later, where=same)
        return values

    def floored_sum(self, values: Floats, initial: Floats) -> Floats:
        """A running sum that never goes below 0."""
        sums = initial + self.running(np.add, values)
        floored: Floats = sums - np.minimum(self.running(np.minimum, sums), 0)
        return floored

    def since(self, values: Floats, initial: Floats, reset: Bools) -> Floats:
        """A running sum of values that are not negative, which is 0 wherever it is reset."""
        sums = initial + self.running(np.add, values)
        rest: Floats = sums - self.running(np.maximum, sums * reset)
        return rest

    @cached_property
    def _shifts(self) -> list[tuple[int, Bools]]:
        """Doubling the reach each time, a scan of 256 steps takes eight passes."""
        shifts, shift = [], 1
        while (same := self.stream[shift:] == self.stream[:-shift]).any():
            shifts.append((shift, same))
            shift *= 2
        return shifts
