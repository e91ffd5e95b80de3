"""Everything that the daemon keeps across restarts, loaded and saved as one."""

import logging
from collections import Counter
from dataclasses import replace

import numpy as np

from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._core.monitor import Monitor
from prmonitor._daemon.alert_list import AlertList
from prmonitor._daemon.rejects import Rejects
from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._state.alert_records import alert_records, restored_alerts
from prmonitor._state.daemon_records import DaemonRecord
from prmonitor._state.store import Store

log = logging.getLogger(__name__)


class DaemonState:
    def __init__(self, config: Config, references: References, store: Store | None) -> None:
        self.monitor = Monitor(config, references, store.ledger if store else None)
        self.store = store
        found, journal, notes = store.restore(self.monitor) if store else (None, [], [])
        saved = found or DaemonRecord()
        self.alerts = AlertList(restored_alerts(saved.firing), restored_alerts(saved.resolved))
        self.rejects, self.cursors = Rejects(saved.rejected), saved.cursors
        for batch, rejected, at in journal:
            _, refused = self.monitor.add(_fitted(batch, config), at)
            self.rejects.counts.update(Counter(rejected) + Counter(r.reason for r in refused))
        if store and found:
            log.info("restored %d models from %s", len(self.monitor.scored.by_name), store.path)
            for note in notes + _changes(found, self._record()):
                log.warning("the config has changed: %s", note)

    def save(self) -> None:
        if self.store:
            self.store.checkpoint(self.monitor, self._record())
        else:
            self.monitor.flush()

    def _record(self) -> DaemonRecord:
        config = self.monitor.config
        sections = (config.events, *(config.kafka.topics if config.kafka else ()))
        return DaemonRecord(
            sorted({field for events in sections for field in events.group_by}),
            config.join is not None,
            self.cursors,
            alert_records(self.alerts.firing.values()),
            alert_records(self.alerts.resolved),
            dict(self.rejects.counts),
        )


def _changes(old: DaemonRecord, new: DaemonRecord) -> list[str]:
    notes = []
    if old.group_by != new.group_by:
        notes.append("group_by differs, so the new groups start afresh and the old ones age out")
    if old.join != new.join:
        what = "starts afresh" if new.join else "is off, so what was waiting will not be paired"
        notes.append(f"the join {what}")
    return notes


def _fitted(batch: Batch, config: Config) -> Batch:
    """The journal may be from before the join was turned on or off."""
    if not config.join:
        batch = batch.take((batch.predicted != NO_CLASS) & (batch.actual != NO_CLASS))
    if batch.id is None:
        zeros = np.zeros_like(batch.time)
        no_ids = np.full(len(batch), "", object)
        return replace(batch, id=no_ids, deleted=zeros > 0, record_time=batch.time, offset=zeros)
    return batch
