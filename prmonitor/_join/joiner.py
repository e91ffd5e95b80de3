"""Pairs predictions with labels by id, in either order, and turns what changes into rows."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

import msgspec

from prmonitor._config.schema import Join
from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.segment import Segment
from prmonitor._events.time import SECOND
from prmonitor._join.ledger import Entry, Held, Label, Ledger, Name, Prediction, keys_of
from prmonitor._join.matcher import Matched, Matcher
from prmonitor._join.rows import Row, halves_of, to_batch
from prmonitor._join.totals import DELAY_BOUNDS, ModelTotals


class Joiner(Matcher):
    def __init__(self, settings: Join, ledger: Ledger, position_of: Callable[[str], int]) -> None:
        super().__init__(ledger, settings.idle_after)
        self._wait = -(-settings.wait // SECOND)
        self._at_label = settings.place_at == "label"
        self._default = settings.default_label
        self._position_of = position_of
        self._segment = lru_cache(100_000)(self._read_segment)
        self._pairs: list[Row] = []
        self._predictions: list[Row] = []
        self._labelled: list[Row] = []
        self._positions: dict[str, int] = {}
        self._origin = 0

    def add(self, batch: Batch, now: int) -> Matched:
        assert batch.id is not None and batch.deleted is not None
        labelled = (batch.actual != NO_CLASS) | batch.deleted
        self.totals.labels += int(labelled.sum())
        self.watermark.observe(batch.time[batch.predicted != NO_CLASS], batch.time[labelled], now)
        keys = keys_of(batch.id.tolist())
        self.ledger.fetch(filter(None, keys))
        columns = (column.tolist() for column in (batch.time // SECOND, batch.timed, batch.origin))
        halves = halves_of(batch, labelled, self.ledger)
        for key, (prediction, label), second, timed, self._origin in zip(
            keys, halves, *columns, strict=True
        ):
            held, kept = self._hold(key, second, timed)
            new = label is not None and self._label(held, label)
            new |= prediction is not None and self._predict(held, prediction, timed)
            self.totals.duplicates += not new
            if not kept:
                self._end(held)
        return self._finish()

    def expire(self, watermark: int) -> tuple[Batch, bool]:
        due, more = self.ledger.fetch_started_before(watermark // SECOND - self._wait)
        for held in due:
            self._end(held)
        return self._finish().pairs, more

    def _hold(self, key: bytes, second: int, timed: bool) -> tuple[Held, bool]:
        """The id's entry; or one that will not be kept, if the message cannot belong to that."""
        held = self.ledger.changes.get(key)
        if held is None:
            held = Held(second, Entry(timed))
            if key:
                self.ledger.changes[key] = held
            return held, bool(key)
        if held.entry and timed and held.entry.timed and abs(second - held.start) > self._wait:
            if second < held.start:
                return Held(second, Entry(timed)), False
            self._end(held)
        if held.entry is None:
            held.start, held.entry = second, Entry(timed)
        return held, True

    def _predict(self, held: Held, prediction: Prediction, timed: bool) -> bool:
        entry = held.entry
        assert entry
        if entry.predictions:
            own = self._segment(prediction.segment)[:2]
            if any(self._segment(other.segment)[:2] == own for other in entry.predictions):
                return False
        else:
            held.start, entry.timed = prediction.time // SECOND, timed
            self.totals.labels_waiting -= _stands(entry.label)
        entry.predictions.append(prediction)
        segment, count = prediction.segment, prediction.count
        self._predictions.append(
            (
                segment,
                prediction.name,
                None,
                prediction.carried,
                count,
                prediction.time,
                0,
                0,
                False,
            )
        )
        self._totals(segment).waiting += count
        if entry.label and entry.label.name is not None:
            self._score(prediction, entry.label)
        return True

    def _label(self, held: Held, label: Label) -> bool:
        entry = held.entry
        assert entry
        old = entry.label
        if old and _precedence(label) < _precedence(old):
            return label.name != old.name
        entry.label = label
        changed = not old or label.name != old.name
        if not entry.predictions:
            self.totals.labels_waiting += _stands(label) - _stands(old)
        elif changed or (self._at_label and old and label.time != old.time):
            for prediction in entry.predictions:
                if prediction.position >= 0 and changed:
                    self._totals(prediction.segment).corrections += prediction.count
                if old and old.name is not None:
                    self._emit(prediction, old, -prediction.count)
                if label.name is not None:
                    self._score(prediction, label)
        return changed

    def _score(self, prediction: Prediction, label: Label) -> None:
        segment, count = prediction.segment, prediction.count
        if prediction.position < 0:
            totals, delay = self._totals(segment), max(label.time - prediction.time, 0)
            totals.waiting -= count
            totals.delays[bisect_left(DELAY_BOUNDS, delay)] += count
            totals.delay_sum += count * delay / SECOND
            self._labelled.append(
                (segment, None, prediction.name, None, count, prediction.time, 0, 0, False)
            )
        self._emit(prediction, label, count)

    def _emit(self, prediction: Prediction, label: Label, count: int) -> None:
        correction = prediction.position >= 0
        if not correction:
            model = self._segment(prediction.segment).model
            if model not in self._positions:
                self._positions[model] = self._position_of(model)
            prediction.position = self._positions[model]
            self._positions[model] += count
        time = label.time if self._at_label else prediction.time
        carried = prediction.carried
        if label.carried:
            carried = label.carried | (carried or {})
        what = prediction.segment, prediction.name, label.name, carried, count
        self._pairs.append((*what, time, self._origin, prediction.position, correction))

    def _end(self, held: Held) -> None:
        entry, held.entry = held.entry, None
        assert entry
        if _stands(entry.label):
            self.totals.labels_waiting -= not entry.predictions
            self.totals.labels_unmatched += not entry.predictions
            return
        for prediction in entry.predictions:
            totals = self._totals(prediction.segment)
            unscored = prediction.count * (prediction.position < 0)
            totals.waiting -= unscored
            if self._default is None:
                totals.expired += unscored
            else:
                totals.defaulted += prediction.count
                time = (held.start + self._wait) * SECOND
                label = Label(self.ledger.number(self._default), time, 0, 0)
                self._emit(prediction, label, prediction.count)

    def _finish(self) -> Matched:
        matched = Matched(
            to_batch(self._pairs, self._segment, self.ledger, positioned=True),
            to_batch(self._predictions, self._segment, self.ledger, positioned=False),
            to_batch(self._labelled, self._segment, self.ledger, positioned=False),
        )
        self._pairs, self._predictions, self._labelled, self._positions = [], [], [], {}
        return matched

    def _read_segment(self, name: Name) -> Segment:
        return msgspec.json.decode(self.ledger.text(name), type=Segment)

    def _totals(self, segment: Name) -> ModelTotals:
        models, name = self.totals.models, self._segment(segment).model
        return models.get(name) or models.setdefault(name, ModelTotals())


def _stands(label: Label | None) -> bool:
    return label is not None and label.name is not None


def _precedence(label: Label) -> tuple[int, int, int]:
    return label.time, label.record_delay, label.offset
