"""Estimates against the truth, the labels alone and NannyML's CBPE; and the rule `estimate`.

PRMONITOR_STREAMS may name a folder of real streams, as NAME_healthy.csv.gz and the like.
"""

import dataclasses
import itertools
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import cpu_seconds, show
from prmonitor._events.batch import NO_CLASS, concatenate
from prmonitor._events.time import DAY
from prmonitor._offline.references import references_of
from prmonitor._offline.replay import EVERYTHING, backtest, totals
from prmonitor._settings import parse_config
from prmonitor._sources.files.content import ReadOptions
from prmonitor._sources.files.inputs import Inputs
from prmonitor._stats.estimate import estimate
from prmonitor._stats.strata import Strata
from prmonitor._views.report import models_report
from tests.support.core import decode, make_config
from tests.support.programs import CACHE, ROOT
from tests.support.regimes import REGIMES, Payments, labelled

DATA = ROOT.parent / "shared" / "data"
PINS = "nannyml==0.13.1 pandas<2.3 numpy<2 scikit-learn<1.6 category-encoders<2.7 pyarrow<18"
SCORED = "events: {fields: {score: score}}\n"
CONFIG = parse_config(SCORED + "unlabelled: keep\nalerts: {drop: {reference: r}}")
METRICS, CHANGE = ("precision", "recall"), 30_000  # events after the cards' reference
# The width of the interval was tuned on the first two.
STREAMS = "flights", "elec", "bike", "occupancy"


def main():
    audits()
    regimes()
    if folder := os.environ.get("PRMONITOR_STREAMS"):
        for name in STREAMS:
            weekly(Path(folder), name)
    else:
        print("  real streams need PRMONITOR_STREAMS")
    if not DATA.exists():
        print("  the rest needs the public data sets")
        return
    cards = read(DATA / "nannyml_cards.jsonl.gz", timed=True)
    past, later = cards.take(slice(60_000)), cards.take(slice(60_000, None))
    compare("cards", past, later, 6000, lambda figures: figures.mean(axis=2))
    census = read(DATA / "census_employment.jsonl.gz"), read(DATA / "census_later.csv.gz")
    compare("census", *census, 5000, lambda figures: figures[..., 0])
    alerts = backtest(with_labels(later, 0), CONFIG, reference(past)).alerts
    starts = later.time.searchsorted([alert.started_at for alert in alerts]) - CHANGE
    show("cards, no labels: alerts before the change", (starts < 0).sum(), at_most=0)
    show(
        "cards, no labels: first alert after it", starts[starts >= 0].min(), "events", at_most=6000
    )


def regimes(runs=15, size=10_000):
    """The precision and recall to believe of a class that is 5% of the events."""
    for regime, weighted in itertools.product(REGIMES, (False, True)):
        errors, covered, plain, unknown = [], [], [], 0
        for seed in range(runs):
            random = np.random.default_rng(seed)
            payments = Payments.drawn(random, size)
            settings, rows = labelled(payments, regime, random, weighted)
            references = {}
            if regime == "none":
                own, past = labelled(Payments.drawn(random, size), "all", random, weighted)
                counted = totals([decode(past, make_config(own))[0]], make_config(own))
                references["r"] = references_of(counted.snapshot)
                settings["alerts"]["drop"] = {"reference": "r"}
            config = make_config(settings)
            counted = totals([decode(rows, config)[0]], config, references)
            [model], truth = models_report(counted.snapshot, EVERYTHING), payments.truth(weighted)
            [row] = (each for each in model["classes"] if each["class"] == "fraud")
            for metric in METRICS:
                figure, true = row["figures"][metric], truth["fraud", metric]
                covered.append(figure["interval"][0] <= true <= figure["interval"][1])
                unknown += figure["value"] is None
                errors += [] if figure["value"] is None else [abs(figure["value"] - true)]
                plain += [] if row[metric] is None else [abs(row[metric] - true)]
        what = f"labels: {regime}{', weighted' if weighted else ''}"
        show(f"{what}: the interval covers", np.mean(covered), at_least=0.9)
        show(f"{what}: mean error", np.mean(errors))
        if plain:
            show(f"{what}: that of the labelled events alone", np.mean(plain))
        if unknown:
            show(f"{what}: unknown", unknown / len(covered))


def weekly(folder, name):
    """Each week of a real stream: with no labels, and with a fifth of them."""
    references = reference(read(folder / f"{name}_healthy.reference.csv.gz", timed=True))
    events = read(folder / f"{name}_healthy.csv.gz", timed=True)
    week = (events.time - events.time[0]) // (7 * DAY)

    def shown(batch):
        [model] = models_report(totals([batch], CONFIG, references).snapshot, EVERYTHING)
        return {(r["class"], m): r["figures"][m] for r in model["classes"] for m in METRICS}

    weeks = [events.take(week == each) for each in np.unique(week)]
    truths = list(map(shown, weeks))
    for share, target in ((0, 0.9), (0.2, 0.95)):
        found = [
            (truth[key]["value"], figure["value"], *figure["interval"])
            for seed, (batch, truth) in enumerate(zip(weeks, truths, strict=True))
            for key, figure in shown(with_labels(batch, share, seed)).items()
            if figure["value"] is not None and truth.get(key, {}).get("value") is not None
        ]
        true, value, low, high = np.transpose(found)
        what = f"{name}, {len(found)} weekly figures, {share:.0%} labelled"
        show(f"{what}: covered", ((low <= true) & (true <= high)).mean(), at_least=target)
        show(f"{what}: mean width", (high - low).mean())
        show(f"{what}: mean error", abs(value - true).mean())


