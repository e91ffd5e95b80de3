"""A day or a week: each model's worst classes, its incidents and its label coverage."""

from collections.abc import Callable, Iterator
from typing import Literal

from prmonitor._alerts.incidents import Incident
from prmonitor._config.schema import Config
from prmonitor._events.batch import Segment
from prmonitor._events.time import DAY, rfc3339
from prmonitor._pipeline.snapshot import Snapshot
from prmonitor._stats.figures import Figure, Figures
from prmonitor._stats.metrics import METRICS, PREDICTED

Every = Literal["daily", "weekly"]
_A_MONDAY = 4 * DAY
_MOST_LISTED = 3  # of a model's classes, and of its incidents


def last_period(every: Every, now: int) -> tuple[int, int]:
    """The last whole UTC day, or week from Monday."""
    length = DAY if every == "daily" else 7 * DAY
    end = now - (now - _A_MONDAY) % length
    return end - length, end


class _ModelPeriod:
    """The segments of one model that had events in a period."""

    def __init__(self, snapshot: Snapshot, name: str) -> None:
        self.figures: dict[Segment, Figures] = {}
        self.labelled = self.predictions = 0
        if model := snapshot.models.get(name):
            window = model.figures(snapshot.config.windows[0])
            for segment in model.index.ids:
                plain = window.metrics(segment)
                labelled = int(plain.counts[PREDICTED].sum())
                made = int(window.inference.predictions(segment).sum()) if model.predictions else 0
                if made or plain.events:
                    self.figures[segment] = window.decided(segment)
                    self.labelled += labelled
                    self.predictions += max(made, labelled)

    @property
    def rank(self) -> tuple[float, float]:
        return min((each.rank for each in self.figures.values()), default=(2, 2))

    @property
    def coverage(self) -> str:
        return f"{self.labelled / max(self.predictions, 1):.1%}"

    def worst(self) -> list[tuple[Segment, Figure]]:
        """Each class by its worse figure, most surely bad first. Perfect ones are left out."""
        found = []
        for segment, figures in self.figures.items():
            ranks = figures.ranking.argsort().reshape(figures.kind.shape)
            for place in figures.order[:_MOST_LISTED]:
                metric = int(ranks[:, place].argmin())
                figure = figures.at(metric, place)
                if figure.kind == "unknown" or figure.value not in (None, 1):
                    found.append((figures.bound[metric, place], segment, figure))
        found.sort(key=lambda each: each[0])
        return [(segment, figure) for _, segment, figure in found[:_MOST_LISTED]]

    def same(self, segment: Segment, figure: Figure) -> str:
        """That figure in this period. A version that it lacks is compared with its busiest."""
        peers = (each for each in self.figures if each.groups == segment.groups)
        own = max(peers, key=lambda s: (s == segment, self.figures[s].plain.events), default=None)
        if own is None or figure.name not in (figures := self.figures[own]).names:
            return "none"
        value = _value(figures.at(METRICS.index(figure.metric), figures.names.index(figure.name)))
        return value if own == segment else f"{value} in {own}"


def digest_title(every: Every, start: int, end: int) -> str:
    days = dict.fromkeys(rfc3339(time)[:10] for time in (start, end - DAY))
    return f"{every.capitalize()} digest: {' to '.join(days)} (UTC)"


def digest_lines(
    period: Snapshot, before: Snapshot, wanted: Callable[[str], bool], incidents: list[Incident]
) -> list[str]:
    """Of the wanted models, worst first."""
    names = {*period.models, *before.models, *(each.model for each in incidents)}
    sections = []
    for name in filter(wanted, names):
        now, then = _ModelPeriod(period, name), _ModelPeriod(before, name)
        own = [each for each in incidents if each.model == name]
        if now.figures or then.figures or own:
            heading = _heading(name, now, then, period.config) if name else "Sources:"
            lines = [heading, *_worst_lines(now, then), *_incident_lines(own)]
            sections.append((now.rank, name, lines))
    return [line for *_, lines in sorted(sections) for line in lines] or ["There were no events."]


def _heading(name: str, now: _ModelPeriod, then: _ModelPeriod, config: Config) -> str:
    if not now.figures:
        return f"{name}: no events."
    unit = "predicted classes" if config.multilabel else "predictions"
    join = config.join_of(name)
    if join and (join.assume_correct or join.default_label is not None):
        unit += ", counting assumed labels"
    was = f" (before: {then.coverage})" if then.figures else ""
    return f"{name}: label coverage is {now.coverage} of {now.predictions:,} {unit}{was}."


def _worst_lines(now: _ModelPeriod, then: _ModelPeriod) -> Iterator[str]:
    for segment, figure in (worst := now.worst()):
        where = f" in {segment}" if segment.version or segment.groups else ""
        weighted = "" if now.figures[segment].plain.weights is None else "weighted "
        subject = f"{weighted}{figure.metric} of {figure.name}{where}"
        yield f"• {subject} is {_value(figure)} (before: {then.same(segment, figure)})"
    if now.figures and not worst:
        yield "• No error is known."


def _incident_lines(incidents: list[Incident]) -> Iterator[str]:
    """Those that are open come first, and then the newest."""
    ordered = sorted(incidents, key=lambda each: (each.resolved_at is not None, -each.started_at))
    for each in ordered[:_MOST_LISTED]:
        yield f"• {'Open' if each.resolved_at is None else 'Ended'} incident: {each.message}"
    if len(ordered) > _MOST_LISTED:
        yield f"• {len(ordered):,} incidents in all."
    elif not ordered:
        yield "• No incidents."


def _value(figure: Figure) -> str:
    if figure.value is None:
        return "unknown" if figure.kind == "unknown" else "none"
    # A class with errors never looks perfect.
    number = (
        f"{min(figure.value, 0.999):.3f}" if 0.995 <= figure.value < 1 else f"{figure.value:.2f}"
    )
    if figure.kind == "judged":
        return f"{number} in the judge's view"
    return number if figure.kind == "exact" else f"an estimated {number}"
