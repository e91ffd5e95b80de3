"""Gives classes their new names: in rows that have passed the join, and in what is stored."""

from collections.abc import Callable, Mapping
from dataclasses import replace

import numpy as np

from prmonitor._aggregate.accumulators.confusion import Confusions, cells_of
from prmonitor._aggregate.accumulators.scores import ClassScores
from prmonitor._aggregate.accumulators.verdicts import Verdicts
from prmonitor._aggregate.aggregate import EMPTY, Aggregate, new_ids
from prmonitor._aggregate.history import Slice
from prmonitor._config.schema import Config, Limits
from prmonitor._events.batch import Batch
from prmonitor._events.class_sets import SET_CLASSES, members
from prmonitor._events.columns import Encoded, Ints, recoding
from prmonitor._events.encoded_sets import EMPTY_SET, SEPARATOR, EncodedSets
from prmonitor._events.fields import JUDGE
from prmonitor._stats.metrics import HITS

Aliases = Mapping[str, str]
_NAMING_COLUMNS = ("score_of", "score_classes", SET_CLASSES, JUDGE)


def former_names(config: Config, model: str) -> Aliases:
    """The aliases that hold for what is stored too: those of names that can no longer come.

    So it leaves out a swap, and an alias that one source has and another lacks.
    """
    first, *others = config.mappings[1:] or config.mappings
    own = config.model(model).aliases
    shared = {
        old: own.get(new, new)
        for old, new in first.aliases.items()
        if new and all(each.aliases.get(old) == new for each in others)
    }
    in_use = {*own.values(), *shared.values()}
    return {old: new for old, new in (shared | own).items() if old not in in_use}


def renamed_rows(batch: Batch, aliases_of: Callable[[str], Aliases]) -> Batch:
    models: dict[tuple[tuple[str, str], ...], list[int]] = {}
    for code, segment in enumerate(batch.segments):
        if aliases := aliases_of(segment.model):
            models.setdefault(tuple(aliases.items()), []).append(code)
    for pairs, segments in models.items():
        batch = _renamed_rows(batch, dict(pairs), segments)
    return batch


def _renamed_rows(batch: Batch, aliases: Aliases, segments: list[int]) -> Batch:
    def name(old: str | tuple[str, ...] | None) -> object:
        if isinstance(old, tuple):
            return tuple(aliases.get(each, each) for each in old)
        return old and aliases.get(old, old)

    def spelling(old: str) -> str:
        return SEPARATOR.join(sorted({aliases.get(n, n) for n in members(old)})) or EMPTY_SET

    classes, extra = batch.classes, dict(batch.extra)
    names = classes.names if isinstance(classes, EncodedSets) else classes
    columns = {n: c for n in _NAMING_COLUMNS if isinstance(c := extra.get(n), Encoded)}
    chosen = np.isin(batch.segment, segments)
    for column, (values, codes) in columns.items():
        extra[column] = Encoded([*values, *map(name, values)], codes + chosen * len(values))
    if aliases.keys().isdisjoint(n for each in names for n in members(each)):
        return replace(batch, extra=extra)
    known: dict[str, int] = {}
    same, new = recoding(classes, known), recoding(map(spelling, classes), known)
    predicted, actual = (np.where(chosen, new[c], same[c]) for c in (batch.predicted, batch.actual))
    return replace(batch, classes=list(known), predicted=predicted, actual=actual, extra=extra)


def merged(aggregate: Aggregate, to: Ints, aliases: Aliases, limits: Limits) -> Aggregate:
    """Like `moved`, but an error between two names of one class becomes a hit."""
    if aggregate is EMPTY:
        return aggregate
    moved, cells = aggregate.moved(to), cells_of([aggregate], signed=True)
    actual, predicted = new_ids(cells.actual, to), new_ids(cells.predicted, to)
    right, parts = (actual == predicted) & (cells.actual != cells.predicted), dict(moved.parts)
    if right.any():
        np.add.at(moved.counts[HITS], actual[right], cells.events[right])
        chunk = np.array([actual << 32 | predicted, cells.events])[:, ~right]
        parts[Confusions] = Confusions((chunk,), chunk.shape[1])
    if scores := moved.get(ClassScores):
        whole = ClassScores({})
        for (segment, names), histogram in scores.histograms.items():
            key = segment, tuple(aliases.get(name, name) for name in names)
            whole = whole.plus(ClassScores({key: histogram}), limits)
        parts[ClassScores] = whole
    if verdicts := moved.get(Verdicts):
        parts[Verdicts] = verdicts.renamed(aliases)
    return Aggregate(moved.counts, moved.first, moved.last, parts)


def renamed_slice(held: Slice, aliases: Aliases, limits: Limits) -> Slice:
    if not any(key and key[1] in aliases for key in held.keys):
        return held
    keys = [key and (key[0], aliases.get(key[1], key[1])) for key in held.keys]
    ids = {key: at for at, key in enumerate(keys)}
    to = np.array([ids[key] for key in keys])
    pairs, predictions = (merged(each, to, aliases, limits) for each in held.sides)
    return Slice(held.start, tuple(keys), (pairs, predictions))
