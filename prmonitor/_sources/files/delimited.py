"""Reads CSV and its kin, whose cells are separated by commas, semicolons, tabs, bars or spaces."""

import csv
import io
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice
from operator import itemgetter

import numpy as np
from numpy.typing import NDArray

from prmonitor._events.batch import Reject
from prmonitor._events.columns import Encoded, encoded
from prmonitor._sources.files.columns import HEADER_WITHIN, find_header
from prmonitor._sources.files.content import Chunk, Grid, ReadOptions, TextBlocks, numbered

_DELIMITERS = ",;\t|"
_WORD = 8
_LONGEST_CELL = 128  # bytes; every cell of a column is padded to its longest
_MASKS = np.tri(_LONGEST_CELL + 1, _LONGEST_CELL, -1, np.uint8)  # by length, the bytes to keep
_csv = partial(csv.reader, skipinitialspace=True)


def read_delimited(text: TextBlocks, options: ReadOptions, chosen: Mapping[str, str]) -> Grid:
    """Finds the delimiter and the header, by which delimiter gives the best header."""
    csv.field_size_limit(max(text.longest, csv.field_size_limit()))
    head = _split(text.lines())
    tops = {each: _top(head, each) for each in _DELIMITERS + " "}
    ranks = {each: find_header([row for row, _ in top], chosen) for each, top in tops.items()}
    delimiter = max(_DELIMITERS, key=lambda each: ranks[each][:2])
    # Names have spaces in them, so those separate cells only where nothing else can.
    spaced = ranks[" "].classes == 2 or not (options.header or options.side)
    delimiter = " " if spaced and ranks[delimiter].width <= 1 else delimiter
    top, place = tops[delimiter], ranks[delimiter].place
    if not options.header:
        line = next((at for at, each in enumerate(head) if not each.startswith("# ")), 0)
        first = next((row for row, end in top if end > line and row), [])
        names = numbered(max((len(row) for row, end in top if end > line), default=0))
    else:
        first, (header, line) = [], top[place] if top else ([], 0)
        names = [name.strip() for name in header]
        if head and head[line - 1].startswith("# ") and delimiter == " ":  # as numpy writes it
            del names[0]
        elif _has_row_names(head[line - 1 :], [row for row, _ in top[place + 1 :]], len(names)):
            names.insert(0, "")
    # In a file of one column, an empty row is a prediction left out or an empty set.
    alone = options.side == "prediction" or bool(options.side and options.empty_rows)
    keep = alone if len(names) == 1 else options.empty_rows and len(names) == 2
    reader = _RowReader(text, delimiter, len(names), keep_empty=keep)
    read = partial(reader.chunks, "".join(head[line:]), line)
    first, rows = [cell.strip() for cell in first], [row for row, end in top if end > line]
    return Grid(names, read, start=line, first_row=first, delimiter=delimiter, top=rows)


def _has_row_names(lines: list[str], rows: list[list[str]], width: int) -> bool:
    """Whether each row starts with a quoted name that has no header, as R writes it."""
    quoted = all(line.startswith('"') for line in lines[: len(rows) + 1])
    names = {row[0] for row in rows if len(row) == width + 1 and row[-1]}
    return quoted and len(names) == len(rows) > 0


def _top(lines: list[str], delimiter: str) -> list[tuple[list[str], int]]:
    """Returns the first rows, each with the number of its last line."""
    reader = _csv(lines, delimiter=delimiter)
    rows = []
    try:
        for row in islice(reader, HEADER_WITHIN):
            rows.append((row, reader.line_num))
    except csv.Error:
        pass
    return rows


