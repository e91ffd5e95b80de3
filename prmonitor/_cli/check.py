"""`prmonitor check`: validates a config, and shows what a sample of messages becomes under it."""

import argparse
import dataclasses
import math
import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace
from rich.text import Text

from prmonitor._clock import wall_time
from prmonitor._config.events import Events, Topic
from prmonitor._config.schema import Config
from prmonitor._decode.build import Decoded
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages
from prmonitor._errors import InputError
from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.class_sets import members
from prmonitor._events.columns import Encoded, values_of
from prmonitor._events.fields import ATTRIBUTE, EXAMPLE_ID
from prmonitor._events.time import rfc3339
from prmonitor._notifiers.notifications import AppriseNotifier, with_destinations
from prmonitor._offline.references import load_references
from prmonitor._settings import load_config
from prmonitor._sources import SOURCES
from prmonitor._sources.files.columns import find_columns
from prmonitor._sources.files.content import Documents, ReadOptions
from prmonitor._sources.files.events import read_events
from prmonitor._sources.files.inputs import display_name, naming_file, open_content
from prmonitor._sources.files.plan import ReadPlan
from prmonitor._sources.kafka import KAFKA
from prmonitor._sources.kafka.source import KafkaSource
from prmonitor._sources.source import SampledMessages, Source
from prmonitor._views.input_warnings import CONFIG, ClassTotals, class_signs, guarded
from prmonitor._views.rules import configured_rules
from prmonitor._views.terminal import count, plain, progress, show

_MESSAGES_SHOWN = 20  # and as many more of the rejected ones
_LINES_A_MESSAGE = 5


@dataclass
class _Totals:
    messages: int = 0
    events: int = 0
    skipped: int = 0
    reasons: Counter[str] = field(default_factory=Counter)
    fields: set[str] = field(default_factory=set)  # those that some event has
    sides: ClassTotals = field(default_factory=lambda: ClassTotals(Counter(), Counter()))

    def add(self, part: SampledMessages) -> None:
        batch, rejects = part.decoded
        self.messages += len(part.numbers)
        self.events += int(batch.count.sum())
        handled = set(batch.origin.tolist()) | {reject.origin for reject in rejects}
        self.skipped += len(part.numbers) - len(handled)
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


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", metavar="FILE", help="needed except with --notify URL")
    parser.add_argument(
        "sample",
        nargs="?",
        metavar="SAMPLE",
        help="a file of messages, or - for standard input (default: each topic's last messages)",
    )
    parser.add_argument("--topic", metavar="NAME", help="use only this topic, or its mapping")
    parser.add_argument(
        "--notify",
        metavar="URL",
        nargs="?",
        action="append",
        default=[],
        help="send a test message to each of the config's destinations, and to this one",
    )


def run(arguments: argparse.Namespace) -> int:
    if not arguments.config and (arguments.sample or arguments.topic or not arguments.notify):
        raise InputError("give a config with -c FILE, or only a destination with --notify URL")
    config = load_config(arguments.config)
    urls = [url for url in arguments.notify if url is not None]
    notifiers = AppriseNotifier.configured(with_destinations(config, urls))
    if arguments.notify and not notifiers:
        raise InputError("--notify: give a URL, or list some under `notifications` in the config")
    # First, so that a broker that is down does not keep a destination from being tested.
    sent = [_test(each) for each in notifiers] if arguments.notify else []
    if arguments.config:
        _check_input(config, arguments)
    return 0 if all(sent) else 1


def _test(notifier: AppriseNotifier) -> bool:
    if problem := notifier.test():
        show([_line(f"Cannot notify {notifier.name}: {problem}.", "red")], sys.stdout)
    else:
        show([_line(f"Sent a test message to {notifier.name}.", "bold")], sys.stdout)
    return not problem


def _check_input(config: Config, arguments: argparse.Namespace) -> None:
    load_references(config)
    if arguments.topic is not None:
        config = _with_one_topic(config, arguments.topic)
    for events in config.mappings:
        decoder = Decoder(config, events)  # which raises if it needs an extra that is missing
        _guard(config, _Totals(), decoder.seen)
    show([_line(f"{arguments.config} is valid.", "bold")], sys.stdout)
    show(map(_warning, config.warnings()), sys.stdout)
    if arguments.sample:
        _check_file(config, arguments.sample)
        return
    for kind in SOURCES if arguments.topic is None else [KafkaSource]:
        for source in kind.configured(config):
            _check_source(config, source)
    show(map(_line, configured_rules(config)), sys.stdout)


