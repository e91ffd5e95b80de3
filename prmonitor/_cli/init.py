"""`prmonitor init`: prints a config that reads a file, some topics or a table."""

import argparse
import os
import sys

from prmonitor._errors import InputError
from prmonitor._init import samples
from prmonitor._init.draft import comment, indented, line, mapping_lines, shared_lines, verdict
from prmonitor._init.guess import look_at, map_fields
from prmonitor._init.table import add_cursor, variable_for
from prmonitor._sources.files.inputs import display_name
from prmonitor._sources.kafka import Kafka
from prmonitor._views.terminal import plain

_TITLE = "# Guessed by `prmonitor init`. `prmonitor check -c FILE` shows how messages are read."
_NOTIFICATIONS = """
# To be told in Slack, in Teams, by email and so on:
# notifications:
#   - url: ${SLACK_WEBHOOK}
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sample = "a file of messages, or - for standard input; with --topic, it is read in its place"
    parser.add_argument("sample", nargs="?", metavar="SAMPLE", help=sample)
    parser.add_argument("--brokers", metavar="HOST:PORT,...", help="default: localhost:9092")
    parser.add_argument("--topic", metavar="NAME", action="append", help="may be repeated")
    parser.add_argument("--sql", metavar="URL", help="postgresql://... or sqlite:///PATH")
    parser.add_argument("--table", metavar="NAME", action="append", help="may be repeated")


def run(given: argparse.Namespace) -> int:
    topics, tables = list(dict.fromkeys(given.topic or ())), list(dict.fromkeys(given.table or ()))
    if bool(given.sql) != bool(tables) or (given.brokers and not topics):
        raise InputError("give --table with --sql, and --topic with --brokers")
    if "://" in (given.sample or ""):
        raise InputError("SAMPLE is a file; give a database as --sql URL --table NAME")
    if not (given.sample or topics or tables) or (given.sample and (tables or topics[1:])):
        raise InputError(
            "give a SAMPLE file, which may stand for one --topic, or --topic or --table"
        )
    brokers = given.brokers.replace(",", " ").split() if given.brokers else [*Kafka().brokers]
    if given.sample:
        read = [samples.of_file(given.sample, topics[0] if topics else display_name(given.sample))]
    else:
        read = [samples.of_topic(brokers, name) for name in topics]
        read += [samples.of_table(given.sql, name) for name in tables]
    guesses = list(map(look_at, read))
    for guess in guesses:
        map_fields(guess, [other for other in guesses if other is not guess])
    shared = shared_lines(guesses)
    remarks = [text for guess in guesses for text in verdict(guess, shared)]
    body = ["kafka:", f"  {line('brokers', brokers)}", "  topics:"] if topics else []
    for name, guess in zip(topics, guesses, strict=False):
        body += [f"    - {line('name', name)}", *indented(mapping_lines(guess), 6)]
    if tables:
        body.append("sql:")
        if variable := variable_for(given.sql):
            how = "." if variable in os.environ else f". First run: export {variable}='THE URL'"
            remarks.append(f"The URL has a password, so it is read from ${{{variable}}}{how}")
        url = f"url: ${{{variable}}}" if variable else line("url", given.sql)
        for name, guess in zip(tables, guesses[len(topics) :], strict=True):
            add_cursor(guess, given.sql)
            body += [f"  - {line('name', name)}", *indented([url, *mapping_lines(guess)], 4)]
    body = body or ["events:", *indented(mapping_lines(guesses[0]), 2)]
    lines = [_TITLE, *map(comment, remarks), "", *body, *shared, _NOTIFICATIONS]
    sys.stdout.buffer.write("\n".join(lines).encode())  # as UTF-8, whatever the locale
    if not sys.stdout.isatty():  # nobody may open the file
        for text in remarks:
            print(f"prmonitor: {plain(text)}", file=sys.stderr)
    return 0
