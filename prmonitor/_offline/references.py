"""The reference files that seed the drop rule's baselines."""

import logging
from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from prmonitor._alerts.reference import Reference
from prmonitor._config.events import Events
from prmonitor._config.schema import Config
from prmonitor._core.models import References
from prmonitor._core.monitor import Snapshot
from prmonitor._errors import InputError
from prmonitor._offline.replay import totals

_log = logging.getLogger(__name__)


def load_references(config: Config) -> References:
    drops = (alerts.drop for alerts in (config.alerts, *(m.alerts for m in config.models.values())))
    paths = dict.fromkeys(drop.reference for drop in drops if drop and drop.reference)
    return {path: _by_model(_read(path, config)) for path in paths}


def _read(path: str, config: Config) -> Snapshot:
    """A reference is as often a test set with plain columns as a dump of the mapped stream."""
    mapped = replace(config, join=None, dedupe=None)
    events = config.kafka.topics[0] if config.kafka else config.events
    naming: dict[str, Any] = {"aliases": events.aliases, "class_names": events.class_names}
    plain = replace(mapped, kafka=None, events=Events(group_by=events.group_by, **naming))
    errors = []
    for how, reading in ("the config's mapping", mapped), ("the usual column names", plain):
        try:
            snapshot = _count(path, reading)
        except InputError as error:
            errors.append(error)
        else:
            _log.info("read the reference %r by %s", path, how)
            return snapshot
    raise InputError(f"alerts.drop.reference: {errors[0]}")


def _count(path: str, config: Config) -> Snapshot:
    from prmonitor._sources.files.content import Options
    from prmonitor._sources.files.inputs import Inputs

    with Inputs([path], config, Options()) as inputs:
        snapshot = totals(inputs.batches(), config).snapshot
    if inputs.rejects:
        line, detail = inputs.rejects[0]["line"], inputs.rejects[0]["detail"]
        message = "rows of the reference %r: %d rejected, the first at line %d: %s"
        _log.warning(message, path, inputs.rejected, line, detail)
    return snapshot


def _by_model(snapshot: Snapshot) -> dict[str, Reference]:
    references: dict[str, Reference] = {}
    for name, model in snapshot.models.items():
        groups: dict[tuple[tuple[str, str], ...], dict[str, tuple[int, int, int]]]
        groups = defaultdict(dict)
        for segment, slots in model.counts.layout.slots.items():
            for class_name, slot in slots.items():
                before = groups[segment.groups].get(class_name, (0, 0, 0))
                predicted, actual, hits = (model.counts.counters[:, slot] + before).tolist()
                groups[segment.groups][class_name] = predicted, actual, hits
        references[name] = dict(groups)
    return references
