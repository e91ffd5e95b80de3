"""Delimited text in which nothing is escaped, cut up by numpy: an unused cell makes no object."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from prmonitor._events.columns import Encoded, encoded

_WORD = 8
_LONGEST_CELL = 128  # bytes; every cell of a column is padded to its longest
_MASKS = np.tri(_LONGEST_CELL + 1, _LONGEST_CELL, -1, np.uint8)  # by length, the bytes to keep


def cut_columns(
    block: str, delimiter: str, width: int, places: Sequence[int]
) -> list[Encoded] | None:
    """What `csv` would give, bar spaces; None unless every line has `width` simple cells."""
    data = np.frombuffer(block.encode(errors="surrogateescape") + bytes(_LONGEST_CELL), np.uint8)
    line_ends = data == ord("\n")
    ends = np.flatnonzero(line_ends | (data == ord(delimiter)))
    if (
        len(ends) != width * np.count_nonzero(line_ends)
        or not line_ends[ends[width - 1 :: width]].all()
    ):
        return None
    firsts = np.append(0, ends[:-1] + 1)
    if '"' in block:
        quotes = data == ord('"')
        wrapped = quotes[firsts] & quotes[ends - 1] & (ends - firsts > 1)
        if 2 * np.count_nonzero(wrapped) != np.count_nonzero(quotes):
            return None
        firsts, ends = firsts + wrapped, ends - wrapped
    columns = []
    for place in places:
        starts = firsts[place::width]
        lengths = ends[place::width] - starts
        size = max(int(lengths.max()), _WORD)
        if size > _LONGEST_CELL:
            return None
        texts = np.ndarray(len(data) - size, f"S{size}", data, strides=1)  # one from each byte
        cells, kept = texts[starts], _MASKS[:, :size].view(f"S{size}")[lengths, 0]
        cells.view(np.uint8)[:] *= kept.view(np.uint8)
        values, codes = (
            _code_words(cells.view(np.uint64)) if size == _WORD else encoded(cells.tolist())
        )
        columns.append(Encoded([value.decode(errors="surrogateescape") for value in values], codes))
    return columns


def _code_words(cells: NDArray[np.uint64]) -> Encoded:
    """Sorting, which numpy vectorises, is several times quicker here than `np.unique`."""
    ordered = np.sort(cells)
    words = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return Encoded(words.view(f"S{_WORD}").tolist(), words.searchsorted(cells))
