"""Drops events whose id has been seen for the same model and version."""

from collections.abc import Iterator

import numpy as np

from prmonitor._config.schema import Dedupe
from prmonitor._events.batch import Batch
from prmonitor._events.time import NEVER, SECOND
from prmonitor._join.ledger import Entry, Held, Ledger, keys_of
from prmonitor._join.matcher import ALL_READ, Matched, Matcher


class Deduplicator(Matcher):
    def __init__(self, settings: Dedupe, ledger: Ledger, in_order: bool) -> None:
        super().__init__(ledger)
        self._within = -(-settings.within // SECOND) if in_order else -NEVER

    def add(self, batch: Batch, unread: int = ALL_READ) -> Iterator[Matched]:
        assert batch.id is not None
        ledger, first = self.ledger, np.ones(len(batch), bool)
        scopes = [repr(segment[:2]) for segment in batch.segments]
        rows = zip(batch.segment.tolist(), batch.id.tolist(), strict=True)
        keys = keys_of([id_ and f"\0{scopes[segment]}{id_}" for segment, id_ in rows])
        ledger.fetch(filter(None, keys))
        # Remembered from the newest time so far: an old event's repeat may follow just as late.
        newest, _ = self.watermark.predictions.follow(first, batch.time, batch.time)
        seconds = ((time // SECOND).tolist() for time in (newest, np.minimum(newest, unread)))
        for row, (key, second, passed) in enumerate(zip(keys, *seconds, strict=True)):
            if ledger.oldest < passed - self._within:
                for _, over in ledger.take_started_before(passed - self._within):
                    over.entry = None
            held = ledger.changes.get(key)
            if held and held.entry:
                first[row] = False
            elif key:
                ledger.start(key, Held(0, Entry(timed=False), held.place if held else None), second)
        self.totals.duplicates += len(keys) - int(first.sum())
        yield Matched(batch.take(first))
