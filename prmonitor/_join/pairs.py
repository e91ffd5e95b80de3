"""What becomes of each prediction, as rows to count and in the join's totals."""

from bisect import bisect_left
from collections.abc import Callable
from functools import lru_cache

import msgspec

from prmonitor._config.schema import Join
from prmonitor._events.segment import Segment
from prmonitor._events.time import SECOND
from prmonitor._join.ledger import Label, Ledger, Name, Prediction
from prmonitor._join.matcher import Matched
from prmonitor._join.rows import PairRow, Row, pairs_batch, to_batch
from prmonitor._join.totals import DELAY_BOUNDS, JoinTotals, ModelTotals

_RECENT = 0.01  # the weight of each label in the recent delay


class Pairs:
    def __init__(
        self, settings: Join, ledger: Ledger, totals: JoinTotals, position_of: Callable[[str], int]
    ) -> None:
        self.origin = 0  # of the row that is being joined
        self.segment = lru_cache(100_000)(self._read_segment)
        self._ledger, self._totals, self._position_of = ledger, totals, position_of
        self._at_label, self._default = settings.place_at == "label", settings.default_label
        self._pairs: list[PairRow] = []
        self._predictions: list[Row] = []
        self._labelled: list[Row] = []
        self._defaulted: list[Row] = []
        self._positions: dict[str, int] = {}

    def __len__(self) -> int:
        return len(self._pairs)

    def predicted(self, prediction: Prediction) -> None:
        segment, name, count = prediction.segment, prediction.name, prediction.count
        self._predictions.append((segment, name, None, prediction.carried, count, prediction.time))
        totals = self._of(segment)
        totals.waiting += count
        totals.unpaired[segment, name] = totals.unpaired.get((segment, name), 0) + count

    def labelled(self, prediction: Prediction, label: Label) -> None:
        if prediction.position < 0:
            segment, count = prediction.segment, prediction.count
            totals, delay = self._of(segment), max(label.time - prediction.time, 0)
            totals.waiting -= count
            totals.delays[bisect_left(DELAY_BOUNDS, delay)] += count
            totals.delay_sum += count * delay / SECOND
            recent = totals.recent_delay
            totals.recent_delay = delay if recent is None else recent + _RECENT * (delay - recent)
            self._labelled.append((segment, None, prediction.name, None, count, prediction.time))
        self._pair(prediction, label, prediction.count)

    def retracted(self, prediction: Prediction, label: Label | None, changed: bool) -> None:
        self._of(prediction.segment).corrections += prediction.count * changed
        if label and label.name is not None:
            self._pair(prediction, label, -prediction.count)

    def unlabelled(self, prediction: Prediction, time: int) -> None:
        """Its wait ended at that time."""
        segment, count = prediction.segment, prediction.count
        totals, unscored = self._of(segment), count * (prediction.position < 0)
        totals.waiting -= unscored
        if self._default is None:
            totals.expired += unscored
        else:
            totals.defaulted += count
            self._defaulted.append((segment, None, prediction.name, None, count, prediction.time))
            self._pair(prediction, Label(self._ledger.number(self._default), time, 0, 0), count)

    def take(self) -> Matched:
        others = self._predictions, self._labelled, self._defaulted
        matched = Matched(
            pairs_batch(self._pairs, self.segment, self._ledger),
            *(to_batch(rows, self.segment, self._ledger) for rows in others),
        )
        self._pairs, self._predictions, self._labelled, self._defaulted = [], [], [], []
        self._positions = {}
        return matched

    def _pair(self, prediction: Prediction, label: Label, count: int) -> None:
        segment, name, stands_for = prediction.segment, prediction.name, 0
        correction = prediction.position >= 0
        if not correction:
            model = self.segment(segment).model
            if model not in self._positions:
                self._positions[model] = self._position_of(model)
            prediction.position = self._positions[model]
            self._positions[model] += count
            stands_for = self._of(segment).unpaired.pop((segment, name), 0)
        carried = (
            label.carried | (prediction.carried or {}) if label.carried else prediction.carried
        )
        time = label.time if self._at_label else prediction.time
        delay = -1 if prediction.backfilled else max(label.time - prediction.time, 0)
        self._pairs.append(
            (
                segment,
                name,
                label.name,
                carried,
                count,
                time,
                self.origin,
                prediction.position,
                correction,
                prediction.time + delay,
                delay,
                stands_for,
            )
        )

    def _read_segment(self, name: Name) -> Segment:
        return msgspec.json.decode(self._ledger.text(name), type=Segment)

    def _of(self, segment: Name) -> ModelTotals:
        models, name = self._totals.models, self.segment(segment).model
        return models.get(name) or models.setdefault(name, ModelTotals())
