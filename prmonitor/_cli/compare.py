"""`prmonitor report --compare`: two versions side by side, and a verdict."""

from collections.abc import Iterator
from dataclasses import replace

from rich.text import Text

from prmonitor._cli.outcome import Outcome
from prmonitor._views.report import Json
from prmonitor._views.terminal import count, plain


def with_comparison(report: Outcome, compared: Json) -> Outcome:
    worse = compared["verdict"] == "worse"
    return replace(
        report,
        json=compared | report.json,
        lines=lambda *_: _lines(compared),
        verdict=[*report.verdict, plain(compared["message"])],
        passed=report.passed and not worse,
    )


def _lines(compared: Json) -> Iterator[Text]:
    sides = compared["baseline"], compared["candidate"]
    title = " -> ".join(f"version {s['version']} ({count(s['labels'], 'label')})" for s in sides)
    yield Text(plain(title) + ", paired by id" * compared["paired"], "bold")
    yield Text()
    yield Text(f"{'verdict':11}{'precision':16}{'recall':16}{'labels':>9}  class", "bold")
    for row in compared["classes"]:
        precision, recall = (
            " -> ".join(_number(row[side][metric]) for side in ("baseline", "candidate"))
            for metric in ("precision", "recall")
        )
        numbers = f"{precision:16}{recall:16}{row['candidate']['actual']:>9,}"
        style = "red" if row["verdict"] == "worse" else ""
        yield Text(f"{row['verdict']:11}{numbers}  {plain(row['class'])}", style, no_wrap=True)
    yield Text()
    yield Text(f"Verdict: {compared['verdict']}", "bold")


def _number(value: float | None) -> str:
    return "    -" if value is None else f"{value:.3f}"
