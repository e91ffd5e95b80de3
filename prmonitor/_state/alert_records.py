"""An alert as it is stored. Like every record here, it changes only with a migration."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from prmonitor._alerts.alert import Alert, Outcome
from prmonitor._alerts.incidents import incident_id

SegmentRecord = tuple[str, str, tuple[tuple[str, str], ...]]  # model, version, groups
# time, id, label, prediction, version, score, attributes
ExampleRecord = tuple[int, str, str, str, str, float | None, tuple[tuple[str, str], ...]]


class CauseRecord(msgspec.Struct, frozen=True):
    clues: tuple[tuple[str, str, str], ...] = ()
    where: tuple[str, str] | None = None
    examples: tuple[ExampleRecord, ...] = ()


class FindingRecord(msgspec.Struct):
    at: int
    since: int
    expected: float
    value: float
    interval: tuple[float, float]
    support: int
    drift_ratio: float | None
    diagnosis: str
    message: str
    counters_before: tuple[int, ...]
    cause: CauseRecord = CauseRecord()


class AlertRecord(msgspec.Struct):
    segment: SegmentRecord
    rule: str
    class_name: str
    metric: str
    started_at: int
    finding: FindingRecord
    severity: str
    resolved_at: int | None
    outcome: Outcome | None
    incident: str = ""  # none from format 1, where each alert stood alone


def alert_records(alerts: Iterable[Alert]) -> list[AlertRecord]:
    return msgspec.convert(list(alerts), list[AlertRecord], from_attributes=True)


def restored_alerts(records: list[AlertRecord]) -> list[Alert]:
    return [
        replace(alert, incident=alert.incident or incident_id(alert.identity, alert.started_at))
        for alert in msgspec.convert(records, list[Alert], from_attributes=True)
    ]
