"""Format 1 to 2: what went by position now goes by name. The ledger stays as it is."""

import sqlite3
import zlib
from bisect import bisect_left
from collections.abc import Callable
from itertools import accumulate
from typing import Any

from prmonitor._aggregate.reference import Reference
from prmonitor._config.schema import Config
from prmonitor._state.codec import decode, encode

_Parts = dict[str, Any]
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


def migrate(
    database: sqlite3.Connection, config: Config, reference_of: Callable[[str], Reference]
) -> None:
    query = "SELECT value FROM parts WHERE owner = 'daemon' AND name = 'join'"
    joined = {
        m: t for (v,) in database.execute(query) for m, t in decode(v)["totals"]["models"].items()
    }
    for (owner,) in database.execute("SELECT DISTINCT owner FROM parts").fetchall():
        rows = database.execute("SELECT name, value FROM parts WHERE owner = ?", [owner])
        old = {name: decode(value) for name, value in rows}
        if owner == "daemon":
            new = {"daemon": _daemon(old), "monitor": _monitor_parts(old)}
        else:
            model = owner.partition("/")[2]
            new = {owner: _model_parts(old, reference_of(model), joined.get(model))}
        database.execute("DELETE FROM parts WHERE owner = ?", [owner])
        values = ((o, name, encode(part)) for o in new for name, part in new[o].items())
        database.executemany("INSERT INTO parts VALUES (?, ?, ?)", values)
    for number, value in database.execute("SELECT number, value FROM journal").fetchall():
        post = encode(_post(decode(value)))
        database.execute("UPDATE journal SET value = ? WHERE number = ?", [post, number])
    database.execute(
        "CREATE TABLE answers (number INTEGER PRIMARY KEY, key BLOB UNIQUE, value BLOB NOT NULL)"
    )


def _daemon(old: _Parts) -> _Parts:
    offsets = [[*partition, *bookmark] for partition, bookmark in old["bookmarks"]]
    record = {
        "group_by": old["shape"]["group_by"],
        "join": old["shape"]["join"],
        "cursors": {"kafka": {"offsets": offsets, "skipped": old["skipped"]}},
        "firing": _alerts(old["firing"]),
        "resolved": _alerts(old["resolved"]),
        "rejected": old["rejected"],
    }
    return {"record": record}


def _post(old: list[Any]) -> dict[str, Any]:
    names = ("segments", "classes", "columns", "rejected", "at")
    return dict(zip(names, old, strict=True), carried={})


def _monitor_parts(daemon: _Parts) -> _Parts:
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


def _model_parts(old: _Parts, reference: Reference, joined: _Parts | None) -> _Parts:
    model, slots = old.pop("model"), old.pop("slots")
    counts = {name: model[name] for name in _COUNTS}
    tallies = {
        name.replace("history/", "history/0/"): {"confusion": {"counts": counts, "chunks": chunks}}
        for name, (counts, chunks, _) in (old | {"open": model["open"]}).items()
    }
    watch: _Parts = {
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


def _ladder(delays: list[int]) -> _Parts | None:
    """Baselines were learned from all labels as they came, so nine in ten stay prompt."""
    if not any(delays):
        return None
    bound = _DELAY_HOURS[bisect_left(list(accumulate(delays[:-1])), 0.9 * sum(delays[:-1]))]
    times = {"prompt": max(bound * 3_600_000, 600_000), "clock": _NEVER, "began": _NEVER}
    return times | {"rungs": [], "coverage": [0, 0], "mature": True, "judged": [0], "fair_from": 0}


def _memory(model: _Parts, reference: Reference) -> dict[str, Any]:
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
        "firing": _alerts(model["firing"]),
        "began": [None] * len(model["firing"]),
        "ended": _alerts(model["ended"]),
    }


def _alerts(old: list[dict[str, Any]]) -> list[dict[str, Any]]:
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
    return state | {"seeded": (stamps != 0) * 1.0, "reference": reference.fingerprint * bool(same)}
