"""What `report` or `backtest` found. A command prints it, and a notebook draws it."""

import json
import shutil
import sys
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from rich.text import Text

from prmonitor._views.report import Json
from prmonitor._views.terminal import count, plain, reading_lines, show

_REJECTS_SHOWN = 10


@dataclass(frozen=True)
class Outcome:
    """Each view but the JSON is made only when asked for."""

    json: Json
    lines: Callable[[int, str], Iterable[Text]]  # for a terminal of this width and encoding
    page: Callable[[], str]
    models: Callable[[], list[Json]]  # as in a report
    verdict: Sequence[str] = ()
    passed: bool = True

    def remarks(self) -> list[str]:
        shown = self.json["rejects"][:_REJECTS_SHOWN]
        notes = [f"{each['file']}:{each['line']}: rejected: {each['detail']}" for each in shown]
        if more := self.json["rejected"] - len(shown):
            notes.append(f"{count(more, 'more row')} rejected")
        return [*map(plain, notes + self.json["warnings"]), *self.verdict]


def file_names(arguments: Namespace) -> list[str]:
    return arguments.files or [arguments.predictions, arguments.labels]


def deliver(outcome: Outcome, form: str) -> int:
    """Gives the exit status. Remarks go to standard error, so that they show in any format."""
    if form == "json":
        print(json.dumps(outcome.json, indent=2, allow_nan=False))
    elif form == "html":
        # As the UTF-8 that the page declares, whatever the locale.
        sys.stdout.buffer.write(outcome.page().encode(errors="backslashreplace"))
        show(reading_lines(outcome.json), sys.stderr)
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
        show(outcome.lines(width, sys.stdout.encoding), sys.stdout)
    sys.stdout.flush()
    for remark in outcome.remarks():
        print(f"prmonitor: {remark}", file=sys.stderr)
    return 0 if outcome.passed else 1
