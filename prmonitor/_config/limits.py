"""The `limits` section."""

from typing import Annotated

from msgspec import Meta

from prmonitor._config.section import Positive, Section
from prmonitor._config.units import Duration
from prmonitor._events.time import DAY, MINUTE


class Limits(Section, frozen=True):
    message_bytes: Positive = 16 * 2**20
    message_events: Positive = 100_000
    request_bytes: Positive = 64 * 2**20
    nesting: Annotated[int, Meta(ge=1, le=500)] = 100
    name_length: Positive = 1024
    count: Annotated[int, Meta(ge=1, le=10**12)] = 10**9
    future: Duration = Duration(MINUTE)
    classes: Positive = 10_000
    models: Positive = 1000
    groups: Positive = 2000
    series: Positive = 100_000
    confusion_cells: Positive = 4096
    score_cells: Annotated[int, Meta(ge=1024)] = 16_384
    forget_after: Duration = Duration(7 * DAY)

    @property
    def message_parts(self) -> int:
        """The lists and objects that one message may hold. Each takes up to 250 bytes when read."""
        return 10 * max(self.message_events, 100_000)
