"""What the engine shows to other threads: immutable, and replaced as a whole."""

import logging
from dataclasses import dataclass

from prmonitor._alerts.alert import Alert
from prmonitor._core.monitor import Monitor, Snapshot
from prmonitor._daemon.checkpoints import CheckpointPolicy, Now
from prmonitor._daemon.state import DaemonState

log = logging.getLogger(__name__)

TICK = 0.25  # seconds


@dataclass(frozen=True)
class Published:
    snapshot: Snapshot
    firing: tuple[Alert, ...]
    resolved: tuple[Alert, ...]
    rejected: dict[str, int]
    last_rejects: tuple[dict[str, str], ...]
    backlog: bool
    ready: bool
    state_healthy: bool
    write_failures: int
    checkpointed_at: int | None


class Publisher:
    def __init__(self, state: DaemonState, checkpoints: CheckpointPolicy) -> None:
        self.stale, self._ready, self._at = True, False, 0.0
        self._state, self._checkpoints = state, checkpoints
        self._limits_logged = set(state.guarded(Monitor.snapshot).exceeded)

    def due(self, now: Now) -> bool:
        return self.stale and now.steady >= self._at + TICK

    def update_alerts(self, now: Now) -> bool:
        """Says whether any has started or ended. Only the log tells of it before `publish`."""
        state = self._state
        if not self._ready:
            # What was judged on an open step before a restart is judged again first.
            state.preview(now.wall)
            self._ready = True
        alerts = state.guarded(lambda monitor: (monitor.firing(), monitor.take_ended()))
        return state.alerts.update(*alerts)

    def publish(self, now: Now, backlog: bool) -> None:
        state, checkpoints = self._state, self._checkpoints
        snapshot = state.guarded(Monitor.snapshot)
        for limit in snapshot.exceeded.keys() - self._limits_logged:
            self._limits_logged.add(limit)
            fate = "counted as __overflow__" if limit == "classes" else "left out or pooled"
            bound = getattr(snapshot.config.limits, limit)
            log.warning("limits.%s (%d) is reached; further ones are %s", limit, bound, fate)
        self.published = Published(
            snapshot,
            tuple(state.alerts.firing.values()),
            tuple(state.alerts.resolved),
            dict(state.rejects.counts),
            tuple(state.rejects.last),
            backlog,
            self._ready,
            checkpoints.healthy,
            checkpoints.failures,
            checkpoints.saved_at if state.store.durable else None,
        )
        self.stale, self._at = False, now.steady
