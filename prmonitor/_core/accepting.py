"""Makes an incident's levels the new normal."""

import numpy as np

from prmonitor._alerts.alert import VALUE, VERSION, Alert
from prmonitor._alerts.ladder import PROMPT
from prmonitor._alerts.rule import Acceptance, stream_of
from prmonitor._alerts.watch import Watch
from prmonitor._core.monitor import Monitor
from prmonitor._count.slots import Layout
from prmonitor._events.columns import Bools
from prmonitor._measures.confusion import ACTUAL, METRICS, PREDICTED, widen
from prmonitor._measures.tally import cells_of

_TOUCHED = 0.02  # of a class's trials


def accept(monitor: Monitor, incident: str, now: int) -> None:
    for model in monitor.watched():
        if not model.watch.provisional:  # as after a restart; it may have begun in the open step
            model.preview(now)
        if _accept(model.watch, model.counts.slots.layout, incident):
            model.preview(now)


def _accept(watch: Watch, layout: Layout, incident: str) -> bool:
    """Says whether that ends any alert. A floor is a promise, and its alerts go on."""
    acceptable = {rule.name for rule in watch.rules if rule.acceptable}
    firing = [alert for alert in watch.firing.values() if alert.rule in acceptable]
    alerts = [alert for alert in firing if alert.incident == incident]
    if not alerts:
        return False
    # The latest onset, since levels with healthy events in them would soon be fallen from again.
    since, until = max(a.finding.since for a in alerts), min(a.finding.at for a in alerts)
    others = _streams([alert for alert in firing if alert.incident != incident], layout)
    accepted = Acceptance(alerts, _touched(watch, layout, alerts, since) & ~others, since, until)
    for memory in filter(None, (*watch.memories.values(), watch.provisional)):
        for rule in watch.rules:
            if rule.acceptable and rule.name in memory.states:
                rule.accept(memory.state(rule.name, rule.state, len(layout)), memory, accepted)
        for alert in alerts:
            memory.firing.pop(alert.identity, None)
            memory.began.pop(alert.identity, None)
    ended = (alert.ended(max(alert.started_at, watch.open_until), "accepted") for alert in alerts)
    watch.memories[PROMPT].ended += ended
    return True


def _touched(watch: Watch, layout: Layout, alerts: list[Alert], since: int) -> Bools:
    """With the streams that the same cause has lowered, and that would fire later."""
    own = _streams(alerts, layout)
    touched: Bools = own | own[ACTUAL]  # lost hits lower a class's precision too
    blocks = (block for memory in watch.memories.values() for block in memory.history)
    tallies = [watch.open, *(block.tally for block in blocks if block.start >= since)]
    actual, predicted, events = cells_of(tallies)
    counts = sum(widen(tally.counts, len(layout)) for tally in tallies)
    for metric, slots, other in ((PREDICTED, predicted, actual), (ACTUAL, actual, predicted)):
        taken = np.bincount(slots, events * own[1 - metric, other], len(layout))
        touched[metric] |= taken > _TOUCHED * np.asarray(counts)[metric]
    for cause in (alert.finding.cause for alert in alerts):
        for segment, columns in layout.columns.items() if cause.is_wide else ():
            labels = {(VERSION, ""): segment.version} | {(VALUE, n): v for n, v in segment.groups}
            if all(labels.get((kind, name), value) == value for kind, name, value in cause.clues):
                touched[:, columns] = True
    return touched


def _streams(alerts: list[Alert], layout: Layout) -> Bools:
    streams = np.zeros((2, len(layout)), bool)
    for alert in alerts:
        if alert.metric in METRICS and alert.class_name in layout.slots.get(alert.segment, ()):
            streams[stream_of(alert, layout)] = True
    return streams
