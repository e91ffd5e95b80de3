"""A few recent errors, by id, shared evenly among the true classes."""

import math
from collections.abc import Container, Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from prmonitor._aggregate.aggregate import Accumulator, Rows, new_ids
from prmonitor._aggregate.series import SeriesIndex
from prmonitor._config.schema import Limits
from prmonitor._events.columns import Bools, Ints, take, values_of
from prmonitor._events.fields import ATTRIBUTE, EXAMPLE_ID

_MOST = 64


class Example(NamedTuple):
    time: int
    id: str
    label: str  # this or the next is empty where an error has no class on that side
    prediction: str
    version: str
    score: float | None
    attributes: tuple[tuple[str, str], ...]  # groups too


class Examples(Accumulator, frozen=True):
    name = "examples"
    in_history = False

    errors: Ints  # the rows are time, actual series and predicted series; in order of arrival
    details: dict[str, list[Any]]  # by extra column
    withdrawn: frozenset[str] = frozenset()  # ids that a correction takes out of earlier ones

    @classmethod
    def of(cls, rows: Rows) -> "Examples | None":
        if EXAMPLE_ID not in rows.extra:
            return None
        wrong = np.flatnonzero(~rows.hit)
        found = cls._among(rows, wrong)
        if None not in found.details[EXAMPLE_ID] and rows.count[wrong].min(initial=0) >= 0:
            return found
        named = list(
            zip(values_of(take(rows.extra[EXAMPLE_ID], wrong)), wrong.tolist(), strict=True)
        )
        withdrawn = {id_: row for id_, row in named if rows.count[row] < 0}
        usable = [id_ is not None and row > withdrawn.get(id_, -1) for id_, row in named]
        return replace(cls._among(rows, wrong[usable]), withdrawn=frozenset(withdrawn))

    @classmethod
    def _among(cls, rows: Rows, wrong: Ints) -> "Examples":
        errors = np.array([rows.time[wrong], rows.actual[wrong], rows.predicted[wrong]])
        kept = _newest(errors)
        details = {
            name: values_of(take(column, wrong[kept]))
            for name, column in rows.extra.items()
            if name in (EXAMPLE_ID, "score") or name.startswith(ATTRIBUTE)
        }
        return cls(errors[:, kept], details)

    def plus(self, other: "Examples", limits: Limits) -> "Examples":
        own = self.without_ids(other.withdrawn) if other.withdrawn else self
        details = {n: own._column(n) + other._column(n) for n in own.details | other.details}
        both = Examples(np.concatenate([own.errors, other.errors], axis=1), details)
        return both._take(_newest(both.errors))

    def moved(self, to: Ints) -> "Examples":
        old, new = self.errors[1:], new_ids(self.errors[1:], to)
        gone = ((new < 0) & (old >= 0)).any(axis=0) | ((new[0] == new[1]) & (old[0] != old[1]))
        moved = Examples(np.vstack([self.errors[:1], new]), self.details)
        return moved._take(np.flatnonzero(~gone))

    def has_any(self, ids: Container[str]) -> bool:
        return any(map(ids.__contains__, (*self.details[EXAMPLE_ID], *self.withdrawn)))

    def without_ids(self, ids: Container[str]) -> "Examples":
        return self._take(np.flatnonzero([each not in ids for each in self.details[EXAMPLE_ID]]))

    def named(self, chosen: Bools, index: SeriesIndex) -> Iterator[Example]:
        for row in np.flatnonzero(chosen).tolist():
            time, actual, predicted = self.errors[:, row].tolist()
            known = {n: c[row] for n, c in sorted(self.details.items()) if c[row] is not None}
            id_, score = known.pop(EXAMPLE_ID), known.pop("score", math.nan)
            segment, _ = index.key(max(actual, predicted))
            label, prediction = (
                index.names[series] if series >= 0 else "" for series in (actual, predicted)
            )
            yield Example(
                time,
                id_,
                label,
                prediction,
                segment.version,
                score=score if math.isfinite(score) else None,
                attributes=(
                    *segment.groups,
                    *((n.removeprefix(ATTRIBUTE), v) for n, v in known.items()),
                ),
            )

    def _column(self, name: str) -> list[Any]:
        return self.details.get(name) or [None] * self.errors.shape[1]

    def _take(self, rows: Ints) -> "Examples":
        places = rows.tolist()
        details = {name: [column[at] for at in places] for name, column in self.details.items()}
        return Examples(self.errors[:, rows], details)


def _newest(errors: Ints) -> Ints:
    """Each class's newest, then each one's next. What a part drops, the whole would drop too."""
    size = errors.shape[1]
    if size <= _MOST:
        return np.arange(size)
    by_age = errors[0].argsort(kind="stable")[::-1]
    actual = errors[1, by_age]
    order = actual.argsort(kind="stable")
    rank = np.arange(size) - actual[order].searchsorted(actual[order])
    return np.sort(by_age[np.partition(rank * size + order, _MOST)[:_MOST] % size])
