"""Protobuf as Karapace, Apicurio and older registries serve it, imitated from their sources."""

from base64 import b64encode

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet
from google.protobuf.json_format import ParseDict

from prmonitor._config.events import Protobuf, Registry
from prmonitor._config.schema import Limits
from prmonitor._decode.messages import Unavailable
from prmonitor._decode.presence import Presence
from prmonitor._decode.protobuf import named_reader, registered_reader
from prmonitor._decode.registry import RegistryClient
from tests.decode.protos import Compiled

FRUIT = """
package shop.kinds; option java_package = "a;b{";
enum Fruit { option allow_alias = true; APPLE = 0; LEMON = 0x1; CITRON = 1 [deprecated = true];
  ROTTEN = -010; reserved 5 to 7; }
"""
EVENTS = """
package shop; import public "fruit.proto"; import "google/protobuf/timestamp.proto";
/* message Gone { */ // }
message Scored {
  message Inner { string message = 1; oneof either { int32 code = 2; string text = 3; } };
  optional kinds.Fruit prediction = 1 [json_name = "p;]"]; optional int32 label = 2;
  map<string, float> scores = 3; map < int32, .shop.kinds.Fruit > kinds = 4;
  repeated Inner parts = 5; google.protobuf.Timestamp at = 6; reserved "old"; int64 n = 7;
}
service Scoring { rpc Score(Scored) returns (Scored) { option deprecated = true; } }
"""
VALUES = [
    {},
    {"prediction": "APPLE", "label": 0, "scores": {"a": 0.7}, "kinds": {"3": "ROTTEN"}, "n": 4},
    {"prediction": "LEMON", "parts": [{"message": "m", "code": 0}], "at": "2026-01-05T09:00:00Z"},
]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    return Compiled(tmp_path_factory.mktemp("shop"), fruit=FRUIT, events=EVENTS)


def karapace(file):
    """No oneof for `optional`, maps and other types by their written names, and no `type`."""
    for message in file.message_type:
        del message.oneof_decl[:], message.nested_type[1:]
        for field in message.field:
            field.ClearField("oneof_index")
            if field.type_name:
                field.ClearField("type")
                field.type_name = field.type_name.removeprefix(".shop.").removeprefix("Scored.")
        for at, name in (2, "map<string, float>"), (3, "map<int32, .shop.kinds.Fruit>"):
            message.field[at].type_name, message.field[at].label = name, 1
    return b64encode(file.SerializeToString()).decode()


def apicurio(file):
    return file.SerializeToString().decode(errors="replace")


def serve(registry, text, serialized=None, path="/schemas/ids/1", **more):
    registry.routes[path] = answer = {"schemaType": "PROTOBUF", "schema": text, **more}
    if serialized:
        registry.routes[f"{path}?format=serialized"] = answer | {"schema": serialized}


def reader(registry):
    client = RegistryClient(Registry(registry.url))
    return registered_reader("1", client.by_id(1), client.by_reference, Limits(), Presence())


@pytest.mark.parametrize("style", [karapace, apicurio, None])
def test_each_reads_what_protocs_own_descriptor_does(shop, registry, style):
    file = FileDescriptorSet.FromString(shop.path.read_bytes()).file[-1]
    text = "unreadable" if style is karapace else f'syntax = "proto3";{EVENTS}'
    fruit = {"name": "fruit.proto", "subject": "fruit", "version": 1}
    serve(registry, text, style and style(file), references=[fruit])
    serve(registry, f"syntax = 'proto3';{FRUIT}", path="/subjects/fruit/versions/1")
    read = reader(registry)
    expected = named_reader(Protobuf("shop.Scored", str(shop.path)), Limits(), Presence()).read
    for values in VALUES:
        body = ParseDict(values, shop["shop.Scored"]()).SerializeToString()
        assert read(b"\0" + body) == expected(body)
    assert read(b"\4\0\0\n\1m").value == {"message": "m", "code": None, "text": None}


def test_a_short_descriptor_from_apicurio_is_intact(registry):
    file = FileDescriptorProto(syntax="proto3")
    file.message_type.add(name="A").field.add(name="label", number=1, type="TYPE_STRING", label=1)
    serve(registry, "unreadable", apicurio(file))
    assert reader(registry)(b"\0\n\1a").value == {"label": "a"}


def test_proto2_text_keeps_presence(registry):
    serve(registry, "message A { optional int32 a = 1 [default = 3]; required int32 b = 2; }")
    assert reader(registry)(b"\0\x10\0").value == {"a": None, "b": 0}


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ('edition = "2023"; message A {}', "'edition'"),
        ("message A { optional group G = 1 {} }", "group G"),
        ("message A { int32 a = 1;", "ends too soon"),
        ("message A { optional B b = 1; }", "B"),
        ('import "b.proto"; message A {}', "lacks the import b.proto"),
    ],
)
def test_text_that_cannot_be_used_says_why(registry, text, problem):
    serve(registry, text)
    with pytest.raises(Unavailable, match=f"cannot be used: .*{problem}"):
        reader(registry)
