import os
import resource

import pytest

from tests.support.crashes import crash_run
from tests.support.examples import five_fruits, pairs

pytestmark = pytest.mark.slow


def test_acknowledged_events_survive_kill_9(daemon):
    monitor = daemon({"alerts": {"floor": 0.7}}, state=True).start()
    monitor.post(pairs("a a a", "a a a") + five_fruits())
    [alert] = monitor.wait_for(monitor.alerts)
    assert monitor.stop() == 0
    monitor.start().post([*pairs("a", "b"), {}])
    monitor.kill()
    seen = monitor.start().scrape()
    assert seen.value("events_total", model="default") == 4
    assert seen.value("recall", class_="a", window="1h") == 0.75
    assert seen.total("events_rejected_total") == 1
    assert monitor.alerts() == [alert]


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
@pytest.mark.parametrize("config", [{}, {"join": {}}])
def test_a_full_disk_loses_nothing_acknowledged_and_heals(kafka, client, daemon, config):
    topic = kafka.topic()
    source = {"brokers": [kafka.address], "topics": [topic], "client": client}
    monitor = daemon(
        {"kafka": source, "state": {"checkpoint_every": "100ms"}, **config}, state=True
    )
    monitor.start().post(pairs("a", "a", id="before"))

    def allow(size):
        resource.prlimit(monitor.process.pid, resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))

    allow(0)
    assert (
        monitor.request("/api/v1/events", b'{"id": 1, "label": "a", "prediction": "a"}')[0] == 503
    )
    kafka.send(topic, pairs("a", "b", id="during"))
    seen = monitor.scrape_at(2)
    assert (seen.value("events_total"), seen.value("state_healthy")) == (2, 0)
    allow(resource.RLIM_INFINITY)
    monitor.scrape_when(lambda seen: seen.value("state_healthy") == 1)
    monitor.post(pairs("a", "a", id=1))
    monitor.kill()
    assert monitor.start().scrape().by_class("true_positives_total") == {"a": 2, "b": 0}
    assert monitor.scrape().value("events_total") == 3


def test_kills_and_broker_restarts_leave_the_counts_exact(own_broker, client, daemon):
    full = os.environ.get("PRMONITOR_TEST_FULL")
    size = (
        {"events": 10**6, "kills": int(os.environ.get("PRMONITOR_TEST_KILLS", 50)), "restarts": 3}
        if full
        else {"events": 40_000, "kills": 5, "restarts": 1}
    )
    counted, expected = crash_run(own_broker, client, daemon, **size)
    assert counted == expected


# Saves the offsets at each checkpoint, but the counts only once an hour.
OFFSETS_APART = """
import sys, time
from prmonitor._cli.main import main
from prmonitor._state.store import Store

together, due = Store.save, 0

def apart(self, checkpoint, own, *rest):
    global due
    with self._database:
        self._write("daemon", own, None)
    if time.time() > due:
        due = time.time() + 3600
        together(self, checkpoint, own, *rest)

Store.save = apart
sys.exit(main())
"""


def test_the_same_run_fails_when_offsets_are_saved_apart(own_broker, daemon):
    size = {"events": 40_000, "kills": 5, "restarts": 0}
    counted, expected = crash_run(
        own_broker, "confluent", daemon, **size, python=("-c", OFFSETS_APART)
    )
    assert sum(counted["actual_total"].values()) < expected["actual_total"].total()
