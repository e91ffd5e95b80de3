"""The job's flags, the configs that it can honour, and its options for Spark's Kafka connector."""

from dataclasses import dataclass, field
from pathlib import Path

from prmonitor._alerts.rules.estimate import ESTIMATE
from prmonitor._config.events import label_name
from prmonitor._config.schema import Config, JoinSettings
from prmonitor._config.units import Duration
from prmonitor._errors import InputError
from prmonitor._events.fields import PLAIN_FIELDS
from prmonitor._events.time import SECOND
from prmonitor._sources.kafka import KAFKA, Kafka
from prmonitor._sources.kafka.source import first_time
from prmonitor._sources.sql import SQL


@dataclass(frozen=True)
class JobOptions:
    output: str
    checkpoint: str
    every: int = 5 * SECOND
    once: bool = False
    max_records: int = 10_000_000
    lateness: int | None = None
    kafka: dict[str, str] = field(default_factory=dict)


def check(config: Config, output: str) -> Kafka:
    """Returns the `kafka` section, or raises an error that names every key it cannot honour."""
    kafka = KAFKA.of(config)
    if kafka is None:
        raise InputError("the Spark job reads Kafka, and the config has no `kafka` section")
    if output in (topic.name for topic in kafka.topics):
        raise InputError(f"--output {output} is also one of kafka.topics; name a new topic")
    refusals = [
        f"windows: {window.name}: adding events up loses their order; use a span of time"
        for window in config.windows
        if window.by_events
    ]
    if config.join and config.join.assume_correct:
        refusals.append("join.assume_correct: the job can give only one `default_label`")
    if config.join and config.join.idle_after != JoinSettings().idle_after:
        refusals.append("join.idle_after: Spark's watermark waits for a silent topic")
    refusals += [
        f"fields.deleted of {topic.name}: a count cannot be taken back; "
        "set it to null to keep first labels"
        for topic in kafka.topics
        if "deleted" in topic.fields
    ]
    if SQL.of(config):
        refusals.append("sql: the job reads only Kafka")
    refusals += [
        f"{key} of {topic.name}: its counts have one class on each side; let the daemon read it"
        for topic in kafka.topics
        for key, on in (
            ("multilabel", topic.multilabel),
            ("no_prediction", topic.no_prediction == "miss"),
        )
        if on
    ]
    refusals += [
        f"fields.{field.name} of {topic.name}: the counts do not carry it; let the daemon read it"
        for topic in kafka.topics
        for field in topic.extra_fields()
    ]
    sections = {"": config.alerts} | {f"models.{n}.": m.alerts for n, m in config.models.items()}
    refusals += [
        f"{path}alerts.estimate: the daemon is sent no prediction that lacks a label"
        for path, alerts in sections.items()
        if ESTIMATE.of(alerts) and not (path and ESTIMATE.of(config.alerts))
    ]
    if config.unlabelled == "keep":
        refusals.append("unlabelled: the daemon is sent no prediction that lacks a label")
    if kafka.options:
        refusals.append("kafka.options: Spark uses the Java client; give that --kafka-option")
    refusals += [
        f"group_by: {label}: the counts have a field of that name; group by another"
        for label in group_labels(kafka)
        if label in PLAIN_FIELDS
    ]
    if refusals:
        raise InputError("\n  ".join(["the Spark job cannot honour", *refusals]))
    return kafka


def not_carried(config: Config) -> list[str]:
    """Describes what a single daemon would give for this config, and the job's counts cannot."""
    lost = []
    if config.extras.scores:
        lost.append("the counts carry no scores, so the daemon has no metrics of them")
    if config.join:
        lost.append(
            "join: the counts carry neither unlabelled predictions nor the ages of labels, so the "
            "daemon makes no estimates, and judges late labels as they come"
        )
    return lost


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


def group_labels(kafka: Kafka) -> list[str]:
    return sorted({label_name(name) for topic in kafka.topics for name in topic.group_by})


def client_options(kafka: Kafka, extra: dict[str, str]) -> dict[str, str]:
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
    return {f"kafka.{name}": value for name, value in (options | extra).items()}


def source_options(config: Config, kafka: Kafka, options: JobOptions, now: int) -> dict[str, str]:
    """Returns the options for reading. Where to start matters only to a new checkpoint."""
    start: dict[str, str] = {"startingOffsets": kafka.start}
    if kafka.start == "window":
        since = str(first_time(config, now))
        start = {"startingTimestamp": since, "startingOffsetsByTimestampStrategy": "latest"}
    return {
        **start,
        "groupIdPrefix": kafka.group,
        "includeHeaders": "true",
        "maxOffsetsPerTrigger": str(options.max_records),
        "failOnDataLoss": "false",  # like the daemon, it logs a gap and goes on
        "kafka.isolation.level": "read_committed",
        **client_options(kafka, options.kafka),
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
