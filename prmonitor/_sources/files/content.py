"""What a reader is told, and what it makes of a file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from prmonitor._events.batch import Reject
from prmonitor._events.columns import Encoded, Ints


@dataclass(frozen=True)
class Options:
    columns: Mapping[str, str] = field(default_factory=dict)  # by field; "" for none
    group_by: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    encoding: str | None = None
    sheet: str | None = None
    time_format: str | None = None
    missing: frozenset[str] = frozenset()  # beside those of the config
    header: bool = True  # else the columns are called 1, 2, 3
    optional: frozenset[str] = frozenset()  # fields that the file need not have
    side: str | None = None  # "prediction" or "label", if the file is to give only that
    empty_rows: bool = False  # whether a row of two empty cells is an event
    by_position: bool = False  # whether a row's place is its id


def numbered(width: int) -> list[str]:
    return [str(place + 1) for place in range(width)]


class Rows(NamedTuple):
    columns: list[list[Any] | Encoded]
    lines: Ints
    rejects: list[Reject]
    corner: str = ""  # the last row's first cell, which may say that the row holds totals


@dataclass(frozen=True)
class Grid:
    """A file of named columns."""

    names: list[str]
    read: Callable[[Sequence[int]], Iterator[Rows]]  # the columns at these places
    unit: str = "line"
    typed: bool = False  # whether a text is surely a text, and not how a number was written
    start: int = 0  # the number of the line before the first row
    first_row: Sequence[str] = ()  # only if there is no header


class Bodies(NamedTuple):
    values: list[bytes]
    lines: Ints


@dataclass(frozen=True)
class Documents:
    """A file of JSON messages."""

    sample: list[dict[str, Any]]
    chunks: Iterator[Bodies]
    unit: str = "line"

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(key for document in self.sample for key in document))


Content = Grid | Documents
