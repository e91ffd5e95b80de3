"""The table of series: an id for each class of each model, version and group, within the limits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.batch import NO_CLASS, Batch, Groups, Segment
from prmonitor._events.columns import Ints, distinct, encoded

OVERFLOW = "__overflow__"

Key = tuple[Segment, str]  # of a series: its segment and its class


class SeriesIndex:
    """One model's series at one moment. An id is a column of that model's arrays.

    It is replaced and never changed, so what follows from it is cached.
    """

    def __init__(self, keys: Iterable[Key | None]) -> None:
        self.keys = tuple(keys)  # None where an id is free
        self.names = [key[1] if key else "" for key in self.keys]
        self.used = np.array([key is not None for key in self.keys], bool)

    def __len__(self) -> int:
        return len(self.keys)

    def key(self, series: int) -> Key:
        key = self.keys[series]
        assert key is not None
        return key

    @cached_property
    def ids(self) -> dict[Segment, dict[str, int]]:
        """By segment and class, both in order of name."""
        ids: dict[Segment, dict[str, int]] = {}
        for (segment, name), series in sorted((k, at) for at, k in enumerate(self.keys) if k):
            ids.setdefault(segment, {})[name] = series
        return ids

    @cached_property
    def columns(self) -> dict[Segment, Ints]:
        return {segment: np.array([*ids.values()]) for segment, ids in self.ids.items()}

    def siblings(self, series: int) -> Ints:
        """All series of the same segment."""
        return self.columns[self.key(series)[0]]

    @cached_property
    def versions(self) -> dict[Groups, list[Segment]]:
        """The segments that differ in version alone, by their groups."""
        versions: dict[Groups, list[Segment]] = {}
        for segment in self.ids:
            versions.setdefault(segment.groups, []).append(segment)
        return versions

    @cached_property
    def version_index(self) -> Ints:
        """A number for each series, which is the same for those of one version."""
        return encoded([key[0].version if key else "" for key in self.keys]).codes

    @cached_property
    def class_index(self) -> Ints:
        """Likewise, the same for those that differ in version alone."""
        return encoded([key and (key[0].groups, key[1]) for key in self.keys]).codes

    @cached_property
    def segment_index(self) -> Ints:
        """The place of each one's segment in `ids`."""
        index = np.zeros(len(self), np.int64)
        for place, columns in enumerate(self.columns.values()):
            index[columns] = place
        return index

    @cached_property
    def rank(self) -> Ints:
        """Each one's place in its segment, by name."""
        rank = np.zeros(len(self), np.int64)
        for columns in self.columns.values():
            rank[columns] = np.arange(len(columns))
        return rank


class SeriesTable:
    """The series of all models, which share `limits.series`."""

    def __init__(self, limits: Limits) -> None:
        self.limits = limits
        self.models: dict[str, ModelSeries] = {}
        self.size = 0
        self.exceeded: Counter[str] = Counter()  # by limit, how often a name found no room

    def __contains__(self, segment: Segment) -> bool:
        return segment.model in self.models and segment in self.models[segment.model].ids

    def add_model(self, name: str, keys: Iterable[Key | None] = ()) -> "ModelSeries":
        self.models[name] = ModelSeries(self, keys)
        return self.models[name]

    def remove_model(self, name: str) -> None:
        self.size -= int(self.models.pop(name).index.used.sum())