def _with_one_topic(config: Config, name: str) -> Config:
    kafka, topics = KAFKA.of(config), {topic.name: topic for topic in config.topics}
    if not kafka or name not in topics:
        raise InputError(f"--topic: {name!r} is not among kafka.topics ({', '.join(topics)})")
    return KAFKA.replaced(config, replace(kafka, topics=(topics[name],)))


def _check_source(config: Config, source: Source) -> None:
    for sample in source.samples():
        if sample.title:
            _heading(sample.title)
        show(map(_warning, sample.warnings), sys.stdout)
        totals = _Totals()
        if sample.messages is not None:
            show(_explain(sample.messages, sample.mapping, totals), sys.stdout)
        if sample.seen is not None:
            _guard(config, totals, sample.seen)


def _check_file(config: Config, path: str) -> None:
    plan = ReadPlan.of(path, config, ReadOptions(), timed=False)
    events = plan.events
    mapping = f"the topic {events.name}" if isinstance(events, Topic) else "`events`"
    _heading(f"{display_name(path)}, mapped as {mapping}:")
    with naming_file(path):
        totals = _Totals()
        lines: list[Text] = []
        try:  # shown afterwards, so that they and the progress bar do not overwrite each other
            lines.extend(_explain(_file_messages(path, plan), events, totals))
        finally:
            show(lines, sys.stdout)
        if not totals.events:
            texts = " ".join([*events.fields.values(), events.root or "", events.where or ""])
            if re.search(r"(key|header)\(", texts):
                raise InputError("no message became an event; a file has no keys or headers")
            raise InputError("no message became an event")
        _guard(config, totals, plan.taken.seen)


def _guard(config: Config, totals: _Totals, seen: Counter[str]) -> None:
    """Warns of signs that the input is misread, and raises for those that would stop a report."""
    declared = {*config.classes, *(n for model in config.models.values() for n in model.classes)}
    found = class_signs(totals.sides, declared, seen, CONFIG)
    # In a few messages, one class on each side that differs is only an error of the model's.
    telling = (sign for sign in found if sign.stops or sign.kind != "no_shared_class")
    show(map(_warning, guarded(telling, CONFIG)), sys.stdout)


def _file_messages(path: str, plan: ReadPlan) -> Iterator[SampledMessages]:
    config = plan.config
    size = os.path.getsize(path) if os.path.isfile(path) else None
    with (
        open_content(path, plan.options, plan.chosen, config.limits) as (content, position),
        progress("Reading", size) as advance,
    ):
        if isinstance(content, Documents):
            # Exactly as `run` would, which unlike `report` does not look for the usual names.
            decoder = Decoder(config, plan.events)
            for bodies, lines in content.chunks:
                advance(position())
                decoded = decoder.decode(Messages(bodies), wall_time())
                yield SampledMessages(content.unit, lines, decoded)
            plan.taken.seen += decoder.seen
            return
        timed = bool(find_columns(content.names, ["timestamp"], plan.chosen))
        for batch, rejects in read_events(content, dataclasses.replace(plan, timed=timed)):
            advance(position())
            lines = np.union1d(batch.origin, np.array([r.origin for r in rejects], np.int64))
            batch = dataclasses.replace(batch, origin=lines.searchsorted(batch.origin))
            rejects = [r._replace(origin=int(lines.searchsorted(r.origin))) for r in rejects]
            yield SampledMessages(content.unit, lines, Decoded(batch, rejects))


def _heading(text: str) -> None:
    show([Text(), _line(text, "bold")], sys.stdout)


