"""Each class's trials and errors for each value of each attribute, which no series shows."""

import zlib
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from prmonitor._aggregate.aggregate import Accumulator, Rows, new_ids
from prmonitor._config.schema import Limits
from prmonitor._events.columns import Bools, Encoded, Floats, Ints, distinct
from prmonitor._events.fields import ATTRIBUTE
from prmonitor._stats.metrics import ACTUAL, PREDICTED

MOST_VALUES, MOST_CELLS = 256, 30_000
_MISS, _FALSE_POSITIVE, _HIT = ACTUAL, PREDICTED, 2
_LOW_BITS = 30  # of a key, under the value's checksum: 4 * series + outcome


class Split(NamedTuple):
    """One attribute. Values go by checksum, so that two splits add up with no recoding."""

    names: dict[int, str]
    keys: Ints  # in order
    events: Ints

    def cells(self, metric: int) -> tuple[Ints, Ints, Ints, Ints]:
        """Each cell's checksum and series, and its trials and errors for that metric."""
        outcome, series = self.keys & 3, self.keys % (1 << _LOW_BITS) >> 2
        errors = self.events * (outcome == metric)
        return self.keys >> _LOW_BITS, series, errors + self.events * (outcome == _HIT), errors

    def events_of(self, value: str) -> int:
        checksums, _, trials, _ = self.cells(ACTUAL)
        return int(trials[checksums == _checksum(value)].sum())

    def without_values(self, values: Collection[str]) -> "Split":
        names = {key: value for key, value in self.names.items() if value not in values}
        kept = np.isin(self.keys >> _LOW_BITS, [*names])
        return Split(names, self.keys[kept], self.events[kept])

    def by_value(self, values: Ints, metric: int, chosen: Bools) -> Floats:
        """The trials and errors of the chosen series, for each value. `values` are checksums,
        in order, and include all of its own.
        """
        value, series, *counts = self.cells(metric)
        places = values.searchsorted(value)
        return np.array(
            [np.bincount(places, n * chosen[series], len(values)) for n in counts], float
        )


NO_SPLIT = Split({}, np.zeros(0, np.int64), np.zeros(0, np.int64))


class Attributes(Accumulator, frozen=True):
    name = "attributes"
    in_history = False

    # None past a limit. Dropping only some values would make the rest depend on batching.
    splits: dict[str, Split | None]

    @classmethod
    def of(cls, rows: Rows) -> "Attributes | None":
        columns = {
            name.removeprefix(ATTRIBUTE): column
            for name, column in rows.extra.items()
            if name.startswith(ATTRIBUTE) and isinstance(column, Encoded)
        }
        if not columns:
            return None
        wrong = np.flatnonzero(~rows.hit)
        row = np.concatenate([np.arange(len(rows.hit)), wrong])
        by_label = 4 * rows.actual + np.where(rows.hit, _HIT, _MISS)
        low = np.concatenate([by_label, 4 * rows.predicted[wrong] + _FALSE_POSITIVE])
        if len(low) and low.min() < 0:
            row, low = row[low >= 0], low[low >= 0]
        events = rows.count[row].astype(np.float64)
        return cls(
            {
                name: _split(Encoded(values, codes[row]), low, events, 4 * len(rows.index))
                for name, (values, codes) in columns.items()
            }
        )

    def plus(self, other: "Attributes", limits: Limits) -> "Attributes":
        both = dict(other.splits)
        for name, own in self.splits.items():
            if own is None or (theirs := both.get(name, NO_SPLIT)) is None:
                both[name] = None
            else:
                keys, events = map(np.concatenate, zip(own[1:], theirs[1:], strict=True))
                both[name] = _merged(own.names | theirs.names, keys, events)
        return Attributes(both)

    def moved(self, to: Ints) -> "Attributes":
        def moved(split: Split) -> Split | None:
            old = split.cells(ACTUAL)[1]
            new = new_ids(old, to)
            keys = split.keys + 4 * (new - old)
            return _merged(split.names, keys[new >= 0], split.events[new >= 0])

        return Attributes({name: split and moved(split) for name, split in self.splits.items()})


NO_ATTRIBUTES = Attributes({})


def _checksum(value: str) -> int:
    return zlib.crc32(value.encode(errors="surrogatepass"))


def _split(column: Encoded, low: Ints, events: Floats, width: int) -> Split | None:
    cells, cell = distinct(column.codes * width + low, len(column.values) * width)
    used, codes = distinct(cells // width, len(column.values))
    values = [column.values[code] for code in used.tolist()]
    if len(set(values) - {None}) > MOST_VALUES:
        return None
    sums = [-1 if value is None else _checksum(value) for value in values]
    keys = np.array(sums, np.int64)[codes] << _LOW_BITS | cells % width
    totals = np.bincount(cell, events).astype(np.int64)
    names = {key: value for key, value in zip(sums, values, strict=True) if key >= 0}
    return _merged(names, keys[keys >= 0], totals[keys >= 0])


def _merged(names: dict[int, str], keys: Ints, events: Ints) -> Split | None:
    if not len(keys):
        return NO_SPLIT
    order = keys.argsort(kind="stable")
    keys = keys[order]
    starts = np.append(0, (keys[1:] != keys[:-1]).nonzero()[0] + 1)
    if len(names) > MOST_VALUES or len(starts) > MOST_CELLS:
        return None
    return Split(names, keys[starts], np.add.reduceat(events[order], starts))
