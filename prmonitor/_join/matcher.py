"""What stands between the input and the counts. This one lets every event through."""

from collections.abc import Iterator
from typing import NamedTuple

from prmonitor._events.batch import Batch
from prmonitor._events.time import NEVER
from prmonitor._join.ledger import Ledger
from prmonitor._join.totals import JoinTotals
from prmonitor._join.watermark import Watermark

NOTHING = Batch.empty()
ALL_READ = -NEVER


class Matched(NamedTuple):
    pairs: Batch  # and corrections
    predictions: Batch = NOTHING  # new ones, labelled or not
    labelled: Batch = NOTHING  # predictions that have just had their first label, as `actual`
    defaulted: Batch = NOTHING  # likewise, those that were given the default label


class Matcher:
    """Each result must be counted before the next is asked for."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.totals = JoinTotals()
        self.watermark = Watermark()

    def add(self, batch: Batch, unread: int = ALL_READ) -> Iterator[Matched]:
        """Other sources have yet to give their events from the time `unread` on."""
        yield Matched(batch)

    def finish(self, everything: bool) -> Iterator[Matched]:
        return iter(())
