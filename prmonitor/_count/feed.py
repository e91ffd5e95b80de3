"""Hands a batch to the counts only as far as they are asked for.

Counting has a fixed cost for each call, and a sparse stream has a step for every few events. The
drop rule needs only each step's own tally until it fires, so many steps can be counted at once.
"""

import numpy as np

from prmonitor._count.counts import Counts
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Ints
from prmonitor._events.batch import Batch
from prmonitor._measures.measure import Rows
from prmonitor._measures.tally import Tally

_LOOK_AHEAD = 2000  # rows
_WORTH_LOOKING = 6  # steps


class Feed:
    def __init__(self, counts: Counts, batch: Batch, clocks: Ints, steps: int, now: int) -> None:
        self._counts, self._batch, self._clocks, self._now = counts, batch, clocks, now
        self._sparse = steps >= _WORTH_LOOKING and batch.correction is None
        self._counted = self._taken = 0
        self._ahead: tuple[Layout, int, Rows] | None = None  # the rows from an index, while known

    def take(self, step: slice) -> Tally:
        """The tally of the next rows."""
        last = step.stop == len(self._batch)
        rows = self._known(step) if self._sparse and not last else None
        if rows is not None:
            self._taken = step.stop
            return Tally.of(rows, len(self._counts.slots))
        self.counts()
        self._taken = step.stop
        return self._count()

    def counts(self) -> Counts:
        """With all that has been taken."""
        if self._counted < self._taken:
            self._count()
        return self._counts

    def _count(self) -> Tally:
        rows, self._counted = slice(self._counted, self._taken), self._taken
        whole = rows.stop - rows.start == len(self._batch)
        part = self._batch if whole else self._batch.take(rows)
        return self._counts.add(part, self._clocks[rows], self._now)

    def _known(self, step: slice) -> Rows | None:
        """None if the step has a new class, which must get its slot at just that point."""
        if step.stop - step.start > _LOOK_AHEAD // 4:
            return None
        layout = self._counts.slots.layout
        if (
            not self._ahead
            or self._ahead[0] is not layout
            or step.stop > self._ahead[1] + _LOOK_AHEAD
        ):
            part = self._batch.take(slice(step.start, step.start + _LOOK_AHEAD))
            self._ahead = layout, step.start, self._counts.rows(part, admit=False)
        _, start, ahead = self._ahead
        rows = ahead.take(slice(step.start - start, step.stop - start))
        return None if np.count_nonzero((rows.predicted | rows.actual) < 0) else rows
