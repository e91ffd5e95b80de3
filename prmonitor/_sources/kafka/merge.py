"""Merges partitions into one order that does not depend on when or how they were read.

A message's watermark is the newest event time in its partition, up to and including that message.
The order is by watermark, then partition, then offset.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from prmonitor._events.batch import Batch, Reject, concatenate
from prmonitor._events.columns import Ints
from prmonitor._events.time import NEVER
from prmonitor._sources.kafka import Partition


class PartitionOffset(NamedTuple):
    topic_id: str
    offset: int  # the next to read


class Fetch(NamedTuple):
    """Decoded messages of one partition, whose origins are their offsets."""

    batch: Batch
    rejects: list[Reject]
    after: PartitionOffset


class Released(NamedTuple):
    """Merged rows and rejects. Each origin packs an offset and a partition, as `where` shows."""

    batch: Batch
    rejects: list[Reject]
    offsets: dict[Partition, PartitionOffset]
    partitions: list[Partition]

    def where(self, origin: int) -> str:
        offset, place = divmod(origin, len(self.partitions))
        topic, number = self.partitions[place]
        return f"topic {topic} partition {number} offset {offset}"


@dataclass
class _PartitionBuffer:
    fetches: deque[tuple[Fetch, Ints]] = field(default_factory=deque)  # with each row's watermark
    watermark: int = NEVER  # the newest time read so far
    rows: int = 0


class PartitionMerger:
    """Buffers each partition's rows until no message still to come could go before them."""

    def __init__(self, wait: float = 0) -> None:
        self._buffers: dict[Partition, _PartitionBuffer] = {}
        self._wait = wait  # seconds, for partitions that seem to have nothing more
        self._newest: deque[tuple[float, int]] = deque()  # the highest watermark at each release
        self._waited_for = NEVER

    def add(self, partition: Partition, fetch: Fetch) -> None:
        buffer = self._buffers.setdefault(partition, _PartitionBuffer())
        watermarks = np.maximum(np.maximum.accumulate(fetch.batch.time), buffer.watermark)
        origin = fetch.batch.origin
        if (origin[1:] == origin[:-1]).any():  # the events of one message stay together
            watermarks = watermarks[origin.searchsorted(origin, "right") - 1]
        buffer.fetches.append((fetch, watermarks))
        buffer.watermark = int(watermarks[-1]) if len(watermarks) else buffer.watermark
        buffer.rows += len(watermarks) + len(fetch.rejects)

    @property
    def rows(self) -> int:
        return sum(buffer.rows for buffer in self._buffers.values())

    def holding_more_than(self, rows: int) -> set[Partition]:
        return {partition for partition, buffer in self._buffers.items() if buffer.rows > rows}

    def release(self, behind: Collection[Partition], now: float = 0) -> Released:
        """Takes out all that is ready. The partitions in `behind` are known to have more."""
        horizon, slowest = self._horizon(behind, now)
        batches, watermarks = [], []
        released, width = Released(Batch.empty(), [], {}, sorted(self._buffers)), len(self._buffers)
        for number, partition in enumerate(released.partitions):
            buffer = self._buffers[partition]
            last = horizon - 1 if partition > slowest else horizon
            while buffer.fetches:
                fetch, marks = buffer.fetches.popleft()
                partly = len(marks) and marks[-1] > last
                if partly:
                    fetch, rest = _split(fetch, int(marks.searchsorted(last, "right")))
                    buffer.fetches.appendleft((rest, marks[len(fetch.batch) :]))
                    if not len(fetch.batch) and not fetch.rejects:
                        break
                batches.append(replace(fetch.batch, origin=fetch.batch.origin * width + number))
                watermarks.append(marks[: len(fetch.batch)])
                buffer.rows -= len(fetch.batch) + len(fetch.rejects)
                released.rejects.extend(
                    r._replace(origin=r.origin * width + number) for r in fetch.rejects
                )
                released.offsets[partition] = fetch.after
                if partly:
                    break
        batch = concatenate(batches)
        if len(released.offsets) > 1:
            batch = batch.take(np.concatenate(watermarks).argsort(kind="stable"))
        return released._replace(batch=batch)

    def _horizon(self, behind: Collection[Partition], now: float) -> tuple[int, Partition]:
        """Returns the first place in the order that a message still to come could take."""
        watermarks = dict.fromkeys(behind, NEVER) | {
            p: buffer.watermark for p, buffer in self._buffers.items()
        }
        self._newest.append((now, max(watermarks.values(), default=NEVER)))
        while self._newest and self._newest[0][0] <= now - self._wait:
            self._waited_for = self._newest.popleft()[1]
        places = (
            (watermark if partition in behind else max(watermark, self._waited_for + 1), partition)
            for partition, watermark in watermarks.items()
        )
        return min(places, default=(NEVER, ("", 0)))


def _split(fetch: Fetch, row: int) -> tuple[Fetch, Fetch]:
    """Splits before that row, which must be the first of its message."""
    batch, rejects, after = fetch
    offset = int(batch.origin[row])
    early = sum(reject.origin < offset for reject in rejects)
    return (
        Fetch(batch.take(slice(row)), rejects[:early], after._replace(offset=offset)),
        Fetch(batch.take(slice(row, None)), rejects[early:], after),
    )
