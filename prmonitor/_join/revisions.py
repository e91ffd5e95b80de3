"""Lets an updated row of a table replace its earlier self, where there is no join of labels."""

from collections.abc import Iterator
from dataclasses import replace

import msgspec
import numpy as np

from prmonitor._config.schema import Config
from prmonitor._events.batch import (
    CORRECTION,
    NO_CLASS,
    PAIR,
    PREDICTION,
    Batch,
    Segment,
    concatenate,
)
from prmonitor._events.columns import encoded, runs
from prmonitor._events.time import DAY, SECOND
from prmonitor._join.join import ALL_READ, Deduplicator, JoinState, ModelTotals
from prmonitor._join.store import Entry, Held, JoinStore, TableRow, columns_of, extras_of

_REMEMBERED_FOR = 30 * DAY  # or the longest window


class Reviser(Deduplicator):
    """Remembers what each row with an id was counted as, and retracts that when the row changes.

    A retraction names its pair by sequence number, so this numbers the pairs of every source.
    """

    def __init__(self, config: Config, state: JoinState, store: JoinStore, in_order: bool) -> None:
        super().__init__(config, state, store, in_order)
        self._remembered_for = max(_REMEMBERED_FOR, config.longest_span or 0) // SECOND
        if not config.dedupe:
            self._within = self._remembered_for
        self._first_kind = PREDICTION if config.counts_unlabelled else 0

    def process(self, batch: Batch, unread: int = ALL_READ) -> Iterator[Batch]:
        if batch.revises is not None:
            yield self._revised(batch, unread)
        else:
            yield self._numbered(self._firsts(batch, unread) if self._config.dedupe else batch)

    def _numbered(self, batch: Batch) -> Batch:
        labelled = batch.actual != NO_CLASS
        names = encoded([segment.model for segment in batch.segments])
        models, sequence = names.codes[batch.segment], np.zeros(len(batch), np.int64)
        order = models.argsort(kind="stable")
        for rows in (order[run] for run in runs(models[order])):
            totals = self._totals(names.values[models[rows[0]]])
            pairs = batch.count[rows] * labelled[rows]
            sequence[rows] = totals.pairs + pairs.cumsum() - pairs
            totals.pairs += int(pairs.sum())
        kind = self._first_kind | PAIR * labelled
        return replace(batch.without_ids(), kind=kind, sequence=sequence)

    def _revised(self, batch: Batch, unread: int) -> Batch:
        assert batch.id is not None and batch.record_time is not None
        if not any(batch.id):
            return self._numbered(batch)
        store, later = self.store, max(self._remembered_for - self._within, 0)
        totals = [self._totals(segment.model) for segment in batch.segments]
        read_at, timed = (batch.record_time // SECOND).tolist(), batch.timed.tolist()
        kinds, sequences, times, retracted = [], [], [], {}
        rows = zip(
            self._keys(batch, unread), self._rows(batch), batch.segment.tolist(), strict=True
        )
        for at, ((key, second), new, segment) in enumerate(rows):
            held, kind = store.changes.get(key), self._first_kind
            if held and held.entry and (old := held.entry.row):
                new.sequence, kind = old.sequence, 0
                if not timed[at]:  # its cursor dates the update, and not the event
                    new.time = old.time
                if new != old:
                    if old.actual is not None:
                        retracted[at] = old
                    if new.actual is not None and old.sequence >= 0:
                        kind = PAIR | CORRECTION
            elif held and held.entry and self._config.dedupe:  # another source had it first
                self.state.duplicates += 1
                key, kind, new.actual = b"", 0, None
            if new.actual is not None and new.sequence < 0:
                new.sequence, kind = totals[segment].pairs, kind | PAIR
                totals[segment].pairs += new.count
            if key:
                entry = Held(0, Entry(timed[at], row=new), held.place if held else None)
                store.start(key, entry, max(second, read_at[at]) + later)
            kinds.append(kind)
            sequences.append(new.sequence)
            times.append(new.time)
        counted = replace(
            batch.without_ids(),
            kind=np.array(kinds),
            sequence=np.array(sequences),
            time=np.array(times),
        )
        changed = np.flatnonzero(kinds)
        order = np.append(list(retracted), changed).argsort(kind="stable")
        both = concatenate([self._retractions(list(retracted.values())), counted.take(changed)])
        return both.take(order)

    def _rows(self, batch: Batch) -> list[TableRow]:
        number = self.store.number
        segments = [number(msgspec.json.encode(each).decode()) for each in batch.segments]
        names = list(map(number, batch.classes))
        columns = batch.segment, batch.predicted, batch.actual, batch.time, batch.count
        rows = zip(extras_of(batch, self.store), *(c.tolist() for c in columns), strict=True)
        return [
            TableRow(segments[at], names[made], None if true < 0 else names[true], time, n, extra)
            for extra, at, made, true, time, n in rows
        ]

    def _retractions(self, rows: list[TableRow]) -> Batch:
        text, size = self.store.text, len(rows)
        segments = encoded([row.segment for row in rows])
        classes = encoded([row.predicted for row in rows] + [row.actual for row in rows])
        return Batch(
            segments=[msgspec.json.decode(text(name), type=Segment) for name in segments.values],
            classes=list(map(text, classes.values)),
            segment=segments.codes,
            predicted=classes.codes[:size],
            actual=classes.codes[size:],
            count=np.array([-row.count for row in rows]),
            time=np.array([row.time for row in rows]),
            timed=np.ones(size, bool),
            origin=np.zeros(size, np.int64),
            kind=np.full(size, PAIR | CORRECTION),
            sequence=np.array([row.sequence for row in rows]),
            extra=columns_of([row.extra for row in rows], self.store),
        )

    def _totals(self, model: str) -> ModelTotals:
        return self.state.models.setdefault(model, ModelTotals())
