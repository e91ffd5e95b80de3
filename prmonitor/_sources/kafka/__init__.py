"""The Kafka source, and here its section of the config."""

from typing import Annotated, Literal

from msgspec import Meta

from prmonitor._config.events import Topic
from prmonitor._config.schema import Setting
from prmonitor._config.units import Duration, Section, Text


class KafkaTls(Section, frozen=True):
    ca_file: Text | None = None
    cert_file: Text | None = None
    key_file: Text | None = None


class Sasl(Section, frozen=True):
    username: Text
    password: Text
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "PLAIN"


class Kafka(Section, frozen=True):
    implied = {"topics": ["predictions"]}

    brokers: Annotated[tuple[Text, ...], Meta(min_length=1)] = ("localhost:9092",)
    topics: Annotated[tuple[Topic, ...], Meta(min_length=1)] = ()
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


KAFKA: Setting[Kafka | None] = Setting("kafka", Kafka | None, None)
