"""The whole of /metrics: the models' series, and the daemon's own."""

from collections.abc import Iterator
from importlib.metadata import version

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest

from prmonitor._daemon.running import Running
from prmonitor._events.time import SECOND
from prmonitor._views.exposition import Exposition, Family, label_text
from prmonitor._views.families import FAMILIES
from prmonitor._views.incidents import INCIDENT_FAMILIES, write_incidents
from prmonitor._views.input_warnings import KINDS
from prmonitor._views.metrics import write_alerts, write_snapshot

OWN_FAMILIES = {
    **INCIDENT_FAMILIES,
    "input_warnings": Family("gauge", "1 while the input shows this sign of being misread."),
    "http_requests_refused_total": Family("counter", "Requests that were broken or turned away."),
}
_VERSION = version("prmonitor")
_PROCESS = CollectorRegistry()
ProcessCollector(registry=_PROCESS)


def scrape(daemon: Running, now: int) -> Iterator[bytes]:
    state, sources = daemon.published, daemon.sources
    own = {name: Family(*family) for source in sources for name, family in source.families.items()}
    out = Exposition(FAMILIES | OWN_FAMILIES | own)
    write_snapshot(out, state.snapshot, now)
    write_alerts(out, state.firing)
    write_incidents(out, state.firing, state.resolved)
    for reason, count in state.rejected.items():
        out.add("events_rejected_total", label_text({"reason": reason}), count)
    for reason, count in dict(daemon.refusals.counts).items():
        out.add("http_requests_refused_total", label_text({"reason": reason}), count)
    warnings = dict(daemon.warnings.current())
    for kind in KINDS:
        out.add("input_warnings", label_text({"kind": kind}), int(kind in warnings))
    out.add("backlog", b"", int(state.backlog))
    for name, labels, value in (each for source in sources for each in source.status().points):
        out.add(name, label_text(labels), value)
    out.add("state_healthy", b"", int(state.state_healthy))
    out.add("state_write_failures_total", b"", state.write_failures)
    if state.checkpointed_at:
        out.add("last_checkpoint_timestamp_seconds", b"", state.checkpointed_at / SECOND)
    out.add("config_last_reload_successful", b"", int(daemon.reloaded))
    for url, up in list(daemon.alertmanagers.items()):
        out.add("alertmanager_up", label_text({"url": url}), int(up))
    out.add("build_info", label_text({"version": _VERSION}), 1)
    yield from out.parts()
    yield generate_latest(_PROCESS)
