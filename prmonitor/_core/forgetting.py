"""Frees the slots of classes, versions and groups that have long been idle."""

from collections.abc import Collection

from prmonitor._alerts.ladder import PROMPT
from prmonitor._alerts.watch import Watch
from prmonitor._config.schema import Limits
from prmonitor._count.counts import Counts
from prmonitor._events.batch import Segment


def sweep_every(limits: Limits) -> int:
    return max(limits.forget_after // 8, 1)


def idle_before(time: int, limits: Limits) -> int:
    """On a sweep's edge, so that what is forgotten does not depend on batching."""
    return (time - limits.forget_after) // sweep_every(limits) * sweep_every(limits)


def forget_idle(counts: Counts, watch: Watch, before: int) -> None:
    """Spares those that any window holds, and the segments' classes that are firing."""
    idle = counts.idle(before, counts.clock) & ~counts.held_by_position()
    slots = counts.slots.layout.slots
    unresolved = watch.memories[PROMPT].firing | watch.firing  # a preview's end is not final
    for alert in unresolved.values():
        if own := slots.get(alert.segment):  # one about a whole model has no slots
            idle[own.get(alert.class_name, [*own.values()])] = False
    if len(freed := counts.forget(idle)):
        watch.forget(freed)


def make_room(
    counts: Counts, watch: Watch, before: int, time: int, active: Collection[Segment]
) -> bool:
    """For an event at that time. Spares what is active, and what a time window would then hold."""
    idle, layout = counts.idle(before, time), counts.slots.layout
    for segment, columns in layout.columns.items():
        idle[columns] = idle[columns].all() and segment not in active
    if not (idle & layout.owned).any():
        return False
    if not active:  # whose labels may trail that time, and must still fall into their own steps
        watch.enter(time, lambda: counts)
    watch.retire({s for s, columns in layout.columns.items() if idle[columns[0]]}, time)
    watch.forget(counts.forget(idle))
    return True
