"""The newest messages of a topic, for `prmonitor check`."""

import time
from contextlib import closing

from prmonitor._errors import InputError
from prmonitor._sources.kafka.client import connect
from prmonitor._sources.kafka.protocol import (
    EARLIEST,
    LATEST,
    TIMEOUT,
    KafkaTrouble,
    Records,
    partitions_of,
)
from prmonitor._sources.kafka.settings import Kafka


def last_messages(settings: Kafka, topic: str, count: int) -> list[Records]:
    """About `count` from each partition. Raises InputError if Kafka or the topic is not there."""
    try:
        with closing(connect(settings)) as client:
            partitions = partitions_of(client.topics([topic]))
            if not partitions:
                raise InputError(f"the topic {topic} does not exist")
            firsts, ends = client.offsets(partitions, EARLIEST), client.offsets(partitions, LATEST)
            unread = {p: max(firsts[p], ends[p] - count) for p in partitions if ends[p] > firsts[p]}
            found: list[Records] = []
            deadline = time.monotonic() + TIMEOUT
            if unread:
                client.read_from(unread)
            while unread and time.monotonic() < deadline:
                for records in client.poll(0.1):
                    if records.partition in unread and len(records.offsets):
                        found.append(records)
                    if records.position >= ends[records.partition]:
                        unread.pop(records.partition, None)
            return found
    except KafkaTrouble as trouble:
        raise InputError(f"cannot read {topic} from Kafka: {trouble}") from None
