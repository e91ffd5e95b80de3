"""prmonitor check"""

import argparse
import dataclasses
import re
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import numpy as np
from msgspec.structs import replace
from rich.text import Text

from prmonitor._cli.check_sql import check_sql
from prmonitor._clock import wall_time
from prmonitor._config.events import Topic
from prmonitor._config.schema import Config
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Messages, Unavailable
from prmonitor._errors import InputError
from prmonitor._offline.references import load_references
from prmonitor._settings import load_config
from prmonitor._sources.files.columns import find_columns
from prmonitor._sources.files.content import Documents, ReadOptions
from prmonitor._sources.files.events import read_events
from prmonitor._sources.files.inputs import blaming, display_name, open_content
from prmonitor._sources.files.plan import ReadPlan
from prmonitor._sources.kafka import KAFKA, Kafka
from prmonitor._sources.kafka.client import KafkaTrouble
from prmonitor._sources.kafka.source import connect, last_messages
from prmonitor._views.input_warnings import CONFIG, class_signs, guarded
from prmonitor._views.sample import Part, SampleTotals, explain, line, warning
from prmonitor._views.terminal import show

_FROM_EACH_PARTITION = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-c", "--config", metavar="FILE", required=True)
    parser.add_argument(
        "sample",
        nargs="?",
        metavar="SAMPLE",
        help="a file of messages, or - for standard input (default: each topic's last messages)",
    )
    parser.add_argument("--topic", metavar="NAME", help="use only this topic, or its mapping")


def run(arguments: argparse.Namespace) -> int:
    config = load_config(arguments.config)
    load_references(config)
    if arguments.topic is not None:
        config = _with_one_topic(config, arguments.topic)
    for events in config.mappings:
        _guard(config, SampleTotals(), Decoder(config, events).seen)  # or a missing extra shows
    show([line(f"{arguments.config} is valid.", "bold")], sys.stdout)
    show(map(warning, config.warnings()), sys.stdout)
    if arguments.sample:
        _check_sample(config, arguments.sample)
    elif kafka := KAFKA.of(config):
        _check_topics(config, kafka)
    if not arguments.sample and arguments.topic is None:
        check_sql(config)
    return 0


def _with_one_topic(config: Config, name: str) -> Config:
    kafka, topics = KAFKA.of(config), {topic.name: topic for topic in config.topics}
    if not kafka or name not in topics:
        raise InputError(f"--topic: {name!r} is not among kafka.topics ({', '.join(topics)})")
    return KAFKA.replaced(config, replace(kafka, topics=(topics[name],)))


def _check_sample(config: Config, path: str) -> None:
    plan = ReadPlan.of(path, config, ReadOptions(), timed=False)
    events = plan.events
    mapping = f"the topic {events.name}" if isinstance(events, Topic) else "`events`"
    _heading(f"{display_name(path)}, mapped as {mapping}:")
    with blaming(path):
        totals = SampleTotals()
        show(explain(_file_parts(path, plan), events, totals), sys.stdout)
        if not totals.events:
            texts = " ".join([*events.fields.values(), events.root or "", events.where or ""])
            hint = "; a file has no keys or headers" * bool(re.search(r"(key|header)\(", texts))
            raise InputError(f"no message became an event{hint}")
        _guard(config, totals, plan.taken.seen)


def _guard(config: Config, totals: SampleTotals, seen: Counter[str]) -> None:
    declared = {*config.classes, *(n for model in config.models.values() for n in model.classes)}
    found = class_signs(totals.sides, declared, seen, CONFIG)
    # In a few messages, one class on each side that differs is only an error of the model's.
    telling = (sign for sign in found if sign.stops or sign.kind != "no_shared_class")
    for message in guarded(telling, CONFIG):
        _warn(message)


def _file_parts(path: str, plan: ReadPlan) -> Iterator[Part]:
    config = plan.config
    with open_content(path, plan.options, plan.chosen, config.limits) as (content, _):
        if isinstance(content, Documents):
            # Exactly as `run` would, which unlike `report` does not look for the usual names.
            decoder = Decoder(config, plan.events)
            for bodies, lines in content.chunks:
                yield Part(content.unit, lines, *decoder.decode(Messages(bodies), wall_time()))
            plan.taken.seen += decoder.seen
            return
        timed = bool(find_columns(content.names, ["timestamp"], plan.chosen))
        for batch, rejects in read_events(
            content, ReadPlan.of(path, config, ReadOptions(), timed=timed, taken=plan.taken)
        ):
            lines = np.union1d(batch.origin, np.array([r.origin for r in rejects], np.int64))
            batch = dataclasses.replace(batch, origin=lines.searchsorted(batch.origin))
            rejects = [r._replace(origin=int(lines.searchsorted(r.origin))) for r in rejects]
            yield Part(content.unit, lines, batch, rejects)


def _check_topics(config: Config, kafka: Kafka) -> None:
    """A config is often checked far from its brokers, so their absence is no error."""
    try:
        with closing(connect(kafka)) as client:
            client.topics([kafka.topics[0].name])
    except KafkaTrouble as trouble:
        _warn(f"no messages were read from Kafka: {trouble}")
        return
    for topic in kafka.topics:
        _heading(f"The last messages of {topic.name}:")
        decoder, parts = Decoder(config, topic), []
        try:
            for records in last_messages(kafka, topic.name, _FROM_EACH_PARTITION):
                unit = f"partition {records.partition[1]}, offset"
                decoded = decoder.decode(records.messages, wall_time())
                parts.append(Part(unit, records.offsets, *decoded))
        except (InputError, Unavailable) as error:
            _warn(str(error))
        else:
            show(explain(parts, topic, totals := SampleTotals()), sys.stdout)
            _guard(config, totals, decoder.seen)


def _heading(text: str) -> None:
    show([Text(), line(text, "bold")], sys.stdout)


def _warn(text: str) -> None:
    show([warning(text)], sys.stdout)
