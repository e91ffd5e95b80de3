"""Signs in the counts that their input does not mean what it seems to."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from prmonitor._core.monitor import Snapshot
from prmonitor._measures.confusion import ACTUAL, PREDICTED

_MAY_BE_MISSING = ("NA", "N/A", "n/a", "None", "none", "-", "?")
_IDLE_MARKS = re.compile(r"(?<=\d)[,. ](?=\d{3}\b)|\.0{0,2}$")  # as in 1,000 and 1.00


def input_warnings(snapshot: Snapshot, *, flags: bool = True) -> Iterator[str]:
    """With `flags`, the advice is for the command line."""
    predicted: Counter[str] = Counter()
    actual: Counter[str] = Counter()
    for counts in (model.counts for model in snapshot.models.values()):
        for name, numbers in zip(counts.layout.names, counts.counters.T.tolist(), strict=True):
            predicted[name] += numbers[PREDICTED]
            actual[name] += numbers[ACTUAL]
    predicted, actual = +predicted, +actual
    if predicted and not predicted & actual:
        yield (
            f"no prediction is among the labels: predictions look like {_commonest(predicted)}, "
            f"and labels like {_commonest(actual)}"
        )
    for name in _MAY_BE_MISSING:
        if (name in predicted) != (name in actual):
            remedy = f"give --missing {name!r}" if flags else "replace it with None"
            yield f"{name!r} is counted as a class; if it means no value, {remedy}"
    segments = [s for model in snapshot.models.values() for s in model.counts.layout.slots]
    yield from _lookalikes(predicted | actual, "classes")
    yield from _lookalikes(snapshot.models, "models")
    yield from _lookalikes(sorted({value for s in segments for _, value in s.groups}), "groups")
    for limit in snapshot.exceeded:
        yield f"limits.{limit} was reached, so some events are lumped together or left out"


def _lookalikes(names: Iterable[str], kind: str) -> Iterator[str]:
    spellings = defaultdict(list)
    for name in names:
        folded = unicodedata.normalize("NFKC", name).casefold().strip()
        spellings[_IDLE_MARKS.sub("", folded)].append(name)
    for alike in [alike for alike in spellings.values() if len(alike) > 1][:3]:
        yield f"{' and '.join(map(repr, alike[:3]))} look alike, but are separate {kind}"


def _commonest(counts: Counter[str]) -> str:
    return ", ".join(repr(name) for name, _ in counts.most_common(3))
