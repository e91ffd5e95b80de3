"""`match_classes`: turns answers in free text into the classes that their models declare."""

import json
from collections import Counter
from dataclasses import replace
from functools import lru_cache

import numpy as np

from prmonitor._config.events import Events
from prmonitor._config.schema import Config
from prmonitor._decode.messages import RawFields
from prmonitor._events.answers import ANSWERS, Matcher, tally_unmatched, trim_unmatched
from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.columns import Encoded, distinct, recoding, values_of
from prmonitor._events.encoded_sets import EMPTY_SET
from prmonitor._events.fields import JUDGE


def objects_as_text(raw: RawFields, field: str) -> RawFields:
    """Makes an answer that is a JSON object the same as one that holds its text."""
    values = values_of(raw.columns.get(field, []))
    if dict not in map(type, values):
        return raw
    texts = [
        json.dumps(v, ensure_ascii=False, default=str) if type(v) is dict else v for v in values
    ]
    return replace(raw, columns=raw.columns | {field: texts})


def match_column(answers: Encoded, batch: Batch, config: Config, events: Events) -> Encoded:
    """Returns the class that each row's answer names, or None, for any field that holds classes.

    The answers of a model that declares no classes stay as they are.
    """
    aliases, width = tuple(events.aliases.items()), len(answers.values)
    matchers = [_matcher(config.model(each.model).classes, aliases) for each in batch.segments]
    pairs, codes = distinct(batch.segment * width + answers.codes, len(matchers) * width)
    names = []
    for pair in pairs.tolist():
        matcher, text = matchers[pair // width], answers.values[pair % width]
        names.append(matcher.match(text) if matcher and text else text)
    return Encoded(names, codes)


def match_predictions(batch: Batch, config: Config, events: Events, seen: Counter[str]) -> Batch:
    """An answer that names no one class becomes the empty set, a miss, and is tallied in `seen`."""
    texts = [None, *(None if name == EMPTY_SET else name for name in batch.classes)]
    answers = Encoded(texts, batch.predicted - NO_CLASS)
    names, codes = match_column(answers, batch, config, events)
    answered = np.array([text is not None for text in texts])[answers.codes]
    missed = answered & np.array([name is None for name in names], bool)[codes]
    seen[ANSWERS] += int(batch.count[answered].sum())
    numbers = np.bincount(batch.predicted[missed], batch.count[missed])
    for code in np.flatnonzero(numbers).tolist():
        tally_unmatched(seen, batch.classes[code], int(numbers[code]))
    trim_unmatched(seen)
    classes: dict[str, int] = {}  # anew, so that no answer's text goes on into the state
    predicted = recoding((name or EMPTY_SET for name in names), classes)[codes]
    predicted[batch.predicted == NO_CLASS] = NO_CLASS
    labelled, actual = batch.actual != NO_CLASS, batch.actual.copy()
    labels, places = np.unique(actual[labelled], return_inverse=True)
    actual[labelled] = recoding((batch.classes[code] for code in labels), classes)[places]
    return replace(batch, classes=list(classes), predicted=predicted, actual=actual)


def match_verdicts(batch: Batch, config: Config, events: Events) -> Batch:
    """A judge's answer that names no one class is no verdict, and not a disagreement."""
    if not isinstance(answers := batch.extra.get(JUDGE), Encoded):
        return batch
    names, codes = match_column(answers, batch, config, events)
    names = [name if name and len(name) <= config.limits.name_length else None for name in names]
    return replace(batch, extra={**batch.extra, JUDGE: Encoded(names, codes)})


@lru_cache(1024)
def _matcher(
    classes: tuple[str, ...], aliases: tuple[tuple[str, str | None], ...]
) -> Matcher | None:
    return Matcher(classes, dict(aliases)) if classes else None
