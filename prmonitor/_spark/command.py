"""The job's command line."""

import argparse
import logging
import re
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path

from prmonitor._config.units import Duration
from prmonitor._errors import InputError
from prmonitor._settings import load_config
from prmonitor._spark.downstream import write_daemon_config
from prmonitor._spark.options import JobOptions, check, not_carried, warnings


def main(argv: Sequence[str] | None = None) -> int:
    parser = _parser()
    given = parser.parse_args(argv)
    if given.path:
        print(Path(__file__).parents[1] / "spark.py")
        return 0
    needed = ["config", "output"] + ([] if given.write_daemon_config else ["checkpoint"])
    if missing := [f"--{name}" for name in needed if not getattr(given, name)]:
        parser.error(f"the following arguments are required: {', '.join(missing)}")
    try:
        return _run(given)
    except InputError as error:
        print(f"prmonitor: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


def _run(given: argparse.Namespace) -> int:
    config = load_config(given.config)
    if given.write_daemon_config:
        write_daemon_config(given.config, config, given.output, given.write_daemon_config)
        return 0
    kafka = check(config, given.output)
    if given.lateness is not None and not config.join:
        raise InputError("--lateness is for a join, and the config has none")
    if not all(map(find_spec, ("pyspark", "pyarrow", "pandas"))):
        raise InputError("the Spark job needs its extra. In a clone: pip install '.[spark]'")
    from prmonitor._spark import job

    logging.basicConfig(format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    job.log.setLevel(config.log.level.upper())
    for warning in warnings(config, given.lateness) + not_carried(config):
        job.log.warning("%s", warning)
    options = JobOptions(
        output=given.output,
        checkpoint=given.checkpoint,
        every=given.every,
        once=given.once,
        max_records=given.max_records,
        lateness=given.lateness,
        kafka=dict(given.kafka_option),
    )
    return job.run(config, kafka, options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m prmonitor.spark",
        description="Adds up events on Spark, for a daemon to read. Start it with spark-submit.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("-c", "--config", type=Path, metavar="FILE", help="the config of a single daemon")
    add("--output", type=_topic, metavar="TOPIC", help="where the counts go")
    add("--checkpoint", metavar="DIR", help="Spark's state, where every machine can reach it")
    add(
        "--every",
        type=_duration,
        default=JobOptions.every,
        metavar="SPAN",
        help="how often a micro-batch starts (default: 5s)",
    )
    add("--once", action="store_true", help="stop after what the topics hold now")
    add(
        "--max-records",
        type=_positive,
        default=JobOptions.max_records,
        metavar="N",
        help="the most in a micro-batch; with a join, from each topic (default: %(default)s)",
    )
    add(
        "--lateness",
        type=_duration,
        metavar="SPAN",
        help="how far out of order a join's messages may come (default: join.wait)",
    )
    add(
        "--kafka-option",
        type=_setting,
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a setting for Kafka's Java client; may be repeated",
    )
    add(
        "--write-daemon-config",
        type=Path,
        metavar="FILE",
        help="write the config of the daemon that reads the counts, and exit",
    )
    add("--path", action="store_true", help="print the file to give to spark-submit, and exit")
    return parser


def _duration(text: str) -> Duration:
    try:
        return Duration.parse(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _positive(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,17}", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _topic(text: str) -> str:
    if not re.fullmatch("[a-zA-Z0-9._-]{1,249}", text):
        raise argparse.ArgumentTypeError(f"{text!r} cannot be the name of a Kafka topic")
    return text


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError("expected KEY=VALUE")  # the text may be a secret
    return name, value
