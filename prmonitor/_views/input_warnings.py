"""Signs that the input does not mean what it seems to. Some are sure enough to stop a command."""

import math
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from prmonitor._aggregate.accumulators.attributes import MOST_CELLS, MOST_VALUES, Attributes
from prmonitor._aggregate.accumulators.scores import Curves, have_scores
from prmonitor._aggregate.aggregate import total
from prmonitor._aggregate.series import OVERFLOW, SeriesIndex
from prmonitor._aggregate.windows import Counts
from prmonitor._config.schema import Config
from prmonitor._errors import InputError
from prmonitor._events.answers import ANSWERS, UNMATCHED, Matcher, unmatched
from prmonitor._events.fields import CLASS_FIELDS
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._stats.metrics import ACTUAL, PREDICTED

KINDS = (
    *("same_column", "one_hot", "scores_as_classes", "no_shared_class", "numbering"),
    *("lists_as_classes", "missing_as_class", "lookalikes", "limit", "attribute", "scores"),
    "free_text",
)
_MAY_BE_MISSING = ("NA", "N/A", "n/a", "None", "none", "-", "?", "-100")
_IDLE_MARKS = re.compile(r"(?<=\d)[,. ](?=\d{3}\b)|\.0*$")  # as in 1,000 and 1.00
_NUMBER = re.compile(r"[-+]?(?=[.,]?\d)\d*([.,]\d*)?([eE][-+]?\d+)?%?")
_LIST = re.compile(r"""[\[({]\s*(['"]|-?[\d.]+[, ]).*[\])}]""")
_PROSE = re.compile(r"""[*`{<"\n]|[.!。]$|: |(\S\s+\S+){4}""")
_LONG_PROSE = 8  # words
_ENOUGH_EVENTS = 20  # for one model among several to be judged alone
_ENOUGH_FOR_RARE = 1000  # labels, for the daemon to miss a class among them
_ENOUGH_VALUES = 10  # for whole numbers to be scores
_ENOUGH_PLACES = 16  # batches of 0 and 1 this long are seldom all one-hot by chance
_SURELY_REVERSED = 0.1  # a ROC AUC, however few the events
# How each way forward is spelled: for the command line, a config, and Python's arrays.
_REMEDIES = {
    "same_column": (
        "if they are in two files, give --predictions FILE --labels FILE; else name another "
        "column with --prediction",
        "point `fields.prediction` and `fields.label` at different values",
        "",
    ),
    "one_hot": ("give --argmax {0}, or set `argmax`", "set `argmax: [{1}]`", ""),
    "scores": (
        "give --threshold 0.5 to make classes of them, or --argmax prediction for vectors",
        "set `threshold` or `argmax`",
        "compare them with a threshold first, as in scores >= 0.5",
    ),
    "names": (
        "rename one side with `aliases` in a config, name indexes with --class-names, or name the "
        "class that a score is of with --positive-class",
        "set `class_names` or `aliases`",
        "rename one side, as `aliases` does in a config",
    ),
    "lists": (
        "give --multilabel for sets of classes, or --argmax for vectors",
        "set `multilabel` for sets of classes, or `argmax` for vectors",
        "pass one class for each event",
    ),
    "missing": ("give --missing{0}", "add it to `missing`", "replace it with None"),
    "empty": (
        "if they are in another column, name it with --prediction",
        "if they come in messages of their own, set `join`",
        "",
    ),
    "marks": ("give --class-names A,B", "set `class_names`", ""),
    "spaces": ("give --separator ' '", "set `separator: ' '`", ""),
    "logits": ("give --softmax always", "set `softmax: always`", ""),
    "text": (
        "give --match-classes with --classes A,B",
        "set `match_classes: true`, with `classes`",
        "use prmonitor.evaluate, with match_classes=True and classes=[...]",
    ),
    "declare": ("--classes A,B", "`classes`", "classes=[...]"),
}
FLAGS, CONFIG, PYTHON = range(3)


class Sign(NamedTuple):
    kind: str
    message: str
    stops: bool = False
    raw_values: str = ""  # a further sentence, which is as private as the details of rejects

    def text(self, trusted: bool) -> str:
        return self.message + self.raw_values if trusted else self.message


