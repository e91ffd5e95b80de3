import json
import random
import struct

import numpy as np
import pytest
from confluent_kafka.schema_registry import header_schema_id_serializer
from confluent_kafka.serialization import MessageField
from google.protobuf.json_format import MessageToDict, ParseDict

from prmonitor._config.events import Protobuf
from prmonitor._config.schema import Limits
from prmonitor._decode import framing
from prmonitor._decode.messages import Unavailable
from prmonitor._decode.presence import Presence
from prmonitor._decode.protobuf import named_reader
from prmonitor._errors import InputError
from tests.decode.protos import Compiled, Producer, topic_decoder
from tests.decode.reading import Message, Read, messages, read
from tests.support.core import NOW

FRUIT = "package shop; enum Fruit { APPLE = 0; LEMON = 1; }"
EVENTS = """
package shop;
import "fruit.proto"; import "google/type/date.proto"; import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
message Scored {
  string id = 1; google.protobuf.Timestamp timestamp = 2; Fruit prediction = 3;
  optional Fruit label = 4; google.type.Date picked = 5;
}
message Plain { int32 prediction = 1; int32 label = 2; int64 count = 3; int64 timestamp = 4; }
message Outer {
  map<string, int32> first = 1;
  message Other {}
  message Inner { string prediction = 1; string label = 2; }
}
message Rich {
  map<string, float> scores = 1; repeated float vector = 2; float score = 3; bytes blob = 4;
  google.protobuf.Struct extra = 5; google.protobuf.Int32Value label = 6; repeated Rich items = 7;
  map<bool, Fruit> flags = 8; oneof either { string text = 9; double number = 10; }
  repeated string names = 11; repeated int32 codes = 12;
}
"""
# The field numbers of the protocol's own grpc_predict_v2.proto
INFERENCE = """
package inference;
message ModelInferResponse {
  message InferOutputTensor {
    string name = 1; string datatype = 2; repeated int64 shape = 3;
    map<string, InferParameter> parameters = 4; InferTensorContents contents = 5;
  }
  string model_name = 1; string model_version = 2; string id = 3;
  map<string, InferParameter> parameters = 4; repeated InferOutputTensor outputs = 5;
  repeated bytes raw_output_contents = 6;
}
message InferParameter {
  oneof parameter_choice { bool bool_param = 1; int64 int64_param = 2; string string_param = 3; }
}
message InferTensorContents {
  repeated bool bool_contents = 1; repeated int32 int_contents = 2;
  repeated int64 int64_contents = 3; repeated uint32 uint_contents = 4;
  repeated uint64 uint64_contents = 5; repeated float fp32_contents = 6;
  repeated double fp64_contents = 7; repeated bytes bytes_contents = 8;
}
"""
PRESET = {"preset": "open-inference"}


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Compiled(tmp_path_factory.mktemp("shop"), fruit=FRUIT, events=EVENTS)


@pytest.fixture(scope="module")
def response(tmp_path_factory):
    kind = Compiled(tmp_path_factory.mktemp("v2"), v2=INFERENCE)["inference.ModelInferResponse"]
    return lambda *outputs, raw=(), **more: kind(
        model_name="fruit", id="r", outputs=outputs, raw_output_contents=raw, **more
    )


def on_topic(events, *items, **more):
    bodies = (getattr(item, "SerializeToString", lambda same=item: same)() for item in items)
    return Read(topic_decoder(events, **more).decode(messages(*bodies), NOW))


@pytest.mark.parametrize(
    "settings",
    [{}, {"skip.known.types": False}, {"schema.id.serializer": header_schema_id_serializer}],
    ids=["prefix", "every reference", "header"],
)
def test_confluents_serializer_is_read_with_its_indexes_and_references(shop, registry, settings):
    sent = [
        shop["shop.Scored"](label="LEMON", timestamp={"seconds": 60}, picked={"day": 5}),
        shop["shop.Plain"](prediction=2),
        shop["shop.Outer.Inner"](prediction="a", label="b"),
    ]
    producer = Producer(registry)
    bodies = [producer.send(each, **settings) for each in sent]
    result = read({"registry": {"url": registry.url}}, *bodies, {"prediction": "x", "label": "y"})
    assert result.pairs == [("APPLE", "LEMON"), ("2", "0"), ("a", "b"), ("x", "y")]
    assert result.times[0] == "1970-01-01T00:01:00Z"


