"""Decoding a flat Protobuf message, beside parsing it and calling MessageToDict."""

import tempfile
from pathlib import Path

from google.protobuf.json_format import MessageToDict, ParseDict

from benchmarks.bench_mapping import NAMES, SIZE, plain
from benchmarks.harness import cpu_seconds, show
from prmonitor._config.events import Protobuf
from prmonitor._config.schema import Limits
from prmonitor._decode.messages import Messages
from prmonitor._decode.presence import Presence
from prmonitor._decode.protobuf import named_reader
from tests.decode.fake_registry import FakeRegistry
from tests.decode.protos import Compiled, Producer, topic_decoder
from tests.decode.reading import decoder

SCHEMA = f"""
import "google/protobuf/timestamp.proto";
enum Fruit {{ {" ".join(f"{name} = {number};" for number, name in enumerate(NAMES))} }}
message Texts {{
  string id = 1; string timestamp = 2; string model = 3; string version = 4;
  string prediction = 5; string label = 6;
}}
message Typed {{
  string id = 1; google.protobuf.Timestamp timestamp = 2; string model = 3; string version = 4;
  Fruit prediction = 5; Fruit label = 6;
}}
"""


def main():
    with tempfile.TemporaryDirectory() as folder, FakeRegistry() as registry:
        compiled = Compiled(Path(folder), events=SCHEMA)
        for name, what in (("Texts", "text fields"), ("Typed", "enums and a Timestamp")):
            compare(what, compiled, name, registry)


def compare(what, compiled, name, registry):
    kind = compiled[name]
    bodies = [ParseDict(plain(index), kind()).SerializeToString() for index in range(SIZE)]
    prefix = Producer(registry).send(kind()).body
    ways = {
        "unframed": (topic_decoder(compiled.named(name)), Messages(bodies)),
        "framed": (
            decoder({"registry": {"url": registry.url}}),
            Messages([prefix + body for body in bodies]),
        ),
    }
    for reader, messages in ways.values():
        assert len(reader.decode(messages).batch) == SIZE
    jobs = {way: lambda r=reader, m=batch: r.decode(m) for way, (reader, batch) in ways.items()}
    jobs["peer"] = lambda: [MessageToDict(kind.FromString(body)) for body in bodies]
    read = named_reader(Protobuf(name, str(compiled.path)), Limits(), Presence()).read
    jobs["values"] = lambda: list(map(read, bodies))
    seconds = cpu_seconds(jobs, rounds=15)
    show(f"{what}: parse and MessageToDict", SIZE / seconds["peer"], "events/s")
    show(
        "  our speed over that, to plain values",
        seconds["peer"] / seconds["values"],
        "x",
        at_least=2,
    )
    for way in ways:
        show(f"  and all the way to a checked batch, {way}", seconds["peer"] / seconds[way], "x")
