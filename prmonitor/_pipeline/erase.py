"""Takes examples out of the state, wherever they are held."""

from collections.abc import Container
from typing import TypeVar, cast

from msgspec import Struct
from msgspec.structs import replace

from prmonitor._aggregate.accumulators.examples import Examples
from prmonitor._aggregate.aggregate import Aggregate
from prmonitor._alerts.alert import Cause
from prmonitor._pipeline.queue import LabelQueue

_T = TypeVar("_T")


def erased(state: _T, ids: Container[str] | None) -> _T:
    """Any part of a checkpoint, without the examples that have these ids, or without all.

    It follows every struct and container, so a new holder of aggregates or alerts needs no code
    here. Mutable structs are changed in place. Snapshots share the rest, so that is replaced, and
    only where it held such an example.
    """
    return cast(_T, _erased(state, ids))


def _erased(value: object, ids: Container[str] | None) -> object:
    if isinstance(value, Aggregate):
        return _aggregate(value, ids)
    if isinstance(value, Cause):
        kept = tuple(each for each in value.examples if ids is not None and each.id not in ids)
        return value if kept == value.examples else replace(value, examples=kept)
    if isinstance(value, LabelQueue):
        value.erase(ids)
    elif isinstance(value, Struct):
        changes = _changes({name: getattr(value, name) for name in value.__struct_fields__}, ids)
        if changes and value.__struct_config__.frozen:
            return replace(value, **changes)
        for name, part in changes.items():
            setattr(value, name, part)
    elif isinstance(value, dict):
        if changes := _changes(value, ids):
            return value | changes
    elif isinstance(value, list | tuple) and (items := _changes(dict(enumerate(value)), ids)):
        whole = [items.get(at, item) for at, item in enumerate(value)]
        return value._make(whole) if hasattr(value, "_make") else type(value)(whole)
    return value


def _changes(parts: dict[_T, object], ids: Container[str] | None) -> dict[_T, object]:
    return {key: new for key, old in parts.items() if (new := _erased(old, ids)) is not old}


def _aggregate(aggregate: Aggregate, ids: Container[str] | None) -> Aggregate:
    held = aggregate.get(Examples)
    if held is None or (ids is not None and not held.has_any(ids)):
        return aggregate
    parts = {kind: part for kind, part in aggregate.parts.items() if kind is not Examples}
    if ids is not None:
        parts[Examples] = held.without_ids(ids)
    return Aggregate(aggregate.counts, aggregate.first, aggregate.last, parts)
