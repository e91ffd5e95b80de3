import ssl
import uuid
from datetime import UTC, datetime

import pytest
import trustme

from prmonitor._decode import framing
from prmonitor._decode.decoder import Decoder
from prmonitor._decode.messages import Unavailable
from prmonitor._errors import InputError
from tests.decode.fake_registry import FakeRegistry, framed
from tests.decode.reading import Message, Read, decoder, messages, read
from tests.support.core import make_config

GOOD = {"prediction": "a", "label": "b"}


def record(name, **fields):
    listed = [{"name": key, "type": kind} for key, kind in fields.items()]
    return {"type": "record", "name": name, "fields": listed}


PAIR = record("Pair", prediction="string", label=["null", "string"])


def events(registry, **more):
    return {"registry": {"url": registry.url}, **more}


def test_avro_json_and_unframed_messages_share_a_topic_and_schemas_are_fetched_once(registry):
    registry.add(1, PAIR)
    registry.add(70_000, {"type": "object"}, schemaType="JSON")
    reader = decoder(events(registry))
    batch = messages(framed(1, GOOD, PAIR), framed(70_000, GOOD), GOOD, None, framed(1, GOOD, PAIR))
    for _ in range(2):
        assert Read(reader.decode(batch)).pairs == [("a", "b")] * 4
        registry.failure = 500, ""
    assert registry.asked == ["/schemas/ids/1", "/schemas/ids/70000"]


def test_logical_types_enums_and_keys_are_read(registry):
    schema = record(
        "Scored",
        timestamp={"type": "long", "logicalType": "timestamp-micros"},
        prediction={"type": "map", "values": "float"},
        label={"type": "enum", "name": "Fruit", "symbols": ["a", "b"]},
    )
    registry.add(1, schema)
    registry.add(2, "string")
    registry.add(3, key := record("Key", id="long"))
    moment = datetime(2026, 1, 5, 9, tzinfo=UTC)
    body = framed(
        1, {"timestamp": moment, "prediction": {"a": 0.1, "b": 0.9}, "label": "a"}, schema
    )
    for path, own in (("key()", framed(2, "7", "string")), ("from_json(key()).id", None)):
        mapping = events(registry, argmax="prediction", fields={"id": path})
        result = read(mapping, Message(body, key=own or framed(3, {"id": 7}, key)), join=True)
        assert (result.pairs, result.ids) == ([("b", "a")], ["7"])
        assert result.times == ["2026-01-05T09:00:00Z"]


def test_debezium_in_avro_reuses_its_row_type(registry):
    row = record("Value", id="int", label="string")
    source = record("Source", ts_ms="long")
    schema = record("Envelope", before=["null", row], after=["null", "Value"], source=source)
    schema["fields"].append({"name": "op", "type": "string"})
    change = {"before": {"id": 7, "label": "a"}, "after": None, "source": {"ts_ms": 5}, "op": "d"}
    body = framed(1, change, schema)
    schema["fields"][0]["default"] = 0  # wrong, yet a registry takes it
    registry.add(1, schema)
    result = read(events(registry, preset="debezium"), body, join=True)
    assert (result.ids, result.batch.deleted.tolist()) == (["7"], [True])


def test_a_value_that_its_logical_type_cannot_hold_matters_only_if_it_is_used(registry):
    stored = record("Row", prediction="string", label="bytes", at="long", key="string", n="bytes")
    body = framed(
        1, {"prediction": "a", "label": b"b", "at": 2**63 - 1, "key": "", "n": b"\7"}, stored
    )
    stored["fields"][2]["type"] = {"type": "long", "logicalType": "timestamp-millis"}
    stored["fields"][3]["type"] = {"type": "string", "logicalType": "uuid"}
    stored["fields"][4]["type"] = {"type": "bytes", "logicalType": "decimal", "precision": 3}
    registry.add(1, stored)
    result = read(events(registry, fields={"count": "n"}), body)
    assert (result.pairs, result.batch.count.tolist()) == ([("a", "Yg==")], [7])
    assert read(events(registry, fields={"timestamp": "at"}), body).reasons == [
        (0, "bad_timestamp")
    ]


def test_a_schema_may_be_named_in_a_header(registry):
    registry.add(1, PAIR)
    registry.add(f"/schemas/guids/{(guid := uuid.UUID(int=7))}", PAIR)
    body = framed(1, GOOD, PAIR)
    named = [Message(body[5:], {"__value_schema_id": n}) for n in (body[:5], b"\1" + guid.bytes)]
    assert read(events(registry), *named).pairs == [("a", "b")] * 2
    assert "set `registry`" in read({}, named[0]).rejects[0].detail


def test_the_subject_chooses_among_contexts(registry):
    swapped = record("Pair", label="string", prediction="string")
    registry.add(1, PAIR)
    registry.add("/schemas/ids/1?subject=scored-value", swapped)
    config = make_config({"events": events(registry), "kafka": {"topics": ["scored"]}})
    reader = Decoder(config, config.topics[0])
    assert Read(reader.decode(messages(framed(1, GOOD, swapped)))).pairs == [("a", "b")]


def test_references_are_followed(registry):
    pair = PAIR | {"namespace": "shop"}
    registry.add("/subjects/shop%2Fpair/versions/2", pair)
    reference = {"name": "shop.Pair", "subject": "shop/pair", "version": 2}
    registry.add(1, ["null", "shop.Pair"], references=[reference])
    assert read(events(registry), framed(1, GOOD, ["null", pair])).pairs == [("a", "b")]


