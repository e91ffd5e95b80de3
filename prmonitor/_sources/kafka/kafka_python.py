"""Kafka through kafka-python."""

import base64
import logging
import time
import uuid
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from importlib.util import find_spec
from typing import Any

import numpy as np
from kafka import KafkaAdminClient, KafkaConsumer, TopicPartition, errors
from kafka.structs import OffsetAndMetadata

from prmonitor._decode.messages import Messages
from prmonitor._errors import InputError
from prmonitor._sources.kafka import (
    BATCH,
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

_READ_COMMITTED = 1
_TUNING = {"isolation_level": "read_committed", "allow_auto_create_topics": False}
# Exact counts rest on these, so `options` cannot change them.
_FIXED = {"auto_offset_reset": "none", "enable_auto_commit": False}
_TIMEOUTS = (errors.KafkaTimeoutError, errors.RequestTimedOutError)
_REFUSED_LOGINS = (errors.SaslAuthenticationFailedError, errors.UnsupportedSaslMechanismError)


class _ConnectionFailures(logging.Handler):
    """Collects why connections failed. kafka-python only logs that, and raises a bare timeout."""

    def __init__(self) -> None:
        super().__init__()
        self.seen: list[Exception] = []

    def emit(self, record: logging.LogRecord) -> None:
        for cause in record.args or () if record.name == "kafka.net.manager" else ():
            if isinstance(cause, Exception) and not isinstance(cause, _TIMEOUTS):
                self.seen.append(cause)

    def explain(self, timeout: Exception) -> Exception:
        """Uses the causes of every attempt, since the deadline may have cut the last one short."""
        for cause in self.seen:
            if isinstance(cause, _REFUSED_LOGINS):
                return bad_credentials(cause)
        return KafkaTrouble("; ".join(sorted(set(map(str, self.seen or [timeout])))))


_FAILURES = _ConnectionFailures()
logging.getLogger("kafka").addHandler(_FAILURES)
logging.getLogger("kafka").propagate = False


class KafkaPythonClient:
    def __init__(self, settings: Kafka, commits: bool) -> None:
        self._options = _options(settings) | ({} if commits else {"group_id": None})
        self._group_refused = False
        if self._options["sasl_mechanism"] == "AWS_MSK_IAM" and not find_spec("botocore"):
            raise InputError("kafka: AWS_MSK_IAM needs botocore; in a clone: pip install '.[msk]'")
        self._positions: dict[Partition, int] = {}
        shared = {k: v for k, v in self._options.items() if k in KafkaAdminClient.DEFAULT_CONFIG}
        try:
            with _explained():
                # Its own connections, so that a look-up does not queue behind a waiting fetch.
                self._admin = KafkaAdminClient(**{"request_timeout_ms": TIMEOUT * 1000} | shared)
        except KafkaTrouble as trouble:
            # A broker hangs up once it refuses a login, and this library often sees only that.
            # It gives a hang-up the same type as any other failure to connect, and no code.
            if "SASL" in str(shared["security_protocol"]) and "socket disconnected" in str(trouble):
                raise bad_credentials("the broker hung up; or its TLS setting differs") from None
            raise

    @cached_property
    def _consumer(self) -> Any:
        return KafkaConsumer(**_TUNING | self._options | _FIXED)

    def topics(self, names: Collection[str]) -> dict[str, TopicInfo]:
        found = {}
        with _explained():
            for topic in self._admin.describe_topics(list(names)):
                if not topic["error_code"]:
                    led = (p["partition_index"] for p in topic["partitions"] if p["leader_id"] >= 0)
                    found[topic["name"]] = TopicInfo(_spell(topic.get("topic_id")), frozenset(led))
                elif topic["error_code"] != errors.UnknownTopicOrPartitionError.errno:
                    raise errors.for_code(topic["error_code"])(topic["name"])
        return found

    def offsets(self, partitions: Collection[Partition], at: int) -> dict[Partition, int]:
        with _explained():
            asked = {TopicPartition(*partition): at for partition in partitions}
            answers = self._admin.list_partition_offsets(asked, _READ_COMMITTED) if asked else {}
        return {(p.topic, p.partition): answer.offset for p, answer in answers.items()}

    def read_from(self, offsets: Mapping[Partition, int]) -> None:
        self._assign(self._positions | dict(offsets))

    def pause(self, partitions: Collection[Partition]) -> None:
        self._assign({p: at for p, at in self._positions.items() if p not in partitions})

    def poll(self, timeout: float) -> list[Records]:
        if self._group_refused:
            raise GroupRefused
        found = []
        with _explained():
            fetched = self._gather(time.monotonic() + timeout)
            for partition, before in self._positions.items():
                messages = fetched.get(TopicPartition(*partition), [])
                position = self._consumer.position(TopicPartition(*partition), timeout_ms=1000)
                position = max(position or before, messages[-1].offset + 1 if messages else 0)
                if position > before:
                    self._positions[partition] = position
                    found.append(_records(partition, messages, position))
        return found

    def commit(self, offsets: Mapping[Partition, int]) -> None:
        with suppress(errors.KafkaError):
            self._consumer.commit_async(
                {TopicPartition(*p): OffsetAndMetadata(at, "", -1) for p, at in offsets.items()},
                self._note_commit,
            )

    def close(self) -> None:
        with suppress(errors.KafkaError):
            if "_consumer" in vars(self):
                self._consumer.close(autocommit=False, timeout_ms=1000)
        self._admin.close()

    def _note_commit(self, _: object, answer: object) -> None:
        self._group_refused |= isinstance(answer, errors.GroupAuthorizationFailedError)

    def _gather(self, deadline: float) -> dict[Any, list[Any]]:
        """Polls until the batch is full, since the library returns at the first message."""
        fetched: dict[Any, list[Any]] = {}
        room = BATCH
        while room > 0 and (left := deadline - time.monotonic()) > 0:
            for partition, messages in self._consumer.poll(left * 1000, room).items():
                fetched.setdefault(partition, []).extend(messages)
                room -= len(messages)
        return fetched

    def _assign(self, positions: dict[Partition, int]) -> None:
        self._positions = positions
        with _explained():
            self._consumer.assign([TopicPartition(*partition) for partition in positions])
            for partition, offset in positions.items():
                self._consumer.seek(TopicPartition(*partition), offset)


@contextmanager
def _explained() -> Iterator[None]:
    _FAILURES.seen = []
    try:
        yield
    except errors.KafkaTimeoutError as timeout:
        raise _FAILURES.explain(timeout) from None
    except (errors.OffsetOutOfRangeError, errors.LogTruncationError) as error:
        raise OutOfRange(str(error)) from None
    except errors.GroupAuthorizationFailedError:
        raise GroupRefused from None
    except _REFUSED_LOGINS as error:
        raise bad_credentials(error) from None
    except errors.KafkaConfigurationError as error:
        raise InputError(f"kafka: {error}") from None
    except (errors.KafkaError, OSError) as error:
        raise KafkaTrouble(str(error)) from None


def _options(settings: Kafka) -> dict[str, Any]:
    options = {
        "bootstrap_servers": list(settings.brokers),
        "bootstrap_timeout_ms": TIMEOUT * 1000,
        "client_id": "prmonitor",
        "group_id": settings.group,
        "security_protocol": settings.security_protocol,
        "ssl_cafile": settings.tls and settings.tls.ca_file,
        "ssl_certfile": settings.tls and settings.tls.cert_file,
        "ssl_keyfile": settings.tls and settings.tls.key_file,
        "sasl_mechanism": settings.sasl and settings.sasl.mechanism,
        "sasl_plain_username": settings.sasl and settings.sasl.username,
        "sasl_plain_password": settings.sasl and settings.sasl.password,
    }
    return options | {key: _typed(key, value) for key, value in settings.options.items()}


def _typed(key: str, value: str | list[str]) -> Any:
    """Converts an option's text to the type of its default, which kafka-python needs."""
    if key not in KafkaConsumer.DEFAULT_CONFIG:
        raise InputError(f"kafka.options: kafka-python has no option {key}")
    default = KafkaConsumer.DEFAULT_CONFIG[key]
    try:
        if key == "api_version":
            return tuple(map(int, value.split(".") if isinstance(value, str) else value))
        if isinstance(default, bool):
            return {"true": True, "false": False}[str(value).lower()]
        return int(str(value)) if isinstance(default, int | float) else value
    except (KeyError, ValueError):
        raise InputError(f"kafka.options: {key} cannot be {value!r}") from None


def _records(partition: Partition, records: list[Any], position: int) -> Records:
    messages = Messages(
        [record.value for record in records],
        times=lambda: [record.timestamp for record in records],
        keys=lambda: [record.key for record in records],
        headers=lambda: [record.headers for record in records],
    )
    return Records(partition, messages, np.array([r.offset for r in records], np.int64), position)


def _spell(topic_id: object) -> str:
    """Spells a topic id as Kafka's own tools do."""
    raw = uuid.UUID(str(topic_id)).bytes if topic_id else b""
    return base64.urlsafe_b64encode(raw).decode().rstrip("=") if any(raw) else ""
