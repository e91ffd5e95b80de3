"""What a call of prmonitor.Client costs the caller, and in all, against json.dumps."""

import json
import tempfile
import time

from benchmarks.harness import show
from prmonitor import Client
from tests.support.daemon import Daemon

CALLS, ROUNDS = 100_000, 3


def spent(work):
    """CPU seconds, of this thread and of the process."""
    before = time.thread_time(), time.process_time()
    work()
    return time.thread_time() - before[0], time.process_time() - before[1]


def dumps():
    for number in range(CALLS):
        event = {"id": number, "timestamp": 1767225600.123, "model": "fruit", "version": "3"}
        json.dumps({**event, "prediction": "apple", "label": "apple", "score": 0.93})


def calls(url):
    client = Client(url, model="fruit", version="3")
    for number in range(CALLS):
        client.prediction(number, "apple", label="apple", score=0.93)
    assert client.close(60).accepted == CALLS


def main():
    with tempfile.TemporaryDirectory() as folder:
        daemon = Daemon(folder).start()
        try:
            runs = [(spent(dumps)[0], *spent(lambda: calls(daemon.url))) for _ in range(ROUNDS)]
        finally:
            daemon.stop()
    peer, caller, whole = map(min, zip(*runs, strict=True))
    show("a call", caller / CALLS * 1e6, "µs")
    show("  against json.dumps", caller / peer, "times", at_most=10)
    show("  with the thread that sends", whole / peer, "times", at_most=10)