def test_a_key_may_be_protobuf(shop, registry):
    producer = Producer(registry)
    key = producer.send(shop["shop.Scored"](id="r-7"), MessageField.KEY).body
    body = producer.send(shop["shop.Outer.Inner"](label="a")).body
    events = {"registry": {"url": registry.url}, "fields": {"id": "from_json(key()).id"}}
    assert read(events, Message(body, key=key), join=True).ids == ["r-7"]


def test_bad_indexes_cost_one_message_and_an_outage_none(shop, registry):
    good = Producer(registry).send(shop["shop.Plain"](label=1)).body
    events = {"registry": {"url": registry.url}}
    bad = [good[:5] + tail for tail in (b"", b"\2\x7e", b"\2\1", b"\4\2", b"\xfe" * 30)]
    result = read(events, *bad, good)
    assert result.origins == [5]
    assert all("indexes name no message" in reject.detail for reject in result.rejects)
    registry.failure = 503, ""
    with pytest.raises(Unavailable):
        read(events, good)


def test_an_absent_field_is_class_0_unless_it_has_presence(shop):
    plain = shop["shop.Plain"]
    result = on_topic(shop.named("shop.Plain"), plain(), plain(label=1, count=3, timestamp=60))
    assert (result.pairs, result.batch.count.tolist()) == ([("0", "0"), ("0", "1")], [1, 3])
    assert result.batch.time.tolist() == [NOW, 60_000]
    sent = [shop["shop.Scored"](id="a", **own) for own in ({}, {"label": 0}, {"label": 7})]
    result = on_topic(shop.named("shop.Scored"), *sent, unlabelled="keep")
    assert result.labels == [None, "APPLE", "7"]


@pytest.mark.parametrize(
    ("name", "more", "problem"),
    [
        ("Plain", {"join": True}, "shop.Plain.label reads as the class 0"),
        ("Plain", {"unlabelled": "keep"}, "shop.Plain.label reads as the class 0"),
        ("Scored", {"join": True}, "shop.Scored.prediction reads as the class APPLE"),
    ],
)
def test_a_type_that_cannot_leave_a_side_out_is_refused(shop, registry, name, more, problem):
    with pytest.raises(InputError, match=f"{problem}.*`optional`"):
        topic_decoder(shop.named(f"shop.{name}"), **more)
    body = Producer(registry).send(shop[f"shop.{name}"](prediction=1)).body
    with pytest.raises(Unavailable, match=problem):
        read({"registry": {"url": registry.url}}, body, **more)


@pytest.mark.parametrize(
    ("events", "pair"),
    [
        ({"missing": ["APPLE"]}, (None, "LEMON")),
        ({"fields": {"prediction": "not_null(prediction)"}}, ("APPLE", "LEMON")),
    ],
)
def test_a_config_may_say_what_a_plain_zero_means(shop, events, pair):
    sent = shop["shop.Scored"](id="a", label="LEMON")
    assert on_topic(shop.named("shop.Scored") | events, sent, join=True).pairs == [pair]


def test_the_mapping_sees_what_protobufs_own_json_holds(shop):
    values = {"scores": {"a": 0.7}, "vector": [0.1, 0.9], "score": 0.3, "blob": "AP8=", "label": 0}
    values |= {"extra": {"a": [1.5, None, {"b": False}], "c": ""}, "flags": {"true": "LEMON"}}
    values |= {"number": 0.0, "names": ["é"], "codes": [-1]}
    message = ParseDict(values, shop["shop.Rich"]())
    reader = named_reader(Protobuf("shop.Rich", str(shop.path)), Limits(), Presence())
    seen = reader.read(message.SerializeToString()).value
    assert seen == MessageToDict(message) | {"items": None, "text": None}


def test_proto2_has_presence_groups_and_extensions(tmp_path):
    text = """message Old { optional string prediction = 1 [default = "z"]; extensions 9;
        optional group Truth = 2 { required int32 code = 3; } }
        extend Old { optional int32 x = 9; }"""
    old = Compiled(tmp_path, "proto2", old=text)
    events = old.named("Old") | {"fields": {"label": "truth.code"}}
    whole = old["Old"](prediction="a", truth={"code": 0}).SerializeToString() + b"\x48\1"
    result = on_topic(events, whole, old["Old"](truth={"code": 1}))
    assert (result.pairs, result.reasons) == ([("a", "0"), ("[]", "1")], [])


