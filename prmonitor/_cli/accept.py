"""`prmonitor accept`: makes an incident's levels the new normal."""

from argparse import ArgumentParser, Namespace
from typing import Any
from urllib.parse import quote

from prmonitor._cli import remote
from prmonitor._views.terminal import count


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("incident", metavar="INCIDENT", help="its id")
    remote.add_arguments(parser, replicas=True)


def run(arguments: Namespace) -> int:
    path = f"/api/v1/incidents/{quote(arguments.incident, safe='')}/accept"
    return remote.tell_replicas(arguments, "POST", path, _words)


def _words(answer: dict[str, Any]) -> str:
    words = f"accepted {count(answer['accepted'], 'alert')}"
    if rules := sorted({alert["rule"] for alert in answer["firing"]}):
        words += f"; {len(answer['firing'])} of {' and '.join(rules)} can end only by the config"
    return words
