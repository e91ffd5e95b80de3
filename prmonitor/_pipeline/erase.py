"""Takes ids, and the attributes that came with them, out of the state."""

from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator
from typing import TypeVar

from msgspec.structs import replace

from prmonitor._aggregate.accumulators.attributes import Attributes
from prmonitor._aggregate.accumulators.examples import Examples
from prmonitor._aggregate.aggregate import Aggregate, parts_of
from prmonitor._alerts.alert import Cause
from prmonitor._events.fields import ATTRIBUTE, EXAMPLE_ID
from prmonitor._pipeline.queue import LabelQueue
from prmonitor._pipeline.rewrite import found_in, rewritten

_T = TypeVar("_T")
Trace = tuple[str, str, str]  # an id, an extra column, and the value that it had there


def erased(state: _T, ids: Container[str] | None) -> _T:
    """Any part of a checkpoint, without the examples that have these ids, or without all."""

    def of_cause(cause: Cause) -> Cause:
        kept = tuple(each for each in cause.examples if ids is not None and each.id not in ids)
        return cause if kept == cause.examples else replace(cause, examples=kept)

    def of_aggregate(aggregate: Aggregate) -> Aggregate:
        held = aggregate.get(Examples)
        if held is None or (ids is not None and not held.has_any(ids)):
            return aggregate
        parts = {kind: part for kind, part in aggregate.parts.items() if kind is not Examples}
        if ids is not None:
            parts[Examples] = held.without_ids(ids)
        return Aggregate(aggregate.counts, aggregate.first, aggregate.last, parts)

    for queue in found_in(state, LabelQueue):
        queue.erase(ids)
    return rewritten(rewritten(state, Aggregate, of_aggregate), Cause, of_cause)


def traces(state: object, ids: Container[str]) -> Iterator[Trace]:
    """What the examples in any part of a checkpoint hold of these ids."""
    for held in parts_of(Examples, found_in(state, Aggregate)):
        for row, id_ in enumerate(held.details[EXAMPLE_ID]):
            if id_ in ids:
                yield from ((id_, name, column[row]) for name, column in held.details.items())
    for example in (each for cause in found_in(state, Cause) for each in cause.examples):
        if example.id in ids:
            yield from ((example.id, ATTRIBUTE + name, v) for name, v in example.attributes)


def erase_values(state: object, found: Iterable[Trace], copies: int) -> None:
    """Takes out the values of attributes that only those ids had, such as a customer's name.

    One event is in up to `copies` of the state's aggregates. A value that others have too stays.
    """
    events = Counter(
        (column.removeprefix(ATTRIBUTE), value)
        for _, column, value in found
        if column.startswith(ATTRIBUTE) and value is not None
    )
    held = Counter[tuple[str, str]]()
    for part in parts_of(Attributes, found_in(state, Aggregate)):
        for name, split in part.splits.items():
            for value in split.names.values() if split else ():
                if split and (name, value) in events:
                    held[name, value] += split.events_of(value)
    gone = defaultdict(set)
    for (name, value), number in held.items():
        if number <= copies * events[name, value]:
            gone[name].add(value)

    def without_values(aggregate: Aggregate) -> Aggregate:
        if not gone or not (part := aggregate.get(Attributes)):
            return aggregate
        splits = {n: split and split.without_values(gone[n]) for n, split in part.splits.items()}
        parts = dict(aggregate.parts)
        parts[Attributes] = Attributes(splits)
        return Aggregate(aggregate.counts, aggregate.first, aggregate.last, parts)

    rewritten(state, Aggregate, without_values)
