"""Makes true and false on one side the same classes as 1 and 0 on the other."""

from dataclasses import replace

from prmonitor._config.schema import Config
from prmonitor._events.batch import Batch
from prmonitor._events.columns import Encoded, Ints, recoding

_SPELLINGS = [("0", "1"), ("false", "true"), ("False", "True"), ("FALSE", "TRUE")]
_SPELLING_OF = {name: pair for pair in _SPELLINGS for name in pair}


class Booleans:
    """Follows the batches of one input, whose two sides may come from different files.

    It renames only where each side keeps to one spelling, and no other class is a number. The
    spelling that stays is one already passed on, else that of the config, else that of the labels.
    """

    def __init__(self, config: Config) -> None:
        declared = [*config.classes, *(n for own in config.models.values() for n in own.classes)]
        declared += [events.positive_class or "" for events in config.mappings]
        self.renamed: dict[str, str] = {}
        self._declared = {_SPELLING_OF[name] for name in declared if name in _SPELLING_OF}
        self._predicted: set[tuple[str, str]] = set()
        self._actual: set[tuple[str, str]] = set()
        self._numbered = False

    def unify(self, batch: Batch) -> Batch:
        if not (self.renamed or self._numbered):
            self._learn(batch)
        if not self.renamed:
            return batch
        classes: dict[str, int] = {}
        recode = recoding(list(map(self._name, batch.classes)), classes)
        extra = dict(batch.extra)
        if isinstance(column := extra.get("score_of"), Encoded):
            extra["score_of"] = column._replace(values=list(map(self._name, column.values)))
        if isinstance(column := extra.get("score_classes"), Encoded):
            names = [own and tuple(map(self._name, own)) for own in column.values]
            extra["score_classes"] = column._replace(values=names)
        predicted, actual = recode[batch.predicted], recode[batch.actual]
        return replace(
            batch, classes=list(classes), predicted=predicted, actual=actual, extra=extra
        )

    def _learn(self, batch: Batch) -> None:
        self._numbered = any(n.isdecimal() and n not in _SPELLING_OF for n in batch.classes)
        earlier = self._predicted | self._actual
        self._predicted |= _spellings(batch, batch.predicted)
        self._actual |= _spellings(batch, batch.actual)
        both = self._predicted | self._actual
        one_each = len(self._predicted) == len(self._actual) == 1 < len(both)
        if one_each and not (self._numbered or both <= self._declared):
            [kept] = earlier or both & self._declared or self._actual
            [other] = both - {kept}
            self.renamed = dict(zip(other, kept, strict=True))

    def _name(self, name: str) -> str:
        return self.renamed.get(name, name)


def _spellings(batch: Batch, codes: Ints) -> set[tuple[str, str]]:
    named = enumerate(batch.classes)
    return {_SPELLING_OF[n] for at, n in named if n in _SPELLING_OF and (codes == at).any()}
