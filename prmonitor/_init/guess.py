"""Guesses a mapping from the names and the values of a sample's columns."""

import json
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import combinations
from statistics import fmean
from typing import Any

import jmespath
from msgspec.structs import asdict

from prmonitor._config.events import Events
from prmonitor._config.expressions import parse_expression
from prmonitor._config.schema import Config
from prmonitor._decode.expressions import FAULTS, MessageContext, compile_expression
from prmonitor._decode.messages import Parsed
from prmonitor._decode.times import parse_times
from prmonitor._errors import InputError
from prmonitor._events.fields import FIELDS, PLAIN_FIELDS
from prmonitor._init.samples import Column, Sample, columns_of
from prmonitor._settings import load_config
from prmonitor._sources.files.columns import candidates
from prmonitor._sources.files.content import ReadOptions
from prmonitor._sources.files.plan import ReadPlan

NOTHING = "`null`"
ANY_THRESHOLD = "a guess: set the one that your service uses"
# What marks each preset's messages. The first that fits is taken.
_PRESETS = {
    "kserve": "contains(to_string(headers.ce_type || body.type), 'org.kubeflow.serving')",
    "seldon": "contains(to_string(headers.type), 'io.seldon')"
    " || (body.data || body.truth.data | ndarray || tensor.values)",
    "sagemaker": "body.captureData || body.groundTruthData",
    "open-inference": "body.outputs[0].datatype",
    "cloudevents": "headers.ce_specversion || body.specversion",
    "debezium": "body.schema.type && body.payload || body.__op || body.__deleted"
    " || (body.payload || body | op && (after || before))",
}
_PREDICTED = {"pred", "preds", "predict", "predicted", "prediction", "predictions", "hat", "guess"}
_OUTPUT = {"output", "outputs", "result", "response", "answer", "completion", "choices", "decision"}
_TRUE = {"true", "truth", "actual", "gold", "target", "feedback", "human", "expected", "verdict"}
_TRUE |= {"annotation", "review", "correct", "corrected", "final", "outcome", "observed"}
_CLASS = {"label", "labels", "class", "category", "intent", "tags", "y"}
_SCORE = {"score", "scores", "confidence", "prob", "probs", "proba", "probability", "probabilities"}
_SCORE |= {"logits", "conf"}
_TIME = {"at", "time", "timestamp", "ts", "date", "datetime", "created"}
CHANGED = {"updated", "modified", "changed", "update"}
_ID = {"id", "uuid", "key"}
_OTHER = _TIME | _ID | {"ms", "latency", "version", "count", "by", "source", "reason", "tokens"}
_YEARS = range(10**11, 4 * 10**12)  # 1973 to 2096, as epoch milliseconds
_IN_LIST = r'(?:"(?:[^"\\]|\\.)*"|[^"[])*\[0\]'  # a path, up to its first list
_FEW, _MOST_ATTRIBUTES = 30, 5


@dataclass
class Guess:
    """The keys of `events` for one source. A field's key is `fields.NAME`."""

    sample: Sample
    columns: list[Column] = field(default_factory=list)
    keys: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)  # why, by key
    choices: list[tuple[str, Any, str]] = field(default_factory=list)  # keys to leave commented
    chosen: dict[str, Column] = field(default_factory=dict)  # by field

    @property
    def has_id(self) -> bool:
        return "preset" in self.keys or self.keys.get("fields.id", NOTHING) != NOTHING

    def set(self, key: str, value: Any, note: str = "") -> None:
        self.keys[key], self.notes[key] = value, note

    def choose(self, name: str, ranked: list[Column], note: str = "") -> Column | None:
        """Maps a field to the first column that is free, and offers the next ones."""
        if not (free := [c for c in dict.fromkeys(ranked) if c not in self.chosen.values()]):
            return None
        self.chosen[name] = free[0]
        self.set(f"fields.{name}", free[0].path, note)
        self.choices += [(f"fields.{name}", other.path, "or this") for other in free[1:3]]
        return free[0]


