"""A model as named parts, and back. This is the stored format: change it only with a migration.

Buckets, history blocks and layouts are never changed in place, so a checkpoint tells by identity
which parts it has already written.
"""

from typing import Any

import msgspec

from prmonitor._alerts.alert import Alert
from prmonitor._alerts.history import Block
from prmonitor._alerts.judge import Verdicts
from prmonitor._core.model import Model
from prmonitor._count.slots import Owner
from prmonitor._events.segment import Segment
from prmonitor._measures.confusion import Tally

Parts = dict[str, Any]


def model_parts(model: Model) -> Parts:
    counts, judge = model.counts, model.judge
    parts: Parts = {"slots": counts.slots.layout.owners}
    windows = {}
    for spec, window in counts.windows.items():
        windows[spec.key] = {"name": spec.name, "born": window.born, "buckets": [*window.buckets]}
        parts |= {f"window/{spec.key}/{index}": tally for index, tally in window.buckets.items()}
    parts |= {f"history/{block.start}/{block.level}": block.tally for block in judge.final.history}
    parts["model"] = {
        "windows": windows,
        "counters": counts.counters,
        "newest": counts.newest,
        "seen": counts.seen,
        "forgotten": list(counts.forgotten.items()),
        "clock": counts.clock,
        "moved_at": counts.moved_at,
        "position": counts.position,
        "late": counts.late,
        "fed_at": model.fed_at,
        "open": judge.open,
        "open_until": judge.open_until,
        "judged_until": judge.final.judged_until,
        "history": [(block.start, block.level) for block in judge.final.history],
        "states": judge.final.states,
        "ended": judge.final.ended,
        "firing": list(judge.final.firing.values()),
    }
    return parts


def restore_model(model: Model, parts: Parts) -> list[str]:
    """Fills a new model. Returns what the config has changed, in words."""
    counts, judge, saved = model.counts, model.judge, parts["model"]
    counts.slots.restore(msgspec.convert(parts["slots"], list[Owner | None]))
    counts.counters, counts.newest, counts.seen = saved["counters"], saved["newest"], saved["seen"]
    counts.forgotten = dict(msgspec.convert(saved["forgotten"], list[tuple[Segment, int]]))
    counts.clock, counts.moved_at = saved["clock"], saved["moved_at"]
    counts.position, counts.late = saved["position"], saved["late"]
    notes, unused = [], dict(saved["windows"])
    for spec, window in counts.windows.items():
        window.slide(counts.position - 1 if spec.by_events else counts.clock)
        held = unused.pop(spec.key, None)
        if held is None:
            notes.append(f"the window {spec.name} is new, and starts afresh")
        window.born = held["born"] if held else counts.position
        for index in held["buckets"] if held else ():
            window.put(index, _tally(parts[f"window/{spec.key}/{index}"]))
    notes += [f"the window {held['name']} is no longer kept" for held in unused.values()]
    model.fed_at = saved["fed_at"]
    judge.open, judge.open_until = _tally(saved["open"]), saved["open_until"]
    judge.final = Verdicts(
        saved["states"],
        tuple(Block(s, n, _tally(parts[f"history/{s}/{n}"])) for s, n in saved["history"]),
        {alert.identity: alert for alert in msgspec.convert(saved["firing"], list[Alert])},
        msgspec.convert(saved["ended"], list[Alert]),
        saved["judged_until"],
    )
    return notes


def _tally(stored: list[Any]) -> Tally:
    counts, chunks, cell_count = stored
    return Tally(counts, tuple(chunks), cell_count)
