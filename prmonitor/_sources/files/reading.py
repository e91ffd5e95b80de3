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

from prmonitor._config.events import Events, label_name
from prmonitor._config.expressions import Expression, parse_expression
from prmonitor._config.schema import Config
from prmonitor._decode.build import fields_read, matches_ids
from prmonitor._errors import InputError
from prmonitor._events.fields import CLASS_FIELDS, PLAIN_FIELDS
from prmonitor._sources.files.columns import find_columns
from prmonitor._sources.files.content import Options
from prmonitor._sources.files.dates import time_format

_NOTHING = "`null`"


@dataclass(frozen=True)
class Reading:
    config: Config
    events: Events
    options: Options
    timed: bool  # whether every event needs a time

    @classmethod
    def of(cls, path: str, config: Config, options: Options, *, timed: bool) -> Self:
        """A dump of a topic is mapped as that topic is, but is never framed."""
        topics = config.kafka.topics if config.kafka else ()
        named = [t for t in topics if len(topics) == 1 or Path(path).name.startswith(f"{t.name}.")]
        events = max(named, key=lambda topic: len(topic.name)) if named else config.events
        attributes = {name: name for name in options.attributes if name not in PLAIN_FIELDS}
        groups = {_group_name(column): column for column in options.group_by}
        events = replace(events, registry=None, group_by=tuple(groups) or events.group_by)
        options = dataclasses.replace(options, columns={**attributes, **options.columns, **groups})
        return cls(config, events, options, timed)

    @cached_property
    def fields(self) -> list[str]:
        timed = self.timed or matches_ids(self.config) or "timestamp" in self.events.attributes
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

    def for_columns(self, names: list[str]) -> Self:
        """The halves of a join come from two systems, so a flag may suit only one of them."""
        columns = dict(self.options.columns)
        for field in ("id", "timestamp") if self.config.join else ():
            lacking = columns.get(field) and not find_columns(names, [field], columns)
            if lacking and find_columns(names, [field], {}):
                del columns[field]
        return dataclasses.replace(self, options=dataclasses.replace(self.options, columns=columns))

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


def _group_name(column: str) -> str:
    """A column may be called anything, but a group's name must do for a Prometheus label."""
    name = label_name(column)
    try:
        return Events(group_by=(name if name not in PLAIN_FIELDS else "",)).group_by[0]
    except ValueError:
        return f"group_{name or zlib.crc32(ascii(column).encode())}"