def look_at(sample: Sample) -> Guess:
    """Finds the preset, and the columns of the events that fields would see."""
    guess, messages, parsed = Guess(sample), sample.messages, []
    headers = messages.headers() if messages.headers else [None] * len(messages.values)
    for body, own in zip(messages.values, headers, strict=True):
        with suppress(ValueError, RecursionError):
            value = body.value if isinstance(body, Parsed) else json.loads(body or "")
            texts = {name: repr(text) for name, text in own or ()}
            items = value if type(value) is list else [value]
            parsed += [{"body": item, "headers": texts} for item in items if type(item) is dict]
    rows = [each["body"] for each in parsed]
    fitting = (n for n, mark in _PRESETS.items() if jmespath.search(f"[?{mark}]", parsed[:200]))
    # The one binary format that needs no schema starts with the tag of `model_name`.
    is_binary = not rows and any(type(b) is bytes and b[:1] == b"\n" for b in messages.values)
    binary = "open-inference" if is_binary else None
    if not sample.names and (preset := next(fitting, binary)):
        guess.set("preset", preset, "guessed from the shape of the messages")
        rows = _roots(rows, preset) if preset in ("cloudevents", "debezium") else []
    guess.columns = list(columns_of(rows or [dict.fromkeys(sample.names)]))
    return guess


def _roots(bodies: list[Any], preset: str) -> list[Any]:
    text = load_config({"events": {"preset": preset}, "join": True}).events.root
    root, rows = compile_expression(parse_expression(text)), []
    for body in bodies:
        with suppress(*FAULTS):
            rows.append(root(body, MessageContext(body)))
    return rows


def map_fields(guess: Guess, others: list[Guess]) -> None:
    if not guess.columns:
        return
    _classes(guess)
    _ids(guess, [column for other in others for column in other.columns])
    _time(guess)
    for name, words in (("model", ["model", "name"]), ("version", ["model", "version"])):
        named = [*_usual(guess, name), *(c for c in guess.columns if c.words[-2:] == words)]
        few = (c for c in named if c.kind != "names" and len(c.distinct) <= _FEW)
        guess.choose(name, sorted(few, key=lambda c: ("model" not in c.words, len(c.keys))))
    counts = [c for c in _usual(guess, "count") if len(c.keys) == 1 and c.kind == "name"]
    if "preset" not in guess.keys and all(text.isdecimal() for c in counts for text in c.distinct):
        guess.choose("count", counts, f'each row stands for this many events; if not, "{NOTHING}"')
    if prediction := guess.chosen.get("prediction"):
        _scores(guess, prediction)
        _attributes(guess, prediction)
    for name in PLAIN_FIELDS:  # which would otherwise be read under their own names
        unwanted = _usual(guess, name) or any(c.keys[0] == name for c in guess.columns)
        is_presets = "preset" in guess.keys and name in ("id", "timestamp")
        if unwanted and not is_presets and name != "deleted" and f"fields.{name}" not in guess.keys:
            guess.set(f"fields.{name}", NOTHING, f"no column is surely the {name}")
    _batches(guess)


def _usual(guess: Guess, name: str) -> list[Column]:
    """Returns the columns that have one of the field's usual names, the least nested first."""
    named = [column for column in guess.columns if candidates(column.keys[-1:], name)]
    return sorted(named, key=lambda column: (len(column.keys), column.keys[-1].lower() != name))


def _classes(guess: Guess) -> None:
    columns = [column for column in guess.columns if column.words[-1] not in _OTHER]
    judges = [c for c in columns if c.says({"judge"}) or {"llm", "verdict"} <= set(c.words)]
    guess.choices += [("fields.judge", c.path, "if it is a second model's") for c in judges[:1]]
    columns = [column for column in columns if column not in judges]
    usual = _usual(guess, "prediction")
    predictions = [c for c in columns if c in usual or _is_output(c)]
    predictions.sort(
        key=lambda c: (c.kind in ("vector", "number"), c not in usual, c.kind != "vector")
    )
    prediction, usual = next(iter(predictions), None), _usual(guess, "label")
    labels = [c for c in columns if c in usual or _may_be_label(c, prediction)]
    labels = [c for c in labels if c is not prediction and c.kind != "number"]
    labels = [c for c in labels if not c.says(_PREDICTED)]
    labels.sort(key=lambda c: (c not in usual, not c.says(_TRUE), c.words[-1] not in _CLASS))
    label, note = next(iter(labels), None), ""
    if not (prediction and label) and (pair := _agreeing(columns, prediction or label)):
        pair = pair[::-1] if label else pair
        predictions, labels, note = pair[:1], pair[1:], "guessed from the values; may be swapped"
    elif label and _is_the_models(label, prediction, guess.sample.name):
        predictions, labels, note = labels, [], "guessed to be the model's class, and not the truth"
    alike = [c for c in predictions if c.kind == predictions[0].kind and c not in labels[:1]]
    guess.choose("prediction", alike, note)
    if not guess.choose("label", labels, note) and "prediction" in guess.chosen:
        flags = [c for c in columns if c.words[0] == "is" or c.says(_TRUE)]
        guess.choices += [("fields.label", c.path, "if this is the truth") for c in flags[:3]]


