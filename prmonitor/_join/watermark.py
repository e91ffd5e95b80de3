"""How far predictions and labels have come, row by row. It reads no clock but the records'."""

from typing import NamedTuple

import msgspec
import numpy as np

from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._events.columns import Bools, Ints
from prmonitor._events.time import NEVER


class Watermark(msgspec.Struct):
    """Of one side of the join."""

    newest: int = NEVER
    heard_at: int = NEVER  # a record's time

    def follow(self, rows: Bools, times: Ints, recorded: Ints) -> tuple[Ints, Ints]:
        """Both fields, after each row."""
        heard_at = int(recorded[0]) if self.heard_at == NEVER else self.heard_at
        newest, heard = (
            np.maximum.accumulate(np.where(rows, np.maximum(new, old), old))
            for new, old in ((times, self.newest), (recorded, heard_at))
        )
        self.newest, self.heard_at = int(newest[-1]), int(heard[-1])
        return newest, heard


class Progress(NamedTuple):
    """At each row, the time before which no more of either side is expected."""

    predictions: Ints
    labels: Ints
    newest: Ints


class Watermarks(msgspec.Struct):
    predictions: Watermark = msgspec.field(default_factory=Watermark)
    labels: Watermark = msgspec.field(default_factory=Watermark)

    @property
    def newest(self) -> int:
        return max(self.predictions.newest, self.labels.newest)

    def follow(self, batch: Batch, labelled: Bools, idle_after: int, unread: int) -> Progress:
        """A side that falls silent while the other goes on is taken to keep up with it.

        Neither passes what is known to be still to come, here or, from `unread` on, elsewhere.
        """
        assert batch.record_time is not None and batch.offset is not None
        recorded = batch.record_time
        predicted, predicted_at = self.predictions.follow(
            batch.predicted != NO_CLASS, batch.time, recorded
        )
        # A label with no time of its own has its arrival's, which says nothing of old predictions.
        dated = batch.timed | (recorded - predicted_at > idle_after)
        times = np.where(dated, batch.time, np.minimum(batch.time, predicted))
        labels, labelled_at = self.labels.follow(labelled, times, recorded)
        newest = np.maximum(predicted, labels)
        to_come = np.minimum(_oldest_to_come(batch.time, recorded, batch.offset), unread)
        return Progress(
            np.minimum(
                np.where(labelled_at - predicted_at > idle_after, newest, predicted), to_come
            ),
            np.minimum(np.where(predicted_at - labelled_at > idle_after, newest, labels), to_come),
            newest,
        )


def _oldest_to_come(times: Ints, recorded: Ints, offsets: Ints) -> Ints:
    """Within each post or record, which may be in any order."""
    last = np.append((recorded[1:] != recorded[:-1]) | (offsets[1:] != offsets[:-1]), True)
    record = np.cumsum(last) - last
    # Each record is lifted above those before it, so that one pass from the end serves all.
    seconds = times // 1000 + (record << 40)
    oldest: Ints = (np.minimum.accumulate(seconds[::-1])[::-1] - (record << 40)) * 1000 + 999
    return oldest
