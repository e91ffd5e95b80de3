"""Reads tables and arrays that are in memory, for the Python API."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import Any, Self

import numpy as np

from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded, build_batch
from prmonitor._decode.messages import RawFields, Refused
from prmonitor._decode.names import name_of
from prmonitor._errors import InputError
from prmonitor._events.columns import Encoded
from prmonitor._sources.files.content import Chunk, Grid
from prmonitor._sources.files.spellings import Spellings

_ROWS_AT_ONCE = 250_000
_PLAIN = {str, int, float, bool, type(None)}
_PANDAS_NULLS = ("NAType", "NaTType")  # by name, since pandas need not be installed


class Frame(str):
    """A table in memory, which is read as the Parquet file that it would be saved as.

    It is a string, its name, so that it can go wherever a path does. Rows are numbered from 0, as
    in `iloc`.
    """

    grid: Grid

    @classmethod
    def of(cls, table: Any, name: str) -> Self:
        names, columns = _columns(table, name)
        if len(lengths := {len(column) for column in columns}) > 1:
            raise InputError(f"{name}: the columns differ in length")

        def read(places: Sequence[int]) -> Iterator[Chunk]:
            for start in range(0, size := max(lengths, default=0), _ROWS_AT_ONCE):
                rows = slice(start, min(start + _ROWS_AT_ONCE, size))
                parts = [getattr(columns[at], "iloc", columns[at])[rows] for at in places]
                yield Chunk(list(map(_column, parts)), np.arange(rows.start, rows.stop), [])

        frame = cls(name)
        frame.grid = Grid(list(map(str, names)), read, "row", typed=True, start=-1)
        return frame


def _columns(table: Any, name: str) -> tuple[list[Any], list[Any]]:
    """Returns a table's names and columns, without importing the library that made it."""
    kind = type(table)  # a pandas table also answers to its columns' names
    if isinstance(table, Mapping):
        for key, column in table.items():
            if isinstance(column, str | Mapping) or not hasattr(column, "__len__"):
                raise InputError(f"{name}: {key!r} is no column; make a DataFrame of rows first")
        return list(table), list(table.values())
    if hasattr(kind, "iloc") and table.ndim == 2:  # pandas
        index, names = table.index, list(table.columns)
        columns = [table.iloc[:, at] for at in range(len(names))]
        for level, own in enumerate(index.names):
            own = own or (index.dtype.kind == "M" and "timestamp")
            if own and own not in names:
                names.append(own)
                columns.append(index.get_level_values(level))
        return names, columns
    if hasattr(kind, "collect_schema"):  # polars
        table = table.lazy().collect()
        return table.columns, table.get_columns()
    if hasattr(kind, "column_names"):  # Arrow, and Hugging Face's data sets
        return table.column_names, [table[column] for column in table.column_names]
    raise InputError(
        f"{name} must be a DataFrame, an Arrow table, a dict of columns or a path, "
        f"and not {kind.__name__}; give two arrays as --predictions and --labels"
    )


def _column(values: Any) -> list[Any] | Encoded:
    """Converts a column through Arrow, or item by item if Arrow is absent or cannot hold it."""
    with suppress(ImportError, ValueError, TypeError, NotImplementedError, OverflowError):
        import pyarrow as pa

        from prmonitor._sources.files.parquet import from_arrow

        array = values.to_arrow() if hasattr(type(values), "to_arrow") else values
        is_arrow = isinstance(array, pa.Array | pa.ChunkedArray)
        array = array if is_arrow else pa.array(values, from_pandas=True)
        array = array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
        # It would give dicts each other's keys, and make numbers of pandas' periods and intervals.
        kind = getattr(array.type, "value_type", array.type)
        if is_arrow or not isinstance(kind, pa.StructType | pa.BaseExtensionType):
            return from_arrow(array)
    is_narrow = str(getattr(values, "dtype", "")).lower() == "float32"  # iterating would widen it
    items = list(np.asarray(values) if is_narrow else values)
    return items if set(map(type, items)) <= _PLAIN else list(map(_plain, items))


def _plain(item: Any) -> Any:
    if type(item).__name__ in _PANDAS_NULLS:
        return None
    if isinstance(item, np.float32 | np.datetime64):
        return float(str(item)) if isinstance(item, np.float32) else str(item).replace("NaT", "")
    if isinstance(item, bytes):
        return item.decode(errors="backslashreplace")
    if isinstance(item, np.generic):
        return item.item()
    if isinstance(item, dict):
        return {str(key): _plain(value) for key, value in item.items()}
    if hasattr(item, "__len__") and not isinstance(item, str):
        return list(map(_plain, item))
    return item if type(item) in _PLAIN else str(item)  # times come out as ISO 8601


def read_arrays(
    truths: Iterable[object],
    predictions: Iterable[object],
    counts: Iterable[object] | None,
    classes: Iterable[object],
) -> tuple[Config, Decoded]:
    """Pairs arrays by position. Returns the config to count them by, and the batch."""
    given = {"truths": truths, "predictions": predictions}
    if counts is not None:
        given["counts"] = counts
    lists = {name: _listed(values, name) for name, values in given.items()}
    if len({len(values) for values in lists.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values):,}" for name, values in lists.items())
        raise InputError(f"the lengths differ: {lengths}")
    declared = _listed(list(classes) if isinstance(classes, Set) else classes, "classes")
    try:
        names = [name_of(name, "a class", Config().limits.name_length) for name in declared]
    except Refused as refusal:
        raise InputError(refusal.detail) from None
    config = Config(classes=tuple(filter(None, names)))
    fields = {"truths": "label", "predictions": "prediction", "counts": "count"}
    columns: dict[str, list[Any] | Encoded] = {fields[name]: v for name, v in lists.items()}
    origin = np.arange(len(lists["truths"]))
    batch, rejects = build_batch(RawFields(columns, origin), config, config.events)
    return config, Decoded(Spellings(config).unify(batch), rejects)


def _listed(values: Any, name: str) -> list[Any]:
    if isinstance(values, str | bytes | Mapping | Set) or not isinstance(values, Iterable):
        raise InputError(f"{name} must be a list, an array or a series")
    shape = tuple(getattr(values, "shape", ()))
    if len(shape) > 1:
        if shape[1:] != (1,):
            raise InputError(f"{name} has the shape {shape}; for scores, take argmax(axis=1) first")
        values = np.asarray(values)[:, 0]
    convert = getattr(values, "tolist", None) or getattr(values, "to_pylist", None)
    items = convert() if convert else list(values)
    return items if set(map(type, items)) <= _PLAIN else [_scalar(item, name) for item in items]


def _scalar(item: Any, name: str) -> Any:
    if type(item).__name__ in _PANDAS_NULLS:
        return None
    item = item.tolist() if hasattr(item, "tolist") else item
    if isinstance(item, list | tuple):
        raise InputError(f"each of {name} must be one value; for scores, take the argmax first")
    return item
