"""Chooses the client library, and loads only that one."""

from prmonitor._sources.kafka.protocol import BATCH, Client, KafkaTrouble
from prmonitor._sources.kafka.settings import Kafka

__all__ = ["BATCH", "KafkaTrouble", "connect"]


def connect(settings: Kafka, *, commits: bool = False) -> Client:
    """Raises InputError for settings that the client library refuses."""
    if settings.client == "kafka-python":
        from prmonitor._sources.kafka.kafka_python import KafkaPythonClient

        return KafkaPythonClient(settings, commits)
    from prmonitor._sources.kafka.confluent import ConfluentClient

    return ConfluentClient(settings, commits)
