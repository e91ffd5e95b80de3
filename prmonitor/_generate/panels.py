"""Grafana's JSON for the three kinds of panel that the dashboard uses."""

from collections.abc import Iterable, Iterator, Sequence
from string import ascii_uppercase
from typing import Any, NamedTuple

from prmonitor._generate.promql import selector
from prmonitor._views.exposition import PREFIX

Json = dict[str, Any]
Query = tuple[str, str]  # the name of the line or column, and its PromQL

SOURCE = {"type": "prometheus", "uid": "${datasource}"}
SHARE = {"unit": "percentunit", "decimals": 1, "min": 0, "max": 1}
COUNT = {"unit": "locale", "decimals": 0}
BAR = SHARE | {
    "custom.cellOptions": {"type": "gauge", "mode": "basic"},
    "color": {"mode": "fixed", "fixedColor": "blue"},
}
_WIDTH = 24


def stat(title: str, about: str, query: Query, field: Json, *, named: bool = False) -> Json:
    options = {
        "reduceOptions": {"calcs": ["lastNotNull"]},
        "textMode": "value_and_name" if named else "value",
        "colorMode": "value" if "thresholds" in field else "none",
        "graphMode": "none",
    }
    return _panel("stat", title, about, _targets([query], instant=True), options, field, [])


def lines(
    title: str, about: str, queries: Sequence[Query], field: Json, second: Json | None = None
) -> Json:
    """`second` restyles the lines of the second query."""
    options = {
        "legend": {"showLegend": True, "displayMode": "list", "placement": "bottom", "calcs": []},
        "tooltip": {"mode": "multi", "sort": "asc"},
    }
    overrides = [_override("byFrameRefID", "B", second)] if second else []
    return _panel("timeseries", title, about, _targets(queries), options, field, overrides)


def table(
    title: str,
    about: str,
    labels: Sequence[str],
    queries: Sequence[Query],
    columns: dict[str, Json],
    *,
    descending: bool = False,
    empty: str = "No data",
) -> Json:
    """A column for each label, then for each query. Rows are sorted by the first query."""
    targets = [target | {"format": "table"} for target in _targets(queries, instant=True)]
    # Grafana numbers the value columns only when there are several.
    values = [f"Value #{t['refId']}" for t in targets] if len(targets) > 1 else ["Value"]
    arrangement = {
        "excludeByName": {"Time": True},
        "indexByName": {name: place for place, name in enumerate([*labels, *values])},
        "renameByName": {value: name for value, (name, _) in zip(values, queries, strict=True)},
    }
    options = {"showHeader": True, "sortBy": [{"displayName": queries[0][0], "desc": descending}]}
    overrides = [_override("byName", name, style) for name, style in columns.items()]
    return _panel("table", title, about, targets, options, {"noValue": empty}, overrides) | {
        "transformations": [
            {"id": "merge", "options": {}},
            {"id": "organize", "options": arrangement},
        ]
    }


def steps(lowest: str, limit: float, above: str) -> Json:
    levels = [{"color": lowest, "value": None}, {"color": above, "value": limit}]
    return {"thresholds": {"mode": "absolute", "steps": levels}}


def lay_out(rows: Iterable[tuple[int, list[Json]]]) -> Iterator[Json]:
    """Each row has a height, and its panels share its width."""
    top, number = 0, 0
    for height, panels in rows:
        width = _WIDTH // len(panels)
        for place, panel in enumerate(panels):
            number += 1
            position = {"x": place * width, "y": top, "w": width, "h": height}
            yield {"id": number, **panel, "gridPos": position}
        top += height


def _targets(queries: Sequence[Query], *, instant: bool = False) -> list[Json]:
    return [
        {"refId": ref, "expr": expr, "legendFormat": name, "instant": instant, "range": not instant}
        for ref, (name, expr) in zip(ascii_uppercase, queries, strict=False)
    ]


