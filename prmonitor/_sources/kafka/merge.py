"""Merges partitions into one order that does not depend on when or how they were read.

A message's level is the newest event time in its partition up to and including it. The order is
by level, then partition, then offset.
"""

from collections import deque
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from prmonitor._events.batch import Batch, Reject, concatenate
from prmonitor._events.columns import Ints
from prmonitor._events.time import NEVER
from prmonitor._sources.kafka.client import Partition


class PartitionOffset(NamedTuple):
    topic_id: str
    offset: int  # the next to read


class Fetch(NamedTuple):
    """Rows and rejects, whose origins are their offsets, and where the partition goes on."""

    batch: Batch
    rejects: list[Reject]
    after: PartitionOffset


class Released(NamedTuple):
    """Here an origin holds both the offset and the partition: see `where`."""

    batch: Batch
    rejects: list[Reject]
    offsets: dict[Partition, PartitionOffset]
    partitions: list[Partition]

    def where(self, origin: int) -> str:
        offset, buffer = divmod(origin, len(self.partitions))
        topic, number = self.partitions[buffer]
        return f"topic {topic} partition {number} offset {offset}"


@dataclass
class _PartitionBuffer:
    pieces: deque[tuple[Fetch, Ints]] = field(default_factory=deque)  # with the level at each row
    level: int = NEVER  # the newest time read so far
    rows: int = 0


class PartitionMerger:
    def __init__(self, wait: float = 0) -> None:
        self._buffers: dict[Partition, _PartitionBuffer] = {}
        self._wait = wait  # seconds, for partitions that seem to have nothing more
        self._newest: deque[tuple[float, int]] = deque()  # the highest level at each release
        self._waited_for = NEVER

    def add(self, partition: Partition, piece: Fetch) -> None:
        buffer = self._buffers.setdefault(partition, _PartitionBuffer())
        levels = np.maximum(np.maximum.accumulate(piece.batch.time), buffer.level)
        origin = piece.batch.origin
        if (origin[1:] == origin[:-1]).any():  # the events of one message stay together
            levels = levels[origin.searchsorted(origin, "right") - 1]
        buffer.pieces.append((piece, levels))
        buffer.level = int(levels[-1]) if len(levels) else buffer.level
        buffer.rows += len(levels) + len(piece.rejects)

    @property
    def rows(self) -> int:
        return sum(buffer.rows for buffer in self._buffers.values())

    def holding_more_than(self, rows: int) -> set[Partition]:
        return {partition for partition, buffer in self._buffers.items() if buffer.rows > rows}

    def release(self, behind: Collection[Partition], now: float = 0) -> Released:
        """All that comes before anything still to be read. Those `behind` surely have more."""
        horizon, slowest = self._horizon(behind, now)
        batches, levels = [], []
        released, width = Released(Batch.empty(), [], {}, sorted(self._buffers)), len(self._buffers)
        for number, partition in enumerate(released.partitions):
            buffer, last = self._buffers[partition], horizon - (partition > slowest)
            while buffer.pieces:
                piece, level = buffer.pieces.popleft()
                partly = len(level) and level[-1] > last
                if partly:
                    piece, rest = _split(piece, int(level.searchsorted(last, "right")))
                    buffer.pieces.appendleft((rest, level[len(piece.batch) :]))
                    if not len(piece.batch) and not piece.rejects:
                        break
                batches.append(replace(piece.batch, origin=piece.batch.origin * width + number))
                levels.append(level[: len(piece.batch)])
                buffer.rows -= len(piece.batch) + len(piece.rejects)
                released.rejects.extend(
                    Reject(r.origin * width + number, *r[1:]) for r in piece.rejects
                )
                released.offsets[partition] = piece.after
                if partly:
                    break
        batch = concatenate(batches)
        if len(released.offsets) > 1:
            batch = batch.take(np.concatenate(levels).argsort(kind="stable"))
        return released._replace(batch=batch)

    def _horizon(self, behind: Collection[Partition], now: float) -> tuple[int, Partition]:
        """The first place in the order that a message yet to come could take."""
        levels = dict.fromkeys(behind, NEVER) | {
            p: buffer.level for p, buffer in self._buffers.items()
        }
        self._newest.append((now, max(levels.values(), default=NEVER)))
        while self._newest and self._newest[0][0] <= now - self._wait:
            self._waited_for = self._newest.popleft()[1]
        places = (
            (level if partition in behind else max(level, self._waited_for + 1), partition)
            for partition, level in levels.items()
        )
        return min(places, default=(NEVER, ("", 0)))


def _split(piece: Fetch, row: int) -> tuple[Fetch, Fetch]:
    """Before that row, which is the first of its message."""
    batch, rejects, after = piece
    offset = int(batch.origin[row])
    early = sum(reject.origin < offset for reject in rejects)
    return (
        Fetch(batch.take(slice(row)), rejects[:early], after._replace(offset=offset)),
        Fetch(batch.take(slice(row, None)), rejects[early:], after),
    )
