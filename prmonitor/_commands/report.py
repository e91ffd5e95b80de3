"""`prmonitor report`: the metrics of whole files."""

import shutil
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from prmonitor._commands import file_arguments as files
from prmonitor._config.schema import Config
from prmonitor._offline.replay import totals
from prmonitor._offline.report import PAGE_CONFUSIONS, totals_report
from prmonitor._views.report import Json
from prmonitor._views.terminal import count, plain, reading_lines, report_lines, segment_name, show

_BREACHES_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    files.add_file_arguments(parser)
    parser.add_argument(
        "--floor",
        type=_share,
        metavar="X",
        help="exit with status 1 if any class's precision or recall is below X",
    )


def run(arguments: Namespace) -> int:
    with (
        files.open_inputs(arguments, timed=False) as inputs,
        files.progress_bar("Reading", inputs.size) as advance,
    ):
        counted = totals(inputs.batches(advance), inputs.config)
        reading = files.how_read(inputs, counted.snapshot)
    confusions = PAGE_CONFUSIONS if arguments.format == "html" else None
    report = totals_report(counted, inputs.rejected, inputs.rejects, confusions, reading)
    files.require_events(report, counted.snapshot)
    breaches = _breaches(report, arguments.floor or 0)
    share = _left_out(report, inputs.reasons["no_prediction"])
    if arguments.format == "json":
        files.write_json(report)
    elif arguments.format == "html":
        from prmonitor._views.html import report_page

        gate = {"floor": arguments.floor, "breaches": breaches, "left_out": share}
        names = arguments.files or [arguments.predictions, arguments.labels]
        about = {"files": names, "gate": gate if arguments.floor else None}
        files.write_page(report_page(_with_floors(report, arguments.floor, inputs.config) | about))
        show(reading_lines(report), sys.stderr)
    else:
        width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 200
        show(report_lines(report, width, sys.stdout.encoding), sys.stdout)
    files.warn(report)
    for breach in breaches[:_BREACHES_SHOWN]:
        print(f"prmonitor: {breach}", file=sys.stderr)
    if len(breaches) > _BREACHES_SHOWN:
        print(f"prmonitor: {len(breaches) - _BREACHES_SHOWN:,} more are below it", file=sys.stderr)
    if arguments.floor and share:
        verdict = "failed" if breaches else "passed"
        print(f"prmonitor: {verdict} the floor of {arguments.floor:g}, {share}", file=sys.stderr)
    return 1 if breaches else 0


def _left_out(report: Json, unpredicted: int) -> str | None:
    """A gate judges only what was counted, so it says how much was not."""
    events = sum(model["events"] for model in report["models"])
    unpredicted = report["unpaired"]["labels"] if report["unpaired"] else unpredicted
    if not (others := max(report["rejected"], unpredicted)):
        return None
    total = events + others
    if not unpredicted:
        return f"but {count(others, 'row')} of {total:,} ({others / total:.0%}) went unjudged"
    return (
        f"but {unpredicted:,} of {total:,} ({unpredicted / total:.0%}) had no prediction and went "
        "unjudged; --no-prediction miss counts an empty prediction as a miss"
    )


def _with_floors(report: Json, flag: float | None, config: Config) -> Json:
    for model in report["models"]:
        floor = config.model(model["model"]).alerts.floor
        for row in model["classes"]:
            row["floor"] = flag or (floor and floor.of(row["class"])) or None
    return report


def _breaches(report: Json, floor: float) -> list[str]:
    return [
        f"{segment_name(model)}: {metric} of {plain(row['class'])} is {row[metric]:.6g}, "
        f"below the floor of {floor:g}"
        for model in report["models"]
        for row in model["classes"]
        for metric in ("precision", "recall")
        if row[metric] is not None and row[metric] < floor
    ]


def _share(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number from 0 to 1, such as 0.8")
