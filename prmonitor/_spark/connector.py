"""The `kafka` section as options of Spark's connector, which runs the Java client."""

from pathlib import Path

from prmonitor._config.schema import Config
from prmonitor._errors import InputError
from prmonitor._sources.kafka.placement import first_time
from prmonitor._sources.kafka.settings import Kafka
from prmonitor._spark.options import Options


def client_options(kafka: Kafka, extra: dict[str, str]) -> dict[str, str]:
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


def source_options(config: Config, kafka: Kafka, options: Options, now: int) -> dict[str, str]:
    """Where to start matters only to a new checkpoint."""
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
