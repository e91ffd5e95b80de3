"""The daemon on a broker that guards itself, and what it asks of one."""

import os
import time

import pytest
from confluent_kafka.admin import (
    AclBinding,
    AclOperation,
    AclPermissionType,
    ResourcePatternType,
    ResourceType,
)

from tests.support.broker import PASSWORD, USER
from tests.support.programs import wait_for
from tests.support.relay import LIST_OFFSETS, METADATA, counting_requests

pytestmark = pytest.mark.slow

FULL = os.environ.get("PRMONITOR_TEST_FULL")
HIT = {"label": "a", "prediction": "a"}


def allow(broker, user, kind, name, operation=AclOperation.READ):
    """Once a resource has an ACL, nobody else may use it."""
    admin, how = broker.admin(), (operation, AclPermissionType.ALLOW)
    acl = AclBinding(kind, name, ResourcePatternType.LITERAL, f"User:{user}", "*", *how)
    admin.create_acls([acl])[acl].result()


@pytest.mark.parametrize("may_describe", [False, True] if FULL else [False])
def test_acls_that_allow_the_topic_and_not_the_group_cost_only_commits(
    own_broker, client, daemon, may_describe
):
    topic = own_broker.topic(2)
    allow(own_broker, USER, ResourceType.TOPIC, topic)
    allow(own_broker, "another", ResourceType.GROUP, topic)
    if may_describe:
        allow(own_broker, USER, ResourceType.GROUP, topic, AclOperation.DESCRIBE)
    own_broker.send(topic, [HIT] * 3)
    source = {
        "brokers": [own_broker.secure_address],
        "topics": [topic],
        "client": client,
        "sasl": {"username": USER, "password": PASSWORD},
        "tls": {"ca_file": str(own_broker.ca_file)},
    }
    monitor = daemon({"kafka": source | {"group": topic}}).start()
    monitor.wait_for(lambda: "may not use the group" in monitor.log, 20)
    own_broker.send(topic, [HIT] * 4)
    seen = monitor.scrape_at(7)
    assert (seen.value("events_total"), seen.value("kafka_up")) == (7, 1)
    assert monitor.stop() == 0
    assert monitor.log.count("warning") == 1, monitor.log


def mutual(broker, client, topic, **tls):
    source = {"brokers": [broker.mutual_address], "topics": [topic], "client": client}
    return {"kafka": source | {"tls": {"ca_file": str(broker.ca_file), **tls}}}


def test_a_client_certificate_logs_in(own_broker, client, daemon, tmp_path):
    topic, mine = own_broker.topic(), own_broker.authority.issue_cert("monitor.test")
    own_broker.send(topic, [HIT])
    mine.cert_chain_pems[0].write_to_path(certificate := str(tmp_path / "cert.pem"))
    mine.private_key_pem.write_to_path(key := str(tmp_path / "key.pem"))
    monitor = daemon(mutual(own_broker, client, topic, cert_file=certificate, key_file=key))
    assert monitor.start().scrape().value("events_total") == 1


@pytest.mark.skipif(not FULL, reason="waits out a timeout")
def test_a_missing_client_certificate_is_named(own_broker, client, daemon):
    monitor = daemon(mutual(own_broker, client, own_broker.topic())).start(ready=False)
    monitor.wait_for(lambda: "waiting for Kafka" in monitor.log)
    assert "certificate" in monitor.log.lower()


@pytest.mark.skipif(not FULL, reason="watches for 15 s")
def test_an_idle_daemon_asks_for_metadata_less_than_once_a_second(own_broker, client, daemon):
    topics = [own_broker.topic(2) for _ in range(5)]
    source = {"brokers": [f"127.0.0.1:{own_broker.relay_port}"], "client": client}
    with counting_requests(own_broker) as seen:
        monitor = daemon({"kafka": source | {"topics": topics}}).start()
        before, began = seen.copy(), time.monotonic()
        wait_for(lambda: time.monotonic() > began + 15)
        asked = seen - before
        monitor.kill()
    print(asked)
    assert asked[LIST_OFFSETS] > 0
    assert asked[METADATA] < 15
