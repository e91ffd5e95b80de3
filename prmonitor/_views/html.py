"""The page as one file: live, or with a report or a backtest inside it. And the runbook."""

import base64
import hashlib
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.resources import files
from string import Template

from prmonitor._alerts.alert import Alert
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._views.charts import (
    WHOLE,
    blamed_values,
    class_history,
    subject_histories,
    version_starts,
)
from prmonitor._views.schema import Cell, Json, SegmentReport, segment_of

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)
_LARGEST_CELLS, _CELLS_OF_CLASS = 2000, 5
_MOST_HISTORIES = 500  # of about 8 kB each


def live_page() -> str:
    return _page("prmonitor", None)


def report_page(models: list[SegmentReport], about: Mapping[str, object]) -> str:
    """`about` says how the input was read, and what the gate found."""
    return _page("prmonitor report", {**about, "kind": "report", "models": _drawn(models)})


def backtest_page(
    models: list[SegmentReport],
    about: Mapping[str, object],
    alerts: Sequence[Alert],
    span: Snapshot,
) -> str:
    """`span` has one window, which holds the whole input."""
    models, alerted = _drawn(models), {(alert.segment, alert.class_name) for alert in alerts}
    queue = [
        (-1 if (segment_of(entry), row["class"]) in alerted else rank, segment_of(entry), row)
        for entry in models
        for rank, row in enumerate(entry["classes"])
    ]
    for _, segment, row in sorted(queue, key=lambda item: item[0])[:_MOST_HISTORIES]:
        row["history"], model = None, span.models.get(segment.model)
        if model and (series := model.index.ids.get(segment, {}).get(row["class"])) is not None:
            row["history"] = class_history(model.pairs.window(span.config.windows[0]), series)
    charts = []
    for name, model in span.models.items():
        window = model.pairs.window(span.config.windows[0])
        drawn = {WHOLE, *blamed_values(alerts, name)}
        subjects = subject_histories(window, drawn, allowed=drawn)
        starts = version_starts(window, model.index)
        charts.append({"model": name, "subjects": subjects, "version_starts": starts})
    found = {"kind": "backtest", "models": models, "charts": charts}
    return _page("prmonitor backtest", {**about, **found})


def content_security_policy(*, live: bool) -> str:
    return (
        f"default-src 'none'; script-src {_digest(_script())}; "
        f"style-src {_digest(_asset('page.css'))}; img-src data:; base-uri 'none'; "
        "form-action 'none'; require-trusted-types-for 'script'"
    ) + ("; connect-src 'self'" if live else "")


def _page(title: str, data: Json | None) -> str:
    return Template(_asset("page.html")).substitute(
        title=title,
        policy=content_security_policy(live=data is None),
        style=_asset("page.css"),
        script=_script(),
        # Without `<`, no name can end the element that holds the data.
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _drawn(models: list[SegmentReport]) -> list[SegmentReport]:
    """With only the confusions that the page would show."""
    return [{**entry, "confusions": _telling(entry["confusions"])} for entry in models]


def _telling(cells: list[Cell]) -> list[Cell]:
    """The largest cells, and each class's own largest, which are small if the class is rare."""
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for rank, cell in enumerate(cells):
        lines = [("actual", cell["actual"]), ("predicted", cell["predicted"])]
        seen.update(lines)
        if rank < _LARGEST_CELLS or min(seen[line] for line in lines) <= _CELLS_OF_CLASS:
            kept.append(cell)
    return kept


@cache
def _script() -> str:
    """The modules as one, each after those that it imports. Their top-level names must differ."""
    bodies: dict[str, str] = {}

    def add(name: str) -> None:
        if name not in bodies:
            for needed in _IMPORT.findall(_asset(name)):
                add(needed)
            bodies[name] = _IMPORT.sub("", _asset(name)).replace("\nexport ", "\n")

    add("main.js")
    return "\n".join(bodies.values())


@cache
def _asset(name: str) -> str:
    """Assets are ASCII, so that their digests survive whatever encoding a shell saves them in."""
    return (files(__package__) / "page" / name).read_text("ascii")


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


_RUNBOOK_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8">
<title>prmonitor runbook</title>
<meta name="viewport" content="width=device-width"><meta name="color-scheme" content="light dark">
<style>body{font:16px/1.5 system-ui;max-width:50em;margin:auto;padding:1em}
td,th{text-align:left;padding:.2em .6em}:target{background:Mark;color:MarkText}</style>
"""


@cache
def runbook_page() -> str:
    """runbook.md here is a link to the one in docs/, and a copy in a wheel."""
    from markdown_it import MarkdownIt  # slow to import, and seldom needed

    text = (files(__package__) / "runbook.md").read_text("utf-8")
    # The other pages of the manual are not served.
    text = re.sub(r"\[([^]]+)\]\((?!#|https?:)[^)]+\)", r"\1", text)
    html = MarkdownIt("js-default").render(text)
    return _RUNBOOK_HEAD + re.sub(
        r"<h3>(\w+)", lambda name: f'<h3 id="{name[1].lower()}">{name[1]}', html
    )
