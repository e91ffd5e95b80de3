"""What stands between the input and the counts. This one lets every event through."""

from typing import NamedTuple

from prmonitor._events.batch import Batch
from prmonitor._join.ledger import Ledger
from prmonitor._join.totals import JoinTotals
from prmonitor._join.watermark import Watermark

NOTHING = Batch.empty()


class Matched(NamedTuple):
    pairs: Batch  # and corrections
    predictions: Batch = NOTHING  # new ones, labelled or not
    labelled: Batch = NOTHING  # predictions that have just had their first label, as `actual`


class Matcher:
    def __init__(self, ledger: Ledger, idle_after: int = 0) -> None:
        self.ledger = ledger
        self.totals = JoinTotals()
        self.watermark = Watermark(idle_after)

    def add(self, batch: Batch, now: int) -> Matched:
        return Matched(batch)

    def expire(self, watermark: int) -> tuple[Batch, bool]:
        """Returns the pairs made with the default label, and whether more waits are over."""
        return NOTHING, False
