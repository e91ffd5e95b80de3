"""Decides how each file is read: which column or key holds each field."""

import dataclasses
import json
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from msgspec.structs import replace

from prmonitor._config.events import Events, Time, label_name
from prmonitor._config.expressions import Expression, parse_expression
from prmonitor._config.schema import Config
from prmonitor._decode.build import fields_read, matches_ids
from prmonitor._errors import InputError
from prmonitor._events.fields import CLASS_FIELDS, PLAIN_FIELDS, flags
from prmonitor._sources.files.class_columns import as_vectors, matching
from prmonitor._sources.files.columns import LIKE_AN_ID, candidates, find_columns, listed
from prmonitor._sources.files.content import Content, Grid, ReadOptions
from prmonitor._sources.files.dates import with_spelling

_NOTHING = "`null`"
OTHER_SIDE = {"prediction": "label", "label": "prediction"}


@dataclass
class ColumnsRead:
    """What was read from the files for each field, so that a report can say so."""

    columns: dict[str, list[str]] = dataclasses.field(
        default_factory=dict
    )  # by field; files may differ
    seen: Counter[str] = dataclasses.field(default_factory=Counter)  # as `Decoder.seen`
    headers: set[str] = dataclasses.field(default_factory=set)  # of tables' class columns
    other_predictions: list[str] = dataclasses.field(
        default_factory=list
    )  # columns that were passed over
    renamed: dict[str, str] = dataclasses.field(default_factory=dict)  # by `Spellings`
    multilabel: bool = False

    def add(self, columns: Mapping[str, str], names: Sequence[str]) -> None:
        for name, column in columns.items():
            if column not in self.columns.setdefault(name, []):
                self.columns[name].append(column)
        if "prediction" in columns:
            others = candidates(names, "prediction")
            self.other_predictions += [name for name in others if name not in columns.values()]

    def as_json(self) -> dict[str, str]:
        order = dict.fromkeys(
            name for name in (*CLASS_FIELDS, *self.columns) if name in self.columns
        )
        columns = {name: ", ".join(self.columns[name]) for name in order}
        if self.multilabel or self._batches:
            columns["lists"] = "sets" if self.multilabel else "batches"
        return columns

    def notes(self, chosen: Mapping[str, str]) -> Iterator[str]:
        """Describes the readings that change the figures, and that nobody asked for."""
        if "count" in self.columns and "count" not in chosen:
            yield (
                f"The column {self.columns['count'][0]!r} weights the rows: each stands for that "
                f"many events. To count each row once, give {flags()['count']} ''."
            )
        if number := self.seen["unanswered"]:
            yield (
                f"An empty prediction counts as a miss, and the input has {number:,}. To leave "
                "those out, give --no-prediction reject."
            )
        if number := self.seen["skipped"]:
            yield f"`where` or an ignored label skipped {number:,} of the rows."
        if self.seen["spreadsheet dates"]:
            yield (
                "The times were read as a spreadsheet's dates. If they are seconds from 1970, set "
                "`events.time.unit: s` in a config."
            )
        if self.seen["logits"]:
            yield (
                "The scores were read as logits, and turned into probabilities by softmax. If they "
                "are margins or votes, give --softmax never."
            )
        for old, new in list(self.renamed.items())[:2]:
            yield f"The class {old!r} was read as {new!r}, which is how the other side spells it."
        if self._batches:
            yield (
                "Lists were read as batches, one event for each item. If a list is one event's "
                "set of classes, give --multilabel; if it is one-hot or scores, --argmax."
            )

    @property
    def _batches(self) -> bool:
        return not self.multilabel and any(self.seen[f"{name} lists"] for name in CLASS_FIELDS)


