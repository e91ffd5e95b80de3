"""Frees the slots of classes, versions and groups that have long been idle."""

import numpy as np

from prmonitor._alerts.judge import Judge
from prmonitor._count.counts import Counts


def forget_idle(counts: Counts, judge: Judge, before: int) -> None:
    slots = counts.slots.layout.slots
    firing = [slots[alert.segment][alert.class_name] for alert in judge.final.firing.values()]
    freed = counts.forget(before, np.array(firing, np.int64))
    if len(freed):
        judge.forget(freed)
