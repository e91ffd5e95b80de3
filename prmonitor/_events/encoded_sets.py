"""Many sets of classes, as offsets and codes."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Self, overload

import numpy as np

from prmonitor._events.columns import Ints, encoded, recoding

SEPARATOR = "\x1f"  # which no class of a set may hold
EMPTY_SET = "[]"


def spelled(classes: Iterable[str]) -> str:
    """A set of one class is spelled as that class. A repeat stays: it is slow to find here."""
    return SEPARATOR.join(sorted(classes)) or EMPTY_SET


@dataclass(frozen=True, eq=False)
class EncodedSets(Sequence[str]):
    """Reads as a list of the sets' spellings, but spells none until asked. Sets may repeat.

    Set `n` has the classes `codes[offsets[n]:offsets[n + 1]]` of `names`, in any order. The empty
    set has the one class EMPTY_SET.
    """

    names: list[str]
    codes: Ints
    offsets: Ints

    @classmethod
    def of(cls, classes: Sequence[str], places: Ints) -> Self:
        """Returns the sets at these places, whether they were spelled or encoded."""
        if isinstance(classes, cls):
            return classes.take(places)
        spellings = list(map(classes.__getitem__, places.tolist()))
        names, codes = encoded(SEPARATOR.join(spellings).split(SEPARATOR) if spellings else [])
        sizes = np.fromiter(map(str.count, spellings, repeat(SEPARATOR)), np.int64, len(places)) + 1
        return cls(names, codes, np.append(0, sizes.cumsum()))

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        known: dict[str, int] = {}
        codes = np.concatenate([recoding(part.names, known)[part.codes] for part in parts])
        sizes = np.concatenate([part.sizes for part in parts])
        return cls(list(known), codes, np.append(0, sizes.cumsum()))

    @property
    def sizes(self) -> Ints:
        return np.diff(self.offsets)

    def take(self, places: Ints) -> Self:
        starts, sizes = self.offsets[:-1][places], self.sizes[places]
        offsets = np.append(0, sizes.cumsum())
        items = np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], sizes)
        return type(self)(self.names, self.codes[items], offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[str]:
        items, ends = np.array(self.names, object)[self.codes].tolist(), self.offsets.tolist()
        sets = map(items.__getitem__, map(slice, ends, ends[1:]))
        return map(SEPARATOR.join, map(sorted, sets))

    @overload
    def __getitem__(self, at: int) -> str: ...

    @overload
    def __getitem__(self, at: slice) -> Sequence[str]: ...

    def __getitem__(self, at: int | slice) -> str | Sequence[str]:
        if isinstance(at, slice):
            return self.take(np.arange(len(self))[at])
        codes = self.codes[self.offsets[:-1][at] : self.offsets[1:][at]]
        return spelled(self.names[code] for code in codes.tolist())
