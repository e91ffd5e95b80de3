"""One message that holds lists, as that many rows."""

from typing import Any

import numpy as np

from prmonitor._batch import Reject
from prmonitor._decode.messages import Coded, Table


def split_lists(table: Table) -> Table:
    """Lists advance together and single values repeat. A shared id gets `#index` appended."""
    columns = {
        name: [column.values[i] for i in column.codes] if isinstance(column, Coded) else column
        for name, column in table.columns.items()
    }
    classes = [columns[name] for name in ("prediction", "label") if name in columns]
    listed = sorted({r for column in classes for r, v in enumerate(column) if type(v) is list})
    sizes = np.ones(len(table.origin), np.int64)
    rejects = list(table.rejects)
    split: dict[str, list[Any]] = {name: [] for name in columns}
    done = 0
    for row in listed:
        values = {name: column[row] for name, column in columns.items()}
        problem = _mismatch(values)
        if problem:
            rejects.append(Reject(int(table.origin[row]), "unequal_lengths", problem))
        size = 0 if problem else next(len(v) for v in values.values() if type(v) is list)
        sizes[row] = size
        for name, value in values.items():
            split[name] += columns[name][done:row]
            split[name] += _spread(name, value, size)
        done = row + 1
    return Table(
        {name: split[name] + column[done:] for name, column in columns.items()},
        np.repeat(table.origin, sizes),
        rejects,
    )


def _mismatch(values: dict[str, Any]) -> str | None:
    lengths = {
        name: len(value) if type(value) is list else 1
        for name, value in values.items()
        if type(value) is list or (name in ("prediction", "label") and value is not None)
    }
    if len(set(lengths.values())) == 1:
        return None
    return "the lists differ in length: " + ", ".join(f"{n} has {k}" for n, k in lengths.items())


def _spread(name: str, value: Any, size: int) -> list[Any]:
    if type(value) is list:
        return value[:size]
    if name == "id" and size > 1 and isinstance(value, str | int) and value != "":
        return [f"{value}#{index}" for index in range(size)]
    return [value] * size
