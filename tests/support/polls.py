"""Polls of a table by the SQL source, one at a time."""

from collections import Counter

from prmonitor._sources.sql.source import SqlSource
from prmonitor._state import codec
from tests.support.core import Core, make_config

NOON = "2026-01-01 12:00:00"


def created(database):
    database.run("CREATE TABLE t (id text, label text, prediction text, at timestamp, note text)")
    return database


def insert(database, at, *labels):
    rows = [{"label": label, "at": at} for label in labels]
    database.run("INSERT INTO t (label, prediction, at) VALUES (:label, 'a', :at)", rows)


def config_for(database, **source):
    source = {"name": "t", "url": database.url, "cursor": "at", "every": "100ms", **source}
    return {"sql": [source if "query" in source else {"table": "t", **source}]}


class Polls:
    """Each poll is by a new source, from the cursor as it would be stored, and so is a sweep.

    With `sweeps=False`, one source makes them all, and sweeps only of its own accord.
    """

    def __init__(self, database, config=None, sweeps=True, **source):
        self.database, self.config, self.source, self.cursor = database, config or {}, source, None
        self.core, self.sweeps = Core(config_for(database, **source) | self.config), sweeps

    def __call__(self, deliveries=None, **source):
        """The labels that came. Stops after that many deliveries, or else at the poll's end."""
        if self.sweeps or not self.cursor:
            config = make_config(config_for(self.database, **self.source | source) | self.config)
            self.last = SqlSource.configured(config)[0]
        self.labels, self.rejects, self.left = Counter(), [], deliveries or 10**9
        self.unfinished = []
        self.last.run(self.cursor, self)
        return self.labels

    def deliver(self, delivery):
        if delivery.unfinished and delivery.where is str and not self.last.status().down:
            return  # a query is merely slow
        batch, self.cursor = delivery.batch, codec.decode(codec.encode(delivery.cursor))
        self.labels.update(batch.classes[code] for code in batch.actual if code >= 0)
        self.rejects += [(delivery.where(r.origin), r.reason) for r in delivery.rejects]
        self.unfinished.append(delivery.unfinished)
        self.left = self.left - 1 if len(batch) or delivery.rejects else 0
        self.times = batch.time if len(batch) else getattr(self, "times", None)
        self.core.add(batch)

    def wait(self, _):
        return self.left <= 0
