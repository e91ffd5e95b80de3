"""A model's past steps, ever coarser with age: enough to date a fall and to explain it."""

from typing import ClassVar, NamedTuple

from msgspec import Struct

from prmonitor._aggregate.aggregate import EMPTY, Aggregate, cleared
from prmonitor._aggregate.panes import Panes
from prmonitor._config.schema import Limits
from prmonitor._events.columns import Ints
from prmonitor._stats.metrics import NO_COUNTS, add

_PER_LEVEL = 3
_LEVELS = 18  # with 10 s steps, about three months


class Block(NamedTuple):
    start: int
    level: int  # it holds 2**level steps
    aggregate: Aggregate


Blocks = tuple[Block, ...]  # oldest first


class _Appended(NamedTuple):
    panes: Panes
    first: int
    starts: list[int]
    limits: Limits


class Lookback(Struct, dict=True):
    """An exponential histogram of steps (Datar, Gionis, Indyk and Motwani, 2002).

    Appended steps are added up only when it is read, by which time most have merged into a few
    blocks. It must be folded before it is copied or stored.
    """

    blocks: Blocks = ()
    totals: Ints = NO_COUNTS  # of all steps so far, also those that are too old for any block
    _appended: ClassVar[_Appended | None] = None

    def append(self, panes: Panes, first: int, starts: list[int], limits: Limits) -> None:
        """Steps of the same panes must be appended in order."""
        if self._appended:
            self._appended.starts.extend(starts)
        else:
            vars(self)["_appended"] = _Appended(panes, first, starts, limits)

    def folded(self) -> "Lookback":
        """Brings `blocks` and `totals` up to date. Where a level is over-full, two blocks merge."""
        if not (appended := vars(self).pop("_appended", None)):
            return self
        panes, offset, starts, limits = appended
        old = self.blocks
        spans = [(block.start, block.level, at) for at, block in enumerate(old)]
        for at, start in enumerate(starts, len(old)):
            spans.append((start, 0, at))
            oldest, level = len(spans) - _PER_LEVEL - 1, 0
            while oldest >= 0 and spans[oldest][1] == level:
                level += 1
                if level == _LEVELS:
                    del spans[0]
                    break
                spans[oldest : oldest + 2] = [(spans[oldest][0], level, spans[oldest][2])]
                oldest -= _PER_LEVEL
        stops, blocks = [*(first for _, _, first in spans[1:]), len(old) + len(starts)], []
        for (start, level, first), stop in zip(spans, stops, strict=True):
            whole = EMPTY
            for block in old[first:stop]:
                whole = whole.plus(block.aggregate, limits)
            if stop > len(old):
                new = panes.aggregate(offset + max(first - len(old), 0), offset + stop - len(old))
                whole, self.totals = whole.plus(new, limits), add(self.totals, new.counts)
            blocks.append(Block(start, level, whole))
        self.blocks = tuple(blocks)
        return self

    def without(self, series: Ints) -> "Lookback":
        blocks = tuple(b._replace(aggregate=b.aggregate.without(series)) for b in self.blocks)
        return Lookback(blocks, cleared(self.totals, series))
