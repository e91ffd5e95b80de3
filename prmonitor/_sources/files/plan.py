"""Decides how each file is read: which column holds each field, and how two files' rows pair."""

import dataclasses
import json
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from prmonitor._config.events import Events, Time, label_name
from prmonitor._config.expressions import Expression, parse_expression
from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded, fields_read, matches_ids
from prmonitor._errors import InputError
from prmonitor._events.columns import Encoded
from prmonitor._events.fields import CLASS_FIELDS, PLAIN_FIELDS, flags
from prmonitor._sources.files.columns import candidates, find_columns, listed, no_column
from prmonitor._sources.files.content import Content, Grid, ReadOptions
from prmonitor._sources.files.dates import time_format

_NOTHING = "`null`"
_OTHER_SIDE = {"prediction": "label", "label": "prediction"}
_LIKE_AN_ID = re.compile(r"(?:^|[\W_])(?i:id)$|[a-z](?:Id|ID)$")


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
        timed = timed or "timestamp" in self.events.attributes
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
            lacking = columns.get(field) and not find_columns(names, [field], columns)
            if lacking and find_columns(names, [field], {}):
                del columns[field]
        options = dataclasses.replace(self.options, columns=columns)
        return dataclasses.replace(self, events=events, options=options)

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
        time = self.events.time
        spelling = self.options.time_format or time.format or time_format(sample)
        try:
            return replace(self.events, time=replace(time, format=spelling))
        except ValueError as error:
            raise InputError(f"--time-format: {error}") from None


def _gives(events: Events, side: str) -> bool:
    """Whether the preset gives this side. One that maps only the other side does not."""
    own, other = events.fields.get(side), events.fields.get(_OTHER_SIDE[side])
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


def with_side_column(content: Content, plan: ReadPlan) -> ReadOptions:
    """Finds the one class column of a file of predictions, or of labels.

    It may be called anything, even by the other side's usual name.
    """
    options, names, side = plan.options, content.names, plan.options.side
    assert side
    other = _OTHER_SIDE[side]
    columns = {**options.columns, other: ""}
    if side == "label":  # which takes its prediction's count
        columns["count"] = ""
    if side not in plan.chosen and not plan.events.root:
        found = find_columns(names, [side], {}) or find_columns(names, [other], {})
        known = find_columns(names, set(PLAIN_FIELDS) - {*CLASS_FIELDS}, plan.chosen).values()
        places = [*found.values()] or [
            place
            for place, name in enumerate(names)
            if name and place not in known and not _LIKE_AN_ID.search(name)
        ]
        if len(places) != 1:
            raise no_column(side, names, plan.chosen)
        columns[side] = names[places[0]]
    elif isinstance(content, Grid) and side in columns and not find_columns(names, [side], columns):
        raise no_column(side, names, columns)
    return dataclasses.replace(options, columns=columns)


def with_pairing(contents: Sequence[Content], plans: Sequence[ReadPlan]) -> list[ReadOptions]:
    """Decides how the rows of two files pair, and returns the options for each.

    They pair by id if both have one, and by position only if they share no column that may be an
    id.
    """
    options = [plan.options for plan in plans]
    wanted = options[0].columns.get("id")
    if wanted or (wanted is None and all(map(_has_id, contents, plans))):
        return options
    unused = set.intersection(*map(_unused_columns, contents, plans))
    shared = [name for name in contents[0].names if name in unused]
    if wanted == "" or not shared:
        return [dataclasses.replace(each, by_position=True) for each in options]
    if len(ids := [name for name in shared if _LIKE_AN_ID.search(name)]) != 1 or len(shared) > 1:
        raise InputError(
            f"both files have {listed(shared)}; pair their rows with --id COLUMN, or by position "
            "with --id ''"
        )
    return [dataclasses.replace(each, columns={**each.columns, "id": ids[0]}) for each in options]


def _has_id(content: Content, plan: ReadPlan) -> bool:
    mapped = plan.events.root or "id" in plan.chosen
    return bool(mapped or find_columns(content.names, ["id"], plan.chosen))


def _unused_columns(content: Content, plan: ReadPlan) -> set[str]:
    names = content.names
    used = find_columns(names, plan.fields, plan.chosen).values()
    return set(names) - {""} - {names[at] for at in used}


class PositionIds:
    """Gives each row its position as its id. A rejected row keeps its position."""

    def __init__(self, content: Content) -> None:
        self.rows = 0
        # In a single column, a blank line is a row with no value.
        self._start: int | None = None
        if isinstance(content, Grid) and len(content.names) == 1:
            self._start = content.start

    def number(self, decoded: Decoded) -> Decoded:
        batch, rejects = decoded
        lines = np.append(batch.origin, np.array([each.origin for each in rejects], np.int64))
        if self._start is None:
            places = self.rows + 1 + lines.argsort(kind="stable").argsort()
        else:
            places = lines - self._start
        self.rows = int(places.max(initial=self.rows))
        ids = places[: len(batch)].astype(str).astype(object)
        extra = dict(batch.extra)
        if "example_id" in extra:
            extra["example_id"] = Encoded(ids.tolist(), np.arange(len(ids)))
        return Decoded(dataclasses.replace(batch, id=ids, extra=extra), rejects)
