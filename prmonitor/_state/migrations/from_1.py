"""Format 1 to 2: what went by position now goes by name. The ledger stays as it is."""

import sqlite3
from collections.abc import Callable
from typing import Any

from prmonitor._alerts.reference import Reference
from prmonitor._state.codec import Parts, decode, encode
from prmonitor._state.migrations.from_1_monitor import alerts, model_parts, monitor_parts


def migrate(database: sqlite3.Connection, reference_of: Callable[[str], Reference]) -> None:
    query = "SELECT value FROM parts WHERE owner = 'daemon' AND name = 'join'"
    joined = {
        m: t for (v,) in database.execute(query) for m, t in decode(v)["totals"]["models"].items()
    }
    for (owner,) in database.execute("SELECT DISTINCT owner FROM parts").fetchall():
        rows = database.execute("SELECT name, value FROM parts WHERE owner = ?", [owner])
        old = {name: decode(value) for name, value in rows}
        if owner == "daemon":
            new = {"daemon": _daemon(old), "monitor": monitor_parts(old)}
        else:
            model = owner.partition("/")[2]
            new = {owner: model_parts(old, reference_of(model), joined.get(model))}
        database.execute("DELETE FROM parts WHERE owner = ?", [owner])
        values = ((o, name, encode(part)) for o in new for name, part in new[o].items())
        database.executemany("INSERT INTO parts VALUES (?, ?, ?)", values)
    for number, value in database.execute("SELECT number, value FROM journal").fetchall():
        post = encode(_post(decode(value)))
        database.execute("UPDATE journal SET value = ? WHERE number = ?", [post, number])
    database.execute(
        "CREATE TABLE answers (number INTEGER PRIMARY KEY, key BLOB UNIQUE, value BLOB NOT NULL)"
    )


def _daemon(old: Parts) -> Parts:
    offsets = [[*partition, *bookmark] for partition, bookmark in old["bookmarks"]]
    record = {
        "group_by": old["shape"]["group_by"],
        "join": old["shape"]["join"],
        "cursors": {"kafka": {"offsets": offsets, "skipped": old["skipped"]}},
        "firing": alerts(old["firing"]),
        "resolved": alerts(old["resolved"]),
        "rejected": old["rejected"],
    }
    return {"record": record}


def _post(old: list[Any]) -> dict[str, Any]:
    names = ("segments", "classes", "columns", "rejected", "at")
    return dict(zip(names, old, strict=True), carried={})