class ClassTotals(NamedTuple):
    """How often each class is a prediction, and a label."""

    predicted: Counter[str]
    actual: Counter[str]


def guarded(found: Iterable[Sign], style: int, others: Sequence[str] = ()) -> list[str]:
    """The warnings, or an error if any sign is sure. `others` are columns of predictions."""
    found = list(found)
    if sure := [sign for sign in found if sign.stops]:
        causes = [sure[0], *(sign for sign in found if sign.kind == "lists_as_classes")]
        lines = [sign.message for sign in dict.fromkeys(causes)]
        if others and sure[0].kind != "one_hot":
            lines.append(f"The column {others[0]!r} may hold the classes: --prediction {others[0]}")
        if sure[0].kind not in ("same_column", "free_text"):
            lines.append(
                f"If it is read rightly, declare the classes: {_REMEDIES['declare'][style]}"
            )
        raise InputError("\n".join(lines))
    return [sign.text(trusted=True) for sign in found]


def signs(snapshot: Snapshot, seen: Counter[str], style: int) -> Iterator[Sign]:
    config, everything = snapshot.config, ClassTotals(Counter(), Counter())
    scored = {name: model for name, model in snapshot.models.items() if model.pairs.events}
    by_model = {name: _totals(model.index, model.pairs) for name, model in scored.items()}
    for sides in by_model.values():
        everything.predicted.update(sides.predicted)
        everything.actual.update(sides.actual)
    declared = {name for model in by_model for name in config.model(model).classes}
    own = [
        sign._replace(message=f"model {name}: {sign.message}")
        for name, sides in by_model.items()
        if len(by_model) > 1 and sides.actual.total() >= _ENOUGH_EVENTS
        for sign in _mismatch(sides, config.model(name).classes, style)
    ]
    told = {(sign.kind, sign.stops) for sign in own}
    pooled = class_signs(everything, declared, seen, style)
    yield from (sign for sign in pooled if (sign.kind, sign.stops) not in told)
    yield from own
    for name, model in snapshot.models.items():
        if name not in scored and model.predictions:  # so only a judge can name its classes
            verdicts = model.labelling.verdicts
            known = (*config.model(name).classes, *(verdicts.names if verdicts else ()))
            yield from _free_text_sign(_totals(model.index, model.predictions), known, style)
    yield from _unlabelled_positives(config, everything.actual, style)
    yield from _foreign_references(snapshot, style)
    if style != CONFIG and everything.predicted and not everything.actual:
        yield Sign("no_shared_class", "every label is the empty set; is that the right column?")
    if style != CONFIG:  # the daemon would have to sum every histogram, again and again
        yield from _reversed_scores(snapshot)
    segments = [s for model in snapshot.models.values() for s in model.newest]
    yield from _lookalikes(scored, "models")
    yield from _lookalikes(sorted({value for s in segments for _, value in s.groups}), "groups")
    for name in _unsearched(snapshot):
        text = (
            f"the attribute {name} has over {MOST_VALUES} values, or over {MOST_CELLS:,} counts by "
            "class and value, so it is not searched; list only attributes with few values"
        )
        yield Sign("attribute", text)
    for limit in snapshot.exceeded:
        text = f"limits.{limit} was reached, so some events are lumped together or left out"
        yield Sign("limit", text)


def _totals(index: SeriesIndex, counts: Counts) -> ClassTotals:
    sides = ClassTotals(Counter(), Counter())
    for side, numbers in zip(sides, counts.counters[[PREDICTED, ACTUAL]].tolist(), strict=True):
        for name, number in zip(index.names, numbers, strict=True):
            if number and name != OVERFLOW:
                side[name] += number
    return sides


def _unlabelled_positives(config: Config, actual: Counter[str], style: int) -> Iterator[Sign]:
    """With a threshold every other label is renamed, so a wrong spelling shows nowhere else."""
    names = {e.aliases.get(name) or name for e in config.mappings if (name := e.positive_class)}
    if actual.total() >= (_ENOUGH_FOR_RARE if style == CONFIG else 1):
        for name in sorted(names - actual.keys()):
            text = f"no label is the positive class {name!r}; check its spelling and letter case"
            yield Sign("no_shared_class", text)


