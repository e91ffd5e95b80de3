"""What `report` and `backtest` share: their flags, their progress bar and their output."""

import codecs
import json
import sys
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.progress import Progress

from prmonitor._config.load import presets
from prmonitor._core.monitor import Snapshot
from prmonitor._errors import InputError
from prmonitor._events.fields import CLASS_FIELDS, FIELDS, PLAIN_FIELDS, flags
from prmonitor._settings import load_config
from prmonitor._sources.files.content import ReadOptions
from prmonitor._sources.files.inputs import FOR_EVER, Inputs
from prmonitor._views.input_warnings import FLAGS, guarded, signs
from prmonitor._views.report import Json
from prmonitor._views.terminal import count, plain

_PATIENCE = 0.5  # seconds before a progress bar shows


def add_file_arguments(parser: ArgumentParser) -> None:
    parser.set_defaults(examples=False)
    parser.add_argument(
        "files",
        nargs="*",
        metavar="FILE",
        help="JSON Lines, JSON, CSV, TSV, Parquet or xlsx, plain or gzipped; - is standard input",
    )
    parser.add_argument("--predictions", metavar="FILE", help="a file of predictions alone")
    parser.add_argument(
        "--labels", metavar="FILE", help="and their labels, paired by id, or else by position"
    )
    parser.add_argument("-c", "--config", metavar="FILE", help="a config file, as for `run`")
    parser.add_argument("--format", choices=("table", "json", "html"), default="table")
    columns = parser.add_argument_group(
        "columns", "Usual names, such as y_true and y_pred, need no flag. '' means no column."
    )
    for field, flag in flags().items():
        columns.add_argument(flag, dest=field, metavar="COLUMN")
    columns.add_argument(
        "--group-by", action="append", metavar="COLUMN", help="split by this; may be repeated"
    )
    columns.add_argument(
        "--attribute",
        action="append",
        metavar="COLUMN",
        help="search this for where a fall lies; may be repeated",
    )
    classes = parser.add_argument_group("classes and scores")
    classes.add_argument(
        "--threshold",
        type=float,
        metavar="X",
        help="the prediction is a score, and positive from X up",
    )
    classes.add_argument("--positive-class", metavar="CLASS", help="the class that scores are of")
    classes.add_argument(
        "--argmax",
        action="append",
        choices=CLASS_FIELDS,
        help="this holds a score for each class, or is one-hot; may be repeated",
    )
    classes.add_argument(
        "--class-names", metavar="A,B", help="the names of indexes, or of a vector's places"
    )
    classes.add_argument(
        "--multilabel", action="store_true", help="each event has a set of classes, such as tags"
    )
    classes.add_argument(
        "--no-prediction",
        choices=("reject", "miss"),
        help="what becomes of a label with an empty prediction (default: reject)",
    )
    classes.add_argument(
        "--classes", metavar="A,B", help="list these even if unseen, and trust them as they are"
    )
    classes.add_argument(
        "--ignore-label",
        "--ignore-labels",
        action="append",
        metavar="CLASS",
        help="skip events with this label",
    )
    classes.add_argument(
        "--reference", metavar="FILE", help="labelled events that show what is normal"
    )
    reading = parser.add_argument_group("reading")
    reading.add_argument("--preset", choices=presets(), help="a model server's or a database's log")
    reading.add_argument(
        "--no-header", action="store_true", help="the first row is an event; columns are 1, 2, ..."
    )
    reading.add_argument("--encoding", help="such as cp1252 or cp932 (default: Unicode)")
    reading.add_argument("--sheet", help="the sheet of a workbook")
    reading.add_argument("--time-format", metavar="FORMAT", help="such as '%%d/%%m/%%Y %%H:%%M'")
    reading.add_argument(
        "--missing", action="append", metavar="TEXT", help="a value that means none, such as NA"
    )


