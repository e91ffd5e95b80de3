"""What the daemon stores beside its monitor: its own record, and the journal."""

from typing import Any, NamedTuple

import msgspec
import numpy as np

from prmonitor._events.batch import Batch, Segment
from prmonitor._events.columns import Encoded
from prmonitor._state.alert_records import AlertRecord, SegmentRecord
from prmonitor._state.codec import decode, encode

# The stored names of a batch's columns, in the order in which a batch takes them, and by keyword.
_COLUMNS = ("segment", "predicted", "actual", "count", "time", "timed", "origin")
_KEYWORDS = {"id": "id", "deleted": "deleted", "record_time": "record_time", "offset": "offset"}


class DaemonRecord(msgspec.Struct):
    group_by: list[str] = []  # this and the next decide what the saved counts mean
    join: bool = False
    cursors: dict[str, Any] = {}  # by source, which alone knows what its cursor means
    firing: list[AlertRecord] = []
    resolved: list[AlertRecord] = []
    rejected: dict[str, int] = {}


class Posted(NamedTuple):
    """A request's events, which are made durable before they are counted."""

    batch: Batch
    rejected: dict[str, int]
    at: int


class Command(msgspec.Struct, frozen=True):
    """Any other change that a request makes. `arguments` are plain values."""

    command: str
    arguments: Any
    at: int


class PostRecord(msgspec.Struct):
    segments: list[SegmentRecord]
    classes: list[str]
    columns: dict[str, Any]
    carried: dict[str, Any]  # an array of numbers, or values and an array of codes
    rejected: dict[str, int]
    at: int
    bases: dict[str, int] = {}  # such a column is stored as what it has over this, in few bytes


def encode_entry(entry: Posted | Command) -> bytes:
    return encode(entry if isinstance(entry, Command) else _post_record(entry))


def decode_entry(value: bytes) -> Posted | Command:
    stored = decode(value)
    return msgspec.convert(stored, Command) if "command" in stored else _restored_post(stored)


def _post_record(posted: Posted) -> PostRecord:
    batch = posted.batch
    columns = {name: getattr(batch, name) for name in _COLUMNS}
    columns |= {name: getattr(batch, field) for name, field in _KEYWORDS.items()}
    bases = {}
    for name, column in columns.items() if len(batch) > 100 else ():
        if column is not None and column.dtype == np.int64:
            bases[name] = base = int(column.min())
            columns[name] = (column - base).astype(np.min_scalar_type(int(column.max()) - base))
    segments: list[SegmentRecord] = list(batch.segments)
    return PostRecord(segments, batch.classes, columns, dict(batch.extra), *posted[1:], bases)


def _restored_post(stored: Any) -> Posted:
    record = msgspec.convert(stored, PostRecord)
    for name, base in record.bases.items():
        record.columns[name] = record.columns[name].astype(np.int64) + base
    batch = Batch(
        [Segment(*segment) for segment in record.segments],
        record.classes,
        *(record.columns[name] for name in _COLUMNS),
        **{
            field: record.columns[name]
            for name, field in _KEYWORDS.items()
            if name in record.columns
        },
        extra={
            name: Encoded([tuple(v) if type(v) is list else v for v in column[0]], column[1])
            if type(column) is list
            else column
            for name, column in record.carried.items()
        },
    )
    return Posted(batch, record.rejected, record.at)
