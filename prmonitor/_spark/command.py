"""What the job settles before Spark starts: whether it can honour the config, and the daemon's."""

import logging
import os
import re
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

import yaml

from prmonitor._alerts.rules.estimate import ESTIMATE
from prmonitor._config.events import label_name
from prmonitor._config.load import read_yaml
from prmonitor._config.schema import Config, JoinSettings, Limits
from prmonitor._config.units import Duration
from prmonitor._errors import InputError
from prmonitor._events.fields import PLAIN_FIELDS
from prmonitor._settings import load_config
from prmonitor._sources.kafka import KAFKA, Kafka
from prmonitor._sources.sql import SQL
from prmonitor._spark.options import REMEMBER, parse_flags


def main(argv: Sequence[str] | None = None) -> int:
    flags = parse_flags(argv)
    if flags.path:
        print(Path(__file__).parents[1] / "spark.py")
        return 0
    try:
        return _run(flags)
    except InputError as error:
        print(f"prmonitor: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _run(flags: Namespace) -> int:
    config = load_config(flags.config)
    kafka = check(config, flags.output)
    if flags.write_daemon_config:
        _write_daemon_config(flags.config, config, flags.output, flags.write_daemon_config)
        return 0
    if flags.lateness is not None and not config.join:
        raise InputError("--lateness is for a join, and the config has none")
    if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
        raise InputError("the Spark job needs its extra. In a clone: pip install '.[spark]'")
    from prmonitor._spark import job

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    job.log.setLevel(config.log.level.upper())
    for warning in (*warnings(config, flags.lateness), *_not_carried(config)):
        job.log.warning("%s", warning)
    return job.run(config, kafka, flags)


def check(config: Config, output: str) -> Kafka:
    """Returns the `kafka` section, or raises an error that names every key it cannot honour."""
    kafka = KAFKA.of(config)
    if kafka is None:
        raise InputError("the Spark job reads Kafka, and the config has no `kafka` section")
    if output in (topic.name for topic in kafka.topics):
        raise InputError(f"--output {output} is also one of kafka.topics; name a new topic")
    if refusals := list(_refusals(config, kafka)):
        raise InputError("\n  ".join(["the Spark job cannot honour", *refusals]))
    return kafka


def _refusals(config: Config, kafka: Kafka) -> Iterator[str]:
    for window in config.windows:
        if window.by_events:
            yield f"windows: {window.name}: adding events up loses their order; use a span of time"
    if config.join and config.join.assume_correct:
        yield "join.assume_correct: the job can give only one `default_label`"
    if config.join and config.join.idle_after != JoinSettings().idle_after:
        yield "join.idle_after: Spark's watermark waits for a silent topic"
    if config.joins[1:]:
        yield "models: the job has one `join` for all models"
    if SQL.of(config):
        yield "sql: the job reads only Kafka"
    for topic in kafka.topics:
        remedy = "let the daemon read it"
        if "deleted" in topic.fields:
            yield (
                f"fields.deleted of {topic.name}: a count cannot be taken back; "
                "set it to null to keep first labels"
            )
        if topic.multilabel:
            yield f"multilabel of {topic.name}: its counts have one class on each side; {remedy}"
        for field in topic.extra_fields():
            yield f"fields.{field.name} of {topic.name}: the counts do not carry it; {remedy}"
    own = [f"models.{name}." for name, model in config.models.items() if ESTIMATE.of(model.alerts)]
    for path in [""] if ESTIMATE.of(config.alerts) else own:
        yield f"{path}alerts.estimate: the daemon is sent no prediction that lacks a label"
    if config.unlabelled == "keep":
        yield "unlabelled: the daemon is sent no prediction that lacks a label"
    if kafka.options:
        yield "kafka.options: Spark uses the Java client; give that --kafka-option"
    for label in _group_labels(config):
        if label in PLAIN_FIELDS:
            yield f"group_by: {label}: the counts have a field of that name; group by another"


def _not_carried(config: Config) -> Iterator[str]:
    """Describes what a single daemon would give for this config, and the job's counts cannot."""
    if config.extras.scores:
        yield "the counts carry no scores, so the daemon has no metrics of them"
    if config.join:
        yield (
            "join: the counts carry neither unlabelled predictions nor the ages of labels, so the "
            "daemon makes no estimates, and judges late labels as they come"
        )


def warnings(config: Config, lateness: int | None) -> list[str]:
    join, span = config.join, config.longest_span or 0
    if join and join.default_label is not None:
        lateness = join.wait if lateness is None else lateness
        behind = lateness + (join.wait if join.place_at == "prediction" else 0)
        if behind > span:
            return [
                f"pairs with join.default_label come {Duration(behind)} behind the others, and "
                "miss every window. Add a longer window, or lower --lateness."
            ]
    return config.warnings()


def _group_labels(config: Config) -> list[str]:
    return sorted({label_name(name) for topic in config.topics for name in topic.group_by})


def _write_daemon_config(source: Path, config: Config, output: str, target: Path) -> None:
    if target.exists() and target.samefile(source):
        raise InputError(f"{target} is the job's own config; name another file")
    # Each ${NAME} is escaped, so that it is copied and the secret behind it is not.
    document = read_yaml(re.sub(rb"\$\{\w+\}", rb"$\g<0>", source.read_bytes()))
    for done_by_the_job in ("events", "join"):
        document.pop(done_by_the_job, None)
    section = document["kafka"] if isinstance(document["kafka"], dict) else {}
    document["kafka"] = section | {"topics": [output]}
    document["dedupe"] = {"within": str(REMEMBER)}
    if labels := _group_labels(config):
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
