"""Checks raw fields and builds a batch of them. A bad row costs the others nothing."""

import reprlib
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np

from prmonitor._config.events import Events, label_name
from prmonitor._config.schema import Config, Limits
from prmonitor._config.units import Duration
from prmonitor._decode.free_text import match_predictions, match_verdicts, objects_as_text
from prmonitor._decode.lists import split_lists
from prmonitor._decode.messages import KEYLESS, RawFields, Refused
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
from prmonitor._decode.scores import choose_classes, scored_fields
from prmonitor._decode.sets import read_sets
from prmonitor._decode.times import ABSENT, UNREADABLE, describe, parse_times
from prmonitor._events.batch import NO_CLASS, Batch, Reject, Segment
from prmonitor._events.columns import Bools, Column, Encoded, Ints, distinct, encoded, values_of
from prmonitor._events.encoded_sets import EMPTY_SET
from prmonitor._events.fields import ATTRIBUTE, CLASS_FIELDS, JUDGE, Field
from prmonitor._events.time import rfc3339

_T = TypeVar("_T")


class Decoded(NamedTuple):
    """What some messages became. Each row and reject has an origin, which names its message."""

    batch: Batch
    rejects: list[Reject]

    def with_origins(self, numbers: Ints) -> "Decoded":
        """Replaces each origin by the number at that index, such as its line or offset."""
        return Decoded(
            replace(self.batch, origin=numbers[self.batch.origin]),
            [Reject(int(numbers[at]), reason, detail) for at, reason, detail in self.rejects],
        )


def matches_ids(config: Config) -> bool:
    return bool(config.join or config.dedupe)


def fields_read(config: Config, events: Events) -> dict[str, str]:
    """Returns the expression of each field that is used. No other field can reject a row."""
    unused = set()
    if not matches_ids(config):
        unused = {"id", "deleted"}.difference(events.attributes)
    if events.examples:
        unused.discard("id")
    if not scored_fields(events):
        unused.add("class_names")
    return {name: text for name, text in events.expressions().items() if name not in unused}


@lru_cache(maxsize=4096)
def _segment(labels: tuple[str, ...], model: str, version: str, *groups: str) -> Segment:
    given = (pair for pair in zip(labels, groups, strict=True) if pair[1])
    return Segment(model or "default", version, tuple(sorted(given)))


