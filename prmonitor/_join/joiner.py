"""Pairs predictions with labels by id, in either order, and turns what changes into rows."""

import copy
from bisect import bisect_left
from collections.abc import Callable, Collection
from functools import lru_cache
from hashlib import blake2b

import msgspec
import numpy as np

from prmonitor._config.schema import Config, Join
from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.segment import Segment
from prmonitor._events.time import SECOND
from prmonitor._join.ledger import Entry, Held, Label, Ledger, Name, Prediction
from prmonitor._join.output import DELAY_BOUNDS, JoinTotals, ModelTotals, Row, to_batch
from prmonitor._join.watermark import Watermark

_EXPIRE_AT_ONCE = 50_000


class Joiner:
    """With `dedupe` and no `join`, it only drops repeats."""

    def __init__(self, config: Config, ledger: Ledger, position_of: Callable[[str], int]) -> None:
        settings = config.join or (Join(config.dedupe.within) if config.dedupe else Join())
        self.ledger = ledger
        self.totals = JoinTotals()
        self.watermark = Watermark(settings.idle_after)
        self._joining = config.join is not None
        self._wait = -(-settings.wait // SECOND)
        self._at_label = settings.place_at == "label"
        self._default = settings.default_label
        self._position_of = position_of
        self._segment = lru_cache(100_000)(self._read_segment)
        self._totals = lru_cache(100_000)(self._model_totals)
        self._pairs: list[Row] = []
        self._predictions: list[Row] = []
        self._labelled: list[Row] = []
        self._positions: dict[str, int] = {}
        self._origin = 0

    def view(self) -> JoinTotals:
        return copy.deepcopy(self.totals)

    def add(self, batch: Batch, now: int) -> tuple[Batch, Batch, Batch]:
        """Returns the pairs and corrections, the new predictions, and those newly labelled."""
        assert batch.id is not None and batch.deleted is not None
        assert batch.record_time is not None and batch.offset is not None
        labelled = (batch.actual != NO_CLASS) | batch.deleted
        self.watermark.predictions.observe(batch.time[batch.predicted != NO_CLASS], now)
        self.watermark.labels.observe(batch.time[labelled], now)
        if not self._joining:
            return self._without_repeats(batch, batch.id.tolist()), Batch.empty(), Batch.empty()
        self.totals.labels += int(labelled.sum())
        segments = [self.ledger.number(msgspec.json.encode(s).decode()) for s in batch.segments]
        names = [*map(self.ledger.number, batch.classes), None]
        keys = _keys(batch.id.tolist())
        self.ledger.fetch(filter(None, keys))
        columns = (
            *(batch.segment, batch.predicted, np.where(batch.deleted, NO_CLASS, batch.actual)),
            *(labelled, batch.count, batch.time, batch.timed, batch.record_time - batch.time),
            *(batch.offset, batch.origin),
        )
        for key, segment, predicted, actual, has_label, count, time, timed, *record, origin in zip(
            keys, *(column.tolist() for column in columns), strict=True
        ):
            self._origin = origin
            held, kept = self._hold(key, time // SECOND, timed)
            new = has_label and self._label(held, Label(names[actual], time, *record))
            if (name := names[predicted]) is not None:
                new |= self._predict(held, Prediction(segments[segment], name, time, count), timed)
            if not new:
                self.totals.duplicates += 1
            if not kept:
                self._end(held)
        return self._finish()

    def expire(self, watermark: int) -> tuple[Batch, bool]:
        """Returns the pairs made with the default label, and whether more waits are over."""
        if self.ledger.changes:
            return Batch.empty(), False
        before = watermark // SECOND - self._wait
        due = self.ledger.fetch_started_before(before, _EXPIRE_AT_ONCE)
        for held in due:
            self._end(held)
        return self._finish()[0], len(due) == _EXPIRE_AT_ONCE

    def keep_totals_of(self, models: Collection[str]) -> None:
        known = self.totals.models.items()
        self.totals.models = {name: own for name, own in known if name in models or own.waiting}
        self._totals.cache_clear()

    def _without_repeats(self, batch: Batch, ids: list[str]) -> Batch:
        scopes = [repr(segment[:2]) for segment in batch.segments]
        rows = zip(batch.segment.tolist(), ids, strict=True)
        keys = _keys([id_ and f"\0{scopes[segment]}{id_}" for segment, id_ in rows])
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
        return batch.take(first)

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
            (segment, prediction.name, None, count, prediction.time, 0, 0, False)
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
                (segment, None, prediction.name, count, prediction.time, 0, 0, False)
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
        what = prediction.segment, prediction.name, label.name, count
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

    def _finish(self) -> tuple[Batch, Batch, Batch]:
        names = self._segment, self.ledger.text
        pairs = to_batch(self._pairs, *names, positioned=True)
        predictions = to_batch(self._predictions, *names, positioned=False)
        labelled = to_batch(self._labelled, *names, positioned=False)
        self._pairs, self._predictions, self._labelled, self._positions = [], [], [], {}
        return pairs, predictions, labelled

    def _read_segment(self, name: Name) -> Segment:
        return msgspec.json.decode(self.ledger.text(name), type=Segment)

    def _model_totals(self, segment: Name) -> ModelTotals:
        return self.totals.models.setdefault(self._segment(segment).model, ModelTotals())


def _keys(ids: list[str]) -> list[bytes]:
    """96 bits each, so an entry's size does not depend on its id. Empty where there is no id."""
    return [blake2b(id_.encode(), digest_size=12).digest() if id_ else b"" for id_ in ids]


def _stands(label: Label | None) -> bool:
    return label is not None and label.name is not None


def _precedence(label: Label) -> tuple[int, int, int]:
    return label.time, label.record_delay, label.offset
