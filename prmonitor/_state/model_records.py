"""A model as named parts, and back.

Buckets, history blocks and layouts are never changed in place, so a checkpoint tells by identity
which parts it has already written.
"""

from typing import Any

import msgspec

from prmonitor._alerts.history import Block
from prmonitor._alerts.judge import Verdicts
from prmonitor._alerts.presence import Presence
from prmonitor._alerts.rules import RULES
from prmonitor._core.model import Model
from prmonitor._count.slots import Owner
from prmonitor._events.segment import Segment
from prmonitor._measures.tally import MEASURES, Tally
from prmonitor._state.alert_records import (
    AlertRecord,
    SegmentRecord,
    alert_records,
    restored_alerts,
)
from prmonitor._state.codec import Parts

TallyRecord = dict[str, dict[str, Any]]  # by measure, what that stores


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


class JudgeRecord(msgspec.Struct):
    open_until: int  # the end of the step in the part `open`
    judged_until: int
    history: list[tuple[int, int]]  # each is the part history/START/LEVEL
    presence: dict[str, Any]
    states: dict[str, dict[str, Any]]  # by rule, the fields that it declares
    firing: list[AlertRecord]
    ended: list[AlertRecord]


def model_parts(model: Model) -> Parts:
    counts, final = model.counts, model.judge.final
    parts: Parts = {"slots": counts.slots.layout.owners, "open": model.judge.open}
    for spec, window in counts.windows.items():
        parts |= {f"window/{spec.key}/{index}": tally for index, tally in window.buckets.items()}
    parts |= {f"history/{block.start}/{block.level}": block.tally for block in final.history}
    parts["counts"] = CountsRecord(
        {s.key: WindowRecord(s.name, w.born, [*w.buckets]) for s, w in counts.windows.items()},
        *(counts.counters, counts.newest, counts.seen),
        list(counts.forgotten.items()),
        *(counts.clock, counts.moved_at, counts.position, counts.late, model.pauses.fed_at),
    )
    parts["judge"] = JudgeRecord(
        model.judge.open_until,
        final.judged_until,
        [(block.start, block.level) for block in final.history],
        vars(final.presence),
        {name: vars(state) for name, state in final.states.items()},
        alert_records(final.firing.values()),
        alert_records(final.ended),
    )
    return parts


def stored(part: Any) -> Any:
    if isinstance(part, Tally):
        return {kind.name: measure.stored() for kind, measure in part.items()}
    return part


def restore_model(model: Model, parts: Parts) -> list[str]:
    """Fills a new model. Returns what the config has changed, in words."""
    _restore_judge(model, parts)
    counts, saved = model.counts, msgspec.convert(parts["counts"], CountsRecord)
    counts.slots.restore(msgspec.convert(parts["slots"], list[Owner | None]))
    counts.counters, counts.newest, counts.seen = saved.counters, saved.newest, saved.seen
    counts.forgotten = {Segment(*segment): events for segment, events in saved.forgotten}
    counts.clock, counts.moved_at, model.pauses.fed_at = saved.clock, saved.moved_at, saved.fed_at
    counts.position, counts.late = saved.position, saved.late
    notes = []
    for spec, window in counts.windows.items():
        window.slide(counts.position - 1 if spec.by_events else counts.clock)
        held = saved.windows.pop(spec.key, None)
        if held is None:
            notes.append(f"the window {spec.name} is new, and starts afresh")
        window.born = held.born if held else counts.position
        for index in held.buckets if held else ():
            window.put(index, _tally(parts[f"window/{spec.key}/{index}"]))
    return notes + [f"the window {held.name} is no longer kept" for held in saved.windows.values()]


def _restore_judge(model: Model, parts: Parts) -> None:
    saved = msgspec.convert(parts["judge"], JudgeRecord)
    model.judge.open, model.judge.open_until = _tally(parts["open"]), saved.open_until
    model.judge.final = Verdicts(
        {r.name: r.state(**saved.states[r.name]) for r in RULES if r.name in saved.states},
        Presence(**saved.presence),
        tuple(Block(s, n, _tally(parts[f"history/{s}/{n}"])) for s, n in saved.history),
        {alert.identity: alert for alert in restored_alerts(saved.firing)},
        restored_alerts(saved.ended),
        saved.judged_until,
    )


def _tally(record: TallyRecord) -> Tally:
    return Tally(
        {kind: kind.restored(record[kind.name]) for kind in MEASURES if kind.name in record}
    )
