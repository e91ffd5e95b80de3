"""`prmonitor report`: the metrics of whole files."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from itertools import product

from msgspec.structs import replace

from prmonitor._cli import file_arguments as files
from prmonitor._cli.compare import with_comparison
from prmonitor._cli.outcome import Outcome, deliver, file_names
from prmonitor._config.schema import Config, Floor
from prmonitor._measures.confusion import METRICS
from prmonitor._offline.comparison import compare_files
from prmonitor._offline.references import load_references
from prmonitor._offline.replay import totals
from prmonitor._offline.report import PAGE_CONFUSIONS, totals_report
from prmonitor._views.comparison import MARGIN
from prmonitor._views.estimates import estimate_words, judged
from prmonitor._views.report import Json
from prmonitor._views.terminal import count, plain, report_lines, segment_name

_BREACHES_SHOWN = 10


def add_arguments(parser: ArgumentParser) -> None:
    files.add_file_arguments(parser)
    parser.add_argument(
        "--floor",
        type=_share,
        metavar="X",
        help="exit with status 1 if any class's precision or recall is below X",
    )
    parser.add_argument(
        "--compare",
        nargs=2,
        metavar=("BASELINE", "CANDIDATE"),
        help="judge one version against another; exit with status 1 if it is worse",
    )
    parser.add_argument(
        "--margin",
        type=_share,
        default=MARGIN,
        metavar="X",
        help=f"how much lower a precision or recall may be, and be no worse (default: {MARGIN})",
    )


def run(arguments: Namespace) -> int:
    return deliver(outcome(arguments), arguments.format)


def outcome(arguments: Namespace) -> Outcome:
    arguments.examples = bool(arguments.compare)  # which has the ids and the times read
    with (
        files.open_inputs(arguments, timed=False) as inputs,
        files.progress_bar("Reading", inputs.size) as advance,
    ):
        config = _with_floor(inputs.config, arguments.floor)
        wanted = arguments.reference or config.unlabelled == "keep" or config.extras.mapped_scores
        references = load_references(config, inputs.options) if wanted else None
        batches = list(inputs.batches(advance)) if arguments.compare else inputs.batches(advance)
        counted = totals(batches, config, references)
        reading = files.how_read(inputs, counted.snapshot)
    reported = partial(totals_report, counted, inputs.rejected, inputs.rejects, reading=reading)
    report, config, floor = reported(), inputs.config, arguments.floor
    files.require_events(report, counted.snapshot)
    breaches = _breaches(report, floor or 0)
    share = _left_out(report, inputs.reasons["no_prediction"])
    gate = {"floor": floor, "breaches": breaches, "left_out": share}
    about: Json = {"files": file_names(arguments), "gate": gate if floor else None}

    def page() -> str:
        from prmonitor._views.html import report_page

        return report_page(_with_floors(reported(PAGE_CONFUSIONS), floor, config) | about)

    verdict = (breaches or _excused(report, floor or 0))[:_BREACHES_SHOWN]
    if len(breaches) > _BREACHES_SHOWN:
        verdict.append(f"{len(breaches) - _BREACHES_SHOWN:,} more are below it")
    if floor and share:
        verdict.append(f"{'failed' if breaches else 'passed'} the floor of {floor:g}, {share}")
    lines = partial(report_lines, report)
    found = Outcome(report, lines, page, lambda: report["models"], verdict, not breaches)
    if not arguments.compare:
        return found
    compared = compare_files(list(batches), config, arguments.compare, arguments.margin)
    about["comparison"] = compared
    return with_comparison(found, compared)


def _left_out(report: Json, unpredicted: int) -> str | None:
    """A gate judges only what was counted, so it says how much was not."""
    events = sum(model["events"] for model in report["models"])
    unpredicted = report["unpaired"]["labels"] if report["unpaired"] else unpredicted
    if not (others := max(report["rejected"], unpredicted)):
        return None
    total = events + others
    if not unpredicted:
        return f"but {count(others, 'row')} of {total:,} ({others / total:.0%}) went unjudged"
    remedy = "; --no-prediction miss counts an empty prediction as a miss"
    return (
        f"but {unpredicted:,} of {total:,} ({unpredicted / total:.0%}) had no prediction and went "
        f"unjudged{'' if report['unpaired'] else remedy}"
    )


def _with_floors(report: Json, flag: float | None, config: Config) -> Json:
    for model in report["models"]:
        floor = config.model(model["model"]).alerts.floor
        for row in model["classes"]:
            row["floor"] = flag or (floor and floor.of(row["class"])) or None
    return report


def _with_floor(config: Config, value: float | None) -> Config:
    """The flag is what a threshold is then advised to reach."""
    if not value:
        return config
    floor = Floor(value)
    models = {
        n: replace(m, alerts=replace(m.alerts, floor=floor)) for n, m in config.models.items()
    }
    return replace(config, alerts=replace(config.alerts, floor=floor), models=models)


def _breaches(report: Json, floor: float) -> list[str]:
    breaches = []
    for model in report["models"]:
        for row, metric in product(model["classes"], METRICS):
            value, estimated = judged(row, metric)
            if value is not None and value < floor:
                breaches.append(
                    f"{segment_name(model)}: {metric} of {plain(row['class'])} is "
                    f"{estimate_words(row, metric) if estimated else f'{value:.6g}'}, "
                    f"below the floor of {floor:g}"
                )
    return breaches


def _excused(report: Json, floor: float) -> list[str]:
    return [
        f"{segment_name(model)}: {metric} of {plain(row['class'])} meets the floor at "
        f"{estimate_words(row, metric)}"
        for model in report["models"]
        for row, metric in product(model["classes"], METRICS)
        if row[metric] is not None and row[metric] < floor <= (judged(row, metric)[0] or 0)
    ]


def _share(text: str) -> float:
    try:
        if 0 <= float(text) <= 1:
            return float(text)
    except ValueError:
        pass
    raise ArgumentTypeError(f"{text!r} is not a number from 0 to 1, such as 0.8")
