"""Tries a guess on its sample, mends what that shows, and writes it as commented YAML."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any, NamedTuple

import numpy as np
import yaml

from prmonitor._decode.decoder import Decoder
from prmonitor._errors import InputError
from prmonitor._events.answers import Matcher
from prmonitor._events.batch import Reject
from prmonitor._events.encoded_sets import EMPTY_SET
from prmonitor._init.guess import ANY_THRESHOLD, Guess
from prmonitor._settings import parse_config
from prmonitor._sources.files.columns import listed
from prmonitor._views.input_warnings import CONFIG, ClassTotals, class_signs, free_text
from prmonitor._views.terminal import count

_CODE = re.compile(r"-?\d+|true|false")
# Where a preset's output is objects: the path to them, and the key of the class in a reject.
_OBJECTS = {"kserve": "predictions[*]", "sagemaker": "output"}
_CLASS_KEY = r"(?a)'([a-z_]*(label|class|prediction)\w*)':"


class Event(NamedTuple):
    id: str
    prediction: str | None
    label: str | None


def _tried(guess: Guess, shared: Iterable[str]) -> tuple[list[Event], list[Reject], Counter[str]]:
    """Decodes the sample by the very text that is printed."""
    text = ["kafka:", "  topics:", "    - name: t", *indented(mapping_lines(guess), 6), *shared]
    config = parse_config("\n".join(text))
    decoder = Decoder(config, config.topics[0])
    batch, rejects = decoder.decode(guess.sample.messages)
    names = [*(None if name == EMPTY_SET else name for name in batch.classes), None]
    ids = np.full(len(batch), "") if batch.id is None else batch.id
    rows = zip(ids.tolist(), batch.predicted.tolist(), batch.actual.tolist(), strict=True)
    return [Event(id_, names[p], names[a]) for id_, p, a in rows], rejects, decoder.seen


def shared_lines(guesses: list[Guess]) -> list[str]:
    """Settles how the halves meet and how classes are named, which concerns all the sources."""
    found = [_settled(guess) for guess in guesses]
    events = [event for own in found for event in own]
    waiting = {event.id for event in events if event.label is None} - {""}
    labels = {event.id: event.label for event in events if event.id and event.label}
    lines = []
    if (
        not waiting.isdisjoint(labels)
        or any(guess.keys.get("preset") == "debezium" for guess in guesses)
        or any(_holds_halves(guess, own) for guess, own in zip(guesses, found, strict=True))
    ):
        note = "predictions and labels come apart, and pair by id; how long may a label take?"
        lines.append(line("join", {"wait": "7d"}, note))
        for half, seen in (("label", labels), ("prediction", any(e.prediction for e in events))):
            if events and not seen:
                lines.append(
                    f"# No {half} was seen. They may come by HTTP, or from another source."
                )
    elif any(event.label is None for event in events):
        lines.append(line("unlabelled", "keep", "some predictions have no label"))
    classes = sorted({event.label for event in events if event.label} or _bare_answers(events))
    for guess, own in zip(guesses, found, strict=True):
        pairs = [(e.prediction, e.label or labels.get(e.id)) for e in own if e.prediction]
        if classes and pairs and "multilabel" not in guess.keys:
            _reconcile(guess, pairs, classes)
    if any("match_classes" in guess.keys for guess in guesses):
        lines.append(line("classes", classes, "those that were seen: add any others"))
    return lines


def _bare_answers(events: list[Event]) -> set[str]:
    """With no labels, the one-word answers that longer ones are written around."""
    answers = Counter(event.prediction for event in events if event.prediction)
    words = {answer.lower() for answer in answers if answer.isidentifier()}
    prose = free_text(ClassTotals(answers, Counter()), words)
    return words if prose.total() > answers.total() / 4 else set()


def _holds_halves(guess: Guess, events: list[Event]) -> bool:
    if not events:
        return guess.has_id and not {"prediction", "label"} <= guess.chosen.keys()
    whole = sum(bool(event.prediction and event.label) for event in events)
    return guess.has_id and (not whole or whole < sum(not each.prediction for each in events))


def _settled(guess: Guess) -> list[Event]:
    """A model server's output may have several readings, which its rejects spell out."""
    shared = ["join: {}" if guess.has_id else "unlabelled: keep"]
    events, rejects, _ = _tried(guess, shared)
    details = [reject.detail for reject in rejects if reject.reason == "bad_field"]
    if "preset" not in guess.keys or len(details) <= len(events) / 10:
        return events
    if readings := re.findall("`(prediction|label): ([^`]+)`", details[0]):
        guess.set(f"fields.{readings[-1][0]}", readings[-1][1], f"a guess: {details[0]}")
    elif "`threshold`" in details[0]:
        guess.set("threshold", 0.5, ANY_THRESHOLD)
    elif (key := re.search(_CLASS_KEY, details[0])) and guess.keys["preset"] in _OBJECTS:
        guess.set("fields.prediction", f"{_OBJECTS[guess.keys['preset']]}.{key[1]}", "a guess")
    return _tried(guess, shared)[0]


