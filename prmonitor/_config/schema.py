"""The config file's sections, and the checks that span them."""

from typing import Annotated, Literal

from msgspec import Meta

from prmonitor._config.alerts import Alerts
from prmonitor._config.daemon import Alertmanager, Http, Log, Metrics, State
from prmonitor._config.events import Events
from prmonitor._config.limits import Limits
from prmonitor._config.section import Section, Text
from prmonitor._config.sources import Kafka, Sql
from prmonitor._config.units import Duration, WindowSpec
from prmonitor._events.time import DAY, MINUTE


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


class Config(Section, frozen=True):
    kafka: Kafka | None = None
    sql: tuple[Sql, ...] = ()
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
        if len({source.name for source in self.sql}) < len(self.sql):
            raise ValueError("two of the `sql` sources have the same name")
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
        return self.events, *(self.kafka.topics if self.kafka else ()), *self.sql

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
