"""Where events come from. The daemon runs each of `SOURCES` that the config turns on."""

from prmonitor._sources.kafka.source import KafkaSource
from prmonitor._sources.source import Source
from prmonitor._sources.sql.source import SqlSource

SOURCES: list[type[Source]] = [KafkaSource, SqlSource]
