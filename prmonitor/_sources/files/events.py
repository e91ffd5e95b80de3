"""One file's content as events. Rows and rejects carry their line as their origin."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from msgspec import structs

from prmonitor._batch import Ints
from prmonitor._config.events import Events
from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded, build_batch
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Coded, Messages, Table
from prmonitor._decode.names import code
from prmonitor._errors import InputError
from prmonitor._sources.files.cells import cell_value
from prmonitor._sources.files.columns import CLASS_FIELDS, find_columns, no_column
from prmonitor._sources.files.content import Content, Documents, Grid, Options, Rows
from prmonitor._sources.files.dates import time_format
from prmonitor._sources.files.text import UNDECODED, is_undecoded

_NOWHERE = "_no_such_key_"
_NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_PATH = re.compile(rf"{_NAME.pattern}(\.{_NAME.pattern})*", re.ASCII)


@dataclass(frozen=True)
class Reading:
    """How one file is to be read."""

    config: Config
    events: Events
    options: Options
    timed: bool  # whether times matter; if not, they are left unread, and cannot spoil a row

    @property
    def chosen(self) -> Mapping[str, str]:
        """By field, the column or path that the user gave."""
        return {**self.events.fields, **self.options.columns}

    @property
    def fields(self) -> list[str]:
        by_id = self.config.join or self.config.dedupe
        unused = (
            () if by_id else ("id", "deleted") if self.timed else ("id", "deleted", "timestamp")
        )
        return [field for field in self.events.field_names() if field not in unused]


def halves(content: Content, reading: Reading) -> set[str]:
    """Which of the label and the prediction the file seems to have."""
    found = find_columns(content.names, CLASS_FIELDS, reading.chosen)
    if isinstance(content, Grid):
        return {*found, *(f for f in CLASS_FIELDS if _is_computed(f, content, reading))}
    paths = {f: [content.names[found[f]]] for f in found}
    paths |= {f: path.split(".") for f, path in reading.chosen.items() if f not in found}
    return {
        field
        for field in CLASS_FIELDS
        if field in paths
        and (
            any(_follow(document, paths[field]) is not None for document in content.sample)
            or (field not in found and not _PATH.fullmatch(".".join(paths[field])))
        )
    }


def read_events(content: Content, reading: Reading) -> Iterator[Decoded]:
    if isinstance(content, Documents):
        return _from_documents(content, reading)
    found = find_columns(content.names, reading.fields, reading.chosen)
    _require_columns(content, reading, found)
    if _needs_messages(content, reading, found):
        return _through_messages(content, reading, found)
    return _from_columns(content, reading, found)


def _from_documents(content: Documents, reading: Reading) -> Iterator[Decoded]:
    names, given = content.names, reading.options.columns
    open_ = [f for f in reading.fields if f in given or f not in reading.events.fields]
    found = {f: names[at] for f, at in find_columns(names, open_, reading.chosen).items()}
    times = [document.get(found.get("timestamp", "")) for document in content.sample]
    decoder = Decoder(reading.config, _mapped(reading, found, times))
    for bodies, lines in content.chunks:
        batch, rejects = decoder.decode(Messages(bodies))
        for at, reject in enumerate(rejects):
            if is_undecoded(bodies[reject.origin].decode(errors="surrogateescape")):
                rejects[at] = reject._replace(detail=f"the line {UNDECODED}")
        yield _placed(Decoded(batch, rejects), lines)


def _from_columns(grid: Grid, reading: Reading, found: dict[str, int]) -> Iterator[Decoded]:
    events = None
    for columns, lines, rejects in _cleaned(grid, reading, list(found.items())):
        table = Table(dict(zip(found, columns, strict=True)), lines, rejects)
        events = events or _with_time_format(reading, _values(table.columns.get("timestamp", [])))
        yield build_batch(table, reading.config, events)


def _through_messages(grid: Grid, reading: Reading, found: dict[str, int]) -> Iterator[Decoded]:
    """Each row as a JSON object, for a mapping that does more than name columns."""
    fields = {place: field for field, place in found.items()}
    places = [(fields.get(place, ""), place) for place, name in enumerate(grid.names) if name]
    names = [grid.names[place] for _, place in places]
    decoder = None
    for columns, lines, rejects in _cleaned(grid, reading, places):
        cells = {name: _listed(column) for name, column in zip(names, columns, strict=True)}
        if not decoder:
            keys = {field: grid.names[place] for field, place in found.items()}
            times = cells.get(keys.get("timestamp", ""), [])
            decoder = Decoder(reading.config, _mapped(reading, keys, times))
        rows = (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))
        decoded = _placed(decoder.decode(Messages(list(map(msgspec.json.encode, rows)))), lines)
        yield Decoded(decoded.batch, sorted(rejects + decoded.rejects))


def _require_columns(grid: Grid, reading: Reading, found: dict[str, int]) -> None:
    has, joined = halves(grid, reading), reading.config.join is not None
    needed = [] if joined and has else [*CLASS_FIELDS]
    needed += ["id"] if joined and len(has) == 1 else []
    if "prediction" in has:  # a file of labels need not say how its predictions are split
        needed += [f for f in reading.fields if reading.chosen.get(f) and f not in CLASS_FIELDS]
        needed += reading.events.group_by
    for field in needed:
        if field not in found and not _is_computed(field, grid, reading):
            chosen = {name: name for name in reading.events.group_by} | dict(reading.chosen)
            raise no_column(field, grid.names, chosen)
    if reading.timed and "timestamp" not in (*found, *reading.events.fields):
        problem = no_column("timestamp", grid.names, reading.chosen)
        raise InputError(f"the events have no time, which a backtest needs: {problem}")


def _is_computed(field: str, grid: Grid, reading: Reading) -> bool:
    """Whether the config draws the field from columns by an expression."""
    path = reading.chosen.get(field, field)
    if field in reading.options.columns or _NAME.fullmatch(path):
        return False
    return not _PATH.fullmatch(path) or path.split(".")[0] in grid.names


def _needs_messages(grid: Grid, reading: Reading, found: dict[str, int]) -> bool:
    return any(f not in found and _is_computed(f, grid, reading) for f in reading.fields)


def _cleaned(grid: Grid, reading: Reading, places: list[tuple[str, int]]) -> Iterator[Rows]:
    config, missing = reading.config, reading.options.missing
    classes = {*config.classes, *chain(*(model.classes for model in config.models.values()))}
    for columns, lines, rejects in grid.read([place for _, place in places]):
        if grid.typed and not missing:
            yield Rows(columns, lines, rejects)
            continue
        cleaned, heading = [], np.full(len(lines), len(places) > 1)
        for (field, place), column in zip(places, columns, strict=True):
            if grid.typed and not isinstance(column, Coded):
                cleaned.append(Coded(column, np.arange(len(column))))
                continue
            values, codes = code(column)
            if grid.typed:
                values = [None if value in missing else value for value in values]
            else:
                _check_decoded(values, codes, lines)
                values = [cell_value(value, field, missing, classes) for value in values]
            if heading.any():  # files joined end to end repeat their header
                heading &= np.array([value == grid.names[place] for value in values])[codes]
            cleaned.append(Coded(values, codes))
        if heading.any():
            cleaned = [Coded(values, codes[~heading]) for values, codes in cleaned]
            lines = lines[~heading]
        yield Rows([*cleaned], lines, rejects)


def _check_decoded(values: list[Any], codes: Ints, lines: Ints) -> None:
    if len(lines) and is_undecoded("".join(values)):
        at = next(at for at, value in enumerate(values) if is_undecoded(value))
        written = values[at][:60].encode(errors="surrogateescape")
        raise InputError(f"line {lines[codes == at][0]}: {str(written)[1:]} {UNDECODED}")


def _mapped(reading: Reading, keys: dict[str, str], times: list[Any]) -> Events:
    """The mapping, with the flags and the keys that were found laid over it."""
    paths = {field: path or _NOWHERE for field, path in reading.chosen.items()}
    paths |= {f: key if _NAME.fullmatch(key) else json.dumps(key) for f, key in keys.items()}
    if "timestamp" not in reading.fields:
        paths["timestamp"] = _NOWHERE
    for field in reading.events.field_names():
        if field not in paths and field in paths.values():  # as in `--prediction label`
            paths[field] = _NOWHERE
    return structs.replace(_with_time_format(reading, times), fields=paths)


def _with_time_format(reading: Reading, sample: list[Any]) -> Events:
    events = reading.events
    spelling = reading.options.time_format or events.time.format or time_format(sample)
    try:
        return structs.replace(events, time=structs.replace(events.time, format=spelling))
    except ValueError as error:
        raise InputError(f"--time-format: {error}") from None


def _placed(decoded: Decoded, lines: Ints) -> Decoded:
    batch, rejects = decoded
    return Decoded(
        replace(batch, origin=lines[batch.origin]),
        [reject._replace(origin=int(lines[reject.origin])) for reject in rejects],
    )


def _values(column: list[Any] | Coded) -> list[Any]:
    return column.values if isinstance(column, Coded) else column


def _listed(column: list[Any] | Coded) -> list[Any]:
    if not isinstance(column, Coded):
        return column
    values = [None if value == "" else value for value in column.values]
    return [values[at] for at in column.codes.tolist()]


def _follow(value: Any, keys: list[str]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value
