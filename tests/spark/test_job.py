"""The job on a local Spark and real Kafka, held to a single daemon's core on the raw events."""

import json
import re
import time
from collections import Counter

import pytest

from tests.spark.harness import Job, halves, local_spark, series, submit_flags, traffic
from tests.support.broker import PASSWORD, SHORT_LIVED_JVM, USER
from tests.support.core import T0, Core
from tests.support.programs import wait_for

HOUR = 3600
QUICK = {"spark.driver.extraJavaOptions": " ".join(SHORT_LIVED_JVM)}

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore:PySpark does not yet fully support pandas"),
]


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    with local_spark(tmp_path_factory.mktemp("spark"), **QUICK) as session:
        yield session


def rejected(caplog):
    reasons = Counter()
    for number, reason in re.findall(r"(\d+) rejected as (\w+)", caplog.text):
        reasons[reason] += int(number)
    return reasons


def test_odd_messages_count_as_they_do_in_a_daemon(kafka, spark, tmp_path, caplog):
    late = {"timestamp": T0 + 590}
    odd = [
        {"prediction": 7, "label": "007", **late},
        {"prediction": 1.0, "label": True, "version": 2, "count": 5, "geo": {"land": "é"}, **late},
        {"prediction": ["c0", "c1"], "label": ["c0", '"<{{\n'], "timestamp": "2026-01-01T01:09+01"},
        *[{"prediction": "big", "label": "big", "count": 10**9, **late}] * 3,
        {"prediction": "c0", "label": "c0", "timestamp": 0},
        {"prediction": None, "label": "c1", "count": 3, **late},
        {"prediction": ["c0"], "label": ["c0", "c1"], **late},
        {"prediction": "c0", "label": float("nan"), **late},
        {"prediction": "c0", "label": "\ud800", **late},
        {"prediction": "c0", "label": "c0", "timestamp": "2999-01-01T00:00:00Z"},
        *(b"\xff not JSON", b"", None),
    ]
    events = [*traffic(20_000, seconds=600), *odd]
    plain, renamed = kafka.topic(3), kafka.topic()
    kafka.send(plain, events)
    record = {"timestamp": (T0 + 599) * 1000, "key": "pear", "headers": [("truth", b"c2")]}
    kafka.send(renamed, [{"specversion": "1.0", "data": {"y": "c1"}}], **record)
    events.append({"model": "pear", "prediction": "c1", "label": "c2", "timestamp": T0 + 599})
    fields = {"model": "key()", "prediction": "y", "label": "header('truth')"}
    topics = [plain, {"name": renamed, "preset": "cloudevents", "fields": fields}]
    job = Job(tmp_path, kafka, topics, windows=["100s", "7m"], events={"group_by": ["geo.land"]})

    job.drain(spark, max_records=12_000)

    single = Core(job.config).send(events)
    assert series(job.downstream().scrape()) == series(single.scrape())
    assert rejected(caplog) == Counter(single.reasons)
    assert len(single.reasons) == 6
    assert len(job.written()) < len(events) / 3


def test_a_replay_repeats_itself_and_a_new_checkpoint_does_not(kafka, spark, tmp_path):
    topic = kafka.topic(2)
    # These come due one by one, so a replay that read the clock anew would let more of them in.
    kafka.send(topic, traffic(1000, seconds=100, start=time.time() - 5))
    job = Job(tmp_path, kafka, [topic], limits={"future": "1s"})
    job.drain(spark)
    first = job.written()
    events = sum(json.loads(message)["count"] for message in first)
    assert events >= 50

    job.forget_last_commit()
    job.drain(spark)
    assert Counter(job.written()) == Counter(first * 2)
    assert job.downstream().scrape().total("events_total") == events

    job.checkpoint = tmp_path / "another"
    job.drain(spark)
    assert job.downstream().scrape().total("events_total") >= 2 * events


