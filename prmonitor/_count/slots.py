"""Gives each class of each segment of a model a column in the count arrays, within the limits."""

from collections import Counter
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._events.batch import NO_CLASS, Batch, Segment
from prmonitor._events.columns import Ints, distinct

OVERFLOW = "__overflow__"

Owner = tuple[Segment, str]


class Budget:
    """What the models of one monitor have used of the limits that they share."""

    def __init__(self, limits: Limits, exceeded: Counter[str]) -> None:
        self.limits = limits
        self.series = 0
        self.exceeded = exceeded  # by limit, how often a name found no room


class Layout:
    """Who owns each slot. It is replaced and never changed, so what follows from it is cached."""

    def __init__(self, owners: Iterable[Owner | None]) -> None:
        self.owners = tuple(owners)
        self.names = [owner[1] if owner else "" for owner in self.owners]
        self.owned = np.array([owner is not None for owner in self.owners], bool)

    def __len__(self) -> int:
        return len(self.owners)

    def owner(self, slot: int) -> Owner:
        owner = self.owners[slot]
        assert owner is not None
        return owner

    @cached_property
    def slots(self) -> dict[Segment, dict[str, int]]:
        """By segment and class, both in order of name."""
        slots: dict[Segment, dict[str, int]] = {}
        for (segment, name), slot in sorted((o, s) for s, o in enumerate(self.owners) if o):
            slots.setdefault(segment, {})[name] = slot
        return slots

    @cached_property
    def columns(self) -> dict[Segment, Ints]:
        return {segment: np.array([*slots.values()]) for segment, slots in self.slots.items()}

    @cached_property
    def versions(self) -> dict[tuple[tuple[str, str], ...], list[Segment]]:
        """The segments that differ in version alone, by their groups."""
        versions: dict[tuple[tuple[str, str], ...], list[Segment]] = {}
        for segment in self.slots:
            versions.setdefault(segment.groups, []).append(segment)
        return versions

    @cached_property
    def version_index(self) -> Ints:
        known: dict[str, int] = {}
        names = (owner[0].version if owner else "" for owner in self.owners)
        return np.array([known.setdefault(name, len(known)) for name in names], np.int64)

    @cached_property
    def class_index(self) -> Ints:
        """The same for slots that differ in version alone."""
        known: dict[object, int] = {}
        keys = (owner and (owner[0].groups, owner[1]) for owner in self.owners)
        return np.array([known.setdefault(key, len(known)) for key in keys], np.int64)

    @cached_property
    def rank(self) -> Ints:
        """Each slot's place in its segment, by name."""
        rank = np.zeros(len(self), np.int64)
        for columns in self.columns.values():
            rank[columns] = np.arange(len(columns))
        return rank

    @cached_property
    def segment_index(self) -> Ints:
        """Each slot's place in `slots`."""
        index = np.zeros(len(self), np.int64)
        for place, columns in enumerate(self.columns.values()):
            index[columns] = place
        return index


class Slots:
    def __init__(self, declared: Sequence[str], budget: Budget) -> None:
        self._declared = declared
        self._budget = budget
        self._owners: list[Owner | None] = []
        self._free: list[int] = []
        self._index: dict[Segment, dict[str, int]] = {}
        self._uses: Counter[str] = Counter()
        self._layout: Layout | None = None

    def restore(self, owners: list[Owner | None]) -> None:
        self._owners, self._layout = owners, None
        for slot, owner in enumerate(owners):
            if owner:
                self._register(owner, slot)
            else:
                self._free.append(slot)
        self.declare(self._declared)

    def declare(self, names: Sequence[str]) -> None:
        self._declared = names
        for segment in self._index:
            self._declare(segment)

    def __len__(self) -> int:
        return len(self._owners)

    def __contains__(self, segment: Segment) -> bool:
        return segment in self._index

    @property
    def segments(self) -> int:
        return len(self._index)

    @property
    def layout(self) -> Layout:
        if self._layout is None:
            self._layout = Layout(self._owners)
        return self._layout

    def resolve(self, batch: Batch) -> tuple[Ints, Ints]:
        """Each row's predicted and actual slot."""
        size, width = len(batch), len(batch.classes) + 1
        base = batch.segment * width + 1
        pairs = np.concatenate([base + batch.predicted, base + batch.actual])
        present, inverse = distinct(pairs, len(batch.segments) * width)
        segments, classes = (part.tolist() for part in np.divmod(present, width))
        tables = {code: self._index.get(batch.segments[code], {}) for code in set(segments)}
        found: list[int | None]
        if len(tables) == 1 and classes[0]:  # the usual case, at C speed
            names = map(["", *batch.classes].__getitem__, classes)
            found = list(map(tables[segments[0]].get, names))
        else:
            found = [
                tables[segment].get(batch.classes[code - 1]) if code else NO_CLASS
                for segment, code in zip(segments, classes, strict=True)
            ]
        if None in found:
            # In order of arrival, so that who gets the last slot does not depend on batching.
            arrival = np.full(len(present), 2 * size)
            np.minimum.at(arrival, inverse, np.arange(2 * size).reshape(size, 2).T.ravel())
            for at in arrival.argsort().tolist():
                if found[at] is None:
                    owner = batch.segments[segments[at]], batch.classes[classes[at] - 1]
                    found[at] = self._admit(*owner)
        slots = np.array(found)[inverse]
        return slots[:size], slots[size:]

    def release(self, idle: Iterable[int]) -> list[int]:
        """Frees these slots, except declared classes of a segment that lives on."""
        leaving: dict[Segment, set[str]] = {}
        for segment, name in filter(None, (self._owners[slot] for slot in idle)):
            leaving.setdefault(segment, set()).add(name)
        freed = []
        for segment, names in leaving.items():
            table = self._index[segment]
            if len(names) == len(table):
                del self._index[segment]
            else:
                names -= set(self._declared)
            freed += [table.pop(name) for name in names]
            self._uses.subtract(names)
        for slot in freed:
            self._owners[slot] = None
            self._layout = None
        self._uses = +self._uses
        self._free = sorted(self._free + freed)
        self._budget.series -= len(freed)
        return freed

    def _admit(self, segment: Segment, name: str) -> int:
        if segment not in self._index:
            self._index[segment] = {}
            self._declare(segment)
        table, limits = self._index[segment], self._budget.limits
        exceeded = "series" if self._budget.series >= limits.series else None
        if name not in self._uses and len(self._uses) >= limits.classes:
            exceeded = "classes"
        if exceeded and name not in table:
            self._budget.exceeded[exceeded] += 1
            name = OVERFLOW
        return table[name] if name in table else self._create((segment, name))

    def _declare(self, segment: Segment) -> None:
        for name in self._declared:
            if name not in self._index[segment]:
                self._create((segment, name))

    def _create(self, owner: Owner) -> int:
        if not self._free:
            self._free.append(len(self._owners))
            self._owners.append(None)
        slot = self._free.pop()
        self._owners[slot] = owner
        self._register(owner, slot)
        self._layout = None
        return slot

    def _register(self, owner: Owner, slot: int) -> None:
        self._index.setdefault(owner[0], {})[owner[1]] = slot
        self._uses[owner[1]] += 1
        self._budget.series += 1
