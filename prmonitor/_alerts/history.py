"""A model's past steps, ever coarser with age: enough to date a fall and to explain it."""

from typing import NamedTuple

from prmonitor._config.limits import Limits
from prmonitor._measures.tally import Tally

_PER_LEVEL = 3
_LEVELS = 18  # with 10 s steps, about three months


class Block(NamedTuple):
    start: int
    level: int  # it holds 2**level steps
    tally: Tally


History = tuple[Block, ...]


def extended(history: History, start: int, tally: Tally, limits: Limits) -> History:
    """Appends a step; wherever a level is then over-full, its two oldest blocks merge."""
    blocks = [*history, Block(start, 0, tally)]
    oldest, level = len(blocks) - _PER_LEVEL - 1, 0
    while oldest >= 0 and blocks[oldest].level == level:
        first, second = blocks[oldest : oldest + 2]
        level += 1
        if level == _LEVELS:
            return tuple(blocks[1:])
        merged = Block(first.start, level, first.tally.plus(second.tally, limits))
        blocks[oldest : oldest + 2] = [merged]
        oldest -= _PER_LEVEL
    return tuple(blocks)
