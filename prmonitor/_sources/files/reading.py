"""How one file is to be read: the config's mapping, with the flags laid over it."""

import dataclasses
import json
import zlib
from collections.abc import Mapping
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
from prmonitor._events.fields import CLASS_FIELDS, PLAIN_FIELDS
from prmonitor._sources.files.columns import find_columns
from prmonitor._sources.files.content import Content, Grid, Options
from prmonitor._sources.files.dates import time_format
from prmonitor._sources.files.taken import Taken

_NOTHING = "`null`"


@dataclass(frozen=True)
class Reading:
    config: Config
    events: Events
    options: Options
    timed: bool  # whether every event needs a time
    taken: Taken = dataclasses.field(default_factory=Taken)

    @classmethod
    def of(
        cls, path: str, config: Config, options: Options, *, timed: bool, taken: Taken | None = None
    ) -> Self:
        """A dump of a topic is mapped as that topic is, but is never framed."""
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
        if options.side == "label":  # whose rows are no predictions that were left empty
            events = replace(events, no_prediction="reject")
        if options.by_position:
            events = replace(events, fields=events.fields | {"id": "'row'"})  # see `Positions`
            columns = {field: name for field, name in options.columns.items() if field != "id"}
            options = dataclasses.replace(options, columns=columns)
        return cls(config, events, options, timed, taken or Taken())

    @cached_property
    def fields(self) -> list[str]:
        timed = self.timed or matches_ids(self.config) or "timestamp" in self.events.attributes
        timed |= self.events.examples
        return [f for f in fields_read(self.config, self.events) if timed or f != "timestamp"]

    @cached_property
    def expressions(self) -> dict[str, Expression]:
        """Of the fields that no flag names."""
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
        # The halves of a join come from two systems, so a flag may suit only one of them.
        for field in ("id", "timestamp") if self.config.join else ():
            lacking = columns.get(field) and not find_columns(names, [field], columns)
            if lacking and find_columns(names, [field], {}):
                del columns[field]
        options = dataclasses.replace(self.options, columns=columns)
        return dataclasses.replace(self, events=events, options=options)

    def mapping(self, keys: Mapping[str, str], times: list[Any]) -> Events:
        """For messages, given the keys that were found and a sample of their times."""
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
    """A preset that maps one side, and says nothing of the other, is for that side alone."""
    own, *others = (events.fields.get(f) for f in sorted(CLASS_FIELDS, key=lambda f: f != side))
    return own != _NOTHING and (own is not None or others[0] in (None, _NOTHING))


def _without_preset(events: Events) -> Events:
    own = {f: text for f, text in events.fields.items() if f not in PLAIN_FIELDS or text == "'row'"}
    own.pop("class_names", None)
    return replace(events, preset=None, root=None, where=None, fields=own, time=Time())


def _group_name(column: str) -> str:
    """A column may be called anything, but a group's name must do for a Prometheus label."""
    name = label_name(column)
    try:
        return Events(group_by=(name if name not in PLAIN_FIELDS else "",)).group_by[0]
    except ValueError:
        return f"group_{name or zlib.crc32(ascii(column).encode())}"
