"""An alert as it is stored. Like every record here, it changes only with a migration."""

from collections.abc import Iterable

import msgspec

from prmonitor._alerts.alert import Alert, Outcome

SegmentRecord = tuple[str, str, tuple[tuple[str, str], ...]]  # model, version, groups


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


def alert_records(alerts: Iterable[Alert]) -> list[AlertRecord]:
    return msgspec.convert(list(alerts), list[AlertRecord], from_attributes=True)


def restored_alerts(records: list[AlertRecord]) -> list[Alert]:
    return msgspec.convert(records, list[Alert], from_attributes=True)