class FieldChecker:
    """Turns raw fields into columns, one field at a time.

    Each distinct value is checked once. A row is rejected at its first fault: it is then no longer
    `usable`, and its reason is in `rejects`.
    """

    def __init__(self, raw: RawFields, limits: Limits, events: Events) -> None:
        self.origin = raw.origin
        self.rejects = list(raw.rejects)
        self.usable = np.ones(len(raw.origin), bool)
        self._raw = raw
        self._columns = dict(raw.columns)
        self._limits = limits
        self._events = events
        self._absent = Encoded([None], np.zeros(len(self.origin), np.int64))
        self._code_classes()

    def refuse(self, rows: Bools, reason: str, detail: str | Callable[[int], str]) -> None:
        for row in (rows & self.usable).nonzero()[0].tolist():
            self._reject(row, reason, detail if isinstance(detail, str) else detail(row))

    def has_lists(self) -> bool:
        values = self._coded("prediction").values + self._coded("label").values
        return not {list, tuple}.isdisjoint(map(type, values))  # `encoded` turns a list into ()

    def classes(self) -> tuple[Sequence[str], Ints, Ints]:
        """Returns the class names, and the codes of the predictions and of the labels."""
        if self._raw.sets:
            return self._raw.sets
        (values, predicted), (others, actual) = self._coded("prediction"), self._coded("label")
        renamed, rest = renaming(self._events), the_rest(self._events)
        if self._events.multilabel:  # each class of a set has been checked and renamed
            renamed = {}
        unchanged = values is others and not (renamed or rest) and "" not in values
        if unchanged and plain_names(values, self._longest("label")) is values:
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
        """Marks the rows whose label is in `ignore_labels`, as written or once renamed."""
        names, codes = self._names("label")
        renamed, ignored = renaming(self._events), set(self._events.ignore_labels)
        return np.array([not ignored.isdisjoint((n, renamed.get(n))) for n in names], bool)[codes]

    def segments(self) -> tuple[list[Segment], Ints]:
        """Returns the distinct combinations of model, version and groups, and each row's code."""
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
        """Returns each row's time, whether that is the event's own, and its record's time.

        Record times are slow to fetch. Unless `always` is set, they are fetched only where they are
        needed. `now` stands in for any that is unknown.
        """
        values, codes = self._uncoded("timestamp")
        time = parse_times(values, self._events.time)[codes]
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
        """Returns each row's id, or "". An unreadable id rejects its row only if it is `needed`."""
        column, longest = self._columns.get("id"), self._limits.name_length
        if isinstance(column, list) and (plain := plain_names(column, longest)):
            return plain  # ids seldom repeat, so coding them would save nothing
        return values_of(Encoded(*self._names("id", needed=needed)))

    def deletions(self) -> Bools:
        names, codes = self._names("deleted")
        return np.array([name.lower() in ("true", "1") for name in names], bool)[codes]

    def keyless(self) -> Bools:
        """Marks the rows that have no place for a prediction, as against an empty one."""
        if "prediction" not in self._columns and not self._raw.sets:
            return np.ones(len(self.origin), bool)
        values, codes = self._uncoded(KEYLESS)
        return np.array(values, bool)[codes]

    def extra(self, field: Field) -> Column:
        if field.name == JUDGE:
            return self._verdicts()
        if field.kind == "text":
            return self.texts(field.name)
        values, codes = self._uncoded(field.name)
        numbers = numbers_of(values)[codes]
        if field.kind == "positive":
            self.refuse(
                (numbers < 0) | (numbers > 1e30),  # so that sums of squares stay finite
                "bad_field",
                lambda row: (
                    f"{field.name} {reprlib.repr(values[codes[row]])} is not a number "
                    "from 0 to 1e30"
                ),
            )
            return numbers.clip(min=1e-30)  # which weighs nothing, and can still be divided by
        return numbers

    def texts(self, field: str) -> Encoded:
        names, codes = self._names(field)
        return Encoded([name or None for name in names], codes)

    def _verdicts(self) -> Encoded:
        """Renames them as classes are. One that is unreadable is none, and its event counts."""
        names, codes = self._names(JUDGE, needed=False)
        renamed, ignored = renaming(self._events), self._events.ignore_labels
        names = ["" if {n, renamed.get(n)} & {*ignored} else renamed.get(n, n) for n in names]
        if rest := the_rest(self._events):
            names = [name if name in ("", positive_name(self._events)) else rest for name in names]
        return Encoded([name or None for name in names], codes)

    def _code_classes(self) -> None:
        """Encodes predictions and labels together, so that each of many names is checked once."""
        predictions, labels = self._columns.get("prediction"), self._columns.get("label")
        if not (isinstance(predictions, list) and isinstance(labels, list) and labels):
            return
        if type(predictions[0]) is type(labels[0]) is str:
            values, codes = encoded(predictions + labels)
            self._columns["prediction"] = Encoded(values, codes[: len(predictions)])
            self._columns["label"] = Encoded(values, codes[len(predictions) :])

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
        is_answer = self._events.match_classes and field in ("prediction", JUDGE)
        return sys.maxsize if is_set or is_answer else self._limits.name_length

    def _convert(
        self, field: str, convert: Callable[[Any], _T], instead: _T, needed: bool = True
    ) -> tuple[list[_T], Ints]:
        """Converts each distinct value. One that is refused becomes `instead`."""
        values, codes = self._coded(field)
        results, refusals = [], {}
        for index, value in enumerate(values):
            try:
                results.append(convert(value))
            except Refused as refusal:
                results.append(instead)
                refusals[index] = refusal.reason, refusal.detail
        if refusals and needed:
            for row in (np.isin(codes, list(refusals)) & self.usable).nonzero()[0].tolist():
                reason, detail = refusals[int(codes[row])]
                if values[codes[row]] == ():  # which is what `encoded` makes of a list or an object
                    detail = self._structure(field, row)
                self._reject(row, reason, detail)
        return results, codes

    def _structure(self, field: str, row: int) -> str:
        """Describes the list or object that this row has in place of a name."""
        column, path = self._raw.columns[field], self._events.fields.get(field, field)
        value = column.values[column.codes[row]] if isinstance(column, Encoded) else column[row]
        path = path[1:-1] if path[0] == '"' and path[1:-1].isidentifier() else path
        return not_a_name(field, f"{path}[0]" if self._raw.was_split else path, value)

    def _coded(self, field: str) -> Encoded:
        column = self._columns.get(field, self._absent)
        if not isinstance(column, Encoded):
            column = self._columns[field] = encoded(column)
        return column

    def _uncoded(self, field: str) -> Encoded:
        """Returns a column whose values seldom repeat, without looking for the distinct ones."""
        column = self._columns.get(field) or self._coded(field)
        return column if isinstance(column, Encoded) else Encoded(column, np.arange(len(column)))

    def _reject(self, row: int, reason: str, detail: str) -> None:
        self.usable[row] = False
        self.rejects.append(Reject(int(self.origin[row]), reason, detail))


