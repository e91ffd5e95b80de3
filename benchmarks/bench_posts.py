"""Posts to the daemon with a state directory, beside the released commit. In the daemon's CPU."""

import asyncio
import os
import tempfile
from pathlib import Path
from unittest.mock import patch

from benchmarks.bench_daemon import events_in, usage
from benchmarks.harness import released, show
from benchmarks.streams import batches, messages
from tests.support.daemon import Daemon

TURNS = 20


async def post_all(address, bodies, clients):
    waiting = iter(bodies)

    async def client():
        reader, writer = await asyncio.open_connection(*address.split(":"))
        for body in waiting:
            head = b"POST /api/v1/events HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n"
            writer.write(head % len(body) + body)
            assert (await reader.readuntil(b'"errors": []}')).startswith(b"HTTP/1.1 200")
        writer.close()

    await asyncio.gather(*(client() for _ in range(clients)))


def cpu_seconds(bodies, clients):
    """Ours, and the released commit's. They take turns, so that a busy spell hits both alike."""
    with tempfile.TemporaryDirectory() as folder:
        config = {"alerts": {"floor": 0.7}}
        daemons = [Daemon(f"{folder}/{number}", config, state=True) for number in range(2)]
        try:
            for daemon, code in zip(daemons, (Path(__file__).parents[1], released()), strict=True):
                with patch.dict(os.environ, PYTHONPATH=str(code)):
                    daemon.start(python=("-P", "-m", "prmonitor"))
            before = [usage(daemon)[0] for daemon in daemons]
            for part in batches(bodies, len(bodies) // TURNS):
                for daemon in daemons:
                    asyncio.run(post_all(daemon.address, part, clients))
            spent = [usage(daemon)[0] - at for daemon, at in zip(daemons, before, strict=True)]
            assert set(map(events_in, daemons)) == {sum(body.count(b"\n") + 1 for body in bodies)}
            return spent
        finally:
            for daemon in daemons:
                daemon.kill()


def main():
    large = [b"\n".join(messages(5000, classes=1000, first=5000 * n)) for n in range(600)]
    for what, bodies, size, clients, target in (
        ("single events from 16 clients", messages(6000), 1, 16, 0.95),
        ("posts of 5,000 lines with 1,000 classes", large, 5000, 1, 0.95),
    ):
        ours, theirs = cpu_seconds(bodies, clients)
        show(what, size * len(bodies) / ours, "per s")
        show("  against the released commit", theirs / ours, "times", at_least=target)