def _explain(parts: Iterable[SampledMessages], events: Events, totals: _Totals) -> Iterator[Text]:
    """Describes the first messages, the first rejected ones after those, and the totals."""
    later_shown = 0
    for part in parts:
        faults = defaultdict(list)
        for origin, reason, detail in part.decoded.rejects:
            faults[origin].append(f"rejected ({reason}): {detail}")
        first = range(min(_MESSAGES_SHOWN - totals.messages, len(part.numbers)))
        later = [at for at in faults if at not in first][: _MESSAGES_SHOWN - later_shown]
        for at in (*first, *later):
            for text, style in _outcomes(part.decoded.batch, at, faults.get(at, [])):
                yield _line(f"  {part.unit} {part.numbers[at]}: {text}", style)
        later_shown += len(later)
        totals.add(part)
    yield _line(str(totals))
    if totals.events and "timestamp" not in totals.fields:
        yield _line("No event has a timestamp, so each takes its Kafka record's, or its arrival.")
    if totals.sides.predicted:
        yield from map(_warning, _mapping_warnings(events, totals.fields))


def _line(text: str, style: str = "") -> Text:
    return Text(plain(text), style, no_wrap=True)


def _warning(text: str) -> Text:
    return Text(plain(f"warning: {text}"), "yellow")


def _outcomes(batch: Batch, origin: int, faults: list[str]) -> list[tuple[str, str]]:
    rows = np.flatnonzero(batch.origin == origin)
    shown = [(", ".join(_describe(batch, row)), "") for row in rows[:_LINES_A_MESSAGE]]
    shown += [(fault, "red") for fault in faults[:_LINES_A_MESSAGE]]
    if more := len(rows) + len(faults) - len(shown):
        shown.append((f"and {more:,} more", "dim"))
    return shown or [("skipped: filtered out by `where`, or empty", "dim")]


def _describe(batch: Batch, row: int) -> Iterator[str]:
    predicted, actual = batch.predicted[row], batch.actual[row]
    extra = {name: values_of(each)[0] for name, each in batch.take(np.array([row])).extra.items()}
    example_id, score_of = extra.pop(EXAMPLE_ID, None), extra.pop("score_of", None)
    if predicted != NO_CLASS:
        yield f"prediction {_shown(batch.classes[predicted])}"
    if batch.deleted is not None and batch.deleted[row]:
        yield "label retracted"
    elif actual != NO_CLASS:
        yield f"label {_shown(batch.classes[actual])}"
    if id_ := (batch.id is not None and batch.id[row]) or example_id:
        yield f"id {id_!r}"
    for name, value in extra.items():
        if isinstance(value, float) and not math.isnan(value):
            number = "unreadable" if math.isinf(value) else f"{value:.6g}"
            whose = f" for {score_of!r}" if name == "score" and score_of else ""
            yield f"{name} {number}{whose}"
        elif isinstance(value, str):
            yield f"{name.removeprefix(ATTRIBUTE)} {value!r}"
    if predicted != NO_CLASS:
        yield f"model {batch.segments[batch.segment[row]]}"
    if batch.count[row] != 1:
        yield f"count {batch.count[row]:,}"
    if batch.timed[row]:
        yield f"at {rfc3339(int(batch.time[row]))}"


def _shown(name: str) -> str:
    return repr(name if members(name) == [name] else members(name))


def _fields_found(batch: Batch) -> set[str]:
    segments = [batch.segments[code] for code in np.unique(batch.segment)]
    labels = (segment.labels().items() for segment in segments)
    found = {name for pairs in labels for name, value in pairs if value != "default"}
    for name, column in batch.extra.items():
        given = any(column.values) if isinstance(column, Encoded) else not np.isnan(column).all()
        found |= {name.removeprefix(ATTRIBUTE)} if given else set()
    return found | ({"timestamp"} if batch.timed.any() else set())


def _mapping_warnings(events: Events, found: set[str]) -> Iterator[str]:
    """Names the mapped fields that no event has, which is a mistake that rejects nothing."""
    for name in ("model", "version", "timestamp"):
        path = events.fields.get(name, "`null`")
        if path != "`null`" and name not in found and not events.preset:
            constant = name != "timestamp" and re.fullmatch(r"[\w.-]+", path)
            hint = f"; as a constant it is written \"'{path}'\"" if constant else ""
            yield f"no event has a {name} at {path}{hint}"
    for name in (*(each.name for each in events.extra_fields()), *events.attribute_names()):
        if name not in found:
            yield f"no event has a {name} at {events.fields.get(name, name)}"
