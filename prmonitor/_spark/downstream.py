"""What the daemon behind the job is given: its config, and the counts as events."""

import os
import re
from collections.abc import Iterator
from hashlib import blake2b
from pathlib import Path
from typing import Any

import msgspec
import yaml

from prmonitor._config.load import read_yaml
from prmonitor._config.schema import Config, Limits
from prmonitor._config.units import Duration
from prmonitor._errors import InputError
from prmonitor._events.time import DAY, rfc3339
from prmonitor._spark.options import check, group_labels

_REMEMBER = Duration(DAY)  # how long that daemon knows an id


def write_daemon_config(source: Path, config: Config, output: str, target: Path) -> None:
    kafka = check(config, output)
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the job's own config; name another file")
    # Each ${NAME} is escaped, so that it is copied and the secret behind it is not.
    document = read_yaml(re.sub(rb"\$\{\w+\}", rb"$\g<0>", source.read_bytes()))
    for done_by_the_job in ("events", "join"):
        document.pop(done_by_the_job, None)
    section = document["kafka"] if isinstance(document["kafka"], dict) else {}
    document["kafka"] = section | {"topics": [output]}
    document["dedupe"] = {"within": str(_REMEMBER)}
    if labels := group_labels(kafka):
        document["events"] = {"group_by": labels}
    for name in ("message_bytes", "name_length", "count"):
        # The job holds raw events to a tighter limit; its own messages need the usual room.
        if getattr(config.limits, name) < getattr(Limits(), name):
            del document["limits"][name]
    heading = "# For the daemon behind the Spark job. Written by `python -m prmonitor.spark`.\n"
    text = heading + yaml.safe_dump(document, sort_keys=False, allow_unicode=True)
    try:
        # Private, since the source may spell out a password.
        with open(target, "wb", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            file.write(text.encode())
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None


def messages(cells: list[dict[str, Any]], job: str, batch: int, config: Config) -> Iterator[bytes]:
    """Yields one micro-batch's counts as events.

    Each id stands for one cell of one micro-batch of one checkpoint, whatever the order of the
    cells, so that the daemon can drop a replay.
    """
    most = max(config.limits.count, Limits().count)
    # In time order, for the drop rule. But the daemon forgets an id as its clock moves on, so very
    # old cells go last: it must still know them all if this micro-batch comes again.
    horizon = max((cell["time"] for cell in cells), default=0) - _REMEMBER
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
