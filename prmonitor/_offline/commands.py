"""`report` and `backtest`, from a request to what is shown."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from typing import cast

import numpy as np
from msgspec.structs import replace
from rich.text import Text

from prmonitor._aggregate.reference import References
from prmonitor._alerts.rules.floor import FLOOR, Floor
from prmonitor._config.schema import Config
from prmonitor._errors import InputError
from prmonitor._events.batch import Batch, concatenate
from prmonitor._events.time import NEVER, rfc3339
from prmonitor._join.join import Join
from prmonitor._offline import replay
from prmonitor._offline.comparison import compare_versions
from prmonitor._offline.references import load_references, reference_paths
from prmonitor._offline.replay import EVERYTHING, Replayed, outlying, over_span, totals
from prmonitor._offline.request import BacktestRequest, ReportRequest, Request
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._sources.files.inputs import Inputs
from prmonitor._views.html import backtest_page, report_page
from prmonitor._views.incidents import incident_json
from prmonitor._views.input_warnings import FLAGS, guarded, signs
from prmonitor._views.report import models_report
from prmonitor._views.schema import Json, Reading, SegmentReport
from prmonitor._views.terminal import (
    backtest_lines,
    comparison_lines,
    count,
    halves,
    plain,
    progress,
    report_lines,
)

_ALL_CONFUSIONS = 10**9  # from which the page picks each class's largest
_SHOWN = 10  # rejects, and breaches of the floor
_EARLIEST_LIKELY = 10**11  # 1973, before which epoch numbers are not told apart by size


@dataclasses.dataclass(frozen=True)
class Output:
    """A command prints it, and a notebook draws it. Each view but the JSON is made on demand."""

    json: Mapping[str, object]
    reading: Reading
    lines: Callable[[int, str], Iterable[Text]]  # for a terminal of this width and encoding
    page: Callable[[], str]
    models: Callable[[], list[SegmentReport]]
    verdict: Sequence[str] = ()
    passed: bool = True

    def remarks(self) -> list[str]:
        notes = rejections(self.reading["rejects"], self.reading["rejected"])
        return [*notes, *map(plain, self.reading["warnings"]), *self.verdict]


def rejections(first: Sequence[Mapping[str, object]], total: int) -> list[str]:
    notes = [
        f"{each['file']}:{each['line']}: rejected: {each['detail']}" for each in first[:_SHOWN]
    ]
    if more := total - len(notes):
        notes.append(f"{count(more, 'more row')} rejected")
    return list(map(plain, notes))


def report(request: ReportRequest) -> Output:
    floor, compare = request.floor, request.compare
    # Examples have the ids and the times read, which a comparison needs.
    narrowed = request.from_ is not None or request.to is not None
    with opened(request, timed=narrowed, examples=bool(compare)) as inputs:
        config = _with_floor(inputs.config, floor)
        wanted = request.reference or config.unlabelled == "keep" or config.extras.mapped_scores
        notes: list[str] = []
        references = load_references(config, inputs.options, notes=notes) if wanted else None
        with progress("Reading", inputs.size) as advance:
            batches = inputs.batches(advance)
            counted = totals(batches, config, references, keep=bool(compare) or narrowed)
        reading = _reading(inputs, counted, notes)
    if narrowed:
        counted = _narrowed(counted, request, config, references)
        reading["notes"].append(f"Only the {count(_events(counted), 'event')} in the period count.")
    with progress("Summing"):
        models = models_report(counted.snapshot, EVERYTHING)
        compared = compare and compare_versions(counted, compare, request.margin)
        breaches, unknown, excused = _judged(counted.snapshot, floor) if floor else ([], [], [])
    if compared and compared["verdict"] == "undecided" and compared["unknown"]:
        unknown.append(plain(compared["message"]))
    if unknown and not breaches and not (compared and compared["verdict"] == "worse"):
        lacking = (each for each in models if each["overall"]["kind"] == "unknown")
        notes = [each["estimated"]["note"] for each in lacking if "estimated" in each]
        said = [*unknown[:_SHOWN], *map(plain, notes[:1])]
        raise InputError("\n".join(["the gate cannot be judged", *said]))
    left_out = _left_out(models, reading, inputs.reasons["no_prediction"])
    verdict = (breaches + unknown or excused)[:_SHOWN]
    if len(breaches) > _SHOWN:
        verdict.append(f"{len(breaches) - _SHOWN:,} more are below it")
    if floor and left_out:
        verdict.append(f"{'failed' if breaches else 'passed'} the floor of {floor:g}, {left_out}")
    gate = {"floor": floor, "breaches": breaches, "left_out": left_out} if floor else None
    about: Json = {**reading, "files": request.files or request.sides, "gate": gate}
    output = Output(
        json={**reading, "models": models},
        reading=reading,
        lines=lambda width, encoding: report_lines(models, reading, width, encoding),
        page=lambda: report_page(_for_page(counted.snapshot), about),
        models=lambda: models,
        verdict=verdict,
        passed=not breaches,
    )
    if not compared:
        return output
    about["comparison"] = compared
    return dataclasses.replace(
        output,
        json={**compared, **output.json},
        lines=lambda width, encoding: comparison_lines(compared),
        verdict=[*verdict, plain(compared["message"])],
        passed=not breaches and compared["verdict"] != "worse",
    )


def backtest(request: BacktestRequest) -> Output:
    with opened(request, timed=True, examples=request.examples) as inputs:
        config = inputs.config
        notes: list[str] = []
        references = load_references(config, inputs.options, notes=notes)
        with progress("Reading", inputs.size) as advance:
            named = [(inputs.current, batch) for batch in inputs.batches(advance)]
    events = concatenate([batch for _, batch in named])
    times, warnings = events.time, list(_time_warnings(named, events))
    del named
    with progress("Replaying", len(events)) as advance:
        replayed = replay.backtest(events, config, references, advance)
    snapshot, reading = replayed.snapshot, _reading(inputs, replayed, notes)
    reading["warnings"][:0] = warnings
    span = int(times.min()), int(times.max())
    found: Json = {
        "alerts": [alert.to_json() for alert in replayed.alerts],
        "incidents": [incident_json(each, config) for each in snapshot.incidents],
        "first_event_at": rfc3339(span[0]),
        "last_event_at": rfc3339(span[1]),
        **reading,
    }

    @cache
    def whole() -> Snapshot:
        with progress("Summing"):
            return totals(replayed.joined, config, references, join=Join).snapshot

    def models() -> list[SegmentReport]:
        return models_report(whole(), EVERYTHING, confusions=_ALL_CONFUSIONS)

    def page() -> str:
        about = found | {"files": request.files or request.sides}
        with progress("Drawing"):
            history = over_span(replayed.joined, config, times)
        return backtest_page(_for_page(whole()), about, replayed.alerts, history)

    estimated = []
    if any(
        m.predictions and m.pairs.events < m.predictions.events for m in snapshot.models.values()
    ):
        found["models"] = estimated = models()
    lines = partial(backtest_lines, estimated, snapshot.incidents, span, reading)
    return Output(found, reading, lambda width, encoding: lines(), page, models)


def daemon_report(answer: Json, name: str) -> Output:
    """From what a daemon's /api/v1/report gave for a period."""
    models, incidents = (
        cast(list[SegmentReport], answer["models"]),
        cast(list[Json], answer["incidents"]),
    )
    if not models:
        raise InputError(f"the history has no such events from {answer['from']} to {answer['to']}")
    notes = [f"From {answer['from']} to {answer['to']}. {answer['rounding']}"]
    notes += (
        f"Incident {each['id']}, {each['started_at']} to {each['resolved_at'] or 'now'}: "
        f"{each['message']}"
        for each in incidents
    )
    reading = Reading(
        accepted=cast(int, answer["accepted"]),
        rejected=0,
        unpaired=None,
        rejects=[],
        columns={},
        notes=notes,
        warnings=[],
    )
    return Output(
        json=answer,
        reading=reading,
        lines=lambda width, encoding: report_lines(models, reading, width, encoding),
        page=lambda: report_page(models, {**reading, "files": [name], "gate": None}),
        models=lambda: models,
    )


