"""One micro-batch's counts as the events that the daemon reads."""

from collections.abc import Iterator
from hashlib import blake2b
from typing import Any

import msgspec

from prmonitor._config.schema import Config, Limits
from prmonitor._events.time import rfc3339
from prmonitor._spark.downstream import REMEMBER


def messages(cells: list[dict[str, Any]], job: str, batch: int, config: Config) -> Iterator[bytes]:
    """An id stands for a cell of one micro-batch of one checkpoint, whatever the cells' order."""
    most = max(config.limits.count, Limits().count)
    # In time order, for the drop rule. But the daemon forgets an id as its clock moves on, so very
    # old cells go last: it must still know them all if this micro-batch comes again.
    horizon = max((cell["time"] for cell in cells), default=0) - REMEMBER
    for cell in sorted(cells, key=lambda cell: (cell["time"] < horizon, cell["time"])):
        what = cell["segment"], cell["predicted"], cell["actual"], cell["grain"]
        event = {
            "timestamp": rfc3339(cell["time"]),
            **msgspec.json.decode(cell["segment"]),
            "prediction": cell["predicted"],
            "label": cell["actual"],
        }
        for done in range(0, cell["count"], most):
            id_ = blake2b(msgspec.json.encode([job, batch, what, done]), digest_size=16).hexdigest()
            yield msgspec.json.encode(
                {"id": id_, **event, "count": min(cell["count"] - done, most)}
            )
