"""The report for notebooks. Its libraries load on the first call, and not with the package."""

import copy
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from prmonitor._errors import InputError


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

        lines = [line.plain for line in report_lines(self._json)]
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
    A pair with None or NaN in it is rejected. Raises `InputError` if no pair is usable, or if the
    predictions look like scores or share no class with the truths, unless `classes` are given.
    """
    from prmonitor._offline.replay import totals
    from prmonitor._offline.report import totals_report
    from prmonitor._sources.files.frames import read_arrays
    from prmonitor._views.input_warnings import PYTHON, guarded, signs

    config, (batch, rejects) = read_arrays(truths, predictions, counts, classes)
    if not len(batch):
        why = f"; at index {rejects[0].origin}: {rejects[0].detail}" if rejects else ""
        raise InputError(f"no usable pair{why}")
    first = [{"index": at, "reason": reason, "detail": why} for at, reason, why in rejects[:100]]
    counted = totals([batch], config)
    warnings = guarded(signs(counted.snapshot, Counter(), PYTHON), PYTHON)
    result = totals_report(counted, len(rejects), first, reading={"warnings": warnings})
    [model] = result["models"]
    numbers = [each.name for each in fields(ClassReport)][1:]
    rows = [ClassReport(row["class"], *map(row.get, numbers)) for row in model["classes"]]
    return Report(
        model["events"],
        result["rejected"],
        model["accuracy"],
        model["macro_f1"],
        rows[0],
        {row.name: row for row in rows},
        result,
    )