@dataclass(frozen=True)
class ReadPlan:
    """How one file is to be read: the config's mapping, with the flags laid over it."""

    config: Config
    events: Events
    options: ReadOptions
    timed: bool  # whether every event needs a time
    taken: ColumnsRead = dataclasses.field(default_factory=ColumnsRead)
    class_columns: tuple[str, ...] = ()  # those that the patterns matched

    @classmethod
    def of(
        cls,
        path: str,
        config: Config,
        options: ReadOptions,
        *,
        timed: bool,
        taken: ColumnsRead | None = None,
    ) -> Self:
        """A file that is named after a topic takes that topic's mapping, without its framing."""
        topics = config.topics
        named = [t for t in topics if len(topics) == 1 or Path(path).name.startswith(f"{t.name}.")]
        events = max(named, key=lambda topic: len(topic.name)) if named else config.events
        attributes = {name: name for name in options.attributes if name not in PLAIN_FIELDS}
        groups = {_group_name(column): column for column in options.group_by}
        group_by = tuple(groups) or events.group_by
        events = replace(events, registry=None, protobuf=None, group_by=group_by)
        options = dataclasses.replace(options, columns={**attributes, **options.columns, **groups})
        events = replace(events, missing=(*events.missing, *options.missing))
        if options.side and events.preset and not _gives(events, options.side):
            events = _without_preset(events)
        if options.side == "label" or options.mixed:  # a label's row is not an empty prediction
            events = replace(events, no_prediction="reject")
        if options.by_position:
            events = replace(events, fields=events.fields | {"id": "'row'"})  # see `PositionIds`
            columns = {field: name for field, name in options.columns.items() if field != "id"}
            options = dataclasses.replace(options, columns=columns)
        return cls(config, events, options, timed, taken or ColumnsRead())

    @cached_property
    def fields(self) -> list[str]:
        """The fields to read. Times are left out unless something uses them."""
        timed = self.timed or matches_ids(self.config) or self.events.examples
        timed = timed or "timestamp" in (*self.events.attributes, *self.options.columns)
        return [f for f in fields_read(self.config, self.events) if timed or f != "timestamp"]

    @cached_property
    def expressions(self) -> dict[str, Expression]:
        """The expression of each field that no flag names."""
        texts = self.events.expressions()
        return {f: parse_expression(texts[f]) for f in texts if f not in self.options.columns}

    @cached_property
    def chosen(self) -> Mapping[str, str]:
        """By field, the column or expression that the user gave."""
        own = [name for name in self.events.attributes if name not in PLAIN_FIELDS]
        given = {field: field for field in (*self.events.group_by, *own)} | self.events.fields
        for field, expression in self.expressions.items():
            if field in given and expression.routes:
                given[field] = ".".join(expression.routes[0])
        return given | dict(self.options.columns)

    def for_content(self, content: Content) -> Self:
        """Returns the plan adjusted to the columns that the file turns out to have."""
        names, columns, events = content.names, dict(self.options.columns), self.events
        if isinstance(content, Grid) and events.preset and self.options.side:
            events = _without_preset(events)
        if isinstance(content, Grid) and (first := content.first_row):
            # The names that were given for a header still choose columns, once it is a row.
            for field, name in columns.items():
                if name in first and name.isidentifier():
                    columns[field] = names[first.index(name)]
            if len(names) == 2 and not self.options.side and not self.chosen.keys() & CLASS_FIELDS:
                columns |= dict(zip(CLASS_FIELDS, names, strict=True))
        if isinstance(content, Grid) and content.typed:  # a flag may be a path into a struct
            for field, name in list(columns.items()):
                if "." in name and name not in names and name.partition(".")[0] in names:
                    events = replace(events, fields=events.fields | {field: columns.pop(field)})
        # Predictions and labels come from two systems, so a flag may suit only one of them.
        for field in ("id", "timestamp") if self.config.join else ():
            if "," in (given := columns.get(field, "")) and given not in names:
                own = (n for n in given.split(",") if find_columns(names, [field], {field: n}))
                columns[field] = next(own, given)
            lacking = columns.get(field) and not find_columns(names, [field], columns)
            if lacking and find_columns(names, [field], {}):
                del columns[field]
        options = dataclasses.replace(self.options, columns=columns)
        plan = dataclasses.replace(self, events=events, options=options)
        return plan._with_class_columns(names) if options.class_columns else plan

    def _with_class_columns(self, names: Sequence[str]) -> Self:
        """Maps each field that has a pattern to a vector of the columns that match it."""
        patterns, side, events = self.options.class_columns, self.options.side, self.events
        if side:  # a file's own pattern, or else the one that both files follow
            patterns = {side: patterns.get(side) or patterns[OTHER_SIDE[side]]}
        taken = {*self.chosen.values(), *(n for f in PLAIN_FIELDS for n in candidates(names, f))}
        spare = [name for name in names if name not in taken and not LIKE_AN_ID.search(name)]
        found = {field: matching(pattern, spare) for field, pattern in patterns.items()}
        found = {field: columns for field, columns in found.items() if len(columns) > 1}
        # A file of labels alone has no scores, and a reference may have plain classes.
        is_plain = find_columns(names, patterns, self.chosen)
        for field in patterns.keys() - found.keys() - is_plain.keys():
            if not self.config.join or (side and field in self.options.class_columns):
                problem = f"{patterns[field]!r} does not match two columns of {listed(names)}"
                raise InputError(f"--class-columns: {problem}")
        if not found:
            return self
        matched = tuple(name for columns in found.values() for name in columns.values())
        return dataclasses.replace(self, events=as_vectors(events, found), class_columns=matched)

    def mapping(self, keys: Mapping[str, str], times: list[Any]) -> Events:
        """Returns the mapping for a decoder, given the keys found and a sample of times."""
        paths = self.events.fields | {f: p or _NOTHING for f, p in self.options.columns.items()}
        paths |= {field: json.dumps(key) for field, key in keys.items()}
        for field in PLAIN_FIELDS:
            is_a_class = field not in paths and field in map(keys.get, CLASS_FIELDS)
            if is_a_class or field not in self.fields:
                paths[field] = _NOTHING
        return replace(self.with_time_format(times), fields=paths)

    def with_time_format(self, sample: list[Any]) -> Events:
        given = self.events.time
        try:
            time = replace(given, format=self.options.time_format or given.format)
        except ValueError as error:
            raise InputError(f"--time-format: {error}") from None
        time = with_spelling(time, sample)
        self.taken.seen["spreadsheet dates"] += time.unit != given.unit
        return replace(self.events, time=time)


def _gives(events: Events, side: str) -> bool:
    """Whether the preset gives this side. One that maps only the other side does not."""
    own, other = events.fields.get(side), events.fields.get(OTHER_SIDE[side])
    return own != _NOTHING and (own is not None or other in (None, _NOTHING))


def _without_preset(events: Events) -> Events:
    own = {f: text for f, text in events.fields.items() if f not in PLAIN_FIELDS or text == "'row'"}
    own.pop("class_names", None)
    return replace(events, preset=None, root=None, where=None, fields=own, time=Time())


def _group_name(column: str) -> str:
    """Returns a name for a column's group that will do as a Prometheus label."""
    name = label_name(column)
    try:
        return Events(group_by=(name if name not in PLAIN_FIELDS else "",)).group_by[0]
    except ValueError:
        return f"group_{name or zlib.crc32(ascii(column).encode())}"
