"""`prmonitor queue`: the predictions to label next, from files or from a daemon."""

import json
import shlex
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator

from prmonitor._cli import remote
from prmonitor._cli.files import add_options
from prmonitor._config.units import check_url
from prmonitor._errors import InputError
from prmonitor._offline.queue import queue_of
from prmonitor._offline.request import QueueRequest
from prmonitor._sources.files.sheet import sheet_bytes
from prmonitor._views.terminal import count, plain


def add_arguments(parser: ArgumentParser) -> None:
    about = "predictions with ids, and any labels so far, as for `report`"
    parser.add_argument("files", nargs="*", metavar="FILE", help=about)
    remote.add_arguments(parser)
    parser.add_argument("-n", type=int, default=100, help="how many (default: 100)")
    parser.add_argument("--model", dest="only", metavar="NAME", help="only this model's")
    parser.add_argument("--format", choices=("csv", "json"), default="csv")
    add_options(parser, QueueRequest, {"model": "--model-column"})


def run(given: Namespace) -> int:
    options = {name: getattr(given, name) for name in QueueRequest.options()}
    flags, remarks = list(_flags(options)), list[str]()
    if bool(given.url) == bool(given.files):
        raise InputError("give either FILE or --url URL")
    if given.url and flags:
        raise InputError("flags for reading files do not go with --url; the daemon has its config")
    if given.url:
        query = {"n": str(given.n)} | ({"model": given.only} if given.only else {})
        items = json.loads(remote.ask(given, "GET", "/api/v1/queue", query))["items"]
        url = check_url(given.url)
        url = url._replace(netloc=url.netloc.rpartition("@")[2])  # which may hold a password
        words = ["label", "queue.csv", "--url", url.geturl()]
        words += ["--ca-file", given.ca_file] if given.ca_file else []
    else:
        items, remarks = queue_of(QueueRequest.of(given.files, options), given.n, given.only)
        sheet = "queue.csv" if "queue.csv" not in given.files else f"queue-{len(given.files)}.csv"
        words = ["report", *given.files, sheet, *flags]
    if given.format == "json":
        print(json.dumps({"items": items}, indent=2))
    else:
        sys.stdout.buffer.write(sheet_bytes(items))
    sys.stdout.flush()
    if len(items) < given.n:
        remarks.append(f"found {count(len(items), 'prediction')} to label, of {given.n:,} wanted")
    if items and given.format == "csv":
        command = plain(shlex.join(["prmonitor", *words]))
        remarks.append(f"fill in the column `label`, from the top, and then run:\n  {command}")
    for remark in remarks:
        print(f"prmonitor: {remark}", file=sys.stderr)
    return 0


def _flags(options: dict[str, str | bool | list[str] | None]) -> Iterator[str]:
    """As `report` takes them."""
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        for each in value if isinstance(value, list) else [value]:
            if isinstance(each, str):
                yield from [f"{flag}={each}"] if each.startswith("-") else [flag, each]
            elif each:
                yield flag