@dataclass(frozen=True)
class _RowReader:
    """Reads the rows below the header, a block at a time, in the quickest way that suits it."""

    text: TextBlocks
    delimiter: str
    width: int  # of the header
    keep_empty: bool  # whether a row of empty cells is an event

    def chunks(self, block: str, done: int, places: Sequence[int]) -> Iterator[Chunk]:
        """Reads the columns at these places. `block` comes first, after `done` lines."""
        while block := block or self.text.lines():
            while self.width == 1 and block.endswith("\n\n"):  # at the end, those are no rows
                block = block + more if (more := self.text.lines()) else block.rstrip("\n") + "\n"
            columns = self._regular(block, places)
            if columns and (self.keep_empty or not _may_have_blank_row(columns)):
                size, last = len(columns[0].codes), block[block.rfind("\n", 0, -1) + 1 :]
                last_row_start = last.partition(self.delimiter)[0].strip('"')
                yield Chunk(columns, np.arange(size) + done + 1, [], last_row_start)
            else:
                lines = _split(block)
                yield self._irregular(lines, done, places)
                size = len(lines)
            done, block = done + size, ""

    def _regular(self, block: str, places: Sequence[int]) -> list[Encoded] | None:
        """Returns the columns if every line is one row of the header's width."""
        if columns := cut_columns(block, self.delimiter, self.width, places):
            return columns
        try:  # left to `_irregular`, a file with separators inside quotes takes 2.3 times as long
            reader = _csv(_split(block), delimiter=self.delimiter, strict=True)
            rows = list(map(tuple, reader))  # the garbage collector leaves tuples of text alone
        except csv.Error:
            return None
        if len(rows) == block.count("\n") and set(map(len, rows)) == {self.width}:
            return [encoded(list(map(itemgetter(place), rows))) for place in places]
        return None

    def _irregular(self, lines: list[str], done: int, places: Sequence[int]) -> Chunk:
        """Reads row by row, skipping blank rows and comments, and rejecting misshapen rows."""
        rows, numbers, rejects = [], [], []
        width, least = self.width, max(places) + 1
        for at, row in self._records(lines):
            problem, row = None, [""] if row == [] else row
            if row is None:
                problem = "a quote is opened and not closed"
            elif _is_blank(row) and not (self.keep_empty and len(row) == width):
                continue
            elif least <= len(row) <= width or (len(row) > width and _is_blank(row[width:])):
                rows.append(row)
                numbers.append(done + at + 1)
            elif not lines[at].startswith(("# ", "```")):
                cells = "cells" if len(row) > 1 else "cell"
                problem = f"{len(row)} {cells}, where the header has {width}"
            if problem:
                rejects.append(Reject(done + at + 1, "malformed", problem))
        columns = [list(map(itemgetter(place), rows)) for place in places]
        return Chunk(columns, np.array(numbers, np.int64), rejects, rows[-1][0] if rows else "")

    def _records(self, lines: list[str]) -> Iterator[tuple[int, list[str] | None]]:
        """Yields the index of each row's first line, and the row, or None for an open quote.

        If the last row runs on past the block, its further lines are appended to `lines`.
        """

        def feed(at: int) -> Iterator[str]:
            while at < len(lines) or (line := self.text.line()):
                if at == len(lines):
                    lines.append(line)
                yield lines[at]
                at += 1

        at = 0
        while at < len(lines):
            start, reader = at, _csv(feed(at), delimiter=self.delimiter, strict=True)
            try:
                while at < len(lines):
                    yield at, next(reader)
                    at = start + reader.line_num
            except csv.Error:
                # Text after a closing quote is harmless. An open quote would swallow the next rows.
                try:
                    row, _ = _csv([lines[at], "\n"], delimiter=self.delimiter)
                except (csv.Error, ValueError):
                    row = None
                yield at, row
                at += 1


def _may_have_blank_row(columns: list[Encoded]) -> bool:
    """Whether some row is blank in all of these columns. Only `_irregular` sees its others."""
    blank = [np.array([not value.strip() for value in values])[codes] for values, codes in columns]
    return bool(np.all(blank, axis=0).any())


def _split(block: str) -> list[str]:
    return io.StringIO(block).readlines()


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def cut_columns(
    block: str, delimiter: str, width: int, places: Sequence[int]
) -> list[Encoded] | None:
    """Cuts out columns with numpy, so that an unused cell makes no object.

    Gives what `csv` would, except for spaces. Returns None unless every line has `width` short
    cells in which nothing is escaped.
    """
    data = np.frombuffer(block.encode(errors="surrogateescape") + bytes(_LONGEST_CELL), np.uint8)
    line_ends = data == ord("\n")
    ends = np.flatnonzero(line_ends | (data == ord(delimiter)))
    if (
        len(ends) != width * np.count_nonzero(line_ends)
        or not line_ends[ends[width - 1 :: width]].all()
    ):
        return None
    firsts = np.append(0, ends[:-1] + 1)
    if '"' in block:
        quotes = data == ord('"')
        wrapped = quotes[firsts] & quotes[ends - 1] & (ends - firsts > 1)
        if 2 * np.count_nonzero(wrapped) != np.count_nonzero(quotes):
            return None
        firsts, ends = firsts + wrapped, ends - wrapped
    columns = []
    for place in places:
        starts = firsts[place::width]
        lengths = ends[place::width] - starts
        size = max(int(lengths.max()), _WORD)
        if size > _LONGEST_CELL:
            return None
        texts = np.ndarray(len(data) - size, f"S{size}", data, strides=1)  # one from each byte
        cells, kept = texts[starts], _MASKS[:, :size].view(f"S{size}")[lengths, 0]
        cells.view(np.uint8)[:] *= kept.view(np.uint8)
        values, codes = (
            _code_words(cells.view(np.uint64)) if size == _WORD else encoded(cells.tolist())
        )
        columns.append(Encoded([value.decode(errors="surrogateescape") for value in values], codes))
    return columns


def _code_words(cells: NDArray[np.uint64]) -> Encoded:
    """Encodes cells of eight bytes. Sorting is several times quicker here than `np.unique`."""
    ordered = np.sort(cells)
    words = ordered[np.append(True, ordered[1:] != ordered[:-1])]
    return Encoded(words.view(f"S{_WORD}").tolist(), words.searchsorted(cells))
