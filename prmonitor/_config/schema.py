"""The config file's sections, and the checks that span them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Annotated, Any, Generic, Literal, NamedTuple, TypeVar

from msgspec import UNSET, Meta, UnsetType, field
from msgspec.structs import replace

from prmonitor._config.events import Events, Topic
from prmonitor._config.units import (
    Address,
    Duration,
    Instant,
    Positive,
    Section,
    Share,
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
        return replace(section, declared=section.declared | {self.key: value})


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


class Alertmanager(Section, frozen=True):
    urls: Annotated[tuple[Text, ...], Meta(min_length=1)]
    token: Text | None = None
    ca_file: Text | None = None
    replica: Text | None = None
    labels: dict[Annotated[str, Meta(pattern="^[a-zA-Z_][a-zA-Z0-9_]*$")], Text] = {}
    resend_every: Duration = Duration(MINUTE)

    def __post_init__(self) -> None:
        for url in map(check_url, self.urls):
            if url.username and self.token:
                raise ValueError("give a token or credentials in the URL, not both")
        if self.resend_every < SECOND:
            raise ValueError("resend_every must be at least 1s")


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

    def __post_init__(self) -> None:
        Address.parse(self.listen)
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


class State(Section, frozen=True):
    dir: Text | None = None
    checkpoint_every: Duration = Duration(5 * SECOND)


class Log(Section, frozen=True):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class Floor(Section, frozen=True):
    short = "value"

    value: Share = 0.0
    classes: dict[str, Share] = {}
    window: WindowSpec | None = None
    confidence: Annotated[float, Meta(ge=0, lt=1)] = 0.999
    for_: Duration = field(default=Duration(0), name="for")

    def __post_init__(self) -> None:
        if not self.value and not self.classes:
            raise ValueError("a floor needs a `value` above 0, or `classes`")

    def of(self, name: str) -> float:
        return self.classes.get(name, self.value)


class Accept(Section, frozen=True):
    since: Instant
    classes: tuple[Text, ...] = ()


class Drop(Section, frozen=True):
    tolerance: Share = 0.03
    false_alarm_every: Duration = Duration(30 * DAY)
    reference: Text | None = None
    accept: tuple[Accept, ...] = ()

    def __post_init__(self) -> None:
        if self.false_alarm_every < MINUTE:
            raise ValueError("false_alarm_every must be at least 1m")


class Mix(Section, frozen=True):
    severity: Literal["info", "warning", "critical"] = "info"


class Segments(Section, frozen=True):
    tolerance: Share = 0.03


class Estimates(Section, frozen=True):
    tolerance: Share = 0.03


class Ceiling(Section, frozen=True):
    window: WindowSpec | None = None


class Alerts(Extensible, frozen=True):
    floor: Floor | None = None
    drop: Drop | None = Drop()
    mix: Mix | None = Mix()
    segment: Segments | UnsetType | None = UNSET  # on if there are attributes
    ceiling: Ceiling | None = None
    estimate: Estimates | UnsetType | None = UNSET  # on if `score` is mapped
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
        if self.ceiling and not self.floor:
            raise ValueError("the ceiling rule needs a floor to compare with")


class Join(Section, frozen=True):
    wait: Duration = Duration(7 * DAY)
    place_at: Literal["prediction", "label"] = "prediction"
    default_label: Text | None = None
    idle_after: Duration = Duration(MINUTE)


class Dedupe(Section, frozen=True):
    within: Duration = Duration(DAY)


class Model(Section, frozen=True):
    classes: tuple[Text, ...] = ()
    alerts: Alerts = Alerts()


class Extras(NamedTuple):
    """What any source reads besides the classes."""

    scores: bool  # mapped, or kept from `threshold`, `argmax` or `tensor()`
    mapped_scores: bool
    weights: bool
    attributes: tuple[str, ...]
    examples: bool


class Config(Extensible, frozen=True):
    events: Events = Events()
    classes: tuple[Text, ...] = ()
    windows: Annotated[tuple[WindowSpec, ...], Meta(min_length=1, max_length=16)] = (
        WindowSpec("5m"),
        WindowSpec("1h"),
        WindowSpec("24h"),
    )
    alerts: Alerts = Alerts()
    alertmanager: Alertmanager | None = None
    join: Join | None = None
    dedupe: Dedupe | None = None
    unlabelled: Literal["reject", "keep"] = "reject"  # events, where there is no join
    models: dict[str, Model] = {}
    limits: Limits = Limits()
    http: Http = Http()
    metrics: Metrics = Metrics()
    state: State = State()
    log: Log = Log()

    def __post_init__(self) -> None:
        if len(set(self.windows)) < len(self.windows):
            raise ValueError("two of the `windows` have the same length")
        for alerts in (self.alerts, *(model.alerts for model in self.models.values())):
            if alerts.ceiling and not self.join:
                raise ValueError("the ceiling rule needs `join`, which lets in unlabelled events")
            for rule in (alerts.floor, alerts.ceiling):
                if rule and rule.window and rule.window not in self.windows:
                    names = ", ".join(window.name for window in self.windows)
                    raise ValueError(
                        f"an alert's window, {rule.window.name}, is not one of `windows` ({names})"
                    )

    def model(self, name: str) -> Model:
        return self.models.get(name) or Model(self.classes, self.alerts)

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
        )

    @property
    def counts_unlabelled(self) -> bool:
        return bool(self.join) or self.unlabelled == "keep"

    @property
    def references(self) -> list[str]:
        drops = (alerts.drop for alerts in (self.alerts, *(m.alerts for m in self.models.values())))
        return list(dict.fromkeys(drop.reference for drop in drops if drop and drop.reference))

    @property
    def middle_window(self) -> WindowSpec:
        ordered = sorted(self.windows, key=lambda window: (window.by_events, window.length))
        return ordered[len(ordered) // 2]

    @property
    def longest_span(self) -> int | None:
        """The length of the longest time window, if there is one."""
        return max((w.length for w in self.windows if not w.by_events), default=None)

    def warnings(self) -> list[str]:
        join, span = self.join, self.longest_span
        if join and span and join.wait > span and join.place_at == "prediction":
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
