"""A monitor as parts, by their owner: each of its models, and itself."""

from collections.abc import Iterator

import msgspec

from prmonitor._core.model import Model
from prmonitor._core.monitor import Monitor
from prmonitor._events.time import NEVER
from prmonitor._join.totals import JoinTotals
from prmonitor._join.watermark import Watermark
from prmonitor._state.alert_records import AlertRecord, alert_records, restored_alerts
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
    recent_delay: float | None
    unpaired: dict[tuple[int | str, int | str], int]
    newest: int = NEVER


class JoinTotalsRecord(msgspec.Struct):
    models: dict[str, ModelTotalsRecord]
    labels: int
    labels_waiting: int
    labels_unmatched: int
    duplicates: int


class SideRecord(msgspec.Struct):
    newest: int
    heard_at: int


class WatermarkRecord(msgspec.Struct):
    predictions: SideRecord
    labels: SideRecord


class MonitorRecord(msgspec.Struct):
    exceeded: dict[str, int]
    join: JoinTotalsRecord
    watermark: WatermarkRecord
    ended: list[AlertRecord]  # of models that have been dropped
    briefed: tuple[int, int] = (NEVER, 0)  # when the last briefing was, and the rows since


def models_by_owner(monitor: Monitor) -> Iterator[tuple[str, Model]]:
    for role, models in (("scored", monitor.scored), ("intake", monitor.intake)):
        yield from ((f"{role}/{name}", model) for name, model in models.by_name.items())


def monitor_parts(monitor: Monitor) -> Parts:
    record = MonitorRecord(
        dict(monitor.exceeded),
        msgspec.convert(monitor.matcher.totals, JoinTotalsRecord, from_attributes=True),
        msgspec.convert(monitor.matcher.watermark, WatermarkRecord, from_attributes=True),
        alert_records(monitor.scored.ended + monitor.intake.ended),
        (monitor.schedule.last, monitor.schedule.rows),
    )
    return {"record": record}


def restore_monitor(monitor: Monitor, owners: dict[str, Parts]) -> list[str]:
    """Returns what the config has changed, in words."""
    notes: list[str] = []
    for owner, parts in owners.items():
        role, _, name = owner.partition("/")
        if role == "scored" or (role == "intake" and monitor.config.counts_unlabelled):
            notes += restore_model(getattr(monitor, role).create(name), parts)
    if MONITOR in owners:
        saved, matcher = msgspec.convert(owners[MONITOR]["record"], MonitorRecord), monitor.matcher
        monitor.exceeded.update(saved.exceeded)
        monitor.scored.ended = restored_alerts(saved.ended)
        monitor.schedule.last, monitor.schedule.rows = saved.briefed
        matcher.watermark = msgspec.convert(saved.watermark, Watermark, from_attributes=True)
        totals = msgspec.convert(saved.join, JoinTotals, from_attributes=True)
        for name in totals.__struct_fields__:  # in place, since the join shares them
            setattr(matcher.totals, name, getattr(totals, name))
    return list(dict.fromkeys(notes))
