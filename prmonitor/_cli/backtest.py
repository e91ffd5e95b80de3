"""`prmonitor backtest`: the alerts that files of events would have raised."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from functools import cache, partial

import numpy as np

from prmonitor._cli import file_arguments as files
from prmonitor._cli.outcome import Outcome, deliver, file_names
from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._events.batch import Batch, concatenate
from prmonitor._events.time import rfc3339
from prmonitor._offline.references import load_references
from prmonitor._offline.replay import backtest, outlying, totals, unpaired
from prmonitor._offline.report import PAGE_CONFUSIONS, totals_report
from prmonitor._offline.span import count_over_span
from prmonitor._views.incidents import incidents_json
from prmonitor._views.report import Json
from prmonitor._views.terminal import backtest_lines, count

_EARLIEST_LIKELY = 10**11  # 1973, before which epoch numbers are not told apart by size


def add_arguments(parser: ArgumentParser) -> None:
    files.add_file_arguments(parser)
    parser.add_argument(
        "--examples", action="store_true", help="give each incident the ids of some of its errors"
    )


def run(arguments: Namespace) -> int:
    return deliver(outcome(arguments), arguments.format)


def outcome(arguments: Namespace) -> Outcome:
    with (
        files.open_inputs(arguments, timed=True) as inputs,
        files.progress_bar("Reading", inputs.size) as advance,
    ):
        config = inputs.config
        references = load_references(config, inputs.options)
        named = [(inputs.current, batch) for batch in inputs.batches(advance)]
    events = concatenate([batch for _, batch in named])
    warnings = list(_time_warnings(named, events))
    del named
    with files.progress_bar("Replaying", len(events)) as advance:
        replayed = backtest(events, config, references, advance)
    reading = files.how_read(inputs, replayed.snapshot)
    result: Json = {
        "alerts": [alert.to_json() for alert in replayed.alerts],
        "incidents": incidents_json(replayed.alerts, config),
        "accepted": replayed.accepted,
        "rejected": inputs.rejected + replayed.refused,
        "unpaired": unpaired(replayed.snapshot),
        "first_event_at": rfc3339(int(events.time.min())),
        "last_event_at": rfc3339(int(events.time.max())),
        "rejects": inputs.rejects,
        **reading,
        "warnings": [*warnings, *reading["warnings"]],
    }
    files.require_events(result, replayed.snapshot)
    whole = cache(
        partial(_whole_report, events, config, references, inputs.rejected, inputs.rejects)
    )
    intakes, scored = replayed.snapshot.intake, replayed.snapshot.models
    if any(
        n not in scored or scored[n].counts.position < m.counts.position for n, m in intakes.items()
    ):
        result["models"] = whole()["models"]  # for their estimates
    about = {"files": file_names(arguments)}

    def page() -> str:
        from prmonitor._views.html import backtest_page

        return backtest_page(result, whole() | about, count_over_span(events, config))

    return Outcome(result, lambda *_: backtest_lines(result), page, lambda: whole()["models"])


def _whole_report(
    events: Batch, config: Config, references: References, rejected: int, rejects: list[Json]
) -> Json:
    return totals_report(totals([events], config, references), rejected, rejects, PAGE_CONFUSIONS)


def _time_warnings(named: list[tuple[str, Batch]], events: Batch) -> Iterator[str]:
    if len(rows := outlying(events.time)):
        ends = np.cumsum([len(batch) for _, batch in named])
        examples = (
            f"{rfc3339(int(events.time[row]))} at "
            f"{named[ends.searchsorted(row, 'right')][0]}:{events.origin[row]}"
            for row in rows[:5]
        )
        yield f"{count(len(rows), 'time')} far from the rest: {', '.join(examples)}"
    if events.time.max() < _EARLIEST_LIKELY:
        yield (
            "every time is before 1973, since numbers are read as seconds from 1970; if they are "
            "a spreadsheet's dates, format their column as dates"
        )
