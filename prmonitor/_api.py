"""The Python API. Its libraries load on the first call, and not with the package."""

import copy
import html
import json
import logging
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, fields
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar, cast

from prmonitor._errors import InputError

if TYPE_CHECKING:
    from prmonitor._offline.commands import Output
    from prmonitor._offline.request import Request
    from prmonitor._views.schema import Reading

_R = TypeVar("_R", bound="Request")
_log = logging.getLogger("prmonitor")
# Where a notebook runs no handler, the frame keeps its height and scrolls.
_FIT = (
    "const {body} = this.contentDocument;"
    "new ResizeObserver(() => body.offsetHeight && (this.height = body.offsetHeight + 1))"
    ".observe(body)"
)


@dataclass(frozen=True)
class ClassReport:
    """One class. A ratio whose denominator is 0 is None."""

    name: str
    true_positives: int
    predicted: int
    actual: int
    precision: float | None
    recall: float | None
    f1: float | None
    drift_ratio: float | None


@dataclass(frozen=True, repr=False)
class Report:
    """Prints as the table of `prmonitor report`."""

    events: int
    rejected: int
    accuracy: float
    macro_f1: float
    worst: ClassReport
    classes: Mapping[str, ClassReport]  # worst first
    _json: dict[str, Any] = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """What `prmonitor report --format json` prints, intervals and confusions included."""
        return copy.deepcopy(self._json)

    def __repr__(self) -> str:
        from prmonitor._views.terminal import plain, report_lines

        lines = [
            line.plain for line in report_lines(self._json["models"], cast("Reading", self._json))
        ]
        return "\n".join([*lines, *map(plain, self._json["warnings"])])


def report(
    truths: Iterable[object],
    predictions: Iterable[object],
    *,
    counts: Iterable[object] | None = None,
    classes: Iterable[object] = (),
) -> Report:
    """Scores predictions against truths: lists, arrays or series of equal length.

    `counts` says how many events each pair stands for, and `classes` are listed even if unseen.
    A prediction of None or NaN is a miss, and such a truth is rejected. Raises `InputError` if no
    pair is usable, or if the predictions look like scores or share no class with the truths,
    unless `classes` are given.
    """
    from prmonitor._offline.replay import EVERYTHING, totals
    from prmonitor._sources.files.frames import read_arrays
    from prmonitor._views.input_warnings import PYTHON, guarded, signs
    from prmonitor._views.report import models_report

    config, (batch, rejects) = read_arrays(truths, predictions, counts, classes)
    if not len(batch):
        why = f"; at index {rejects[0].origin}: {rejects[0].detail}" if rejects else ""
        raise InputError(f"no usable pair{why}")
    first = [{"index": at, "reason": reason, "detail": why} for at, reason, why in rejects[:100]]
    counted = totals([batch], config)
    warnings = guarded(signs(counted.snapshot, Counter(), PYTHON), PYTHON)
    [model] = models_report(counted.snapshot, EVERYTHING)
    result = {"accepted": counted.accepted, "rejected": len(rejects), "unpaired": None}
    reading = {"rejects": first, "columns": {}, "notes": [], "warnings": warnings}
    numbers = [each.name for each in fields(ClassReport)][1:]
    rows = [
        ClassReport(row["class"], *map(cast(Any, row).get, numbers)) for row in model["classes"]
    ]
    return Report(
        events=model["events"],
        rejected=len(rejects),
        accuracy=model["accuracy"] or 0.0,
        macro_f1=model["macro_f1"] or 0.0,
        worst=rows[0],
        classes={row.name: row for row in rows},
        _json={**result, "models": [model], **reading},
    )


class Result:
    """Prints as the command's table, and shows in a notebook as its page."""

    def __init__(self, output: "Output") -> None:
        self._output = output

    @property
    def passed(self) -> bool:
        """False where the command would exit with 1, as for a class below `floor`."""
        return self._output.passed

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--format json`."""
        result: dict[str, Any] = json.loads(json.dumps(self._output.json))
        return result

    def to_rows(self) -> list[dict[str, Any]]:
        """One flat row for each class of each model, version and group, worst first."""
        rows = []
        for model in self._output.models():
            for each in model["classes"]:
                own = _flat(dict(each))
                groups = {f"group_{k}" if k in own else k: v for k, v in model["groups"].items()}
                rows.append({"model": model["model"], "version": model["version"]} | groups | own)
        return rows

    def to_pandas(self) -> Any:
        """`to_rows()` as a DataFrame."""
        return import_module("pandas").DataFrame(self.to_rows())

    def to_html(self) -> str:
        """The page that the command writes with `--format html`."""
        return self._output.page()

    def _repr_html_(self) -> str:
        """In a frame, so that its styles and ids meet neither the notebook's nor another's."""
        page = html.escape(self.to_html().encode(errors="backslashreplace").decode())
        return (
            f'<iframe title="prmonitor" width="100%" height="720" style="border: 0" '
            f'onload="{html.escape(_FIT)}" srcdoc="{page}"></iframe>'
        )

    def __repr__(self) -> str:
        lines = [line.plain for line in self._output.lines(100, "utf-8")]
        return "\n".join(lines + self._output.remarks())


def evaluate(table: Any = None, **options: Any) -> Result:
    """The metrics of a pandas or polars DataFrame, an Arrow table, a path, or a list of those.

    Each flag of `prmonitor report` is an option, with `_` for `-`: `label="y"`, `prediction="p"`,
    `score="s"`, `group_by=["country"]`, `floor=0.8`. Where a flag takes a file, a table will do,
    and `config` may be a dict. Raises `InputError` where the command would exit with 2.
    """
    from prmonitor._offline import commands, request

    return _run(commands.report, request.ReportRequest, table, options)


def backtest(table: Any = None, **options: Any) -> Result:
    """The alerts that a table of events with times would have raised.

    It takes what `evaluate` does, and the flags of `prmonitor backtest` as options.
    """
    from prmonitor._offline import commands, request

    return _run(commands.backtest, request.BacktestRequest, table, options)


def queue(
    table: Any,
    n: int,
    *,
    model: str | None = None,
    model_column: str | None = None,
    **options: Any,
) -> list[dict[str, Any]]:
    """The `n` predictions to label next, each with its `id`, `model` and `prediction`.

    It takes the tables of `evaluate`, and the flags of `prmonitor queue` as options.
    """
    from prmonitor._offline.queue import queue_of
    from prmonitor._offline.request import QueueRequest

    try:
        request = QueueRequest.of(table, options | {"model": model_column})
        items, remarks = queue_of(request, n, model)
    except InputError as error:
        raise InputError(QueueRequest.in_keywords(str(error))) from None
    for remark in remarks:
        _log.warning("%s", QueueRequest.in_keywords(remark))
    return [dict(item) for item in items]


def _run(
    command: Callable[[_R], "Output"], kind: type[_R], table: Any, options: dict[str, Any]
) -> Result:
    try:
        output = command(kind.of(table, options))
    except InputError as error:
        raise InputError(kind.in_keywords(str(error))) from None
    for remark in output.remarks():
        _log.warning("%s", kind.in_keywords(remark))
    return Result(output)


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
