"""Kafka through confluent-kafka."""

import logging
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from operator import itemgetter
from typing import Any

import numpy as np
from confluent_kafka import (
    Consumer,
    IsolationLevel,
    KafkaError,
    KafkaException,
    Message,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import AdminClient, OffsetSpec  # type: ignore[attr-defined]

from prmonitor._decode.messages import Messages
from prmonitor._errors import InputError
from prmonitor._sources.kafka import (
    BATCH,
    EARLIEST,
    LATEST,
    TIMEOUT,
    GroupRefused,
    Kafka,
    KafkaTrouble,
    OutOfRange,
    Partition,
    Records,
    TopicInfo,
    bad_credentials,
)

_NO_ID = "AAAAAAAAAAAAAAAAAAAAAA"
_BYTES_AT_ONCE = 16 * 2**20
_TUNING = {"isolation.level": "read_committed", "check.crcs": True, "fetch.queue.backoff.ms": 10}
_TUNING |= {"queued.min.messages": 3 * BATCH}
# Exact counts rest on these, so `options` cannot change them.
_FIXED = {"auto.offset.reset": "error", "enable.auto.commit": False, "enable.partition.eof": True}


def _connection_options(settings: Kafka) -> dict[str, Any]:
    options = {
        "bootstrap.servers": ",".join(settings.brokers),
        "client.id": "prmonitor",
        "allow.auto.create.topics": False,
        "security.protocol": settings.security_protocol,
        "ssl.ca.location": settings.tls and settings.tls.ca_file,
        "ssl.certificate.location": settings.tls and settings.tls.cert_file,
        "ssl.key.location": settings.tls and settings.tls.key_file,
        "sasl.mechanism": settings.sasl and settings.sasl.mechanism,
        "sasl.username": settings.sasl and settings.sasl.username,
        "sasl.password": settings.sasl and settings.sasl.password,
    }
    given = {k: v if isinstance(v, str) else ",".join(v) for k, v in settings.options.items()}
    return {key: value for key, value in options.items() if value is not None} | given


class ConfluentClient:
    def __init__(self, settings: Kafka, commits: bool) -> None:
        self._commits, self._group_refused, self._has_ids = commits, False, False
        self._errors: list[KafkaError] = []
        self._reading: dict[Partition, int] = {}
        self._topics: set[str] = set()
        self._at_once = 16  # until it is known how large messages are
        # Outages are reported only to error_cb; the library's own log repeats them without end.
        shared: dict[str, Any] = {"log_level": 0, "logger": logging.getLogger("librdkafka")}
        shared |= _connection_options(settings) | {"error_cb": self._errors.append}
        try:
            group = {"group.id": settings.group, "on_commit": self._note_commit}
            self._consumer = Consumer(group | _TUNING | shared | _FIXED)
            # Its own connections, so that a look-up does not queue behind a waiting fetch.
            self._admin = AdminClient(shared)
        except KafkaException as error:
            raise InputError(f"kafka: {error.args[0].str()}") from None

    def topics(self, names: Collection[str]) -> dict[str, TopicInfo]:
        with self._explained():
            # Asking for ids needs a controller, which librdkafka's mock cluster lacks. Waiting for
            # one also hides why a broker does not answer, so topics are first listed without ids.
            found = {} if self._has_ids else self._listed(names)
            if self._has_ids:
                found = self._described(names)
        self._errors.clear()
        return found

    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, int]:
        if not partitions:
            return {}
        specs: Any = OffsetSpec
        named = {EARLIEST: specs.earliest, LATEST: specs.latest}
        spec = named[at]() if at in named else specs.for_timestamp(at)
        with self._explained():
            answers = self._admin.list_offsets(
                {TopicPartition(*partition): spec for partition in partitions},
                isolation_level=IsolationLevel.READ_COMMITTED,
                request_timeout=TIMEOUT,
            )
            return {(p.topic, p.partition): a.result().offset for p, a in answers.items()}

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        new_topics = {topic for topic, _ in offsets} - self._topics
        with self._explained():
            # Left to find the leaders itself, the consumer often idles for a second first.
            for topic in new_topics:
                self._consumer.list_topics(topic, TIMEOUT)
            self._consumer.incremental_assign(_with_offsets(offsets))
        self._reading |= offsets
        self._topics |= new_topics

    def pause(self, partitions: Collection[Partition]) -> None:
        with self._explained():
            self._consumer.incremental_unassign([TopicPartition(*p) for p in partitions])
        for partition in partitions:
            del self._reading[partition]

    def poll(self, timeout: float) -> list[Records]:
        with self._explained():
            messages = self._consumer.consume(self._at_once, timeout)
        if size := max(map(len, messages[:: len(messages) // 8 + 1]), default=0):
            self._at_once = min(_BYTES_AT_ONCE // size + 1, BATCH)
        ends: dict[Partition, int] = {}
        errors = list(map(Message.error, messages))
        if any(errors):
            for at in reversed([at for at, error in enumerate(errors) if error is not None]):
                self._note(messages.pop(at), ends)
        if self._group_refused and self._commits:
            raise GroupRefused
        grouped = self._by_partition(messages)
        return [
            _records(partition, grouped.get(partition, []), ends.get(partition, 0))
            for partition in sorted((grouped.keys() | ends.keys()) & self._reading.keys())
        ]

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        with suppress(KafkaException):
            self._consumer.commit(offsets=_with_offsets(offsets), asynchronous=True)

    def close(self) -> None:
        self._consumer.close()

    def _note(self, event: Message, ends: dict[Partition, int]) -> None:
        """Handles an event that is no message: a partition's end, or an error."""
        error, partition = event.error(), (event.topic() or "", event.partition() or 0)
        assert error is not None
        if error.code() == KafkaError._PARTITION_EOF:
            ends.setdefault(partition, event.offset() or 0)
        elif error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            raise OutOfRange(error.str())
        elif error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            self._group_refused = True  # librdkafka looks for the group even if it is never used
        else:
            raise KafkaTrouble(error.str())

    def _note_commit(self, error: KafkaError | None, _: object) -> None:
        if error and error.code() == KafkaError.GROUP_AUTHORIZATION_FAILED:
            self._group_refused = True

    def _by_partition(self, messages: list[Message]) -> dict[Partition, list[Message]]:
        """Groups messages. They come in long runs from one partition, so only edges are read."""
        if not messages:
            return {}
        edges = np.zeros(len(messages) - 1, bool)
        if len(self._reading) > 1:
            numbers = np.fromiter(map(Message.partition, messages), np.int64, len(messages))
            edges |= numbers[1:] != numbers[:-1]
        if len(self._topics) > 1:
            topics = np.array(list(map(Message.topic, messages)), object)
            edges |= topics[1:] != topics[:-1]
        starts = [0, *(edges.nonzero()[0] + 1).tolist()]
        grouped: dict[Any, list[Message]] = {}
        for start, stop in zip(starts, [*starts[1:], len(messages)], strict=True):
            first = messages[start]
            grouped.setdefault((first.topic(), first.partition()), []).extend(messages[start:stop])
        return grouped

    def _listed(self, names: Collection[str]) -> dict[str, TopicInfo]:
        found = {}
        for name in names:
            cluster = self._admin.list_topics(name, TIMEOUT)
            topic, self._has_ids = cluster.topics[name], cluster.controller_id in cluster.brokers
            if topic.error is None:
                led = frozenset(p.id for p in topic.partitions.values() if p.leader >= 0)
                found[name] = TopicInfo("", led)
            elif topic.error.code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                raise KafkaTrouble(f"{name}: {topic.error.str()}")
        return found

    def _described(self, names: Collection[str]) -> dict[str, TopicInfo]:
        """Describes topics in one request, with ids spelled as Kafka's own tools spell them."""
        found = {}
        answers = self._admin.describe_topics(TopicCollection([*names]), request_timeout=TIMEOUT)
        for name, answer in answers.items():
            failure = answer.exception()
            if not failure or failure.args[0].code() != KafkaError.UNKNOWN_TOPIC_OR_PART:
                topic = answer.result()
                spelled = str(topic.topic_id).replace("+", "-").replace("/", "_")
                led = frozenset(p.id for p in topic.partitions if p.leader and p.leader.id >= 0)
                found[name] = TopicInfo("" if spelled == _NO_ID else spelled, led)
        return found

    @contextmanager
    def _explained(self) -> Iterator[None]:
        """Turns the library's errors into KafkaTrouble, with the most telling cause."""
        try:
            yield
        except KafkaException as failure:
            self._admin.poll(0)
            causes = [e for e in self._errors if e.code() != KafkaError._ALL_BROKERS_DOWN]
            for cause in causes:
                if cause.code() == KafkaError._AUTHENTICATION:
                    raise bad_credentials(cause.str()) from None
            vague = failure.args[0].code() in (KafkaError._TIMED_OUT, KafkaError._TRANSPORT)
            raise KafkaTrouble(
                (causes[-1] if causes and vague else failure.args[0]).str()
            ) from None


def _records(partition: Partition, messages: list[Any], end: int) -> Records:
    first, last = (messages[0].offset(), messages[-1].offset()) if messages else (0, -1)
    if last - first + 1 == len(messages):
        offsets = np.arange(first, last + 1)
    else:
        offsets = np.fromiter(map(Message.offset, messages), np.int64, len(messages))
    bodies = Messages(
        list(map(Message.value, messages)),
        times=lambda: _times(messages),
        keys=lambda: [message.key() for message in messages],
        headers=lambda: [message.headers() for message in messages],
    )
    return Records(partition, bodies, offsets, max(last + 1, end))


def _times(messages: list[Any]) -> Any:
    stamps = map(itemgetter(1), map(Message.timestamp, messages))
    return np.fromiter(stamps, np.int64, len(messages))


def _with_offsets(offsets: Mapping[Partition, int]) -> list[TopicPartition]:
    return [TopicPartition(*partition, offset) for partition, offset in offsets.items()]
