"""What the daemon gives each notifier."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import NamedTuple

from prmonitor._pipeline.snapshot import Snapshot


class Context(NamedTuple):
    snapshot: Callable[[], Snapshot]  # the newest
    # Given the start and end of whole UTC days: a snapshot whose one window is that period.
    period: Callable[[int, int], Awaitable[Snapshot]]
    url: str  # of the daemon's page, with no final slash
    folder: Path | None  # the state directory, if there is one
