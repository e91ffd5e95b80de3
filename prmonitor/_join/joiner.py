"""Pairs predictions with labels by id, in either order, and ends their waits by event time."""

from collections.abc import Callable, Iterator

import numpy as np

from prmonitor._config.schema import Config
from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.columns import Bools, encoded, runs
from prmonitor._events.time import MINUTE, NEVER, SECOND
from prmonitor._join.ledger import Entry, Held, Label, Ledger, Prediction, keys_of
from prmonitor._join.matcher import ALL_READ, Matched, Matcher
from prmonitor._join.pairs import Pairs
from prmonitor._join.rows import halves_of
from prmonitor._join.totals import ModelTotals

_ROWS_AT_ONCE = 50_000


class Joiner(Matcher):
    def __init__(
        self, config: Config, ledger: Ledger, position_of: Callable[[str], int], in_order: bool
    ) -> None:
        assert config.join
        super().__init__(ledger)
        self._settings, self._late_after, self._in_order = (
            config.join,
            config.alerts.late_after,
            in_order,
        )
        self._wait = -(-config.join.wait // SECOND)
        self._out = Pairs(config.join, ledger, self.totals, position_of)

    def add(self, batch: Batch, unread: int = ALL_READ) -> Iterator[Matched]:
        assert batch.id is not None and batch.deleted is not None
        ledger, labelled = self.ledger, (batch.actual != NO_CLASS) | batch.deleted
        self.totals.labels += int(labelled.sum())
        progress = self.watermark.follow(batch, labelled, self._settings.idle_after, unread)
        # What comes late, as in a backfill, has its whole wait still before it.
        starts = np.maximum(batch.time, progress.newest - min(MINUTE, self._settings.wait // 2))
        if not self._in_order:
            starts, progress = batch.time, progress._replace(labels=np.full(len(batch), NEVER))
        keys = keys_of(batch.id.tolist())
        ledger.fetch(filter(None, keys))
        halves = halves_of(batch, labelled, self._backfilled(batch), ledger)
        times = batch.time, starts, progress.labels, progress.predictions
        columns = (
            c.tolist() for c in (*(time // SECOND for time in times), batch.timed, batch.origin)
        )
        for key, (
            prediction,
            label,
        ), second, start, labels, predictions, timed, self._out.origin in zip(
            keys, halves, *columns, strict=True
        ):
            if ledger.oldest < labels - self._wait:
                yield from self._end_waits(labels, predictions)
            entry, kept = self._entry(key, second, start, timed)
            new = label is not None and self._label(entry, label)
            if prediction is not None:
                if kept and entry.label and not entry.predictions and not new:
                    ledger.start(key, ledger.changes[key], start)  # it now runs from the prediction
                new |= self._predict(entry, prediction, timed)
            self.totals.duplicates += not new
            if not kept:
                self._end(entry)
        yield self._out.take()

    def finish(self, everything: bool) -> Iterator[Matched]:
        newest = -NEVER if everything else self.watermark.newest // SECOND
        yield from self._end_waits(newest, newest)
        yield self._out.take()

    def _backfilled(self, batch: Batch) -> Bools:
        """The predictions that are far behind their own model's newest."""
        old, rows = np.zeros(len(batch), bool), np.flatnonzero(batch.predicted != NO_CLASS)
        names = encoded([segment.model for segment in batch.segments])
        models = names.codes[batch.segment]
        rows = rows[models[rows].argsort(kind="stable")]
        for own in (rows[run] for run in runs(models[rows])):
            totals = self.totals.models.setdefault(names.values[models[own[0]]], ModelTotals())
            newest = np.maximum(np.maximum.accumulate(batch.time[own]), totals.newest)
            old[own], totals.newest = batch.time[own] < newest - self._late_after, int(newest[-1])
        return old

    def _end_waits(self, labels: int, predictions: int) -> Iterator[Matched]:
        """A prediction's wait is over when labels have passed it, and a label's when both have."""
        for key, held in self.ledger.take_started_before(labels - self._wait):
            entry = held.entry
            assert entry
            # By its own time: going back in line moves its start, and could do so for ever.
            alone = None if entry.predictions else entry.label
            if alone and alone.time // SECOND >= predictions - self._wait:
                self.ledger.start(key, held, labels - self._wait // 2)
                continue
            held.entry = None
            self._end(entry)
            if len(self._out) >= _ROWS_AT_ONCE:
                yield self._out.take()

    def _entry(self, key: bytes, second: int, start: int, timed: bool) -> tuple[Entry, bool]:
        """The id's entry; or one that will not be kept, if the message cannot belong to that."""
        held = self.ledger.changes.get(key)
        if held and (entry := held.entry):
            half = entry.predictions[0] if entry.predictions else entry.label
            apart = second - half.time // SECOND if half and timed and entry.timed else 0
            if -self._wait <= apart <= self._wait:
                return entry, True
            if apart < 0:
                return Entry(timed), False
            self._end(entry)
        entry = Entry(timed)
        if key:
            self.ledger.start(key, Held(0, entry, held.place if held else None), start)
        return entry, bool(key)

    def _predict(self, entry: Entry, prediction: Prediction, timed: bool) -> bool:
        """Says whether it is new."""
        if entry.predictions:
            own = self._out.segment(prediction.segment)[:2]
            if any(self._out.segment(other.segment)[:2] == own for other in entry.predictions):
                return False
        else:
            entry.timed = timed
            self.totals.labels_waiting -= _stands(entry.label)
        entry.predictions.append(prediction)
        self._out.predicted(prediction)
        if entry.label and entry.label.name is not None:
            self._out.labelled(prediction, entry.label)
        return True

    def _label(self, entry: Entry, label: Label) -> bool:
        """Says whether it is new."""
        old = entry.label
        if old and _precedence(label) < _precedence(old):
            return label.name != old.name
        entry.label = label
        changed = not old or label.name != old.name
        if not entry.predictions:
            self.totals.labels_waiting += _stands(label) - _stands(old)
        elif changed or (self._settings.place_at == "label" and old and label.time != old.time):
            for prediction in entry.predictions:
                if prediction.position >= 0:
                    self._out.retracted(prediction, old, changed)
                if label.name is not None:
                    self._out.labelled(prediction, label)
        return changed

    def _end(self, entry: Entry) -> None:
        if _stands(entry.label):
            self.totals.labels_waiting -= not entry.predictions
            self.totals.labels_unmatched += not entry.predictions
        else:
            for prediction in entry.predictions:
                self._out.unlabelled(
                    prediction, (entry.predictions[0].time // SECOND + self._wait) * SECOND
                )


def _stands(label: Label | None) -> bool:
    return label is not None and label.name is not None


def _precedence(label: Label) -> tuple[int, int, int]:
    return label.time, label.record_delay, label.offset
