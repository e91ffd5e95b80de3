"""Format 1 to 2: the monitor, its models and their alerts."""

import zlib
from bisect import bisect_left
from itertools import accumulate
from typing import Any

from prmonitor._alerts.reference import Reference, fingerprint
from prmonitor._state.codec import Parts

_NEVER = -(2**55)
_COUNTS = (
    *("windows", "counters", "newest", "seen", "forgotten"),
    *("clock", "moved_at", "position", "late", "fed_at"),
)
_DELAY_HOURS = (0, 0, 0, 0, 1, 6, *(24 * days for days in (1, 2, 3, 7, 14, 30, 90)))
_FLOOR_ROWS = ("firing", "below_since", "streak")
_DROP_ROWS_FROM_5 = (
    *("spent", "calm", "pending_trials", "pending_errors", "pending_since"),
    *("own_trials", "own_errors", "born", "given_trials", "given_errors", "settles_at"),
    *("seeded", "accepted"),
)


def monitor_parts(daemon: Parts) -> Parts:
    unused = dict.fromkeys(("labels", "labels_waiting", "labels_unmatched", "duplicates"), 0)
    join = daemon.get("join") or {"totals": {"models": {}} | unused, "newest": [_NEVER, _NEVER]}
    totals = join["totals"]
    totals["models"] = {
        n: m | {"recent_delay": None, "unpaired": {}} for n, m in totals["models"].items()
    }
    sides = ({"newest": newest, "heard_at": _NEVER} for newest in join["newest"])
    watermark = dict(zip(("predictions", "labels"), sides, strict=True))
    return {
        "record": {
            "exceeded": daemon["exceeded"],
            "join": totals,
            "watermark": watermark,
            "ended": [],
        }
    }


def model_parts(old: Parts, reference: Reference, joined: Parts | None) -> Parts:
    model, slots = old.pop("model"), old.pop("slots")
    counts = {name: model[name] for name in _COUNTS}
    tallies = {
        name.replace("history/", "history/0/"): {"confusion": {"counts": counts, "chunks": chunks}}
        for name, (counts, chunks, _) in (old | {"open": model["open"]}).items()
    }
    watch: Parts = {
        "open_until": model["open_until"],
        "open_untimely": None,
        "ladder": _ladder(joined["delays"]) if joined else None,
        "over": [],
    }
    return tallies | {
        "slots": slots,
        "counts": counts,
        "watch": watch | {"memories": [_memory(model, reference)]},
    }


def _ladder(delays: list[int]) -> Parts | None:
    """Baselines were learned from all labels as they came, so nine in ten stay prompt."""
    if not any(delays):
        return None
    bound = _DELAY_HOURS[bisect_left(list(accumulate(delays[:-1])), 0.9 * sum(delays[:-1]))]
    times = {"prompt": max(bound * 3_600_000, 600_000), "clock": _NEVER, "began": _NEVER}
    return times | {"rungs": [], "coverage": [0, 0], "mature": True, "judged": [0], "fair_from": 0}


def _memory(model: Parts, reference: Reference) -> dict[str, Any]:
    states, totals, unjudged = model["states"], model["counters"].copy(), model["open"][0]
    totals[:, : unjudged.shape[1]] -= unjudged
    presence = states.pop("presence", ())
    if "floor" in states:
        states["floor"] = dict(zip(_FLOOR_ROWS, states["floor"], strict=True))
    if "drop" in states:
        states["drop"] = _drop(states["drop"], reference, model["judged_until"])
    return {
        "age": 0,
        "judged_until": model["judged_until"],
        "history": model["history"],
        "steps": sum(2**level for _, level in model["history"]),
        "totals": totals,
        "presence": dict(zip(("stream_until", "version_until"), presence, strict=False)),
        "dispersion": {},
        "states": states,
        "firing": alerts(model["firing"]),
        "began": [None] * len(model["firing"]),
        "ended": alerts(model["ended"]),
    }


def alerts(old: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [a | {"severity": "critical" if a["rule"] == "floor" else "warning"} for a in old]


def _drop(rows: Any, reference: Reference, now: int) -> dict[str, Any]:
    """A seeded stream held a checksum of its reference. One that differs is applied afresh."""
    state = dict(zip(_DROP_ROWS_FROM_5, rows[5:], strict=True), firing=rows[0], stakes=rows[1:5])
    stamps, stamp = state["seeded"], 1 + zlib.crc32(repr(dict(reference)).encode())
    same = ((stamps == 0) | (stamps == stamp)).all()
    # A firing stream kept no pending counts. It ends as it would have: when its errors are few.
    rate = (state["own_errors"] + state["given_errors"] + 1) / (
        state["own_trials"] + state["given_trials"] + 1
    )
    state |= {"recovered_below": rate + 0.04, "calm_needed": 10 * rows[0]}
    state |= {"learned_at": now, "streams": max(int((stamps != 0).sum()), 1)}
    return state | {"seeded": (stamps != 0) * 1.0, "reference": fingerprint(reference) * bool(same)}