def _is_output(column: Column) -> bool:
    last = column.words[-1]
    is_result = column.says(_OUTPUT) and last in _OUTPUT | _CLASS | {"content", "text", "value"}
    is_score = column.says(_SCORE) and column.kind in ("vector", "number")
    return (column.says(_PREDICTED) or is_result or is_score) and not column.says(_TRUE)


def _may_be_label(column: Column, prediction: Column | None) -> bool:
    """A name such as `category` or `target_country` is not enough beside other classes."""
    last = column.words[-1]
    if last == "label" or column.words == ["y"] or (column.says(_TRUE) and last in _TRUE | _CLASS):
        return True
    if prediction and prediction.given and column.given:
        return column.says(_TRUE | _CLASS) and not column.distinct.isdisjoint(prediction.distinct)
    return column.says(_TRUE | _CLASS) and len(column.distinct) <= 10 * _FEW


def _is_the_models(label: Column, prediction: Column | None, source: str) -> bool:
    """As in a topic called predictions, or in {"label": "cat", "score": 0.9}."""
    if label.says(_TRUE) or (prediction and prediction.says(_PREDICTED)):
        return False
    if not prediction:
        name = source.rpartition("/")[2].lower()
        return "pred" in name and not any(word in name for word in (*_TRUE, "label"))
    is_low = any(type(score) is float and score < 0.5 for score in prediction.given)
    return prediction.kind == "number" and (len(label.distinct) > 2 or not is_low)


def _agreeing(columns: list[Column], known: Column | None) -> list[Column]:
    """Returns the two columns of names that agree most, if that is far more than by chance."""
    few = [c for c in columns if c.kind == "name" and 1 < len(c.distinct) <= 10 * _FEW][:_FEW]
    best, pair = 0.5, []
    for one, other in combinations(few, 2):
        one, other = (other, one) if other is known else (one, other)
        rows = [row for row in zip(one.values, other.values, strict=True) if None not in row]
        if rows and known in (one, None):
            ours, theirs = map(Counter, zip(*rows, strict=True))
            chance = sum(ours[name] * theirs[name] for name in ours) / len(rows) ** 2
            kappa = (fmean(a == b for a, b in rows) - chance) / max(1 - chance, 1e-9)
            if best < kappa < 1 and len(rows) >= _FEW:  # a copy of a column is no label
                best, pair = kappa, [one, other]
    return pair


def _ids(guess: Guess, elsewhere: list[Column]) -> None:
    """Each half's id is a column that tells its rows apart, best one that the other half shares."""
    ids = [c for c in guess.columns if c.words[-1] in _ID or c.keys == (guess.sample.key,)]
    prediction = guess.chosen.get("prediction")
    predicted, rest = (defaultdict[Column, list[str]](list) for _ in range(2))
    for column in ids:
        for at, value in enumerate(column.values):
            if value is not None and column.kind == "name":
                half = predicted if prediction and prediction.values[at] is not None else rest
                half[column].append(str(value))
    foreign = {value for c in elsewhere if c.words[-1] in _ID for value in c.distinct}
    own = _ranked_ids(predicted, foreign.union(*rest.values()), plain_first=True)
    theirs = _ranked_ids(rest, foreign.union(*predicted.values()), plain_first=False)
    keys = guess.sample.messages.keys
    if own and theirs and theirs[0] not in predicted and "label" in guess.chosen:
        guess.set("fields.id", f"not_null({theirs[0].path}, {own[0].path})", "of either half")
    elif guess.choose("id", own or theirs or [column for column in ids if not column.given]):
        return
    elif keys and "preset" not in guess.keys and len(set(keys())) > max(len(keys()) / 4, 1):
        guess.set("fields.id", "key()", "guessed: the messages have no id but their Kafka key")


def _ranked_ids(ids: dict[Column, list[str]], shared: set[str], plain_first: bool) -> list[Column]:
    """A label's plain `id` is often its own, and some other column is its prediction's."""
    return sorted(
        (column for column, values in ids.items() if len(set(values)) > len(values) / 4),
        key=lambda column: (
            len(shared.intersection(ids[column])) <= len(ids[column]) / 10,
            not column.says({"prediction", "request", "inference"}),
            -round(len(set(ids[column])) / len(ids[column]), 1),
            (column.words == ["id"]) != plain_first,
        ),
    )


