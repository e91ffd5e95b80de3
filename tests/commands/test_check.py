import json
import os
import subprocess
import sys

import pytest
import yaml

from prmonitor._cli.main import main
from tests.decode.embedded import embedded_cluster
from tests.decode.fake_registry import FakeRegistry, framed
from tests.decode.test_registry import PAIR
from tests.support.programs import free_port

GOOD = {"prediction": "a", "label": "b"}


@pytest.fixture
def check(tmp_path, capsys, monkeypatch):
    """Gives the exit status, the lines of standard output, and standard error."""
    monkeypatch.chdir(tmp_path)

    def run(config, sample=None, *flags, name="sample.jsonl"):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump(config))
        if sample is not None:
            lines = (line if isinstance(line, str) else json.dumps(line) for line in sample)
            (tmp_path / name).write_text("\n".join(lines) + "\n", "utf-8")
        status = main(["check", "-c", "c.yaml", *[name] * (sample is not None), *flags])
        out, err = capsys.readouterr()
        return status, out.splitlines(), err

    return run


@pytest.fixture
def cluster():
    with embedded_cluster() as running:
        yield running


def test_a_valid_config_is_confirmed_with_its_warnings(check):
    assert check({}) == (0, ["c.yaml is valid."], "")
    status, [_, warning], _ = check({"join": {"wait": "7d"}})
    assert status == 0
    assert warning.startswith("warning: join.wait (7d) outlasts the longest window")


@pytest.mark.parametrize(
    ("config", "problem"),
    [
        ({"events": {"feilds": {}}}, "did you mean events.fields"),
        ({"alerts": {"drop": {"reference": "gone.csv"}}}, "gone.csv"),
        ({"events": {"registry": {"url": "https://127.0.0.1", "ca_file": "gone.pem"}}}, "gone.pem"),
    ],
)
def test_what_would_stop_the_daemon_is_an_error(check, config, problem):
    status, out, err = check(config)
    assert (status, out) == (2, [])
    assert problem in err


def test_each_message_shows_what_it_became_or_why_not(check):
    events = {"where": "env != 'test'", "fields": {"label": "feedback.truth"}}
    whole = {"id": "r", "prediction": "a", "feedback": {"truth": 1}, "model": "m", "version": 3}
    sample = [whole | {"timestamp": 1_767_603_600}, "", {"env": "test"}, {"id": "x"}, "{oops"]
    sample += [{"id": "s", "feedback": {"truth": ["a", "b"]}}, {"id": "r", "deleted": True}]
    status, out, err = check({"events": events, "join": {"wait": "1h"}}, sample)
    assert (status, err) == (0, "")
    assert out[2:] == [
        "sample.jsonl, mapped as `events`:",
        "  line 1: prediction 'a', label '1', id 'r', model m (version 3), at 2026-01-05T09:00:00Z",
        "  line 3: skipped: filtered out by `where`, or empty",
        "  line 4: rejected (no_prediction): neither a prediction nor a label",
        "  line 5: rejected (malformed): JSON is malformed: object keys must be strings (byte 1)",
        "  line 6: label 'a', id 's#0'",
        "  line 6: label 'b', id 's#1'",
        "  line 7: label retracted, id 'r'",
        "6 messages: 4 events, 2 rejected (1 no_prediction, 1 malformed), 1 skipped.",
    ]


def test_a_long_sample_is_counted_whole_and_its_late_rejects_are_shown(check):
    batch = {"prediction": ["a"] * 100, "label": ["a"] * 100}
    _, out, _ = check({}, [batch, *[GOOD] * 500, *[{"prediction": "a"}] * 500])
    assert len(out) < 60
    assert {"  line 1: and 95 more", "  line 502: rejected (no_label): no label"} < set(out)
    assert "1,001 messages: 600 events, 500 rejected (500 no_label), 0 skipped." in out


def test_messages_are_read_as_the_daemon_would_and_none_usable_is_an_error(check):
    status, out, err = check({}, [{"y_true": "a", "y_pred": "a"}, GOOD | {"timestamp": 4e9}])
    assert (status, err) == (2, "prmonitor: sample.jsonl: no message became an event\n")
    assert "(1 no_prediction, 1 future)" in out[-1]
    assert "no keys or headers" in check({"events": {"preset": "kserve"}}, [GOOD])[2]


