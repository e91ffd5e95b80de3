"""Where to read each partition from, given what was saved and what Kafka now holds."""

import logging
from collections import Counter
from collections.abc import Collection, Mapping
from typing import NamedTuple

from prmonitor._config.schema import Config
from prmonitor._sources.kafka.merge import PartitionOffset
from prmonitor._sources.kafka.protocol import (
    EARLIEST,
    LATEST,
    Client,
    Partition,
    TopicInfo,
    partitions_of,
)
from prmonitor._sources.kafka.settings import KAFKA

log = logging.getLogger(__name__)


class Placement(NamedTuple):
    starts: dict[Partition, int]
    ends: dict[Partition, int]
    skipped: Counter[str]  # by topic, offsets that were deleted unread


def first_time(config: Config, now: int) -> int:
    """EARLIEST, LATEST or the time from which to read a topic that is new to this daemon."""
    kafka = KAFKA.of(config)
    assert kafka
    if kafka.start == "latest":
        return LATEST
    if kafka.start == "earliest" or config.longest_span is None:
        return EARLIEST
    return max(now - config.longest_span - (config.join.wait if config.join else 0), 0)


def place(
    client: Client,
    topics: Mapping[str, TopicInfo],
    saved: Mapping[Partition, PartitionOffset],
    new_topics: Collection[str],
    new_from: int,
    *,
    out_of_range: bool,
) -> Placement:
    """A partition that appears in a known topic, or a recreated topic, is read from its start."""
    partitions = partitions_of(topics)
    firsts, ends = client.offsets(partitions, EARLIEST), client.offsets(partitions, LATEST)
    new = [partition for partition in partitions if partition[0] in new_topics]
    starts = firsts | _at_time(client, new, new_from, firsts, ends)
    skipped: Counter[str] = Counter()
    for partition in filter(saved.__contains__, partitions):
        topic, number = partition
        (old_id, offset), new_id = saved[partition], topics[topic].id
        where, comparable = f"{topic}[{number}]", bool(old_id and new_id)
        # An end offset can lag just after an election, so only a refused fetch proves it.
        past_end = out_of_range and offset > ends[partition]
        if old_id != new_id if comparable else past_end:
            log.warning("%s was recreated; reading it from its start", where)
        elif past_end:
            starts[partition] = ends[partition]
            log.warning("%s was cut back from offset %d to %d", where, offset, ends[partition])
        elif offset < firsts[partition]:
            gap = firsts[partition] - offset
            skipped[topic] += gap
            log.warning(
                "%s no longer holds offset %d: going on from %d, a gap of %d",
                *(where, offset, firsts[partition], gap),
            )
        else:
            starts[partition] = offset
    return Placement(starts, ends, skipped)


def _at_time(
    client: Client,
    partitions: list[Partition],
    time: int,
    firsts: dict[Partition, int],
    ends: dict[Partition, int],
) -> dict[Partition, int]:
    if time in (EARLIEST, LATEST):
        return {p: (firsts if time == EARLIEST else ends)[p] for p in partitions}
    found = client.offsets(partitions, time)
    # Where even time 0 finds nothing, records carry no times and none can be called too old.
    dated = client.offsets([p for p in partitions if found[p] < 0], 0)
    return found | {p: (ends if offset >= 0 else firsts)[p] for p, offset in dated.items()}
