"""The daemon on real Kafka, with each client."""

import gzip
import json
import random
import time

import pytest
from confluent_kafka import Consumer, TopicPartition
from confluent_kafka.admin import NewPartitions, NewTopic

from prmonitor._offline.replay import backtest
from tests.support.broker import QUIET, produce
from tests.support.core import T0, decode, make_config
from tests.support.examples import WORKED, five_fruits, pairs
from tests.support.programs import shared_data, wait_for
from tests.support.traffic import BROKEN, HEALTHY, traffic

pytestmark = pytest.mark.slow

HIT = {"label": "a", "prediction": "a"}


@pytest.fixture
def following(kafka, client, daemon):
    def make(*topics, state=False, start="window", **config):
        source = {"brokers": [kafka.address], "topics": list(topics), "client": client}
        source |= {"start": start, "group": topics[0]}
        return daemon({"kafka": source, **config}, state=state)

    return make


def test_the_worked_examples_reach_each_replica_whole(kafka, following):
    topic = kafka.topic(3)
    replicas = [following(topic).start() for _ in range(2)]
    events = [event for events, _, _ in WORKED.values() for event in events]
    kafka.send(topic, events, {"sticky.partitioning.linger.ms": 0})
    for replica in replicas:
        seen = replica.scrape_at(len(events))
        for model, (events_, accuracy, figures) in WORKED.items():
            assert seen.value("events_total", model=model) == len(events_)
            assert seen.value("accuracy", model=model, window="1h") == pytest.approx(accuracy)
            for name, metric, value in figures:
                found = seen.value(metric, model=model, class_=name, window="5m")
                assert found == pytest.approx(value)
    group = Consumer({"bootstrap.servers": kafka.address, "group.id": topic, **QUIET})
    partitions = [TopicPartition(topic, number) for number in range(3)]
    wait_for(lambda: sum(p.offset for p in group.committed(partitions, 30)) == len(events))
    group.close()
    assert replicas[0].stop() == 0


def test_malformed_messages_cost_only_themselves(kafka, following):
    topic = kafka.topic()
    kafka.send(topic, [HIT, b"{not json", None, *[b"\xff"] * 500, {"prediction": "a"}, HIT])
    monitor = following(topic).start()
    seen = monitor.scrape()
    assert seen.value("events_total") == 2
    assert seen.value("events_rejected_total", reason="malformed") == 501
    assert seen.value("events_rejected_total", reason="no_label") == 1
    assert seen.value("kafka_consumer_lag") == 0
    assert f"topic {topic} partition 0 offset 1 as malformed" in monitor.log
    assert monitor.log.count("as malformed") == 1
    assert monitor.get("/api/v1/rejects")["last"][0]["source"].endswith("offset 503")


def test_with_no_state_it_starts_at_the_longest_window(kafka, following):
    topic, now = kafka.topic(), int(time.time() * 1000)
    kafka.send(topic, [HIT] * 5, timestamp=now - 25 * 3_600_000)
    kafka.send(topic, [HIT] * 3, timestamp=now - 2 * 3_600_000)
    kafka.send(topic, [HIT], timestamp=now)
    seen = following(topic).start().scrape()
    assert seen.value("events_total") == 4
    assert [seen.value("window_actual", window=name) for name in ("1h", "24h")] == [1, 4]


def test_follows_a_topic_that_is_created_grown_and_recreated(kafka, following):
    topic, admin = f"prmonitor-test-{random.getrandbits(48):x}", kafka.admin()
    monitor = following(topic, state=True, start="latest").start()
    assert monitor.scrape().value("kafka_partitions") == 0
    kafka.send(kafka.topic(name=topic), [HIT] * 3)
    monitor.scrape_at(3)

    admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    wait_for(lambda: len(admin.list_topics(topic, 10).topics[topic].partitions) == 2)
    kafka.send(topic, [HIT] * 4, partition=1)
    monitor.scrape_at(7)

    def recreate(messages):
        admin.delete_topics([topic])[topic].result()
        wait_for(lambda: topic not in admin.list_topics(timeout=10).topics)
        kafka.send(kafka.topic(name=topic), [HIT] * messages)

    recreate(10)
    assert monitor.scrape_at(17).value("events_total") == 17
    monitor.stop()
    recreate(20)  # past the saved offset, so only the topic's id gives it away
    assert monitor.start().scrape().value("events_total") == 37


def test_a_topic_that_is_recreated_in_a_moment_counts_once(kafka, following):
    topic, admin, producer = kafka.topic(), kafka.admin(), kafka.producer()
    monitor = following(topic).start()
    admin.delete_topics([topic])[topic].result()
    admin.create_topics([NewTopic(topic, 1)])[topic].result()
    for _ in range(10):
        produce(producer, topic, HIT)
    assert producer.flush(60) == 0
    monitor.wait_for(lambda: "was recreated" in monitor.log)
    kafka.send(topic, pairs("z", "z"))
    seen = monitor.scrape_when(lambda seen: seen.value("actual_total", class_="z"))
    assert seen.by_class("actual_total") == {"a": 10, "z": 1}


def test_offsets_past_retention_are_a_reported_gap(kafka, following):
    topic, admin = kafka.topic(), kafka.admin()
    kafka.send(topic, [HIT] * 100)
    monitor = following(topic, state=True).start()
    monitor.stop()
    kafka.send(topic, [HIT] * 500)
    [deleted] = admin.delete_records([TopicPartition(topic, 0, 500)]).values()
    deleted.result()
    seen = monitor.start().scrape()
    assert (seen.value("events_total"), seen.value("kafka_skipped_offsets_total")) == (200, 400)
    assert "a gap of 400" in monitor.log


