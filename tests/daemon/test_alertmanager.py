"""Direct delivery, to the real Alertmanager."""

import json
import subprocess
import urllib.request

import pytest

from tests.support.examples import five_fruits, pairs
from tests.support.programs import free_port, program

pytestmark = pytest.mark.slow


@pytest.fixture
def alertmanager(tmp_path):
    binary, started = program("prometheus-alertmanager", "alertmanager"), []
    config = tmp_path / "alertmanager.yml"
    config.write_text("route: {receiver: none}\nreceivers: [{name: none}]\n")

    def start(address):
        flags = [f"--config.file={config}", f"--storage.path={tmp_path / str(len(started))}"]
        flags += [f"--web.listen-address={address}", "--cluster.listen-address="]
        started.append(subprocess.Popen([binary, *flags], stderr=subprocess.DEVNULL))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def active(address):
    with urllib.request.urlopen(f"http://{address}/api/v2/alerts", timeout=10) as response:
        return {alert["labels"]["replica"]: alert for alert in json.load(response)}


def test_a_secret_in_the_path_is_never_shown(daemon):
    closed = f"http://127.0.0.1:{free_port()}"
    urls = [f"{closed}/hunter2", f"{closed}/hunter3"]
    monitor = daemon({"alerts": {"floor": 0.7}, "alertmanager": {"urls": urls}}).start()
    monitor.post(five_fruits())
    seen = monitor.scrape_when(lambda seen: seen.total("alertmanager_up") == 0)
    names = [sample.labels["url"] for sample in seen.select("alertmanager_up")]
    assert names == [f"{closed} #1", f"{closed} #2"]
    assert "cannot deliver" in monitor.log
    assert "hunter" not in seen.text + monitor.log


def test_alerts_are_retried_resent_and_resolved_for_each_replica_apart(daemon, alertmanager):
    first, second = (f"127.0.0.1:{free_port()}" for _ in range(2))
    running = alertmanager(first)
    urls = [f"http://{first}", f"http://user:hunter2@{second}/"]
    one, two = (
        daemon(
            {
                "alerts": {"floor": 0.7},
                "alertmanager": {"urls": urls, "replica": n, "resend_every": "1s"},
            }
        ).start()
        for n in ("one", "two")
    )
    for replica in one, two:
        replica.post(five_fruits(timestamp="2026-01-05T09:00:00Z"))
    one.wait_for(lambda: len(active(first)) == 2)
    alert = active(first)["one"]
    assert (alert["labels"]["class"], alert["labels"]["alertname"]) == ("apple", "PrmonitorFloor")
    assert alert["startsAt"] == "2026-01-05T09:00:10.000Z"
    assert alert["annotations"]["description"].startswith("fruit: recall of apple is 0.50")

    seen = one.scrape_when(lambda seen: seen.value("alertmanager_up", url=f"http://{second}") == 0)
    assert "hunter2" not in seen.text + one.log
    alertmanager(second)
    running.kill()
    running.wait()
    alertmanager(first)
    one.wait_for(lambda: len(active(first)) == len(active(second)) == 2)

    one.post(pairs("apple", "apple", model="fruit", count=900, timestamp="2026-01-05T09:01:00Z"))
    one.wait_for(lambda: list(active(first)) == list(active(second)) == ["two"])


AHEAD = """
import sys, time
from prmonitor._cli.main import main
true_time = time.time_ns
time.time_ns = lambda: true_time() + {} * 10**6
sys.exit(main())
"""


@pytest.mark.parametrize("milliseconds", [50, 300_000])
def test_a_resolve_is_prompt_when_our_clock_is_ahead(daemon, alertmanager, milliseconds):
    alertmanager(address := f"127.0.0.1:{free_port()}")
    config = {"alerts": {"floor": 0.7}, "alertmanager": {"urls": [f"http://{address}"]}}
    monitor = daemon(config).start(python=("-c", AHEAD.format(milliseconds)))
    monitor.post(five_fruits(timestamp="2026-01-05T09:00:00Z"))
    monitor.wait_for(lambda: active(address))
    fixed = pairs("apple", "apple", model="fruit", count=900, timestamp="2026-01-05T09:01:00Z")
    monitor.post(fixed)
    monitor.wait_for(lambda: not active(address), 30)