def _foreign_references(snapshot: Snapshot, style: int) -> Iterator[Sign]:
    for name, model in snapshot.models.items():
        given = Counter(each for classes in model.reference.values() for each in classes)
        own = Counter(each for ids in model.index.ids.values() for each in ids)
        if given and len(own) > 1 and given.keys().isdisjoint(own):
            text = (
                f"model {name}: the reference has classes like {_commonest(given)}, and the events "
                f"have none of them, but {_commonest(own)}; {_REMEDIES['names'][style]}"
            )
            yield Sign("no_shared_class", text, not snapshot.config.model(name).classes)


def _reversed_scores(snapshot: Snapshot) -> Iterator[Sign]:
    """Of two classes, one's scores rank the other's events first."""
    for model in snapshot.models.values():
        windows = list(model.pairs.windows.values())
        pairs = {segment: ids for segment, ids in model.index.ids.items() if len(ids) == 2}
        if not (pairs and windows and have_scores(buckets := windows[-1].buckets.values())):
            continue
        curves = Curves(buckets, model.index, snapshot.config.limits)
        for segment, ids in pairs.items():
            name = curves.positive(segment) or next(iter(ids))
            curve, labels = (
                curves.of(segment).get(name),
                model.pairs.counters[ACTUAL, [*ids.values()]],
            )
            if not curve or curve.roc_auc is None or not labels.all():
                continue
            error = math.sqrt((1 / labels).sum() / 12)  # of the AUC of scores that tell nothing
            if curve.roc_auc < max(0.5 - 3 * error, _SURELY_REVERSED):
                [other] = ids.keys() - {name}
                text = (
                    f"the scores of {name!r} are higher where the label is {other!r} (ROC AUC "
                    f"{curve.roc_auc:.2f}); if they are the scores of {other!r}, reverse "
                    "--class-names, where a single score is the second's, or give --positive-class"
                )
                yield Sign("scores", text)
                return


def _unsearched(snapshot: Snapshot) -> list[str]:
    windows = (w for model in snapshot.models.values() for w in model.pairs.windows.values())
    totals = (total(Attributes, w.buckets.values(), snapshot.config.limits) for w in windows)
    return sorted({n for each in totals if each for n, split in each.splits.items() if not split})


def class_signs(
    sides: ClassTotals, declared: Collection[str], seen: Counter[str], style: int
) -> Iterator[Sign]:
    """Declared classes stop nothing, and those that are declared raise no warning either."""
    predicted, actual = sides
    if seen["same column"]:
        problem = "the label and the prediction are one column, so every event would be right"
        values = f" (it holds {_commonest(actual)})" if actual else ""
        remedy = _REMEDIES["same_column"][style]
        yield Sign("same_column", f"{problem}{values}; {remedy}", not declared)
    if not {"0", "1"} <= set(declared) and (hot := [f for f in CLASS_FIELDS if _one_hot(f, seen)]):
        width = seen[f"{hot[0]} places"] // seen[f"{hot[0]} one-hot"]
        example = f"[0, 1{', 0' * min(width - 2, 3)}{', ...' * (width > 5)}]"
        vectors = [field for field in CLASS_FIELDS if seen[f"{field} lists"]]
        remedy = _REMEDIES["one_hot"][style].format(" --argmax ".join(vectors), ", ".join(vectors))
        problem = f"the {' and '.join(hot)} lists are one-hot row after row, like {example}"
        yield Sign(
            "one_hot", f"{problem}, and each item was taken for an event; {remedy}", not declared
        )
    yield from _set_signs(predicted | actual, declared, seen, style)
    if 0 < seen["probabilities"] < seen["logits"]:
        text = "most scores are logits, but those between 0 and 1 were taken for probabilities"
        yield Sign("scores", f"{text}; {_REMEDIES['logits'][style]}")
    if seen[UNMATCHED]:
        yield _unmatched(seen)
    if seen["unanswered"] and actual and not predicted:
        text = f"every prediction is empty, so every label is a miss; {_REMEDIES['empty'][style]}"
        yield Sign("no_shared_class", text)
    yield from _mismatch(sides, declared, style)
    names = [name for name in predicted | actual if name not in declared]
    if lists := Counter({name: 1 for name in names if _LIST.fullmatch(name)}):
        text = f"classes such as {_commonest(lists)} look like lists; {_REMEDIES['lists'][style]}"
        yield Sign("lists_as_classes", text)
    for name in _MAY_BE_MISSING:
        if (name in predicted) != (name in actual) and name not in declared:
            remedy = _REMEDIES["missing"][style].format(
                f"={name}" if name[1:].isdigit() else f" {name!r}"
            )
            text = f"{name!r} is counted as a class; if it means no value, {remedy}"
            yield Sign("missing_as_class", text)
    yield from _lookalikes(predicted | actual, "classes")