def build_batch(
    raw: RawFields,
    config: Config,
    events: Events,
    now: int | None = None,
    record_times: Callable[[], Sequence[int]] | None = None,
    seen: Counter[str] | None = None,
) -> Decoded:
    """Returns the usable rows as a batch, and the rejects in the order of their origins.

    With no `now`, as for a file, no time is in the future and a missing one is 0. The shapes of
    lists, which the batch no longer shows, are counted into `seen`.
    """
    limits, matching = config.limits, matches_ids(config)
    seen = Counter() if seen is None else seen
    if events.missing:
        raw = _without_missing(raw, events.missing, events.vector_fields())
    chooses = not events.multilabel and bool(scored_fields(events))
    if events.multilabel:
        raw = read_sets(raw, events, limits, seen, spelling=matching)
    elif chooses:
        raw = choose_classes(raw, events, limits, seen, from_file=now is None)
    elif events.match_classes:
        raw = objects_as_text(objects_as_text(raw, "prediction"), JUDGE)
    checker = FieldChecker(raw, limits, events)
    if not (events.multilabel or chooses) and checker.has_lists():
        checker = FieldChecker(split_lists(raw, limits, seen), limits, events)
    if events.ignore_labels and not events.multilabel:
        ignored = checker.usable & checker.ignored()
        seen["skipped"] += int(ignored.sum())
        checker.usable &= ~ignored
    classes, predicted, actual = checker.classes()
    segments, segment = checker.segments()
    count = checker.counts()
    time, timed, record_time = checker.times(now, record_times, always=matching)
    ids = checker.ids(needed=matching) if matching or events.examples else []
    batch = Batch(
        segments=segments,
        classes=classes,
        segment=segment,
        predicted=predicted,
        actual=actual,
        count=count,
        time=time,
        timed=timed,
        origin=checker.origin,
        extra=_extra(checker, events, raw.extra, ids),
        id=np.array(ids, object) if matching else None,
        deleted=checker.deletions() if matching else None,
        record_time=record_time if matching else None,
        offset=np.zeros(len(time), np.int64) if matching else None,
    )
    if events.no_prediction != "reject":
        batch = _with_abstentions(batch, checker, events, seen, joining=bool(config.join))
    if events.match_classes:
        _check_undeclared(checker, batch, config)
        batch = match_verdicts(batch, config, events)
    if config.join:
        _check_for_join(checker, batch)
    else:
        checker.refuse(batch.predicted == NO_CLASS, "no_prediction", "no prediction")
        if not config.counts_unlabelled:
            checker.refuse(batch.actual == NO_CLASS, "no_label", "no label")
    keep = checker.usable & (count > 0)
    batch = batch if keep.all() else batch.take(keep)
    if events.match_classes:
        batch = match_predictions(batch, config, events, seen)
    return Decoded(batch, sorted(checker.rejects))


