"""JSON Lines that are decoded in one call, and split only if something asks for a line."""

from collections.abc import Iterator, Sequence
from typing import Any, Self

import numpy as np

from prmonitor._events.columns import Ints


class Lines(Sequence[bytes]):
    """Each begins with `{` and ends with `}`, so no JSON value can run on into the next."""

    def __init__(self, text: bytes, starts: Ints, stops: Ints) -> None:
        self.text, self.sizes = text, stops - starts
        self._starts, self._stops = starts, stops

    @classmethod
    def of(cls, text: bytes) -> Self | None:
        """None unless every line has that form."""
        codes = np.frombuffer(text, np.uint8)[: len(text) - text.endswith(b"\n")]
        breaks = np.flatnonzero(codes == ord("\n"))
        starts, stops = np.append(0, breaks + 1), np.append(breaks, len(codes))
        if b"\r" in text or (stops == starts).any():
            return None
        braced = (codes[starts] == ord("{")) & (codes[stops - 1] == ord("}"))
        return cls(text, starts, stops) if braced.all() else None

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[bytes]:
        return iter(self.text.split(b"\n")[: len(self)])

    def __getitem__(self, at: Any) -> Any:
        if not isinstance(at, slice):
            return self.text[self._starts[at] : self._stops[at]]
        places = range(len(self))[at]
        return self if places == range(len(self)) else [self[place] for place in places]
