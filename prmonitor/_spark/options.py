"""The job's flags, and its options for Spark's Kafka connector."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from prmonitor._config.schema import Config
from prmonitor._config.units import Duration
from prmonitor._errors import InputError
from prmonitor._events.time import DAY
from prmonitor._sources.kafka import Kafka
from prmonitor._sources.kafka.source import first_time

REMEMBER = Duration(DAY)  # how long the daemon behind the job knows an id


def parse_flags(argv: Sequence[str] | None) -> Namespace:
    parser = ArgumentParser(
        prog="python -m prmonitor.spark",
        description="Adds up events on Spark, for a daemon to read. Start it with spark-submit.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add_span = partial(add, type=_duration, metavar="SPAN")
    add("-c", "--config", type=Path, metavar="FILE", help="the config of a single daemon")
    add("--output", type=_topic, metavar="TOPIC", help="where the counts go")
    add("--checkpoint", metavar="DIR", help="Spark's state, where every machine can reach it")
    add_span("--every", default="5s", help="how often a micro-batch starts (default: 5s)")
    add("--once", action="store_true", help="stop after what the topics hold now")
    add(
        "--max-records",
        type=_positive,
        default=10_000_000,
        metavar="N",
        help="the most in a micro-batch; with a join, from each topic (default: %(default)s)",
    )
    add_span("--lateness", help="how far out of order a join's input may come (default: join.wait)")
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
    flags = parser.parse_args(argv)
    needed = ["config", "output"] + ([] if flags.write_daemon_config else ["checkpoint"])
    if not flags.path and (missing := [f"--{name}" for name in needed if not getattr(flags, name)]):
        parser.error(f"the following arguments are required: {', '.join(missing)}")
    return flags


def _duration(text: str) -> Duration:
    try:
        return Duration.parse(text)
    except ValueError as error:
        raise ArgumentTypeError(str(error)) from None


def _positive(text: str) -> int:
    if not re.fullmatch("[1-9][0-9]{0,17}", text):
        raise ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _topic(text: str) -> str:
    if not re.fullmatch("[a-zA-Z0-9._-]{1,249}", text):
        raise ArgumentTypeError(f"{text!r} cannot be the name of a Kafka topic")
    return text


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise ArgumentTypeError("expected KEY=VALUE")  # the text may be a secret
    return name, value


def client_options(kafka: Kafka, flags: Namespace) -> dict[str, str]:
    """Returns the `kafka` section as options of the Java client, which the connector runs."""
    options = {
        "bootstrap.servers": ",".join(kafka.brokers),
        "security.protocol": kafka.security_protocol,
    }
    if sasl := kafka.sasl:
        module = "plain.Plain" if sasl.mechanism == "PLAIN" else "scram.Scram"
        options["sasl.mechanism"] = sasl.mechanism
        options["sasl.jaas.config"] = (
            f"org.apache.kafka.common.security.{module}LoginModule required "
            f"username={_quoted(sasl.username)} password={_quoted(sasl.password)};"
        )
    # The files' text travels with the job, so that only the driver needs to have them.
    if kafka.tls and kafka.tls.ca_file:
        options["ssl.truststore.type"] = "PEM"
        options["ssl.truststore.certificates"] = _pem(kafka.tls.ca_file)
    if kafka.tls and kafka.tls.cert_file:
        options["ssl.keystore.type"] = "PEM"
        options["ssl.keystore.certificate.chain"] = _pem(kafka.tls.cert_file)
        options["ssl.keystore.key"] = _pem(kafka.tls.key_file or kafka.tls.cert_file)
    options.update(flags.kafka_option)
    return {f"kafka.{name}": value for name, value in options.items()}


def source_options(config: Config, kafka: Kafka, flags: Namespace) -> dict[str, str]:
    """Returns the options for reading. Where to start matters only to a new checkpoint."""
    start: dict[str, str] = {"startingOffsets": kafka.start}
    if kafka.start == "window":
        since = str(first_time(config, kafka))
        start = {"startingTimestamp": since, "startingOffsetsByTimestampStrategy": "latest"}
    return {
        **start,
        "groupIdPrefix": kafka.group,
        "includeHeaders": "true",
        "maxOffsetsPerTrigger": str(flags.max_records),
        "failOnDataLoss": "false",  # like the daemon, it logs a gap and goes on
        "kafka.isolation.level": "read_committed",
        **client_options(kafka, flags),
    }


def _quoted(text: str) -> str:
    for plain, escaped in (("\\", r"\\"), ('"', r"\""), ("\n", r"\n"), ("\r", r"\r")):
        text = text.replace(plain, escaped)
    return f'"{text}"'


def _pem(path: str) -> str:
    try:
        return Path(path).read_text("latin-1")
    except OSError as error:
        raise InputError(f"kafka.tls: cannot read {path}: {error.strerror}") from None
