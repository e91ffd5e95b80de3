"""What both Kafka clients must do alike, on a real broker."""

import logging
import sys
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from kafka import errors

from prmonitor._errors import InputError
from prmonitor._sources.kafka import EARLIEST, KAFKA, LATEST, KafkaTrouble, OutOfRange
from prmonitor._sources.kafka.source import connect, last_messages
from tests.support.broker import PASSWORD, USER
from tests.support.core import make_config
from tests.support.programs import free_port, wait_for

pytestmark = pytest.mark.slow


def settings(address, client, **more):
    return KAFKA.of(make_config({"kafka": {"brokers": [address], "client": client, **more}}))


@pytest.fixture
def reader(kafka, client):
    with closing(connect(settings(kafka.address, client))) as connected:
        yield connected


def read_until(reader, partition, end):
    found = []

    def there():
        found.extend(r for r in reader.poll(0.1) if r.partition == partition)
        return found and found[-1].position >= end

    wait_for(there)
    return found


def values(found):
    return [value for records in found for value in records.messages.values]


def test_lists_partitions_and_leaves_out_missing_topics(kafka, reader):
    topic = kafka.topic(3)
    found = reader.topics([topic, "prmonitor-no-such-topic"])
    assert list(found) == [topic]
    assert found[topic].partitions == {0, 1, 2}


def test_both_clients_spell_a_topic_id_alike(kafka):
    topics = [kafka.topic() for _ in range(3)]
    answers = []
    for client in ("confluent", "kafka-python"):
        with closing(connect(settings(kafka.address, client))) as reader:
            answers.append(reader.topics(topics))
    assert answers[0] == answers[1]
    assert len({topic.id for topic in answers[0].values()}) == 3


def test_finds_offsets_by_time(kafka, reader):
    partition = kafka.topic(), 0
    for time in (1000, 2000, 3000):
        kafka.send(partition[0], [b"x"], timestamp=time)
    found = [reader.offsets([partition], at)[partition] for at in (EARLIEST, LATEST, 1500, 9000)]
    assert found == [0, 3, 1, -1]


def test_gives_whole_records_and_tombstones(kafka, reader):
    topic = kafka.topic()
    kafka.send(topic, [b"one", None], key=b"k", headers=[("h", b"v")], timestamp=1234)
    reader.read_from({(topic, 0): 0})
    [records] = read_until(reader, (topic, 0), 2)
    messages = records.messages
    assert (list(messages.values), records.offsets.tolist()) == ([b"one", None], [0, 1])
    assert (list(messages.times()), messages.keys()) == ([1234] * 2, [b"k"] * 2)
    assert messages.headers() == [[("h", b"v")]] * 2


@pytest.mark.parametrize("codec", ["gzip", "snappy", "lz4", "zstd"])
def test_reads_every_codec(kafka, reader, codec):
    topic, sent = kafka.topic(), [b"compressible " * 50] * 100
    kafka.send(topic, sent, {"compression.type": codec})
    reader.read_from({(topic, 0): 0})
    assert values(read_until(reader, (topic, 0), 100)) == sent


def test_hides_aborted_transactions_and_steps_over_markers(kafka, reader):
    topic = kafka.topic()
    producer = kafka.producer(**{"transactional.id": topic})
    producer.init_transactions(60)
    for value in (b"kept", b"aborted", b"kept", b"aborted"):
        producer.begin_transaction()
        producer.produce(topic, value)
        producer.flush(30)
        producer.commit_transaction() if value == b"kept" else producer.abort_transaction()
    wait_for(lambda: reader.offsets([(topic, 0)], LATEST) == {(topic, 0): 8})
    reader.read_from({(topic, 0): 0})
    found = read_until(reader, (topic, 0), 8)
    assert values(found) == [b"kept"] * 2
    assert [offset for records in found for offset in records.offsets] == [0, 4]