def test_an_outage_inside_a_backlog_is_found_but_not_raised(kafka, following):
    chance, topic, producer = random.Random(1), kafka.topic(12), kafka.producer()
    events = []
    for index in range(72_000):
        second, label = index / 10, chance.choice("abc")
        recall = 0.4 if label == "a" and 4000 <= second < 4600 else 0.95
        guess = label if chance.random() < recall else "abc"[("abc".index(label) + 1) % 3]
        events.append({"timestamp": T0 + second, "label": label, "prediction": guess})
    for number in range(12):  # one partition after another: the worst order for a reader
        for event in events[number::12]:
            produce(producer, topic, event, partition=number)
    assert producer.flush(60) == 0
    monitor = following(topic).start()
    answer = monitor.get("/api/v1/alerts")
    expected = backtest(decode(events).batch, make_config()).alerts
    assert answer["alerts"] == []
    assert "alert firing" not in monitor.log
    assert ("a", "recall") in {(alert.class_name, alert.metric) for alert in expected}
    found = sorted(answer["resolved"], key=lambda alert: (alert["started_at"], alert["class"]))
    assert found == json.loads(json.dumps([alert.to_json() for alert in expected]))


def test_a_replica_that_reads_live_and_one_that_starts_later_agree(kafka, daemon):
    topic, producer = kafka.topic(3), kafka.producer()
    source = {"brokers": [kafka.address], "topics": [topic], "merge_wait": "3s"}
    live, late = (daemon({"kafka": source}) for _ in range(2))
    live.start()
    events = traffic(0, 900, HEALTHY) + traffic(900, 200, BROKEN) + traffic(1100, 600, HEALTHY)
    for number in range(3):  # one after another, and all within the wait
        for event in events[number::3]:
            produce(producer, topic, event, partition=number)
        assert producer.flush(60) == 0

    def outcome(replica):
        seen = replica.scrape_at(sum(event.get("count", 1) for event in events))
        resolved = replica.wait_for(lambda: replica.get("/api/v1/alerts")["resolved"])
        return seen.select("window_actual"), sorted(resolved, key=str)

    first, second = outcome(live), outcome(late.start())
    assert (sorted(map(str, first[0])), first[1]) == (sorted(map(str, second[0])), second[1])


def test_a_firing_alert_survives_a_restart(kafka, following):
    topic = kafka.topic()
    kafka.send(topic, five_fruits(timestamp=T0))  # first, so that no part is judged alone
    monitor = following(topic, state=True, alerts={"floor": {"value": 0.7}}).start()
    [before] = monitor.wait_for(monitor.alerts)
    monitor.kill()
    assert monitor.start().alerts() == [before]
    assert (before["class"], before["metric"]) == ("apple", "recall")


def test_late_shuffled_and_repeated_labels_give_the_expected_values(kafka, following):
    expected = json.loads(shared_data("news20.expected.json").read_text())["classes"]
    events = list(
        map(json.loads, gzip.decompress(shared_data("news20.jsonl.gz").read_bytes()).splitlines())
    )
    chance = random.Random(2)
    predictions = [
        {key: e[key] for key in ("id", "timestamp", "model", "prediction")} for e in events
    ]
    labels = [
        {
            "id": e["id"],
            "label": e["label"],
            "timestamp": 1_704_067_200 + at + chance.randrange(9000),
        }
        for at, e in enumerate(events)
    ]
    labels += chance.sample(labels, 376)
    predictions += chance.sample(predictions, 376)
    chance.shuffle(labels)
    topics = kafka.topic(3), kafka.topic(5)
    spread = {"sticky.partitioning.linger.ms": 0}
    kafka.send(topics[1], labels[:2000], spread)
    kafka.send(topics[0], predictions, spread)
    monitor = following(*topics, state=True, join={"wait": "1d"}).start()
    monitor.kill()
    kafka.send(topics[1], labels[2000:], spread)
    seen = monitor.start().scrape()
    assert (seen.value("events_total"), seen.value("events_duplicate_total")) == (7532, 752)
    for metric in ("precision", "recall", "f1"):
        wanted = {name: values[metric] for name, values in expected.items()}
        assert seen.by_class(metric, window="24h") == pytest.approx(wanted, abs=1e-12)


def test_it_waits_for_the_broker_and_rides_out_a_restart(own_broker, daemon):
    topic = own_broker.topic(2)
    own_broker.send(topic, pairs("a a", "a b"))
    own_broker.stop()
    try:
        source = {"brokers": [own_broker.address], "topics": [topic]}
        clients = ("confluent", "kafka-python") * 2
        monitors = [daemon({"kafka": source | {"client": c}}).start(ready=False) for c in clients]
        for monitor in monitors:
            monitor.wait_for(lambda monitor=monitor: "waiting for Kafka" in monitor.log)
            assert monitor.request("/-/ready")[0] == 503
            assert monitor.scrape().value("kafka_up") == 0
        assert [monitors.pop().stop() for _ in range(2)] == [0, 0]
        own_broker.start()
        for monitor in monitors:
            monitor.scrape_at(2)
        own_broker.stop()
        for monitor in monitors:
            monitor.scrape_when(lambda seen: seen.value("kafka_up") == 0)
    finally:
        own_broker.stop()
        own_broker.start()
    own_broker.send(topic, pairs("a", "a"))
    for monitor in monitors:
        seen = monitor.scrape_at(3)
        assert (seen.value("events_total"), seen.value("kafka_up")) == (3, 1)
