"""Reports and backtests for a terminal. All text goes through `plain`, and none through markup."""

import sys
import threading
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.progress import Progress
from rich.text import Text

from prmonitor._alerts.incidents import Incident, by_start
from prmonitor._events.time import rfc3339
from prmonitor._stats.metrics import METRICS
from prmonitor._views.comparison import Comparison
from prmonitor._views.report import estimated_interval
from prmonitor._views.schema import (
    ClassEstimate,
    ClassRow,
    Interval,
    Reading,
    SegmentReport,
    segment_of,
)

_LONGEST_NAME = 48
_BAR = 10
_PATIENCE = 0.5  # seconds before a progress bar shows
_SCORE_COLUMNS = {
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "confidence_auc": "confidence AUC",
    "calibration_error": "calibration error",
    "log_loss": "log loss",
}
_Cell = tuple[str, str]  # text and style


def plain(text: str) -> str:
    """Spells out whatever could move the cursor, recolour or reorder what is on the screen."""
    if text.isprintable():
        return text
    return "".join(c if _is_harmless(c) else ascii(c)[1:-1] for c in text)


def show(lines: Iterable[Text], stream: TextIO) -> None:
    console = Console(file=stream, markup=False, highlight=False, emoji=False)
    for line in lines:
        line.plain = _encodable(line.plain, console.encoding)
        is_prose = not line.no_wrap and console.is_terminal
        console.print(line, soft_wrap=not is_prose)


