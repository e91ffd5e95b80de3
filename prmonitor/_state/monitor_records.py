"""A monitor as parts, by their owner: each of its models, and itself."""

from collections.abc import Iterator

import msgspec

from prmonitor._core.model import Model
from prmonitor._core.monitor import Monitor
from prmonitor._join.totals import JoinTotals
from prmonitor._state.codec import Parts
from prmonitor._state.model_records import restore_model

MONITOR = "monitor"


class ModelTotalsRecord(msgspec.Struct):
    waiting: int
    expired: int
    defaulted: int
    corrections: int
    delays: list[int]
    delay_sum: float


class JoinTotalsRecord(msgspec.Struct):
    models: dict[str, ModelTotalsRecord]
    labels: int
    labels_waiting: int
    labels_unmatched: int
    duplicates: int


class MonitorRecord(msgspec.Struct):
    exceeded: dict[str, int]
    join: JoinTotalsRecord
    newest: tuple[int, int]  # prediction and label


def models_by_owner(monitor: Monitor) -> Iterator[tuple[str, Model]]:
    for role, models in (("scored", monitor.scored), ("intake", monitor.intake)):
        yield from ((f"{role}/{name}", model) for name, model in models.by_name.items())


def monitor_parts(monitor: Monitor) -> Parts:
    watermark = monitor.matcher.watermark
    record = MonitorRecord(
        dict(monitor.scored.budget.exceeded),
        msgspec.convert(monitor.matcher.totals, JoinTotalsRecord, from_attributes=True),
        (watermark.predictions.newest, watermark.labels.newest),
    )
    return {"record": record}


def restore_monitor(monitor: Monitor, owners: dict[str, Parts]) -> list[str]:
    """Returns what the config has changed, in words."""
    notes: list[str] = []
    for owner, parts in owners.items():
        role, _, name = owner.partition("/")
        if role == "scored" or (role == "intake" and monitor.config.join):
            notes += restore_model(getattr(monitor, role).create(name), parts)
    if MONITOR in owners:
        saved, watermark = (
            msgspec.convert(owners[MONITOR]["record"], MonitorRecord),
            monitor.matcher.watermark,
        )
        monitor.scored.budget.exceeded.update(saved.exceeded)
        monitor.matcher.totals = msgspec.convert(saved.join, JoinTotals, from_attributes=True)
        watermark.predictions.newest, watermark.labels.newest = saved.newest
    return list(dict.fromkeys(notes))
