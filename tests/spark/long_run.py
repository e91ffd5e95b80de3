"""Two executor processes and real daemons, through the death of an executor and of the driver.

It takes minutes, so pytest runs it only when given this file by name. It needs Linux.
"""

import os
import signal
import socket
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from tests.spark.harness import (
    TOTALS,
    WINDOWS,
    Job,
    descendants,
    environment,
    halves,
    series,
    spark_home,
    submit_flags,
    traffic,
)
from tests.support.core import Core
from tests.support.programs import free_port, wait_for

EVENTS, MICRO_BATCHES = 200_000, 12


class Standalone:
    """A master, and a worker with room for two executors."""

    def __init__(self, folder):
        self.folder, port = folder, free_port()
        self.url = f"spark://127.0.0.1:{port}"
        self.master = self._start("master.Master", "--port", str(port))
        wait_for(lambda: socket.create_connection(("127.0.0.1", port), 1).close() or True, 120)
        room = ["--cores", "2", "--memory", "2g", "--work-dir", folder / "work"]
        self.worker = self._start("worker.Worker", *room, self.url)

    def executors(self):
        found = []
        for pid in descendants(self.worker.pid):
            with suppress(OSError):
                if b"CoarseGrainedExecutorBackend" in Path(f"/proc/{pid}/cmdline").read_bytes():
                    found.append(pid)
        return found

    def stop(self):
        for process in (self.worker, self.master):
            process.terminate()
            process.wait(120)

    def _start(self, role, *flags):
        command = [spark_home() / "bin" / "spark-class", f"org.apache.spark.deploy.{role}"]
        no_rest = {"SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false"}
        with (self.folder / f"{role}.log").open("wb") as log:
            return subprocess.Popen(
                [*command, "--host", "127.0.0.1", "--webui-port", str(free_port()), *flags],
                env=os.environ | environment(self.folder) | no_rest,
                stdout=log,
                stderr=log,
            )


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    running = Standalone(tmp_path_factory.mktemp("cluster"))
    yield running
    running.stop()


@pytest.fixture
def submit(cluster):
    drivers = []

    def start(job, *flags):
        drivers.append(job.submit(submit_flags(cluster.url, **{"spark.executor.cores": 1}), *flags))
        return drivers[-1]

    yield start
    for driver in drivers:
        driver.kill()
        driver.wait()


@pytest.mark.parametrize("join", [False, True], ids=["plain", "join"])
def test_two_kills_change_no_count(kafka, cluster, submit, daemon, tmp_path, join):
    events = list(traffic(EVENTS, seconds=3 * 3600, classes=5))
    streams = halves(events, delay=600) if join else [events]
    topics = [kafka.topic(partitions) for partitions, _ in zip((4, 3), streams, strict=False)]
    for topic, messages in zip(topics, streams, strict=True):
        kafka.send(topic, messages, {"sticky.partitioning.linger.ms": 0})
    job = Job(tmp_path, kafka, topics, **({"join": {"wait": "20m"}} if join else {}))
    behind = daemon(job.daemon_config(), state=True).start()
    flags = "--every", "1s", "--max-records", str(EVENTS // MICRO_BATCHES)

    def when(condition):
        def while_alive():
            assert driver.poll() is None, job.log[-4000:]
            return condition()

        wait_for(while_alive, 600, lambda: job.log[-4000:])

    def under_way(batch):
        return max(job.batches("offsets"), default=-1) > max([batch - 1, *job.batches("commits")])

    driver = submit(job, *flags)
    when(lambda: under_way(3) and len(cluster.executors()) == 2)
    os.kill(cluster.executors()[0], signal.SIGKILL)

    # The worst moment for the driver: counts are out, and the checkpoint does not say so.
    when(lambda: under_way(6))
    batch, before = job.batches("offsets")[-1], job.size()
    while job.size() == before:
        assert driver.poll() is None, job.log[-4000:]
    driver.kill()
    driver.wait()
    assert "Lost executor" in job.log
    assert batch < MICRO_BATCHES - 1

    driver = submit(job, *flags, "--once")
    assert driver.wait(900) == 0, job.log[-4000:]
    assert "older than --lateness" not in job.log

    raw = [message for stream in streams for message in stream]
    expected = Core(job.config).send(raw).scrape()
    total = expected.total("events_total")
    single = daemon(job.config, state=True).start().scrape_at(total, 300)
    seen = behind.scrape_at(total, 300)
    # A real daemon's shorter windows drain while this runs, so those are compared in the core.
    assert series(seen, TOTALS) == series(single, TOTALS) == series(expected, TOTALS)
    assert series(seen, WINDOWS, window="24h") == series(single, WINDOWS, window="24h")
    assert series(job.downstream().scrape()) == series(expected)
    written = job.written()
    repeats = len(written) - len(set(written))
    print(
        f"\n{len(raw):,} messages, {total:,.0f} events, {len(written):,} out, {repeats:,} repeated"
    )
