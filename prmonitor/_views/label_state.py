"""With a join, how far each segment's predictions are labelled."""

from collections.abc import Iterator

from prmonitor._core.monitor import LABELLED, Snapshot
from prmonitor._events.batch import Segment
from prmonitor._join.totals import ModelTotals
from prmonitor._measures.confusion import PREDICTED
from prmonitor._views.report import Json


def label_state(snapshot: Snapshot) -> Iterator[tuple[Segment, Json]]:
    """Only the first two figures are the segment's own; the join keeps the rest by model."""
    waits = snapshot.join.models if snapshot.join else {}
    for name, intake in snapshot.intake.items():
        totals = waits.get(name) or ModelTotals()
        for segment, columns in intake.counts.layout.columns.items():
            counts = intake.counts.counters[:, columns].sum(axis=1).tolist()
            state = {
                "predictions": counts[PREDICTED],
                "labelled": counts[LABELLED],
                "waiting": totals.waiting,
                "expired": totals.expired,
                "defaulted": totals.defaulted,
                "delay": totals.recent_delay,
            }
            yield segment, state


def class_coverage(snapshot: Snapshot, segment: Segment) -> list[Json]:
    if not (intake := snapshot.intake.get(segment.model)):
        return []
    counts = intake.counts.counters.tolist()
    return [
        {"class": name, "predictions": counts[PREDICTED][slot], "labelled": counts[LABELLED][slot]}
        for name, slot in intake.counts.layout.slots.get(segment, {}).items()
    ]


def stray_labels(snapshot: Snapshot) -> int:
    return snapshot.join.labels_waiting + snapshot.join.labels_unmatched if snapshot.join else 0
