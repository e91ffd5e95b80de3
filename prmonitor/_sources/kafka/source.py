"""The Kafka source, which reads every partition of its topics through outages and changes."""

import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

from prmonitor._clock import Throttle, wall_time
from prmonitor._config.schema import Config, Setting
from prmonitor._decode.build import Decoded, matches_ids
from prmonitor._decode.decoder import Decoder, cuts_by_size, decode_in_pieces
from prmonitor._decode.messages import Unavailable
from prmonitor._events.batch import Batch
from prmonitor._events.columns import Ints
from prmonitor._exports import Family, Point, counters, gauges
from prmonitor._sources.kafka import (
    BATCH,
    EARLIEST,
    KAFKA,
    LATEST,
    TIMEOUT,
    GroupRefused,
    Kafka,
    KafkaClient,
    KafkaTrouble,
    Offsets,
    OutOfRange,
    Partition,
    Records,
    TopicInfo,
)
from prmonitor._sources.kafka.merge import Fetch, PartitionMerger, PartitionOffset, Released
from prmonitor._sources.source import Delivery, SampledMessages, Sink, SourceSample, Status

log = logging.getLogger(__name__)

# In seconds:
_POLL = 0.2
_GATHER = 0.19  # the least time between deliveries
_CHECK_EVERY, _CHECK_IDLE_EVERY = 2.0, 4.0  # for changes to the topics and their end offsets
_COMPLAIN_EVERY = 60.0

_SAMPLED = 5  # messages from each partition


class NoSuchTopic(KafkaTrouble):
    pass


def connect(settings: Kafka, *, commits: bool = False) -> KafkaClient:
    """Makes a client, and imports only its library. Raises InputError if it refuses a setting."""
    if settings.client == "kafka-python":
        from prmonitor._sources.kafka.kafka_python import KafkaPythonClient

        return KafkaPythonClient(settings, commits)
    from prmonitor._sources.kafka.confluent import ConfluentClient

    return ConfluentClient(settings, commits)