def _unmatched(seen: Counter[str]) -> Sign:
    """Its kind is not among KINDS, and so has no gauge: some such answers are normal."""
    answers, number = unmatched(seen), seen[UNMATCHED]
    bound = "" if answers.total() == number else "at least "
    commonest = sorted(answers.items(), key=lambda item: (-item[1], item[0]))[:10]
    listed = ", ".join(f"{text!r} ({bound}{events:,})" for text, events in commonest)
    text = f"{number:,} of {seen[ANSWERS]:,} answers named no class or several, and count as misses"
    return Sign("unmatched", text, raw_values=listed and f". The commonest: {listed}")


def free_text(sides: ClassTotals, declared: Collection[str]) -> Counter[str]:
    """Returns the commonest predictions that are no class, but prose around one, or long prose."""
    known = {*sides.actual, *declared}
    own = (name for name, _ in sides.predicted.most_common() if name not in known)
    prose = list(islice(filter(_PROSE.search, own), 100))
    matcher = Matcher(known if prose else (), {})
    texts = (text for text in prose if matcher.match(text) or len(text.split()) >= _LONG_PROSE)
    return Counter({text: sides.predicted[text] for text in texts})


def _free_text_sign(sides: ClassTotals, declared: Collection[str], style: int) -> list[Sign]:
    if len(texts := free_text(sides, declared)) < 2:
        return []
    sure = not declared and bool(sides.actual) and sides.predicted.keys().isdisjoint(sides.actual)
    text = f"predictions such as {_commonest(texts)} look like free text"
    return [Sign("free_text", f"{text}; {_REMEDIES['text'][style]}", sure)]


def _set_signs(
    classes: Counter[str], declared: Collection[str], seen: Counter[str], style: int
) -> Iterator[Sign]:
    """Sets that have two readings, where no other set on that side settles it."""
    for field in CLASS_FIELDS:
        if seen[f"{field} sets: two marks"] and not seen[f"{field} sets: indexes"]:
            if not {"0", "1"} <= set(declared):
                text = (
                    f"{field}s such as [0, 1] have two readings, and were taken for the classes 0 "
                    f"and 1; if they mark which of two classes apply, {_REMEDIES['marks'][style]}"
                )
                yield Sign("one_hot", text, not declared)
                return
        elif seen[f"{field} sets: spaces"] and not seen[f"{field} sets: lists"]:
            words = Counter(word for name in classes for word in set(name.split()))
            spaced = (name for name in classes if " " in name and name not in declared)
            if shared := Counter(n for n in spaced if any(words[w] > 1 for w in n.split())):
                text = (
                    f"no {field} has several classes, but some are like {_commonest(shared)}; if "
                    f"spaces separate them, {_REMEDIES['spaces'][style]}"
                )
                yield Sign("lists_as_classes", text, not declared)
                return


