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
from prmonitor._sources.kafka.protocol import Partition


class PartitionOffset(NamedTuple):
    topic_id: str
    offset: int  # the next to read


class Piece(NamedTuple):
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
        offset, lane = divmod(origin, len(self.partitions))
        topic, number = self.partitions[lane]
        return f"topic {topic} partition {number} offset {offset}"


@dataclass
class _Lane:
    pieces: deque[tuple[Piece, Ints]] = field(default_factory=deque)  # with the level at each row
    level: int = NEVER  # the newest time read so far
    rows: int = 0


class PartitionMerger:
    def __init__(self, wait: float = 0) -> None:
        self._lanes: dict[Partition, _Lane] = {}
        self._wait = wait  # seconds, for partitions that seem to have nothing more
        self._newest: deque[tuple[float, int]] = deque()  # the highest level at each release
        self._waited_for = NEVER

    def add(self, partition: Partition, piece: Piece) -> None:
        lane = self._lanes.setdefault(partition, _Lane())
        levels = np.maximum(np.maximum.accumulate(piece.batch.time), lane.level)
        origin = piece.batch.origin
        if (origin[1:] == origin[:-1]).any():  # the events of one message stay together
            levels = levels[origin.searchsorted(origin, "right") - 1]
        lane.pieces.append((piece, levels))
        lane.level = int(levels[-1]) if len(levels) else lane.level
        lane.rows += len(levels) + len(piece.rejects)

    @property
    def rows(self) -> int:
        return sum(lane.rows for lane in self._lanes.values())

    def holding_more_than(self, rows: int) -> set[Partition]:
        return {partition for partition, lane in self._lanes.items() if lane.rows > rows}

    def release(self, behind: Collection[Partition], now: float = 0) -> Released:
        """All that comes before anything still to be read. Those `behind` surely have more."""
        horizon, slowest = self._horizon(behind, now)
        batches, levels = [], []
        released, width = Released(Batch.empty(), [], {}, sorted(self._lanes)), len(self._lanes)
        for number, partition in enumerate(released.partitions):
            lane, last = self._lanes[partition], horizon - (partition > slowest)
            while lane.pieces:
                piece, level = lane.pieces.popleft()
                partly = len(level) and level[-1] > last
                if partly:
                    piece, rest = _split(piece, int(level.searchsorted(last, "right")))
                    lane.pieces.appendleft((rest, level[len(piece.batch) :]))
                    if not len(piece.batch) and not piece.rejects:
                        break
                batches.append(replace(piece.batch, origin=piece.batch.origin * width + number))
                levels.append(level[: len(piece.batch)])
                lane.rows -= len(piece.batch) + len(piece.rejects)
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
        levels = dict.fromkeys(behind, NEVER) | {p: lane.level for p, lane in self._lanes.items()}
        self._newest.append((now, max(levels.values(), default=NEVER)))
        while self._newest and self._newest[0][0] <= now - self._wait:
            self._waited_for = self._newest.popleft()[1]
        places = (
            (level if partition in behind else max(level, self._waited_for + 1), partition)
            for partition, level in levels.items()
        )
        return min(places, default=(NEVER, ("", 0)))


def _split(piece: Piece, row: int) -> tuple[Piece, Piece]:
    """Before that row, which is the first of its message."""
    batch, rejects, after = piece
    offset = int(batch.origin[row])
    early = sum(reject.origin < offset for reject in rejects)
    return (
        Piece(batch.take(slice(row)), rejects[:early], after._replace(offset=offset)),
        Piece(batch.take(slice(row, None)), rejects[early:], after),
    )
