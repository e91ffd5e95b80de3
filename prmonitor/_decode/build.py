"""Raw fields, checked and turned into a batch. A bad row costs the others nothing."""

import reprlib
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from prmonitor._config.events import Events, label_name
from prmonitor._config.schema import Config
from prmonitor._config.units import Duration
from prmonitor._decode.class_choice import choose_classes, renaming
from prmonitor._decode.lists import split_lists
from prmonitor._decode.messages import Refused, Table
from prmonitor._decode.names import name_of, number_of, plain_names
from prmonitor._decode.times import ABSENT, UNREADABLE, describe, parse_times
from prmonitor._events.arrays import Bools, Ints, distinct
from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.columns import Coded, Column, code
from prmonitor._events.fields import Field
from prmonitor._events.rejects import Reject
from prmonitor._events.segment import Segment
from prmonitor._events.time import rfc3339

_T = TypeVar("_T")


class Decoded(NamedTuple):
    batch: Batch
    rejects: list[Reject]


def matches_ids(config: Config) -> bool:
    return bool(config.join or config.dedupe)


def fields_read(config: Config, events: Events) -> dict[str, str]:
    """The expression of each field that matters. Any other is left unread, and spoils no row."""
    unused = () if matches_ids(config) else ("id", "deleted")
    return {name: text for name, text in events.expressions().items() if name not in unused}


def build_batch(
    table: Table,
    config: Config,
    events: Events,
    now: int | None = None,
    record_times: Callable[[], Sequence[int]] | None = None,
) -> Decoded:
    """With no `now`, as for a file, no time is in the future and a missing one is 0."""
    table = choose_classes(table, events)
    rows = _Rows(table, config, events)
    if rows.has_lists():
        rows = _Rows(split_lists(table, config.limits.name_length), config, events)
    classes, predicted, actual = rows.classes()
    segments, segment = rows.segments()
    count = rows.counts()
    matching = matches_ids(config)
    time, timed, record_time = rows.times(now, record_times, always=matching)
    extras: dict[str, Any] = {"carried": {f.name: rows.carried(f) for f in events.carried()}}
    if matching:
        extras |= {"id": rows.ids(), "deleted": rows.deletions(), "record_time": record_time}
        extras["offset"] = np.zeros_like(time)
    unpredicted, unlabelled = predicted == NO_CLASS, actual == NO_CLASS
    if config.join:
        neither = unpredicted & unlabelled & ~extras["deleted"]
        rows.refuse(neither, "no_prediction", "neither a prediction nor a label")
        nameless = (unpredicted | unlabelled | extras["deleted"]) & (extras["id"] == "")
        rows.refuse(nameless, "no_id", "a prediction or label on its own needs an id")
    else:
        rows.refuse(unpredicted, "no_prediction", "no prediction")
        rows.refuse(unlabelled, "no_label", "no label")
    batch = Batch(
        segments, classes, segment, predicted, actual, count, time, timed, rows.origin, **extras
    )
    keep = rows.usable & (count > 0)
    return Decoded(batch if keep.all() else batch.take(keep), sorted(rows.rejects))


@lru_cache(maxsize=4096)
def _segment(labels: tuple[str, ...], model: str, version: str, *groups: str) -> Segment:
    given = (pair for pair in zip(labels, groups, strict=True) if pair[1])
    return Segment(model or "default", version, tuple(sorted(given)))


class _Rows:
    """Reads a table field by field, striking out each row at its first fault."""

    def __init__(self, table: Table, config: Config, events: Events) -> None:
        self.origin = table.origin
        self.rejects = list(table.rejects)
        self.usable = np.ones(len(table.origin), bool)
        self._columns = dict(table.columns)
        self._limits = config.limits
        self._events = events

    def refuse(self, rows: Bools, reason: str, detail: str | Callable[[int], str]) -> None:
        for row in (rows & self.usable).nonzero()[0].tolist():
            self._strike(row, reason, detail if isinstance(detail, str) else detail(row))

    def has_lists(self) -> bool:
        values = self._coded("prediction").values + self._coded("label").values
        return not {list, tuple}.isdisjoint(map(type, values))  # `code` turns a list into ()

    def classes(self) -> tuple[list[str], Ints, Ints]:
        predictions, predicted = self._names("prediction")
        labels, actual = self._names("label")
        names = predictions + labels
        if renamed := renaming(self._events):
            names = list(map(renamed.get, names, names))
        classes, codes = code(["", *names])
        recode = codes[1:] + NO_CLASS  # "" came first, so its code was 0
        return classes[1:], recode[predicted], recode[len(predictions) :][actual]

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
        if isinstance(column, Coded):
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
        fallback = np.full(len(time), now or 0)
        if record_times and (always or not timed.all()):
            recorded = np.array(record_times(), np.int64)[self.origin]
            fallback = np.where(recorded >= 0, recorded, fallback)
        time = np.where(timed, time, fallback)
        if now is not None:
            allowed = Duration(self._limits.future)
            self.refuse(
                time > now + allowed,
                "future",
                lambda row: (
                    f"{rfc3339(int(time[row]))} is more than "
                    f"limits.future ({allowed}) ahead of this machine's clock"
                ),
            )
        return time, timed, fallback

    def ids(self) -> NDArray[np.object_]:
        column = self._columns.get("id")
        if isinstance(column, list) and (plain := plain_names(column, self._limits.name_length)):
            return np.array(plain, object)  # ids seldom repeat, so coding them would save nothing
        names, codes = self._names("id")
        return np.array(names, object)[codes]

    def deletions(self) -> Bools:
        names, codes = self._names("deleted")
        return np.array([name.lower() in ("true", "1") for name in names], bool)[codes]

    def carried(self, field: Field) -> Column:
        if field.kind == "text":
            names, codes = self._names(field.name)
            return Coded([name or None for name in names], codes)
        numbers, codes = self._convert(field.name, number_of, 0.0)
        return np.array(numbers, np.float64)[codes]

    def _count(self, value: Any) -> int:
        if value is None or value == "":
            return 1
        number = number_of(value)
        if not (0 <= number <= self._limits.count and number.is_integer()):
            limit = f"limits.count ({self._limits.count:,})"
            detail = f"count {reprlib.repr(value)} is not a whole number from 0 to {limit}"
            raise Refused("bad_count", detail)
        return int(number)

    def _names(self, field: str) -> tuple[list[str], Ints]:
        longest = self._limits.name_length
        values, codes = self._coded(field)
        if len(values) > 8 and (plain := plain_names(values, longest)):
            return plain, codes
        return self._convert(field, lambda value: name_of(value, field, longest), "")

    def _convert(
        self, field: str, convert: Callable[[Any], _T], instead: _T
    ) -> tuple[list[_T], Ints]:
        values, codes = self._coded(field)
        results, refusals = [], {}
        for index, value in enumerate(values):
            try:
                results.append(convert(value))
            except Refused as refusal:
                results.append(instead)
                refusals[index] = refusal.args
        if refusals:
            for row in (np.isin(codes, list(refusals)) & self.usable).nonzero()[0].tolist():
                self._strike(row, *refusals[int(codes[row])])
        return results, codes

    def _coded(self, field: str) -> Coded:
        absent = field not in self._columns
        coded = Coded([None], np.zeros_like(self.origin)) if absent else code(self._columns[field])
        self._columns[field] = coded
        return coded

    def _strike(self, row: int, reason: str, detail: str) -> None:
        self.usable[row] = False
        self.rejects.append(Reject(int(self.origin[row]), reason, detail))
