"""Delimited text in which nothing is escaped, cut up by numpy: an unused cell makes no object."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from prmonitor._decode.messages import Coded
from prmonitor._decode.names import code

_WORD = 8
_LONGEST_CELL = 128  # bytes; every cell of a column is padded to its longest


def cut_columns(
    block: str, delimiter: str, width: int, places: Sequence[int]
) -> list[Coded] | None:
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
        kept = np.tri(size + 1, size, -1, np.uint8).view(f"S{size}")[lengths, 0]
        cells = sliding_window_view(data, size).view(f"S{size}")[starts, 0]
        cells.view(np.uint8)[:] *= kept.view(np.uint8)
        if size == _WORD:
            words = np.unique(cells.view(np.uint64))
            values, codes = (
                words.view(cells.dtype).tolist(),
                words.searchsorted(cells.view(np.uint64)),
            )
        else:
            values, codes = code(cells.tolist())
        columns.append(Coded([value.decode(errors="surrogateescape") for value in values], codes))
    return columns