def test_json_shares_the_topic_and_other_bytes_are_named(shop):
    inner, event = shop["shop.Outer.Inner"], json.dumps({"prediction": "x", "label": "y"}).encode()
    like_json = inner(prediction="p" * 123, label="b")
    assert like_json.SerializeToString().startswith(b"\n{")
    sent = [like_json, event, b"\n" + event, None, b"\0\0\0\0\1", b"\n\5a", b"\x78\1"]
    result = on_topic(shop.named("shop.Outer.Inner"), *sent)
    assert result.labels == ["b", "y", "y"]
    causes = ["set `registry`", "not valid Protobuf for shop.Outer.Inner", "has no field of"]
    assert all(c in reject.detail for c, reject in zip(causes, result.rejects, strict=True))


def test_limits_hold(shop):
    rich = shop["shop.Rich"]
    events = shop.named("shop.Rich") | {"fields": {"prediction": "codes", "label": "codes"}}

    def nested(depth):
        deep = inner = rich(codes=[1])
        for _ in range(depth):
            inner = inner.items.add()
        return deep

    sent = [rich(codes=[1] * 6), nested(2), rich(codes=[1] * 5), nested(3), nested(150)]
    sent += [rich(blob=b"x" * 3000)]
    limits = {"message_events": 5, "nesting": 5, "message_bytes": 3000}
    result = on_topic(events, *sent, limits=limits)
    assert result.origins == [1, 2, 2, 2, 2, 2]
    assert result.reasons == [(0, "too_large"), (3, "too_deep"), (4, "too_deep"), (5, "too_large")]
    crowds = [b"\x3a\0" * 1_100_000, b"\x3a\0" * 100_000, rich(codes=[1] * 1_100_000)]
    assert on_topic(events, *crowds).reasons == [(at, "too_large") for at in range(3)]


def test_a_message_too_deep_for_the_library_is_told_from_a_damaged_one(shop):
    def nested(depth):
        deep = inner = shop["shop.Rich"](text="a")
        for _ in range(depth):
            inner = inner.items.add()
        return deep.SerializeToString()

    groups = b"\x73" * 150 + b"\x74" * 150  # of an unknown field
    events = shop.named("shop.Rich") | {"fields": {"prediction": "text", "label": "text"}}
    result = on_topic(
        events, nested(100), nested(101), nested(100)[:-1], groups, limits={"nesting": 500}
    )
    assert result.reasons == [(1, "too_deep"), (2, "malformed"), (3, "too_deep")]


def test_damaged_bytes_never_raise(shop, response):
    rng, bodies = random.Random(1), []
    rich = shop["shop.Rich"](scores={"a": 1}, items=[{"names": ["b"]}], extra={"c": [1]}, label={})
    tensor = response({"datatype": "BYTES", "shape": [1]}, raw=[b"\1\0\0\0a"])
    for whole in (rich, tensor) * 500:
        body = bytearray(whole.SerializeToString())
        body[rng.randrange(len(body))] = rng.randrange(256)
        bodies.append(bytes(body))
    for events in (shop.named("shop.Rich"), PRESET):
        reasons = {reason for _, reason in on_topic(events, *bodies, join=True).reasons}
        assert "malformed" in reasons


def test_a_wrong_descriptor_set_is_named(shop, tmp_path):
    partial = Compiled(tmp_path, imports=False, fruit=FRUIT, events=EVENTS)
    for path, name, problem in [
        (shop.path, "Scored", "no message Scored; there are shop.Scored, shop.Plain"),
        (tmp_path / "events.proto", "shop.Scored", "not a descriptor set"),
        (tmp_path / "none", "shop.Scored", "No such file"),
        (partial.path, "shop.Scored", "lacks the import fruit.proto.*--include_imports"),
    ]:
        with pytest.raises(InputError, match=problem):
            topic_decoder({"protobuf": {"descriptor_set": str(path), "message": name}})
    with pytest.raises(InputError, match="descriptor_set"):
        topic_decoder({"protobuf": {"message": "shop.Scored"}})


