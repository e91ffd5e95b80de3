"""Lists, arrays and series as a batch."""

from collections.abc import Iterable, Mapping, Set
from typing import Any

import numpy as np

from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded, build_batch
from prmonitor._decode.messages import Refused, Table
from prmonitor._decode.names import name_of
from prmonitor._errors import InputError
from prmonitor._events.columns import Encoded

_PLAIN = {str, int, float, bool, type(None)}


def read_arrays(
    truths: Iterable[object],
    predictions: Iterable[object],
    counts: Iterable[object] | None,
    classes: Iterable[object],
) -> tuple[Config, Decoded]:
    given = {"truths": truths, "predictions": predictions}
    given |= {} if counts is None else {"counts": counts}
    lists = {name: _listed(values, name) for name, values in given.items()}
    if len({len(values) for values in lists.values()}) > 1:
        lengths = ", ".join(f"{name} has {len(values):,}" for name, values in lists.items())
        raise InputError(f"the lengths differ: {lengths}")
    declared = _listed(list(classes) if isinstance(classes, Set) else classes, "classes")
    try:
        names = [name_of(name, "a class", Config().limits.name_length) for name in declared]
    except Refused as refusal:
        raise InputError(refusal.args[1]) from None
    config = Config(classes=tuple(filter(None, names)))
    fields = {"truths": "label", "predictions": "prediction", "counts": "count"}
    columns: dict[str, list[Any] | Encoded] = {fields[name]: v for name, v in lists.items()}
    origin = np.arange(len(lists["truths"]))
    return config, build_batch(Table(columns, origin), config, config.events)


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
    if type(item).__name__ in ("NAType", "NaTType"):  # pandas' own, which need not be installed
        return None
    item = item.tolist() if hasattr(item, "tolist") else item
    if isinstance(item, list | tuple):
        raise InputError(f"each of {name} must be one value; for scores, take the argmax first")
    return item
