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
from prmonitor._views.schema import (
    ClassRow,
    Interval,
    JudgeReport,
    Reading,
    SegmentReport,
    Shown,
    segment_of,
)

_LONGEST_NAME = 48
_BAR, _THRESHOLDS = 10, 8
_PATIENCE = 0.5  # seconds before a progress bar shows
_SCORE_COLUMNS = {
    "roc_auc": "ROC AUC",
    "average_precision": "average precision",
    "confidence_auc": "confidence AUC",
    "calibration_error": "calibration error",
    "log_loss": "log loss",
}
_MARKS = {"estimated": "~", "judged": "*"}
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
        yield from _class_lines(model, width, encoding)
        yield from _score_lines(model, encoding)
        if model["summary"]:
            yield Text(plain(model["summary"]), "bold")
            yield Text()
    yield from reading_lines(reading)
    yield Text(_totals(reading))


def backtest_lines(
    models: list[SegmentReport], incidents: list[Incident], span: tuple[int, int], reading: Reading
) -> Iterator[Text]:
    for model in models:
        if model["overall"]["kind"] != "exact":
            yield Text(f"{segment_name(model)}, over the whole input", "bold")
            yield from _class_lines(model, 100, "utf-8")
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
    title += ", paired by id" if compared["paired"] else ""
    yield Text(plain(title) + (", one after the other" if compared["sequential"] else ""), "bold")
    yield Text()
    yield Text(f"{'verdict':11}{'precision':18}{'recall':18}{'labels':>9}  class", "bold")
    for row in compared["classes"]:
        precision, recall = (
            " -> ".join(
                _marked(side["figures"][metric]).rjust(6)
                for side in (row["baseline"], row["candidate"])
            )
            for metric in METRICS
        )
        numbers = f"{precision:18}{recall:18}{row['candidate']['actual']:>9,}"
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
    overall, words = model["overall"], [count(model["events"], "event")]
    if overall["kind"] != "exact" and "estimated" in model:
        labelled = model["estimated"]["labelled"]
        words = [count(model["estimated"]["predictions"], "prediction")]
        words.append(f"{labelled:,} labelled" if labelled else "none labelled")
    if overall["hit_rate"] is not None:
        mark = {"exact": "", "judged": "judged "}.get(overall["kind"], "estimated ")
        name = "exact match" if "micro" in model else "accuracy"
        words.append(f"{mark}{name} {_number(overall['hit_rate'])}")
        if "micro" in model:
            words.append(f"{mark}micro F1 {_number(model['micro']['f1'])}")
        words.append(f"{mark}macro F1 {_number(overall['macro_f1'])}")
    if "weight" in model:
        exact = overall["kind"] == "exact"
        words.append(f"weighted to stand for {model['weight']:,.0f}" if exact else "weighted")
    return ", ".join(words)


def _score_lines(model: SegmentReport, encoding: str) -> Iterator[Text]:
    if "scores" in model:
        rows = [row for row in model["classes"] if "roc_auc" in row]
        keys = [key for key in _SCORE_COLUMNS if any(row.get(key) is not None for row in rows)]
        figures = {row["class"]: [_number(row.get(key)) for key in keys] for row in rows}
        yield from _plain_table([_SCORE_COLUMNS[key] for key in keys], figures, encoding)
        if note := model["scores"]["note"]:
            yield Text(plain(str(note)))
        yield Text()
        for row in rows:
            if row["class"] == model["scores"]["positive_class"] and row.get("thresholds"):
                yield from _threshold_lines(row, encoding)


