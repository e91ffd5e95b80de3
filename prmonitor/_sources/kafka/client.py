"""What the source needs of a Kafka client. `confluent` and `kafka_python` each provide it."""

from collections.abc import Collection, Mapping
from typing import NamedTuple, Protocol

from prmonitor._decode.messages import Messages
from prmonitor._events.columns import Ints

EARLIEST, LATEST = -2, -1
TIMEOUT = 5  # seconds, for any one request
BATCH = 20_000

Partition = tuple[str, int]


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
    """A connection to the brokers. Any method may raise KafkaTrouble; it must then be closed."""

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


def partitions_of(topics: Mapping[str, TopicInfo]) -> list[Partition]:
    return [(name, number) for name, topic in topics.items() for number in sorted(topic.partitions)]


def bad_credentials(detail: object) -> KafkaTrouble:
    return KafkaTrouble(f"authentication failed; check the credentials and mechanism ({detail})")
