"""What the reader of a format is told, and what it makes of a file."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TextIO

from prmonitor._events.batch import Reject
from prmonitor._events.columns import Encoded, Ints, values_of

TOP = 50  # rows, or messages
_BLOCK = 2**18  # characters
_FIRST_BLOCK = 2**20  # larger, since keys and the spelling of times are learned from it
NOT_TEXT = "is not valid text; give the file's encoding, as in --encoding cp1252 or cp932"


@dataclass(frozen=True)
class ReadOptions:
    """How the flags of a command ask for its files to be read."""

    columns: Mapping[str, str] = field(default_factory=dict)  # by field; "" for none
    group_by: tuple[str, ...] = ()
    attributes: tuple[str, ...] = ()
    class_columns: Mapping[str, str] = field(default_factory=dict)  # a pattern, by field
    encoding: str | None = None
    sheet: str | None = None
    time_format: str | None = None
    missing: frozenset[str] = frozenset()  # beside those of the config
    header: bool = True  # else the columns are called 1, 2, 3
    optional: frozenset[str] = frozenset()  # fields that the file need not have
    side: str | None = None  # "prediction" or "label", if the file is to give only that
    mixed: bool = False  # whether the file gives the other side too, in rows of their own
    empty_rows: bool = False  # whether a row of two empty cells is an event
    by_position: bool = False  # whether a row's place is its id


def numbered(width: int) -> list[str]:
    return [str(place + 1) for place in range(width)]


class Chunk(NamedTuple):
    """Some rows of a grid, as the columns that were asked for."""

    columns: Sequence[list[Any] | Encoded]
    lines: Ints
    rejects: list[Reject]
    last_row_start: str = ""  # the last row's first cell, which may say that the row holds totals


@dataclass(frozen=True)
class Grid:
    """A file of named columns."""

    names: list[str]
    read: Callable[[Sequence[int]], Iterator[Chunk]]  # the columns at these places
    unit: str = "line"
    typed: bool = False  # whether a text is surely a text, and not how a number was written
    start: int = 0  # the number of the line before the first row
    first_row: Sequence[str] = ()  # only if there is no header
    delimiter: str = ""
    top: Sequence[Sequence[str]] | None = None  # the first rows, if `read` works only once


class DocumentChunk(NamedTuple):
    """Some JSON messages, and the line on which each starts."""

    values: list[bytes]
    lines: Ints


@dataclass(frozen=True)
class Documents:
    """A file of JSON messages."""

    sample: list[dict[str, Any]]
    chunks: Iterator[DocumentChunk]
    unit: str = "line"

    @property
    def names(self) -> list[str]:
        return list(dict.fromkeys(key for document in self.sample for key in document))


Content = Grid | Documents


def first_values(content: Content, place: int) -> list[Any]:
    """Returns the start of a column or a key's values, and leaves the file to be read."""
    if isinstance(content, Documents):
        name = content.names[place]
        return [document.get(name) for document in content.sample[:TOP]]
    if content.top is not None:
        return [row[place] for row in content.top if place < len(row) and any(row)]
    chunk = next(content.read([place]), None)
    return values_of(chunk.columns[0])[:TOP] if chunk else []


class TextBlocks:
    """Reads a text file in blocks of whole lines, so that memory does not grow with the file.

    `head` is the first block, to look at before reading. It is empty if the file is blank.
    """

    def __init__(self, stream: TextIO, longest: int) -> None:
        self.longest = longest
        self._stream = stream
        self._ahead = ""
        self.head = self._ahead = self.block(_FIRST_BLOCK).removeprefix("\ufeff")
        if self.head.isspace() and len(self.head) < _FIRST_BLOCK:
            self.head = ""

    def block(self, size: int = _BLOCK) -> str:
        """Returns the next block, or "" at the end. Only an overlong line is left unfinished."""
        block, self._ahead = self._ahead, ""
        return block or self._stream.read(size) + self._stream.readline(self.longest + 1)

    def lines(self) -> str:
        """Returns a block in which every line has its end. An overlong line is cut short."""
        rest = block = self.block()
        while rest and not rest.endswith("\n"):
            rest = self._stream.readline(_BLOCK)
        return block if block.endswith("\n") or not block else block + "\n"

    def line(self) -> str:
        return self._stream.readline(self.longest + 1)
