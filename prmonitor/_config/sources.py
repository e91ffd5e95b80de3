"""Where the daemon reads from."""

import re
from typing import Annotated, Literal

from msgspec import Meta

from prmonitor._config.events import Events, Topic
from prmonitor._config.section import Section, Text
from prmonitor._config.units import Duration
from prmonitor._events.time import SECOND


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
    merge_wait: Duration = Duration(250)
    tls: KafkaTls | None = None
    sasl: Sasl | None = None
    options: dict[str, str | list[str]] = {}

    def __post_init__(self) -> None:
        if len({topic.name for topic in self.topics}) < len(self.topics):
            raise ValueError("a topic is listed twice")

    @property
    def security_protocol(self) -> str:
        return ("SASL_" if self.sasl else "") + ("SSL" if self.tls else "PLAINTEXT")


class Sql(Events, frozen=True, kw_only=True):
    name: Text
    url: Text
    cursor: Text
    table: Text | None = None
    query: Text | None = None
    every: Duration = Duration(30 * SECOND)
    overlap: Text | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.overlaps()
        if (self.table is None) == (self.query is None):
            raise ValueError("give `table` or `query`, and not both")
        if self.every < 100:
            raise ValueError("every must be at least 100ms")

    def overlaps(self) -> tuple[int | None, int | None]:
        """As a duration, or as a number in the cursor's own units. Neither, if it is not set."""
        if self.overlap is None or re.fullmatch("[0-9]{1,18}", self.overlap):
            return None, None if self.overlap is None else int(self.overlap)
        return Duration.parse(self.overlap), None
