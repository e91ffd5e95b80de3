"""Labels joined from a table, against the same labels posted as JSON Lines. In the daemon's CPU."""

import json
import re
import tempfile
import time
import uuid
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchmarks.bench_daemon import events_in, usage
from benchmarks.harness import show
from tests.support.daemon import Daemon
from tests.support.databases import Database, Postgres

EVENTS, ROUNDS = 200_000, 2
START = datetime(2026, 1, 5, tzinfo=UTC)


def events(field):
    return [
        {
            "id": f"r-{n:08}",
            field: f"class-{n % 10}",
            "timestamp": f"{START + timedelta(0, n / 100)}",
        }
        for n in range(EVENTS)
    ]


def post(daemon, all_events):
    for at in range(0, EVENTS, 5000):
        lines = "\n".join(map(json.dumps, all_events[at : at + 5000]))
        assert re.search('"accepted": 5000', daemon.request("/api/v1/events", lines.encode())[1])


def cpu_seconds(folder, database):
    """The table is there all along, and gets its name once the predictions are saved."""
    config = {"join": {}, "state": {"checkpoint_every": "1s"}}
    if database:
        source = {"name": "t", "url": database.url, "table": "t", "cursor": "timestamp"}
        config["sql"] = [source | {"every": "2s"}]
    daemon = Daemon(Path(folder) / uuid.uuid4().hex, config, state=True).start()
    try:
        post(daemon, events("prediction"))
        time.sleep(2.5)
        before = usage(daemon)[0]
        if database:
            database.run("ALTER TABLE waiting RENAME TO t")
        else:
            post(daemon, events("label"))
        while events_in(daemon) < EVENTS:
            time.sleep(0.25)
        return usage(daemon)[0] - before
    finally:
        daemon.stop()
        if database:
            database.run("ALTER TABLE t RENAME TO waiting")


def main():
    with tempfile.TemporaryDirectory() as folder, Postgres() as server:
        tables = {"SQLite": Database(f"sqlite:///{folder}/t"), "PostgreSQL": server.new_database()}
        for database in tables.values():
            database.run("CREATE TABLE waiting (id text, label text, timestamp timestamptz)")
            database.run("INSERT INTO waiting VALUES (:id, :label, :timestamp)", events("label"))
            database.run("CREATE INDEX by_time ON waiting (timestamp)")
        runs = [[cpu_seconds(folder, d) for d in (None, *tables.values())] for _ in range(ROUNDS)]
    posted, *polled = map(min, zip(*runs, strict=True))
    show("labels posted", EVENTS / posted, "per s")
    for name, cost in zip(tables, polled, strict=True):
        show(f"labels from {name}", EVENTS / cost, "per s")
        show("  against posted", posted / cost, "times", at_least=0.5)
