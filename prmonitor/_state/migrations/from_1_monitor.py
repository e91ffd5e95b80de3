"""Format 1 to 2: the monitor, its models and their alerts."""

import zlib
from typing import Any

from prmonitor._alerts.reference import Reference, fingerprint
from prmonitor._state.codec import Parts

_NEVER = -(2**55)
_COUNTS = (
    *("windows", "counters", "newest", "seen", "forgotten"),
    *("clock", "moved_at", "position", "late", "fed_at"),
)
_FLOOR_ROWS = ("firing", "below_since", "streak")
_DROP_ROWS_FROM_5 = (
    *("spent", "calm", "pending_trials", "pending_errors", "pending_since"),
    *("own_trials", "own_errors", "born", "given_trials", "given_errors", "settles_at"),
    *("seeded", "accepted"),
)


def monitor_parts(daemon: Parts) -> Parts:
    unused = dict.fromkeys(("labels", "labels_waiting", "labels_unmatched", "duplicates"), 0)
    join = daemon.get("join") or {"totals": {"models": {}} | unused, "newest": [_NEVER, _NEVER]}
    record = {"exceeded": daemon["exceeded"], "join": join["totals"], "newest": join["newest"]}
    return {"record": record}


def model_parts(old: Parts, reference: Reference) -> Parts:
    model, slots = old.pop("model"), old.pop("slots")
    states = model["states"]
    presence = states.pop("presence", ())
    if "floor" in states:
        states["floor"] = dict(zip(_FLOOR_ROWS, states["floor"], strict=True))
    if "drop" in states:
        states["drop"] = _drop(states["drop"], reference)
    judge = {
        **{name: model[name] for name in ("open_until", "judged_until", "history")},
        "presence": dict(zip(("stream_left", "version_left"), presence, strict=False)),
        "states": states,
        "firing": alerts(model["firing"]),
        "ended": alerts(model["ended"]),
    }
    tallies = {
        name: {"confusion": {"counts": counts, "chunks": chunks}}
        for name, (counts, chunks, _) in (old | {"open": model["open"]}).items()
    }
    return tallies | {"slots": slots, "counts": {n: model[n] for n in _COUNTS}, "judge": judge}


def alerts(old: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [a | {"severity": "critical" if a["rule"] == "floor" else "warning"} for a in old]


def _drop(rows: Any, reference: Reference) -> dict[str, Any]:
    """A seeded stream held a checksum of its reference. One that differs is applied afresh."""
    state = dict(zip(_DROP_ROWS_FROM_5, rows[5:], strict=True), firing=rows[0], stakes=rows[1:5])
    stamps, stamp = state["seeded"], 1 + zlib.crc32(repr(dict(reference)).encode())
    same = ((stamps == 0) | (stamps == stamp)).all()
    return state | {"seeded": (stamps != 0) * 1.0, "reference": fingerprint(reference) * bool(same)}
