"""Format 2 to 3: a model's two halves become one, and all alerts move to one record.

Format 2 kept a model's pairs under `scored/NAME` and its predictions under `intake/NAME`, each
with series ids of its own. The pairs' ids stay, and the predictions' are laid over them. The
join's ids gain a checksum, and the log stays as it is. A model seeds its own history.
"""

import sqlite3
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from msgspec.msgpack import Ext

from prmonitor._aggregate.reference import Reference
from prmonitor._alerts.incidents import incident_id
from prmonitor._config.schema import Config
from prmonitor._events.batch import Segment
from prmonitor._join.store import sealed
from prmonitor._state.codec import AGGREGATE, decode, encode

_Parts = dict[str, Any]
_NEVER = -(2**55)
_NEW_TABLES = (
    "CREATE TABLE history (model TEXT, length INTEGER, start INTEGER, value BLOB NOT NULL)",
    "CREATE UNIQUE INDEX history_by_time ON history (model, length, start)",
    "CREATE TABLE past_alerts (model TEXT, ended INTEGER, value BLOB NOT NULL)",
)
_RENAMED = {
    "settles_at": "young_until",
    "stakes": "statistic",
    "calm": "recovery",
    "calm_needed": "recovery_needed",
    "calm_since": "recovery_since",
    "donor": "inherited_from",
    "donors": "versions",
    "dispersion": "design_effect",
    "unjudged": "unseen",
    "width": "margin",
    "briefed": "totals",
}


def migrate(
    database: sqlite3.Connection, config: Config, reference_of: Callable[[str], Reference]
) -> None:
    def take(owner: str) -> _Parts:
        rows = database.execute("SELECT name, value FROM parts WHERE owner = ?", [owner])
        parts = {name: decode(value) for name, value in rows}
        database.execute("DELETE FROM parts WHERE owner = ?", [owner])
        return parts

    def put(owner: str, name: str, value: object) -> None:
        database.execute("INSERT INTO parts VALUES (?, ?, ?)", [owner, name, encode(value)])

    for statement in _NEW_TABLES:
        database.execute(statement)
    database.create_function("sealed", 3, sealed)
    database.execute("UPDATE ledger SET entry = sealed(place, key, entry)")
    owners = [owner for (owner,) in database.execute("SELECT DISTINCT owner FROM parts")]
    if not owners:
        return
    daemon, monitor = take("daemon")["record"], take("monitor")["record"]
    join, default_label = monitor["join"], config.join and config.join.default_label
    alerts = {
        "firing": {},
        "last_end": {},
        "ended": list(map(_alert, monitor["ended"])),
        "published": list(map(_alert, daemon.pop("firing"))),
        "resolved": list(map(_alert, daemon.pop("resolved"))),
    }
    for name in sorted({owner.partition("/")[2] for owner in owners if "/" in owner}):
        model = _Model(name, alerts, default_label)
        record = model.record(
            take(f"scored/{name}"), take(f"intake/{name}"), join["models"].get(name)
        )
        put(f"model/{name}", "record", record)
        for number, aggregate in enumerate(model.aggregates):
            put(f"model/{name}", str(number), aggregate)
    kept = "waiting", "expired", "defaulted", "corrections", "newest", "unpaired"
    join["models"] = {n: {k: m[k] for k in kept if k in m} for n, m in join["models"].items()}
    join["watermarks"] = monitor["watermark"]
    put("daemon", "record", daemon)
    put("shared", "record", {"join": join, "exceeded": monitor["exceeded"]})
    put("alerts", "record", alerts)