def _mismatch(sides: ClassTotals, declared: Collection[str], style: int) -> Iterator[Sign]:
    predicted, actual = sides
    unpredicted = [name for name in actual if name not in predicted and name not in declared]
    scores = _scores_among(actual, predicted, unpredicted)
    if scores.total() > actual.total() / 2:
        text = f"the labels look like scores, such as {_commonest(scores)}; are the two swapped?"
        yield Sign("scores_as_classes", text)
    if not (own := [name for name in predicted if name not in actual and name not in declared]):
        return
    shown = f"predictions look like {_commonest(predicted)}"
    shown += f", and labels like {_commonest(actual)}" if actual else ""
    if scores := _scores_among(predicted, actual, own):
        labels = f", and the labels are {_commonest(actual)}" if actual else ""
        text = f"the predictions look like scores, such as {_commonest(scores)}{labels}"
        yield Sign("scores_as_classes", f"{text}; {_REMEDIES['scores'][style]}", not declared)
    elif prose := _free_text_sign(sides, declared, style):
        yield from prose
    elif actual and predicted.keys().isdisjoint(actual):
        # A model that has collapsed to one class may well share none.
        alike = not set(map(_as_number, predicted)).isdisjoint(map(_as_number, actual))
        sure = not declared and (alike or min(len(predicted), len(actual)) > 1)
        text = f"no prediction is among the labels: {shown}; {_REMEDIES['names'][style]}"
        if any(map(Matcher(actual, {}).match, own[:100])):
            text += f". If they are free text, {_REMEDIES['text'][style]}"
        yield Sign("no_shared_class", text, sure)
    elif actual.total() >= (_ENOUGH_EVENTS if style == CONFIG else 1) and _numbered_apart(sides):
        [other] = actual.keys() - predicted.keys()
        text = (
            f"{own[0]} is only ever a prediction, and {other} only a label, so the two may "
            f"be numbered differently; if so, {_REMEDIES['names'][style]}"
        )
        yield Sign("numbering", text, not declared and actual.total() >= _ENOUGH_EVENTS)


def _scores_among(side: Counter[str], other: Counter[str], own: list[str]) -> Counter[str]:
    """Of the classes that only this side has: fractions, or a crowd of numbers beside two."""
    numbers = (number for name, number in side.items() if _NUMBER.fullmatch(name))
    if not own or sum(numbers) < 0.9 * side.total() or any(map(_is_fraction, other)):
        return Counter()
    whole = Counter({name: side[name] for name in own})
    if len(other) == 2 and len(own) >= _ENOUGH_VALUES and whole.total() > side.total() / 2:
        return whole
    return Counter({name: side[name] for name in own if _is_fraction(name)})


def _numbered_apart(sides: ClassTotals) -> bool:
    """One side counts from 0, and the other from 1 as R does, or is -1 and 1 as for an SVM."""
    size, names = len(sides.actual), [set(side) for side in sides]
    others = [{str(number + 1) for number in range(size)}]
    if size == 2:
        others.append({"-1", "1"})
    return set(map(str, range(size))) in names and any(other in names for other in others)


def _one_hot(field: str, seen: Counter[str]) -> bool:
    rows, places = seen[f"{field} one-hot"], sum(seen[f"{f} places"] for f in CLASS_FIELDS)
    return rows >= max(3, 0.9 * seen[f"{field} lists"]) and places >= _ENOUGH_PLACES


def _is_fraction(name: str) -> bool:
    if not _NUMBER.fullmatch(name):
        return False
    return name.endswith("%") or not float(name.replace(",", ".")).is_integer()


def _lookalikes(names: Iterable[str], kind: str) -> Iterator[Sign]:
    spellings = defaultdict(list)
    for name in names:
        spellings[_folded(name)].append(name)
    for alike in [alike for alike in spellings.values() if len(alike) > 1][:3]:
        text = f"{' and '.join(map(repr, alike[:3]))} look alike, but are separate {kind}"
        yield Sign("lookalikes", text)


def _folded(name: str) -> str:
    return _IDLE_MARKS.sub("", unicodedata.normalize("NFKC", name).casefold().strip())


def _as_number(name: str) -> str:
    return {"true": "1", "false": "0"}.get(folded := _folded(name), folded)


def _commonest(counts: Counter[str]) -> str:
    return ", ".join(repr(name[:60]) for name, _ in counts.most_common(3))