def read(path, timed=False):
    with Inputs([str(path)], parse_config(SCORED), ReadOptions(), timed=timed) as inputs:
        return concatenate(list(inputs.batches()))


def reference(events):
    return {"r": references_of(totals([events], parse_config(SCORED)).snapshot)}


def with_labels(events, share, seed=0):
    kept = np.random.default_rng(seed).random(len(events)) < share
    return dataclasses.replace(events, actual=np.where(kept, events.actual, NO_CLASS))


def figures(events, references, chunk):
    """By plain, estimated, low and high; then by chunk, metric and class."""
    found = []
    for start in range(0, len(events) - chunk + 1, chunk):
        counted = totals([events.take(slice(start, start + chunk))], CONFIG, references)
        [model] = models_report(counted.snapshot, EVERYTHING)
        rows = sorted(model["classes"], key=lambda row: row["class"])
        found.append(
            [
                [(r[m], r["estimated"][m], *r["estimated"][f"{m}_interval"]) for r in rows]
                for m in METRICS
            ]
        )
    return np.moveaxis(np.array(found, float), 3, 0)


def compare(name, past, later, chunk, as_nannyml):
    references, unlabelled = reference(past), with_labels(later, 0)
    truth = figures(later, references, chunk)[0]
    _, alone, low, high = figures(unlabelled, references, chunk)
    seconds, theirs = nannyml(name, chunk)
    errors = [
        abs(each - as_nannyml(truth)).mean() for each in (as_nannyml(alone), np.transpose(theirs))
    ]
    show(f"{name}, no labels: mean error", errors[0])
    show(f"{name}, no labels: over CBPE's", errors[0] / errors[1], "times", at_most=1.15)
    show(f"{name}, no labels: the interval covers", ((low <= truth) & (truth <= high)).mean())
    ours = cpu_seconds({name: lambda: figures(unlabelled, reference(past), chunk)})[name]
    show(f"{name}: speed over CBPE's, with fitting", seconds / ours, "times", at_least=10)
    for share in (0.05, 0.2):
        runs = [figures(with_labels(later, share, seed), references, chunk) for seed in range(5)]
        plain, both, low, high = np.swapaxes(runs, 0, 1)
        error, what = abs(both - truth).mean(), f"{name}, {share:.0%} labelled"
        show(f"{what}: mean error", error)
        show(
            f"{what}: over the labels' alone", error / abs(plain - truth).mean(), "times", at_most=1
        )
        show(
            f"{what}: over the scores' alone",
            error / abs(alone - truth).mean(),
            "times",
            at_most=1.15,
        )
        show(f"{what}: the interval covers", ((low <= truth) & (truth <= high)).mean())


def nannyml(name, chunk):
    folder = CACHE / "nannyml"
    if not (folder / "complete").exists():
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        subprocess.run(
            [folder / "bin/pip", "install", "-q", *PINS.split(), "statsmodels"], check=True
        )
        (folder / "complete").touch()
    peer = Path(__file__).with_name("nannyml_peer.py")
    output = subprocess.check_output(
        [folder / "bin/python", "-P", peer, name, str(chunk), DATA],
        env=os.environ | {"NML_DISABLE_USAGE_LOGGING": "1", "OMP_NUM_THREADS": "1"},
        cwd=tempfile.gettempdir(),
    )
    return json.loads(output.splitlines()[-1])


def audits(trials=1000, size=10**6):
    """The counts of the audit traffic, drawn directly: all that is flagged is labelled."""

    def sample(counts, cells=((), (), ())):
        scored = np.zeros((2, 2, 0))
        return Strata(
            ["0", "1"], np.array(counts, float), np.zeros(0, int), scored, np.array(cells, int)
        )

    random = np.random.default_rng(20)
    for name, rates in (("1%", [0.01]), ("5%", [0.05]), ("1% and then 5%", [0.01, 0.05])):
        covered = 0
        for _ in range(trials):
            shares = [0.005 * 0.7, 0.995 * 0.002, 0.005 * 0.3, 0.995 * 0.998]
            halves = random.multinomial(size // len(rates), shares, len(rates))
            hits, false, misses, rest = halves.sum(axis=0)
            found, fine = random.binomial(halves[:, 2:], np.array(rates)[:, None]).sum(axis=0)
            made = sample([[misses + rest, hits + false], [0, 0], [0, 0]])
            counts = [[found + fine, hits + false], [fine + false, hits + found], [fine, hits]]
            in_hand = sample(counts, [[0, 1], [1, 0], [false, found]])
            low, high = estimate(made, in_hand, Strata.empty(), unbiased=True).ends()[:, 1, 1]
            covered += low <= hits / (hits + misses) <= high
        show(f"an audit of {name}: recall's interval covers", covered / trials, at_least=0.93)
