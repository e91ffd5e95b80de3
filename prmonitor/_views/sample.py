"""What each message of a sample became, for `prmonitor check`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from rich.text import Text

from prmonitor._config.events import Events
from prmonitor._events.batch import NO_CLASS, Batch, Reject
from prmonitor._events.class_sets import members
from prmonitor._events.columns import Encoded, Ints
from prmonitor._events.fields import ATTRIBUTE
from prmonitor._events.time import rfc3339
from prmonitor._views.input_warnings import ClassTotals
from prmonitor._views.terminal import count, plain

_MESSAGES_SHOWN = 20  # and as many more of the rejected ones
_LINES_A_MESSAGE = 5


class Part(NamedTuple):
    """Some messages, and what they became."""

    unit: str
    numbers: Ints  # each message's line or offset
    batch: Batch  # its origins, and those of the rejects, index `numbers`
    rejects: list[Reject]


@dataclass
class SampleTotals:
    messages: int = 0
    events: int = 0
    skipped: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    fields: set[str] = field(default_factory=set)  # those that some event has
    sides: ClassTotals = field(default_factory=lambda: ClassTotals(Counter(), Counter()))

    def add(self, part: Part) -> None:
        batch, rejects = part.batch, part.rejects
        self.messages += len(part.numbers)
        self.events += int(batch.count.sum())
        self.skipped += len(part.numbers) - len({*batch.origin.tolist(), *(r[0] for r in rejects)})
        self.reasons.update(reject.reason for reject in rejects)
        self.fields |= _fields_found(batch)
        for side, codes in zip(self.sides, (batch.predicted, batch.actual), strict=True):
            for code, number in Counter(codes[codes != NO_CLASS].tolist()).items():
                side.update(dict.fromkeys(members(batch.classes[code]), number))

    def __str__(self) -> str:
        why = ", ".join(f"{number:,} {reason}" for reason, number in self.reasons.most_common())
        rejected = f"{self.reasons.total():,} rejected" + (f" ({why})" if why else "")
        outcome = f"{count(self.events, 'event')}, {rejected}, {self.skipped:,} skipped"
        return f"{count(self.messages, 'message')}: {outcome}."


def explain(parts: Iterable[Part], events: Events, totals: SampleTotals) -> Iterator[Text]:
    """The first messages, the first rejected ones after those, and then the totals."""
    later_shown = 0
    for part in parts:
        faults = defaultdict(list)
        for origin, reason, detail in part.rejects:
            faults[origin].append(f"rejected ({reason}): {detail}")
        first = range(min(_MESSAGES_SHOWN - totals.messages, len(part.numbers)))
        later = [at for at in faults if at not in first][: _MESSAGES_SHOWN - later_shown]
        for at in (*first, *later):
            for text, style in _outcomes(part.batch, at, faults.get(at, [])):
                yield line(f"  {part.unit} {part.numbers[at]}: {text}", style)
        later_shown += len(later)
        totals.add(part)
    yield line(str(totals))
    if totals.events and "timestamp" not in totals.fields:
        yield line("No event has a timestamp, so each takes its Kafka record's, or its arrival.")
    if totals.sides.predicted:
        yield from map(warning, _mapping_warnings(events, totals.fields))


def line(text: str, style: str = "") -> Text:
    return Text(plain(text), style, no_wrap=True)


def warning(text: str) -> Text:
    return Text(plain(f"warning: {text}"), "yellow")


def _outcomes(batch: Batch, origin: int, faults: list[str]) -> list[tuple[str, str]]:
    rows = np.flatnonzero(batch.origin == origin)
    shown = [(_describe(batch, row), "") for row in rows[:_LINES_A_MESSAGE]]
    shown += [(fault, "red") for fault in faults[:_LINES_A_MESSAGE]]
    if more := len(rows) + len(faults) - len(shown):
        shown.append((f"and {more:,} more", "dim"))
    return shown or [("skipped: filtered out by `where`, or empty", "dim")]


def _describe(batch: Batch, row: int) -> str:
    predicted, actual = batch.predicted[row], batch.actual[row]
    deleted = batch.deleted is not None and batch.deleted[row]
    words = [f"prediction {_shown(batch.classes[predicted])}"] if predicted != NO_CLASS else []
    if deleted or actual != NO_CLASS:
        words.append("label retracted" if deleted else f"label {_shown(batch.classes[actual])}")
    if batch.id is not None and batch.id[row]:
        words.append(f"id {batch.id[row]!r}")
    elif own := _extra_value(batch, "example_id", row):
        words.append(f"id {own!r}")
    words += _extra_words(batch, row)
    if predicted != NO_CLASS:
        words.append(f"model {batch.segments[batch.segment[row]]}")
    if batch.count[row] != 1:
        words.append(f"count {batch.count[row]:,}")
    if batch.timed[row]:
        words.append(f"at {rfc3339(int(batch.time[row]))}")
    return ", ".join(words)


def _shown(name: str) -> str:
    return repr(name if members(name) == [name] else members(name))


def _extra_words(batch: Batch, row: int) -> Iterator[str]:
    for name in batch.extra:
        value = _extra_value(batch, name, row)
        if isinstance(value, float):
            whose = name == "score" and _extra_value(batch, "score_of", row)
            number = "unreadable" if math.isinf(value) else f"{value:.6g}"
            yield f"{name} {number}" + (f" for {whose!r}" if whose else "")
        elif isinstance(value, str) and name not in ("example_id", "score_of"):
            yield f"{name.removeprefix(ATTRIBUTE)} {value!r}"


def _extra_value(batch: Batch, name: str, row: int) -> Any:
    column = batch.extra.get(name)
    if isinstance(column, Encoded):
        return column.values[column.codes[row]]
    return None if column is None or math.isnan(column[row]) else float(column[row])


def _fields_found(batch: Batch) -> set[str]:
    segments = [batch.segments[code] for code in np.unique(batch.segment)]
    labels = (segment.labels().items() for segment in segments)
    found = {name for pairs in labels for name, value in pairs if value != "default"}
    for name, column in batch.extra.items():
        given = any(column.values) if isinstance(column, Encoded) else not np.isnan(column).all()
        found |= {name.removeprefix(ATTRIBUTE)} if given else set()
    return found | ({"timestamp"} if batch.timed.any() else set())


def _mapping_warnings(events: Events, found: set[str]) -> Iterator[str]:
    """Mistakes in a mapping that reject nothing."""
    for name in ("model", "version", "timestamp"):
        if name in events.fields and name not in found and not events.preset:
            path = events.fields[name]
            constant = name != "timestamp" and re.fullmatch(r"[\w.-]+", path)
            hint = f"; as a constant it is written \"'{path}'\"" if constant else ""
            yield f"no event has a {name} at {path}{hint}"
    for name in (*(each.name for each in events.extra_fields()), *events.attribute_names()):
        if name not in found:
            yield f"no event has a {name} at {events.fields.get(name, name)}"
