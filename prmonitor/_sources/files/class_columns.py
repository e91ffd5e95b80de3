"""Tables with a column for each class, such as `p_cat,p_dog` or `cat_true,dog_true`."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from msgspec.structs import replace

from prmonitor._config.events import Events
from prmonitor._errors import InputError

_WORDS = {
    "label": {"true", "truth", "label", "labels", "actual", "gold", "target", "is", "has"},
    "prediction": {"p", "prob", "probs", "proba", "probability", "score", "scores", "logit"}
    | {"logits", "pred", "preds", "predicted", "prediction", "conf", "confidence"},
}


def patterns_by_field(patterns: Sequence[str]) -> dict[str, str]:
    """Tells the label's pattern from the prediction's by their words, or else by their order."""
    if len(patterns) > 2 or any(pattern.count("*") != 1 for pattern in patterns):
        raise InputError("--class-columns takes one or two patterns with one * each, such as 'p_*'")
    sides = list(map(_side, patterns))
    is_reversed = sides[:1] == ["label"] or sides[1:] == ["prediction"]
    fields = ("label", "prediction") if is_reversed else ("prediction", "label")
    return dict(zip(fields, patterns, strict=False))


def matching(pattern: str, names: Iterable[str]) -> dict[str, str]:
    """Returns the column of each class, which is what stands in the place of the `*`."""
    regex = re.compile("(.+)".join(map(re.escape, pattern.split("*"))))
    return {match[1]: name for name in names if (match := regex.fullmatch(name))}


def as_vectors(events: Events, found: Mapping[str, Mapping[str, str]]) -> Events:
    """Returns the mapping that reads these fields, given each one's columns by class."""
    first, *rest = found.values()
    if odd := [name for other in rest for name in first.keys() ^ other.keys()]:
        raise InputError(f"--class-columns: only one of the patterns matches {min(odd)!r}")
    positive = events.positive_class
    if events.threshold is not None and positive and positive in first:  # against all the rest
        paths = {field: json.dumps(columns[positive]) for field, columns in found.items()}
        return replace(events, fields=events.fields | paths)
    classes = events.class_names if {*events.class_names} == {*first} else tuple(first)
    vectors = {field: json.dumps([own[name] for name in classes]) for field, own in found.items()}
    try:
        return replace(
            events,
            fields=events.fields | vectors,
            argmax=events.argmax if events.multilabel else (*events.argmax, *found),
            class_names=events.class_names or classes,
        )
    except ValueError as error:
        raise InputError(f"--class-columns: {error}") from None


def suggestion(names: Sequence[str]) -> str:
    """Returns a sentence with the flags for these columns, if some look like one for each class."""
    families: Counter[str] = Counter()
    for name in names:
        for mark in re.finditer(r"(?<=.)[_.:\- ](?=.)", name[:200]):
            families.update([f"{name[: mark.end()]}*", f"*{name[mark.start() :]}"])
    ranked = sorted(families, key=lambda pattern: (families[pattern], len(pattern)))
    best = {_side(pattern): pattern for pattern in ranked if families[pattern] > 1}
    if not (patterns := [best[side] for side in ("prediction", "label") if side in best]):
        return ""
    flags = " ".join(f"--class-columns {shlex.quote(pattern)}" for pattern in patterns)
    sets = ", with --multilabel if an event may have several" if "label" in best else ""
    return f" For a column for each class, give {flags}{sets}."


def _side(pattern: str) -> str | None:
    words = set(re.findall("[a-z]+", pattern.lower()))
    return next((side for side in ("prediction", "label") if words & _WORDS[side]), None)
