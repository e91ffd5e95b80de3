"""`prmonitor.evaluate` on a million rows in memory, beside scikit-learn's report."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from sklearn.metrics import classification_report

import prmonitor
from benchmarks.harness import cpu_seconds, show

ROWS, CLASSES = 1_000_000, 20


def main():
    rng = np.random.default_rng(0)
    truth = rng.integers(CLASSES, size=ROWS)
    guess = np.where(rng.random(ROWS) < 0.9, truth, rng.integers(CLASSES, size=ROWS))
    texts = np.array([f"class {number}" for number in range(CLASSES)])
    for what, names in (("integers", np.arange(CLASSES)), ("texts", texts)):
        columns = {"label": names[truth], "prediction": names[guess]}
        tables = {"pandas": pd.DataFrame(columns), "polars": pl.DataFrame(columns)}
        jobs = {kind: partial(prmonitor.evaluate, table) for kind, table in tables.items()}
        # It is given numpy's arrays, on which it is quicker than on a DataFrame's columns.
        jobs["peer"] = partial(classification_report, *columns.values())
        seconds = cpu_seconds(jobs)
        show(f"{what}: classification_report", seconds["peer"], "s")
        for kind in tables:
            ratio = seconds["peer"] / seconds[kind]
            show(f"  our speed over that, from {kind}", ratio, "x", at_least=2)
