"""Pairs predictions with labels by id, in either order, and ends their waits by event time."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from typing import Any

import msgspec
import numpy as np

from prmonitor._config.schema import Config, JoinSettings
from prmonitor._events.batch import (
    BACKFILLED,
    CORRECTION,
    DEFAULTED,
    NO_CLASS,
    PAIR,
    PREDICTION,
    STANDS_FOR,
    VERDICT,
    Batch,
    Segment,
)
from prmonitor._events.columns import Bools, Ints, encoded, runs, values_of
from prmonitor._events.fields import EXAMPLE_ID, JUDGE
from prmonitor._events.time import MINUTE, NEVER, SECOND
from prmonitor._join.join import ALL_READ, Join, JoinState, ModelTotals
from prmonitor._join.store import (
    Entry,
    Extra,
    Held,
    JoinStore,
    Label,
    Name,
    Prediction,
    columns_of,
    extras_of,
    keys_of,
)

_ROWS_AT_ONCE = 50_000
_MOST_UNPAIRED = 20_000  # names for each model: sets of classes have no end

# segment, predicted, actual, extra; count, time, kind, sequence, label time, delay, stands for
_Row = tuple[Name, Name, Name | None, Extra | None, int, int, int, int, int, int, int]


class LabelJoin(Join):
    """It takes one row at a time, since each depends on what those before it left for its id."""

    def __init__(self, config: Config, state: JoinState, store: JoinStore, in_order: bool) -> None:
        super().__init__(config, state, store, in_order)
        self._rows: list[_Row] = []
        self._totals: dict[Name, ModelTotals] = {}  # by segment, of those in `_rows`
        self._segment = lru_cache(100_000)(
            lambda name: msgspec.json.decode(store.text(name), type=Segment)
        )

    def configure(self, config: Config) -> None:
        assert config.join
        self._config, self._settings, self._wait = config, config.join, _seconds(config.join)
        waits = list(map(_seconds, config.joins))
        self._shortest, self._longest = min(waits), max(waits)
        self._own = lru_cache(100_000)(
            lambda segment: config.join_of(self._segment(segment).model) or self._settings
        )

    def process(self, batch: Batch, unread: int = ALL_READ) -> Iterator[Batch]:
        assert batch.id is not None and batch.deleted is not None
        store, labelled = self.store, (batch.actual != NO_CLASS) | batch.deleted
        self.state.labels += int(labelled.sum())
        progress = self.state.watermarks.follow(batch, labelled, self._settings.idle_after, unread)
        # What comes late, as in a backfill, has its whole wait still before it.
        starts = np.maximum(batch.time, progress.newest - min(MINUTE, self._shortest * SECOND // 2))
        if not self._in_order:
            starts, progress = batch.time, progress._replace(labels=np.full(len(batch), NEVER))
        keys = keys_of(batch.id.tolist())
        store.fetch(filter(None, keys))
        times = batch.time, starts, progress.labels, progress.predictions
        seconds = ((time // SECOND).tolist() for time in times)
        verdicts = values_of(batch.extra.get(JUDGE, [None] * len(batch)))
        batch = replace(batch, extra={n: c for n, c in batch.extra.items() if n != JUDGE})
        sides = *self._sides(batch, labelled), verdicts, batch.timed.tolist()
        rows = zip(keys, *sides, *seconds, strict=True)
        for key, prediction, label, verdict, timed, second, start, labels_at, made_at in rows:
            if store.oldest < labels_at - self._wait:
                yield from self._end_waits(labels_at, made_at)
            entry, kept = self._entry(key, second, start, timed)
            waited = entry.label or entry.verdict
            new = bool(verdict or entry.verdict) and self._judge(entry, verdict, prediction)
            new |= label is not None and self._label(entry, label)
            if prediction is not None and batch.revises is not None:
                new |= self._revise(entry, prediction)
            if prediction is not None:
                if kept and waited and not entry.predictions and not new:
                    store.start(key, store.changes[key], start)  # it now runs from the prediction
                if self._predict(entry, prediction, timed):
                    new = True
                    if kept and self._shortest < self._longest:
                        self._fit_wait(key, entry, start)
            if entry.label and entry.label.name is None:  # a later label brings the id again
                entry.label.extra = None
                store.drop_columns(entry, (EXAMPLE_ID,))
            if not new:
                self.state.duplicates += 1
            if not kept:
                self._end(entry)
        yield self._take()

    def finish(self, everything: bool) -> Iterator[Batch]:
        newest = -NEVER if everything else self.state.watermarks.newest // SECOND
        yield from self._end_waits(newest, newest)
        yield self._take()

    def _sides(
        self, batch: Batch, labelled: Bools
    ) -> tuple[list[Prediction | None], list[Label | None]]:
        """Each row's prediction and label."""
        assert batch.deleted is not None and batch.record_time is not None
        assert batch.offset is not None
        number = self.store.number
        segments = [number(msgspec.json.encode(each).decode()) for each in batch.segments]
        names, extras = list(map(number, batch.classes)), extras_of(batch, self.store)
        made = batch.segment, batch.predicted, batch.time, batch.count, self._backfilled(batch)
        predictions = [
            None if name < 0 else Prediction(segments[at], names[name], time, n, -1, extra, old)
            for extra, at, name, time, n, old in _zipped(extras, *made)
        ]
        actual, own = np.where(batch.deleted, NO_CLASS, batch.actual), batch.predicted == NO_CLASS
        given = labelled, actual, batch.time, batch.record_time - batch.time, batch.offset, own
        labels = [
            Label(None if name < 0 else names[name], time, lag, offset, extra if alone else None)
            if has_label
            else None
            for extra, has_label, name, time, lag, offset, alone in _zipped(extras, *given)
        ]
        return predictions, labels

    def _backfilled(self, batch: Batch) -> Bools:
        """The predictions that are far behind their own model's newest."""
        old, rows = np.zeros(len(batch), bool), np.flatnonzero(batch.predicted != NO_CLASS)
        names = encoded([segment.model for segment in batch.segments])
        models, late_after = names.codes[batch.segment], self._config.alerts.late_after
        rows = rows[models[rows].argsort(kind="stable")]
        for own in (rows[run] for run in runs(models[rows])):
            totals = self.state.models.setdefault(names.values[models[own[0]]], ModelTotals())
            newest = np.maximum(np.maximum.accumulate(batch.time[own]), totals.newest)
            old[own], totals.newest = batch.time[own] < newest - late_after, int(newest[-1])
        return old

    def _end_waits(self, labels_at: int, predictions_at: int) -> Iterator[Batch]:
        """Given how far each side has come, in seconds.

        A prediction stops waiting once no label can still come within its wait. A label stops
        only when that is so of both sides.
        """
        for key, held in self.store.take_started_before(labels_at - self._wait):
            entry = held.entry
            assert entry
            # By its own time: going back in line moves its start, and could do so for ever.
            alone = None if entry.predictions else entry.label
            if alone and alone.time // SECOND >= predictions_at - self._wait:
                self.store.start(key, held, labels_at - self._wait // 2)
                continue
            held.entry = None
            self._end(entry)
            if len(self._rows) >= _ROWS_AT_ONCE:
                yield self._take()

    def _entry(self, key: bytes, second: int, start: int, timed: bool) -> tuple[Entry, bool]:
        """The id's entry; or one that will not be kept, if the message cannot belong to that."""
        held = self.store.changes.get(key)
        if held and (entry := held.entry):
            first = entry.predictions[0] if entry.predictions else entry.label
            apart = second - first.time // SECOND if first and timed and entry.timed else 0
            if -self._longest <= apart <= self._wait_of(entry):
                return entry, True
            if apart < 0:
                return Entry(timed), False
            self._end(entry)
        entry = Entry(timed)
        if key:
            self.store.start(key, Held(0, entry, held.place if held else None), start)
        return entry, bool(key)

    def _wait_of(self, entry: Entry) -> int:
        """In seconds. Models that share an id wait as long as the most patient of them."""
        if self._shortest == self._longest or not entry.predictions:
            return self._longest
        return max(_seconds(self._own(made.segment)) for made in entry.predictions)

    def _fit_wait(self, key: bytes, entry: Entry, start: int) -> None:
        """All waits end a shared time after their start, so a model's own one moves the start."""
        held, wait = self.store.changes[key], _seconds(self._own(entry.predictions[-1].segment))
        if len(entry.predictions) == 1 or start + wait - self._wait > held.start:
            self.store.start(key, held, start + wait - self._wait)

    def _predict(self, entry: Entry, made: Prediction, timed: bool) -> bool:
        """Says whether it is new."""
        if entry.predictions:
            own = self._segment(made.segment)[:2]
            if any(self._segment(other.segment)[:2] == own for other in entry.predictions):
                return False
        else:
            entry.timed = timed
            if entry.label:
                self.state.labels_waiting -= _stands(entry.label)
        entry.predictions.append(made)
        segment, name, count, time = made.segment, made.name, made.count, made.time
        self._rows.append((segment, name, None, made.extra, count, time, PREDICTION, 0, time, 0, 0))
        totals = self._totals.get(segment) or self._totals_of(segment)
        totals.waiting += count
        unpaired = totals.unpaired.get((segment, name), 0)
        if unpaired or len(totals.unpaired) < _MOST_UNPAIRED:
            totals.unpaired[segment, name] = unpaired + count
        if entry.label and entry.label.name is not None:
            self._pair(made, entry.label)
        return True

    def _judge(self, entry: Entry, verdict: str | None, new: Prediction | None) -> bool:
        """Says whether it is new. One that comes alone is for every prediction of the id."""
        name, changed = self.store.number(JUDGE), False
        if new:
            new.extra = (new.extra or {}) | {name: verdict or entry.verdict}
        elif verdict:
            changed, entry.verdict = entry.verdict != verdict and not entry.predictions, verdict
        for made in entry.predictions if verdict else ():
            other = new and self._segment(new.segment)[:2] != self._segment(made.segment)[:2]
            if not other and (made.extra or {}).get(name) != verdict:
                self._count_verdict(made, entry.label, -made.count)
                made.extra, changed = (made.extra or {}) | {name: verdict}, True
                self._count_verdict(made, entry.label, made.count)
        return changed

    def _count_verdict(self, made: Prediction, label: Label | None, count: int) -> None:
        """Among the predictions, and among the pairs if it has a label."""
        rest = VERDICT | CORRECTION, made.sequence, made.time, 0, 0
        self._rows.append((made.segment, made.name, None, made.extra, count, made.time, *rest))
        if label and label.name is not None:
            extra = (label.extra or {}) | (made.extra or {})
            time = label.time if self._own(made.segment).place_at == "label" else made.time
            self._rows.append((made.segment, made.name, label.name, extra, count, time, *rest))

    def _revise(self, entry: Entry, new: Prediction) -> bool:
        """Lets an updated row of a table change its prediction. Says whether it did."""
        label, own = entry.label, self._segment(new.segment)[:2]
        for made in (each for each in entry.predictions if self._segment(each.segment)[:2] == own):
            if (made.segment, made.name, made.extra) != (new.segment, new.name, new.extra):
                if label and label.name is not None:
                    self._pair(made, label, withdrawn_at=label.time)
                made.segment, made.name, made.extra = new.segment, new.name, new.extra
                if label and label.name is not None:
                    self._pair(made, label)
                return True
        return False

    def _label(self, entry: Entry, label: Label) -> bool:
        """Says whether it is new."""
        old = entry.label
        if old and _precedence(label) < _precedence(old):
            return label.name != old.name
        entry.label = label
        changed = not old or label.name != old.name
        if not entry.predictions:
            self.state.labels_waiting += _stands(label) - _stands(old)
        elif changed or (old and label.time != old.time):
            for made in entry.predictions:
                if not changed and self._own(made.segment).place_at != "label":
                    continue
                if made.sequence >= 0:
                    self._totals_of(made.segment).corrections += made.count * changed
                    if old and old.name is not None:
                        self._pair(made, old, withdrawn_at=label.time)
                if label.name is not None:
                    self._pair(made, label)
        return changed

    def _end(self, entry: Entry) -> None:
        if _stands(entry.label):
            self.state.labels_waiting -= not entry.predictions
            self.state.labels_unmatched += not entry.predictions
            return
        for made in entry.predictions:
            totals = self._totals.get(made.segment) or self._totals_of(made.segment)
            own = self._own(made.segment)
            if (default := own.default_label) is not None or own.assume_correct:
                name = made.name if default is None else self.store.number(default)
                totals.defaulted += made.count
                time = (entry.predictions[0].time // SECOND + _seconds(own)) * SECOND
                self._pair(made, Label(name, time, 0, 0), PAIR | DEFAULTED)
            elif made.sequence < 0:
                totals.waiting -= made.count
                totals.expired += made.count

    def _pair(
        self, made: Prediction, label: Label, kind: int = PAIR, withdrawn_at: int | None = None
    ) -> None:
        """A retraction is as late as the label that brings it about."""
        segment, count, stands_for = made.segment, made.count, 0
        if made.sequence >= 0:
            kind |= CORRECTION
        else:
            totals = self._totals.get(segment) or self._totals_of(segment)
            made.sequence, totals.pairs = totals.pairs, totals.pairs + count
            stands_for = totals.unpaired.pop((segment, made.name), 0)
            totals.waiting -= count
        kind |= BACKFILLED * made.backfilled
        extra = label.extra | (made.extra or {}) if label.extra else made.extra
        time = label.time if self._own(segment).place_at == "label" else made.time
        sign, labelled_at = (1, label.time) if withdrawn_at is None else (-1, withdrawn_at)
        labelled_at = max(labelled_at, made.time)
        what = segment, made.name, label.name, extra, sign * count, time, kind, made.sequence
        self._rows.append((*what, labelled_at, labelled_at - made.time, stands_for))

    def _totals_of(self, segment: Name) -> ModelTotals:
        name = self._segment(segment).model
        self._changed.add(name)
        self._totals[segment] = self.state.models.setdefault(name, ModelTotals())
        return self._totals[segment]

    def _take(self) -> Batch:
        """The rows so far, as a batch."""
        rows, self._rows, self._totals = self._rows, [], {}
        if not rows:
            return Batch.empty()
        segment, predicted, actual, extras, *numbers = zip(*rows, strict=True)
        count, time, kind, sequence, label_time, delay, stands_for = np.array(numbers, np.int64)
        segments, classes = encoded(list(segment)), encoded([None, *predicted, *actual])
        codes = classes.codes[1:] + NO_CLASS  # None came first, so its code was 0
        return Batch(
            segments=list(map(self._segment, segments.values)),
            classes=list(map(self.store.text, classes.values[1:])),
            segment=segments.codes,
            predicted=codes[: len(rows)],
            actual=codes[len(rows) :],
            count=count,
            time=time,
            timed=np.ones(len(rows), bool),
            origin=np.zeros_like(time),
            kind=kind,
            sequence=sequence,
            label_time=label_time,
            delay=delay,
            extra=columns_of(extras, self.store) | {STANDS_FOR: stands_for.astype(np.float64)},
        )


def _seconds(join: JoinSettings) -> int:
    return -(-join.wait // SECOND)


def _stands(label: Label | None) -> bool:
    return label is not None and label.name is not None


def _precedence(label: Label) -> tuple[int, int, int]:
    return label.time, label.record_delay, label.offset


def _zipped(first: Iterable[Extra | None], *columns: Ints | Bools) -> Iterator[tuple[Any, ...]]:
    return zip(first, *(column.tolist() for column in columns), strict=True)
