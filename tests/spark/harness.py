"""Spark on loopback, the job's files, and the counts that a daemon should end with."""

import json
import os
import random
import shlex
import subprocess
import sys
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import yaml
from confluent_kafka import OFFSET_BEGINNING, Consumer, TopicPartition
from confluent_kafka.admin import OffsetSpec

from prmonitor._settings import load_config
from prmonitor._spark.command import check, main
from prmonitor._spark.options import parse_flags
from tests.support.broker import QUIET, maven_jars
from tests.support.core import T0, Core
from tests.support.programs import ROOT, lacking, program

TOTALS = ("events_total", "true_positives_total", "predicted_total", "actual_total")
WINDOWS = ("window_true_positives", "window_predicted", "window_actual", "window_confusions")


def spark_home():
    program("java")
    spec = find_spec("pyspark") or lacking("pyspark is not installed")
    return Path(spec.origin).parent


def environment(folder):
    return {
        "SPARK_HOME": str(spark_home()),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder),
        "PYSPARK_PYTHON": sys.executable,
        "PYTHONPATH": str(ROOT),
    }


def submit_flags(master, **settings):
    jars = maven_jars(Path(__file__).with_name("connector-pom.xml"))
    wanted = [*jars.glob("*kafka*.jar"), *jars.glob("commons-pool2*.jar")]
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.log.level": "WARN",
        "spark.sql.shuffle.partitions": 2,
        **settings,
    }
    flags = [word for name, value in settings.items() for word in ("--conf", f"{name}={value}")]
    return ["--master", master, "--jars", ",".join(map(str, wanted)), *flags]


@contextmanager
def local_spark(folder, **settings):
    """The job's own session, in this process."""
    flags = shlex.join([*submit_flags("local[2]", **settings), "pyspark-shell"])
    with mock.patch.dict(os.environ, environment(folder), PYSPARK_SUBMIT_ARGS=flags):
        from prmonitor._spark.job import session

        with session() as spark:
            yield spark


def descendants(pid):
    """Process ids, on Linux."""
    lists = Path(f"/proc/{pid}/task").glob("*/children")
    children = []
    for path in lists:
        with suppress(OSError):  # the thread has ended
            children += map(int, path.read_text().split())
    return [each for child in children for each in (child, *descendants(child))]


class Job:
    """One config, output topic and checkpoint."""

    def __init__(self, folder, kafka, topics, /, **config):
        self.folder, self.kafka = Path(folder), kafka
        self.folder.mkdir(parents=True, exist_ok=True)
        source = {"brokers": [kafka.address], "topics": topics, "start": "earliest"}
        self.config = config | {"kafka": source | config.get("kafka", {})}
        self.config_file = self.folder / "job.yaml"
        self.config_file.write_text(yaml.safe_dump(self.config))
        self.output = kafka.topic(partitions=2)
        self._admin = kafka.admin()
        self.checkpoint = self.folder / "checkpoint"
        self.flags = ["-c", str(self.config_file), "--output", self.output]

    def daemon_config(self):
        target = self.folder / "daemon.yaml"
        assert main([*self.flags, "--write-daemon-config", str(target)]) == 0
        return target.read_text()

    def drain(self, spark, **options):
        from prmonitor._spark.job import start

        config = load_config(self.config_file)
        settings = parse_flags([*self.flags, "--checkpoint", str(self.checkpoint), "--once"])
        vars(settings).update(options)
        assert start(spark, config, check(config, self.output), settings).awaitTermination(900)

    def submit(self, spark_flags, *flags):
        """Started as the docs say."""
        entry = [sys.executable, "-m", "prmonitor.spark", "--path"]
        path = subprocess.check_output(entry, text=True, cwd=ROOT).strip()
        command = [spark_home() / "bin" / "spark-submit", *spark_flags, path, *self.flags]
        with (self.folder / "log").open("ab") as log:
            return subprocess.Popen(
                [*command, "--checkpoint", self.checkpoint, *flags],
                env=os.environ | environment(self.folder),
                cwd=self.folder,
                stdout=log,
                stderr=log,
            )

    @property
    def log(self):
        return (self.folder / "log").read_text()

    def batches(self, stage):
        """The micro-batches that have got as far as `offsets` or `commits`."""
        return sorted(int(p.name) for p in (self.checkpoint / stage).glob("*") if p.name.isdigit())

    def forget_last_commit(self):
        """As if the driver had died between writing a micro-batch and noting that it had."""
        last = self.batches("commits")[-1]
        for name in (f"{last}", f".{last}.crc"):
            (self.checkpoint / "commits" / name).unlink(missing_ok=True)

    def size(self):
        ends = {TopicPartition(self.output, number): OffsetSpec.latest() for number in (0, 1)}
        return sum(end.result().offset for end in self._admin.list_offsets(ends).values())

    def written(self):
        total = self.size()
        settings = {"bootstrap.servers": self.kafka.address, "group.id": "unused", **QUIET}
        consumer = Consumer(settings | {"enable.auto.commit": False})
        consumer.assign([TopicPartition(self.output, n, OFFSET_BEGINNING) for n in (0, 1)])
        values = []
        while len(values) < total:
            arrived = consumer.consume(min(total - len(values), 10_000), 30)
            assert arrived
            values += [message.value() for message in arrived]
        consumer.close()
        return values

    def downstream(self):
        """The core of a daemon that has read the output."""
        core = Core(self.daemon_config()).send(self.written(), now=2**42)
        assert not core.rejects
        return core


def series(scrape, names=(*TOTALS, *WINDOWS, "last_event_timestamp_seconds"), **labels):
    samples = [sample for name in names for sample in scrape.select(name, **labels)]
    assert samples
    return {(s.name, json.dumps(s.labels, sort_keys=True)): s.value for s in samples}


def traffic(size, *, seconds, start=T0, classes=3, right=0.8, seed=1):
    """Complete events, evenly spread over that time."""
    draw = random.Random(seed)
    for number in range(size):
        label = draw.randrange(classes)
        yield {
            "id": f"{seed}-{number}",
            "timestamp": start + number * seconds / size,
            "model": "fruit",
            "prediction": f"c{label if draw.random() < right else draw.randrange(classes)}",
            "label": f"c{label}",
        }


def halves(events, *, delay, seed=1):
    """Predictions of a champion and of a challenger, and late labels; 5% of each come twice."""
    draw = random.Random(seed)
    predictions, labels = [], []
    for event in events:
        label = event.pop("label")
        predictions.append(event | {"version": "1"})
        if draw.random() < 0.2:
            predictions.append(event | {"version": "2", "prediction": "c0"})
        if draw.random() < 0.9:
            time = event["timestamp"] + draw.uniform(-0.1, 0.9) * delay
            labels.append({"id": event["id"], "timestamp": time, "label": label})
    for messages in (predictions, labels):
        messages += draw.sample(messages, len(messages) // 20)
        messages.sort(key=lambda message: message["timestamp"] + draw.uniform(0, delay / 2))
    return predictions, labels
