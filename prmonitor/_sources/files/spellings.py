"""Makes one class of a number that the two sides spell differently: 1 and true, or 2 and 2.00."""

import re
from dataclasses import replace

import numpy as np

from prmonitor._config.schema import Config
from prmonitor._events.batch import Batch
from prmonitor._events.columns import Encoded, Ints, recoding

# A style is a pair of words for 0 and 1, or the text after a whole number's digits.
_Style = tuple[str, str] | str
_WORDS = [("false", "true"), ("False", "True"), ("FALSE", "TRUE")]
_WHOLE = re.compile(r"(0|-?[1-9][0-9]*)(|[.,]0+)")
_FRACTION = re.compile(r"-?[0-9]*[.,][0-9]*[1-9][0-9]*")


class Spellings:
    """Follows the batches of one input, whose two sides may come from different files.

    It renames only where each side keeps to one style, and the two differ. The style that stays is
    one already passed on, else that of the config's classes, else that of the labels.
    """

    def __init__(self, config: Config) -> None:
        declared = [*config.classes, *(n for own in config.models.values() for n in own.classes)]
        declared += [events.positive_class or "" for events in config.mappings]
        self.renamed: dict[str, str] = {}
        self._declared = {read[1] for read in map(_read, declared) if read}
        self._sides: tuple[set[_Style], set[_Style]] = set(), set()
        self._kept: _Style | None = None
        self._undecided = True

    def unify(self, batch: Batch) -> Batch:
        if self._undecided:
            self._learn(batch)
        if self._kept is None:
            return batch
        classes: dict[str, int] = {}
        recode = recoding(map(self._name, batch.classes), classes)
        extra = dict(batch.extra)
        for field in ("score_of", "judge"):
            if isinstance(column := extra.get(field), Encoded):
                names = [own and self._name(own) for own in column.values]
                extra[field] = Encoded(names, column.codes)
        if isinstance(column := extra.get("score_classes"), Encoded):
            names = [own and tuple(map(self._name, own)) for own in column.values]
            extra["score_classes"] = Encoded(names, column.codes)
        predicted, actual = recode[batch.predicted], recode[batch.actual]
        return replace(
            batch, classes=list(classes), predicted=predicted, actual=actual, extra=extra
        )

    def _learn(self, batch: Batch) -> None:
        predicted, actual = self._sides
        earlier = predicted | actual
        predicted |= _styles(batch, batch.predicted)
        actual |= _styles(batch, batch.actual)
        both = predicted | actual
        if max(len(predicted), len(actual)) > 1 or any(map(_FRACTION.fullmatch, batch.classes)):
            self._undecided = False
        elif predicted and actual:
            self._undecided = False
            numbers = {read[0] for read in map(_read, batch.classes) if read}
            fits = both.isdisjoint(_WORDS) or numbers <= {"0", "1"}
            if len(both) == 2 and fits and not both <= self._declared:
                [self._kept] = earlier or both & self._declared or actual

    def _name(self, name: str) -> str:
        if not (read := _read(name)) or read[1] == self._kept:
            return name
        if isinstance(self._kept, str):
            self.renamed[name] = read[0] + self._kept
        elif self._kept and read[0] in ("0", "1"):
            self.renamed[name] = self._kept[int(read[0])]
        return self.renamed.get(name, name)


def _read(name: str) -> tuple[str, _Style] | None:
    """Returns the digits and the style of a name that is a whole number."""
    if whole := _WHOLE.fullmatch(name):
        return whole[1], whole[2]
    return next(((str(pair.index(name)), pair) for pair in _WORDS if name in pair), None)


def _styles(batch: Batch, codes: Ints) -> set[_Style]:
    used = np.flatnonzero(np.bincount(codes + 1)[1:]).tolist()
    return {read[1] for code in used if (read := _read(batch.classes[code]))}
