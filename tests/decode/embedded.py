"""librdkafka's own cluster, which listens on loopback and starts at once."""

from contextlib import contextmanager

from confluent_kafka import Producer

from tests.support.broker import QUIET, Cluster


@contextmanager
def embedded_cluster():
    host = Producer({"test.mock.num.brokers": 1, **QUIET})
    [broker] = host.list_topics(timeout=10).brokers.values()
    yield Cluster(f"{broker.host}:{broker.port}")
