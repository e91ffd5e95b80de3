"""When a step that is still open is worth judging, by the wall clock."""

from dataclasses import dataclass

from prmonitor._events.time import SECOND

_PAUSE = 2 * SECOND


@dataclass
class Pauses:
    fed_at: int = 0
    unjudged_since: int | None = None
    holding: bool = False  # whether the last preview held back a resolution

    def fed(self, now: int) -> None:
        self.fed_at = now
        if self.unjudged_since is None:
            self.unjudged_since = now

    def preview_due(self, now: int, step: int, moved_at: int) -> bool:
        """Whether events have paused, or keep coming without moving the clock out of its step."""
        if self.unjudged_since is None:
            return self.holding and step_is_over(now, step, moved_at)
        return now >= _PAUSE + min(self.fed_at, self.unjudged_since + step)


def step_is_over(now: int, step: int, moved_at: int) -> bool:
    return now >= moved_at + step + _PAUSE
