"""No post, scrape or number of clients adds more than 350 MB. The system holds the daemon to it."""

import http.client
import json
import os
import re
import resource
import zlib
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux's prlimit")
slow = pytest.mark.skipif(not os.environ.get("PRMONITOR_TEST_FULL"), reason="takes a while")

MB = 10**6
HIT = b'{"label": "a", "prediction": "a"}'


def megabytes(monitor, name):
    status = Path(f"/proc/{monitor.process.pid}/status").read_text()
    return int(re.search(rf"{name}:\s*(\d+)", status)[1]) * 1024 / MB


@pytest.fixture
def capped(daemon):
    """Starts a daemon with 1 GiB for data, stacks included, and checks its peak afterwards."""
    started = []

    def start(config=None, fill=lambda monitor: None, seconds=120):
        monitor = daemon(config, state=True).start()
        fill(monitor)
        resource.prlimit(monitor.process.pid, resource.RLIMIT_DATA, (2**30, 2**30))
        resource.prlimit(monitor.process.pid, resource.RLIMIT_CPU, (seconds, seconds))
        started.append((monitor, megabytes(monitor, "VmRSS")))
        return monitor

    yield start
    for monitor, before in started:
        peak = megabytes(monitor, "VmHWM")
        print(f"from {before:.0f} MB to a peak of {peak:.0f} MB")
        assert peak < min(600, before + 350)
        assert "MemoryError" not in monitor.log


def ask(monitor, path, body=None, headers=None):
    with closing(http.client.HTTPConnection(monitor.address, timeout=200)) as connection:
        connection.request("POST" if body else "GET", path, body, headers or {})
        response = connection.getresponse()
        return response.status, response.headers, response.read()


def post(monitor, body):
    return ask(monitor, "/api/v1/events", body)


def lists(items, id_=1):
    values = ",".join("0" * items)
    return f'{{"id": {id_}, "label": [{values}], "prediction": [{values}]}}'.encode()


def test_ten_megabytes_of_csv_are_refused_at_once(capped):
    monitor = capped(seconds=5)
    status, _, text = post(monitor, b"label,prediction\n" + b"a,b\n" * (10 * MB // 4))
    assert (status, b"not JSON events" in text) == (400, True)
    assert monitor.scrape().value("http_requests_refused_total", reason="not_events") == 1


def test_fifty_large_posts_at_once_are_counted_or_told_to_come_again(capped):
    line = HIT[:-1] + b', "text": "%b"}\n' % (b"x" * 954)
    monitor, body = capped(), line * (20 * MB // len(line))
    with ThreadPoolExecutor(50) as clients:
        answers = list(clients.map(lambda _: post(monitor, body), range(50)))
    assert {(status, headers["Retry-After"]) for status, headers, _ in answers} == {
        (200, None),
        (503, "1"),
    }
    accepted = [json.loads(text)["accepted"] for status, _, text in answers if status == 200]
    assert set(accepted) == {body.count(b"\n")}
    assert monitor.scrape().value("events_total") == sum(accepted)
    assert post(monitor, body)[0] == 200  # all the room has come back


def test_one_event_with_lists_of_a_million_is_refused_by_the_limit(capped):
    status, _, text = post(capped({"join": {}}), lists(1_500_000))
    assert (status, json.loads(text)["accepted"], b"limits.message_events" in text) == (
        200,
        0,
        True,
    )


@slow
@pytest.mark.parametrize(
    ("config", "body", "accepted"),
    [
        ({}, lambda: (HIT + b"\n") * 1_900_000, 1_900_000),
        ({}, lambda: b"[%b]" % b",".join([HIT] * 1_900_000), 1_900_000),
        ({}, lambda: b"\n".join([lists(100_000)] * 160), 16_000_000),
        ({"join": {}}, lambda: b"\n".join(lists(100_000, n) for n in range(8)), 800_000),
        ({}, lambda: b"{}\n" * 1_200_000, 0),
        ({}, lambda: b"[%b]" % b",".join([b"0"] * 1_200_000), 0),
    ],
    ids=["lines", "array", "lists", "joined lists", "empty objects", "numbers"],
)
def test_the_largest_posts_are_counted_in_pieces(capped, config, body, accepted):
    monitor = capped(config)
    assert json.loads(post(monitor, body())[2])["accepted"] == accepted
    assert monitor.scrape().total("events_total") == accepted


@slow
def test_long_lists_from_kafka_are_counted_in_pieces(capped, kafka):
    topic = kafka.topic(2)
    monitor = capped({"kafka": {"brokers": [kafka.address], "topics": [topic]}, "join": {}})
    kafka.send(topic, (lists(100_000, n) for n in range(8)))
    assert monitor.scrape_at(800_000, 200).value("events_total") == 800_000


@slow
def test_scrapes_and_reports_of_100_models_of_1000_classes_at_once(capped):
    def fill(monitor):
        names = [f"class{n}" for n in range(1000)]
        for model in range(100):
            monitor.post({"model": f"m{model}", "label": names, "prediction": names})

    monitor, paths = capped(fill=fill), ["/metrics"] * 6 + ["/api/v1/report"] * 2
    with ThreadPoolExecutor(8) as clients:
        zipped = {"Accept-Encoding": "gzip"}
        answers = list(clients.map(lambda path: ask(monitor, path, None, zipped), paths))
    text = zlib.decompress(answers[0][2], 31)
    print(f"a scrape of {len(text) / MB:.0f} MB in {len(answers[0][2]) / MB:.0f} MB")
    assert text.count(b"\nprmonitor_actual_total{") == 100_000
    assert len(json.loads(zlib.decompress(answers[-1][2], 31))["models"]) == 100
