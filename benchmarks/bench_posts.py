"""Posts to the daemon with a state directory, beside the released commit. In the daemon's CPU."""

import asyncio
import os
import tempfile
import uuid
from pathlib import Path
from unittest.mock import patch

from benchmarks.bench_daemon import events_in, usage
from benchmarks.harness import released, show
from benchmarks.streams import messages
from tests.support.daemon import Daemon

ROUNDS = 3


async def post_all(address, bodies, clients):
    waiting = iter(bodies)

    async def client():
        reader, writer = await asyncio.open_connection(*address.split(":"))
        for body in waiting:
            head = b"POST /api/v1/events HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n"
            writer.write(head % len(body) + body)
            assert (await reader.readuntil(b'"errors": []}')).startswith(b"HTTP/1.1 200")
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))


def cpu_seconds(code, folder, bodies, clients):
    daemon = Daemon(Path(folder) / uuid.uuid4().hex, {"alerts": {"floor": 0.7}}, state=True)
    with patch.dict(os.environ, PYTHONPATH=str(code)):
        daemon.start(python=("-P", "-m", "prmonitor"))
    try:
        before = usage(daemon)[0]
        asyncio.run(post_all(daemon.address, bodies, clients))
        spent = usage(daemon)[0] - before
        assert events_in(daemon) == sum(body.count(b"\n") + 1 for body in bodies)
    finally:
        daemon.stop()
    return spent


def main():
    codes = Path(__file__).parents[1], released()
    lines = list(messages(1_000_000, classes=1000))
    large = [b"\n".join(lines[at : at + 5000]) for at in range(0, len(lines), 5000)]
    for what, bodies, events, clients, target in (
        ("single events from 16 clients", list(messages(3000)), 3000, 16, 4),
        ("posts of 5,000 lines with 1,000 classes", large, len(lines), 1, 1.25),
    ):
        with tempfile.TemporaryDirectory() as folder:
            runs = [[cpu_seconds(c, folder, bodies, clients) for c in codes] for _ in range(ROUNDS)]
        ours, theirs = map(min, zip(*runs, strict=True))
        show(what, events / ours, "per s")
        show("  against the released commit", theirs / ours, "times", at_least=target)
