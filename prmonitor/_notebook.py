"""`report` and `backtest` as functions, with a result that a notebook draws."""

import html
import json
import logging
from argparse import ArgumentParser
from importlib import import_module
from typing import TYPE_CHECKING, Any

from prmonitor._errors import InputError

if TYPE_CHECKING:
    from prmonitor._cli.outcome import Outcome

_log = logging.getLogger("prmonitor")
# Where a notebook runs no handler, the frame keeps its height and scrolls.
_FIT = (
    "const {body} = this.contentDocument;"
    "new ResizeObserver(() => body.offsetHeight && (this.height = body.offsetHeight + 1))"
    ".observe(body)"
)


class Result:
    """Prints as the command's table, and shows in a notebook as its page."""

    def __init__(self, outcome: "Outcome") -> None:
        self._outcome = outcome

    @property
    def passed(self) -> bool:
        """False where the command would exit with 1, as for a class below `floor`."""
        return self._outcome.passed

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--format json`."""
        result: dict[str, Any] = json.loads(json.dumps(self._outcome.json))
        return result

    def to_rows(self) -> list[dict[str, Any]]:
        """One flat row for each class of each model, version and group, worst first."""
        rows = []
        for model in self._outcome.models():
            for each in model["classes"]:
                own = _flat(each)
                groups = {f"group_{k}" if k in own else k: v for k, v in model["groups"].items()}
                rows.append({"model": model["model"], "version": model["version"]} | groups | own)
        return rows

    def to_pandas(self) -> Any:
        """`to_rows()` as a DataFrame."""
        return import_module("pandas").DataFrame(self.to_rows())

    def to_html(self) -> str:
        """The page that the command writes with `--format html`."""
        return self._outcome.page()

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and ids meet neither the notebook's nor another's."""
        page = html.escape(self.to_html().encode(errors="backslashreplace").decode())
        return (
            f'<iframe title="prmonitor" width="100%" height="720" style="border: 0" '
            f'onload="{html.escape(_FIT)}" srcdoc="{page}"></iframe>'
        )

    def __repr__(self) -> str:
        lines = [line.plain for line in self._outcome.lines(100, "utf-8")]
        return "\n".join(lines + self._outcome.remarks())


def evaluate(table: Any = None, **options: Any) -> Result:
    """The metrics of a pandas or polars DataFrame, an Arrow table, a path, or a list of those.

    Each flag of `prmonitor report` is an option, with `_` for `-`: `label="y"`, `prediction="p"`,
    `score="s"`, `group_by=["country"]`, `floor=0.8`. Where a flag takes a file, a table will do,
    and `config` may be a dict. Raises `InputError` where the command would exit with 2.
    """
    return _run("report", table, options)


def backtest(table: Any = None, **options: Any) -> Result:
    """The alerts that a table of events with times would have raised.

    It takes what `evaluate` does, and the flags of `prmonitor backtest` as options.
    """
    return _run("backtest", table, options)


def _run(name: str, table: Any, options: dict[str, Any]) -> Result:
    from prmonitor._cli.keywords import as_arguments, in_keywords

    command, parser = import_module(f"prmonitor._cli.{name}"), ArgumentParser(name)
    command.add_arguments(parser)
    try:
        outcome = command.outcome(as_arguments(parser, table, options))
    except InputError as error:
        raise InputError(in_keywords(parser, str(error))) from None
    for remark in outcome.remarks():
        _log.warning("%s", in_keywords(parser, remark))
    return Result(outcome)


def _flat(entry: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Each interval becomes two columns, as `recall_low` and `recall_high`. Curves are left out."""
    row: dict[str, Any] = {}
    for key, value in entry.items():
        if key == "intervals":
            row |= _flat({f"{name}_interval": ends for name, ends in value.items()}, prefix)
        elif key.endswith("_interval"):
            name = prefix + key.removesuffix("interval")
            row[f"{name}low"], row[f"{name}high"] = value or (None, None)
        elif isinstance(value, dict):
            row |= _flat(value, f"{prefix}{key}_")
        elif not isinstance(value, list):
            row[prefix + key] = value
    return row
