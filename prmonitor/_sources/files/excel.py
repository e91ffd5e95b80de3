"""Reads workbooks, through calamine."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import date, time
from itertools import islice
from typing import IO, Any

import numpy as np
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from prmonitor._errors import InputError
from prmonitor._sources.files.columns import HEADER_WITHIN, find_header, listed
from prmonitor._sources.files.content import Chunk, Grid, ReadOptions, numbered

_ROWS_AT_ONCE = 50_000


def read_grid(stream: IO[bytes], options: ReadOptions, chosen: Mapping[str, str]) -> Grid:
    try:
        sheet = _choose(CalamineWorkbook.from_filelike(stream), options.sheet, chosen)
    except CalamineError as error:
        raise InputError(f"cannot be read as a workbook: {str(error)[:300]!r}") from None
    top = _top(sheet)
    if not top:
        raise InputError(f"the sheet {sheet.name!r} is empty")
    header = find_header(top, chosen).place
    names = [_cell(name).strip() for name in top[header]]
    start = header + 1 if options.header else header

    def read(places: Sequence[int]) -> Iterator[Chunk]:
        done = start
        rest = islice(sheet.iter_rows(), done, None)
        while rows := list(islice(rest, _ROWS_AT_ONCE)):
            filled = [at for at, row in enumerate(rows) if row.count("") < len(row)]
            columns = [[_cell(rows[at][place]) for at in filled] for place in places]
            last_row_start = _cell(rows[filled[-1]][0]) if filled else ""
            yield Chunk(columns, np.array(filled, np.int64) + done + 1, [], last_row_start)
            done += len(rows)

    if options.header:
        return Grid(names, read, "row", start=start)
    return Grid(numbered(len(names)), read, "row", start=start, first_row=names)


def _choose(book: CalamineWorkbook, name: str | None, chosen: Mapping[str, str]) -> CalamineSheet:
    """Returns the named sheet, or else the one with the best header."""
    if name is not None:
        if name not in book.sheet_names:
            raise InputError(f"no sheet {name!r}. The sheets are {listed(book.sheet_names)}.")
        return book.get_sheet_by_name(name)
    ranks = {
        name: find_header(_top(book.get_sheet_by_name(name)), chosen)[:2]
        for name in book.sheet_names
    }
    best = max(ranks, key=ranks.__getitem__)
    rivals = [name for name in ranks if ranks[name][0] == ranks[best][0] > 0]
    if len(rivals) > 1:
        raise InputError(f"the sheets {listed(rivals)} each hold events; choose one with --sheet")
    return book.get_sheet_by_name(best)


def _top(sheet: CalamineSheet) -> list[list[Any]]:
    return list(islice(sheet.iter_rows(), sheet.start[0] + HEADER_WITHIN)) if sheet.start else []


def _cell(value: Any) -> str:
    """Spells a cell as the sheet saved as CSV would, so that both are read alike."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return value.isoformat() if isinstance(value, date | time) else str(value)
