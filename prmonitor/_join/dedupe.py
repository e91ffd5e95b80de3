"""Drops events whose id has been seen for the same model and version."""

import numpy as np

from prmonitor._config.schema import Dedupe, Join
from prmonitor._events.batch import Batch
from prmonitor._events.time import SECOND
from prmonitor._join.ledger import Entry, Held, Ledger, keys_of
from prmonitor._join.matcher import NOTHING, Matched, Matcher


class Deduplicator(Matcher):
    def __init__(self, settings: Dedupe, ledger: Ledger) -> None:
        super().__init__(ledger, Join().idle_after)
        self._within = -(-settings.within // SECOND)

    def add(self, batch: Batch, now: int) -> Matched:
        assert batch.id is not None
        self.watermark.observe(batch.time, batch.time, now)
        scopes = [repr(segment[:2]) for segment in batch.segments]
        rows = zip(batch.segment.tolist(), batch.id.tolist(), strict=True)
        keys = keys_of([id_ and f"\0{scopes[segment]}{id_}" for segment, id_ in rows])
        self.ledger.fetch(filter(None, keys))
        # Remembered from the newest time so far: an old event's repeat may follow just as late.
        start, changes = self.watermark.newest // SECOND, self.ledger.changes
        first = np.ones(len(keys), bool)
        for row, key in enumerate(keys):
            held = changes.get(key)
            if held and held.entry:
                first[row] = False
            elif key:
                changes[key] = Held(start, Entry(timed=False), held.place if held else None)
        self.totals.duplicates += len(keys) - int(first.sum())
        return Matched(batch.take(first))

    def expire(self, watermark: int) -> tuple[Batch, bool]:
        due, more = self.ledger.fetch_started_before(watermark // SECOND - self._within)
        for held in due:
            held.entry = None
        return NOTHING, more