def _time(guess: Guess) -> None:
    if guess.keys.get("preset") == "debezium":  # whose own time orders the changes
        return
    usual = _usual(guess, "timestamp")
    named = [c for c in guess.columns if c in usual or c.words[-1] in _TIME]
    named.sort(key=lambda c: (c.says(CHANGED), -len(c.given), c not in usual))
    plan, readable = ReadPlan(Config(), Events(), ReadOptions(), timed=True), {}
    for column in named:
        try:
            time = plan.with_time_format(column.given).time
        except InputError as unclear:
            note = str(unclear).replace("give --", "set --").replace("--time-format", "time.format")
            guess.choices.append(("fields.timestamp", column.path, note))
            continue
        times = parse_times(column.given, time).tolist()
        if sum(each in _YEARS for each in times) >= 0.9 * len(times):
            readable[column] = {key: value for key, value in asdict(time).items() if value}
    if (chosen := guess.choose("timestamp", list(readable))) and readable[chosen]:
        guess.set("time", readable[chosen], "guessed; add `zone` if the times are not in UTC")


def _scores(guess: Guess, prediction: Column) -> None:
    label = guess.chosen.get("label")
    if prediction.kind == "number":
        guess.set("threshold", 0.5, ANY_THRESHOLD)
    vectors = [
        n for n in ("prediction", "label") if n in guess.chosen and guess.chosen[n].kind == "vector"
    ]
    if vectors:
        guess.set("argmax", vectors, "these hold a number for each class")
    elif prediction.kind == "names":
        pairs = zip(prediction.values, label.values if label else (), strict=False)
        if any(type(a) is type(b) is list and len(a) != len(b) for a, b in pairs):
            guess.set("multilabel", True, "guessed, as the two lists differ in length")
        else:
            guess.choices.append(("multilabel", True, "if a list is one event's set of classes"))
    scores = [c for c in guess.columns if c.kind == "number" and c.says(_SCORE)]
    scores.sort(key=lambda column: len(column.words))
    if prediction.kind != "name" or not scores:
        return
    pairs = zip(prediction.values, scores[0].values, strict=True)
    scored = [(score, name) for name, score in pairs if type(score) is float and name is not None]
    low, high = ({str(n) for s, n in scored if (s >= 0.5) == side} for side in (False, True))
    bounded = all(0 <= score <= 1 for score, _ in scored)
    if bounded and (not low or len(low | high) > 2):
        guess.choose("score", scores, "guessed to be the confidence in the predicted class")
    else:
        note = "if it is a probability; add `positive_class` unless it is the predicted class's"
        guess.choices.append(("fields.score", scores[0].path, note))


def _attributes(guess: Guess, prediction: Column) -> None:
    """Columns with a few values, other than those that may only repeat a class or a time."""
    names: list[str] = []
    offered = [value for _, value, _ in guess.choices]
    for column in guess.columns:
        name = re.sub(r"\W+", "_", column.keys[-1]).strip("_")
        pairs = zip(column.values, prediction.values, strict=True)
        beside = sum(value is not None and own is not None for value, own in pairs)
        if (
            column.kind == "name"
            and 1 < len(column.distinct) <= min(_FEW, beside / 4)
            and all(text.isprintable() and len(text) <= 60 for text in column.distinct)
            and not column.says(_PREDICTED | _TRUE | _SCORE | _TIME | {"label", "id"})
            and column not in guess.chosen.values()
            and column.path not in offered
            and name not in ("", "class_names", *names, *(each.name for each in FIELDS))
            and len(names) < _MOST_ATTRIBUTES
        ):
            names.append(name)
            if column.path != name:
                guess.set(f"fields.{name}", column.path)
    if names:
        guess.set("attributes", names, "guessed: a fall is traced to values of these")


def _batches(guess: Guess) -> None:
    """A list whose objects hold two of the prediction, the label and the id is a list of events."""
    paths = (guess.chosen[n].path for n in ("prediction", "label", "id") if n in guess.chosen)
    lists = Counter(path[: found.end()] for path in paths if (found := re.match(_IN_LIST, path)))
    for first in (first for first, fields in lists.items() if fields > 1):
        for key, value in guess.keys.items():
            if key.startswith("fields.") and value.startswith(first):
                guess.keys[key] = f"{first[:-3]}[*]{value.removeprefix(first)}"
    if re.match(_IN_LIST, guess.keys.get("fields.prediction", "")):
        guess.notes["fields.prediction"] = "the first of a list; write [*] if each item is an event"