def test_a_backlog_with_one_topic_far_ahead_loses_no_pair(kafka, spark, tmp_path, caplog):
    predictions, labels = halves(traffic(3000, seconds=48 * HOUR), delay=HOUR)
    labels = [label for label in labels if label["id"][-1] in "0123"]
    complete = {"prediction": ["c0", "c1"], "label": ["c0", "c0"], "timestamp": T0 + 48 * HOUR}
    predictions += [complete, complete, {"prediction": "no id"}]
    ahead = list(traffic(20, seconds=HOUR, start=T0 + 47 * HOUR, seed=2))
    topics = [kafka.topic(2), kafka.topic(3), kafka.topic()]
    # The labels are read to their end in the first micro-batch, and the predictions take four.
    for topic, messages in zip(topics, (predictions, labels, ahead), strict=True):
        kafka.send(topic, messages, {"sticky.partitioning.linger.ms": 0})
    job = Job(tmp_path, kafka, topics, join={"wait": "1h"}, windows=["1h", "3d"])

    job.drain(spark, max_records=len(labels))

    single = Core(job.config).send([*predictions, *labels, *ahead])
    assert single.scrape().total("events_total") > 1000
    assert series(job.downstream().scrape()) == series(single.scrape())
    assert rejected(caplog) == {"no_id": 1}


def test_the_first_label_stands_and_a_wait_ends_in_the_default(kafka, spark, tmp_path, caplog):
    topic = kafka.topic()
    join = {"wait": "100s", "default_label": "fine", "place_at": "label"}
    job = Job(tmp_path, kafka, [topic], join=join)

    def send(*messages):
        events = [{"id": id_, "timestamp": T0 + second, **rest} for id_, second, rest in messages]
        kafka.send(topic, events)

    def counted():
        events = {event["id"]: event for event in map(json.loads, job.written())}.values()
        return sorted(
            (e["prediction"], e["label"], e["timestamp"][14:], e["count"]) for e in events
        )

    send(
        *[(name, 100, {"prediction": name}) for name in ("early", "twice", "silent", "slow")],
        ("twice", 101, {"prediction": "repeat"}),
        ("early", 10, {"label": "first"}),
        ("twice", 110, {"label": "first"}),
        ("twice", 111, {"label": "second"}),
        ("clock", 150, {"label": "unmatched"}),
    )
    job.drain(spark, lateness=0)
    paired = [("early", "first", "00:10Z", 1), ("twice", "first", "01:50Z", 1)]
    assert counted() == paired

    # The watermark is now more than a wait past the early label, yet its prediction still waits.
    send(
        ("early", 160, {"label": "corrected"}),
        ("twice", 160, {"deleted": True}),
        ("silent", 120, {"label": "behind the watermark"}),
        ("slow", 201, {"label": "after the wait"}),
        ("clock", 300, {"label": "unmatched"}),
    )
    job.drain(spark, lateness=0)
    defaulted = [("silent", "fine", "03:20Z", 1), ("slow", "fine", "03:20Z", 1)]
    assert counted() == sorted(paired + defaulted)
    wait_for(lambda: "1 predictions or labels were older than --lateness" in caplog.text)

    before = len(job.written())
    job.forget_last_commit()
    job.drain(spark, lateness=0)
    assert len(job.written()) > before
    assert counted() == sorted(paired + defaulted)


def test_spark_submit_with_dedupe_sasl_and_tls(own_broker, tmp_path):
    topic = own_broker.topic(2)
    before_the_window = traffic(10, seconds=1, seed=3)
    own_broker.send(topic, before_the_window, timestamp=1000)
    events = list(traffic(500, seconds=600))
    nameless = {"prediction": "c0", "label": "c1", "timestamp": T0 - 9 * 86_400}
    events += [*events[:50], events[0] | {"version": "2"}, nameless, nameless]
    own_broker.send(topic, events)
    source = {
        "brokers": [own_broker.secure_address],
        "start": "window",
        "tls": {"ca_file": str(own_broker.ca_file)},
        "sasl": {"username": USER, "password": PASSWORD, "mechanism": "SCRAM-SHA-256"},
    }
    job = Job(tmp_path, own_broker, [topic], dedupe={"within": "1h"}, kafka=source)

    flags = "--every", "1s", "--max-records", "400"
    driver = job.submit(submit_flags("local[2]", **QUICK), *flags)
    try:
        wait_for(lambda: driver.poll() is not None or 1 in job.batches("commits"), 300)
    finally:
        driver.terminate()
        driver.wait(120)

    assert "micro-batch 1:" in job.log, job.log[-4000:]
    assert PASSWORD not in job.log
    assert job.downstream().scrape().total("events_total") == 503
    assert series(job.downstream().scrape()) == series(Core(job.config).send(events).scrape())
