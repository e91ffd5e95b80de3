"""The Kafka source. Here are its section of the config, and what it needs of a client."""

from collections.abc import Collection, Mapping
from typing import Annotated, Literal, NamedTuple, Protocol

from msgspec import Meta

from prmonitor._config.events import Topic
from prmonitor._config.schema import Setting
from prmonitor._config.units import Duration, Section, Text
from prmonitor._decode.messages import Messages
from prmonitor._events.columns import Ints

EARLIEST, LATEST = -2, -1
TIMEOUT = 5  # seconds, for any one request
BATCH = 20_000

Partition = tuple[str, int]
Offsets = dict[Partition, int]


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


class TopicInfo(NamedTuple):
    id: str  # changes when the topic is recreated; empty on brokers before 2.8
    partitions: frozenset[int]  # those that have a leader


class Records(NamedTuple):
    """Consecutive committed messages of one partition. There may be none."""

    partition: Partition
    messages: Messages
    offsets: Ints
    position: int  # where reading goes on, past any transaction markers


class KafkaTrouble(Exception):
    """Kafka did not do what was asked. The message says why, in words for the log."""


class OutOfRange(KafkaTrouble):
    """A partition no longer holds the offset that was to be read next."""


class GroupRefused(KafkaTrouble):
    """The ACLs deny the consumer group. Only a client that was told to commit raises it."""


class KafkaClient(Protocol):
    """A connection, through `confluent` or `kafka_python`. After KafkaTrouble it must be closed."""

    def topics(self, names: Collection[str]) -> dict[str, TopicInfo]:
        """Describes those of the topics that exist."""

    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, int]:
        """Returns the offsets at EARLIEST, LATEST or a time; -1 where no message is that new."""

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        """Starts or resumes reading these partitions."""

    def pause(self, partitions: Collection[Partition]) -> None:
        """Stops reading these partitions, and drops what was fetched from them."""

    def poll(self, timeout: float) -> list[Records]:
        """Waits until BATCH messages have come or the time is up."""

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        """Tells the consumer group these offsets, for lag tools. It neither waits nor fails."""

    def close(self) -> None: ...


def bad_credentials(detail: object) -> KafkaTrouble:
    return KafkaTrouble(f"authentication failed; check the credentials and mechanism ({detail})")
