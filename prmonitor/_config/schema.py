"""Every key of the config file, with its default."""

from typing import Annotated, Literal

from msgspec import Meta, field

from prmonitor._config.events import Events, Topic
from prmonitor._config.section import Positive, Section, Share, Text, check_url
from prmonitor._config.units import DAY, HOUR, MINUTE, SECOND, Duration, Instant, WindowSpec


class KafkaTls(Section, frozen=True):
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None


class Sasl(Section, frozen=True):
    username: Text
    password: Text
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"


class Kafka(Section, frozen=True):
    brokers: Annotated[tuple[Text, ...], Meta(min_length=1)] = ("localhost:9092",)
    topics: Annotated[tuple[Topic, ...], Meta(min_length=1)] = (Topic(name="predictions"),)
    client: Literal["confluent", "kafka-python"] = "confluent"
    start: Literal["earliest", "latest", "window"] = "window"
    group: Text = "prmonitor"
    tls: KafkaTls | None = None
    sasl: Sasl | None = None
    options: dict[str, str | list[str]] = {}

    def __post_init__(self) -> None:
        if len({topic.name for topic in self.topics}) < len(self.topics):
            raise ValueError("a topic is listed twice")

    @property
    def security_protocol(self) -> str:
        return ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")


class Floor(Section, frozen=True):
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


class Ceiling(Section, frozen=True):
    window: WindowSpec | None = None


class Alerts(Section, frozen=True):
    floor: Floor | None = None
    drop: Drop | None = Drop()
    ceiling: Ceiling | None = None
    ignore: tuple[Text, ...] = ()
    step: Duration = Duration(10 * SECOND)
    retire_version_after: Duration = Duration(HOUR)
    retire_after: Duration = Duration(2 * DAY)

    def __post_init__(self) -> None:
        if not SECOND <= self.step <= DAY:
            raise ValueError("step must be between 1s and 1d")
        if min(self.retire_after, self.retire_version_after) < self.step:
            raise ValueError("retire_after and retire_version_after must be at least one step")
        if self.ceiling and not self.floor:
            raise ValueError("the ceiling rule needs a floor to compare with")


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


class Limits(Section, frozen=True):
    message_bytes: Positive = 16 * 2**20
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
    forget_after: Duration = Duration(7 * DAY)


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


class Metrics(Section, frozen=True):
    intervals: bool = False
    confusions: Annotated[int, Meta(ge=0)] = 20


class State(Section, frozen=True):
    dir: Text | None = None
    checkpoint_every: Duration = Duration(5 * SECOND)


class Log(Section, frozen=True):
    format: Literal["text", "json"] = "text"
    level: Literal["debug", "info", "warning", "error"] = "info"


class Config(Section, frozen=True):
    kafka: Kafka | None = None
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
