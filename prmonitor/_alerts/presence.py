"""Which streams still have traffic."""

import numpy as np

from prmonitor._alerts.state import State
from prmonitor._config.alerts import Alerts
from prmonitor._count.slots import Layout
from prmonitor._events.arrays import Bools, Floats


class Presence(State):
    stream_left: Floats  # time until it retires
    version_left: Floats

    def update(self, layout: Layout, present: Bools, gap: int, settings: Alerts) -> Bools:
        """Time runs out for what is absent, but one silence of the model spends a sixth at most."""
        slots = present.nonzero()[1]
        if len(slots):  # a step may hold only corrections
            versions = np.zeros(len(layout), bool)
            versions[layout.version_index[slots]] = True
            for left, seen, allowed in (
                (self.stream_left, present, settings.retire_after),
                (self.version_left, versions[layout.version_index], settings.retire_version_after),
            ):
                spent = min(gap, max(allowed / 6, settings.step))
                np.minimum(left - spent, float(allowed), out=left)
                np.copyto(left, float(allowed), where=seen)
        return np.minimum(self.stream_left, self.version_left) > 0
