"""Serves a model, breaks one of its features, and prints the incident that prmonitor opens.

In a clone: pip install ".[sql]" scikit-learn && python examples/wine/run.py
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from urllib.request import urlopen

import numpy as np
from sklearn.datasets import load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import prmonitor

CULTIVARS = np.array(["barolo", "grignolino", "barbera"])
BOTTLES, BROKEN_FROM = 7200, 6000  # one every three seconds: six hours, of which the last is bad
TASTED_AFTER = timedelta(minutes=5)


def serve(client, database):
    """Plays the last six hours at once. A real service would leave out `timestamp`."""
    wine, rng = load_wine(), np.random.default_rng(0)
    known, unseen, taught, truths = train_test_split(
        wine.data, CULTIVARS[wine.target], test_size=0.5, random_state=0
    )
    model = make_pipeline(StandardScaler(), LogisticRegression()).fit(known, taught)

    drawn, labs = rng.integers(len(unseen), size=BOTTLES), rng.choice(["alba", "asti"], BOTTLES)
    features = unseen[drawn] * rng.normal(1, 0.03, (BOTTLES, unseen.shape[1]))
    # One lab begins to give alcohol as a fraction, and not in percent. Nothing raises an error.
    broken = (np.arange(BOTTLES) >= BROKEN_FROM) & (labs == "asti")
    features[broken, wine.feature_names.index("alcohol")] /= 100

    start, tastings = datetime.now(UTC) - timedelta(hours=6) - TASTED_AFTER, []
    for number, cultivar in enumerate(model.predict(features)):
        bottle, now = f"bottle-{number}", start + timedelta(seconds=3 * number)
        client.prediction(bottle, cultivar, lab=labs[number], timestamp=now)
        tastings.append((bottle, truths[drawn[number]], (now + TASTED_AFTER).isoformat()))
    print(f"The daemon took {client.close(timeout=60).accepted:,} predictions.")

    with database:  # the tasters know nothing of prmonitor
        database.executemany("INSERT INTO tastings VALUES (?, ?, ?)", tastings)


def wait_for(daemon, url, incidents):
    """Until the daemon answers with that many incidents."""
    deadline = time.monotonic() + 60
    while daemon.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), urlopen(f"{url}/api/v1/alerts") as answer:
            if len(found := json.load(answer)["incidents"]) >= incidents:
                return found
        time.sleep(0.2)
    sys.exit("No incident was opened." if incidents else "The daemon did not start.")


def main(port, folder):
    url, path = f"http://127.0.0.1:{port}", Path(folder, "tastings.db")
    with closing(sqlite3.connect(path)) as database:
        database.execute("CREATE TABLE tastings (bottle TEXT, cultivar TEXT, tasted_at TIMESTAMP)")
        config = Path(__file__).with_name("prmonitor.yaml")
        daemon = subprocess.Popen(
            [sys.executable, "-m", "prmonitor", "run", "-c", config, "--state-dir", folder],
            env=os.environ | {"PORT": str(port), "DATABASE": str(path)},
        )
        try:
            wait_for(daemon, url, incidents=0)
            serve(prmonitor.Client(url, model="wine"), database)
            incident = wait_for(daemon, url, incidents=1)[0]
            print(f"\nIncident {incident['id']}: {incident['message']}")
            for error in incident["examples"][:3]:
                print(f"  {error['id']} is {error['label']}, and was called {error['prediction']}")
            if sys.stdin.isatty():
                input(f"\nSee it at {url}, and press Enter to stop. ")
        finally:
            daemon.terminate()
            daemon.wait()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--port", type=int, default=10867)
    with tempfile.TemporaryDirectory() as folder:
        main(parser.parse_args().port, folder)