def test_a_table_is_read_by_its_columns(check):
    events = {"fields": {"prediction": "fraud score"}, "threshold": 0.5}
    rows = ["fraud score,label,timestamp", "0.9,1,2026-01-05 09:00", "high,0,2026-01-05 09:01"]
    status, out, _ = check({"events": events}, rows, name="sample.csv")
    assert status == 0
    assert out[3] == (
        "  line 2: prediction '1', label '1', score 0.9 for '1', model default, "
        "at 2026-01-05T09:00:00Z"
    )
    assert out[4].startswith("  line 3: rejected (bad_field): prediction 'high' is not a score")


def test_a_topics_mapping_is_chosen_by_flag_or_file_name(check):
    config = {"kafka": {"topics": ["one", {"name": "two", "fields": {"label": "truth"}}]}}
    sample = [{"prediction": "a", "truth": "b"}]
    assert check(config, sample)[0] == 2
    assert check(config, sample, "--topic", "two")[0] == 0
    assert check(config, sample, name="two.jsonl")[1][2] == "two.jsonl, mapped as the topic two:"
    assert "not among kafka.topics (one, two)" in check(config, sample, "--topic", "three")[2]


@pytest.mark.parametrize(
    ("events", "sample", "doubt"),
    [
        ({"fields": {"model": "fruit"}}, [GOOD], "as a constant it is written \"'fruit'\""),
        ({}, [{"prediction": 0.83, "label": 1}], "look like scores"),
        ({}, [{"prediction": [0, 1], "label": ["a", "b"]}], "set `class_names` or `aliases`"),
    ],
)
def test_a_mapping_that_rejects_nothing_yet_looks_wrong_is_doubted(check, events, sample, doubt):
    status, out, err = check({"events": events}, sample)
    assert doubt in (out[-1] if events else err)
    assert status == (0 if events else 2)


def test_text_stays_text_even_on_an_ascii_terminal(tmp_path):
    (tmp_path / "c.yaml").write_text("")
    event = {"prediction": "[red]りんご", "label": "\x1b[2J", "model": "a\nb\x1b"}
    done = subprocess.run(
        [sys.executable, "-m", "prmonitor", "check", "-c", tmp_path / "c.yaml", "-"],
        input=json.dumps(event).encode(),
        capture_output=True,
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
        check=True,
    )
    assert rb"'[red]\u308a\u3093\u3054', label '\x1b[2J', model a\nb\x1b" in done.stdout


def test_the_last_messages_of_each_topic_are_shown(check, cluster):
    cluster.send("plain", [{"prediction": "a", "label": n} for n in range(8)], partition=0)
    cluster.send("avro", [framed(1, GOOD, PAIR), None], partition=1, headers={"model": "m"})
    with FakeRegistry() as registry:
        registry.add(1, PAIR)
        login = {"url": registry.url, "username": "me", "password": "hunter2"}
        avro = {"name": "avro", "registry": login, "fields": {"model": "header('model')"}}
        config = {"kafka": {"brokers": [cluster.address], "topics": ["plain", avro]}}
        status, out, _ = check(config)
        registry.login = b"me:other"
        refused = check(config, None, "--topic", "avro")
    assert status == 0
    assert out[3] == "  partition 0, offset 3: prediction 'a', label '3', model default"
    assert "  partition 1, offset 0: prediction 'a', label 'b', model m" in out
    assert "2 messages: 1 event, 0 rejected, 1 skipped." in out
    assert refused[1][-1].endswith("answered 401 for schema 1")
    assert "hunter2" not in repr([out, refused])


def test_absent_brokers_are_a_warning_that_shows_no_secret(check):
    sasl = {"username": "me", "password": "hunter2"}
    status, out, err = check({"kafka": {"brokers": [f"127.0.0.1:{free_port()}"], "sasl": sasl}})
    assert (status, err) == (0, "")
    assert out[1].startswith("warning: no messages were read from Kafka")
    assert "hunter2" not in repr(out)
