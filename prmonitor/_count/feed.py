"""Hands a batch to the counts only as far as they are asked for.

Counting has a fixed cost for each call, and a sparse stream has a step for every few events. Most
rules never read the windows, so many steps can be counted at once.
"""

from prmonitor._count.counts import Counts
from prmonitor._events.batch import Batch
from prmonitor._events.columns import Bools, Ints
from prmonitor._measures.measure import Rows
from prmonitor._measures.tally import Tally


class Feed:
    def __init__(self, counts: Counts, batch: Batch, clocks: Ints, now: int) -> None:
        self._counts, self.batch, self._now = counts, batch, now
        self.clocks = clocks  # the model's, after each row
        self.rows = counts.rows(batch)
        self.slots = len(counts.slots)
        self.correcting = batch.correction is not None and bool(batch.correction.any())
        # Which rows are no correction, and which of those the rules may compare. None is all.
        self.new = ~batch.correction if batch.correction is not None and self.correcting else None
        self.timely: Bools | None = self.new
        self._counted = 0
        self._last: tuple[slice, Tally] | None = None

    def counts(self, stop: int) -> Counts:
        """With the rows before that one."""
        if self._counted < stop:
            span, self._counted = slice(self._counted, stop), stop
            rows = self._rows(span)
            batch = self.batch if rows is self.rows else self.batch.take(span)
            self._counts.add(batch, rows, self.tally(span), self.clocks[span], self._now)
        return self._counts

    def tally(self, span: slice, chosen: Bools | None = None) -> Tally:
        if chosen is not None:
            return Tally.of(self.rows.take(span).take(chosen[span]), self.slots)
        if not self._last or self._last[0] != span:  # the judge and the windows often want one span
            self._last = span, Tally.of(self._rows(span), self.slots)
        return self._last[1]

    def _rows(self, span: slice) -> Rows:
        return self.rows if span.stop - span.start == len(self.clocks) else self.rows.take(span)
