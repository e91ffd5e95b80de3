"""The page as one file: live, or with a report or a backtest inside it."""

import base64
import hashlib
import json
import re
from collections import Counter
from functools import cache
from importlib.resources import files
from string import Template

from prmonitor._core.monitor import Snapshot
from prmonitor._events.batch import Segment
from prmonitor._views.history import class_history
from prmonitor._views.report import Json

_IMPORT = re.compile(r'^import \{[^}]*\} from "\./(.+)";\n', re.MULTILINE)
_LARGEST_CELLS, _CELLS_OF_CLASS = 2000, 5
_MOST_HISTORIES = 500  # of about 8 kB each


def live_page() -> str:
    return _page("prmonitor", None)


def report_page(report: Json) -> str:
    return _page("prmonitor report", report | {"kind": "report", "models": _drawn(report)})


def backtest_page(backtest: Json, report: Json, span: Snapshot) -> str:
    models = _drawn(report)
    alerted = {(_segment(alert), alert["class"]) for alert in backtest["alerts"]}
    queue = []
    for entry in models:
        segment = _segment(entry)
        floor = span.config.model(segment.model).alerts.floor
        for rank, each in enumerate(entry["classes"]):
            each["floor"] = (floor and floor.of(each["class"])) or None
            queue.append((-1 if (segment, each["class"]) in alerted else rank, segment, each))
    for _, segment, each in sorted(queue, key=lambda item: item[0])[:_MOST_HISTORIES]:
        each["history"] = None
        if model := span.models.get(segment.model):
            [window] = model.counts.windows.values()
            if (slot := model.counts.layout.slots.get(segment, {}).get(each["class"])) is not None:
                each["history"] = class_history(window, slot)
    return _page("prmonitor backtest", report | backtest | {"kind": "backtest", "models": models})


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


def _drawn(report: Json) -> list[Json]:
    """A copy of its models, with only the confusions that the page would show."""
    return [
        entry
        | {
            "classes": [each.copy() for each in entry["classes"]],
            "confusions": _telling(entry["confusions"]),
        }
        for entry in report["models"]
    ]


def _telling(cells: list[Json]) -> list[Json]:
    """The largest cells, and each class's own largest, which are small if the class is rare."""
    seen: Counter[tuple[str, str]] = Counter()
    kept = []
    for rank, cell in enumerate(cells):
        lines = [(side, cell[side]) for side in ("actual", "predicted")]
        seen.update(lines)
        if rank < _LARGEST_CELLS or min(seen[line] for line in lines) <= _CELLS_OF_CLASS:
            kept.append(cell)
    return kept


def _segment(entry: Json) -> Segment:
    return Segment(entry["model"], entry["version"] or "", tuple(entry["groups"].items()))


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