class ModelSeries:
    """One model's part of the table. Its ids run from 0, so that its arrays are dense."""

    def __init__(self, table: SeriesTable, keys: Iterable[Key | None]) -> None:
        self.ids: dict[Segment, dict[str, int]] = {}
        self._table, self._keys = table, list(keys)
        self._free = [series for series, key in enumerate(self._keys) if not key]
        self._uses: Counter[str] = Counter()  # of each class, by segments
        self._declared: Sequence[str] = ()
        self._index: SeriesIndex | None = None
        for series, key in enumerate(self._keys):
            if key:
                self._register(key, series)

    @property
    def index(self) -> SeriesIndex:
        if self._index is None:
            self._index = SeriesIndex(self._keys)
        return self._index

    def declare(self, classes: Sequence[str]) -> None:
        """Gives every segment these classes, now and when it first comes."""
        self._declared = classes
        for segment in self.ids:
            self._add_declared(segment)

    def resolve(self, batch: Batch) -> tuple[Ints, Ints]:
        """Each row's predicted and actual series. New classes get one."""
        size, width = len(batch), len(batch.classes) + 1
        first, last = int(batch.segment.min()), int(batch.segment.max())
        base = (batch.segment - first) * width + 1
        pairs = np.concatenate([base + batch.predicted, base + batch.actual])
        present, inverse = distinct(pairs, (last - first + 1) * width)
        segments, classes = (part.tolist() for part in np.divmod(present + first * width, width))
        tables = {code: self.ids.get(batch.segments[code], {}) for code in set(segments)}
        found = [
            tables[segment].get(batch.classes[code - 1]) if code else NO_CLASS
            for segment, code in zip(segments, classes, strict=True)
        ]
        if None in found:
            # In order of arrival, so that who gets the last id does not depend on batching.
            arrival = np.full(len(present), 2 * size)
            np.minimum.at(arrival, inverse, np.arange(2 * size).reshape(size, 2).T.ravel())
            for at in arrival.argsort().tolist():
                if found[at] is None:
                    key = batch.segments[segments[at]], batch.classes[classes[at] - 1]
                    found[at] = self._admit(*key)
        ids = np.array(found)[inverse]
        return ids[:size], ids[size:]

    def release(self, idle: Iterable[int]) -> Ints:
        """Frees these ids, except declared classes of a segment that lives on. Returns them."""
        leaving: dict[Segment, set[str]] = {}
        for segment, name in filter(None, (self._keys[series] for series in idle)):
            leaving.setdefault(segment, set()).add(name)
        freed = []
        for segment, names in leaving.items():
            ids = self.ids[segment]
            if len(names) == len(ids):
                del self.ids[segment]
            else:
                names -= set(self._declared)
            freed += [ids.pop(name) for name in names]
            self._uses.subtract(names)
        for series in freed:
            self._keys[series] = self._index = None
        self._uses = +self._uses
        self._free = sorted(self._free + freed)
        self._table.size -= len(freed)
        return np.array(freed, np.int64)

    def id_of(self, key: Key) -> int:
        """A new one gets an id, or -1 if there is no room for its segment."""
        limits = self._table.limits
        full = len(self.ids) >= limits.groups or self._table.size >= limits.series
        return NO_CLASS if full and key[0] not in self.ids else self._admit(*key)

    def rename(self, series: int, name: str) -> None:
        segment, old = self.index.key(series)
        del self.ids[segment][old]
        self._uses -= Counter([old])
        self._keys[series], self._index = (segment, name), None
        self._table.size -= 1
        self._register((segment, name), series)

    def _admit(self, segment: Segment, name: str) -> int:
        if segment not in self.ids:
            self.ids[segment] = {}
            self._add_declared(segment)
        ids, limits = self.ids[segment], self._table.limits
        exceeded = "series" if self._table.size >= limits.series else None
        if name not in self._uses and len(self._uses) >= limits.classes:
            exceeded = "classes"
        if exceeded and name not in ids:
            self._table.exceeded[exceeded] += 1
            name = OVERFLOW
        return ids[name] if name in ids else self._create((segment, name))

    def _add_declared(self, segment: Segment) -> None:
        for name in self._declared:
            if name not in self.ids[segment]:
                self._create((segment, name))

    def _create(self, key: Key) -> int:
        if not self._free:
            self._free.append(len(self._keys))
            self._keys.append(None)
        series = self._free.pop()
        self._keys[series], self._index = key, None
        self._register(key, series)
        return series

    def _register(self, key: Key, series: int) -> None:
        self.ids.setdefault(key[0], {})[key[1]] = series
        self._uses[key[1]] += 1
        self._table.size += 1
