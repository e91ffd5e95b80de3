"""Timing, and the form in which figures are printed."""

import gc
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from tests.support.programs import CACHE, ROOT

RELEASED = "98904f1"


def cpu_seconds(jobs: Mapping[str, Callable[[], object]], rounds: int = 3) -> dict[str, float]:
    """Each job's least CPU time. They take turns, so that a busy spell hits all alike."""
    best = dict.fromkeys(jobs, float("inf"))
    for _ in range(rounds):
        for name, job in jobs.items():
            gc.collect()
            start = time.process_time()
            job()
            best[name] = min(best[name], time.process_time() - start)
    return best


def show(
    what: str,
    value: float,
    unit: str = "",
    *,
    at_least: float | None = None,
    at_most: float | None = None,
) -> None:
    verdict = ""
    if at_least is not None:
        verdict = f"target >= {at_least:,g}: {'met' if value >= at_least else 'MISSED'}"
    if at_most is not None:
        verdict = f"target <= {at_most:,g}: {'met' if value <= at_most else 'MISSED'}"
    number = f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    print(f"  {what:<66}{number:>11} {unit:<9}{verdict}".rstrip(), flush=True)


def released() -> Path:
    """An export of the last release, to put on a child's path. It needs the git history."""
    folder = CACHE / RELEASED
    if not folder.exists():
        archive = subprocess.check_output(["git", "archive", RELEASED, "prmonitor"], cwd=ROOT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def child_cpu(tree: Path, *arguments: object) -> tuple[float, bytes]:
    """The CPU seconds and output of Python, run on that tree's prmonitor."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    output = subprocess.check_output(
        [sys.executable, "-P", *map(str, arguments)],
        env=os.environ | {"PYTHONPATH": f"{tree}:{ROOT}"},
        stderr=subprocess.DEVNULL,
    )
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, output