def _reconcile(guess: Guess, pairs: list[tuple[str, str | None]], classes: list[str]) -> None:
    """Brings predictions that are free text, indexes or the like to the labels' names."""
    predicted = Counter(name for name, _ in pairs)
    apart = predicted.keys().isdisjoint(classes)
    if apart and all(map(_CODE.fullmatch, predicted)):
        # Each code takes the label that it is most often predicted for, the surest first.
        together = Counter((code, label) for code, label in pairs if label)
        labelled = Counter(label for _, label in together.elements())
        ranked = sorted(together, key=lambda p: (-together[p] / labelled[p[1]], -together[p]))
        if len(classes) == 2 and "threshold" in guess.keys:  # one side of it may not have been seen
            ranked += product("01", classes) if ranked else []
        aliases: dict[str, str] = {}
        for code, label in ranked:
            if code not in aliases and label not in aliases.values():
                aliases[code] = label
        if aliases:
            guess.set(
                "aliases", dict(sorted(aliases.items())), "guessed from the pairs: check each"
            )
    elif len(free_text(ClassTotals(predicted, Counter()), classes)) > 1 or (
        apart and any(map(Matcher(classes, {}).match, predicted))
    ):
        guess.set("match_classes", True, "the predictions look like free text")


def verdict(guess: Guess, shared: list[str]) -> Iterator[str]:
    """Says what the sample becomes, and what `check` would say. Raises if it becomes nothing."""
    (events, rejects, seen), (name, messages, names, _) = _tried(guess, shared), guess.sample
    if not (messages.values or names):
        raise InputError(f"{name} is empty; give a file of such messages as SAMPLE")
    if (
        guess.columns
        and "prediction" not in guess.chosen
        and not (guess.chosen.get("label") and guess.has_id)
    ):
        found = listed([".".join(column.keys) for column in guess.columns])
        raise InputError(f"{name}: nothing looks like a prediction, or a label and its id: {found}")
    first = f" (the first: {rejects[0].detail})" if rejects else ""
    outcome = f"{count(len(events), 'event')}, {len(rejects):,} rejected{first}"
    if not (events or names):
        raise InputError(f"{name} cannot be read: {outcome}")
    yield f"Tried on {count(len(messages.values), 'message')} of {name}: {outcome}."
    sides = ClassTotals(
        Counter(event.prediction for event in events if event.prediction),
        Counter(event.label for event in events if event.label),
    )
    for sign in class_signs(sides, parse_config("\n".join(shared)).classes, seen, CONFIG):
        yield f"Warning: {sign.message}"


def mapping_lines(guess: Guess) -> list[str]:
    """Each choice follows the key that it would replace."""
    by_key = defaultdict(list)
    for key, value in guess.keys.items():
        by_key[key].append(line(key.removeprefix("fields."), value, guess.notes.get(key, "")))
    for key, value, note in guess.choices:
        by_key[key].append(f"# {line(key.removeprefix('fields.'), value, note)}")
    fields = [text for key in by_key if key.startswith("fields.") for text in by_key[key]]
    others = [text for key in by_key if not key.startswith("fields.") for text in by_key[key]]
    return [*others, "fields:", *indented(fields, 2)] if fields else others


def indented(lines: Iterable[str], spaces: int) -> list[str]:
    return [" " * spaces + text for text in lines]


def comment(text: str) -> str:
    """No character of it can end the comment."""
    return "# " + "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def line(key: str, value: Any, note: str = "") -> str:
    text = f"{_scalar(key)}: {_flow(value)}"
    return f"{text}  {comment(note)}" if note else text


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(line(key, item) for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    if isinstance(value, str):  # the loader would take ${NAME} from the environment
        return _scalar(re.sub(r"\$\{\w+\}", r"$\g<0>", value))
    return str(value).lower()


def _scalar(text: str) -> str:
    if re.fullmatch(r"\w[\w.-]*", text) and text.lower() != "null":
        return text
    style = "'" if text.isprintable() else '"'
    return yaml.safe_dump(text, default_style=style, allow_unicode=True, width=math.inf).strip()
