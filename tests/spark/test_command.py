"""What the job settles before Spark starts: its flags, its refusals and the daemon's config."""

import stat
from pathlib import Path

import pytest

from prmonitor._events.time import DAY
from prmonitor._settings import load_config, parse_config
from prmonitor._sources.kafka import KAFKA
from prmonitor._spark.command import main, warnings


@pytest.fixture
def call(tmp_path, capsys):
    def run(config, *flags):
        (tmp_path / "job.yaml").write_text(config)
        status = main(["-c", str(tmp_path / "job.yaml"), "--output", "counts", *map(str, flags)])
        return status, capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    ("config", "named"),
    [
        ("{}", "no `kafka` section"),
        ("kafka: {topics: [counts]}", "--output counts is also one of kafka.topics"),
        ("kafka: {}\nwindows: [1h, 10000 events]", "windows: 10000 events"),
        ("kafka: {options: {sasl.password: hunter2}}", "kafka.options"),
        ("kafka: {}\njoin: {idle_after: 5m}", "join.idle_after"),
        ("kafka: {}\njoin: {assume_correct: true}", "join.assume_correct"),
        ("kafka: {}\nevents: {group_by: [count]}", "group_by: count"),
        ("kafka: {topics: [{name: t, preset: debezium}]}\njoin: {}", "fields.deleted of t"),
        ("kafka: {}\nevents: {fields: {score: s}}", "fields.score"),
        ("kafka: {}\nevents: {fields: {weight: w}}", "fields.weight"),
        ("kafka: {}\nalerts: {estimate: {}}", " alerts.estimate"),
        ("kafka: {}\nunlabelled: keep", "unlabelled"),
        ("kafka: {}\nwindow: 1h", "did you mean windows?"),
    ],
)
@pytest.mark.parametrize("flag", ["--checkpoint", "--write-daemon-config"])
def test_config_that_cannot_be_honoured_is_refused_by_name(call, tmp_path, config, named, flag):
    status, message = call(config, flag, tmp_path / "new")
    assert status == 2
    assert named in message
    assert "hunter2" not in message
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize(
    ("flags", "named"),
    [
        ([], "required: --checkpoint"),
        (["--every", "5"], "not a duration"),
        (["--max-records", "0"], "above 0"),
        (["--output", "a,b"], "name of a Kafka topic"),
        (["--kafka-option", "hunter2"], "KEY=VALUE"),
    ],
)
def test_a_wrong_flag_is_named(call, capsys, flags, named):
    with pytest.raises(SystemExit, match="2"):
        call("kafka: {}", *flags)
    message = capsys.readouterr().err.splitlines()[-1]
    assert named in message
    assert "hunter2" not in message


def test_the_daemon_keeps_the_rules_and_leaves_the_rest_to_the_job(call, tmp_path, monkeypatch):
    monkeypatch.setenv("KAFKA_PASSWORD", "hunter2")
    config = """
kafka:
  brokers: [broker.invalid:9092]
  sasl: {username: "$${literal}", password: "${KAFKA_PASSWORD}"}
  topics: [a, {name: b, preset: debezium, group_by: [geo.land], fields: {deleted: null}}]
events: {group_by: [shop], fields: {prediction: y}}
classes: [007, no, é]
windows: [10m, 7d]
join: {wait: 1h}
alerts: {floor: 0.7}
limits: {count: 1, name_length: 5000, classes: 50}
"""
    target = tmp_path / "daemon.yaml"
    assert call(config, "--write-daemon-config", target) == (0, "")

    job, daemon = load_config(tmp_path / "job.yaml"), load_config(target)
    assert (daemon.join, daemon.dedupe.within) == (None, DAY)
    [topic] = daemon.topics
    assert (topic.name, topic.fields, topic.group_by) == ("counts", {}, ("geo_land", "shop"))
    assert (KAFKA.of(daemon).brokers, KAFKA.of(daemon).sasl) == (
        KAFKA.of(job).brokers,
        KAFKA.of(job).sasl,
    )
    assert (daemon.classes, daemon.windows, daemon.alerts) == (job.classes, job.windows, job.alerts)
    limits = daemon.limits
    assert (limits.count, limits.name_length, limits.classes) == (10**9, 5000, 50)
    assert b"hunter2" not in target.read_bytes()
    assert stat.S_IMODE(target.stat().st_mode) == 0o600


def test_the_jobs_config_is_not_overwritten(call, tmp_path):
    assert call("kafka: true", "--write-daemon-config", tmp_path / "job.yaml")[0] == 2
    assert (tmp_path / "job.yaml").read_text() == "kafka: true"


def test_default_labels_that_would_miss_every_window_are_warned_of():
    config = parse_config("join: {wait: 30d, default_label: fine}\nwindows: [45d]")
    [warning] = warnings(config, None)
    assert "60d behind" in warning
    assert not warnings(config, DAY)


def test_path_names_the_entry_file(capsys):
    assert main(["--path"]) == 0
    assert "sys.exit(main())" in Path(capsys.readouterr().out.strip()).read_text()
