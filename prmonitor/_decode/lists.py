"""Splits a message that holds lists into a row for each event."""

from collections import Counter
from typing import Any

import numpy as np

from prmonitor._config.schema import Limits
from prmonitor._decode.messages import RawFields, too_many_events
from prmonitor._decode.names import not_a_name
from prmonitor._events.batch import Reject
from prmonitor._events.columns import Encoded, Ints, values_of
from prmonitor._events.fields import CLASS_FIELDS

_MOST_ID_CHARACTERS = 50_000_000


def has_lists(column: list[Any] | Encoded) -> bool:
    return list in set(map(type, column.values if isinstance(column, Encoded) else column))


def split_lists(raw: RawFields, limits: Limits, seen: Counter[str]) -> RawFields:
    """Makes a row for each item of the prediction's or label's list.

    Other lists advance with those, and single values repeat. A shared id gets `#index` appended.
    """
    longest_id = limits.name_length
    columns = {name: values_of(column) for name, column in raw.columns.items()}
    lengths = {
        name: np.array([len(value) if type(value) is list else -1 for value in column], np.int64)
        for name, column in columns.items()
        if name in CLASS_FIELDS or has_lists(column)
    }
    sizes = np.max([lengths[name] for name in CLASS_FIELDS if name in lengths], axis=0)
    listed = sizes >= 0
    if "score" in lengths:  # scores that are out of step are unreadable, and cost no event
        fitting = zip(columns["score"], (lengths.pop("score") == sizes).tolist(), strict=True)
        columns["score"] = [v if fits or type(v) is not list else () for v, fits in fitting]
    unequal = np.zeros_like(listed)
    for name, length in lengths.items():
        if name in CLASS_FIELDS:  # a single class is a list of one, and never repeats
            given = np.array([value is not None for value in columns[name]], bool)
            length = lengths[name] = np.where(given & (length < 0), 1, length)
        unequal |= listed & (length >= 0) & (length != sizes)
    rejects = [
        Reject(int(raw.origin[row]), "unequal_lengths", _mismatch(lengths, row, columns))
        for row in np.flatnonzero(unequal).tolist()
    ]
    sizes = np.where(unequal, 0, np.where(listed, sizes, 1))
    origins, message = np.unique(raw.origin, return_inverse=True)
    events = np.bincount(message, sizes).astype(np.int64)
    for at in np.flatnonzero(events > limits.message_events).tolist():
        rejects.append(too_many_events(events[at], limits).at(int(origins[at])))
    sizes[events[message] > limits.message_events] = 0
    if "id" in columns:
        # Each event gets its own copy of a shared id, so a small message could fill the memory.
        each = np.array([len(id_) if type(id_) is str else 0 for id_ in columns["id"]], np.int64)
        copied = sizes * each * (each <= longest_id)
        for row in np.flatnonzero((sizes > 1) & (copied > _MOST_ID_CHARACTERS)).tolist():
            detail = (
                f"its id times its {sizes[row]:,} events is over {_MOST_ID_CHARACTERS:,} characters"
            )
            rejects.append(Reject(int(raw.origin[row]), "too_large", detail))
            sizes[row] = 0
    for name in lengths.keys() & CLASS_FIELDS:
        _note_shapes(name, [v for v in columns[name] if type(v) is list and len(v) > 1], seen)
    rows = np.repeat(np.arange(len(sizes)), sizes)
    places = np.where(listed[rows], np.arange(len(rows)) - (sizes.cumsum() - sizes)[rows], -1)
    split: dict[str, Any] = {}
    for name, column in columns.items():
        values = list(map(column.__getitem__, rows.tolist()))
        if name == "id":
            for row in np.flatnonzero(sizes[rows] > 1).tolist():
                values[row] = numbered(values[row], int(places[row]), longest_id)
        if name in lengths or name == "score":
            pairs = zip(values, places.tolist(), strict=True)
            values = [v[place] if place >= 0 and type(v) is list else v for v, place in pairs]
        split[name] = values
    return RawFields(split, raw.origin[rows], raw.rejects + rejects, was_split=True)


def numbered(shared: Any, place: int, longest: int) -> Any:
    """Returns the id of one event of a batch. An id that will be refused is not copied."""
    if type(shared) is float and shared.is_integer():
        shared = int(shared)
    usable = type(shared) is str and len(shared) <= longest and shared.strip()
    return f"{shared}#{place}" if usable or type(shared) in (int, float) else shared


def _note_shapes(field: str, lists: list[list[Any]], seen: Counter[str]) -> None:
    """Counts lists and one-hot lists, for the input warnings."""
    one_hot = [len(v) for v in lists if v.count(0) == len(v) - 1 and 1 in v]
    seen.update({f"{field} lists": len(lists), f"{field} one-hot": len(one_hot)})
    seen[f"{field} places"] += sum(one_hot)


def _mismatch(lengths: dict[str, Ints], row: int, columns: dict[str, list[Any]]) -> str:
    found = (f"{name} has {length[row]}" for name, length in lengths.items() if length[row] >= 0)
    text = "the lists differ in length: " + ", ".join(found)
    for name in lengths.keys() & CLASS_FIELDS:
        if type(value := columns[name][row]) is list and value and type(value[0]) is dict:
            return f"{text}. {not_a_name(name, name, value)}"
    return text
