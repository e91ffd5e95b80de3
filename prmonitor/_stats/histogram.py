"""Sparse histograms of scores, many to a table, whose bins widen to keep the table small."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
from msgspec import Struct

from prmonitor._events.columns import Bools, Floats, Ints, distinct

# The rows of a table's sums: events, those of the class, their scores, and their log loss.
EVENTS, POSITIVES, SCORES, LOSS = range(4)
WIDEST = 10  # the level at which bins stop widening: about a dozen lie between 0.5 and 0.999
ALL_CELLS = 2**40  # a sum that is only read need not be kept small
_BITS, _UNIT, _ONE = 24, 4096, 8
_MIDDLE, _BINS = 1 << _BITS - 1, (1 << _BITS) - 1
_ROUNDING = 1e-3  # how far outside 0 to 1 a probability may stray
_TINY = np.finfo(np.float64).eps  # where scikit-learn clips for log loss
_MOST_CHUNKS, _UNTIDY = 24, 1024  # and cells, that may wait to be merged


class Bins(NamedTuple):
    """Cells in order of line, and then of bin. Each bin is named by the lowest that it took in."""

    line: Ints
    bin: Ints
    sums: Floats
    level: int  # a bin is 2**level wide

    def take(self, cells: Bools | slice) -> "Bins":
        return Bins(self.line[cells], self.bin[cells], self.sums[:, cells], self.level)

    @property
    def unreadable(self) -> Bools:
        return self.bin >= _MIDDLE // 2

    def readable(self) -> "Bins":
        return self.take(~self.unreadable)

    @property
    def are_probabilities(self) -> bool:
        return bool(is_probability(self.bin).all())

    def mirrored(self) -> "Bins":
        """As the other of two classes sees them."""
        events, positives, scores, loss = self.sums
        sums = np.array([events, events - positives, events - scores, loss])
        return Bins(self.line, -self.bin - (1 << self.level), sums, self.level)


class Histogram(Struct, frozen=True):
    chunks: tuple[tuple[Ints, Floats], ...]  # keys and their sums; merged lazily
    level: int = 0
    size: int = 0

    @classmethod
    def of(
        cls, line: Ints, score: Floats, positive: Bools, events: Floats, most: int
    ) -> "Histogram":
        """An infinite score is unreadable, and is counted in a bin of its own."""
        share = score.clip(0, 1)
        loss = -np.log(np.where(positive, share, 1 - share).clip(_TINY, 1 - _TINY))
        sums = np.array([events, events * positive, events * share, events * loss])
        made = cls(((line << _BITS | _bin(score, share) + _MIDDLE, sums),), 0, len(line))
        return made._merged(most) if made.size > _UNTIDY else made

    @classmethod
    def joined(cls, parts: Iterable[Bins]) -> "Histogram":
        parts = list(parts)
        chunks = tuple((part.line << _BITS | part.bin + _MIDDLE, part.sums) for part in parts)
        level = max((part.level for part in parts), default=0)
        return cls(chunks, level, sum(len(part.line) for part in parts))

    def plus(self, other: "Histogram", most: int) -> "Histogram":
        level, size = max(self.level, other.level), self.size + other.size
        both = Histogram(self.chunks + other.chunks, level, size)
        untidy = size > 1.25 * len(both.chunks[0][0]) + _UNTIDY or len(both.chunks) > _MOST_CHUNKS
        return both._merged(most) if untidy else both

    def moved(self, new_lines: Callable[[Ints], Ints]) -> "Histogram":
        """A line that becomes -1 is dropped."""
        moved = [(new_lines(k >> _BITS) << _BITS | k & _BINS, sums) for k, sums in self.chunks]
        chunks = tuple((keys[keys >= 0], sums[:, keys >= 0]) for keys, sums in moved)
        return Histogram(chunks, self.level, sum(len(keys) for keys, _ in chunks))

    def coarsened(self, most: int) -> "Histogram":
        """Merged into that many cells, or as few as the widest bins allow."""
        whole = self._merged(ALL_CELLS)
        keys, level = whole.chunks[0][0], whole.level
        while level < WIDEST and _count(keys >> level) > most:
            level += 1
        return Histogram(whole.chunks, level, whole.size)._merged(ALL_CELLS)

    def bins(self, most: int, level: int = 0) -> Bins:
        merged = Histogram(self.chunks, max(self.level, level), self.size)._merged(most)
        keys, sums = merged.chunks[0]
        held = sums[EVENTS] > 0
        return Bins(keys >> _BITS, (keys & _BINS) - _MIDDLE, sums, merged.level).take(held)

    def _merged(self, most: int) -> "Histogram":
        """At the finest level that fits, which is the same however the events were batched."""
        if not self.size:
            return Histogram(((np.zeros(0, np.int64), np.zeros((4, 0))),), self.level)
        keys, sums = self.chunks[0]
        if len(self.chunks) > 1:
            keys, sums = (np.hstack(parts) for parts in zip(*self.chunks, strict=True))
        level, lines, bins = self.level, keys >> _BITS, (keys & _BINS) >> self.level
        lowest = bins.min()
        present, place = distinct(bins - lowest, int(bins.max() - lowest) + 1)
        present = present + lowest << level
        while level < WIDEST and _count(present >> level) > most // 32:
            level += 1
        # Counting into a dense table is twice as quick as sorting.
        present, wider = _widened(present, level)
        width = len(present)
        cells, cell = distinct(lines * width + wider[place], int(lines.max() + 1) * width)
        line = cells // width
        keys = line << _BITS | present[cells - line * width]
        fitting = level
        while level < WIDEST and _count(keys >> level) > most:
            level += 1
        if level > fitting:
            keys, wider = _widened(keys, level)
            cell = wider[cell]
        sums = np.array([np.bincount(cell, row) for row in sums])
        return Histogram(((keys, sums),), level, len(keys))


def merged(parts: list[Bins]) -> Bins:
    """As one line."""
    if len(parts) == 1 and parts[0].bin[0] <= parts[0].bin[-1]:
        return parts[0]
    return Histogram.joined(part._replace(line=0 * part.line) for part in parts).bins(ALL_CELLS)


def is_probability(bins: Ints) -> Bools:
    return (bins >= -_ONE * _UNIT) & (bins < _ONE * _UNIT)


def lowest_score(bins: Ints) -> Floats:
    """Where each bin begins."""
    place = bins / _UNIT
    inside = np.exp(-np.logaddexp(0, -np.sinh(place.clip(-_ONE, _ONE))))
    lowest: Floats = inside + np.sinh(place - place.clip(-_ONE, _ONE))
    return lowest


def _bin(score: Floats, share: Floats) -> Ints:
    """Even in asinh(logit) for probabilities, and in asinh of the distance beyond 0 or 1."""
    with np.errstate(divide="ignore"):
        place = np.arcsinh(np.log(share / (1 - share))).clip(-_ONE, _ONE - 1 / _UNIT)
    beyond = score - share
    if (outside := np.abs(beyond) > _ROUNDING).any():
        place[outside] += np.arcsinh(beyond[outside]).clip(max=2000)
    bins: Ints = np.floor(place * _UNIT).astype(np.int64)
    return bins


def _widened(ordered: Ints, level: int) -> tuple[Ints, Ints]:
    """The distinct bins at that level, and each one's place among them."""
    wide = ordered >> level << level
    first = np.append(True, wide[1:] != wide[:-1])
    return wide[first], first.cumsum() - 1


def _count(ordered: Ints) -> int:
    """Of distinct values."""
    return int(np.count_nonzero(ordered[1:] != ordered[:-1])) + 1
