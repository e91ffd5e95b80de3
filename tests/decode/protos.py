"""Schemas through the real protoc, and messages through confluent-kafka's own serializer."""

from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

from confluent_kafka.schema_registry import SchemaRegistryClient, topic_subject_name_strategy
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.message_factory import GetMessageClass, GetMessages
from google.type import date_pb2
from grpc_tools import protoc

from prmonitor._decode.decoder import Decoder
from tests.decode.reading import Message
from tests.support.core import make_config

_INCLUDES = files("grpc_tools") / "_proto", Path(date_pb2.__file__).parents[2]


class Compiled:
    def __init__(self, folder, syntax="proto3", imports=True, **sources):
        for name, text in sources.items():
            (folder / f"{name}.proto").write_text(f'syntax = "{syntax}"; {text}')
        self.path = folder / "set.pb"
        flags = [f"-I{each}" for each in (folder, *_INCLUDES)] + ["--include_imports"] * imports
        assert not protoc.main(["", *flags, f"-o{self.path}", f"{name}.proto"])
        if imports:
            found = GetMessages(FileDescriptorSet.FromString(self.path.read_bytes()).file)
            self._pool = next(iter(found.values())).DESCRIPTOR.file.pool

    def __getitem__(self, name):
        return GetMessageClass(self._pool.FindMessageTypeByName(name))

    def named(self, message):
        return {"protobuf": {"descriptor_set": str(self.path), "message": message}}


class Producer:
    """Registers with Confluent's mock, and has `registry` answer as a real one then would."""

    def __init__(self, registry):
        self._registry, self._client = registry, SchemaRegistryClient.new_client({"url": "mock://"})

    def send(self, message, field=MessageField.VALUE, **settings):
        settings = {"subject.name.strategy": topic_subject_name_strategy} | settings
        context = SerializationContext(message.DESCRIPTOR.full_name, field, headers=[])
        body = ProtobufSerializer(type(message), self._client, settings)(message, context)
        for subject in self._client.get_subjects():
            self._publish(self._client.get_latest_version(subject))
        return Message(body, dict(context.headers))

    def _publish(self, entry):
        references = [each.to_dict() for each in entry.schema.references or ()]
        answer = {"schemaType": "PROTOBUF", "references": references}
        version = f"subjects/{quote(entry.subject, safe='')}/versions/{entry.version}?deleted=true&"
        for path in (f"schemas/ids/{entry.schema_id}?", f"schemas/guids/{entry.guid}?", version):
            routes = self._registry.routes
            routes["/" + path[:-1]] = answer | {"schema": 'syntax = "proto3";'}
            routes[f"/{path}format=serialized"] = answer | {"schema": entry.schema.schema_str}


def topic_decoder(events, **more):
    kafka = {"brokers": ["127.0.0.1:1"], "topics": [{"name": "scored", **events}]}
    config = make_config({"kafka": kafka, **more})
    return Decoder(config, config.topics[0])