def _threshold_lines(row: ClassRow, encoding: str) -> Iterator[Text]:
    """Some rows of the table, and the advice."""
    table = row["thresholds"][:: -(-len(row["thresholds"]) // _THRESHOLDS)]
    mark = "~" if table[0]["estimated"] else ""
    daily = table[0]["flagged_per_day"] is not None
    key, title = ("flagged_per_day", "flagged a day") if daily else ("flagged", "flagged")
    rows = {
        str(each["threshold"]): [*(mark + _number(each[m]) for m in METRICS), _number(each[key], 0)]
        for each in table
    }
    yield from _plain_table([*METRICS, title], rows, encoding, f"threshold for {row['class']}")
    yield from (Text(plain(str(each["message"]))) for each in row.get("advice", ()))
    yield Text()


def _class_lines(model: SegmentReport, width: int, encoding: str) -> Iterator[Text]:
    """The figures to believe; then those without weights, and the plain ones where they mislead."""
    classes = model["classes"]
    yield from _table(classes, width, encoding)
    shown = [row["figures"][metric] for row in classes for metric in METRICS]
    note = model["estimated"]["note"] if "estimated" in model else None
    marked = {each["kind"]: each["reason"] for each in reversed(shown) if each["interval"]}
    if "estimated" in marked:
        yield Text(plain(f"~ is estimated. {note}" if note else f"~ is {marked['estimated']}."))
    judged = any(each["kind"] == "judged" for each in shown)
    if judged:
        yield Text(f"* {note}")
    if "unknown" in marked:
        yield Text(plain(f"? is unknown, since {marked['unknown']}."))
        if note and "estimated" not in marked and not judged:
            yield Text(plain(note))
    if "judge" in model:
        yield Text(_agreement(model["judge"]))
    yield Text()
    if counted := {row["class"]: row["unweighted"] for row in classes if "unweighted" in row}:
        header = [f"{way} {metric}" for metric in METRICS for way in ("weighted", "unweighted")]
        cells = {
            row["class"]: [
                _marked(own[m]) for m in METRICS for own in (row["figures"], counted[row["class"]])
            ]
            for row in classes
            if row["class"] in counted
        }
        yield from (*_plain_table(header, cells, encoding), Text())
    if biased := [row for row in classes if any(row["figures"][m]["biased"] for m in METRICS)]:
        cells = {row["class"]: [_number(row[metric]) for metric in METRICS] for row in biased}
        yield from (
            *_plain_table([*METRICS], cells, encoding, "labelled events alone (biased)"),
            Text(),
        )


def _agreement(judge: JudgeReport) -> str:
    verdicts, labels = count(judge["verdicts"], "verdict"), count(judge["labelled"], "label")
    text = f"The judge agrees with the model on {judge['model_agreement']:.0%} of {verdicts}"
    if judge["agreement"] is not None:
        text += f", and with people on {judge['agreement']:.0%} of {labels}"
        if judge["estimated_agreement"] is not None and judge["labelled"] < judge["verdicts"]:
            text += f" (an estimated {judge['estimated_agreement']:.0%} of all verdicts)"
    if judge["unlisted"]:
        text += f". No class of the model is named by {count(judge['unlisted'], 'verdict')}"
        text += "; `aliases` renames them, and `classes` declares more"
    return f"{text}."


def _plain_table(
    header: list[str], rows: dict[str, list[str]], encoding: str, corner: str = "class"
) -> Iterator[Text]:
    named = [(corner, header), *rows.items()]
    lines = [[_encodable(plain(name), encoding), *cells] for name, cells in named]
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
    figures = row["figures"]
    worse = min((figures[metric] for metric in METRICS), key=lambda each: each["rank"])
    cells = [(_encodable(plain(row["class"]), encoding), ""), _bar(worse["value"], encoding)]
    for metric in METRICS:
        cells += [(_marked(figures[metric]), ""), (_interval(figures[metric]["interval"]), "dim")]
    rest = _marked(figures["f1"]), _marked(figures["drift_ratio"], 2), f"{row['actual']:,}"
    return [*cells, *((text, "") for text in rest)]


def _marked(figure: Shown, digits: int = 3) -> str:
    if figure["kind"] == "unknown":
        return "?"
    mark = "" if figure["value"] is None else _MARKS.get(figure["kind"], "")
    return mark + _number(figure["value"], digits)


def _bar(value: float | None, encoding: str) -> _Cell:
    if value is None:
        return "", ""
    full, half, empty = "█▌·" if _encodable("█▌·", encoding) == "█▌·" else "#:."
    blocks, halves = divmod(int(value * 2 * _BAR), 2)  # rounded down: only a perfect class is full
    colour = "red" if value < 0.6 else "yellow" if value < 0.8 else "green"
    return (full * blocks + half * halves).ljust(_BAR, empty), colour


def _number(value: object, digits: int = 3) -> str:
    return "-" if value is None else f"{value:,.{digits}f}"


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
