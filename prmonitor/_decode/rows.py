"""A table's raw fields, each checked and turned into a column."""

import reprlib
import sys
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

from prmonitor._config.events import Events, label_name
from prmonitor._config.schema import Limits
from prmonitor._config.units import Duration
from prmonitor._decode.messages import Refused, Table
from prmonitor._decode.names import (
    name_of,
    not_a_name,
    number_of,
    numbers_of,
    plain_names,
    positive_name,
    renaming,
    the_rest,
)
from prmonitor._decode.times import ABSENT, UNREADABLE, describe, parse_times
from prmonitor._events.batch import NO_CLASS, Reject, Segment
from prmonitor._events.columns import Bools, Column, Encoded, Ints, distinct, encoded, values_of
from prmonitor._events.fields import CLASS_FIELDS, Field
from prmonitor._events.time import rfc3339

_T = TypeVar("_T")


@lru_cache(maxsize=4096)
def _segment(labels: tuple[str, ...], model: str, version: str, *groups: str) -> Segment:
    given = (pair for pair in zip(labels, groups, strict=True) if pair[1])
    return Segment(model or "default", version, tuple(sorted(given)))


class Rows:
    """Reads a table field by field, striking out each row at its first fault."""

    def __init__(self, table: Table, limits: Limits, events: Events) -> None:
        self.origin = table.origin
        self.rejects = list(table.rejects)
        self.usable = np.ones(len(table.origin), bool)
        self._table = table
        self._columns = dict(table.columns)
        self._limits = limits
        self._events = events
        self._absent = Encoded([None], np.zeros(len(self.origin), np.int64))
        self._code_classes()

    def refuse(self, rows: Bools, reason: str, detail: str | Callable[[int], str]) -> None:
        for row in (rows & self.usable).nonzero()[0].tolist():
            self._strike(row, reason, detail if isinstance(detail, str) else detail(row))

    def has_lists(self) -> bool:
        values = self._coded("prediction").values + self._coded("label").values
        return not {list, tuple}.isdisjoint(map(type, values))  # `code` turns a list into ()

    def classes(self) -> tuple[list[str], Ints, Ints]:
        (values, predicted), (others, actual) = self._coded("prediction"), self._coded("label")
        renamed, rest = renaming(self._events), the_rest(self._events)
        if self._events.multilabel:  # each class of a set has been checked and renamed
            renamed = {}
        if values is others and not (renamed or rest) and "" not in values:  # noqa: SIM102
            if plain_names(values, self._longest("label")) is values:
                return values, predicted, actual
        predictions, predicted = self._names("prediction")
        labels, actual = self._names("label")
        names = predictions + labels
        if renamed:
            names = list(map(renamed.get, names, names))
        if rest:
            names = [name if name in ("", positive_name(self._events)) else rest for name in names]
        classes, codes = encoded(["", *names])
        recode = codes[1:] + NO_CLASS  # "" came first, so its code was 0
        return classes[1:], recode[predicted], recode[len(predictions) :][actual]

    def ignored(self) -> Bools:
        """The rows whose label is one of `ignore_labels`, as it is written or once renamed."""
        names, codes = self._names("label")
        renamed, ignored = renaming(self._events), set(self._events.ignore_labels)
        return np.array([not ignored.isdisjoint((n, renamed.get(n))) for n in names], bool)[codes]

    def segments(self) -> tuple[list[Segment], Ints]:
        combinations: list[tuple[str, ...]] = [()]
        codes = np.zeros(len(self.origin), np.int64)
        for field in ("model", "version", *self._events.group_by):
            names, own = self._names(field)
            if len(names) == 1:
                combinations = [(*before, names[0]) for before in combinations]
                continue
            present, codes = distinct(codes * len(names) + own, len(combinations) * len(names))
            pairs = (divmod(pair, len(names)) for pair in present.tolist())
            combinations = [(*combinations[before], names[last]) for before, last in pairs]
        labels = tuple(map(label_name, self._events.group_by))
        return [_segment(labels, *names) for names in combinations], codes

    def counts(self) -> Ints:
        counts, codes = self._convert("count", self._count, 0)
        return np.array(counts, np.int64)[codes]

    def times(
        self, now: int | None, record_times: Callable[[], Sequence[int]] | None, *, always: bool
    ) -> tuple[Ints, Bools, Ints]:
        column = self._columns.get("timestamp") or self._coded("timestamp")
        if isinstance(column, Encoded):
            values, codes = column
            time = parse_times(values, self._events.time)[codes]
        else:
            values, codes = column, np.arange(len(column))
            time = parse_times(values, self._events.time)
        expected = describe(self._events.time)
        self.refuse(
            time == UNREADABLE,
            "bad_timestamp",
            lambda row: f"{reprlib.repr(values[codes[row]])} is not {expected}",
        )
        timed = time != ABSENT
        fallback, recorded = np.full(len(time), now or 0), None
        if record_times and (always or now is not None or not timed.all()):
            recorded = np.asarray(record_times(), np.int64)[self.origin]
            fallback = np.where(recorded >= 0, recorded, fallback)
        time = np.where(timed, time, fallback)
        if now is not None:
            # By the record's time, every reader gives one verdict whenever it reads. The clock
            # still guards the windows from a producer whose records are ahead too.
            if recorded is not None:
                self._refuse_future(
                    time, np.where(recorded > 0, recorded, time), "its record's time"
                )
            self._refuse_future(time, now, "this machine's clock")
        return time, timed, fallback

    def ids(self, *, needed: bool) -> list[str]:
        """An id that is not needed, and cannot be read, is none."""
        column, longest = self._columns.get("id"), self._limits.name_length
        if isinstance(column, list) and (plain := plain_names(column, longest)):
            return plain  # ids seldom repeat, so coding them would save nothing
        return values_of(Encoded(*self._names("id", needed=needed)))

    def deletions(self) -> Bools:
        names, codes = self._names("deleted")
        return np.array([name.lower() in ("true", "1") for name in names], bool)[codes]

    def extra(self, field: Field) -> Column:
        if field.kind == "text":
            return self.texts(field.name)
        column = self._columns.get(field.name) or self._coded(field.name)
        values, codes = column if isinstance(column, Encoded) else (column, np.arange(len(column)))
        numbers = numbers_of(values)[codes]
        if field.kind == "positive":
            self.refuse(
                (numbers < 1e-30) | (numbers > 1e30),  # so that sums of squares stay finite
                "bad_field",
                lambda row: (
                    f"{field.name} {reprlib.repr(values[codes[row]])} is not a number above 0 "
                    "(from 1e-30 to 1e30)"
                ),
            )
        return numbers

    def texts(self, field: str) -> Encoded:
        names, codes = self._names(field)
        return Encoded([name or None for name in names], codes)

    def _code_classes(self) -> None:
        """Both sides at once, so that each of many names is checked once."""
        sides = self._columns.get("prediction"), self._columns.get("label")
        if isinstance(sides[0], list) and isinstance(sides[1], list):  # noqa: SIM102
            if len(sides[0]) > 8 and type(sides[0][0]) is type(sides[1][0]) is str:
                values, codes = encoded(sides[0] + sides[1])
                self._columns["prediction"] = Encoded(values, codes[: len(sides[0])])
                self._columns["label"] = Encoded(values, codes[len(sides[0]) :])

    def _refuse_future(self, time: Ints, present: Ints | int, what: str) -> None:
        allowed = Duration(self._limits.future)
        self.refuse(
            time > present + allowed,
            "future",
            lambda row: (
                f"{rfc3339(int(time[row]))} is more than limits.future ({allowed}) ahead of {what}"
            ),
        )

    def _count(self, value: Any) -> int:
        if value is None or value == "":
            return 1
        number = number_of(value)
        if not (0 <= number <= self._limits.count and number.is_integer()):
            limit = f"limits.count ({self._limits.count:,})"
            detail = f"count {reprlib.repr(value)} is not a whole number from 0 to {limit}"
            raise Refused("bad_count", detail)
        return int(number)

    def _names(self, field: str, *, needed: bool = True) -> tuple[list[str], Ints]:
        longest = self._longest(field)
        values, codes = self._coded(field)
        if len(values) > 8 and (plain := plain_names(values, longest)):
            return plain, codes
        return self._convert(field, lambda value: name_of(value, field, longest), "", needed)

    def _longest(self, field: str) -> int:
        is_set = self._events.multilabel and field in CLASS_FIELDS
        return sys.maxsize if is_set else self._limits.name_length

    def _convert(
        self, field: str, convert: Callable[[Any], _T], instead: _T, needed: bool = True
    ) -> tuple[list[_T], Ints]:
        values, codes = self._coded(field)
        results, refusals = [], {}
        for index, value in enumerate(values):
            try:
                results.append(convert(value))
            except Refused as refusal:
                results.append(instead)
                refusals[index] = refusal.args
        if refusals and needed:
            for row in (np.isin(codes, list(refusals)) & self.usable).nonzero()[0].tolist():
                reason, detail = refusals[int(codes[row])]
                if values[codes[row]] == ():  # which is what `code` makes of a list or an object
                    detail = self._structure(field, row)
                self._strike(row, reason, detail)
        return results, codes

    def _structure(self, field: str, row: int) -> str:
        column, path = self._table.columns[field], self._events.fields.get(field, field)
        value = column.values[column.codes[row]] if isinstance(column, Encoded) else column[row]
        path = path[1:-1] if path[0] == '"' and path[1:-1].isidentifier() else path
        return not_a_name(field, path + "[0]" * self._table.was_split, value)

    def _coded(self, field: str) -> Encoded:
        column = self._columns.get(field, self._absent)
        if not isinstance(column, Encoded):
            column = self._columns[field] = encoded(column)
        return column

    def _strike(self, row: int, reason: str, detail: str) -> None:
        self.usable[row] = False
        self.rejects.append(Reject(int(self.origin[row]), reason, detail))