def test_without_the_extra_the_preset_still_reads_json(shop, response, monkeypatch):
    monkeypatch.setattr(framing, "has_protobuf", bool)
    result = on_topic(PRESET, {"id": "r", "outputs": [{"data": [3]}]}, response(), join=True)
    assert result.predictions == ["3"]
    assert 'pip install ".[protobuf]"' in result.rejects[0].detail
    with pytest.raises(InputError, match=r"\[protobuf\]"):
        topic_decoder(shop.named("shop.Plain"))


SCORES = np.array([[0.1, 0.7, 0.2], [0.8, 0.1, 0.1]], "<f4")
NAMES = b"".join(struct.pack("<I", len(name)) + name for name in ("é".encode(), b"lemon"))


@pytest.mark.parametrize(
    ("datatype", "shape", "data", "expected"),
    [
        ("FP32", [2, 3], SCORES.tobytes(), ["1", "0"]),
        ("FP16", [2, 3], SCORES.astype("<f2").tobytes(), ["1", "0"]),
        ("BF16", [2, 3], SCORES.view("<u2")[:, 1::2].tobytes(), ["1", "0"]),
        ("INT64", [2, 1], struct.pack("<2q", 0, -3), ["0", "-3"]),
        ("UINT8", [2], b"\0\xff", ["0", "255"]),
        ("BOOL", [2], b"\0\1", ["false", "true"]),
        ("BYTES", [2], NAMES, ["é", "lemon"]),
        ("FP32", [2, 3], {"fp32_contents": SCORES.ravel()}, ["1", "0"]),
        ("INT64", [2, 1], {"int64_contents": [0, 0]}, ["0", "0"]),
        ("BYTES", [2], {"bytes_contents": [b"a", b"b"]}, ["a", "b"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_inference_response_is_read_raw_or_typed(response, datatype, shape, data, expected):
    output = {"datatype": datatype, "shape": shape}
    typed = isinstance(data, dict)
    sent = response(output | {"contents": data}) if typed else response(output, raw=[data])
    result = on_topic(PRESET, sent, join=True)
    assert (result.predictions, result.ids) == (expected, ["r#0", "r#1"])
    assert result.segments[0].model == "fruit"


def test_an_output_is_chosen_by_name_and_a_float_meets_its_threshold(response):
    outputs = {"datatype": "BYTES", "shape": [1]}, {"name": "p", "datatype": "FP32", "shape": [2]}
    raw = [b"\1\0\0\0\xff", struct.pack("<2f", 0.7, 0.69)]
    sent = response(*outputs, raw=raw, parameters={"v": {"int64_param": 0}})
    fields = {"prediction": "outputs[?name == 'p'] | [0] | tensor(data, shape)"}
    events = PRESET | {"threshold": 0.7, "fields": fields | {"version": "parameters.v"}}
    result = on_topic(events, sent, join=True)
    assert (result.predictions, result.segments[0].version) == (["1", "0"], "0")


@pytest.mark.parametrize(
    ("datatype", "raw", "problem"),
    [
        ("FP32", [b"12345"], "5 raw bytes are no tensor of 'FP32'"),
        ("FP32", [b"1234"], "do not fill the shape"),
        ("FP8", [b"12"], "no tensor of 'FP8'"),
        ("BYTES", [b"\x09\0\0\0a"], "cut short"),
        ("INT8", [b"12", b"34"], "2 raw_output_contents for 1 outputs"),
    ],
)
def test_raw_contents_that_do_not_fit_are_rejected(response, datatype, raw, problem):
    sent = response({"datatype": datatype, "shape": [2]}, raw=raw)
    [reject] = on_topic(PRESET, sent, join=True).rejects
    assert problem in reject.detail


def test_the_daemon_joins_responses_in_protobuf_with_labels_in_json(response, cluster, daemon):
    sent = response({"datatype": "BYTES", "shape": [2]}, raw=[NAMES])
    cluster.send("outputs", [sent.SerializeToString()])
    cluster.send("labels", [{"id": "r", "label": ["é", "lime"]}])
    topics = [{"name": "outputs", **PRESET}, "labels"]
    kafka = {"brokers": [cluster.address], "topics": topics, "start": "earliest"}
    seen = daemon({"kafka": kafka, "join": True}).start().scrape_at(2)
    assert (seen.total("events_total"), seen.total("true_positives_total")) == (2, 1)
