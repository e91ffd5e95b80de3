"""Which streams still have traffic."""

import numpy as np

from prmonitor._alerts.outcomes import Outcomes
from prmonitor._alerts.state import State
from prmonitor._config.schema import Alerts
from prmonitor._count.slots import Layout
from prmonitor._events.columns import Bools, Floats, Ints


class Presence(State):
    """Each clock follows the model's, but one silence spends a sixth of the allowance at most."""

    stream_until: Floats  # when it retires, by its clock
    version_until: Floats
    stream_clock: float = 0
    version_clock: float = 0

    def live(self) -> Bools:
        return (self.stream_until > self.stream_clock) & (self.version_until > self.version_clock)

    def lasts(
        self, streams: Bools, seen: Outcomes, gaps: Ints, layout: Layout, settings: Alerts
    ) -> int:
        """How many steps there are up to the first in which one of these streams could retire."""
        stream, version = self._clocks(seen, gaps, settings)
        lapse = stream.searchsorted(self.stream_until[streams].min())
        if layout.version_index.any():
            lapse = min(lapse, version.searchsorted(self.version_until[streams].min()))
        return int(lapse) + 1

    def update(self, seen: Outcomes, gaps: Ints, layout: Layout, settings: Alerts) -> None:
        stream, version = self._clocks(seen, gaps, settings)
        self.stream_clock, self.version_clock = float(stream[-1]), float(version[-1])
        seen.put(self.stream_until, stream[seen.step] + int(settings.retire_after))
        latest = np.zeros(len(layout))
        versions = layout.version_index[seen.stream % len(layout)]
        np.maximum.at(latest, versions, version[seen.step] + int(settings.retire_version_after))
        np.maximum(self.version_until, latest[layout.version_index], out=self.version_until)

    def shorten(self, settings: Alerts) -> None:
        """To what the config now allows."""
        self.stream_until = self.stream_until.clip(max=self.stream_clock + settings.retire_after)
        allowed = settings.retire_version_after
        self.version_until = self.version_until.clip(max=self.version_clock + allowed)

    def _clocks(self, seen: Outcomes, gaps: Ints, settings: Alerts) -> tuple[Floats, Floats]:
        gaps = gaps * (np.bincount(seen.step, minlength=len(gaps)) > 0)  # corrections take no time
        stream, version = (
            np.minimum(gaps, float(max(allowed // 6, settings.step))).cumsum()
            for allowed in (settings.retire_after, settings.retire_version_after)
        )
        return self.stream_clock + stream, self.version_clock + version