@contextmanager
def open_inputs(arguments: Namespace, *, timed: bool) -> Iterator[Inputs]:
    if arguments.encoding:
        try:
            b"  ".decode(codecs.lookup(arguments.encoding).name, "ignore")
        except (LookupError, ValueError):
            raise InputError(f"--encoding: {arguments.encoding!r} is not an encoding") from None
    sides = [path for path in (arguments.predictions, arguments.labels) if path]
    if len(sides) == 1 or bool(sides) == bool(arguments.files):
        raise InputError("give either FILE, or both --predictions FILE and --labels FILE")
    columns = {field: name for field in flags() if (name := getattr(arguments, field)) is not None}
    if arguments.threshold is not None and arguments.score:
        columns.setdefault("prediction", arguments.score)
    options = ReadOptions(
        columns,
        tuple(arguments.group_by or ()),
        tuple(arguments.attribute or ()),
        arguments.encoding,
        arguments.sheet,
        arguments.time_format,
        frozenset(arguments.missing or ()),
        not arguments.no_header,
    )
    try:
        config = load_config(arguments.config, _as_config(arguments, columns))
        with Inputs(
            sides or arguments.files, config, options, timed=timed, sides=bool(sides)
        ) as inputs:
            yield inputs
    except InputError as error:
        raise InputError("\n".join(map(plain, str(error).split("\n")))) from None


def _as_config(arguments: Namespace, columns: dict[str, str]) -> dict[str, Any]:
    """The flags that stand for keys. A column may be called anything, so its name is quoted."""
    extra = {f.name: columns[f.name] for f in FIELDS if f.extra and f.name in columns}
    attributes = {name: name for name in arguments.attribute or () if name not in PLAIN_FIELDS}
    events = {
        "fields": {f: json.dumps(c) if c else None for f, c in (attributes | extra).items()},
        "attributes": arguments.attribute,
        "examples": arguments.examples,
        "threshold": arguments.threshold is not None and str(arguments.threshold),
        "positive_class": arguments.positive_class,
        "argmax": arguments.argmax,
        "preset": arguments.preset,
        "multilabel": arguments.multilabel,
        "no_prediction": arguments.no_prediction,
        "ignore_labels": arguments.ignore_label,
        "class_names": arguments.class_names and arguments.class_names.split(","),
    }
    sections = {
        "events": {key: value for key, value in events.items() if value},
        "classes": arguments.classes and arguments.classes.split(","),
        # These presets' messages hold only half of a pair.
        "join": arguments.preset not in (None, "cloudevents") and {"wait": str(FOR_EVER)},
        "alerts": arguments.reference and {"drop": {"reference": arguments.reference}},
    }
    return {key: value for key, value in sections.items() if value}


@contextmanager
def progress_bar(what: str, total: int | None) -> Iterator[Callable[[int], None]]:
    """Gives a function to tell how much is done. Only on a terminal, and only for long work."""
    bar = Progress(console=Console(stderr=True), transient=True, disable=not sys.stderr.isatty())
    task, start = bar.add_task(what, total=total), time.monotonic()

    def advance(done: int) -> None:
        bar.update(task, completed=done)
        if time.monotonic() - start > _PATIENCE:
            bar.start()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()


def how_read(inputs: Inputs, snapshot: Snapshot) -> Json:
    """The columns, notes and warnings. Raises if the input cannot mean what it seems to."""
    taken = inputs.taken
    warnings = guarded(signs(snapshot, taken.seen, FLAGS), FLAGS, taken.other_predictions)
    classes = {name for model in snapshot.models.values() for name in model.counts.layout.names}
    lost = sorted(name for name in taken.headers if name in classes or name.lstrip("-").isdecimal())
    if lost:
        warnings.append(
            f"the header's {' and '.join(map(repr, lost))} could also be a class; if the first row "
            "is an event, it was not counted: give --no-header"
        )
    chosen = {**inputs.config.events.fields, **inputs.options.columns}
    notes = list(taken.notes(chosen))
    if repeats := snapshot.duplicates:
        notes.append(f"{count(repeats, 'row')} repeated an earlier id, and did not count again.")
    return {"columns": taken.as_json(), "notes": notes, "warnings": warnings}


def require_events(result: Json, snapshot: Snapshot) -> None:
    """A gate must not pass for want of anything to judge."""
    events = bool(snapshot.models) or any(model.reference for model in snapshot.intake.values())
    if not events and (left := result["unpaired"]):
        halves = f"{count(left['predictions'], 'prediction')} and {count(left['labels'], 'label')}"
        raise InputError(f"no prediction shares an id with a label, among {halves}")
    if not events:
        remedy = "; predictions with no labels need --reference FILE" * bool(snapshot.intake)
        raise InputError(f"no event was counted{remedy}")