def _extra(
    checker: FieldChecker, events: Events, scores: dict[str, Column], ids: list[str]
) -> dict[str, Column]:
    extra = scores | {field.name: checker.extra(field) for field in events.extra_fields()}
    if "score" in extra and "score_of" not in extra and (positive := positive_name(events)):
        extra["score_of"] = Encoded([None, positive], 1 - np.isnan(extra["score"]))
    extra |= {ATTRIBUTE + name: checker.texts(name) for name in events.attribute_names()}
    if events.examples:
        given = ids if all(ids) else [each or None for each in ids]
        extra["example_id"] = Encoded(given, np.arange(len(ids)))
    return extra


def _with_abstentions(
    batch: Batch, checker: FieldChecker, events: Events, seen: Counter[str], *, joining: bool
) -> Batch:
    """Makes an empty prediction the empty set. In a join, a label on its own stays that."""
    absent = (batch.predicted == NO_CLASS) & checker.usable
    if not absent.any():
        return batch
    if joining and batch.deleted is not None:
        absent &= (batch.actual == NO_CLASS) & ~batch.deleted
        absent &= ~(batch.judged & checker.keyless())
    if events.no_prediction == "auto":
        absent &= ~checker.keyless() & (joining | (batch.actual != NO_CLASS) | batch.judged)
    if not absent.any():
        return batch
    seen["unanswered"] += int(batch.count[absent].sum())
    classes = batch.classes if EMPTY_SET in batch.classes else [*batch.classes, EMPTY_SET]
    predicted = np.where(absent, classes.index(EMPTY_SET), batch.predicted)
    return replace(batch, classes=classes, predicted=predicted)


def _check_undeclared(checker: FieldChecker, batch: Batch, config: Config) -> None:
    """A model with no classes to match keeps its answers as names, which have a limit."""
    longest = config.limits.name_length
    undeclared = np.array([not config.model(each.model).classes for each in batch.segments], bool)
    long = np.array([*(len(name) > longest for name in batch.classes), False])
    detail = (
        f"the prediction is over limits.name_length ({longest:,}), and its model has no classes"
    )
    checker.refuse(undeclared[batch.segment] & long[batch.predicted], "name_too_long", detail)


def _check_for_join(checker: FieldChecker, batch: Batch) -> None:
    """Rejects the rows that a join could do nothing with."""
    assert batch.id is not None and batch.deleted is not None
    unpredicted, unlabelled = batch.predicted == NO_CLASS, batch.actual == NO_CLASS
    neither = unpredicted & unlabelled & ~batch.deleted & ~batch.judged
    checker.refuse(neither, "no_prediction", "neither a prediction nor a label")
    nameless = (unpredicted | unlabelled | batch.deleted) & (batch.id == "")
    checker.refuse(nameless, "no_id", "a prediction or label on its own needs an id")
    checker.refuse(
        unpredicted & (batch.count > 1),
        "bad_count",
        lambda row: (
            f"a label on its own has the count {batch.count[row]:,}, but takes its prediction's; "
            "leave it out, or map fields.count to `null` for labels"
        ),
    )


def _without_missing(raw: RawFields, texts: Iterable[str], vectors: list[str]) -> RawFields:
    """Replaces the values that mean none, such as NA, by None.

    A number is matched by its text, as a class is, so -100, -100.0 and "-100" are alike.
    """
    gaps: set[Any] = set(texts)
    numbers = {text: number_of(text) for text in gaps}
    gaps |= {n for text, n in numbers.items() if str(n) in (text, f"{text}.0")}

    def blanked(values: list[Any], *, batches: bool) -> list[Any]:
        return [
            blanked(v, batches=False)
            if batches and type(v) is list
            else (None if type(v) in (str, int, float) and v in gaps else v)
            for v in values
        ]

    columns = dict(raw.columns)
    for name in columns.keys() - {"count", "class_names"}:
        column, batches = columns[name], name not in vectors
        if isinstance(column, Encoded):
            columns[name] = Encoded(blanked(column.values, batches=batches), column.codes)
        else:
            columns[name] = blanked(column, batches=batches)
    return replace(raw, columns=columns)
