"""What was counted from a reference file, as each model's reference."""

from collections import Counter, defaultdict

from prmonitor._alerts.reference import Groups, Reference
from prmonitor._core.monitor import Snapshot
from prmonitor._count.counts import CountsView
from prmonitor._measures.tally import cells_of


def references_of(snapshot: Snapshot) -> dict[str, Reference]:
    """Versions are added together."""
    return {name: _reference(model.counts) for name, model in snapshot.models.items()}


def _reference(counts: CountsView) -> Reference:
    classes: dict[Groups, dict[str, tuple[int, int, int]]] = defaultdict(dict)
    for segment, slots in counts.layout.slots.items():
        for name, slot in slots.items():
            before = classes[segment.groups].get(name, (0, 0, 0))
            classes[segment.groups][name] = tuple((counts.counters[:, slot] + before).tolist())
    confusions: dict[Groups, Counter[tuple[str, str]]] = defaultdict(Counter)
    [window] = counts.windows.values()
    cells = (column.tolist() for column in cells_of(window.buckets.values()))
    for actual, predicted, events in zip(*cells, strict=True):
        segment, name = counts.layout.owner(actual)
        confusions[segment.groups][name, counts.layout.names[predicted]] += events
    reference = Reference(classes)
    reference.confusions, reference.counts = confusions, counts
    return reference
