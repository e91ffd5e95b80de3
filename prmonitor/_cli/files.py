"""`prmonitor report` and `prmonitor backtest`: their flags, and how their output is printed."""

import json
import shutil
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any, TypeVar

from prmonitor._cli import remote
from prmonitor._config.units import origin
from prmonitor._errors import InputError
from prmonitor._offline import commands
from prmonitor._offline.commands import Output
from prmonitor._offline.request import COLUMNS, BacktestRequest, ReportRequest, Request, flag_of
from prmonitor._views.terminal import reading_lines, show

_R = TypeVar("_R", bound=Request)
_GROUPS = {COLUMNS: "Usual names, such as y_true and y_pred, need no flag. '' means no column."}
_ALIASES = {"config": ["-c"], "ignore_label": ["--ignore-labels"]}


def add_arguments(parser: ArgumentParser) -> None:
    kind = ReportRequest if parser.get_default("command") == "report" else BacktestRequest
    kinds = "JSON Lines, JSON, CSV, TSV, Parquet or xlsx, plain or gzipped; - is standard input"
    parser.add_argument("files", nargs="*", metavar="FILE", help=kinds)
    parser.add_argument("--format", choices=("table", "json", "html"), default="table")
    if kind is ReportRequest:
        remote.add_arguments(parser)
    add_options(parser, kind)


def add_options(
    parser: ArgumentParser, kind: type[Request], renamed: Mapping[str, str] = {}
) -> None:
    titles = dict.fromkeys(option.group for option in kind.options().values() if option.group)
    groups = {title: parser.add_argument_group(title, _GROUPS.get(title)) for title in titles}
    for name, option in kind.options().items():
        how: dict[str, Any] = {"metavar": option.metavar, "choices": option.choices}
        if option.shape == "switch":
            how = {"action": "store_true"}
        elif option.shape == "repeated":
            how["action"] = "append"
        elif option.shape == "pair":
            how |= {"nargs": 2, "metavar": tuple(str(option.metavar).split())}
        flags = renamed.get(name, flag_of(name)), *_ALIASES.get(name, ())
        groups.get(option.group, parser).add_argument(
            *flags, dest=name, help=option.help.replace("%", "%%"), **how
        )


def run(given: Namespace) -> int:
    if given.command == "report" and given.url:
        return _print(_from_daemon(given), given.format)
    if given.command == "report":
        return _print(commands.report(_request(ReportRequest, given)), given.format)
    return _print(commands.backtest(_request(BacktestRequest, given)), given.format)


def _from_daemon(given: Namespace) -> Output:
    """Here --model names a model, and not a column."""
    asked = {"model": given.model, "from": given.from_ or "0001-01-01", "to": given.to}
    others = ReportRequest.options().keys() - {"model", "from_", "to"}
    unused = [flag_of(name) for name in sorted(others) if getattr(given, name)]
    if unused or given.files:
        raise InputError(f"--url takes --model, --from and --to, and no {(unused or ['FILE'])[0]}")
    query = {name: value for name, value in asked.items() if value is not None}
    query |= {"confusions": "2000"} if given.format == "html" else {}
    answer = json.loads(remote.ask(given, "GET", "/api/v1/report", query))
    return commands.daemon_report(answer, origin(given.url))


def _request(kind: type[_R], given: Namespace) -> _R:
    return kind.of(given.files, {name: getattr(given, name) for name in kind.options()})


def _print(output: Output, form: str) -> int:
    """Gives the exit status. Remarks go to standard error, so that they show in any format."""
    if form == "json":
        print(json.dumps(output.json, indent=2, allow_nan=False))
    elif form == "html":
        # As the UTF-8 that the page declares, whatever the locale.
        sys.stdout.buffer.write(output.page().encode(errors="backslashreplace"))
        show(reading_lines(output.reading), sys.stderr)
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
        show(output.lines(width, sys.stdout.encoding), sys.stdout)
    sys.stdout.flush()
    for remark in output.remarks():
        print(f"prmonitor: {remark}", file=sys.stderr)
    return 0 if output.passed else 1