class _Model:
    def __init__(self, name: str, alerts: _Parts, default_label: object) -> None:
        self.aggregates: list[object] = []
        self._name, self._alerts, self._default_label = name, alerts, default_label
        self._ids: Any = None  # while the predictions are converted: the new id of each old one

    def record(self, scored: _Parts, intake: _Parts, joined: _Parts | None) -> _Parts:
        keys = list(_frozen(scored.get("slots", ())))
        record: _Parts = {"series": keys, "labelling": {}}
        if joined:
            record["labelling"] = {name: joined[name] for name in ("delay_sum", "recent_delay")}
            record["labelling"]["delays"] = np.array(joined["delays"], np.int64)
        if scored:
            record |= {"pairs": self._counts(scored), "on_pairs": self._evaluator(scored, True)}
        if intake:
            own, ids = _frozen(intake["slots"]), {key: at for at, key in enumerate(keys)}
            keys += (key for key in own if key and key not in ids)
            ids = {key: at for at, key in enumerate(keys) if key}
            self._ids, self._width = np.array([ids.get(key, -1) for key in own], int), len(keys)
            record["predictions"] = counts = self._counts(intake)
            record["on_predictions"] = self._evaluator(intake, False)
            _, labelled, settled = counts["counters"]
            record["labelling"]["counts"] = np.array([labelled, settled - labelled])
            counts["counters"][1:] = 0
        times = (record.get(side, {}).get("moved_at", 0) for side in ("predictions", "pairs"))
        record["heard"] = [{"first": time, "last": time} for time in times]
        return record

    def _moved(self, array: Any, fill: int = 0) -> Any:
        """An array over the old series, over the new."""
        if self._ids is None or not isinstance(array, np.ndarray):
            return array
        moved = np.full((*array.shape[:-1], self._width + 1), fill, array.dtype)
        moved[..., self._ids[: array.shape[-1]]] = array
        return moved[..., :-1]

    def _counts(self, parts: _Parts) -> _Parts:
        old, windows = parts["counts"], {}
        for key, window in old["windows"].items():
            tallies = {at: parts[f"window/{key}/{at}"] for at in window["buckets"]}
            total = np.zeros((3, len(parts["slots"])), np.int64)
            for at, tally in tallies.items():
                total[:, : tally["confusion"]["counts"].shape[1]] += tally["confusion"]["counts"]
                if "times" not in tally:  # from format 1, where only the bucket's edges are known
                    length = int(key.removesuffix("ms")) if key.endswith("ms") else 0
                    tally["times"] = {
                        "first": -(-at * length // 60),
                        "last": -(-(at + 1) * length // 60),
                    }
            windows[key] = {
                "spec": window["name"],
                "born": window["born"],
                "buckets": {at: self._aggregate(tally) for at, tally in tallies.items()},
                "counts": self._moved(total),
            }
        return {
            "windows": windows,
            "counters": self._moved(old["counters"]),
            "newest": self._moved(old["newest"], _NEVER),
            "seen": self._moved(old["seen"], _NEVER),
            "surplus": dict(_frozen(old["forgotten"])),
            "watermark": old["clock"],
            "moved_at": old["moved_at"],
            "events": old["position"],
            "late": old["late"],
        }

    def _evaluator(self, parts: _Parts, labelled: bool) -> _Parts:
        watch, scope, horizons = parts["watch"], (self._name, labelled), {}
        self._alerts["last_end"][scope] = dict(_frozen(watch["over"]))
        for memory in watch["memories"]:
            age, blocks = memory["age"], memory["history"]
            blocks = [(s, n, self._aggregate(parts[f"history/{age}/{s}/{n}"])) for s, n in blocks]
            horizons[age] = {
                "states": {n: self._state(n, s) for n, s in memory["states"].items() if n != "mix"},
                "staleness": self._state("", memory["presence"]),
                "design_effect": self._state("", memory["dispersion"]),
                "lookback": {"blocks": blocks, "totals": self._moved(memory["totals"])},
                "evaluated_until": memory["judged_until"],
                "steps": memory["steps"],
            }
            self._alerts["ended"] += map(_alert, memory["ended"])
            for old, began in zip(memory["firing"], memory["began"], strict=True):
                alert = _alert(old) | ({} if began is None else {"first_step": began})
                own = self._alerts["firing"].setdefault(scope, {}).setdefault(age, {})
                own[_identity(old)] = alert
        step = {"end": watch["open_until"], "on_time": self._aggregate(parts["open"])}
        return {
            "open": step | {"late": self._moved(watch["open_untimely"])},
            "horizons": horizons,
            "maturity": self._maturity(watch["ladder"], parts)
            if labelled and watch["ladder"]
            else None,
        }

    def _maturity(self, ladder: _Parts, parts: _Parts) -> _Parts:
        queues = [
            {"horizon": rung["age"], "labels": rung["labels"], "errors": rung["errors"]}
            | {
                "waiting": {
                    e: self._aggregate(parts[f"rung/{rung['age']}/{e}"]) for e in rung["waiting"]
                }
            }
            for rung in ladder["rungs"]
        ]
        same = {name: ladder[name] for name in ("prompt", "clock", "began", "coverage", "mature")}
        return same | {
            "queues": queues,
            # Format 1 had no horizons, and learned the default label's baselines from all labels.
            "default_label": self._default_label if queues else None,
            "phase": (ladder["judged"], ladder["fair_from"]),
        }

    def _state(self, rule: str, old: _Parts) -> _Parts:
        state = {_RENAMED.get(name, name): self._moved(value) for name, value in old.items()}
        if (
            rule in ("drop", "estimate") and "firing" in state
        ):  # while it fired, the pending counts were its level
            firing = state["firing"]
            state.setdefault("design_effect", 1)  # which format 1 did not learn
            state["fell_at"] = state["fired_at"] = state["pending_since"] * firing
            for kind in ("trials", "errors"):
                state[f"level_{kind}"] = state[f"pending_{kind}"] * firing
                state[f"pending_{kind}"] = state[f"pending_{kind}"] * (1 - firing)
        if rule == "estimate":
            learned, scores = state.pop("learned", ()), state.get("scores")
            state["calibration"] = {_frozen(segment): samples for segment, *samples in learned}
            state["calibrated_at"] = state.pop("learned_at", _NEVER)
            state["scores"] = scores and {"histogram": self._histogram(scores, by_series=True)}
        return state

    def _aggregate(self, tally: _Parts) -> Ext:
        times = tally.get("times", {"first": -_NEVER, "last": _NEVER})
        counts, parts = self._moved(tally["confusion"]["counts"]), dict(self._parts(tally))
        self.aggregates.append([counts, times["first"], times["last"], parts])
        return Ext(AGGREGATE, b"%d" % (len(self.aggregates) - 1))

    def _parts(self, tally: _Parts) -> Iterator[tuple[str, object]]:
        if old := tally.get("confidence"):
            yield "confidence", {"histogram": self._histogram(old, by_series=True)}
        if old := tally.get("weights"):
            yield "weights", {"sums": self._moved(old["sums"])}
        if self._ids is not None:  # nothing ever read the rest of what was kept of predictions
            return
        chunks = tally["confusion"]["chunks"]
        yield "confusions", {"chunks": chunks, "size": sum(chunk.shape[1] for chunk in chunks)}
        if old := tally.get("predictions"):
            yield "coverage", {"predictions": old["by_slot"]}
        if old := tally.get("sets"):
            rows = {(m, v, tuple(sorted(groups.items()))): n for m, v, groups, *n in old["rows"]}
            yield "sets", {"by_segment": rows}
        if old := tally.get("attributes"):
            yield "attributes", {"splits": old}
        if old := tally.get("examples"):
            yield "examples", old
        if old := tally.get("class_scores"):
            histograms = {_frozen(key): self._histogram(each) for *key, each in old["histograms"]}
            yield "class_scores", {"histograms": histograms}

    def _histogram(self, old: _Parts, by_series: bool = False) -> _Parts:
        chunks = old["chunks"]
        if by_series and self._ids is not None:
            chunks = [(self._ids[keys >> 24] << 24 | keys % 2**24, sums) for keys, sums in chunks]
        return {"chunks": chunks, "level": old["level"], "size": sum(len(k) for k, _ in chunks)}


def _identity(alert: _Parts) -> tuple[object, ...]:
    return Segment(*_frozen(alert["segment"])), alert["rule"], alert["class_name"], alert["metric"]


def _alert(old: _Parts) -> _Parts:
    """In format 1, each alert stood alone."""
    alert, said = dict(old), dict(old["finding"])
    del alert["finding"]
    if cause := said.get("cause"):
        said["cause"] = {
            "keys": cause["clues"],
            "where": cause["where"],
            "examples": cause["examples"],
        }
    incident = old.get("incident") or incident_id(_identity(old), old["started_at"])
    return alert | {"annotations": said, "incident": incident}


def _frozen(value: Any) -> Any:
    """With tuples for lists, so that it can be a key."""
    return tuple(map(_frozen, value)) if isinstance(value, list) else value