class KafkaSource:
    """Assigns itself all partitions, and delivers their events merged into one order.

    Its cursor holds the next offset of each partition. The consumer group is told those offsets
    too, but only for the sake of lag tools.
    """

    name = "kafka"
    setting: ClassVar[Setting[Any]] = KAFKA
    families: ClassVar[dict[str, Family]] = gauges(
        kafka_up="1 while Kafka answers.",
        kafka_partitions="Partitions of the topic; 0 while it does not exist.",
        kafka_consumer_lag="Offsets of the partition that are yet to be read.",
    ) | counters(kafka_skipped_offsets_total="Offsets that Kafka deleted before they were read.")

    @classmethod
    def configured(cls, config: Config) -> list[Self]:
        settings = KAFKA.of(config)
        return [cls(config, settings)] if settings else []

    def __init__(self, config: Config, settings: Kafka) -> None:
        self._config, self._settings = config, settings
        self._decoders = {topic.name: Decoder(config, topic) for topic in settings.topics}
        # In rows. One with an id takes ten times the memory once the join holds it.
        self._most_held = 80_000 if matches_ids(config) else 400_000
        self._up = False
        self._down: str | None = None  # why nothing is being read
        self._sizes: dict[str, int] = {}  # the number of partitions of each topic
        self._lag: Offsets = {}
        self._merger = PartitionMerger(settings.merge_wait / 1000)
        self._backlog: Offsets = {}  # its end, in each partition that still has one
        self._paused: set[Partition] = set()
        self._interrupted: set[Partition] = set()  # paused since the last poll
        self._skipped: dict[str, int] = {}  # by topic, offsets that were deleted unread
        self._released_at, self._rows_wanted = 0.0, 0
        self._out_of_range, self._commits = False, True
        self._complaints = Throttle(_COMPLAIN_EVERY)

    def status(self) -> Status:
        points = [Point("kafka_up", {}, int(self._up))]
        for name in self._decoders:
            topic = {"topic": name}
            points.append(Point("kafka_partitions", topic, self._sizes.get(name)))
            points.append(Point("kafka_skipped_offsets_total", topic, self._skipped.get(name)))
        for (name, number), lag in self._lag.items():
            labels = {"topic": name, "partition": str(number)}
            points.append(Point("kafka_consumer_lag", labels, lag))
        missing = [name for name, size in self._sizes.items() if not size]
        seen = sum((decoder.seen for decoder in self._decoders.values()), Counter[str]())
        notices: dict[str, bool | list[str]] = {"kafka_down": not self._up}
        return Status(self._up, points, notices | {"missing_topics": missing}, seen, self._down)

    def samples(self) -> Iterator[SourceSample]:
        for topic in self._settings.topics:
            title, decoder = f"The last messages of {topic.name}:", self._decoders[topic.name]
            try:
                messages = [
                    SampledMessages(
                        unit=f"partition {records.partition[1]}, offset",
                        numbers=records.offsets,
                        decoded=decoder.decode(records.messages, wall_time()),
                    )
                    for records in last_messages(self._settings, topic.name, _SAMPLED)
                ]
            except (NoSuchTopic, Unavailable) as error:
                yield SourceSample(title, [str(error)])
            except KafkaTrouble as trouble:
                if topic is self._settings.topics[0]:  # so the others would fare no better
                    yield SourceSample(warnings=[f"no messages were read from Kafka: {trouble}"])
                    return
                yield SourceSample(title, [f"cannot read {topic.name} from Kafka: {trouble}"])
            else:
                yield SourceSample(title, messages=messages, mapping=topic, seen=decoder.seen)

    def run(self, cursor: Any, sink: Sink) -> None:
        cursor = cursor or {"offsets": [], "skipped": {}}
        self._sink, self._skipped = sink, dict.fromkeys(self._decoders, 0) | cursor["skipped"]
        self._delivered = {(t, n): PartitionOffset(*rest) for t, n, *rest in cursor["offsets"]}
        self._read = dict(self._delivered)  # ahead of `_delivered` by what the merger holds
        self._new_topics = self._decoders.keys() - {topic for topic, _ in self._read}
        pause = 0.0
        while not sink.wait(pause):
            pause = 0.1
            try:
                with closing(connect(self._settings, commits=self._commits)) as client:
                    self._follow(client)
            except OutOfRange:
                self._out_of_range = True
            except Unavailable:
                return  # told to stop while waiting for it
            except GroupRefused:
                self._commits = False
                log.warning(
                    "the ACLs say that we may not use the group %s, so offsets are not committed; "
                    "every event is still counted",
                    self._settings.group,
                )
            except KafkaTrouble as trouble:
                pause, self._up, self._down = 1.0, False, str(trouble)
                if self._complaints.due():
                    brokers = ",".join(self._settings.brokers)
                    log.warning("waiting for Kafka at %s: %s", brokers, trouble)

    def _follow(self, client: KafkaClient) -> None:
        """Reads until told to stop, or until the topics change and a new client is needed."""
        topics = client.topics(self._decoders)
        ends = self._start(client, topics)
        checked_at = time.monotonic()
        committed: Offsets = {}
        self._release(client, ends, force=True)
        while not self._sink.wait(0):
            fetched = client.poll(_POLL) if len(self._paused) < len(ends) else self._rest()
            ahead = sum(max(r.position - ends[r.partition], 0) for r in fetched)
            due = time.monotonic() > checked_at + (_CHECK_EVERY if fetched else _CHECK_IDLE_EVERY)
            if due or (not self._backlog and ahead >= BATCH // 2):
                if client.topics(self._decoders) != topics:
                    return
                ends, checked_at = client.offsets(ends, LATEST), time.monotonic()
                lag = sum(end - self._read[partition].offset for partition, end in ends.items())
                if not self._backlog and lag > BATCH:
                    self._backlog = dict(ends)
            elif _recreated(client, fetched, topics):
                return
            offsets = {p: self._read[p].offset for p in ends} if due else committed
            if self._commits and offsets != committed:
                client.commit(committed := offsets)
            ends |= {r.partition: max(r.position, ends[r.partition]) for r in fetched}
            self._interrupted = set()
            for records in fetched:
                self._decode(client, records, topics[records.partition[0]].id, ends)
            self._release(client, ends)

    def _start(self, client: KafkaClient, topics: dict[str, TopicInfo]) -> Offsets:
        """Starts reading each partition at its place, and returns their end offsets."""
        starts, ends = self._place(client, topics)
        self._new_topics, self._out_of_range, self._paused = set(), False, set()
        for partition, offset in starts.items():
            self._read[partition] = start = PartitionOffset(topics[partition[0]].id, offset)
            self._merger.add(partition, Fetch(Batch.empty(), [], start))
        self._backlog = dict(ends)
        if starts:
            client.read_from(starts)
        sizes = {n: len(topics[n].partitions) if n in topics else 0 for n in self._decoders}
        if not self._up or sizes != self._sizes:
            for name, size in sizes.items():
                if size:
                    log.info("reading %s, %d partition%s", name, size, "s" if size > 1 else "")
                else:
                    log.warning("waiting for the topic %s to be created", name)
        self._up, self._down, self._sizes, self._lag = True, None, sizes, {}
        self._complaints.reset()
        return ends

    def _place(self, client: KafkaClient, topics: dict[str, TopicInfo]) -> tuple[Offsets, Offsets]:
        """Returns where to read each partition from, and its end.

        A new topic starts where `kafka.start` says. A recreated topic, and a partition that is
        added to a known one, are read from their start.
        """
        firsts, ends = _ranges(client, topics)
        new = [partition for partition in ends if partition[0] in self._new_topics]
        starts = firsts | client.offsets(new, first_time(self._config, self._settings))
        # Where even time 0 finds nothing, records carry no times and none can be called too old.
        for partition, offset in client.offsets([p for p in new if starts[p] < 0], 0).items():
            starts[partition] = ends[partition] if offset >= 0 else firsts[partition]
        for partition in filter(self._read.__contains__, ends):
            (topic, number), first, end = partition, firsts[partition], ends[partition]
            (old_id, offset), new_id = self._read[partition], topics[topic].id
            where, comparable = f"{topic}[{number}]", bool(old_id and new_id)
            # An end offset can lag just after an election, so only a refused fetch proves it.
            past_end = self._out_of_range and offset > end
            if old_id != new_id if comparable else past_end:
                log.warning("%s was recreated; reading it from its start", where)
            elif past_end:
                starts[partition] = end
                log.warning("%s was cut back from offset %d to %d", where, offset, end)
            elif offset < first:
                self._skipped[topic] += first - offset
                words = "%s no longer holds offset %d: going on from %d, a gap of %d"
                log.warning(words, where, offset, first, first - offset)
            else:
                starts[partition] = offset
        return starts, ends

    def _decode(self, client: KafkaClient, records: Records, topic_id: str, ends: Offsets) -> None:
        """Decodes records into the merger, and releases early if that fills up.

        If the partition is paused meanwhile, the rest of its records are dropped, to be read again.
        """
        partition, messages, offsets, position = records
        decoder, placed = self._decoders[partition[0]], partial(_at_offsets, offsets=offsets)
        cuts, now = cuts_by_size(messages), wall_time()
        for done, decoded in decode_in_pieces(decoder, messages, now, placed, cuts, self._outage):
            self._down = None
            if partition in self._interrupted:
                return
            after = int(offsets[done]) if done < len(offsets) else position
            self._read[partition] = PartitionOffset(topic_id, after)
            self._merger.add(partition, Fetch(*decoded, self._read[partition]))
            if self._merger.rows > self._most_held:
                self._release(client, ends, force=True)

    def _outage(self, outage: Unavailable) -> None:
        self._down = f"reading is paused: {outage}"
        if self._complaints.due():
            log.warning("%s", self._down)
        if self._sink.wait(1):
            raise outage

    def _release(self, client: KafkaClient, ends: Offsets, force: bool = False) -> None:
        """Delivers what the merger can release, and pauses the partitions that are far ahead."""
        self._lag = {p: max(end - self._read[p].offset, 0) for p, end in ends.items()}
        if not force and self._gathering(sum(self._lag.values())):
            return
        self._released_at = time.monotonic()
        behind = {partition for partition, lag in self._lag.items() if lag}
        released = self._merger.release(behind, self._released_at)
        self._rows_wanted = min(2500 * len(released.batch.segments), self._most_held // 2)
        if released.offsets or force:
            self._deliver(released)
        room = max(self._most_held // max(len(ends), 1), BATCH)
        full = self._merger.holding_more_than(room) & ends.keys()
        drained = self._paused - self._merger.holding_more_than(room // 2)
        if full - self._paused:
            client.pause(full - self._paused)
            self._interrupted |= full - self._paused
        if drained:
            client.read_from({partition: self._read[partition].offset for partition in drained})
        self._paused = (self._paused | full) - drained

    def _deliver(self, released: Released) -> None:
        # With `start: latest`, a crash must not move the starting point.
        new = bool(released.offsets.keys() - self._delivered.keys())
        self._delivered |= released.offsets
        self._backlog = {
            p: end
            for p, end in self._backlog.items()
            if min(self._read[p].offset, self._delivered[p].offset) < end
        }
        offsets = [[*partition, *after] for partition, after in self._delivered.items()]
        cursor = {"offsets": offsets, "skipped": dict(self._skipped)}
        batch, rejects, backlog = released.batch, released.rejects, bool(self._backlog)
        self._sink.deliver(Delivery(batch, rejects, released.where, cursor, backlog, save_now=new))

    def _gathering(self, lag: int) -> bool:
        """Whether to poll again before delivering, since each delivery has a fixed cost."""
        waited = time.monotonic() - self._released_at
        wanting = lag > 10 * BATCH and self._merger.rows < self._rows_wanted
        return waited < (_CHECK_EVERY if wanting else _GATHER)

    def _rest(self) -> list[Records]:
        self._sink.wait(_POLL)
        return []


def _at_offsets(decoded: Decoded, offsets: Ints) -> Decoded:
    batch, rejects = decoded.with_origins(offsets)
    if batch.offset is not None:
        batch = replace(batch, offset=batch.origin)
    return Decoded(batch, rejects)


def _recreated(client: KafkaClient, fetched: list[Records], topics: dict[str, TopicInfo]) -> bool:
    """Whether a fetched topic was deleted and made again, which neither client reports."""
    names = {records.partition[0] for records in fetched}
    found = client.topics(names) if names else {}
    return any(topic.id != topics[name].id for name, topic in found.items())


def first_time(config: Config, kafka: Kafka) -> int:
    """Returns EARLIEST, LATEST or the time from which to read a topic that has no cursor."""
    if kafka.start == "latest":
        return LATEST
    if kafka.start == "earliest" or config.longest_span is None:
        return EARLIEST
    return max(wall_time() - config.longest_span - config.longest_wait, 0)


def last_messages(settings: Kafka, topic: str, count: int) -> list[Records]:
    """Returns about `count` from each partition."""
    with closing(connect(settings)) as client:
        firsts, ends = _ranges(client, client.topics([topic]))
        if not ends:
            raise NoSuchTopic(f"the topic {topic} does not exist")
        unread = {p: max(firsts[p], end - count) for p, end in ends.items() if end > firsts[p]}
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


def _ranges(client: KafkaClient, topics: dict[str, TopicInfo]) -> tuple[Offsets, Offsets]:
    """Returns the first offset and the end of each partition."""
    partitions = [(name, n) for name, topic in topics.items() for n in sorted(topic.partitions)]
    return client.offsets(partitions, EARLIEST), client.offsets(partitions, LATEST)