@contextmanager
def progress(what: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Gives a function to tell how much is done. A bar shows on a terminal, if the work is long."""
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
    task, timer = bar.add_task(what, total=total), threading.Timer(_PATIENCE, bar.start)
    timer.start()
    try:
        yield lambda done: bar.update(task, completed=done)
    finally:
        timer.cancel()
        timer.join()
        if bar.live.is_started:
            bar.stop()


def report_lines(
    models: list[SegmentReport], reading: Reading, width: int = 100, encoding: str = "utf-8"
) -> Iterator[Text]:
    for model in models:
        yield Text.assemble((segment_name(model), "bold"), f": {_overall(model)}")
        if span := model["span"]:
            yield Text(f"From {_moment(span['from'])} to {_moment(span['to'])} UTC")
        yield Text()
        if model["events"] or "estimated" not in model:
            yield from _table(model["classes"], width, encoding)
            yield Text()
        yield from _score_lines(model, encoding)
        yield from _estimate_lines(model, encoding)
        if model["summary"]:
            yield Text(plain(model["summary"]), "bold")
            yield Text()
    yield from reading_lines(reading)
    yield Text(_totals(reading))


def backtest_lines(
    models: list[SegmentReport], incidents: list[Incident], span: tuple[int, int], reading: Reading
) -> Iterator[Text]:
    for model in models:
        if estimated := list(_estimate_lines(model, "utf-8")):
            yield from (Text(f"{segment_name(model)}, over the whole input", "bold"), *estimated)
    alerts = sorted((alert for each in incidents for alert in each.alerts), key=by_start)
    for alert in alerts:
        until, style = "the end (still firing)", "bold red"
        if alert.resolved_at is not None:
            until, style = f"{_moment(alert.resolved_at)} ({alert.outcome})", "bold"
        yield Text.assemble((f"{_moment(alert.started_at)} to {until}", style), f"  {alert.rule}")
        yield Text(plain(alert.annotations.message))
        yield Text()
    for incident in incidents:
        yield Text.assemble((f"Incident {incident.id}", "bold"), f"  {incident.severity}")
        yield Text(plain(incident.message))
        for each in incident.examples[:3]:
            yield Text(plain(f"  {each.id}: {each.label}, predicted as {each.prediction}"))
        yield Text()
    found = count(len(alerts), "alert") if alerts else "No alerts"
    yield Text(f"{found} from {_moment(span[0])} to {_moment(span[1])} UTC.", "bold")
    yield from reading_lines(reading)
    yield Text(_totals(reading))


def comparison_lines(compared: Comparison) -> Iterator[Text]:
    sides = compared["baseline"], compared["candidate"]
    title = " -> ".join(f"version {s['version']} ({count(s['labels'], 'label')})" for s in sides)
    yield Text(plain(title) + (", paired by id" if compared["paired"] else ""), "bold")
    yield Text()
    yield Text(f"{'verdict':11}{'precision':16}{'recall':16}{'labels':>9}  class", "bold")
    for row in compared["classes"]:
        precision, recall = (
            " -> ".join(
                _number(side[metric]).rjust(5) for side in (row["baseline"], row["candidate"])
            )
            for metric in METRICS
        )
        numbers = f"{precision:16}{recall:16}{row['candidate']['actual']:>9,}"
        style = "red" if row["verdict"] == "worse" else ""
        yield Text(f"{row['verdict']:11}{numbers}  {plain(row['class'])}", style, no_wrap=True)
    yield Text()
    yield Text(f"Verdict: {compared['verdict']}", "bold")


def reading_lines(reading: Reading) -> Iterator[Text]:
    """Which column was taken for each field."""
    if columns := "; ".join(f"{name} = {column}" for name, column in reading["columns"].items()):
        yield Text(plain(f"Columns: {columns}."), "dim")
    yield from (Text(plain(note)) for note in reading["notes"])


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def halves(unpaired: dict[str, int]) -> str:
    return (
        f"{count(unpaired['predictions'], 'prediction')} and {count(unpaired['labels'], 'label')}"
    )


def _overall(model: SegmentReport) -> str:
    words = [count(model["events"], "event")]
    if not model["events"] and "estimated" in model:
        words = [count(model["estimated"]["predictions"], "prediction"), "none labelled"]
    elif model["events"] and "micro" in model:
        words += (
            f"exact match {_number(model['exact_match'])}",
            f"micro F1 {_number(model['micro']['f1'])}",
        )
    elif model["events"]:
        words.append(f"accuracy {_number(model['accuracy'])}")
    if model["events"]:
        words.append(f"macro F1 {_number(model['macro_f1'])}")
    if "weight" in model:
        words.append(f"weighted to stand for {model['weight']:,.0f}")
    return ", ".join(words)


def _score_lines(model: SegmentReport, encoding: str) -> Iterator[Text]:
    if "scores" in model:
        rows = [row for row in model["classes"] if "roc_auc" in row]
        keys = [key for key in _SCORE_COLUMNS if any(row.get(key) is not None for row in rows)]
        figures = {row["class"]: [_number(row.get(key)) for key in keys] for row in rows}
        yield from _plain_table([_SCORE_COLUMNS[key] for key in keys], figures, encoding)
        advice = (each["message"] for row in rows for each in row.get("advice", ()))
        yield from (Text(plain(str(note))) for note in (model["scores"]["note"], *advice) if note)
        yield Text()


def _estimate_lines(model: SegmentReport, encoding: str) -> Iterator[Text]:
    def cells(own: ClassEstimate) -> Iterator[str]:
        for metric in METRICS:
            yield from (_number(own[metric]), _interval(estimated_interval(own, metric)))
        yield from (f"{own['predictions']:,}", f"{own['labelled']:,}")

    overall = model.get("estimated")
    if overall and overall["labelled"] < overall["predictions"]:
        header = ["estimated precision", "95%", "recall", "95%", "predictions", "labelled"]
        rows = {r["class"]: [*cells(r["estimated"])] for r in model["classes"] if "estimated" in r}
        yield from _plain_table(header, rows, encoding)
        yield Text(plain(overall["note"]))
        yield Text()


def _plain_table(header: list[str], rows: dict[str, list[str]], encoding: str) -> Iterator[Text]:
    lines = [["class", *header], *([_encodable(plain(n), encoding), *rows[n]] for n in rows)]
    first, *widths = (max(map(cell_len, column)) for column in zip(*lines, strict=True))
    for at, (name, *cells) in enumerate(lines if header else ()):
        name += " " * (min(first, _LONGEST_NAME) - cell_len(name))
        text = "  ".join([name, *map(str.rjust, cells, widths)])
        yield Text(text, "" if at else "bold", no_wrap=True)


def _table(classes: list[ClassRow], width: int, encoding: str) -> Iterator[Text]:
    header = ["class", "worst", "precision", "95%", "recall", "95%", "F1", "drift", "labels"]
    rows = [[(name, "bold") for name in header], *(_row(row, encoding) for row in classes)]
    widths = [max(cell_len(text) for text, _ in column) for column in zip(*rows, strict=True)]
    widths[0] = min(widths[0], _LONGEST_NAME)
    shown = list(range(len(header)))
    for spare in ("F1", "labels", "drift"):
        if sum(widths[at] + 2 for at in shown) - 2 > width:
            shown.remove(header.index(spare))
    room = width - sum(widths[at] + 2 for at in shown[1:])
    widths[0] = min(widths[0], max(room, len(header[0])))
    for row in rows:
        line = Text(no_wrap=True)
        name, _ = row[0]
        if cell_len(name) > widths[0]:  # on a line of its own, since its end may tell it apart
            yield Text(name, no_wrap=True)
            row[0] = "", ""
        for at in shown:
            text, style = row[at]
            left = at < 2 or header[at] == "95%"
            line.append(set_cell_size(text, widths[at]) if left else text.rjust(widths[at]), style)
            line.append("  ")
        line.rstrip()
        yield line


def _row(row: ClassRow, encoding: str) -> list[_Cell]:
    cells = [(_encodable(plain(row["class"]), encoding), ""), _bar(row["min_metric"], encoding)]
    for metric in METRICS:
        cells += [(_number(row[metric]), ""), (_interval(row["intervals"][metric]), "dim")]
    rest = _number(row["f1"]), _number(row["drift_ratio"], 2), f"{row['actual']:,}"
    return [*cells, *((text, "") for text in rest)]


def _bar(value: float | None, encoding: str) -> _Cell:
    if value is None:
        return "", ""
    full, half, empty = "█▌·" if _encodable("█▌·", encoding) == "█▌·" else "#:."
    blocks, halves = divmod(int(value * 2 * _BAR), 2)  # rounded down: only a perfect class is full
    colour = "red" if value < 0.6 else "yellow" if value < 0.8 else "green"
    return (full * blocks + half * halves).ljust(_BAR, empty), colour


def _number(value: object, digits: int = 3) -> str:
    return "-" if value is None else f"{value:.{digits}f}"


def _interval(ends: Interval) -> str:
    return f"{ends[0]:.2f}-{ends[1]:.2f}" if ends else ""


def _totals(result: Reading) -> str:
    text = (
        f"{count(result['accepted'], 'event')} read, {count(result['rejected'], 'row')} rejected."
    )
    if left := result["unpaired"]:
        key = "position" if result["columns"].get("id") == "(position)" else "id"
        text += f" Paired by {key}; {halves(left)} stayed unpaired."
    return text


def segment_name(entry: SegmentReport) -> str:
    return plain(str(segment_of(entry)))


def _moment(time: str | int) -> str:
    return (time if isinstance(time, str) else rfc3339(time))[:19].replace("T", " ")


def _encodable(text: str, encoding: str) -> str:
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _is_harmless(character: str) -> bool:
    """Wide spaces and joiners are ordinary writing, though Python calls them unprintable."""
    spaced = unicodedata.category(character) == "Zs"
    return character.isprintable() or spaced or character in "\u200c\u200d"
