"""Whole `prmonitor backtest` commands on sparse events, start-up included."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import child_cpu, released, show
from tests.support.core import T0
from tests.support.programs import ROOT

EVENTS, CLASSES, MONTH = 30_000, 40, 30 * 86_400


def sparse(path, groups=1, versions=1):
    """A tenth are wrong, and one class breaks after twenty days. Versions follow one another."""
    random = np.random.default_rng(0)
    time = np.sort(random.integers(MONTH, size=EVENTS))
    label = random.integers(CLASSES, size=EVENTS)
    wrong = random.random(EVENTS) < np.where((label == 7) & (time > MONTH * 2 / 3), 0.6, 0.1)
    prediction = (label + wrong * random.integers(1, CLASSES, EVENTS)) % CLASSES
    columns = (
        T0 + time,
        label,
        prediction,
        random.integers(groups, size=EVENTS),
        time * versions // MONTH,
    )
    header = "timestamp,label,prediction,shop,version"
    np.savetxt(path, np.transpose(columns), "%d", ",", header=header, comments="")
    return path


def backtest(tree, path, *flags):
    runs = [
        child_cpu(tree, "-m", "prmonitor", "backtest", "--format", "json", path, *flags)
        for _ in range(2)
    ]
    alerts = json.loads(runs[0][1])["alerts"]
    return min(cpu for cpu, _ in runs), {(a["class"], a["metric"], a["started_at"]) for a in alerts}


def main():
    with tempfile.TemporaryDirectory() as folder:
        path = sparse(Path(folder) / "events.csv")
        (old, old_alerts), (plain, alerts) = backtest(released(), path), backtest(ROOT, path)
        show("30,000 events in a month: against the last release", old / plain, "times", at_least=4)
        show(f"  alerts that differ, of its {len(old_alerts)}", len(alerts ^ old_alerts))
        for what, flags in (("groups", ("--group-by", "shop")), ("versions", ())):
            few, many = (backtest(ROOT, sparse(path, **{what: n}), *flags)[0] for n in (100, 1000))
            show(f"100 {what}: CPU against none", few / plain, "times", at_most=4)
            show(f"1,000 {what}: CPU against 100", many / few, "times", at_most=10)
