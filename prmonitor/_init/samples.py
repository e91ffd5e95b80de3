"""Some messages of a file, a topic or a table, and their values as columns."""

import json
import re
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from importlib.util import find_spec
from itertools import islice
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec

from prmonitor._config.schema import Limits
from prmonitor._decode.messages import Messages, Parsed
from prmonitor._errors import InputError
from prmonitor._events.columns import values_of
from prmonitor._sources.files.cells import guess_values
from prmonitor._sources.files.content import Documents, ReadOptions
from prmonitor._sources.files.inputs import naming_file, open_content
from prmonitor._sources.kafka import Kafka, KafkaTrouble
from prmonitor._sources.kafka.source import last_messages
from prmonitor._sources.sql import Sql, SqlTrouble

_T = TypeVar("_T")
_ROWS, _CHUNKS, _KEYS, _DEPTH = 1000, 200, 500, 8  # the most that are looked at


class Sample(NamedTuple):
    name: str
    messages: Messages
    names: tuple[str, ...] = ()  # of a table's columns, which an empty one has too
    key: str | None = None  # a table's primary key


def of_file(path: str, name: str) -> Sample:
    with naming_file(path), open_content(path, ReadOptions(), {}, Limits()) as (content, _):
        if isinstance(content, Documents):
            bodies = _ends(chunk.values for chunk in content.chunks)
            return Sample(name, Messages(bodies))
        chunks = content.read(range(len(content.names)))
        rows = _ends(list(zip(*map(values_of, c.columns), strict=True)) for c in chunks)
    columns = [list(column) for column in zip(*rows, strict=True)]
    if not content.typed:
        columns = [guess_values(column, content) for column in columns]
    named = (dict(zip(content.names, row, strict=True)) for row in zip(*columns, strict=True))
    return Sample(name, Messages([Parsed(msgspec.to_builtins(row)) for row in named]))


def _ends(chunks: Iterator[list[_T]]) -> list[_T]:
    """Returns the first rows and the last, since the labels may follow all the predictions."""
    first = next(chunks, [])
    last = deque(first[_ROWS:], _ROWS)
    for chunk in islice(chunks, _CHUNKS if len(first) < 50_000 else 5):
        last.extend(chunk)
    return [*first[:_ROWS], *last]


def of_topic(brokers: list[str], topic: str) -> Sample:
    try:
        parts = last_messages(Kafka(tuple(brokers)), topic, _ROWS // 2)
    except KafkaTrouble as trouble:
        advice = "To write the config without Kafka, give a file of its messages too"
        raise InputError(f"cannot read {topic}: {trouble}. {advice}") from None
    fetched = [part.messages for part in parts]
    keys = [key for each in fetched if each.keys for key in each.keys()]  # noqa: SIM118
    headers = [own for each in fetched if each.headers for own in each.headers()]
    values = [value for each in fetched for value in each.values]
    return Sample(topic, Messages(values, keys=lambda: keys, headers=lambda: headers))


def of_table(url: str, table: str) -> Sample:
    if not find_spec("sqlalchemy"):
        raise InputError("--sql needs SQLAlchemy; in a clone, run: pip install '.[sql]'")
    from prmonitor._sources.sql.reader import SqlReader

    reader = SqlReader(Sql(name=table, url=url, table=table, cursor=""))
    try:
        with reader.connected():
            names = reader.readable()
            rows = reader.some_rows(names, 2 * _ROWS).rows
            return Sample(table, Messages(rows), tuple(names), reader.primary_key())
    except SqlTrouble as trouble:
        raise InputError(f"cannot read {table}: {trouble}") from None


@dataclass(eq=False)
class Column:
    """What each event holds at one place, however deep."""

    path: str  # in JMESPath
    keys: tuple[str, ...]
    values: list[Any]

    @cached_property
    def words(self) -> list[str]:
        text = re.sub("(?<=[a-z])(?=[A-Z])", " ", " ".join(self.keys)).lower()
        return re.findall(r"[^\W_]+", text) or [text]

    def says(self, words: set[str]) -> bool:
        return not words.isdisjoint(self.words)

    @cached_property
    def given(self) -> list[Any]:
        return [value for value in self.values if value not in (None, "")]

    @cached_property
    def distinct(self) -> set[str]:
        return set(map(str, self.given))

    @cached_property
    def kind(self) -> Literal["name", "names", "vector", "number"]:
        """Whole numbers are names. Lists of them are vectors only if all are one-hot."""
        lists = [list(v.values()) if type(v) is dict else v for v in self.given if _is_nested(v)]
        if not lists:
            return "number" if any(map(_is_fraction, self.given)) else "name"
        one_hot = all(each.count(0) == len(each) - 1 > 0 and 1 in each for each in lists)
        scores = any(_is_fraction(v) or type(v) is list for each in lists for v in each)
        return "vector" if one_hot or scores else "names"


def columns_of(values: list[Any], path: str = "", keys: tuple[str, ...] = ()) -> Iterator[Column]:
    """Looks into objects, the first object of a list, and JSON that is held as text."""
    if all(v in (None, "") or (type(v) is str and v[0] in "{[") for v in values):
        with suppress(ValueError, RecursionError):
            values = [json.loads(value) if value else None for value in values]
            path = f"from_json({path})" if any(values) else path
    if any(type(v) is list and v and type(v[0]) is dict for v in values):
        path, values = f"{path}[0]", [v[0] if type(v) is list and v else None for v in values]
    objects = [value for value in values if type(value) is dict]
    if path and (not objects or all(map(_is_distribution, objects))):
        yield Column(path, keys, values)
    elif len(keys) < _DEPTH:
        for key, _ in Counter(key for each in objects for key in each).most_common(_KEYS):
            if key.strip() and not re.search("[\ud800-\udfff]", key):
                plain = key.isascii() and key.isidentifier()
                step = key if plain else json.dumps(key, ensure_ascii=False)
                inner = [value.get(key) if type(value) is dict else None for value in values]
                yield from columns_of(inner, f"{path}.{step}" if path else step, (*keys, key))


def _is_nested(value: Any) -> bool:
    return type(value) in (list, dict)


def _is_fraction(value: Any) -> bool:
    return type(value) is float and value % 1 > 0


def _is_distribution(scores: dict[str, Any]) -> bool:
    numbers = [
        score for score in scores.values() if type(score) in (int, float) and 0 <= score <= 1
    ]
    return len(numbers) == len(scores) > 1 and abs(sum(numbers) - 1) < 0.02
