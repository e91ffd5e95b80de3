"""The config file's sections, and the checks that span them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import Meta, structs

from prmonitor._config.events import Events, Topic
from prmonitor._config.units import (
    Address,
    Duration,
    Positive,
    Section,
    Text,
    WindowSpec,
    check_url,
)
from prmonitor._events.time import DAY, HOUR, MINUTE, SECOND

_T = TypeVar("_T")
_E = TypeVar("_E", bound="Extensible")


class Extensible(Section, frozen=True, kw_only=True):
    """A section that also holds the keys which sources, rules or notifiers declare."""

    declared: dict[str, Any] = {}  # filled by the loader, and read through a `Setting`

    def by_key(self) -> dict[str, object]:
        own = structs.asdict(self)
        return {**own.pop("declared"), **own}


@dataclass(frozen=True)
class Setting(Generic[_T]):
    """A key that a source, a rule or a notifier declares in its own file."""

    key: str
    shape: object  # the type of its value
    default: _T

    def of(self, section: Extensible) -> _T:
        value: _T = section.declared.get(self.key, self.default)
        return value

    def replaced(self, section: _E, value: _T) -> _E:
        return structs.replace(section, declared=section.declared | {self.key: value})


class Limits(Section, frozen=True):
    message_bytes: Positive = 16 * 2**20
    message_events: Positive = 100_000
    request_bytes: Positive = 64 * 2**20
    nesting: Annotated[int, Meta(ge=1, le=500)] = 100
    name_length: Positive = 1024
    count: Annotated[int, Meta(ge=1, le=10**12)] = 10**9
    future: Duration = Duration(MINUTE)
    classes: Positive = 10_000
    models: Positive = 1000
    groups: Positive = 2000
    series: Positive = 100_000
    confusion_cells: Positive = 4096
    score_cells: Annotated[int, Meta(ge=1024)] = 16_384
    forget_after: Duration = Duration(7 * DAY)

    @property
    def message_parts(self) -> int:
        """The lists and objects that one message may hold. Each takes up to 250 bytes when read."""
        return 10 * max(self.message_events, 100_000)


class ServerTls(Section, frozen=True):
    cert_file: Text
    key_file: Text


class BasicAuth(Section, frozen=True):
    username: Text
    password: Text


class Http(Section, frozen=True):
    listen: Text = "127.0.0.1:10867"
    tls: ServerTls | None = None
    token: Text | None = None
    basic_auth: BasicAuth | None = None
    allow_unauthenticated_writes: bool = False
    ingest: bool = True
    external_url: Text | None = None
    hosts: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        Address.parse(self.listen)
        if not all(re.fullmatch(r"[\w.-]+", host, re.ASCII) for host in self.hosts):
            raise ValueError("hosts are names such as prmonitor.example.com, with no port")
        if self.external_url and (
            check_url(self.external_url).username or "{" in self.external_url
        ):
            raise ValueError("external_url goes into notifications: no credentials, and no braces")

    def links(self, alert_name: str, incident: str | None = None) -> dict[str, str]:
        """The annotations that lead from a notification back to the daemon."""
        if not self.external_url:
            return {}
        base = self.external_url.rstrip("/")
        page = {"incident_url": f"{base}/#incident={incident}"} if incident else {}
        return page | {"runbook_url": f"{base}/runbook#{alert_name.lower()}"}


class Metrics(Section, frozen=True):
    intervals: bool = False
    confusions: Annotated[int, Meta(ge=0)] = 20
    estimates: Annotated[int, Meta(ge=0)] = 200


class StateSettings(Section, frozen=True):
    dir: Text = "prmonitor-data"
    checkpoint_every: Duration = Duration(5 * SECOND)


class HistorySettings(Section, frozen=True):
    keep: Duration = Duration(400 * DAY)

    def __post_init__(self) -> None:
        if self.keep < DAY:
            raise ValueError("keep must be at least 1d")


class Log(Section, frozen=True):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class Alerts(Extensible, frozen=True):
    notify: Literal["alerts", "incidents"] = "alerts"
    example_url: Text | None = None
    ignore: tuple[Text, ...] = ()
    step: Duration = Duration(10 * SECOND)
    late_after: Duration = Duration(DAY)
    retire_version_after: Duration = Duration(HOUR)
    retire_after: Duration = Duration(2 * DAY)

    def __post_init__(self) -> None:
        if not SECOND <= self.step <= DAY:
            raise ValueError("step must be between 1s and 1d")
        if min(self.retire_after, self.retire_version_after) < self.step:
            raise ValueError("retire_after and retire_version_after must be at least one step")
        if self.example_url and not re.match(r"https?://[^/{]+/.*\{id\}", self.example_url):
            raise ValueError("example_url must look like https://tickets.example.com/{id}")


class JoinSettings(Section, frozen=True):
    wait: Duration = Duration(7 * DAY)
    place_at: Literal["prediction", "label"] = "prediction"
    default_label: Text | None = None
    idle_after: Duration = Duration(MINUTE)
    assume_correct: bool = False

    def __post_init__(self) -> None:
        if self.assume_correct and self.default_label is not None:
            raise ValueError("choose one of assume_correct and default_label")


class Dedupe(Section, frozen=True):
    within: Duration = Duration(DAY)


class ModelSettings(Section, frozen=True):
    classes: tuple[Text, ...] = ()
    alerts: Alerts = Alerts()
    aliases: dict[str, Text] = {}
    join: JoinSettings | None = None  # already laid over the shared one


class Extras(NamedTuple):
    """What any source reads besides the classes."""

    scores: bool  # mapped, or kept from `threshold`, `argmax` or `tensor()`
    mapped_scores: bool
    weights: bool
    attributes: tuple[str, ...]
    examples: bool
    judge: bool = False


class Config(Extensible, frozen=True):
    events: Events = Events()
    classes: tuple[Text, ...] = ()
    windows: Annotated[tuple[WindowSpec, ...], Meta(min_length=1, max_length=16)] = ()
    alerts: Alerts = Alerts()
    join: JoinSettings | None = None
    dedupe: Dedupe | None = None
    unlabelled: Literal["reject", "keep"] = "reject"  # events, where there is no join
    models: dict[str, ModelSettings] = {}
    limits: Limits = Limits()
    http: Http = Http()
    metrics: Metrics = Metrics()
    state: StateSettings | None = StateSettings()
    history: HistorySettings | None = HistorySettings()
    log: Log = Log()

    def __post_init__(self) -> None:
        if not self.windows:
            windows = [WindowSpec("5m"), WindowSpec("1h"), WindowSpec("24h")]
            if self.longest_wait > DAY:
                windows.append(WindowSpec(str(self.longest_wait), for_wait=True))
            structs.force_setattr(self, "windows", tuple(windows))
        if len(set(self.windows)) < len(self.windows):
            raise ValueError("two of the `windows` have the same length")

    def check_window(self, window: WindowSpec | None) -> None:
        if window and window not in self.windows:
            names = ", ".join(each.name for each in self.windows)
            raise ValueError(f"an alert's window, {window.name}, is not one of `windows` ({names})")

    @property
    def alert_sections(self) -> list[Alerts]:
        """The shared one, and each model's own."""
        return [self.alerts, *(model.alerts for model in self.models.values())]

    def model(self, name: str) -> ModelSettings:
        return self.models.get(name) or ModelSettings(self.classes, self.alerts)

    def join_of(self, model: str) -> JoinSettings | None:
        own = self.models.get(model)
        return self.join and ((own and own.join) or self.join)

    @property
    def joins(self) -> list[JoinSettings]:
        """The shared one, and each model's own."""
        own = (model.join for model in self.models.values() if model.join)
        return [self.join, *own] if self.join else []

    @property
    def longest_wait(self) -> Duration:
        return max((join.wait for join in self.joins), default=Duration(0))

    @property
    def mappings(self) -> tuple[Events, ...]:
        """That of posts, and of each topic and table."""
        declared = (section for _, section in sections(self.declared))
        return self.events, *(section for section in declared if isinstance(section, Events))

    @property
    def topics(self) -> list[Topic]:
        return [events for events in self.mappings if isinstance(events, Topic)]

    @property
    def multilabel(self) -> bool:
        return any(events.multilabel for events in self.mappings)

    @property
    def extras(self) -> Extras:
        sources = self.mappings
        mapped = {field.name for events in sources for field in events.extra_fields()}
        kept = any(e.threshold is not None or "prediction" in e.vector_fields() for e in sources)
        return Extras(
            scores="score" in mapped or kept,
            mapped_scores="score" in mapped,
            weights="weight" in mapped,
            attributes=tuple(dict.fromkeys(n for e in sources for n in e.attribute_names())),
            examples=any(events.examples for events in sources),
            judge="judge" in mapped,
        )

    @property
    def counts_unlabelled(self) -> bool:
        return bool(self.join) or self.unlabelled == "keep"

    @property
    def middle_window(self) -> WindowSpec:
        own = (window for window in self.windows if not window.for_wait)
        ordered = sorted(own, key=lambda window: (window.by_events, window.length))
        return ordered[len(ordered) // 2]

    @property
    def longest_window(self) -> WindowSpec:
        """One of time, if there is any."""
        return max(self.windows, key=lambda window: (not window.by_events, window.length))

    @property
    def longest_span(self) -> int | None:
        """The length of the longest time window, if there is one."""
        return max((w.length for w in self.windows if not w.by_events), default=None)

    def warnings(self) -> list[str]:
        placed = (join for join in self.joins if join.place_at == "prediction")
        join, span = max(placed, key=lambda each: each.wait, default=None), self.longest_span
        if join and span and join.wait > span:
            return [
                f"join.wait ({join.wait}) outlasts the longest window ({Duration(span)}): a label "
                "that trails the fastest ones by more than that misses every window. Add a longer "
                "window, or set join.place_at: label."
            ]
        return []


def sections(value: object, path: str = "") -> Iterator[tuple[str, Section]]:
    """Every section within a value, each with its path, such as `kafka.topics[0].`."""
    if isinstance(value, Section):
        yield path, value
        for name in value.__struct_fields__:
            yield from sections(
                getattr(value, name), path if name == "declared" else f"{path}{name}."
            )
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from sections(item, f"{path}{key}.")
    elif isinstance(value, tuple):
        for index, item in enumerate(value):
            yield from sections(item, f"{path[:-1]}[{index}].")
