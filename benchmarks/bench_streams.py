"""The default rules on real history, beside river's detectors. It takes about ten minutes.

It reads NAME_healthy.csv.gz and NAME_stale.csv.gz from the folder PRMONITOR_STREAMS. Each has the
columns timestamp, prediction and label. docs/performance.md says how to make them.
"""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import labels, peers
from benchmarks.harness import show
from benchmarks.simulation import forked
from prmonitor._config.schema import Config
from prmonitor._events.batch import NO_CLASS, concatenate
from prmonitor._events.time import DAY
from prmonitor._pipeline.pipeline import Pipeline
from prmonitor._settings import parse_config

NAMED_WITHIN = {"flights": 7 * DAY, "bike": 28 * DAY, "elec": 14 * DAY}
PEERS = {"ADWIN": lambda: peers.Adwin(0.002), "Page-Hinkley": lambda: peers.PageHinkley(50)}


def load(path):
    table = pd.read_csv(path, dtype={"label": str, "prediction": str})
    codes, _ = pd.factorize(pd.concat([table.label, table.prediction]), sort=True)
    time = table.timestamp.to_numpy() * 1000 - labels.START
    return labels.events(time, codes[: len(table)], codes[len(table) :])


def faults(batch, within):
    """From each of ten times, 40% of a class's hits go to the class it is most taken for."""
    random = np.random.default_rng(0)
    times = np.linspace(batch.time[0], batch.time[-1] - within, 11)[1:].astype(np.int64)
    for number, time in enumerate(times.tolist()):
        own = number % len(batch.classes)
        other = np.bincount(batch.predicted[(batch.actual == own) & (batch.predicted != own)])
        part = batch.take((batch.time >= time) & (batch.time < time + within))
        taken = (part.predicted == own) & (random.random(len(part)) < 0.4)
        yield time, own, replace(part, predicted=np.where(taken, other.argmax(), part.predicted))


def pages(pipeline):
    pipeline.finish()
    snapshot = pipeline.snapshot()
    return [a for a in (*snapshot.resolved, *snapshot.firing) if a.severity != "info"]


def a_month(times, batch):
    """Pages within a day of a counted one are one."""
    counted = []
    for time in sorted(times):
        if not counted or time > counted[-1] + DAY:
            counted.append(time)
    return len(counted) * 30 * DAY / np.ptp(batch.time)


def ours(batch, within):
    """Pages in 30 days, the share of the time with one open, and the faults named."""
    pipeline, done, named = Pipeline(Config()), 0, 0
    for time, own, broken in faults(batch, within):
        stop = int(batch.time.searchsorted(time))
        pipeline.process(batch.take(slice(done, stop)))
        twin, done = forked(pipeline), stop
        twin.process(broken)
        subject = str(own), "recall"
        named += any(a.started_at > time and a.subject[1:] == subject for a in pages(twin))
    pipeline.process(batch.take(slice(done, None)))
    alerts, hours = pages(pipeline), np.arange(batch.time[0], batch.time[-1], DAY // 24)
    open_ = np.zeros(len(hours), bool)
    for alert in alerts:
        open_ |= (hours >= alert.started_at) & (hours < (alert.resolved_at or np.inf))
    return a_month([alert.started_at for alert in alerts], batch), open_.mean(), named


def with_no_labels(batch):
    """The pages in 30 days of `prediction_rate`."""
    pipeline = Pipeline(parse_config("unlabelled: keep"))
    pipeline.process(replace(batch, actual=np.full(len(batch), NO_CLASS)))
    return a_month([alert.started_at for alert in pages(pipeline)], batch)


def theirs(peer, batch, within):
    """One detector for each class's recall."""

    def alarms(own, events):
        rows = events.take(events.actual == own)
        return rows.time[list(peer().alarms((rows.predicted != own).astype(int).tolist()))]

    named = 0
    for time, own, broken in faults(batch, within):
        named += (alarms(own, concatenate([batch.take(batch.time < time), broken])) >= time).any()
    times = np.concatenate([alarms(own, batch) for own in range(len(batch.classes))])
    return a_month(times, batch), named


def main(kinds=("healthy", "stale"), names=NAMED_WITHIN, others=PEERS):
    if not (folder := os.environ.get("PRMONITOR_STREAMS")):
        print("  skipped: PRMONITOR_STREAMS names no folder")
        return
    for kind in kinds:
        streams = {name: load(Path(folder) / f"{name}_{kind}.csv.gz") for name in names}
        found = {name: ours(batch, NAMED_WITHIN[name]) for name, batch in streams.items()}
        healthy = kind == "healthy"
        for name, (rate, open_, named) in found.items():
            what = f"{name}, {kind}: {named} named, {open_:.0%} open; pages"
            show(what, rate, "per 30 d", at_most=1 if healthy else None)
        _, open_, named = np.transpose(list(found.values()))
        show("  time with a page open", 100 * open_.mean(), "%", at_most=20 if healthy else None)
        show("  planted faults named", named.sum(), "of 30", at_least=24 if healthy else 22)
        for name, batch in streams.items() if healthy else ():
            show(f"  {name} with no labels: pages", with_no_labels(batch), "per 30 d", at_most=1)
        for title, peer in others.items():
            rates, named = np.transpose(
                [theirs(peer, b, NAMED_WITHIN[n]) for n, b in streams.items()]
            )
            show(f"  {title}: {named.sum():.0f} named; mean pages", rates.mean(), "per 30 d")