@contextmanager
def opened(request: Request, *, timed: bool, examples: bool) -> Iterator[Inputs]:
    try:
        config, sides = request.load_config(examples=examples), bool(request.sides)
        paths, options = request.sides or request.files, request.read_options()
        referenced = bool(reference_paths(config))
        with Inputs(
            paths, config, options, timed=timed, sides=sides, referenced=referenced
        ) as inputs:
            yield inputs
    except InputError as error:
        raise InputError("\n".join(map(plain, str(error).split("\n")))) from None


def _reading(inputs: Inputs, replayed: Replayed, notes: list[str]) -> Reading:
    """Raises if the input cannot mean what it seems to, or leaves a gate nothing to judge."""
    taken, snapshot, join = inputs.taken, replayed.snapshot, replayed.snapshot.join
    warnings = guarded(signs(snapshot, taken.seen, FLAGS), FLAGS, taken.other_predictions)
    classes = {name for model in snapshot.models.values() for name in model.index.names}
    if lost := sorted(n for n in taken.headers if n in classes or n.lstrip("-").isdecimal()):
        warnings.append(
            f"the header's {' and '.join(map(repr, lost))} could also be a class; if the first row "
            "is an event, it was not counted: give --no-header"
        )
    notes = [*notes, *taken.notes({**inputs.config.events.fields, **inputs.options.columns})]
    if join and join.duplicates:
        notes.append(
            f"{count(join.duplicates, 'row')} repeated an earlier id, and did not count again."
        )
    unpaired = None
    if join and snapshot.config.join:
        predictions = sum(model.waiting + model.expired for model in join.models.values())
        unpaired = {
            "predictions": predictions,
            "labels": join.labels_waiting + join.labels_unmatched,
        }
    judged = any(model.labelling.has_verdicts for model in snapshot.models.values())
    if snapshot.config.extras.judge and not judged:
        warnings.append("no prediction has a verdict of the judge")
    if not (judged or any(m.pairs.events or m.reference for m in snapshot.models.values())):
        if unpaired:
            raise InputError(f"no prediction shares an id with a label, among {halves(unpaired)}")
        remedy = "; predictions with no labels need --reference FILE" if snapshot.models else ""
        raise InputError(f"no event was counted{remedy}")
    return {
        "accepted": replayed.accepted,
        "rejected": inputs.rejected + replayed.refused,
        "unpaired": unpaired,
        "rejects": inputs.rejects,
        "columns": taken.as_json(),
        "notes": notes,
        "warnings": warnings,
    }


