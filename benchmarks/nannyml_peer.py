"""Run in NannyML's own environment: `nannyml_peer.py NAME CHUNK DATA` prints CBPE's estimates."""

import json
import os
import sys
import time
from pathlib import Path

os.environ["NML_DISABLE_USAGE_LOGGING"] = "1"

import nannyml

METRICS = ["precision", "recall"]


def cards():
    reference, later, _ = nannyml.load_synthetic_multiclass_classification_dataset()
    scores = {name: f"y_pred_proba_{name}" for name in reference["y_true"].unique()}
    return reference, later, scores, "classification_multiclass"


def census():
    import pandas

    def read(frame):
        employed = frame["prediction"] == "employed"
        columns = {"y_pred": employed * 1, "y_true": (frame["label"] == "employed") * 1}
        return pandas.DataFrame(columns | {"p": frame["score"].where(employed, 1 - frame["score"])})

    data = Path(sys.argv[3])
    reference = read(pandas.read_json(data / "census_employment.jsonl.gz", lines=True))
    later = read(pandas.read_csv(data / "census_later.csv.gz"))
    return reference, later, "p", "classification_binary"


if __name__ == "__main__":
    reference, later, scores, kind = {"cards": cards, "census": census}[sys.argv[1]]()
    chunk = int(sys.argv[2])
    later = later[: len(later) // chunk * chunk].drop(columns="y_true", errors="ignore")
    began = time.process_time()
    estimator = nannyml.CBPE(
        metrics=METRICS,
        y_pred="y_pred",
        y_pred_proba=scores,
        y_true="y_true",
        problem_type=kind,
        chunk_size=chunk,
    ).fit(reference)
    found = estimator.estimate(later).filter(period="analysis").to_df()
    seconds = time.process_time() - began
    print(json.dumps([seconds, [found[metric]["value"].tolist() for metric in METRICS]]))
