"""Reports and backtests for a terminal. All text goes through `plain`, and none through markup."""

import unicodedata
from collections.abc import Iterable, Iterator
from typing import TextIO

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from prmonitor._events.batch import Segment
from prmonitor._views.report import Json

_LONGEST_NAME = 48
_BAR = 10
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


def report_lines(report: Json, width: int = 100, encoding: str = "utf-8") -> Iterator[Text]:
    for model in report["models"]:
        title = segment_name(model)
        totals = count(model["events"], "event")
        if "estimated" in model and not model["events"]:
            totals = f"{count(model['estimated']['predictions'], 'prediction')}, none labelled"
        if model.get("micro") and model["events"]:
            totals += f", exact match {model['exact_match']:.3f}"
            totals += f", micro F1 {_number(model['micro']['f1'])[0]}"
            totals += f", macro F1 {_number(model['macro_f1'])[0]}"
        elif model["events"]:
            totals += f", accuracy {model['accuracy']:.3f}, macro F1 {model['macro_f1']:.3f}"
        if "weight" in model:
            totals += f", weighted to stand for {model['weight']:,.0f}"
        yield Text.assemble((title, "bold"), f": {totals}")
        if span := model.get("span"):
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
    yield from reading_lines(report)
    yield Text(_totals(report))


def backtest_lines(backtest: Json) -> Iterator[Text]:
    for model in backtest.get("models", ()):
        if estimated := list(_estimate_lines(model, "utf-8")):
            yield from (Text(f"{segment_name(model)}, over the whole input", "bold"), *estimated)
    for alert in backtest["alerts"]:
        end = alert["resolved_at"]
        until = f"{_moment(end)} ({alert['outcome']})" if end else "the end (still firing)"
        yield Text.assemble(
            (f"{_moment(alert['started_at'])} to {until}", "bold" if end else "bold red"),
            f"  {alert['rule']}",
        )
        yield Text(plain(alert["message"]))
        yield Text()
    for incident in backtest["incidents"]:
        yield Text.assemble((f"Incident {incident['id']}", "bold"), f"  {incident['severity']}")
        yield Text(plain(incident["message"]))
        for each in incident["examples"][:3]:
            yield Text(plain("  {id}: {label}, predicted as {prediction}".format_map(each)))
        yield Text()
    found = count(len(backtest["alerts"]), "alert") if backtest["alerts"] else "No alerts"
    span = f"{_moment(backtest['first_event_at'])} to {_moment(backtest['last_event_at'])}"
    yield Text(f"{found} from {span} UTC.", "bold")
    yield from reading_lines(backtest)
    yield Text(_totals(backtest))


def reading_lines(result: Json) -> Iterator[Text]:
    """Which column was taken for each field."""
    columns = (f"{name} = {column}" for name, column in result.get("columns", {}).items())
    if listed := "; ".join(columns):
        yield Text(plain(f"Columns: {listed}."), "dim")
    yield from (Text(plain(note)) for note in result.get("notes", ()))


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _score_lines(model: Json, encoding: str) -> Iterator[Text]:
    if "scores" in model:
        rows = [row for row in model["classes"] if "roc_auc" in row]
        keys = [key for key in _SCORE_COLUMNS if any(row.get(key) is not None for row in rows)]
        figures = {row["class"]: [_number(row.get(key))[0] for key in keys] for row in rows}
        yield from _plain_table([_SCORE_COLUMNS[key] for key in keys], figures, encoding)
        advice = (each["message"] for row in rows for each in row.get("advice", ()))
        yield from (Text(plain(note)) for note in (model["scores"]["note"], *advice) if note)
        yield Text()


def _estimate_lines(model: Json, encoding: str) -> Iterator[Text]:
    def cells(own: Json) -> Iterator[str]:
        for metric in ("precision", "recall"):
            ends = own[f"{metric}_interval"]
            yield from (_number(own[metric])[0], f"{ends[0]:.2f}-{ends[1]:.2f}" if ends else "")
        yield from (f"{own['predictions']:,}", f"{own['labelled']:,}")

    overall = model.get("estimated")
    if overall and overall["labelled"] < overall["predictions"]:
        header = ["estimated precision", "95%", "recall", "95%", "predictions", "labelled"]
        rows = [row for row in model["classes"] if "estimated" in row]
        yield from _plain_table(
            header, {r["class"]: [*cells(r["estimated"])] for r in rows}, encoding
        )
        yield Text(plain(overall["note"]))
        yield Text()


def _plain_table(header: list[str], rows: dict[str, list[str]], encoding: str) -> Iterator[Text]:
    lines = [["class", *header], *([_encodable(plain(n), encoding), *rows[n]] for n in rows)]
    first, *widths = (max(map(cell_len, column)) for column in zip(*lines, strict=True))
    for at, (name, *cells) in enumerate(lines if header else ()):
        name += " " * (min(first, _LONGEST_NAME) - cell_len(name))
        text = "  ".join([name, *map(str.rjust, cells, widths)])
        yield Text(text, "" if at else "bold", no_wrap=True)


def _table(classes: list[Json], width: int, encoding: str) -> Iterator[Text]:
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


def _row(row: Json, encoding: str) -> list[_Cell]:
    cells = [(_encodable(plain(row["class"]), encoding), ""), _bar(row["min_metric"], encoding)]
    for metric in ("precision", "recall"):
        ends = row["intervals"][metric]
        cells += [_number(row[metric]), (f"{ends[0]:.2f}-{ends[1]:.2f}" if ends else "", "dim")]
    return [*cells, _number(row["f1"]), _number(row["drift_ratio"], 2), (f"{row['actual']:,}", "")]


def _bar(value: float | None, encoding: str) -> _Cell:
    if value is None:
        return "", ""
    full, half, empty = "█▌·" if _encodable("█▌·", encoding) == "█▌·" else "#:."
    blocks, halves = divmod(int(value * 2 * _BAR), 2)  # rounded down: only a perfect class is full
    colour = "red" if value < 0.6 else "yellow" if value < 0.8 else "green"
    return (full * blocks + half * halves).ljust(_BAR, empty), colour


def _number(value: float | None, digits: int = 3) -> _Cell:
    return "-" if value is None else f"{value:.{digits}f}", ""


def _totals(result: Json) -> str:
    text = (
        f"{count(result['accepted'], 'event')} read, {count(result['rejected'], 'row')} rejected."
    )
    if left := result["unpaired"]:
        halves = f"{count(left['predictions'], 'prediction')} and {count(left['labels'], 'label')}"
        key = "position" if result.get("columns", {}).get("id") == "(position)" else "id"
        text += f" Paired by {key}; {halves} stayed unpaired."
    return text


def segment_name(entry: Json) -> str:
    return plain(str(Segment(entry["model"], entry["version"], tuple(entry["groups"].items()))))


def _moment(time: str) -> str:
    return time[:19].replace("T", " ")


def _encodable(text: str, encoding: str) -> str:
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _is_harmless(character: str) -> bool:
    """Wide spaces and joiners are ordinary writing, though Python calls them unprintable."""
    spaced = unicodedata.category(character) == "Zs"
    return character.isprintable() or spaced or character in "\u200c\u200d"
