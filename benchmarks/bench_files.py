"""`prmonitor report` on 10M rows, against pandas with scikit-learn's `classification_report`.

Each runs as a process of its own, so start-up counts for both, and memory is its peak.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.harness import show

ROWS = 10_000_000
CLASSES = 20
PEER = """
import sys, pandas
from sklearn.metrics import classification_report
path, columns = sys.argv[1], ["label", "prediction"]
if path.endswith(".parquet"):
    frame = pandas.read_parquet(path, columns=columns)
else:
    frame = pandas.read_csv(path, usecols=columns)
print(classification_report(frame.label, frame.prediction))
"""
TO_PARQUET = """
import sys, pyarrow.csv, pyarrow.parquet
pyarrow.parquet.write_table(pyarrow.csv.read_csv(sys.argv[1]), sys.argv[2])
"""
LOG = "id,timestamp,model,label,prediction,score"
LOG_ROW = "r-{0},2026-01-05T09:00:00Z,fruit,CLASS{1},CLASS{2},0.93"


def write(path: Path, header: str, row: str, rows: int) -> Path:
    random = np.random.default_rng(0)
    with path.open("w") as file:
        print(header, file=file)
        for start in range(0, rows, 100_000):
            size = min(100_000, rows - start)
            truth, other = random.integers(CLASSES, size=(2, size))
            guess = np.where(random.random(size) < 0.9, truth, other)
            columns = range(start, start + size), truth.tolist(), guess.tolist()
            file.writelines(map(f"{row}\n".format, *columns))
    return path


def cost(*arguments: str | Path) -> tuple[float, float]:
    """CPU seconds and peak MB."""
    child = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"{arguments} failed")
    per_megabyte = 2**20 if sys.platform == "darwin" else 2**10
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / per_megabyte


def compare(name: str, path: Path, rows: int) -> None:
    ours, memory = cost("-m", "prmonitor", "report", path)
    theirs, their_memory = cost("-c", PEER, path)
    show(f"{name}, {rows:,} rows: speed against the peer", theirs / ours, "times", at_least=2)
    show("  prmonitor", ours, "CPU s")
    show("  pandas and scikit-learn", theirs, "CPU s")
    show("  prmonitor's memory", memory, "MB")
    show("  the peer's memory", their_memory, "MB")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path, parquet = Path(folder, "events.csv"), Path(folder, "events.parquet")
        # Numbered classes are the peer's best case. With names, it takes minutes on all the rows.
        named, numbered = LOG_ROW.replace("CLASS", "class-"), LOG_ROW.replace("CLASS", "")
        compare("CSV log, named classes", write(path, LOG, named, ROWS // 10), ROWS // 10)
        compare("CSV log, numbered classes", write(path, LOG, numbered, ROWS), ROWS)
        quoted = ",".join(f'"{cell}"' for cell in numbered.split(","))
        compare("CSV log, numbered, every cell quoted", write(path, LOG, quoted, ROWS), ROWS)
        compare("CSV, two columns", write(path, "label,prediction", "{1},{2}", ROWS), ROWS)
        cost("-c", TO_PARQUET, path, parquet)
        compare("Parquet, two columns", parquet, ROWS)
