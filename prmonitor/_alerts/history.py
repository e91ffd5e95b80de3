"""A model's past steps, ever coarser with age: enough to date a fall and to explain it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from prmonitor._config.schema import Limits
from prmonitor._measures.tally import Tally

_PER_LEVEL = 3
_LEVELS = 18  # with 10 s steps, about three months


class Block(NamedTuple):
    start: int
    level: int  # it holds 2**level steps
    tally: Tally


History = tuple[Block, ...]


def extended(
    history: History, starts: Iterable[int], tally_of: Callable[[int, int], Tally], limits: Limits
) -> History:
    """Appends steps; wherever a level is then over-full, its two oldest blocks merge.

    Only the blocks that remain are added up: `tally_of` is asked for a range of the new steps.
    """
    old = len(history)
    blocks = [(block.start, block.level, at) for at, block in enumerate(history)]
    end = old
    for start in starts:
        blocks.append((start, 0, end))
        end += 1
        oldest, level = len(blocks) - _PER_LEVEL - 1, 0
        while oldest >= 0 and blocks[oldest][1] == level:
            level += 1
            if level == _LEVELS:
                del blocks[0]
                break
            blocks[oldest : oldest + 2] = [(blocks[oldest][0], level, blocks[oldest][2])]
            oldest -= _PER_LEVEL

    def added_up(first: int, stop: int) -> Tally:
        tallies = [block.tally for block in history[first:stop]]
        if stop > old:
            tallies.append(tally_of(max(first - old, 0), stop - old))
        total, *others = tallies
        for tally in others:
            total = total.plus(tally, limits)
        return total

    stops = [*(first for _, _, first in blocks[1:]), end]
    return tuple(
        Block(start, level, added_up(first, stop))
        for (start, level, first), stop in zip(blocks, stops, strict=False)
    )
