"""The whole of /metrics: the models' series, and the daemon's own."""

from dataclasses import dataclass, field
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from prmonitor._daemon.engine import Published
from prmonitor._events.time import SECOND
from prmonitor._sources.kafka.reader import KafkaStatus
from prmonitor._views.exposition import Exposition, label_text
from prmonitor._views.families import FAMILIES
from prmonitor._views.metrics import write_alerts, write_snapshot

_VERSION = version("prmonitor")
_PROCESS = CollectorRegistry()
ProcessCollector(registry=_PROCESS)


@dataclass
class Surroundings:
    """What the threads around the engine know."""

    reloaded: bool = True
    alertmanagers: dict[str, bool] = field(default_factory=dict)


def scrape(state: Published, kafka: KafkaStatus | None, around: Surroundings, now: int) -> bytes:
    out = Exposition(FAMILIES)
    write_snapshot(out, state.snapshot, now)
    write_alerts(out, state.firing)
    for reason, count in state.rejected.items():
        out.add("events_rejected_total", label_text({"reason": reason}), count)
    out.add("backlog", b"", int(state.backlog))
    if kafka and state.snapshot.config.kafka:
        out.add("kafka_up", b"", int(kafka.up))
        for name in (topic.name for topic in state.snapshot.config.kafka.topics):
            labels = label_text({"topic": name})
            out.add("kafka_partitions", labels, kafka.partitions.get(name))
            out.add("kafka_skipped_offsets_total", labels, state.skipped.get(name, 0))
        for (name, number), lag in kafka.lag.items():
            out.add(
                "kafka_consumer_lag", label_text({"topic": name, "partition": str(number)}), lag
            )
    out.add("state_healthy", b"", int(state.state_healthy))
    out.add("state_write_failures_total", b"", state.write_failures)
    if state.checkpointed_at:
        out.add("last_checkpoint_timestamp_seconds", b"", state.checkpointed_at / SECOND)
    out.add("config_last_reload_successful", b"", int(around.reloaded))
    for url, up in list(around.alertmanagers.items()):
        out.add("alertmanager_up", label_text({"url": url}), int(up))
    out.add("build_info", label_text({"version": _VERSION}), 1)
    return out.render() + generate_latest(_PROCESS)
