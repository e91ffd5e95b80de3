"""`prmonitor delete`: removes a model, or what is stored of some ids."""

import json
from argparse import ArgumentParser, Namespace
from urllib.parse import quote

from prmonitor._cli import remote
from prmonitor._views.terminal import count


def add_arguments(parser: ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group(required=True)
    what.add_argument("--model", help="remove it, with its counts, history and alerts")
    about = "remove these ids and their attributes; the counts stay"
    what.add_argument("--id", action="extend", nargs="+", help=about)
    remote.add_arguments(parser, replicas=True)


def run(arguments: Namespace) -> int:
    if arguments.model is not None:
        path = f"/api/v1/models/{quote(arguments.model, safe='')}"
        return remote.tell_replicas(arguments, "DELETE", path, lambda a: f"deleted {a['model']}")
    body = json.dumps({"ids": arguments.id}).encode()
    return remote.tell_replicas(
        arguments, "POST", "/api/v1/erase", lambda a: f"erased {count(a['ids'], 'id')}", body
    )
