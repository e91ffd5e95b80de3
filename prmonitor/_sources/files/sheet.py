"""The CSV of `prmonitor queue`, which people fill in with a spreadsheet and send back.

Its columns are its own, so no flag or mapping that is meant for other input applies to it.
"""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from prmonitor._decode.build import Decoded, build_batch
from prmonitor._decode.messages import RawFields
from prmonitor._events.columns import values_of
from prmonitor._sources.files.cells import read_cells
from prmonitor._sources.files.columns import places_of
from prmonitor._sources.files.content import Content, Grid
from prmonitor._sources.files.plan import ReadPlan

_MARK = "model_said"  # by which it is known. As `prediction`, it would be counted again.
_NEEDED = "id", "label", _MARK
# What a spreadsheet may run, or save in another spelling. A short whole number is safe.
_FRAGILE = re.compile(
    r"""(?! (0|[1-9][0-9]{0,10}) \Z )
        ( \W                                    # a formula, or our own apostrophe
        | (true|false|nan|nat|null) \Z
        | (?=.*\d) ( [\W\d] | (?<=\d)[etz] | [ap]m  # a number, a date or a time
                   | (jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]* )*+ \Z )""",
    re.IGNORECASE | re.VERBOSE,
)
# A spreadsheet that expects another separator starts a cell after each of these.
_INNER_FORMULA = re.compile(r"""(?<=[;\t\r\n])(?=[ "]*[-=+@'])""")
_ESCAPE = re.compile(r"(?:^|(?<=[;\t\r\n]))'")


def sheet_bytes(items: Iterable[Mapping[str, object]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["id", "label", "model", _MARK])
    for item in items:
        cells = item["id"], "", item["model"], item["prediction"] or ""
        writer.writerow([_escaped(str(cell)) for cell in cells])
    # Without a byte order mark, Excel reads it in the machine's own encoding.
    return text.getvalue().encode("ascii" if text.getvalue().isascii() else "utf-8-sig")


def is_sheet(content: Content) -> bool:
    return isinstance(content, Grid) and all(places_of(content.names, name) for name in _NEEDED)


def read_sheet(grid: Grid, plan: ReadPlan, blank: list[str]) -> Iterator[Decoded]:
    """Yields the labels. The ids of the rows that have none are added to `blank`."""
    plan = replace(plan, events=plan.events.of_labels())
    wanted = [(name, places_of(grid.names, name)[0]) for name in ("id", "label")]
    for columns, lines, rejects, _ in read_cells(grid, plan, wanted):
        ids, labels = (np.array(values_of(column), object) for column in columns)
        ids[:] = [_ESCAPE.sub("", id_) if type(id_) is str else id_ for id_ in ids]
        filled = np.array([label not in (None, "") for label in labels], bool)
        blank += map(str, ids[~filled])
        fields = {"id": ids[filled].tolist(), "label": labels[filled].tolist()}
        yield build_batch(RawFields(fields, lines[filled], rejects), plan.config, plan.events)


def _escaped(text: str) -> str:
    text = _INNER_FORMULA.sub("'", text)
    return f"'{text}" if _FRAGILE.match(text) else text
