"""The config of the daemon that reads the job's counts."""

import os
import re
from pathlib import Path

import yaml

from prmonitor._config.load import read_yaml
from prmonitor._config.schema import Config, Limits
from prmonitor._config.units import Duration
from prmonitor._errors import InputError
from prmonitor._events.time import DAY
from prmonitor._spark.options import check, group_labels

REMEMBER = Duration(DAY)  # how long that daemon knows an id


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
    document["dedupe"] = {"within": str(REMEMBER)}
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
