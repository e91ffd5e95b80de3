"""What the join has done so far."""

from collections.abc import Collection

import msgspec
from msgspec.structs import replace

from prmonitor._events.time import DAY, HOUR, MINUTE, NEVER, SECOND

DELAY_BOUNDS = [SECOND, 10 * SECOND, MINUTE, 10 * MINUTE, HOUR, 6 * HOUR]
DELAY_BOUNDS += [days * DAY for days in (1, 2, 3, 7, 14, 30, 90)]


class ModelTotals(msgspec.Struct):
    waiting: int = 0
    expired: int = 0
    defaulted: int = 0
    corrections: int = 0
    delays: list[int] = msgspec.field(default_factory=lambda: [0] * (len(DELAY_BOUNDS) + 1))
    delay_sum: float = 0  # seconds
    recent_delay: float | None = None  # milliseconds, over about the last hundred labels
    newest: int = NEVER  # prediction's time
    # By segment and class, as the ledger names them: the predictions since the last pair.
    unpaired: dict[tuple[int | str, int | str], int] = {}


class JoinTotals(msgspec.Struct):
    """A label belongs to no model until it is paired."""

    models: dict[str, ModelTotals] = {}
    labels: int = 0
    labels_waiting: int = 0
    labels_unmatched: int = 0
    duplicates: int = 0

    def view(self) -> "JoinTotals":
        models = {n: replace(m, delays=list(m.delays), unpaired={}) for n, m in self.models.items()}
        return replace(self, models=models)

    def keep(self, models: Collection[str]) -> None:
        self.models = {
            name: own for name, own in self.models.items() if name in models or own.waiting
        }
