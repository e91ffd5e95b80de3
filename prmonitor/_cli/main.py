"""Finds the command, runs it, and turns a user's mistake into a message and status 2."""

import argparse
import importlib
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from prmonitor._errors import InputError

# Each is a module here with `add_arguments(parser)` and `run(arguments) -> int`. Only the chosen
# one is imported, so no command waits for another's libraries.
_COMMANDS = {
    "init": "print a config that reads a file, a topic or a table",
    "run": "run the daemon",
    "demo": "watch one class break, on an embedded broker",
    "report": "show the metrics of whole files, worst class first",
    "backtest": "show the alerts that files of events would have raised",
    "queue": "choose the predictions to label next",
    "label": "send a queue's labels to a daemon",
    "accept": "make an incident's levels the new normal",
    "delete": "remove a model, or what is stored of some ids",
    "check": "validate a config, and show how sample messages are read",
    "generate": "write Prometheus rules or a Grafana dashboard",
}
_MODULES = {"report": "files", "backtest": "files"}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(
        prog="prmonitor", description="Watches every class of a classifier in production."
    )
    parser.add_argument("--version", action="version", version=f"prmonitor {version('prmonitor')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary.capitalize() + ".")
        if words[:1] == [name]:
            module = importlib.import_module(f"prmonitor._cli.{_MODULES.get(name, name)}")
            command.set_defaults(command=name, run=module.run)
            module.add_arguments(command)
    arguments = parser.parse_args(words)
    try:
        status: int = arguments.run(arguments)
        sys.stdout.flush()
    except InputError as error:
        print(f"prmonitor: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return status
