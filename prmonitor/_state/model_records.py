"""A model as named parts, and back.

Buckets, history blocks and layouts are never changed in place, so a checkpoint tells by identity
which parts it has already written.
"""

from typing import Any

import msgspec

from prmonitor._core.model import Model
from prmonitor._count.slots import Owner
from prmonitor._events.batch import Segment
from prmonitor._state.alert_records import (
    SegmentRecord,
)
from prmonitor._state.codec import Parts
from prmonitor._state.tally_records import restored_tally
from prmonitor._state.tally_records import stored as stored
from prmonitor._state.watch_records import restore_watch, watch_parts


class WindowRecord(msgspec.Struct):
    name: str
    born: int
    buckets: list[int]  # each is the part window/KEY/INDEX


class CountsRecord(msgspec.Struct):
    windows: dict[str, WindowRecord]
    counters: Any  # this and the next two are arrays over the part `slots`
    newest: Any
    seen: Any
    forgotten: list[tuple[SegmentRecord, int]]
    clock: int
    moved_at: int
    position: int
    late: int
    fed_at: int


def model_parts(model: Model) -> Parts:
    counts = model.counts
    parts: Parts = {"slots": counts.slots.layout.owners} | watch_parts(model.watch)
    for spec, window in counts.windows.items():
        parts |= {f"window/{spec.key}/{index}": tally for index, tally in window.buckets.items()}
    parts["counts"] = CountsRecord(
        {s.key: WindowRecord(s.name, w.born, [*w.buckets]) for s, w in counts.windows.items()},
        *(counts.counters, counts.newest, counts.seen),
        list(counts.forgotten.items()),
        *(counts.clock, counts.moved_at, counts.position, counts.late, model.pauses.fed_at),
    )
    return parts


def restore_model(model: Model, parts: Parts) -> list[str]:
    """Fills a new model. Returns what the config has changed, in words."""
    counts, saved = model.counts, msgspec.convert(parts["counts"], CountsRecord)
    counts.slots.restore(msgspec.convert(parts["slots"], list[Owner | None]))
    notes = restore_watch(model.watch, parts)
    counts.counters, counts.newest, counts.seen = saved.counters, saved.newest, saved.seen
    counts.forgotten = {Segment(*segment): events for segment, events in saved.forgotten}
    counts.clock, counts.moved_at, model.pauses.fed_at = saved.clock, saved.moved_at, saved.fed_at
    counts.position, counts.late = saved.position, saved.late
    for spec, window in counts.windows.items():
        window.slide(counts.position - 1 if spec.by_events else counts.clock)
        held = saved.windows.pop(spec.key, None)
        if held is None:
            notes.append(f"the window {spec.name} is new, and starts afresh")
        window.born = held.born if held else counts.position
        for index in held.buckets if held else ():
            window.put(index, restored_tally(parts[f"window/{spec.key}/{index}"]))
    return notes + [f"the window {held.name} is no longer kept" for held in saved.windows.values()]