def _narrowed(
    counted: Replayed, request: ReportRequest, config: Config, references: References | None
) -> Replayed:
    """After the join, so that a prediction in the period keeps a label that came after it."""
    start = NEVER if request.from_ is None else request.from_
    end = -NEVER if request.to is None else request.to
    inside = (rows.take((rows.time >= start) & (rows.time < end)) for rows in counted.joined)
    narrowed = totals(inside, config, references, keep=True, join=Join)
    if not narrowed.snapshot.models:
        times = np.concatenate([rows.time for rows in counted.joined])
        span = f"{rfc3339(int(times.min()))} to {rfc3339(int(times.max()))}"
        raise InputError(f"no event lies between --from and --to; they run from {span}")
    return narrowed


def _events(counted: Replayed) -> int:
    return sum((m.predictions or m.pairs).events for m in counted.snapshot.models.values())


def _for_page(snapshot: Snapshot) -> list[SegmentReport]:
    models = models_report(snapshot, EVERYTHING, confusions=_ALL_CONFUSIONS)
    for model in models:
        floor = snapshot.floor(model["model"])
        for row in model["classes"]:
            row["floor"] = (floor and floor.of(row["class"])) or None
    return models


def _with_floor(config: Config, value: float | None) -> Config:
    """The flag is what a threshold is then advised to reach."""
    if not value:
        return config
    floor = Floor(value)
    models = {
        n: replace(m, alerts=FLOOR.replaced(m.alerts, floor)) for n, m in config.models.items()
    }
    return replace(config, alerts=FLOOR.replaced(config.alerts, floor), models=models)


def _judged(snapshot: Snapshot, floor: float) -> tuple[list[str], list[str], list[str]]:
    """The figures below the floor; those that may be; and those whose labels only look so."""
    breaches, unknown, excused = [], [], []
    windows = [model.figures(EVERYTHING) for model in snapshot.models.values()]
    segments = {each: own.decided(each) for own in windows for each in own.model.index.ids}
    grouped = sorted({(each.model, name) for each in segments for name, _ in each.groups})
    for segment, decided in sorted(segments.items(), key=lambda item: item[1].rank):
        own = dict(segment.groups)
        lacking = [
            ("no", name) for model, name in grouped if model == segment.model and name not in own
        ]
        named = segment._replace(groups=(*segment.groups, *lacking))
        for figure in decided.ranked():
            subject = f"{named}: {figure.metric} of {figure.name}"
            if figure.kind == "judged" and figure.value is not None:
                unknown.append(plain(f"{subject} is {figure}, and a gate needs people's labels"))
            if figure.low is None or figure.high is None:
                continue
            words = f"{figure.value:.6g}" if figure.kind == "exact" else str(figure)
            if (figure.high if figure.value is None else figure.value) < floor:
                breaches.append(plain(f"{subject} is {words}, below the floor of {floor:g}"))
            elif figure.value is None and figure.low < floor:
                unknown.append(plain(f"{subject} is {words}"))
            elif figure.value is not None and figure.plain is not None and figure.plain < floor:
                excused.append(plain(f"{subject} meets the floor at {words}"))
    return breaches, unknown, excused


def _left_out(models: list[SegmentReport], reading: Reading, unpredicted: int) -> str | None:
    """A gate judges only what was counted, so it says how much was not."""
    unpaired = reading["unpaired"]
    unpredicted = unpaired["labels"] if unpaired else unpredicted
    if not (others := max(reading["rejected"], unpredicted)):
        return None
    total = sum(model["events"] for model in models) + others
    if not unpredicted:
        return f"but {count(others, 'row')} of {total:,} ({others / total:.0%}) went unjudged"
    remedy = "" if unpaired else "; --no-prediction miss counts those as misses"
    share = f"{unpredicted:,} of {total:,} ({unpredicted / total:.0%})"
    return f"but {share} had no prediction and went unjudged{remedy}"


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
