"""What becomes of each prediction, as rows to count and in the join's totals."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import msgspec
import numpy as np

from prmonitor._config.schema import Join
from prmonitor._events.batch import NO_CLASS, Batch, Segment
from prmonitor._events.columns import Bools
from prmonitor._events.time import SECOND
from prmonitor._join.ledger import Label, Ledger, Name, Prediction
from prmonitor._join.matcher import Matched
from prmonitor._join.rows import PairRow, Row, pairs_batch, to_batch
from prmonitor._join.totals import DELAY_BOUNDS, JoinTotals, ModelTotals

_MOST_UNPAIRED = 20_000  # names for each model: sets of classes have no end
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
        self._defaults: list[int] = []  # places among the pairs
        # Until the next `take`: by segment, its model's totals and its next position, in a list.
        self._models: dict[Name, tuple[ModelTotals, list[int]]] = {}
        self._positions: dict[str, list[int]] = {}

    def __len__(self) -> int:
        return len(self._pairs)

    def predicted(self, prediction: Prediction) -> None:
        segment, name, count = prediction.segment, prediction.name, prediction.count
        self._predictions.append((segment, name, None, prediction.extra, count, prediction.time))
        totals, _ = self._models.get(segment) or self._model(segment)
        totals.waiting += count
        unpaired = totals.unpaired.get((segment, name), 0)
        if unpaired or len(totals.unpaired) < _MOST_UNPAIRED:
            totals.unpaired[segment, name] = unpaired + count

    def labelled(
        self, prediction: Prediction, label: Label, sign: int = 1, real: bool = True
    ) -> None:
        segment, name, count, made = (
            prediction.segment,
            prediction.name,
            prediction.count,
            prediction.time,
        )
        delay = label.time - made if label.time > made else 0
        correction, stands_for = prediction.position >= 0, 0
        if not correction:
            totals, position = self._models.get(segment) or self._model(segment)
            prediction.position, position[0] = position[0], position[0] + count
            stands_for = totals.unpaired.pop((segment, name), 0)
            totals.waiting -= count
            if real:
                totals.delays[bisect_left(DELAY_BOUNDS, delay)] += count
                totals.delay_sum += count * delay / SECOND
                recent = totals.recent_delay
                totals.recent_delay = (
                    delay if recent is None else recent + _RECENT * (delay - recent)
                )
        extra = label.extra | (prediction.extra or {}) if label.extra else prediction.extra
        time = label.time if self._at_label else made
        what = segment, name, label.name, extra, sign * count, time
        place = self.origin, prediction.position, correction
        age = -1 if prediction.backfilled else delay
        self._pairs.append((*what, *place, made + delay, age, stands_for))

    def retracted(self, prediction: Prediction, label: Label | None, changed: bool) -> None:
        self._model(prediction.segment)[0].corrections += prediction.count * changed
        if label and label.name is not None:
            self.labelled(prediction, label, -1)

    def unlabelled(self, prediction: Prediction, time: int) -> None:
        """Its wait ended at that time."""
        totals, _ = self._models.get(prediction.segment) or self._model(prediction.segment)
        if self._default is not None:
            totals.defaulted += prediction.count
            self._defaults.append(len(self._pairs))
            self.labelled(
                prediction, Label(self._ledger.number(self._default), time, 0, 0), real=False
            )
        elif prediction.position < 0:
            totals.waiting -= prediction.count
            totals.expired += prediction.count

    def take(self) -> Matched:
        pairs = pairs_batch(self._pairs, self.segment, self._ledger)
        matched = Matched(pairs, to_batch(self._predictions, self.segment, self._ledger))
        if pairs.correction is not None:
            default = np.zeros(len(pairs), bool)
            default[self._defaults] = True
            first = (
                _by_prediction(pairs, ~pairs.correction & rows) for rows in (~default, default)
            )
            matched = Matched(*matched[:2], *first)
        self._pairs, self._predictions, self._defaults = [], [], []
        self._models, self._positions = {}, {}
        return matched

    def _read_segment(self, name: Name) -> Segment:
        return msgspec.json.decode(self._ledger.text(name), type=Segment)

    def _model(self, segment: Name) -> tuple[ModelTotals, list[int]]:
        name = self.segment(segment).model
        totals = self._totals.models.setdefault(name, ModelTotals())
        self._models[segment] = totals, self._positions.setdefault(name, [self._position_of(name)])
        return self._models[segment]


def _by_prediction(pairs: Batch, rows: Bools) -> Batch:
    chosen = pairs.take(rows)
    return replace(chosen, actual=chosen.predicted, predicted=np.full(len(chosen), NO_CLASS))