def test_raises_for_an_offset_that_is_gone(kafka, reader):
    topic, admin = kafka.topic(), kafka.admin()
    kafka.send(topic, [b"x"] * 10)
    [deleted] = admin.delete_records([TopicPartition(topic, 0, 5)]).values()
    deleted.result()
    reader.read_from({(topic, 0): 1})
    with pytest.raises(OutOfRange):
        read_until(reader, (topic, 0), 10)


def test_a_paused_partition_resumes_where_it_is_told(kafka, reader):
    topic = kafka.topic(2)
    kafka.send(topic, [b"a"], partition=0)
    reader.read_from({(topic, 0): 0, (topic, 1): 0})
    read_until(reader, (topic, 0), 1)
    reader.pause([(topic, 0)])
    kafka.send(topic, [b"b"], partition=0)
    kafka.send(topic, [b"other"], partition=1)
    assert values(read_until(reader, (topic, 1), 1)) == [b"other"]
    reader.read_from({(topic, 0): 1})
    assert values(read_until(reader, (topic, 0), 2)) == [b"b"]


def test_the_tail_of_a_topic(kafka, client):
    topic = kafka.topic(2)
    kafka.send(topic, [b"1", b"2", b"3"], partition=1)
    assert values(last_messages(settings(kafka.address, client), topic, 2)) == [b"2", b"3"]


def test_no_broker_is_trouble(client):
    nowhere = settings(f"127.0.0.1:{free_port()}", client)
    with pytest.raises(KafkaTrouble), closing(connect(nowhere)) as reader:
        reader.topics(["any"])


def test_an_unknown_option_is_named(client):
    with pytest.raises(InputError, match="no_such_option"):
        connect(settings(f"127.0.0.1:{free_port()}", client, options={"no_such_option": "1"}))


def log_in(broker, client, mechanism, password):
    sasl = {"mechanism": mechanism, "username": USER, "password": password}
    tls = {"ca_file": str(broker.ca_file)}
    return closing(connect(settings(broker.secure_address, client, sasl=sasl, tls=tls)))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_reads_with_sasl_over_tls(own_broker, client, mechanism):
    topic = own_broker.topic()
    own_broker.send(topic, [b"secret"])
    with log_in(own_broker, client, mechanism, PASSWORD) as reader:
        assert topic in reader.topics([topic])
        reader.read_from({(topic, 0): 0})
        assert values(read_until(reader, (topic, 0), 1)) == [b"secret"]


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_wrong_credentials_say_so(own_broker, client, mechanism):
    with (
        pytest.raises(KafkaTrouble, match="authentication failed") as raised,
        log_in(own_broker, client, mechanism, "not-the-password") as reader,
    ):
        reader.topics(["any"])
    assert "not-the-password" not in str(raised.value)


@pytest.mark.parametrize(
    "refusal",
    [errors.KafkaConnectionError("socket disconnected"), errors.SaslAuthenticationFailedError()],
)
@pytest.mark.parametrize(
    "last",
    [
        errors.RequestTimedOutError("Request timed out after 17 ms"),
        errors.KafkaConnectionError("Connection timed out"),
        errors.KafkaTimeoutError(),
    ],
)
def test_a_last_attempt_cut_short_hides_no_refused_login(monkeypatch, refusal, last):
    def bootstrap(_self, **_options):
        for cause in (refusal, last):
            logging.getLogger("kafka.net.manager").warning("Bootstrap failed: %s", cause)
        raise errors.KafkaTimeoutError("Unable to bootstrap")

    monkeypatch.setattr("kafka.KafkaAdminClient.__init__", bootstrap)
    sasl = {"mechanism": "PLAIN", "username": USER, "password": "wrong"}
    with pytest.raises(KafkaTrouble, match="authentication failed"):
        connect(settings(f"127.0.0.1:{free_port()}", "kafka-python", sasl=sasl))


def test_msk_iam_without_botocore_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    options = {"security_protocol": "SASL_SSL", "sasl_mechanism": "AWS_MSK_IAM"}
    with pytest.raises(InputError, match=r"pip install .*\[msk\]"):
        connect(settings(f"127.0.0.1:{free_port()}", "kafka-python", options=options))
