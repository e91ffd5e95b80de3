"""Everything that the daemon keeps across restarts, loaded and saved as one."""

import logging
from collections import Counter
from dataclasses import replace

import msgspec
import numpy as np

from prmonitor._alerts.alert import Alert
from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._core.monitor import Monitor
from prmonitor._daemon.alert_list import AlertList
from prmonitor._daemon.rejects import Rejects
from prmonitor._events.batch import NO_CLASS, Batch
from prmonitor._sources.kafka.client import Partition
from prmonitor._sources.kafka.merge import PartitionOffset
from prmonitor._state.parts import Parts
from prmonitor._state.store import Store

log = logging.getLogger(__name__)


class DaemonState:
    def __init__(self, config: Config, references: References, store: Store | None) -> None:
        self.monitor = Monitor(config, references, store.ledger if store else None)
        self._store = store
        own, journal, notes = store.restore(self.monitor) if store else ({}, [], [])
        alerts = (
            msgspec.convert(own.get(name, []), list[Alert]) for name in ("firing", "resolved")
        )
        self.board = AlertList(*alerts)
        self.rejects = Rejects(own.get("rejected", {}))
        self.skipped: Counter[str] = Counter(own.get("skipped", {}))
        self.bookmarks = dict(
            msgspec.convert(own.get("bookmarks", []), list[tuple[Partition, PartitionOffset]])
        )
        for batch, rejected, at in journal:
            _, refused = self.monitor.add(_fitted(batch, config), at)
            self.rejects.counts.update(Counter(rejected) + Counter(r.reason for r in refused))
        if store and own:
            log.info("restored %d models from %s", len(self.monitor.scored.by_name), store.path)
            for note in notes + _changes(own["shape"], _shape(config)):
                log.warning("the config has changed: %s", note)

    def save(self) -> None:
        if self._store:
            own = {
                "shape": _shape(self.monitor.config),
                "bookmarks": list(self.bookmarks.items()),
                "firing": list(self.board.firing.values()),
                "resolved": list(self.board.resolved),
                "rejected": dict(self.rejects.counts),
                "skipped": dict(self.skipped),
            }
            self._store.checkpoint(self.monitor, own)
        elif self.monitor.joiner:
            self.monitor.joiner.ledger.flush()


def _shape(config: Config) -> Parts:
    """The settings, windows aside, that decide what the saved counts mean."""
    sources = (config.events, *(config.kafka.topics if config.kafka else ()))
    groups = sorted({field for events in sources for field in events.group_by})
    return {"group_by": groups, "join": config.join is not None}


def _changes(old: Parts, new: Parts) -> list[str]:
    notes = []
    if old["group_by"] != new["group_by"]:
        notes.append("group_by differs, so the new groups start afresh and the old ones age out")
    if old["join"] != new["join"]:
        what = "starts afresh" if new["join"] else "is off, so what was waiting will not be paired"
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
