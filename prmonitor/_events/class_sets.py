"""Sets of classes. An event stays one row, named by its set, until it is about to be counted.

So the join, its corrections and the write-ahead log carry a set as they would any class.
"""

import dataclasses

import numpy as np

from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.columns import Column, Encoded, Ints, recoding
from prmonitor._events.encoded_sets import EMPTY_SET, SEPARATOR, EncodedSets

_ONLY_EMPTY = EncodedSets([EMPTY_SET], np.array([0]), np.array([0, 1]))
# Each row's segment; and on an event's first row, 1 if its two sets are equal, else 0.
SET_OF, EXACT = "set_of", "exact"
# Where a threshold chose the set: every class's score, their names, and the label's set.
SET_SCORES, SET_CLASSES, SET_LABEL = "set_scores", "set_classes", "set_label"


def members(name: str) -> list[str]:
    return [] if name == EMPTY_SET else list(dict.fromkeys(name.split(SEPARATOR)))


def without_empty_predictions(batch: Batch) -> Batch:
    """Where an event has one class, predicting the empty set misses it and predicts no other."""
    if EMPTY_SET not in batch.classes:
        return batch
    empty = np.array([*(name == EMPTY_SET for name in batch.classes), False])
    return dataclasses.replace(
        batch, predicted=np.where(empty[batch.predicted], NO_CLASS, batch.predicted)
    )


def expanded(batch: Batch) -> Batch:
    """A row for each hit, false positive and miss, or one with no class if both sets are empty."""
    classes, (predicted, actual) = _keys(batch)
    width = len(classes) + 1
    # Sorted, a hit is a key of the predicted side with the same key of the actual side after it.
    keys = np.concatenate([2 * predicted, 2 * actual + 1])
    keys.sort(kind="stable")
    keys = keys[np.append(True, keys[1:] != keys[:-1])]
    keys, is_actual = keys >> 1, keys & 1
    hit = keys[1:] == keys[:-1]
    first = np.flatnonzero(np.append(True, ~hit))
    event, name = np.divmod(keys[first], width)
    is_actual, hit = is_actual[first] == 1, np.append(hit, False)[first]
    # An empty set has left a key with no class, which only an event with no other needs.
    opens = np.append(True, event[1:] != event[:-1])
    kept = (name < len(classes)) | opens
    event, name, is_actual, hit, opens = (c[kept] for c in (event, name, is_actual, hit, opens))
    name[name == len(classes)] = NO_CLASS
    rows = batch.take(event)
    exact = np.bincount(event, ~hit, len(batch))[event] == 0
    totals: dict[str, Column] = {
        SET_OF: Encoded(batch.segments, rows.segment),
        EXACT: np.where(opens, exact, np.nan),
    }
    if SET_SCORES in batch.extra:
        labels = np.where(opens, rows.actual, NO_CLASS) % (len(batch.classes) + 1)
        totals[SET_LABEL] = Encoded([*batch.classes, None], labels)
    return dataclasses.replace(
        rows,
        classes=classes,
        predicted=np.where(is_actual, NO_CLASS, name),
        actual=np.where(is_actual | hit, name, NO_CLASS),
        extra={**rows.extra, **totals},
    )


def _keys(batch: Batch) -> tuple[list[str], list[Ints]]:
    """The classes in order of name, and for each side a key for each row and class of its set."""
    sets, recode = batch.used_sets()
    sets = EncodedSets.joined([sets, _ONLY_EMPTY])  # which NO_CLASS then indexes
    classes = sorted(set(sets.names) - {EMPTY_SET})
    rank = recoding(sets.names, {name: at for at, name in enumerate([*classes, EMPTY_SET])})
    firsts = np.arange(len(batch)) * (len(classes) + 1)
    sides = (sets.take(recode[side]) for side in (batch.predicted, batch.actual))
    return classes, [np.repeat(firsts, side.sizes) + rank[side.codes] for side in sides]
