"""What a model's rules know, as named parts, and back."""

from typing import Any

import msgspec

from prmonitor._alerts.dispersion import Dispersion
from prmonitor._alerts.history import Block
from prmonitor._alerts.ladder import Ladder
from prmonitor._alerts.memory import Memory
from prmonitor._alerts.presence import Presence
from prmonitor._alerts.rules import RULES
from prmonitor._alerts.watch import Watch
from prmonitor._events.batch import Segment
from prmonitor._state.alert_records import (
    AlertRecord,
    SegmentRecord,
    alert_records,
    restored_alerts,
)
from prmonitor._state.codec import Parts
from prmonitor._state.tally_records import restored_tally


class MemoryRecord(msgspec.Struct):
    age: int
    judged_until: int
    steps: int
    history: list[tuple[int, int]]  # each is the part history/AGE/START/LEVEL
    totals: Any
    presence: dict[str, Any]  # this and the next two hold the fields that each state declares
    dispersion: dict[str, Any]
    states: dict[str, dict[str, Any]]
    firing: list[AlertRecord]
    began: list[int | None]  # for each of those
    ended: list[AlertRecord]


class RungRecord(msgspec.Struct):
    age: int
    labels: int
    errors: int
    waiting: list[int]  # each is the part rung/AGE/END


class LadderRecord(msgspec.Struct):
    rungs: list[RungRecord]
    prompt: int
    clock: int
    began: int
    coverage: tuple[float, float]
    mature: bool
    judged: list[int]
    fair_from: int | None


class WatchRecord(msgspec.Struct):
    open_until: int  # the end of the step in the part `open`
    open_untimely: Any
    memories: list[MemoryRecord]
    ladder: LadderRecord | None
    over: list[tuple[tuple[SegmentRecord, str, str, str], tuple[int, int]]]


def watch_parts(watch: Watch) -> Parts:
    parts: Parts = {"open": watch.open}
    for age, memory in watch.memories.items():
        parts |= {f"history/{age}/{b.start}/{b.level}": b.tally for b in memory.history}
    for rung in watch.ladder.rungs if watch.ladder else ():
        parts |= {f"rung/{rung.age}/{end}": tally for end, tally in rung.waiting.items()}
    parts["watch"] = WatchRecord(
        watch.open_until,
        watch.open_untimely,
        [_memory_record(age, memory) for age, memory in watch.memories.items()],
        _ladder_record(watch.ladder) if watch.ladder else None,
        list(watch.over.items()),
    )
    return parts


def restore_watch(watch: Watch, parts: Parts) -> list[str]:
    """Returns what the config has changed, in words."""
    saved = msgspec.convert(parts["watch"], WatchRecord)
    watch.open, watch.open_untimely = restored_tally(parts["open"]), saved.open_untimely
    watch.open_until = saved.open_until
    watch.over = {(Segment(*key[0]), *key[1:]): ended for key, ended in saved.over}
    watch.memories = {record.age: _memory(record, parts) for record in saved.memories}
    if watch.ladder and saved.ladder:
        _restore_ladder(watch.ladder, saved.ladder, parts)
    ages = len(watch.memories)
    watch.end_unwatched()
    if not (saved.ladder and saved.ladder.rungs) and watch.relearn_default_class():
        return ["labels are now judged by age, so the default label's baselines start afresh"]
    note = "the join's wait differs, so the baselines of its slowest labels start afresh"
    return [note] if watch.ladder and len(watch.memories) < ages else []


def _memory_record(age: int, memory: Memory) -> MemoryRecord:
    return MemoryRecord(
        *(age, memory.judged_until, memory.steps),
        [(block.start, block.level) for block in memory.history],
        memory.totals,
        *(vars(memory.presence), vars(memory.dispersion)),
        {name: vars(state) for name, state in memory.states.items()},
        alert_records(memory.firing.values()),
        [memory.began.get(identity) for identity in memory.firing],
        alert_records(memory.ended),
    )


def _memory(saved: MemoryRecord, parts: Parts) -> Memory:
    firing = {alert.identity: alert for alert in restored_alerts(saved.firing)}
    return Memory(
        {r.name: r.state(**saved.states[r.name]) for r in RULES if r.name in saved.states},
        Presence(**saved.presence),
        Dispersion(**saved.dispersion),
        tuple(
            Block(s, n, restored_tally(parts[f"history/{saved.age}/{s}/{n}"]))
            for s, n in saved.history
        ),
        saved.totals,
        firing,
        {key: step for key, step in zip(firing, saved.began, strict=True) if step is not None},
        restored_alerts(saved.ended),
        saved.judged_until,
        saved.steps,
    )


def _ladder_record(ladder: Ladder) -> LadderRecord:
    rungs = [RungRecord(r.age, r.labels, r.errors, list(r.waiting)) for r in ladder.rungs]
    times = ladder.prompt, ladder.clock, ladder.began
    return LadderRecord(
        rungs, *times, ladder.coverage, ladder.mature, ladder.judged, ladder.fair_from
    )


def _restore_ladder(ladder: Ladder, saved: LadderRecord, parts: Parts) -> None:
    rungs = {rung.age: rung for rung in ladder.rungs}
    for held in saved.rungs:
        if rung := rungs.get(held.age):
            rung.labels, rung.errors = held.labels, held.errors
            rung.waiting = {
                end: restored_tally(parts[f"rung/{held.age}/{end}"]) for end in held.waiting
            }
    ladder.prompt, ladder.clock, ladder.began = saved.prompt, saved.clock, saved.began
    ladder.coverage, ladder.mature, ladder.fair_from = saved.coverage, saved.mature, saved.fair_from
    ladder.judged = [age for age in saved.judged if age in rungs]
