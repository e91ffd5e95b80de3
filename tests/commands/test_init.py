"""`prmonitor init`, judged by what `check`, `report` and the sources make of its output."""

import json
import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from prmonitor._config.load import presets
from prmonitor._settings import parse_config
from prmonitor._sources.sql import SQL
from tests.decode import test_presets as made
from tests.decode.embedded import embedded_cluster
from tests.support.files import as_csv, as_jsonl, command, report, save
from tests.support.programs import ROOT

CLASSES = ["billing", "refund", "tech_support"]
# Each is an index, a prediction and a label.
ROWS = [(at, CLASSES[(at + (at % 7 == 0)) % 3], CLASSES[at % 3]) for at in range(42)]
COUNTS = dict.fromkeys(CLASSES, (12, 14, 14))


def vector(name):
    return [0.8 if each == name else 0.1 for each in CLASSES]


def written(folder, *words):
    result = command("init", *words)
    assert result.status == 0, result.err
    return save(folder, result.out, "prmonitor.yaml")


def checked(folder, sample):
    config = written(folder, sample)
    result = command("check", "-c", config, sample)
    assert (result.status, " 0 rejected" in result.out) == (0, True), result
    assert "warning" not in result.out
    return config


SHAPES = {
    "usual names": lambda i, p, t: [{"y_pred": p, "y_true": t}],
    "nested": lambda i, p, t: [{"output": {"label": p, "ms": i}, "feedback": {"label": t}}],
    "json as text": lambda i, p, t: [{"body": json.dumps({"predictedTeam": p, "trueTeam": t})}],
    "a batch": lambda i, p, t: (
        [] if i % 6 else [{"items": [{"pred": p, "actual": t} for _, p, t in ROWS[i : i + 6]]}]
    ),
    "unnamed": lambda i, p, t: [{"routed": p, "closed in": t, "shift": "ab"[i % 2]}],
    "vectors": lambda i, p, t: [{"probs": vector(p)[::-1], "truth": t}],
    "named scores": lambda i, p, t: [
        {"scores": dict(zip(CLASSES, vector(p), strict=True)), "y": t}
    ],
    "free text": lambda i, p, t: [
        {"choices": [{"message": {"content": f"It is **{p.title()}**."}}], "expected": t}
    ],
    "a judge": lambda i, p, t: [{"prediction": p, "llm_verdict": p, "human_team": t}],
    "fields' names": lambda i, p, t: [
        {"prediction": p, "label": t, "count": -i, "model": {"name": "m"}, "timestamp": "soon"}
    ],
    "halves": lambda i, p, t: [{"id": i, "prediction": p}, {"id": i, "label": t}],
    "halves with ids of their own": lambda i, p, t: [
        {"event_id": f"a{i}", "id": f"r{i}", "predicted_class": p},
        {"event_id": f"b{i}", "id": f"l{i}", "prediction_id": f"r{i}", "true_class": t},
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_is_read_to_the_right_counts(shape, tmp_path):
    events = [event for row in ROWS for event in SHAPES[shape](*row)]
    sample = save(tmp_path, as_jsonl(events), "events.jsonl")
    config = checked(tmp_path, sample)
    assert report("-c", config, sample).counts == COUNTS
    assert bool(parse_config(config.read_text()).join) == shape.startswith("halves")


def test_a_spreadsheets_csv(tmp_path):
    rows = (f"{p};{t};0,9;{13 + i % 9}.01.2026 10:00;{'ab'[i % 2]}\r\n" for i, p, t in ROWS)
    text = 'Export;;;;\n\n"Predicted\nLabel";Actual;Confidence;Date;Sales region\n' + "".join(rows)
    sample = save(tmp_path, text, encoding="utf-16")
    config = checked(tmp_path, sample)
    events = parse_config(config.read_text()).events
    assert (events.time.format, events.attributes) == ("%d.%m.%Y %H:%M", ("Sales_region",))
    assert events.fields["score"] == "Confidence"
    assert report("-c", config, sample).counts == COUNTS


def test_labels_that_follow_all_the_predictions_are_found(tmp_path):
    halves = [{"id": at, side: "a"} for side in ("pred", "truth") for at in range(3000)]
    config = written(tmp_path, save(tmp_path, as_jsonl(halves), "events.jsonl"))
    assert parse_config(config.read_text()).events.fields["label"] == "truth"


def test_a_class_that_no_score_reaches_is_still_named(tmp_path):
    rows = [{"score": 0.3, "label": "fraud"}, *[{"score": 0.1, "label": "fine"}] * 9]
    events = parse_config(checked(tmp_path, save(tmp_path, as_csv(rows))).read_text()).events
    assert (events.threshold, events.aliases) == (0.5, {"0": "fine", "1": "fraud"})


def test_what_is_ambiguous_is_left_as_a_choice(tmp_path):
    rows = [
        {"y_pred": p, "pred": p, "target_country": "de", "time": "01/02/2026", "score": at / 50}
        for at, p, _ in ROWS
        if p != "refund"
    ]
    text = checked(tmp_path, save(tmp_path, as_csv(rows))).read_text()
    offered = set(re.findall(r"^ +# (\w+: \w+)", text, re.M))
    assert offered == {
        "prediction: pred",
        "label: target_country",
        "timestamp: time",
        "score: score",
    }
    assert parse_config(text).unlabelled == "keep"


def test_a_label_beside_a_confidence_is_the_prediction(tmp_path):
    rows = [{"id": at, "label": p, "score": 0.9} for at, p, _ in ROWS]
    config = parse_config(checked(tmp_path, save(tmp_path, as_csv(rows))).read_text())
    assert (config.events.fields["prediction"], config.events.threshold) == ("label", None)


PRESETS = [
    ("open-inference", [made.v2(made.SCORES, [2, 3])], "'1'"),
    ("open-inference", [made.v2([0.9], [1])], "'1'"),
    ("cloudevents", [made.cloud_event("base64", {"pred": "a", "truth": "a"}, type="t")], "'a'"),
    ("kserve", [made.kserve("structured", "response", {"predictions": made.SCORES})], "'1'"),
    ("kserve", [made.kserve("structured", "response", {"predictions": [{"label": 2}]})], "'2'"),
    (
        "seldon",
        [{"data": {"names": ["a", "b"], "ndarray": [[0.1, 0.9]]}, "meta": {"puid": 1}}],
        "'b'",
    ),
    ("sagemaker", [made.capture("0.91"), made.ground_truth("1", "e")], "'1'"),
    ("sagemaker", [made.capture("2,0.88")], "'2'"),
    (
        "debezium",
        [made.change("c", None, {"id": 1, "request_id": "r", "verdict": "a"})],
        "'a', id 'r'",
    ),
]


@pytest.mark.parametrize(("preset", "messages", "read"), PRESETS)
def test_each_preset_is_found(preset, messages, read, tmp_path):
    assert {case[0] for case in PRESETS} == set(presets())
    sample = save(tmp_path, as_jsonl(messages), "events.jsonl")
    config = checked(tmp_path, sample)
    assert parse_config(config.read_text()).events.preset == preset
    assert re.search(
        f"line 1: (prediction|label) {read}", command("check", "-c", config, sample).out
    )


SIGNS = st.lists(st.sampled_from([*"\n\r\t\x85\u2028\x1b#:'\"\\`.,[]{}*&!|@é国 ", "${HOME}", "$"]))


@settings(max_examples=10)
@given(SIGNS.map("".join))
def test_names_and_values_stay_text(tmp_path_factory, odd):
    folder, classes = tmp_path_factory.mktemp("init"), [f"a{odd}", f"b{odd}"]
    inner = [
        {f"predicted {odd}": at % 2, f"true {odd} label": classes[at % 2], f"{odd}z": at % 3 == 0}
        for at in range(12)
    ]
    sample = save(folder, as_jsonl({f"x{odd}": each} for each in inner), f"{odd[:20]}.jsonl")
    config = checked(folder, sample)
    assert report("-c", config, sample).counts == dict.fromkeys(classes, (6, 6, 6))
    assert len(parse_config(config.read_bytes()).events.attributes) == 1


def test_the_manuals_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page = (ROOT / "docs" / "init.md").read_text()
    sample, shown = re.findall("```(?:json|console)\n(.*?)```", page, re.S)
    save(tmp_path, sample, "sample.jsonl")
    assert f"$ prmonitor init sample.jsonl\n{command('init', 'sample.jsonl').out}" == shown


@pytest.mark.parametrize("name", ["news20.jsonl.gz", "streams/elec_healthy.reference.csv.gz"])
def test_real_files(name, tmp_path):
    if not (sample := ROOT.parent / "shared" / "data" / name).exists():
        pytest.skip("the shared data is not here")
    fields = parse_config(checked(tmp_path, sample).read_text()).events.fields
    assert all(fields[each] == each for each in ("prediction", "label", "timestamp", "score"))


def test_topics_and_a_table_meet_in_a_join(tmp_path, sqlite):
    sqlite.run("CREATE TABLE reviews (id INTEGER PRIMARY KEY, ticket_id, category, updated_at)")
    rows = [{"i": f"t{at}", "t": t} for at, _, t in ROWS]
    sqlite.run("INSERT INTO reviews VALUES (NULL, :i, :t, '2026-01-05 09:00:00')", rows)
    with embedded_cluster() as cluster:
        producer = cluster.producer()
        for at, prediction, _ in ROWS:
            body = json.dumps({"predictions": [prediction]})
            kind = "org.kubeflow.serving.inference.response"
            producer.produce("log", body, partition=0, headers={"ce_type": kind, "ce_id": f"t{at}"})
            producer.produce("predictions", json.dumps({"label": prediction}), f"t{at}", 0)
        assert producer.flush(30) == 0
        kafka = "--brokers", cluster.address, "--topic", "log", "--topic", "predictions"
        path = written(tmp_path, *kafka, "--sql", sqlite.url, "--table", "reviews")
        result = command("check", "-c", path)
    config = parse_config(path.read_text())
    (log, plain), [table] = config.topics, SQL.of(config)
    assert (log.preset, plain.fields["id"], bool(config.join)) == ("kserve", "key()", True)
    assert (table.cursor, table.fields["id"]) == ("updated_at", "ticket_id")
    shown = Counter(re.findall(r": (prediction|label) '\w+', id 't\d+'", result.out))
    assert (result.status, shown) == (0, {"prediction": 10, "label": 5})


@pytest.mark.parametrize(
    ("columns", "values", "cursor", "overlap"),
    [
        ("id INTEGER PRIMARY KEY, created_at", "NULL, '2026-01-05 09:00'", "id", None),
        ("id TEXT, updated_by, created_at", "'x', 7, '2026-01-05 09:00'", "created_at", None),
        ("id, modified", "1, 1767603600", "modified", "1m"),
        ("note", "'x'", "rowid", None),
    ],
)
def test_a_tables_cursor(columns, values, cursor, overlap, tmp_path, sqlite):
    sqlite.run(f'CREATE TABLE "my ""t" ({columns}, predicted)')
    sqlite.run(f"""INSERT INTO "my ""t" VALUES ({values}, 'a')""")
    path = written(tmp_path, "--sql", sqlite.url, "--table", 'my "t')
    [table] = SQL.of(parse_config(path.read_text()))
    assert (table.cursor, table.overlap) == (cursor, overlap)
    assert "1 event, 0 rejected" in command("check", "-c", path).out


def test_an_empty_table_is_mapped_by_its_names(tmp_path, sqlite):
    sqlite.run("CREATE TABLE t (id INTEGER PRIMARY KEY, y_pred, y_true, created_at)")
    path = written(tmp_path, "--sql", sqlite.url, "--table", "t")
    sqlite.run("INSERT INTO t VALUES (1, 'a', 'b', '2026-01-05 09:00')")
    assert "prediction 'a', label 'b'" in command("check", "-c", path).out


@pytest.mark.parametrize(
    ("before", "variable"),
    [({}, "DATABASE_URL"), ({"DATABASE_URL": "x"}, "PRMONITOR_SQL_URL"), ({"MINE": None}, "MINE")],
)
def test_a_password_is_left_to_a_variable(before, variable, sqlite, monkeypatch):
    sqlite.run("CREATE TABLE t (prediction, label)")
    url = f"{sqlite.url}?password=hunter2"
    monkeypatch.delenv("DATABASE_URL", raising=False)
    for name, value in before.items():
        monkeypatch.setenv(name, value or url)
    result = command("init", "--sql", url, "--table", "t")
    assert "hunter2" not in result.out + result.err
    assert (f"export {variable}=" in result.err) == (variable != "MINE")
    monkeypatch.setenv(variable, url)
    assert SQL.of(parse_config(result.out))[0].url == url


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ([], "give a SAMPLE"),
        (["--sql", "sqlite://"], "--table"),
        (["postgresql://me:hunter2@127.0.0.1/d"], "--sql URL"),
        (["--sql", "me:hunter2@127.0.0.1", "--table", "t"], "url must look like"),
        (["--sql", "sqlite:///absent.db", "--table", "t"], "cannot read t"),
        (["events.csv"], "nothing looks like a prediction, or a label and its id: 'a', 'b'"),
    ],
)
def test_what_cannot_be_read_is_an_error(words, cause, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(tmp_path, "a,b\n1,2\n")
    error = command("init", *words).error
    assert cause in error and "hunter2" not in error