def _override(matcher: str, match: str, style: Json) -> Json:
    properties = [{"id": key, "value": value} for key, value in style.items()]
    return {"matcher": {"id": matcher, "options": match}, "properties": properties}


def _panel(
    kind: str,
    title: str,
    about: str,
    targets: list[Json],
    options: Json,
    field: Json,
    overrides: list[Json],
) -> Json:
    return {
        "type": kind,
        "title": title,
        "description": about,
        "datasource": SOURCE,
        "targets": targets,
        "options": options,
        "fieldConfig": {"defaults": field, "overrides": overrides},
    }


JOB, MODEL = 'job="$job"', 'model="$model"'
WINDOW, CLASS = 'window="$window"', 'class=~"$class"'
LINES = 8  # however many classes there are


class View(NamedTuple):
    """Queries about the chosen model."""

    segment: list[str]  # the labels that split its counts
    hit_rate: str  # what hits over labels is called

    def everywhere(self, name: str, *matchers: str) -> str:
        chosen = (f'{label}=~"${variable_name(label)}"' for label in self.segment)
        return selector(PREFIX + name, JOB, MODEL, *chosen, *matchers)

    def series(self, name: str, *matchers: str, at: str = "") -> str:
        return one_replica(self.everywhere(name, *matchers), at)

    def by(self, *more: str) -> str:
        return f"by ({', '.join([*self.segment, *more])})"

    def per_class(self, name: str, *matchers: str, at: str = "") -> str:
        return f"min {self.by('class')} ({self.series(name, *matchers, CLASS, at=at)})"

    def per_metric(self, combine: str, precision: str, recall: str, *matchers: str) -> str:
        tagged = (
            f"label_replace({self.series(name, WINDOW, CLASS, *matchers)}, "
            f'"metric", "{metric}", "", "")'
            for metric, name in (("precision", precision), ("recall", recall))
        )
        return f"{combine} {self.by('class', 'metric')} ({' or '.join(tagged)})"

    def bounds(self, at: str = "") -> str:
        """What each class's precision and recall are surely under, which ranks them."""
        series = self.series("figure_upper_bound", WINDOW, CLASS, at=at)
        return f"min {self.by('class', 'metric', 'kind')} ({series})"

    def figures(self) -> str:
        """The precision and recall to believe. Those that are not exact have a `kind`."""
        estimated = self.series("estimated_figure", WINDOW, CLASS)
        plain = self.per_metric("min", "precision", "recall")
        return (
            f"(min {self.by('class', 'metric', 'kind')} ({estimated}) "
            f"or ({plain} and {self.bounds()}))"
        )

    def worst(self, by: str = "") -> str:
        """The most surely bad. One that is unknown leads only by the most that it can be."""
        figures, bounds = self.figures(), self.bounds()
        # Of perfect figures, an exact one leads, so that every query picks the same kind.
        plain = self.per_metric("min", "precision", "recall")
        ranked = f"({bounds} < 1) or ({bounds} and {plain}) or ({bounds} + 1 and {figures})"
        return f"({figures} or {bounds}) and bottomk {by} (1, {ranked})"

    def accuracy(self, by: str) -> str:
        right, events = (self.series(f"window_{n}", WINDOW) for n in ("true_positives", "actual"))
        return f"sum {by} ({right}) / (sum {by} ({events}) > 0)"

    def legend(self, *first: str) -> str:
        return " ".join(f"{{{{{label}}}}}" for label in [*first, *self.segment])


def one_replica(series: str, at: str = "") -> str:
    """Replicas are full copies, so a sum would double. Reads one that is caught up, if any is."""
    backlog, kafka = (selector(PREFIX + name, JOB) + at for name in ("backlog", "kafka_up"))
    return f"{series}{at} and on (instance) bottomk(1, {backlog} - {kafka} or {backlog})"


def variable_name(label: str) -> str:
    """A `group_by` field may be called `datasource`."""
    return label if label == "version" else f"group_{label}"