def test_an_unknown_schema_is_a_reject_and_is_asked_for_once_a_batch(registry):
    reader, batch = decoder(events(registry)), messages(*[framed(9, GOOD, PAIR)] * 2, GOOD)
    result = Read(reader.decode(batch))
    assert result.rejects == [(at, "malformed", "the registry has no schema 9") for at in (0, 1)]
    assert (result.origins, len(registry.asked)) == ([2], 1)
    registry.add(9, PAIR)
    assert Read(reader.decode(batch)).origins == [0, 1, 2]


@pytest.mark.parametrize(
    "failure",
    [
        (500, "{}"),
        (429, ""),
        (403, ""),
        (404, "<html>"),
        (404, '{"error_code": 404}'),
        (200, "<html>"),
        (200, "{}"),
        "hang up",
    ],
)
def test_an_outage_loses_nothing(registry, failure):
    registry.add(1, PAIR)
    reader, batch = decoder(events(registry)), messages(GOOD, framed(1, GOOD, PAIR))
    registry.failure = failure
    with pytest.raises(Unavailable, match=registry.url):
        reader.decode(batch)
    registry.failure = None
    assert Read(reader.decode(batch)).origins == [0, 1]


def test_an_outage_while_fetching_a_keys_schema_loses_nothing(registry):
    registry.failure = 503, ""
    with pytest.raises(Unavailable):
        read(events(registry, fields={"model": "key()"}), Message(GOOD, key=framed(2, "m")))


def test_a_stopped_registry_is_an_outage():
    with FakeRegistry() as registry:
        pass
    with pytest.raises(Unavailable, match="cannot be reached"):
        read(events(registry), framed(1, GOOD))


def test_tls_and_a_login_are_used_and_the_password_is_never_shown(tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with FakeRegistry(tls) as registry:
        registry.login = b"me:hunter2"
        registry.add(1, {}, schemaType="JSON")
        settings = {"url": registry.url, "username": "me", "password": "hunter2"}
        settings["ca_file"] = str(tmp_path / "ca.pem")
        assert read({"registry": settings}, framed(1, GOOD)).pairs == [("a", "b")]
        for wrong, problem in ({"password": "hunter3"}, "401"), ({"ca_file": None}, "certificate"):
            with pytest.raises(Unavailable, match=problem) as outage:
                read({"registry": settings | wrong}, framed(1, GOOD))
            assert "hunter" not in str(outage.value)


@pytest.mark.parametrize(
    "url", ["http://me:hunter2@host", "http://me:hunter2", "hunter2", "http://h/?key=hunter2"]
)
def test_a_bad_url_is_refused_without_being_quoted(url):
    with pytest.raises(InputError, match=r"events\.registry") as error:
        decoder({"registry": {"url": url}})
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        (b"\x02", "not valid Avro"),
        (b"\x02a\0extra", "longer than"),
        (b"\xfe" * 8 + b"\x7f", "not valid Avro"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_message_that_cannot_be_read_is_rejected(registry, body, problem):
    registry.add(1, PAIR)
    result = read(events(registry), b"\0\0\0\0\1" + body, b"\0\0", GOOD)
    assert (result.origins, result.reasons) == ([2], [(0, "malformed"), (1, "malformed")])
    assert problem in result.rejects[0].detail


@pytest.mark.parametrize(
    ("schema", "more", "problem"),
    [
        ("syntax", {"schemaType": "PROTOBUF"}, "its text has"),
        ("syntax", {"schemaType": "XML"}, "not Avro, Protobuf or JSON"),
        ({"type": "nonsense"}, {}, "nonsense"),
        (PAIR, {"references": [{"subject": "gone", "version": 1}]}, "no version 1 of gone"),
        (record("Chain", next=["null", "Chain"]), {}, "contains itself"),
        ({"type": "array", "items": record("Empty")}, {}, "hold nothing"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_schema_that_cannot_be_used_pauses_reading_unless_it_is_skipped(
    registry, schema, more, problem
):
    registry.add(1, schema, **more)
    with pytest.raises(Unavailable, match=f"schema 1 cannot be used: .*{problem}.*registry.skip"):
        read(events(registry), b"\0\0\0\0\1", GOOD)
    result = read({"registry": {"url": registry.url, "skip": [1]}}, b"\0\0\0\0\1", GOOD)
    assert (result.origins, result.reasons) == ([1], [(0, "malformed")])


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(framing, "find_spec", lambda _: None)
    monkeypatch.setattr(framing, "has_protobuf", bool)
    with pytest.raises(InputError, match=r'pip install "\.\[avro\]"'):
        decoder({"registry": {"url": "http://127.0.0.1:1"}})


def test_the_daemon_pauses_through_an_outage_and_then_counts_everything(registry, cluster, daemon):
    registry.add(1, PAIR)
    registry.failure = 503, ""
    cluster.send("scored", [GOOD, framed(1, GOOD, PAIR), framed(2, GOOD, PAIR), GOOD], partition=0)
    kafka = {"brokers": [cluster.address], "topics": ["scored"], "start": "earliest"}
    running = daemon({"kafka": kafka, "events": events(registry)}).start(ready=False)
    running.wait_for(lambda: len(registry.asked) > 1)
    assert running.scrape().total("events_rejected_total") == 0
    assert "reading is paused" in running.log
    registry.failure = None
    seen = running.scrape_at(3)
    assert seen.total("events_total") == 3
    assert seen.value("events_rejected_total", reason="malformed") == 1
